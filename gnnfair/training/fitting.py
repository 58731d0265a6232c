"""From a graph to a model and its trainer, by way of the methods' hooks."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.errors import listing, require
from gnnfair.graph import Graph
from gnnfair.methods import saving
from gnnfair.methods.batch import TrainingData
from gnnfair.methods.method import Method
from gnnfair.methods.options import Choice
from gnnfair.models.fresh_weights import redraw
from gnnfair.models.protocol import Model, build
from gnnfair.models.settings import Settings
from gnnfair.training.groups import UNKNOWN, Names, coded_like, only_known
from gnnfair.training.hardware import reseed
from gnnfair.training.loop import Trainer, edited, sole
from gnnfair.training.task import Task

AT_PREDICTION = ("edit_graph", "edit_model", "predict")
_METHODS_STREAM = 2**32 - 1  # of draws, apart from the model's and every epoch's
Kind = Callable[[Graph, int, Settings], Model]


class Targets(NamedTuple):
    """All that a trainer knows of the users. There is no test label in it."""

    train: NDArray
    train_labels: NDArray
    val: NDArray
    val_labels: NDArray
    n_classes: int
    positive: int | None = None
    threshold: float = 0.5

    @classmethod
    def of(cls, task: Task) -> "Targets":
        train, val = task.splits["train"].copy(), task.splits["val"].copy()
        known = (train, task.labels[train], val, task.labels[val])
        return cls(*known, len(task.classes), task.positive, task.threshold)


def build_model(kind: Kind, graph: Graph, n_classes: int, settings: Settings, device: torch.device) -> Model:
    reseed(device, settings.seed, 0)
    graph = graph if graph.users.columns.empty else without_columns(graph)
    return build(kind, graph, n_classes, settings).to(device)


def without_columns(graph: Graph) -> Graph:
    """The ids are copied, since their array may be a view of one that holds the labels too."""
    ids = graph.users.index.copy(deep=True)
    features = None if graph.features is None else graph.features.set_axis(ids)
    return replace(graph, users=pd.DataFrame(index=ids), features=features)


def make_methods(choices: Sequence[Choice], seed: int, device: torch.device) -> list[Method]:
    """The run's seed draws the layers of each method, as it does the model's."""
    reseed(device, seed, _METHODS_STREAM)
    methods = [choice.make() for choice in choices]
    for choice, method in zip(choices, methods, strict=True):
        if isinstance(choice.source, Method):
            redraw(method, "give the method's class")
    return methods


def make_trainer(
    kind: Kind,
    graph: Graph,
    task: Task,
    settings: Settings,
    device: torch.device,
    methods: Sequence[Method] = (),
    *,
    group_names: Names | None = None,
    metrics: tuple[str, ...] = (),
) -> Trainer:
    """`graph` is encoded, and `group_names` are those of the training users."""
    graph, targets = without_columns(graph), Targets.of(task)
    data, groups = _training_data(graph, targets, settings, device), None
    if methods and group_names:
        groups = coded_like(task.sensitive, group_names)
        data.groups = torch.from_numpy(only_known(groups, group_names)).to(device)
        data.n_groups, data.metrics, data.methods = len(group_names), metrics, tuple(methods)
        columns = () if graph.features is None else graph.features.columns
        data.sensitive_features = tuple(c for c in columns if str(c).partition("=")[0] in task.sensitive)
        data.learn = _Estimator(kind, data, targets)
    for method in methods:
        method.to(device).data = data
        reseed(device, settings.seed, 0)
        _fit(method, data.graph)
        data.graph = edit_graph(method, data.graph, groups, settings.seed, device)
    return _trainer(kind, data, targets, groups)


def edit_graph(
    method: Method, graph: Graph, groups: NDArray | None, seed: int, device: torch.device
) -> Graph:
    if not method.has("edit_graph"):
        return graph
    assert groups is not None
    reseed(device, seed, 0)  # so that `predict` draws what training did
    return edited(method.edit_graph(graph, groups.copy(), seed), graph, "edit_graph")


@torch.no_grad()
def probabilities(
    model: Model, n_users: int, device: torch.device, methods: Sequence[Method] = ()
) -> NDArray:
    users, predictor = torch.arange(n_users, device=device), sole(methods, "predict")
    logits = predictor.eval().predict(model.eval(), users) if predictor else model.eval()(users)
    require(logits.isfinite().all(), "The model's outputs are not all finite.")
    return logits.cpu().double().softmax(1).numpy()


def _trainer(kind: Kind, data: TrainingData, targets: Targets, groups: NDArray | None = None) -> Trainer:
    device = data.labels.device
    model = build_model(kind, data.graph, data.n_classes, data.settings, device)
    for method in data.methods:
        method.edit_model(model, data.graph)
    for method in data.methods:
        method.setup(model)
    return Trainer(model, data, torch.from_numpy(targets.val_labels).long().to(device), groups)


def _training_data(graph: Graph, targets: Targets, settings: Settings, device: torch.device) -> TrainingData:
    labels = np.full(graph.n_users, UNKNOWN)
    labels[targets.train] = targets.train_labels
    counts = np.bincount(targets.train_labels, minlength=targets.n_classes)
    class_weights = torch.from_numpy(counts.sum() / (len(counts) * np.maximum(counts, 1))).float()
    offset = torch.zeros(targets.n_classes, device=device)
    if targets.positive is not None:
        offset[targets.positive] = -torch.tensor(targets.threshold).logit(1e-6)
    return TrainingData(
        graph=graph,
        train_users=torch.from_numpy(targets.train).to(device),
        val_users=torch.from_numpy(targets.val).to(device),
        labels=torch.from_numpy(labels).to(device),
        groups=torch.full((graph.n_users,), UNKNOWN, device=device),
        n_classes=targets.n_classes,
        n_groups=0,
        positive=targets.positive,
        class_weights=class_weights.to(device) if settings.weight_balanced else None,
        offset=offset,
        settings=settings,
    )


def _fit(method: Method, graph: Graph) -> None:
    before = saving.attributes(method) | dict(method.named_children())
    method.fit(graph)
    after = saving.attributes(method) | dict(method.named_children())
    lost = [
        name for name, value in after.items() if value is not before.get(name) and not saving.is_saved(value)
    ]
    require(
        not (lost and method.has(*AT_PREDICTION)),
        f"{type(method).__name__}.fit sets {listing(lost)}, which a run cannot store for `predict`. Keep "
        "tensors, arrays of numbers, or lists of numbers and text, and make layers in __init__.",
    )


@dataclass(frozen=True)
class _Estimator:
    """`TrainingData.learn`"""

    kind: Kind
    data: TrainingData
    targets: Targets

    def __call__(self, wanted: Tensor) -> Tensor:
        codes, device = wanted.cpu().numpy(), self.data.labels.device
        train, val = (rows[codes[rows] != UNKNOWN] for rows in (self.targets.train, self.targets.val))
        targets = Targets(train, codes[train], val, codes[val], int(codes.max()) + 1)
        data = _training_data(
            self.data.graph, targets, replace(self.data.settings, weight_balanced=True), device
        )
        trainer = _trainer(self.kind, data, targets)
        deque(trainer.epochs(), maxlen=0)
        return torch.from_numpy(probabilities(trainer.model, data.graph.n_users, device)).to(device)
