"""The entry point: labels, predictions and groups to gaps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gnnfair.display import Reported
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import position_of
from gnnfair.fairness.counts import EVERY_CELL, Counts, tally
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.gaps import Comparison, Direction, Gap, PositiveIs
from gnnfair.fairness.inputs import MissingGroups, as_weights, require_aligned, settle_groups
from gnnfair.fairness.metrics import LESS_ACCURATE, MISCALIBRATED, WITHOUT_LABELS, metrics_of, simple
from gnnfair.fairness.rates import Rate, accuracy, rate
from gnnfair.fairness.scores import Calibration, Scored

NEEDS_LABELS = "it needs the true labels"


@dataclass(frozen=True, eq=False)
class Audit(Reported):
    gaps: dict[str, Gap]
    positive_class: Hashable
    """None where every class is set against the rest."""
    direction: Direction
    classes: list[Hashable]
    dropped_rows: int
    """Those without a group, and those of groups under `min_group_size`."""
    collapsed: bool
    """Nearly everyone gets one answer, so small gaps do not make the model fair."""
    groups: list[Hashable]
    counts: Counts = field(repr=False)
    """Of the classes that are compared."""
    rates: dict[str, Rate] = field(repr=False)
    _calibration: Calibration | None = field(repr=False)
    _scored: Scored | None = field(repr=False)

    def __getitem__(self, metric: str) -> Gap:
        if metric not in self.gaps:
            raise KeyError(f"This audit has no {metric!r}. It has: {listing(self.gaps)}.")
        return self.gaps[metric]

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """Sizes, rates and counts: a row a group, or a row a group and class where several are compared."""
        counts = self.counts
        columns = {"size": counts.total(EVERY_CELL)} | {name: r.value for name, r in self.rates.items()}
        if self._calibration:
            columns[self._calibration.name] = self._calibration.value
            columns["calibration_error"] = self._calibration.expected_error
        if "tpr" in self.rates:
            columns |= {cell: counts.total(cell) for cell in EVERY_CELL.split()}
        else:
            columns["selected"] = counts.total("tp fp")
        index = pd.Index(self.groups, name="group", tupleize_cols=False)
        if len(counts.classes) > 1:
            index = pd.MultiIndex.from_product([index, counts.classes], names=["group", "class"])
        shape = counts.tp.shape
        return pd.DataFrame({name: np.broadcast_to(x, shape).T.ravel() for name, x in columns.items()}, index)

    @property
    def calibration(self) -> pd.DataFrame | None:
        """The mean score and the base rate in each group and tenth of the scale; None without scores."""
        return None if self._calibration is None else self._calibration.curve(self.groups)

    def roc(self, group: Hashable, of_class: Hashable = None) -> Floats:
        """Return [FPR or TPR, point] along a group's ROC curve, thinned to about 200 points."""
        if self._scored is None:
            raise InputError("An ROC curve needs labels and scores.")
        wanted = self.positive_class if of_class is None else of_class
        row = position_of(wanted, self.counts.classes, "class")
        return self._scored.roc(row, position_of(group, self.groups, "group"))

    def to_dict(self) -> dict[str, Any]:
        return {metric: gap.to_dict() for metric, gap in self.gaps.items()}


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive: Any,
    y_score: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    weights_are_counts: bool = False,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    classes: Sequence[Hashable] = (),
    reference: Hashable = None,
    missing_groups: MissingGroups = "error",
    min_group_size: int = 1,
    seed: int = 0,
) -> Audit:
    """Compare how the predictions treat the groups.

    Parameters
    ----------
    y_true
        The labels. Without them only statistical parity and disparate impact are defined.
    y_pred, y_score, threshold
        The predicted classes, the scores, or both. A score is that of the positive class, or there is
        a column for each class. Without `y_pred`, a score of `threshold` (0.5) or more is positive.
    sensitive
        A column, or several whose intersections are the groups.
    sample_weight, weights_are_counts
        Sampling weights, whose scale has no effect, or the number of people that each row stands for.
    positive_class
        By default the later of two classes, in sorted order or that of an ordered categorical. Of more,
        each is set against the rest.
    positive_is
        "good" or "bad" to get, which decides who is called worse off, and whose share disparate impact
        compares. By default it is taken as good, and in error rates more errors are worse.
    classes
        Any classes that these rows lack.
    reference
        A group that every other is set against as well.
    missing_groups, min_group_size
        Refuse, drop or keep the rows without a group; and drop groups of fewer rows than this.
    seed
        Has no effect: the intervals are in closed form.

    >>> result = audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive=["a", "a", "b", "b"])
    >>> result["statistical_parity"].gap, result["statistical_parity"].worse_off
    (0.5, 'b')
    >>> result["treatment_equality"].reason
    'group a has no false negative for class 1'
    """
    require(y_pred is not None or y_score is not None, "Give the predictions (y_pred) or scores (y_score).")
    require(y_pred is None or threshold is None, "A threshold has no use beside the predictions.")
    require(sensitive is not None, "Give the groups (sensitive).")
    require_aligned(
        y_true=y_true, y_pred=y_pred, y_score=y_score, sensitive=sensitive, sample_weight=sample_weight
    )
    weights = as_weights(sample_weight, are_counts=weights_are_counts)
    repeats = weights if weights_are_counts else None
    groups, _, rows = settle_groups(sensitive, [], missing_groups, min_group_size, repeats)
    coded = Classes.of(y_true, y_pred, positive_class, classes)
    scores = None if y_score is None else coded.scores(y_score)
    predictions = rows(
        coded.decide(scores, threshold) if scores is not None and y_pred is None else coded.predictions
    )
    labels, weights, is_labelled = rows(coded.labels), rows(weights), y_true is not None

    codes = [groups.codes, labels if is_labelled else predictions, predictions]
    shape = (len(groups.levels), len(coded.names), len(coded.names))
    squares = None if weights is None or weights_are_counts else tally(codes, shape, weights, squared=True)
    every_class = Counts.of(tally(codes, shape, weights), coded.names, squares)
    counts = every_class.only(coded.compared)
    metrics = metrics_of(every_class, coded.compared, positive_is_bad=positive_is == "bad")
    rates, calibration, scored = _rates(every_class, counts, is_labelled), None, None
    if scores is not None and is_labelled:
        is_positive, scores = labels[:, None] == coded.compared, rows(coded.compared_scores(scores))
        scored = Scored(is_positive, scores, counts.classes, groups, weights, weights_are_counts)
        rates["auc"], calibration = scored.auc(), scored.calibration()
        metrics["auc_parity"] = simple(rates["auc"], LESS_ACCURATE)
        metrics["calibration_parity"] = simple(calibration, MISCALIBRATED)

    comparison = Comparison(
        groups.levels,
        positive_is,
        has_positive_class=coded.positive is not None,
        reference=None if reference is None else position_of(reference, groups.levels, "reference group"),
    )
    collapsed, gaps = every_class.is_collapsed(labelled=is_labelled), {}
    lacking = Gap(reason=NEEDS_LABELS, direction=comparison.direction)
    for name, metric in metrics.items():
        gap = comparison.gap(metric) if is_labelled or name in WITHOUT_LABELS else lacking
        gaps[name] = replace(gap, collapsed=collapsed, dropped_rows=rows.dropped)
    return Audit(
        gaps,
        coded.positive_class,
        comparison.direction,
        coded.names,
        rows.dropped,
        collapsed,
        groups.levels,
        counts,
        rates,
        calibration,
        scored,
    )


def _rates(every_class: Counts, counts: Counts, is_labelled: bool) -> dict[str, Rate]:
    if not is_labelled:
        return {"selection_rate": rate("selection_rate", counts)}
    names = ("base_rate", "selection_rate", "tpr", "fpr", "fnr", "precision")
    return {name: rate(name, counts) for name in names} | {"accuracy": accuracy(every_class)}
