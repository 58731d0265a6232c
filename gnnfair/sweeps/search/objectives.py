"""What a search minimises, from the same counts and metrics as an audit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.columns import Column
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.metrics import (
    FROM_SCORES,
    LESS_ACCURATE,
    NO_BLAME,
    RATIO,
    Metric,
    metric_names,
    metrics_of,
    simple,
)
from gnnfair.fairness.own_metrics import OwnMetric, Resampled, takes_scores, values_by_group
from gnnfair.fairness.rates import large_groups
from gnnfair.fairness.scores import Scored, auc
from gnnfair.models.trees.rates import gmean, rate_gap, recalls
from gnnfair.names import metric_key
from gnnfair.runs.fronts import ERRORS, NUMBER, UNBOUNDED
from gnnfair.sweeps.axes import as_list, read_metrics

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


def read_objectives(given: Any) -> tuple[tuple[str, ...], dict[str, OwnMetric]]:
    """Return the objectives' names, and the functions of those that are the gap of a user's own metric.

    What is better when larger, such as accuracy, becomes 1 minus it, and its name ends in _inv.
    """
    known = [*ERRORS, *_METRICS]

    def built_in(word: str) -> str:
        name = metric_key(word)
        name = name if name in known else f"{name}_inv"
        require(name in known, f"There is no objective {word!r}. Choose from: {listing(known, 40)}.")
        return name

    entries = [part for one in as_list(given) for part in (one.split(",") if isinstance(one, str) else [one])]
    names, own = read_metrics(entries, built_in, reserved={*known, NUMBER, "collapsed"})
    distinct = {_METRICS.get(name, name) for name in names}
    require(2 <= len(distinct) == len(names) <= 5, "--objectives takes two to five different objectives.")
    return tuple(names), own


def needs_rows(names: Sequence[str]) -> bool:
    """Whether a table of counts is too little to tell these objectives from."""
    return not all(
        name in _QUALITIES or _METRICS.get(name, FROM_SCORES[0]) not in FROM_SCORES for name in names
    )


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The labels and groups of the rows that models are scored on."""

    labels: NDArray
    groups: NDArray
    """A row without a group has the code after the last. It counts in the errors, and in no gap."""
    classes: list
    group_names: list
    positive_is_bad: bool = False
    own_metrics: dict[str, OwnMetric] = field(default_factory=dict)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return max(len(self.group_names), int(self.groups.max()) + 1), len(self.classes)

    @property
    def compared(self) -> list[int]:
        return [1] if len(self.classes) == 2 else list(range(len(self.classes)))

    @cached_property
    def large(self) -> NDArray:
        """The groups with enough rows to decide a gap."""
        return np.flatnonzero(large_groups(self._sizes.sum(axis=-1)))

    @cached_property
    def large_among_label(self) -> list[NDArray]:
        return [self.large[large_groups(of_label)] for of_label in self._sizes[self.large].T]

    @cached_property
    def in_large_groups(self) -> tuple[NDArray, Column]:
        """The rows of those groups, and the group of each."""
        rows = np.flatnonzero(np.isin(self.groups, self.large))
        names = [self.group_names[group] for group in self.large]
        return rows, Column(self.large.searchsorted(self.groups[rows]), names)

    @cached_property
    def _sizes(self) -> NDArray:
        return self.confusion(self.labels).sum(axis=-1)[: len(self.group_names)]

    def scored(self, predictions: NDArray, scores: NDArray) -> "ModelScores":
        return ModelScores(self, self.confusion(predictions), scores, predictions)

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
    predictions: NDArray | None = None

    @np.errstate(invalid="ignore")
    def values(self, names: Sequence[str]) -> NDArray:
        """Return [objective] or [model, objective], with NaN where one is undefined."""
        return np.array([self._value(name) for name in names]).T

    def by_group(self, name: str) -> NDArray:
        """Return the value of a user's metric in each group."""
        return values_by_group(*self._arguments(name), self.evaluated.groups, len(self.evaluated.group_names))

    def interval(self, name: str) -> tuple[float, float]:
        """Return a gap's 95% interval."""
        if np.isnan(self.values([name])[0]):
            return np.nan, np.nan
        metric = self._metric(name)
        if self._label_of(name) is not None:
            metric = metric.comparable()
        found = metric.worst(metric.spreads())
        low, high = (1 - found.high, 1 - found.low) if metric.is_ratio else (found.low, found.high)
        return float(low), float(high)

    def lack(self, name: str) -> str:
        """Say why an objective is undefined."""
        if name in ERRORS:
            return "a class has no row"
        reasons = (
            measure.lack(self.evaluated.in_large_groups[1].levels) for measure, _ in self._metric(name).forms
        )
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
        if name in self.evaluated.own_metrics:
            return np.ptp(self.by_group(name)[self.evaluated.large])
        if (label := self._label_of(name)) is not None:
            return rate_gap(self.confusion.take(self.evaluated.large_among_label[label], axis=-3), label)
        metric = self._metric(name)
        return 1 - metric.value() if metric.is_ratio else metric.value()

    def _label_of(self, name: str) -> int | None:
        return _AMONG_LABEL.get(_METRICS.get(name, "")) if len(self.evaluated.classes) == 2 else None

    def _arguments(self, name: str) -> tuple[OwnMetric, NDArray, NDArray]:
        """Return a user's metric, with the labels and the outputs as an audit hands them to it."""
        function, classes = self.evaluated.own_metrics[name], np.array(self.evaluated.classes)
        scores = self._scores[:, 0] if len(classes) == 2 else self._scores
        outputs = scores if takes_scores(function) else classes[np.asarray(self.predictions, int)]
        return function, classes[self.evaluated.labels], outputs

    def _own(self, name: str) -> Resampled:
        (function, labels, outputs), evaluated = self._arguments(name), self.evaluated
        rows, groups = evaluated.in_large_groups
        size = np.bincount(groups.codes, minlength=len(groups.levels))[None].astype(float)
        plain: dict[str, Any] = {"weights": None, "weights_are_counts": False, "clusters": None, "seed": 0}
        return Resampled.of(name, function, labels[rows], outputs[rows], groups=groups, size=size, **plain)

    def _metric(self, name: str) -> Metric:
        if name in self.evaluated.own_metrics:
            return simple(self._own(name), NO_BLAME)
        if _METRICS[name] not in FROM_SCORES:
            return self._metrics[_METRICS[name]]
        evaluated = self.evaluated
        (rows, groups), compared = evaluated.in_large_groups, evaluated.compared
        scored = Scored(
            evaluated.labels[rows, None] == compared,
            self._scores[rows],
            [evaluated.classes[code] for code in compared],
            groups,
        )
        return simple(scored.auc() if name == "auc_parity" else scored.calibration(), LESS_ACCURATE)

    @property
    def _scores(self) -> NDArray:
        assert self.scores is not None
        return self.scores.reshape(len(self.scores), -1)

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        evaluated = self.evaluated
        counts = Counts.of(self.confusion.take(evaluated.large, axis=-3), evaluated.classes)
        return metrics_of(counts, evaluated.compared, positive_is_bad=evaluated.positive_is_bad)
