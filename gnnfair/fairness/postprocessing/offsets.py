"""A rule for more than two classes: a mix of offsets to the scores, of which the highest then wins.

There are too many offsets to list, so they are found by column generation. The programme's prices say
what each kind of decision is worth, and a search adds the offsets that do best at those prices.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.fairness.classes import are_probabilities
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.goal import Goal
from gnnfair.fairness.postprocessing.programme import Programme, shares_by_group
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Offsets, on_scale, winners

MAX_GROUPS_BY_CLASSES = 500
_ALWAYS = 1e100  # an offset that no score outweighs
_MAX_ROUNDS, _SEARCHED_ROWS, _LEAST_GAIN = 150, 20_000, 2e-5


class _Group:
    """A group's rows, and the offsets that have been found for it."""

    def __init__(self, scores: Floats, labels: NDArray, weights: Floats) -> None:
        self.scores, self.labels, self.weights = scores, labels, weights
        # With these the programme always has a solution: give everyone one class.
        self.offsets = np.vstack([_ALWAYS * np.eye(len(scores)), np.zeros(len(scores))])
        self.tables = np.array([self._table(offsets) for offsets in self.offsets])

    def _table(self, offsets: Floats) -> Floats:
        return tally([self.labels, winners(self.scores, offsets)], (len(offsets),) * 2, self.weights)

    def improve(self, costs: Floats) -> float:
        """Add offsets that cost less at these [label, decision] costs, and return by how much."""
        known, n_classes = np.tensordot(self.tables, costs), len(costs)
        offsets = self.offsets[n_classes + known[n_classes:].argmin()].copy()
        sample = slice(None, None, -(-len(self.labels) // _SEARCHED_ROWS))
        scores = np.ascontiguousarray(self.scores[:, sample])
        by_decision = costs.T[:, self.labels[sample]] * self.weights[sample]
        for moved in range(n_classes):
            offsets[moved] = _best_offset(scores, by_decision, offsets, moved)
        table = self._table(offsets)
        if (gain := known.min() - np.vdot(table, costs)) > 0 or np.vdot(table, costs) < known[
            n_classes:
        ].min():
            self.offsets, self.tables = (
                np.vstack([self.offsets, offsets]),
                np.vstack([self.tables, table[None]]),
            )
        return max(float(gain), 0)


def _best_offset(scores: Floats, costs: Floats, offsets: Floats, moved: int) -> float:
    """As one class's offset rises, it wins the rows one by one. Stop where they cost least."""
    rivals = winners(scores, np.where(np.arange(len(offsets)) == moved, -np.inf, offsets))
    rows = np.arange(len(rivals))
    needed = scores[rivals, rows] + offsets[rivals] - scores[moved]
    order = needed.argsort()
    limits = np.concatenate([needed[order[:1]] - 1, needed[order], needed[order[-1:]] + 1])
    totals = np.append(0, (costs[moved] - costs[rivals, rows])[order].cumsum())
    best = np.where(np.diff(limits) > 0, totals, np.inf).argmin()
    return float(limits[best : best + 2].mean())


@dataclass(frozen=True, eq=False)
class OffsetSearch:
    goal: Goal
    groups: list[_Group]
    on_logs: bool

    @classmethod
    def of(cls, goal: Goal, rows: Labelled) -> "OffsetSearch":
        require(
            np.prod(rows.shape) <= MAX_GROUPS_BY_CLASSES,
            "{:,} groups × {:,} classes is over the limit of {:,}.".format(
                *rows.shape, MAX_GROUPS_BY_CLASSES
            ),
        )
        on_logs = are_probabilities(rows.scores)
        weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        groups = [
            _Group(on_scale(rows.scores[members], on_logs), rows.labels[members], weights[members])
            for members in map(np.concatenate, rows.cells())
        ]
        return cls(goal, groups, on_logs)

    def mixed(self, tolerance: float) -> tuple[Offsets, Floats]:
        """Return the best rule that was found, and its [group, label, decision] table."""
        shape = self.goal.rates.shape[:2]
        for _ in range(_MAX_ROUNDS):
            offsets, options = [one.offsets for one in self.groups], [one.tables for one in self.groups]
            best = Programme.of(self.goal, options, tolerance).solve()
            prices = best.prices[: np.prod(shape)].reshape(shape)
            costs = self.goal.costs - np.einsum("gr,grld->gld", prices, self.goal.rates)
            if sum(one.improve(own) for one, own in zip(self.groups, costs, strict=True)) < _LEAST_GAIN:
                break
        shares = shares_by_group(best, options)
        mixes = [(own[mix > 0], mix[mix > 0]) for own, mix in zip(offsets, shares, strict=True)]
        tables = np.array([np.tensordot(*pair, 1) for pair in zip(shares, options, strict=True)])
        return Offsets(mixes, self.on_logs), tables
