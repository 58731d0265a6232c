"""A group's ROC curve, and its convex hull."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.rows import Labelled

_STRIDE, _MARKS = 8, 128


@dataclass(frozen=True, eq=False)
class _Ranked:
    """The rows of one label, by rising score."""

    scores: Floats
    weight_from: Floats | None

    @classmethod
    def of(cls, rows: Labelled, members: NDArray) -> "_Ranked":
        scores = rows.scores[:, 0].take(members)
        if rows.weights is None:
            scores.sort()
            return cls(scores, None)
        order = scores.argsort()
        return cls(scores[order], np.append(rows.weights[members[order]][::-1].cumsum()[::-1], 0))

    def accepted(self, thresholds: Floats) -> Floats:
        below = self.scores.searchsorted(thresholds)
        return (
            np.subtract(len(self.scores), below, dtype=float)
            if self.weight_from is None
            else self.weight_from[below]
        )


@dataclass(frozen=True, eq=False)
class Roc:
    """A threshold accepts the scores that reach it. Thresholds fall, from inf for nobody to -inf for all."""

    negatives: _Ranked
    positives: _Ranked

    @classmethod
    def by_group(cls, rows: Labelled) -> list["Roc"]:
        return [cls(*(_Ranked.of(rows, members) for members in cells)) for cells in rows.cells()]

    def points(self, thresholds: Floats) -> Floats:
        """Return the weight of the false positives and of the true ones, as [2, threshold]."""
        return np.stack([self.negatives.accepted(thresholds), self.positives.accepted(thresholds)])

    def tables(self, thresholds: Floats) -> Floats:
        """Return [threshold, label, decision]."""
        accepted, everyone = self.points(thresholds), self.points(np.array([-np.inf]))
        return np.stack([(everyone - accepted).T, accepted.T], axis=-1)

    def every_threshold(self) -> Floats:
        return self._with_ends(np.union1d(self.negatives.scores, self.positives.scores))

    def some_thresholds(self) -> Floats:
        """Return enough of them to trace the curve, however many rows there are."""
        marks = [one.scores[:: len(one.scores) // _MARKS + 1] for one in (self.negatives, self.positives)]
        return self._with_ends(np.sort(np.concatenate(marks)))

    @cached_property
    def hull(self) -> Floats:
        """The thresholds at the corners. Only a positive's score can be one.

        The curve between two thresholds stays in the box that their points span. So the hull of every
        eighth score rules out most of the boxes, and the scores in them are never looked up.
        """
        scores = self.positives.scores
        marks = np.append(scores[::_STRIDE], np.inf)
        rough = self._corners(marks[:-1])
        (false, true), (hull_false, hull_true) = self.points(marks), self.points(rough)
        is_highest = np.append(np.diff(hull_false) > 0, True)
        sticks_out = true[:-1] > np.interp(false[1:], hull_false[is_highest], hull_true[is_highest])
        may_be_corner = np.repeat(sticks_out, _STRIDE)[: len(scores)]
        may_be_corner[scores.searchsorted(rough[1:-1])] = True
        return self._corners(scores[may_be_corner])

    def _corners(self, scores: Floats) -> Floats:
        """Take rising scores. Along a hull the share of positives falls, as in an isotonic fit."""
        thresholds = self._with_ends(scores)
        false, true = np.diff(self.points(thresholds))
        moves = np.flatnonzero(false + true > 0)
        sizes = (false + true)[moves]
        from scipy.optimize import isotonic_regression  # slow to import, and a stored rule needs none

        blocks = isotonic_regression(true[moves] / sizes, weights=sizes, increasing=False).blocks
        return np.concatenate([[np.inf], thresholds[moves[blocks[1:-1]]], [-np.inf]])

    def _with_ends(self, scores: Floats) -> Floats:
        lowest = min(self.negatives.scores[0], self.positives.scores[0])
        return np.concatenate([[np.inf], scores[scores > lowest][::-1], [-np.inf]])

    def halfway_down(self, thresholds: Floats) -> Floats:
        """Move each finite threshold halfway to the next score below it, which leaves room on both sides."""
        below = np.full(len(thresholds), -np.inf)
        for scores in (self.negatives.scores, self.positives.scores):
            count = scores.searchsorted(thresholds)
            below = np.maximum(below, np.where(count > 0, scores[count - 1], -np.inf))
        return halfway(below, thresholds)


def halfway(below: Floats, above: Floats) -> Floats:
    """Return cuts that part these scores, even where they are neighbouring floats."""
    middle = below / 2 + above / 2
    return np.where(middle > below, middle, above)


def area(points: Floats) -> float:
    """Return the AUC of [false or true positives, threshold], from accepting nobody to everyone."""
    false, true = points
    return float((false[1:] - false[:-1]) @ (true[1:] + true[:-1]) / (2 * false[-1] * true[-1]))
