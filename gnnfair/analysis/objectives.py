"""What a search minimises, from the same counts and metrics as an audit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.columns import Column
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.metrics import (
    FROM_SCORES,
    LESS_ACCURATE,
    RATIO,
    Metric,
    metric_names,
    metrics_of,
    simple,
)
from gnnfair.fairness.scores import Scored, auc
from gnnfair.models.trees.rates import gmean, rate_gap, recalls
from gnnfair.names import folded
from gnnfair.runs.fronts import ERRORS, UNBOUNDED

_AUC = "auc_inv"


# From [..., label, prediction]. Each objective is 1 minus this.
_QUALITIES: dict[str, Callable[[NDArray], NDArray]] = {
    "gmean_inv": gmean,
    "accuracy_inv": lambda table: table.trace(0, -2, -1) / table.sum((-2, -1)),
    "balanced_accuracy_inv": lambda table: recalls(table).mean(-1),
    "macro_f1_inv": lambda table: (2 * table.diagonal(0, -2, -1) / (table.sum(-1) + table.sum(-2))).mean(-1),
}
_METRICS = {"fpr_diff": "fpr_parity", "tpr_diff": "equal_opportunity", "ppv_diff": "predictive_parity"} | {
    f"{name}_inv" if name == RATIO else name: name for name in metric_names()
}
# The range of the groups' shares of positives among one label. An audit's way costs more than a pruning does.
_AMONG_LABEL = {"fpr_parity": 0, "equal_opportunity": 1}


def bounded(values: NDArray, names: Sequence[str]) -> NDArray:
    """Bring [model, objective] within 1, in the same order: an unbounded x becomes x / (1 + x)."""
    return np.where(np.isin(names, UNBOUNDED), 1 - 1 / (1 + values), values)


def objective_names(given: Sequence[str]) -> tuple[str, ...]:
    """What is better when larger, such as accuracy, becomes 1 minus it, and its name ends in _inv."""
    known, names = [*ERRORS, *_METRICS], []
    for word in (word for text in given for word in text.split(",")):
        name = folded(word).replace("-", "_")
        names.append(name if name in known else f"{name}_inv")
        require(names[-1] in known, f"There is no objective {word!r}. Choose from: {listing(known, 40)}.")
    distinct = {_METRICS.get(name, name) for name in names}
    require(2 <= len(distinct) == len(names) <= 5, "--objectives takes two to five different objectives.")
    return tuple(names)


def needs_scores(names: Sequence[str]) -> bool:
    return any(name == _AUC or _METRICS.get(name) in FROM_SCORES for name in names)


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The labels and groups of the rows that models are scored on."""

    labels: NDArray
    groups: NDArray
    """A row without a group has the code after the last. It counts in the errors, and in no gap."""
    classes: list
    group_names: list
    positive_is_bad: bool = False

    @cached_property
    def shape(self) -> tuple[int, int]:
        return max(len(self.group_names), int(self.groups.max()) + 1), len(self.classes)

    @property
    def compared(self) -> list[int]:
        return [1] if len(self.classes) == 2 else list(range(len(self.classes)))

    def confusion(self, predictions: NDArray) -> NDArray:
        shape = (*self.shape, len(self.classes))
        return np.bincount(self._cells + predictions, minlength=math.prod(shape)).reshape(shape)

    @cached_property
    def _cells(self) -> NDArray:
        return (self.groups * len(self.classes) + self.labels) * len(self.classes)


@dataclass(frozen=True, eq=False)
class ModelScores:
    evaluated: EvaluationSet
    confusion: NDArray
    """[..., group, label, prediction], of one model or many."""
    scores: NDArray | None = None
    """Of one model: [row, compared class], or one for each row."""

    @np.errstate(invalid="ignore")
    def values(self, names: Sequence[str]) -> NDArray:
        """Return [objective] or [model, objective], with NaN where one is undefined."""
        return np.array([self._value(name) for name in names]).T

    def interval(self, name: str) -> tuple[float, float]:
        """Return a gap's 95% interval."""
        metric = self._metric(name)
        found = metric.worst(metric.spreads())
        low, high = (1 - found.high, 1 - found.low) if metric.is_ratio else (found.low, found.high)
        return (np.nan, np.nan) if np.isnan(found.value) else (float(low), float(high))

    def lack(self, name: str) -> str:
        """Say why an objective is undefined."""
        if name in ERRORS:
            return "a class has no row"
        reasons = (measure.lack(self.evaluated.group_names) for measure, _ in self._metric(name).forms)
        return next(filter(None, reasons), "nobody gets the class that is compared")

    @property
    def is_collapsed(self) -> bool:
        return Counts.of(self.confusion, self.evaluated.classes).is_collapsed()

    def _value(self, name: str) -> NDArray:
        if name in _QUALITIES:
            return 1 - _QUALITIES[name](self.confusion.sum(-3))
        if name == _AUC:
            pairs = zip(self.evaluated.compared, self._scores.T, strict=True)
            return np.array(
                1 - np.mean([auc(self.evaluated.labels == code, scores) for code, scores in pairs])
            )
        if _METRICS[name] in _AMONG_LABEL and len(self.evaluated.classes) == 2:
            grouped = self.confusion[..., : len(self.evaluated.group_names), :, :]
            return rate_gap(grouped, _AMONG_LABEL[_METRICS[name]])
        metric = self._metric(name)
        return 1 - metric.value() if metric.is_ratio else metric.value()

    def _metric(self, name: str) -> Metric:
        if _METRICS[name] not in FROM_SCORES:
            return self._metrics[_METRICS[name]]
        evaluated = self.evaluated
        rows, compared = evaluated.groups < len(evaluated.group_names), evaluated.compared
        scored = Scored(
            evaluated.labels[rows, None] == compared,
            self._scores[rows],
            [evaluated.classes[code] for code in compared],
            Column(evaluated.groups[rows], evaluated.group_names),
        )
        return simple(scored.auc() if name == "auc_parity" else scored.calibration(), LESS_ACCURATE)

    @property
    def _scores(self) -> NDArray:
        assert self.scores is not None
        return self.scores.reshape(len(self.scores), -1)

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        evaluated = self.evaluated
        counts = Counts.of(self.confusion[..., : len(evaluated.group_names), :, :], evaluated.classes)
        return metrics_of(counts, evaluated.compared, positive_is_bad=evaluated.positive_is_bad)
