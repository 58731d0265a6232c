"""The learner of trees. It fits on the training users, and chooses a size on the validation users."""

import json
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair import keyed
from gnnfair.errors import InputError, require, warn
from gnnfair.graph import Graph
from gnnfair.models.epoch import Epoch
from gnnfair.models.trees.binning import BinnedRows
from gnnfair.models.trees.boosting import BoostingRows, Ensemble, boost
from gnnfair.models.trees.columns import Columns
from gnnfair.models.trees.growing import grow
from gnnfair.models.trees.options import DTOptions, FGPOptions, FLGBMOptions, TreeOptions
from gnnfair.models.trees.profiler import Profiler, common_codes, fields_read, user_table
from gnnfair.models.trees.settings import BoostingSettings, TreeSettings
from gnnfair.models.trees.tree import Tree
from gnnfair.runs.metadata import Metadata
from gnnfair.training.encoding import Encoding
from gnnfair.training.groups import UNKNOWN, coded_like, only_known, trained_groups
from gnnfair.training.learner import Checkpoint, Fit, Learner, OnEpoch
from gnnfair.training.task import Task

MODEL, RULES = "model.json", "rules.txt"
_LEAST_SCORE = 1e-3  # a pure leaf's score of 0 would make one wrong user's loss infinite


class _Rows(NamedTuple):
    table: pd.DataFrame
    labels: NDArray
    groups: NDArray | None


class _History:
    def __init__(
        self, train: _Rows, val: _Rows, task: Task, balanced: bool, on_epoch: Callable | None
    ) -> None:
        self.train, self.val, self.threshold, self.on_epoch = train, val, task.threshold, on_epoch
        self.positive_weight = (~train.labels).sum() / train.labels.sum() if balanced else 1.0
        self.epochs: list[Epoch] = []
        self.started = time.perf_counter()

    def add(self, train_scores: NDArray, val_scores: NDArray) -> Epoch:
        train_loss, val_loss = self._loss(train_scores, self.train), self._loss(val_scores, self.val)
        accuracy = float(np.mean((val_scores >= self.threshold) == self.val.labels))
        seconds = time.perf_counter() - self.started
        self.epochs.append(Epoch(len(self.epochs) + 1, seconds, train_loss, val_loss, accuracy, val_loss))
        if self.on_epoch:
            self.on_epoch(self.epochs[-1])
        self.started = time.perf_counter()
        return self.epochs[-1]

    def _loss(self, scores: NDArray, rows: _Rows) -> float:
        losses = -np.log(np.maximum(np.where(rows.labels, scores, 1 - scores), _LEAST_SCORE))
        return float(np.average(losses, weights=np.where(rows.labels, self.positive_weight, 1)))


class TreeLearner(Learner):
    model: Profiler
    positive: int

    def fit(
        self,
        graph: Graph,
        task: Task,
        *,
        checkpoint: Checkpoint | None = None,
        on_epoch: OnEpoch | None = None,
    ) -> Fit:
        """Trees are quick to fit again, so they leave no checkpoint."""
        options = self.config.settings
        assert isinstance(options, TreeOptions)
        self.encoding = Encoding.fit(graph, task.features, task.splits["train"])
        table, codes = tree_table(self.encoding.apply(graph, as_given=True), task, options.max_codes)
        assert task.positive is not None
        train, val = _rows(table, task, options, self.config.task.min_group_size)
        columns = Columns.of(train.table)
        history = _History(train, val, task, getattr(options, "weight_balanced", False), on_epoch)
        model: Tree | Ensemble
        if isinstance(options, DTOptions):
            model, best, choice = _grow(columns, history, options)
        elif isinstance(options, FLGBMOptions):
            model, best, choice = _boost(columns, history, options)
        else:
            assert isinstance(options, FGPOptions)
            model, best, choice = _prune(history, options)
        self.positive = positive = task.positive
        self.model = Profiler(model, columns, codes, (task.classes[1 - positive], task.classes[positive]))
        metadata: dict[str, Any] = {"best_epoch": best, "choice": choice, "device": "cpu", "fused": False}
        if isinstance(model, Ensemble):
            metadata["versions"] = {"lightgbm": version("lightgbm")}
        return Fit(_by_class(self.model.score(table), positive), [e.row() for e in history.epochs], metadata)

    def score(self, graph: Graph) -> NDArray:
        return tree_scores(self.model, self.encoding.apply(graph, as_given=True), self.positive)

    def save(self, folder: Path) -> None:
        self.encoding.write(folder)
        write_trees(self.model, folder)

    def load(self, folder: Path, metadata: Metadata) -> None:
        require(metadata.positive is not None, f"run.json in {folder} is damaged: it has no positive class.")
        self.encoding = Encoding.read(folder, needed=bool(metadata.data.features))
        self.model, self.positive = read_trees(folder), metadata.positive or 0


def write_trees(profiler: Profiler, folder: Path) -> None:
    (folder / MODEL).write_text(
        json.dumps(profiler.to_data(), allow_nan=False, default=str), encoding="utf-8"
    )
    if isinstance(profiler.model, Tree):
        (folder / RULES).write_text(profiler.rules() + "\n", encoding="utf-8")


def read_trees(folder: Path) -> Profiler:
    try:
        return Profiler.from_data(json.loads((folder / MODEL).read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {folder / MODEL}: {error}") from error


def tree_table(graph: Graph, task: Task, max_codes: int) -> tuple[pd.DataFrame, tuple[int, ...]]:
    """Return what a tree model reads of each user, and the field codes among that."""
    require(
        task.positive is not None,
        f"A tree model needs a label of two classes, and {task.label!r} has {len(task.classes)}.",
    )
    fields = fields_read(graph)
    codes = common_codes(fields, task.splits["train"], max_codes)
    return user_table(graph, fields, codes), codes


def grouped_splits(task: Task, groups: NDArray) -> list[NDArray]:
    """Return the training and the validation rows that a fair model is fitted on: those with a group."""
    splits = [task.splits["train"], task.splits["val"]]
    known = [rows[groups[rows] != UNKNOWN] for rows in splits]
    if lacking := sum(map(len, splits)) - sum(map(len, known)):
        warn(f"{lacking:,} training and validation users have no known group, and are not fitted.")
    require(len(known[1]), "No validation user has a known group.")
    require(np.ptp(task.labels[known[0]]), f"The training users with a group all have one {task.label}.")
    return known


def tree_scores(profiler: Profiler, graph: Graph, positive: int) -> NDArray:
    return _by_class(profiler.score(user_table(graph, fields_read(graph), profiler.codes)), positive)


def _by_class(scores: NDArray, positive: int) -> NDArray:
    return np.column_stack([1 - scores, scores] if positive else [scores, 1 - scores])


def _rows(table: pd.DataFrame, task: Task, options: TreeOptions, min_group_size: int) -> list[_Rows]:
    splits, groups = [task.splits["train"], task.splits["val"]], None
    if options.is_fair:
        names = trained_groups(task.sensitive, splits[0], "A --fair-param above 0", min_group_size)
        groups = only_known(coded_like(task.sensitive, names), names)
        splits = grouped_splits(task, groups)
    # LightGBM samples rows and sums in their order, which must not be the file's.
    splits = [rows[np.argsort(keyed.keys(table.index[rows], seed=0, purpose="trees"))] for rows in splits]
    return [
        _Rows(table.iloc[rows], task.labels[rows] == task.positive, None if groups is None else groups[rows])
        for rows in splits
    ]


def _grow(columns: Columns, history: _History, options: DTOptions) -> tuple[Tree, int, str]:
    train, val = columns.encode(history.train.table), columns.encode(history.val.table)
    rows = BinnedRows.of(train, *history.train[1:], is_category=columns.is_category)
    sizes = (
        [options.max_leaf_nodes]
        if options.max_leaf_nodes
        else [2 << n for n in range(min(options.epochs, 31))]
    )
    trees: list[Tree] = []
    for size in sizes:
        settings = options.core(TreeSettings, max_leaf_nodes=size, positive_weight=history.positive_weight)
        trees.append(grow(rows, settings))
        history.add(trees[-1].score(train), trees[-1].score(val))
        if trees[-1].n_leaves < size:
            break
    best = min(history.epochs, key=lambda epoch: epoch.cost).epoch
    tree = trees[best - 1]
    chosen = f", the best of {len(trees)} sizes" if len(trees) > 1 else ""
    return tree, best, f"The tree has {_leaves(tree)}{chosen}."


def _boost(columns: Columns, history: _History, options: FLGBMOptions) -> tuple[Ensemble, int, str]:
    train, val = history.train, history.val
    rows = BoostingRows.of(columns.encode(train.table), *train[1:], is_category=columns.is_category)
    settings = options.core(
        BoostingSettings, n_estimators=options.epochs, positive_weight=history.positive_weight
    )
    ensemble = boost(
        rows, settings, rows.validation(columns.encode(val.table), *val[1:]), on_round=history.add
    )
    best = int(np.argmin(ensemble.losses)) + 1 if options.patience else len(history.epochs)
    return ensemble, best, f"The first {best} of {len(history.epochs)} rounds are kept."


def _prune(history: _History, options: FGPOptions) -> tuple[Tree, int, str]:
    from gnnfair.models.trees.pruning import FairGeneticPruning  # the only one that needs scikit-learn

    train, val = history.train, history.val
    search = FairGeneticPruning(
        fair_param=options.fair_param,
        population=options.population,
        generations=options.epochs,
        random_state=options.seed,
    )
    # Names may repeat, which scikit-learn refuses.
    tables = [rows.table.set_axis(range(rows.table.shape[1]), axis=1) for rows in (train, val)]
    search.fit(
        tables[0],
        train.labels,
        sensitive=train.groups,
        X_val=tables[1],
        y_val=val.labels,
        sensitive_val=val.groups,
    )
    history.add(*(search.predict_proba(table)[:, 1] for table in tables))
    return (
        search.tree_,
        1,
        f"The tree has {_leaves(search.tree_)}, chosen from a front of {len(search.front_)}.",
    )


def _leaves(tree: Tree) -> str:
    return f"{tree.n_leaves:,} leaves" if tree.n_leaves > 1 else "one leaf"
