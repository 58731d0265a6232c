"""What scores show and predictions do not: ranking (AUC) and calibration, by group."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.fairness.classes import are_probabilities
from gnnfair.fairness.columns import Column, name_of
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import Estimate, Floats, Limits, proportion
from gnnfair.fairness.rates import Rate, share

CALIBRATION_BINS = 10
_ROC_STEPS = 50  # along each axis


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled rows with a score for each class that is set against the rest."""

    is_positive: NDArray
    """[row, class], as `scores` is."""
    scores: Floats
    classes: list[Hashable]
    groups: Column
    weights: Floats | None = None
    squares: Floats | None = None
    """Beside the weights, what each row adds to a variance."""

    def auc(self) -> Rate:
        """Return the share of positive-negative pairs that the scores put in order. A tie counts half."""
        parts = np.array([list(self._ranked(row)) for row in range(len(self.classes))])
        ordered, pairs, size = np.moveaxis(parts, -1, 0)
        return Rate("auc", self.classes, ordered, pairs, size, "lacks rows in or outside class {}")

    def _ranked(self, row: int) -> Iterator[tuple[float, float, float]]:
        n_cells = 2 * len(self.groups.levels)
        cells = self.groups.codes.astype(np.min_scalar_type(n_cells)) * 2 + self.is_positive[:, row]
        order, ends = np.argsort(cells, kind="stable"), tally([cells], (n_cells,)).cumsum()[:-1]
        scores = np.split(self.scores[:, row].take(order), ends)
        weights, squares = (
            [None] * n_cells if part is None else np.split(part.take(order), ends)
            for part in (self.weights, self.squares)
        )
        sides = [_Side.of(*cell) for cell in zip(scores, weights, squares, strict=True)]
        for negatives, positives in zip(sides[::2], sides[1::2], strict=True):
            yield _mann_whitney(positives, negatives)

    @np.errstate(invalid="ignore")
    def roc(self, row: int, group: int) -> Floats:
        """Return [FPR or TPR, threshold], from nobody accepted to all; NaN for a rate without rows."""
        members = np.flatnonzero(self.groups.codes == group)
        sides = [
            _Side.of(self.scores[rows, row], None if self.weights is None else self.weights[rows])
            for rows in (members[self.is_positive[members, row] == label] for label in (False, True))
        ]
        marks = np.concatenate([side.scores[:: len(side.scores) // _ROC_STEPS + 1] for side in sides])
        # Stopping just above each mark too keeps both ends of a long tie.
        thresholds = np.union1d(marks, [np.inf, *np.nextafter(marks, np.inf)])[::-1]
        rates = []
        for side in sides:
            below = np.append(0, side.weights.cumsum())
            rates.append(1 - below[np.searchsorted(side.scores, thresholds)] / below[-1])
        return np.array(rates)

    def calibration(self) -> "Calibration":
        """Add up the rows by group, bin of the score and label."""
        shape, weights = (len(self.groups.levels), CALIBRATION_BINS, 2), self.weights
        tables = []
        for is_positive, score in zip(self.is_positive.T, self.scores.T, strict=True):
            bins = (score * CALIBRATION_BINS).clip(0, CALIBRATION_BINS - 1).astype(np.int8)
            codes, error = [self.groups.codes, bins, is_positive], score - is_positive
            size = tally(codes, shape, weights)
            if weights is None:
                moments = [size, tally(codes, shape, error), tally(codes, shape, error, squared=True)]
                sums = [size, moments[1]]
            else:
                sums = [size, tally(codes, shape, weights * error)]
                square = weights**2 if self.squares is None else self.squares
                moments = [tally(codes, shape, part) for part in (square, square * error, square * error**2)]
            tables.append([*sums, *moments])
        size, error, *moments = np.moveaxis(np.array(tables, float), 1, 0)
        totals = np.array([moment.sum(axis=(-2, -1)) for moment in moments])
        return Calibration(self.classes, size, error, totals, are_probabilities(self.scores))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The mean score minus the base rate: by how much a group is over-predicted."""

    classes: list[Hashable]
    weight: Floats
    """[class, group, bin, label], as `error` is."""
    error: Floats
    moments: Floats
    """[power, class, group]: the squared weights times the errors to the power 0, 1 and 2."""
    is_defined: bool
    name = "over_prediction"

    @cached_property
    def total(self) -> Floats:
        return self.weight.sum(axis=(-2, -1)) * self.is_defined

    @property
    def size(self) -> Floats:
        return share(self.total**2, self.moments[0])

    @cached_property
    def value(self) -> Floats:
        return share(self.error.sum(axis=(-2, -1)), self.total)

    @property
    def expected_error(self) -> Floats:
        """The expected calibration error (ECE), over bins of equal width."""
        return share(np.abs(self.error.sum(axis=-1)).sum(axis=-1), self.total)

    @np.errstate(divide="ignore", invalid="ignore")
    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        """As Agresti and Coull do for a rate, add z²/2 rows of each label, at the group's mean score."""
        value, (squares, first, second) = self.value, self.moments
        score = value + share(self.weight[..., 1].sum(axis=-1), self.total)
        size, variance = self.size, (second - 2 * value * first) / squares + value**2
        padded = size + z * z
        centre = (size * value + z * z * (score - 0.5)) / padded
        square = (size * (variance + value**2) + z * z * (score**2 + (1 - score) ** 2) / 2) / padded
        margin = z * np.sqrt(np.maximum(square - centre**2, 0) / padded)
        # The added rows may only widen: beside scores that are far off, they pull away from the truth.
        return Estimate(value, np.minimum(centre, value) - margin, np.maximum(centre, value) + margin)

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        observed, total = self.weight[row, group, :, 1].sum().item(), self.total[row, group].item()
        expected = observed + self.error[row, group].sum().item()
        return {"mean_score": [expected, total], "base_rate": [observed, total]}

    def lack(self, groups: list[Hashable]) -> str | None:
        if not self.is_defined:
            return "the scores are not probabilities"
        empty = np.flatnonzero(self.total[0] == 0)
        return f"group {name_of(groups[empty[0]])} has no row" if len(empty) else None

    def curve(self, groups: list[Hashable]) -> pd.DataFrame:
        size = self.weight.sum(axis=-1) * self.is_defined
        row, group, score_bin = filled = np.nonzero(size)
        observed = self.weight[..., 1][filled] / size[filled]
        return pd.DataFrame(
            {
                "group": [groups[index] for index in group],
                "class": [self.classes[index] for index in row],
                "bin_start": score_bin / CALIBRATION_BINS,
                "size": size[filled],
                "mean_score": observed + self.error.sum(axis=-1)[filled] / size[filled],
                "base_rate": observed,
            }
        )


def auc(is_positive: NDArray, scores: NDArray, weights: Floats | None = None) -> float:
    sides = (
        _Side.of(scores[rows], None if weights is None else weights[rows])
        for rows in (is_positive, ~is_positive)
    )
    ordered, pairs, _ = _mann_whitney(*sides)
    return float(ordered / pairs) if pairs else np.nan


@dataclass(frozen=True, eq=False)
class _Side:
    """The positive or the negative rows of a group, sorted by score."""

    scores: Floats
    weights: Floats
    squares: Floats
    """What each row adds to a variance."""

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None = None, squares: Floats | None = None) -> "_Side":
        if weights is None:
            ones = np.ones(len(scores))
            return cls(np.sort(scores), ones, ones)
        order = np.argsort(scores)
        return cls(scores[order], weights[order], weights[order] ** 2 if squares is None else squares[order])

    def shares_below(self, scores: Floats) -> Floats:
        cumulative = np.concatenate([[0], self.weights.cumsum()])
        start = np.searchsorted(self.scores, scores)
        below = cumulative[start]
        if (tied := self.scores.take(start, mode="clip") == scores).any():
            below[tied] = (below[tied] + cumulative[np.searchsorted(self.scores, scores[tied], "right")]) / 2
        return below / cumulative[-1]


def _mann_whitney(positives: _Side, negatives: _Side) -> tuple[float, float, float]:
    """Return the ordered pairs, all pairs, and the size of a sample whose rate would be as precise."""
    totals = positives.weights.sum(), negatives.weights.sum()
    if not all(totals):
        return 0, 0, 0
    placed = negatives.shares_below(positives.scores), 1 - positives.shares_below(negatives.scores)
    area = min((positives.weights * placed[0]).sum() / totals[0], 1)
    delong, sizes = 0.0, []
    for side, total, placements in zip((positives, negatives), totals, placed, strict=True):
        delong += (side.squares * (placements - area) ** 2).sum() / total**2
        sizes.append(total**2 / side.squares.sum())
    # DeLong's variance vanishes in small or separated samples, and Newcombe's, from the area alone, does not.
    shape = (1 - area) / (2 - area) + area / (1 + area)
    size = sizes[0] * sizes[1] / (1 + (sum(sizes) / 2 - 1) * shape)
    if delong > 0 and 1e-12 < area < 1 - 1e-12:
        size = min(size, area * (1 - area) / delong)
    return area * totals[0] * totals[1], totals[0] * totals[1], size
