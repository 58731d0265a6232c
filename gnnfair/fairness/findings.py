"""A finding: a gap between two groups that holds after correcting for everything that was looked at."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.columns import json_name
from gnnfair.fairness.counts import EVERY_CELL, Counts
from gnnfair.fairness.estimates import Floats, critical_value
from gnnfair.fairness.metrics import CONDITIONAL, RATIO, RESTATEMENTS, Metric

Item = TypeVar("Item")
HEADLINES = ("statistical_parity", "equal_opportunity", "fpr_parity", CONDITIONAL)
"""The metrics that count who gets a decision. Their findings come first."""
_IN_POINTS = ("accuracy_parity", "predictive_parity", "auc_parity", "calibration_parity")
_STEPS = (np.arange(16) + 0.5) / 16


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A gap between two groups, with an interval that holds for the whole audit at once.

    Attributes
    ----------
    metric, measure, of_class
        The metric, the rate that it compares (such as tpr), and the class, if the rate is of one.
    group, against
        The group that the finding is about, and the one that it is set against.
    gap, interval
        The distance between their values, which is positive. For disparate impact it is their ratio.
    value, against_value
        Each group's value.
    is_harm
        Whether `group` is known to be worse off. If not, the finding only says who gets more of what.
    within
        The part of the rows that it holds in, such as {"job": "driver"}. It is empty for all rows.
    given
        The factors in which the people compared are alike.
    """

    metric: str
    measure: str
    of_class: Hashable = None
    group: Hashable
    against: Hashable
    gap: float
    interval: tuple[float, float]
    value: float
    against_value: float
    is_harm: bool = False
    within: Mapping[Hashable, Hashable] = field(default_factory=dict)
    given: tuple[Hashable, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        names = {name: json_name(getattr(self, name)) for name in ("of_class", "group", "against")}
        return vars(self) | {
            **names,
            "interval": list(self.interval),
            "within": {str(name): json_name(value) for name, value in self.within.items()},
            "given": list(map(str, self.given)),
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Finding":
        stored: dict[str, Any] = {one.name: content[one.name] for one in fields(cls)}
        stored |= {name: tuple(stored[name]) for name in ("interval", "given")}
        return cls(**stored)


def by_harm(items: Iterable[Item], key: Callable[[Any], Finding] = lambda finding: finding) -> list[Item]:
    """Sort findings, or items whose finding is `key(item)`: gaps in decisions first, the widest first."""

    def rank(item: Item) -> tuple[int, float]:
        found = key(item)
        # Gaps on other scales cannot be set against points, and restatements add nothing.
        tier = 0 if found.metric in HEADLINES else 1 if found.metric in _IN_POINTS else 2
        return tier + (found.metric in RESTATEMENTS), found.gap if found.metric == RATIO else -found.gap

    return sorted(items, key=rank)


def n_pairs(is_compared: NDArray) -> NDArray:
    """Count the pairs of groups, which lie along the last axis."""
    n_groups = is_compared.sum(axis=-1)
    return n_groups * (n_groups - 1) // 2


def joint_critical_value(metrics: Mapping[str, Metric], counts: Counts, n_classes: int, risk: float) -> float:
    """Return the z that no pair of groups exceeds by chance in any metric or class, but with this risk.

    Bonferroni's bound adds up the risks of all the tests. Hunter's (1976) takes from each what it shares
    with one earlier test, and the rates of one confusion table share much.
    """
    compared = {
        name: ~np.isnan(metric.forms[0][0].value)
        for name, metric in metrics.items()
        if name not in RESTATEMENTS and not metric.is_thin
    }
    n_tests = max(sum(int(n_pairs(cells).sum()) for cells in compared.values()), 1)
    bonferroni = critical_value(risk / (2 * n_tests))
    if counts.units is not None:  # the table does not tell how the rates of whole clusters move together
        return bonferroni
    influences = {name: one for name, one in _influences(counts, n_classes).items() if name in compared}
    if len(influences) < 2:
        return bonferroni
    vectors, cells = np.stack(list(influences.values()), 1), np.stack([compared[n] for n in influences], 1)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    correlations = np.tril(np.abs(vectors @ vectors.swapaxes(1, 2)), -1)[:, 1:]  # [class, test, earlier test]
    closest = np.take_along_axis(cells, correlations.argmax(axis=-1)[..., None], axis=1)
    # The shared part only grows as z falls, so taking it at Bonferroni's z is on the safe side.
    shared = n_pairs(cells[:, 1:] & closest) * (1 - _added_risk(correlations.max(axis=-1), bonferroni))
    return critical_value(risk / (2 * (n_tests - shared.sum())))


def _influences(counts: Counts, n_classes: int) -> dict[str, Floats]:
    """Return [class, cell] for each metric, such that their inner products are the covariances."""

    def shares(table: Counts) -> Floats:
        pooled = np.stack([getattr(table, cell).sum(axis=-1) for cell in EVERY_CELL.split()], axis=-1)
        return pooled / pooled.sum(axis=-1, keepdims=True) + 1e-9

    cells, spread = shares(counts), np.sqrt(shares(counts.squares or counts))

    def of_rate(hits: list[int], among: list[int]) -> tuple[Floats, Floats]:
        total = (cells @ among)[:, None]
        value = (cells @ hits)[:, None] / total
        return value, (hits - value * among) / total * spread

    (fnr, of_fnr), (fpr, of_fpr) = of_rate([0, 0, 1, 0], [1, 0, 1, 0]), of_rate([0, 1, 0, 0], [0, 1, 0, 1])
    influences = {
        "statistical_parity": of_rate([1, 1, 0, 0], [1, 1, 1, 1])[1],
        "treatment_equality": of_fpr / fpr - of_fnr / fnr,
        "equal_opportunity": of_fnr,
        "fpr_parity": of_fpr,
        "predictive_parity": of_rate([1, 0, 0, 0], [1, 1, 0, 0])[1],
    }
    if n_classes == 2:
        influences["overall_accuracy_equality"] = of_fpr + of_fnr
        influences["accuracy_parity"] = of_rate([1, 0, 0, 1], [1, 1, 1, 1])[1]
    return influences


def _added_risk(correlation: Floats, z: float) -> Floats:
    """Return the chance that a normal variable stays under z when one so correlated exceeds it (Owen's T)."""
    angle = np.arccos(correlation.clip(max=1)) / 2
    heights = np.exp(-0.5 * (z / np.cos(angle[..., None] * _STEPS)) ** 2)
    return angle * heights.mean(axis=-1) / math.pi / (math.erfc(z / math.sqrt(2)) / 2)
