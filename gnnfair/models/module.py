"""A plain torch module that takes `(x, edge_index)`, as a model."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gnnfair.errors import InputError, require, warn
from gnnfair.graph import Graph
from gnnfair.graph.edges import ONE_WAY, edges_of
from gnnfair.models.fresh_weights import redraw
from gnnfair.models.protocol import Model, shallow_copy
from gnnfair.models.settings import Settings

_RESHAPING = ("Squeeze", "Unsqueeze", "View", "Reshape", "Select")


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
            out = torch.cat([1 - out, out], dim=1) if out.shape[1] == 1 else out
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
        return model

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
        elif out.min() >= 0 and out.max() <= 1:
            with torch.enable_grad():
                self.gives_probabilities = _ends_in_sigmoid(self._call())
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
    seed, state = torch.initial_seed(), torch.get_rng_state()
    module = function()
    require(isinstance(module, nn.Module), f"The model must be a torch module, not {type(module).__name__}.")
    is_reseeded = torch.initial_seed() != seed  # PyG's tutorials call torch.manual_seed in __init__
    is_drawn = not torch.equal(torch.get_rng_state(), state) or any(map(is_lazy, module.parameters()))
    if is_reseeded:
        torch.set_rng_state(state)
        if isinstance(function, type):
            return _fresh_copy(module)
    if is_reseeded or not is_drawn:
        cause = "calls torch.manual_seed" if is_reseeded else "draws no weights"
        warn(
            f"The function that makes the model {cause}, so every seed starts from the same weights. For new "
            "ones, give the module itself."
        )
    return copy.deepcopy(module).cpu()  # the function may return one object each time


def _fresh_copy(original: nn.Module) -> nn.Module:
    module = copy.deepcopy(original).cpu()
    redraw(module, "give a function that makes the module")
    return module


def _ends_in_sigmoid(out: Tensor) -> bool:
    """One column of probabilities cannot be told from small logits by its values."""
    step: Any = out.grad_fn
    while step is not None and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith("Sigmoid")
