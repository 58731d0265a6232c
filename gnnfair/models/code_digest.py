"""A digest of a user's model, method or metric. Runs with equal digests and options stand for each other."""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gnnfair.models.fresh_weights import reset_of

# Their code is known by its name alone.
_LIBRARIES = {*sys.stdlib_module_names, "gnnfair", "numpy", "scipy", "pandas", "sklearn", "torch", "dgl"}


def code_digest(source: Any) -> str:
    """Cover the code, what it calls and reads, its arguments, and the weights that are not drawn anew."""
    return hashlib.sha256(str(_Outline().of(source)).encode()).hexdigest()[:16]


class _Outline:
    """Turns an object into nested lists of text, which are the same in every process."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | str | bytes | np.generic):
            return repr(value)
        if isinstance(value, Tensor | np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value):
            return self._array(value)
        if isinstance(value, tuple):
            return list(map(self.of, value))
        if isinstance(value, set | frozenset):
            return [self.of(one) for one in sorted(value, key=repr)]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value  # held, so that no other object takes its id
        return self._object(value)

    def _object(self, value: Any) -> Any:
        match value:
            case list():
                return list(map(self.of, value))
            case Mapping():
                return list(map(self.of, value.items()))
            case partial():
                return self.of((value.func, value.args, value.keywords))
            case MethodType():
                return self.of((value.__func__, value.__self__))
            case property():
                return self.of(value.fget)
            case staticmethod() | classmethod():
                return self.of(value.__func__)
            case ModuleType():
                return value.__name__
            case CodeType():  # bytecode, since a notebook's classes have no source to read
                return self.of((value.co_code, value.co_names, value.co_consts))
            case type() | FunctionType() if _is_library(value):
                return value.__qualname__
            case type():
                return self._class(value)
            case FunctionType():
                return self._function(value)
            case nn.Module():
                return self._module(value)
        if hasattr(value, "__dict__") and not _is_library(type(value)):
            return self.of((type(value), vars(value)))
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))

    def _class(self, kind: type) -> Any:
        members = {
            name: member
            for name, member in sorted(vars(kind).items())
            if not name.startswith("__") or name in ("__init__", "__call__", "__post_init__")
            # PyG adds functions of its own to a layer's class when the first layer is made.
            if not isinstance(member, FunctionType) or member.__module__ == kind.__module__
        }
        return self.of((kind.__qualname__, kind.__bases__, members))

    def _function(self, function: FunctionType) -> Any:
        names = _names_in(function.__code__)
        read = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that is not yet set
                read[name] = cell.cell_contents
        return self.of((function.__code__, function.__defaults__, function.__kwdefaults__, read))

    def _module(self, module: nn.Module) -> Any:
        # Of the private attributes, those that the user's code never names are torch's and PyG's caches.
        named = {
            name
            for kind in type(module).__mro__
            if not _is_library(kind)
            for member in vars(kind).values()
            if isinstance(member, FunctionType)
            for name in _names_in(member.__code__)
        }
        attributes = {
            name: value
            for name, value in vars(module).items()
            if name != "training" and (name[0] != "_" or name in named)
        }
        weights = {
            name: tuple(weight.shape) if weight.requires_grad and reset_of(module) else weight
            for name, weight in module.named_parameters(recurse=False)
            if not is_lazy(weight)
        }
        return self.of((type(module), attributes, weights, module._buffers, module._modules))

    def _array(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if is_lazy(value):
                return "lazy"
            if value.is_sparse or value.is_sparse_csr:
                entries = value.detach().to_sparse_coo().coalesce()
                return self.of((entries.indices(), entries.values()))
            value = value.detach().cpu().double()
        elif sparse.issparse(value):
            entries = value.tocoo()
            return self.of((entries.coords, entries.data))
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        return array.shape, hashlib.sha256(content).hexdigest()


def _is_library(code: Any) -> bool:
    package = str(code.__module__).partition(".")[0]
    return package in _LIBRARIES or package.startswith("torch_")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
