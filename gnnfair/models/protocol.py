"""What the training loop needs from a model."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from gnnfair.errors import listing, require
from gnnfair.graph import Graph
from gnnfair.models import settings as base
from gnnfair.models.regression import RowMap


class Model(nn.Module):
    """Subclass this, and write `__init__` and `forward`.

    Keep the graph's arrays with `keep`: they then move to the device once, with the weights, and
    stay out of the saved run.

    Parameters
    ----------
    graph
        What the model may read. Its features are encoded, and it holds no label.
    n_classes
        The number of logits for each user.
    settings
        An object of the class's `Settings`, whose fields are its flags.

    Examples
    --------
    >>> import gnnfair, torch
    >>> class Prior(gnnfair.Model):
    ...     def __init__(self, graph, n_classes, settings):
    ...         super().__init__(graph, n_classes, settings)
    ...         self.logits = torch.nn.Parameter(torch.zeros(n_classes))
    ...     def forward(self, users):
    ...         return self.logits.expand(len(users), -1)
    >>> gnnfair.train("synthetic", model=Prior, epochs=2).collapsed
    True
    """

    Settings: ClassVar[type[base.Settings]] = base.Settings
    capturable: bool = False
    """Whether a step does the same work each time and reads no value on the host, as a CUDA graph needs."""
    _graph: Graph
    _rebuild: "Callable[[Graph], Model]"

    def __init__(self, graph: Graph, n_classes: int, settings: base.Settings) -> None:
        """`graph.users` has its ids and no column, so a label cannot leak into a model."""
        super().__init__()
        self.batch_size = settings.batch_size
        self.regression: Any = None
        """A `Regression` that the model contains, which training fits first."""

    def forward(self, users: Tensor) -> Tensor:
        """Return [len(users), n_classes] logits for these rows of the graph."""
        raise NotImplementedError

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the state that an adversary reads, which by default is them again."""
        logits = self(users)
        return logits, logits

    def penalty(self) -> Tensor | float:
        """Return what the weights add to the training loss, beside their decay."""
        regression = self.regression
        return regression.penalty() if regression is not None and regression.intercept.requires_grad else 0.0

    def batches(self, users: Tensor) -> list[Tensor]:
        """Split the training users into the steps of one epoch."""
        if self.batch_size is None or self.batch_size >= len(users):
            return [users]
        return list(users[torch.randperm(len(users), device=users.device)].split(self.batch_size))

    def keep(self, name: str, array: object) -> None:
        self.register_buffer(name, torch.as_tensor(array), persistent=False)

    def view(self, graph: Graph | None = None, *, features: Tensor | None = None) -> "Model":
        """Return the model on another graph or with other features, sharing its weights.

        `features` replaces `graph.features`, and may have a gradient. Another graph costs what building
        the model does.
        """
        model = self
        if graph is not None and graph is not self._graph:
            model = self._on(graph).to(next(self.parameters()).device).train(self.training)
        return model if features is None else model._with_features(features)

    @property
    def exposed(self) -> nn.Module:
        """The module whose weights a run stores, and which `run.model` is."""
        return self

    def reads_of_edges(self) -> set[str]:
        """Name what the model reads of `graph.edges` beyond the links, as `beyond_links` does."""
        return set()

    def _on(self, graph: Graph) -> "Model":
        # The new weights are thrown away, so drawing them must not change any later draw.
        with torch.random.fork_rng([]):
            model = self._rebuild(graph)
        _share_weights(self, model)
        return model

    def _with_features(self, features: Tensor) -> "Model":
        if "_feature_buffers" not in vars(self):
            given = None if self._graph.features is None else np.array(self._graph.features, np.float32)
            self._feature_buffers = [
                name
                for name, buffer in self.named_buffers(remove_duplicate=False)
                if given is not None and buffer.shape == given.shape and np.array_equal(buffer.cpu(), given)
            ]
        require(
            self._feature_buffers, "This model keeps no copy of the features, so they cannot be replaced."
        )
        shape = self.get_buffer(self._feature_buffers[0]).shape
        require(features.shape == shape, f"The features must have shape {list(shape)}.")
        model = shallow_copy(self)
        for name in self._feature_buffers:
            owner, _, leaf = name.rpartition(".")
            model.get_submodule(owner)._buffers[leaf] = features
        return model


def build(kind: Callable[..., Model], graph: Graph, n_classes: int, settings: base.Settings) -> Model:
    """Return a new model that can make views of itself."""
    model = kind(graph, n_classes, settings)
    model._graph, model._rebuild = graph, partial(build, kind, n_classes=n_classes, settings=settings)
    return model


def shallow_copy(module: Any, *, children: bool = True) -> Any:
    """Return a module with the same weights, whose buffers can be replaced."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module))
    twin._buffers = copy.copy(module._buffers)
    if children:
        twin._modules = {name: c if c is None else shallow_copy(c) for name, c in module._modules.items()}
    return twin


def _share_weights(model: Model, view: Model) -> None:
    own = dict(model.named_modules(remove_duplicate=False))
    for name, module in own.items():
        # A method may have wrapped a linear layer's weight, as spectral normalisation does.
        if isinstance(module, nn.Linear) and _fits(view, name, module):
            view.set_submodule(name, module)
        if isinstance(module, RowMap):
            cast(RowMap, view.get_submodule(name)).take_columns_of(module)
    weights, needed = model.state_dict(keep_vars=True), view.state_dict(keep_vars=True)
    differing = set(weights.keys() ^ needed.keys())
    for name in weights.keys() & needed.keys():
        path, _, leaf = name.rpartition(".")
        owner, shape = view.get_submodule(path), weights[name].shape
        # A view need not use the highest codes.
        is_table = isinstance(owner, nn.Embedding) and shape >= needed[name].shape
        if shape == needed[name].shape or is_table:
            (owner._parameters if leaf in owner._parameters else owner._buffers)[leaf] = weights[name]
        else:
            differing.add(name)
    require(
        not differing,
        f"The edited graph needs other weights than the model has, at {listing(sorted(differing), 2)}. "
        "Keep the graph's features and kinds of edge: in a graph of clicks, edit `items.relations`.",
    )


def _fits(view: Model, name: str, layer: nn.Linear) -> bool:
    try:
        other = view.get_submodule(name)
    except AttributeError:
        return False
    return (other.in_features, other.out_features) == (layer.in_features, layer.out_features)
