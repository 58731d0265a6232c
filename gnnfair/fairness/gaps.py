"""The metrics: each is the largest minus the smallest group's value, in the worst class."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness import rates
from gnnfair.fairness.rates import Counts, Estimate

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Gap:
    """A gap with its 95% interval, or NaN with the reason why there is none."""

    gap: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    highest: Hashable = None
    """The group with the largest value."""
    lowest: Hashable = None
    of_class: Hashable = None
    """The class whose gap this is, if the metric has one for each."""
    by_group: dict[Hashable, float] = field(default_factory=dict)
    reason: str | None = None

    def to_dict(self) -> dict[str, Any]:
        if self.reason is not None:
            return {"gap": None, "interval": None, "reason": self.reason}
        return {
            "gap": self.gap,
            "interval": list(self.interval),
            "highest": self.highest,
            "lowest": self.lowest,
            "class": self.of_class,
            "by_group": {str(group): value for group, value in self.by_group.items()},
        }


@dataclass(frozen=True)
class Comparison:
    counts: Counts
    classes: list[Hashable]
    groups: list[Hashable]
    compared: list[int]
    """The positive class of two, or every class of more."""

    def gaps(self) -> dict[str, Gap]:
        counts, z = self.counts, self._z(len(self.compared))
        tpr, fpr, fnr = (
            rate(counts, z)
            for rate in (rates.true_positive_rate, rates.false_positive_rate, rates.false_negative_rate)
        )
        no_positives = self._empty(counts.tp + counts.fn, "has no row of class")
        no_negatives = self._empty(counts.fp + counts.tn, "has no row outside class")
        no_fpr_over_fnr = (
            no_positives or no_negatives or self._empty(counts.fn, "has no false negative for class")
        )
        no_fnr_over_fpr = self._empty(counts.fp, "has no false positive for class")
        return {
            "statistical_parity": self._worst(None, rates.selection_rate(counts, z)),
            "equal_opportunity": self._worst(no_positives, tpr),
            "overall_accuracy_equality": self._summed_recall(),
            "treatment_equality": self._worst(no_fpr_over_fnr, fpr.over(fnr)),
            "treatment_equality_min": self._worst(
                no_fpr_over_fnr or no_fnr_over_fpr, fpr.over(fnr), fnr.over(fpr)
            ),
        }

    def _z(self, n_classes: int) -> float:
        """Widen the limits to hold for every pair of groups and every class at once (Bonferroni)."""
        return NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * n_classes * math.comb(len(self.groups), 2)))

    def _empty(self, totals: NDArray, complaint: str, classes: list[int] | None = None) -> str | None:
        for index in classes or self.compared:
            for group in np.flatnonzero(totals[index] == 0):
                return f"group {self.groups[group]} {complaint} {self.classes[index]}"
        return None

    def _summed_recall(self) -> Gap:
        every_class = list(range(len(self.classes)))
        if reason := self._empty(self.counts.tp + self.counts.fn, "has no row of class", every_class):
            return Gap(reason=reason)
        return self._spread(rates.true_positive_rate(self.counts, self._z(1)).summed()[0], None)

    def _worst(self, reason: str | None, *forms: Estimate) -> Gap:
        """Return the worst class's gap, taking for each class the smallest of the forms."""
        if reason:
            return Gap(reason=reason)
        by_class = [
            _extreme(min, [self._spread(form[index], self.classes[index]) for form in forms])
            for index in self.compared
        ]
        return _extreme(max, by_class)

    def _spread(self, estimate: Estimate, of_class: Hashable) -> Gap:
        """The gap is the largest difference of two groups, so it lies between the largest of their limits."""
        value, below, above = estimate.value, estimate.value - estimate.low, estimate.high - estimate.value
        differences = value[:, None] - value
        is_pair = ~np.eye(len(value), dtype=bool)
        low = (differences - np.hypot(below[:, None], above))[is_pair].max()
        high = (differences + np.hypot(above[:, None], below))[is_pair].max()
        return Gap(
            gap=float(np.ptp(value)),
            interval=(max(0.0, float(low)), float(high)),
            highest=self.groups[value.argmax()],
            lowest=self.groups[len(value) - 1 - value[::-1].argmin()],
            of_class=of_class,
            by_group=dict(zip(self.groups, value.tolist(), strict=True)),
        )


def _extreme(pick: Any, gaps: list[Gap]) -> Gap:
    """Return the smallest or largest gap, between the smallest or largest of the limits."""
    low, high = (pick(limits) for limits in zip(*(gap.interval for gap in gaps), strict=True))
    return replace(pick(gaps, key=lambda gap: gap.gap), interval=(low, high))
