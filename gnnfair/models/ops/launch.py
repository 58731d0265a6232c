"""CPU kernels: numba functions that run on torch's threads and read its tensors in place.

numba's own parallel loops and array types take several times as long to compile, and its thread pool
fights with torch's and ends a forked process. So a kernel is a C function of one part of the work, and
`torch_parallel_for`, from torch's stable C interface, calls it for each part.
"""

import ctypes
import operator
import struct
import sys
import zlib
from array import array
from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gnnfair.compiling import cached

# Sums may be reordered, but NaN and infinity keep their meaning, so that divergence shows.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}
_WORD, _MOST_ARGUMENTS = ir.IntType(64), 14

inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class _Matrix(types.Type):
    """Points to a tensor's address, rows and columns. `x[i, j]` and the flat `x[i]` check nothing."""

    def __init__(self, element: Any) -> None:
        super().__init__(name=f"matrix_{element}")
        self.element = element


class _Real(types.Type):
    """A float32's bits in a word, which a kernel uses as that float."""

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.exact if other == types.float32 else None


register_model(_Matrix)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer()))
register_model(_Real)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD))

if TYPE_CHECKING:
    Floats = Any
    Indices = Any
    ShortIndices = Any
else:
    Floats, Indices, ShortIndices = map(_Matrix, (types.float32, types.int32, types.uint16))
_TYPES = {int: types.int64, bool: types.int64, float: _Real("real")}
_DTYPES = {Floats: torch.float32, Indices: torch.int32, ShortIndices: torch.uint16}


class kernel:
    """Makes `function(part, parts, *arguments)` callable as `function(*arguments)` on tensors and numbers.

    A tensor's rows are all its axes but the last. It is compiled on first use, for the annotated types.
    """

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        self._function, self._options = function, options
        self._kinds = [kind for name, kind in function.__annotations__.items() if name != "return"][2:]
        assert len(self._kinds) <= _MOST_ARGUMENTS

    @cached_property
    def _compiled(self) -> Any:
        return _c_function(
            self._function,
            types.int64,
            types.int64,
            *map(_TYPES.get, self._kinds, self._kinds),
            **self._options,
        )

    def __call__(self, *arguments: Any, parts: int | None = None) -> None:
        parts = parts or torch.get_num_threads()
        frame = array("q", bytes(8 * (2 + 4 * _MOST_ARGUMENTS)))
        frame[0], frame[1], start, alive = self._compiled.address, parts, frame.buffer_info()[0], []
        for i, (kind, value) in enumerate(zip(self._kinds, arguments, strict=True)):
            if kind in _DTYPES:
                alive.append(tensor := value.to(_DTYPES[kind]).contiguous())
                shape, slot = tensor.shape, 2 + _MOST_ARGUMENTS + 3 * i
                rows, columns = (shape[0], 1) if len(shape) == 1 else (shape[:-1].numel(), shape[-1])
                frame[slot], frame[slot + 1], frame[slot + 2] = tensor.data_ptr(), rows, columns
                value = start + 8 * slot
            elif kind is float:
                (value,) = struct.unpack("i", struct.pack("f", value))
            frame[2 + i] = value
        parallel_for, callback = _runner()
        parallel_for(0, parts, 1, callback.address, start)


def _c_function(function: Callable[..., None], *arguments: Any, **options: Any) -> Any:
    # numba's cache goes by name and watches one file, but a kernel also holds what it calls in the others.
    function.__qualname__ = f"{function.__name__}_{_version_of_sources():08x}"
    return cached(partial(numba.cfunc, types.void(*arguments)), function, **_OPTIONS | options)


@cache
def _version_of_sources() -> int:
    sources = (file.read_bytes() for file in files(__package__).iterdir() if file.name.endswith(".py"))
    return sum(map(zlib.crc32, sources)) % 2**32


@cache
def _runner() -> tuple[Any, Any]:
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
    library.torch_parallel_for.argtypes = [*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 2]
    return library.torch_parallel_for, _c_function(
        _run_parts, types.int64, types.int64, types.CPointer(types.int64)
    )


def _run_parts(begin: int, end: int, frame: Any) -> None:
    for part in range(begin, end):
        _call_kernel(part, frame)


@intrinsic
def _call_kernel(typing: Any, part: Any, frame: Any) -> Any:
    """Every argument is one word, and a C function ignores those that it does not take."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, *words = (builder.load(builder.gep(args[1], [_WORD(i)])) for i in range(2 + _MOST_ARGUMENTS))
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * (1 + len(words)))
        builder.call(builder.inttoptr(address, kind.as_pointer()), [args[0], *words])

    return types.void(part, frame), build


def _field(builder: Any, matrix: Any, index: int) -> Any:
    value = builder.load(builder.gep(matrix, [_WORD(index)]))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that loops read it once
    return value


def address_of(builder: Any, matrix: Any, element: Any, row: Any, column: Any) -> Any:
    """Return a pointer to matrix[row, column], for an intrinsic."""
    offset = builder.add(builder.mul(row, _field(builder, matrix, 2)), column)
    return builder.gep(builder.inttoptr(_field(builder, matrix, 0), element.as_pointer()), [offset], True)


@intrinsic
def width_of(typing: Any, matrix: Any) -> Any:
    return types.int64(matrix), lambda context, builder, signature, args: _field(builder, args[0], 2)


@inlined
def share(count: int, part: int, parts: int) -> range:
    """Return this part's run of `count` things."""
    return range(count * part // parts, count * (part + 1) // parts)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix, index = signature.args[:2]
    if isinstance(index, types.BaseTuple):
        place = [
            context.cast(builder, builder.extract_value(args[1], i), index[i], types.int64) for i in (0, 1)
        ]
    else:
        place = [_WORD(0), context.cast(builder, args[1], index, types.int64)]
    return address_of(builder, args[0], context.get_value_type(matrix.element), *place)


@type_callable(len)
def _type_of_len(typing: Any) -> Any:
    return lambda matrix: types.int64 if isinstance(matrix, _Matrix) else None


@type_callable(operator.getitem)
def _type_of_element(typing: Any) -> Any:
    return lambda matrix, index: matrix.element if isinstance(matrix, _Matrix) else None


@type_callable(operator.setitem)
def _type_of_assignment(typing: Any) -> Any:
    return lambda matrix, index, value: types.void if isinstance(matrix, _Matrix) else None


@lower_builtin(len, _Matrix)
def _len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _field(builder, args[0], 1)


@lower_builtin(operator.getitem, _Matrix, types.Any)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_element(context, builder, signature, args))


@lower_builtin(operator.setitem, _Matrix, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].element)
    builder.store(value, _element(context, builder, signature, args))
    return context.get_dummy_value()


@lower_cast(_Real, types.float32)
def _as_float(context: Any, builder: Any, source: Any, target: Any, word: Any) -> Any:
    return builder.bitcast(builder.trunc(word, ir.IntType(32)), ir.FloatType())
