"""A vector of 32 floats for numba kernels.

numba's vectoriser cannot keep a running sum of rows in registers, which is what every kernel here
does. This type says so outright, and LLVM maps it onto the registers of any CPU.

numba's cache does not see changes to this file: delete `ops/__pycache__` after editing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
CACHE_LINE = 16  # floats
DROPOUT_LEVELS = 1 << 24

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_ZEROS = ir.Constant(_FLOATS, None)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _broadcast(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, _INTS(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a pointer to the vector that starts at matrix[row, column], the first three arguments."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, matrix, index), _FLOATS.as_pointer()
    )


def call_llvm(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return _vector(types.float32), lambda context, builder, signature, args: _broadcast(builder, args[0])


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _vector(matrix, row, column), build


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.void(matrix, row, column, value), build


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(
            builder.fadd(builder.load(address, align=4), args[3], flags=["contract"]), address, align=4
        )

    return types.void(matrix, row, column, value), build


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch the cache line of matrix[row, column]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(matrix, row, column), build


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return call_llvm(builder, name, _FLOAT, [_FLOAT(-0.0), args[0]], fastmath=["reassoc"])

    return types.float32(value), build


@intrinsic
def lane_sums(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the `lane_sum` of four vectors, which share the steps of adding halves."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halve(first: Any, second: Any, lanes: int, run: int) -> Any:
            """Add the two halves of each run of the first `lanes` lanes of both vectors joined."""
            low = [lane for lane in range(lanes) if lane % run < run // 2]
            masks = (ir.VectorType(_INT, len(low))([lane + shift for lane in low]) for shift in (0, run // 2))
            return builder.fadd(*(builder.shuffle_vector(first, second, mask) for mask in masks))

        pairs = [halve(args[i], args[i + 1], 2 * LANES, LANES) for i in (0, 2)]
        sums, run = halve(pairs[0], pairs[1], 2 * LANES, LANES // 2), LANES // 4
        while run > 1:
            sums, run = halve(sums, sums, 4 * run, run), run // 2
        totals = [builder.extract_element(sums, _INT(i)) for i in range(4)]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.float32, 4)(a, b, c, d), build


@intrinsic
def where_positive(typing: Any, test: Any, value: Any) -> Any:
    """Return `value`, with 0 in the lanes where `test` is 0 or less. NaN passes, as in torch's relu."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", args[0], _ZEROS), args[1], _ZEROS)

    return _vector(test, value), build


@intrinsic
def drop(typing: Any, value: Any, position: Any, seed: Any, level: Any) -> Any:
    """Zero each lane with probability `level` / DROPOUT_LEVELS.

    The draw is a hash of the seed and of `position` plus the lane, so the backward pass repeats it
    without a stored mask, on any number of threads.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def lanes(number: Any) -> Any:
            return _broadcast(builder, builder.trunc(number, _INT))

        def constant(number: int) -> Any:
            return _INTS([number] * LANES)

        value, position, seed, level = args
        state = builder.add(lanes(builder.add(position, seed)), _INTS(list(range(LANES))))
        state = builder.mul(builder.xor(state, builder.lshr(state, constant(16))), constant(0x21F0AAAD))
        state = builder.xor(state, lanes(builder.lshr(seed, seed.type(31))))
        state = builder.mul(builder.xor(state, builder.lshr(state, constant(15))), constant(0x735A2D97))
        kept = builder.icmp_unsigned(">=", state, builder.shl(lanes(level), constant(8)))
        return builder.select(kept, value, _ZEROS)

    return _vector(value, types.int64, types.int64, types.int64), build


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    for function in operators:
        type_callable(function)(lambda typing: lambda a, b: _vector if a == b == _vector else None)
        lower_builtin(function, _VectorType, _VectorType)(lower)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
