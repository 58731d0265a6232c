"""A plain torch module that takes `(x, edge_index)`, as a model."""

import copy
import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph
from gnnfair.graph.edges import ONE_WAY, edges_of
from gnnfair.models.protocol import Model, shallow_copy
from gnnfair.models.settings import Settings


class ModuleModel(Model):
    """Calls the module on the whole graph, and picks out the users' rows."""

    x: Tensor | None
    edge_index: Tensor

    def __init__(
        self, source: nn.Module | Callable[[], nn.Module], graph: Graph, n_classes: int, settings: Settings
    ) -> None:
        """`source` is a module, which is copied and given new weights, or a function that makes one."""
        super().__init__(graph, n_classes, settings)
        self.module = _fresh_copy(source) if isinstance(source, nn.Module) else _made_by(source)
        self.n_classes, self.gives_probabilities = n_classes, False
        self._read(graph)
        self._try_out()

    @property
    def exposed(self) -> nn.Module:
        return self.module

    def forward(self, users: Tensor) -> Tensor:
        out = self._call()
        out = out.reshape(len(out), -1).index_select(0, users)
        if self.gives_probabilities:
            return out.clamp(min=1e-30).log()
        return torch.cat([torch.zeros_like(out), out], dim=1) if out.shape[1] == 1 else out

    def reads_of_edges(self) -> set[str]:
        return {ONE_WAY, *self.edge_values}

    def _on(self, graph: Graph) -> Model:
        require(
            not any(getattr(layer, "cached", False) is True for layer in self.module.modules()),
            "A layer with cached=True would ignore the method's edges. Make it with cached=False.",
        )
        model = shallow_copy(self, children=False)
        model._graph = graph
        vars(model).pop("_feature_buffers", None)
        model._read(graph)
        return model  # type: ignore[no-any-return]

    def _read(self, graph: Graph) -> None:
        self.register_buffer("x", _inputs(graph), persistent=False)
        if graph.links is None and graph.items is None:
            index, values = np.zeros((2, 0), np.int64), {}
        else:
            edges = edges_of(graph)
            index, values = edges.index, dict(edges.values)
        self.keep("edge_index", np.array(index, np.int64, order="C"))
        takes = inspect.signature(self.module.forward).parameters
        # PyG's own models take every value, and say which they read.
        self.edge_values = [n for n in values if n in takes and getattr(self.module, f"supports_{n}", True)]
        for name in self.edge_values:
            self.keep(name, np.array(values[name], np.float32 if values[name].dtype.kind == "f" else None))

    def _call(self) -> Any:
        return self.module(
            self.x, self.edge_index, **{name: getattr(self, name) for name in self.edge_values}
        )

    @torch.no_grad()
    def _try_out(self) -> None:
        """Check the module's output. This also makes the weights of its lazy layers."""
        self.eval()
        try:
            out = self._call()
        except (RuntimeError, TypeError, IndexError, AttributeError) as error:
            given = "no x" if self.x is None else f"x of shape {list(self.x.shape)}"
            raise InputError(
                f"The module fails when called as (x, edge_index), with {given}: {error}"
            ) from error
        widths = [(self.n_classes,), *([(), (1,)] if self.n_classes == 2 else [])]
        found = f"shape {list(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
        require(
            isinstance(out, Tensor)
            and out.shape[1:] in widths
            and (self.x is None or len(out) == len(self.x)),
            f"The module must return a row for each user and a column for each of the {self.n_classes} "
            f"classes, not {found}.",
        )
        if out.shape[1:] == (self.n_classes,):
            self.gives_probabilities = bool(out.min() >= 0 and (out.sum(1) - 1).abs().max() < 1e-5)
        self.train()


def _inputs(graph: Graph) -> Tensor | None:
    if graph.features is not None:
        return torch.from_numpy(np.array(graph.features, np.float32, order="C"))
    if graph.fields is None:
        return None
    # A PyG x of whole numbers became fields by `one_vocabulary`, which this undoes.
    codes, columns = np.divmod(graph.fields.astype(np.int64), graph.fields.shape[1])
    return torch.from_numpy(codes if (columns == np.arange(codes.shape[1])).all() else np.int64(graph.fields))


def _made_by(function: Callable[[], nn.Module]) -> nn.Module:
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise InputError(
            f"The model {function.__qualname__} needs arguments. Give an object, or a function that makes "
            "one."
        ) from error
    module = function()
    require(isinstance(module, nn.Module), f"The model must be a torch module, not {type(module).__name__}.")
    return copy.deepcopy(module).cpu()  # the function may return one object each time


@torch.no_grad()
def _fresh_copy(original: nn.Module) -> nn.Module:
    """Draw the trainable weights again, with the layers' own `reset_parameters`. Frozen ones stay."""
    module = copy.deepcopy(original).cpu()
    before = {name: p.clone() for name, p in module.named_parameters() if not is_lazy(p)}
    for name in before:
        module.get_parameter(name).fill_(torch.nan)  # to see which are drawn
    for layer in reversed(list(module.modules())):  # a parent's rule wins over its children's
        if reset := getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None):
            reset()
    same = []
    for name, old in before.items():
        parameter = module.get_parameter(name)
        if not parameter.requires_grad or parameter.isnan().any():
            parameter.copy_(old)
            same += [name] if parameter.requires_grad and len(old.unique()) > 1 else []
    if same:
        warn(
            f"No reset_parameters draws the module's {listing(same, 3)}, so every seed starts from the same "
            "values there. Add one, or give a function that makes the module."
        )
    return module


def fingerprint(source: Any) -> str:
    """Return a digest of a user's model or method: its code, its arguments, and what is not drawn anew."""
    digest = hashlib.sha256()
    for part in source.modules() if isinstance(source, nn.Module) else [source]:
        kind = type(part) if isinstance(part, nn.Module) else part
        for code in getattr(kind, "__mro__", [kind]):
            if not getattr(code, "__module__", "").startswith(("torch", "gnnfair.", "builtins")):
                digest.update(str(_code_of(code)).encode())
        values = dict(enumerate(cell.cell_contents for cell in getattr(part, "__closure__", None) or ()))
        if isinstance(part, partial):
            values |= {"function": fingerprint(part.func), "arguments": (part.args, part.keywords)}
        if isinstance(part, nn.Module):
            own = {name: value for name, value in vars(part).items() if name[0] != "_" and name != "training"}
            values |= own | part._parameters | part._buffers | {"class": kind.__qualname__}
        for name, value in values.items():
            digest.update(f"{name}={_described(value)}".encode())
    return digest.hexdigest()[:16]


def _code_of(source: Any) -> Any:
    """Describe a class or a function by its bytecode. A notebook's classes have no source to read."""
    if isinstance(source, CodeType):
        return [source.co_code, source.co_names, *map(_code_of, source.co_consts)]
    if isinstance(source, FunctionType):
        read = {name: source.__globals__.get(name) for name in source.__code__.co_names}
        numbers = {name: value for name, value in read.items() if isinstance(value, int | float | str)}
        return [_code_of(source.__code__), _described([source.__defaults__, source.__kwdefaults__, numbers])]
    if isinstance(source, type):
        members = (
            (name, one)
            for name, one in sorted(vars(source).items())
            if name[0] != "_" or name[-1] != "_" or name in ("__init__", "__call__")
        )
        return [
            (name, _code_of(one) if isinstance(one, FunctionType) else _described(one))
            for name, one in members
        ]
    return _described(sorted(source, key=repr) if isinstance(source, frozenset) else source)


def _described(value: Any) -> Any:
    if isinstance(value, nn.Parameter) and value.requires_grad:
        return "lazy" if is_lazy(value) else list(value.shape)
    if isinstance(value, Tensor):
        value = value.detach().cpu().double().numpy() if not is_lazy(value) else None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple | dict):
        return list(map(_described, value.items() if isinstance(value, dict) else value))
    if isinstance(value, int | float | str | np.generic):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)
