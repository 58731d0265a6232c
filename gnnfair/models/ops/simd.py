"""A vector of floats for CPU kernels, two of the processor's registers wide.

numba's vectoriser cannot keep a running sum of rows in registers, which is what every kernel here
does. This type says so outright, and LLVM maps it onto the registers of any CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gnnfair.models.ops.launch import address_of

_HAS_AVX512 = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
# A tile is as many vectors as stay in registers, of which AVX-512 has 32 and AVX2 has 16, half as wide.
LANES, TILE = (32, 8) if _HAS_AVX512 else (16, 6)
CACHE_LINE = 16  # floats
HASH_FACTORS, REDRAW_FACTOR = (0x21F0AAAD, 0x735A2D97), 0x2C9277B5

_FLOAT, _INT, _WORD = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_ZEROS = ir.Constant(_FLOATS, None)
_index = types.int64


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _broadcast(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, _INTS(None))


def _address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return a pointer to the vector that starts at matrix[row, column]."""
    return builder.bitcast(address_of(builder, matrix, _FLOAT, row, column), _FLOATS.as_pointer())


def _call_llvm(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return _vector(types.float32), lambda context, builder, signature, args: _broadcast(builder, args[0])


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, *args[:3]), align=4)

    return _vector(matrix, _index, _index), build


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(builder, *args[:3]), align=4)

    return types.void(matrix, _index, _index, value), build


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(builder, *args[:3])
        builder.store(
            builder.fadd(builder.load(address, align=4), args[3], flags=["contract"]), address, align=4
        )

    return types.void(matrix, _index, _index, value), build


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch the vector at matrix[row, column], which need not exist."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for line in range(0, LANES, CACHE_LINE):
            address = _address(builder, args[0], args[1], builder.add(args[2], _WORD(line)))
            hints = [_INT(0), _INT(3), _INT(1)]  # for reading, into every level, as data
            _call_llvm(
                builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                [builder.bitcast(address, cgutils.voidptr_t), *hints],
            )

    return types.void(matrix, _index, _index), build


@intrinsic
def load_tile(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return the vectors at matrix[row + t, column], for t below TILE."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(
            builder, [builder.load(at, align=4) for at in _tile_addresses(builder, *args)]
        )

    return types.UniTuple(_vector, TILE)(matrix, _index, _index), build


@intrinsic
def store_tile(typing: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for t, address in enumerate(_tile_addresses(builder, *args[:3])):
            builder.store(builder.extract_value(args[3], t), address, align=4)

    return types.void(matrix, _index, _index, tile), build


def _tile_addresses(builder: Any, matrix: Any, row: Any, column: Any) -> list[Any]:
    return [_address(builder, matrix, builder.add(row, _WORD(t)), column) for t in range(TILE)]


def _outer_product(row_step: int, column_step: int) -> Any:
    @intrinsic
    def add_outer_product(typing: Any, tile: Any, table: Any, rows: Any, i: Any, j: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            tile, table, rows, i, j, vector = args
            for t in range(TILE):
                row = builder.load(
                    address_of(builder, rows, _INT, _WORD(0), builder.add(i, _WORD(t * row_step)))
                )
                column = builder.add(j, _WORD(t * column_step))
                factor = builder.load(address_of(builder, table, _FLOAT, builder.sext(row, _WORD), column))
                product = builder.fmul(_broadcast(builder, factor), vector, flags=["contract"])
                total = builder.fadd(builder.extract_value(tile, t), product, flags=["contract"])
                tile = builder.insert_value(tile, total, t)
            return tile

        return tile(tile, table, rows, _index, _index, vector), build

    return add_outer_product


add_column_times = _outer_product(1, 0)
"""(tile, table, rows, i, j, vector) gives tile[t] + table[rows[i + t], j] · vector."""
add_row_times = _outer_product(0, 1)
"""(tile, table, rows, i, j, vector) gives tile[t] + table[rows[i], j + t] · vector."""


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call_llvm(builder, name, _FLOAT, [_FLOAT(-0.0), args[0]], fastmath=["reassoc"])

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
def draw(typing: Any, position: Any, seed: Any) -> Any:
    """Return random bits: a hash of the seed, and of `position` plus the lane.

    So the backward pass repeats a dropout mask without storing it, on any number of threads.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        position, seed = args
        state = builder.add(_lanes(builder, builder.add(position, seed)), _INTS(list(range(LANES))))
        state = builder.mul(builder.xor(state, builder.lshr(state, _all(16))), _all(HASH_FACTORS[0]))
        state = builder.xor(state, _lanes(builder, builder.lshr(seed, _WORD(31))))
        state = builder.mul(builder.xor(state, builder.lshr(state, _all(15))), _all(HASH_FACTORS[1]))
        return builder.bitcast(builder.or_(state, _all(1)), _FLOATS)

    return _vector(types.int64, types.int64), build


@intrinsic
def redraw(typing: Any, bits: Any) -> Any:
    """Take a step of a multiplicative generator, which costs a fifth of a new `draw`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.mul(builder.bitcast(args[0], _INTS), _all(REDRAW_FACTOR)), _FLOATS)

    return _vector(bits), build


@intrinsic
def drop(typing: Any, value: Any, bits: Any, level: Any) -> Any:
    """Zero the lanes whose bits, as a signed number, are below `level`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_dropped = builder.icmp_signed("<", builder.bitcast(args[1], _INTS), _lanes(builder, args[2]))
        return builder.select(is_dropped, _ZEROS, args[0])

    return _vector(value, bits, types.int64), build


def _lanes(builder: Any, word: Any) -> Any:
    return _broadcast(builder, builder.trunc(word, _INT))


def _all(number: int) -> Any:
    return _INTS([number] * LANES)


class _Formula:
    """Writes element-wise arithmetic as LLVM, for floats and vectors alike. numba would take far longer."""

    def __init__(self, builder: Any, kind: Any) -> None:
        self.builder, self.kind = builder, kind
        self.integers, self.suffix = (_INTS, f"v{LANES}f32") if kind == _FLOATS else (_INT, "f32")

    def number(self, value: Any, kind: Any = None) -> Any:
        if isinstance(value, ir.Value):
            return value
        return (kind or self.kind)([value] * LANES if self.kind == _FLOATS else value)

    def call(self, name: str, *args: Any) -> Any:
        return _call_llvm(self.builder, f"llvm.{name}.{self.suffix}", self.kind, list(map(self.number, args)))

    def times(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(self.number(a), self.number(b))

    def if_below(self, x: Any, limit: float, then: Any, otherwise: Any) -> Any:
        is_below = self.builder.fcmp_ordered("<", x, self.number(limit))
        return self.builder.select(is_below, self.number(then), otherwise)

    def polynomial(self, x: Any, *coefficients: Any) -> Any:
        """The constant comes first."""
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = self.call("fmuladd", total, x, coefficient)
        return total

    def exp(self, x: Any) -> Any:
        builder, x = self.builder, self.if_below(x, -60, -60.0, x)
        # Adding this rounds to a whole number, and leaves that, plus float32's bias, in the low bits.
        rounder = 1.5 * 2**23 + 127
        rounded = self.polynomial(x, rounder, math.log2(math.e))
        rest = self.polynomial(builder.fsub(rounded, self.number(rounder)), x, -math.log(2))
        power = builder.shl(builder.bitcast(rounded, self.integers), self.number(23, self.integers))
        series = self.polynomial(rest, *(1 / math.factorial(n) for n in range(7)))
        return self.times(series, builder.bitcast(power, self.kind))


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """Return e^x for x ≤ 0, to float32's precision. It stays at e^-60, which keeps slow subnormals away."""
    return x(x), lambda context, builder, signature, args: _Formula(builder, args[0].type).exp(args[0])


@intrinsic
def gelu_and_slope(typing: Any, x: Any) -> Any:
    """Return x Φ(x) and its derivative. Φ is formula 26.2.17 of Abramowitz and Stegun, within 7.5e-8."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,), f = args, _Formula(builder, _FLOATS)
        density = f.exp(f.polynomial(f.times(x, x), -math.log(2 * math.pi) / 2, -0.5))
        t = builder.fdiv(f.number(1.0), f.polynomial(f.call("fabs", x), 1.0, 0.2316419))
        series = f.polynomial(t, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
        tail = f.times(f.times(density, t), series)
        below = f.if_below(x, 0, tail, builder.fsub(f.number(1.0), tail))
        return cgutils.pack_array(builder, [f.times(x, below), f.polynomial(x, below, density)])

    return types.UniTuple(_vector, 2)(x), build


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call_llvm(builder, "llvm.maxnum.f32", _FLOAT, args, fastmath=["nnan", "nsz"])

    return types.float32(types.float32, types.float32), build


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    for function in operators:
        type_callable(function)(lambda typing: lambda a, b: _vector if a == b == _vector else None)
        lower_builtin(function, _VectorType, _VectorType)(lower)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
