"""A rule for two classes with a probability for each group and quantile bin of the score."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gnnfair.errors import require
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.goal import Goal
from gnnfair.fairness.postprocessing.programme import Programme, without_noise
from gnnfair.fairness.postprocessing.roc import area, halfway
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.fairness.postprocessing.rule import Steps

MAX_CELLS = 10_000
_FLOAT32_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class BinSearch:
    goal: Goal
    edges: Floats
    totals: Floats
    """[group, bin, label]"""

    @classmethod
    def of(cls, goal: Goal, rows: Labelled, bins: int) -> "BinSearch":
        n_groups, scores = len(rows.groups.levels), rows.scores[:, 0]
        require(
            n_groups * bins <= MAX_CELLS,
            f"{n_groups:,} groups × {bins:,} bins is over the limit of {MAX_CELLS:,}. Use fewer --bins.",
        )
        rising = np.sort(scores)
        edges = np.unique(np.quantile(rising, np.arange(1, bins) / bins))
        codes = [rows.groups.codes, edges.searchsorted(scores, "right"), rows.labels]
        totals = tally(codes, (n_groups, len(edges) + 1, 2), rows.weights)
        return cls(goal, _off_the_scores(edges, rising), totals)

    def aucs(self) -> list[float]:
        accepted = np.pad(self.totals[:, ::-1].cumsum(axis=1, dtype=float), ((0, 0), (1, 0), (0, 0)))
        return [area(points.T) for points in accepted]

    def mixed(self, tolerance: float) -> tuple[Steps, Floats]:
        """Of the best rules take those that fall least as the score rises, and of these the one that
        accepts the highest scores. A bin in which a group has no row follows the bin below it."""
        groups, bins = np.nonzero(self.totals.any(axis=2))
        cells, firsts = self.totals[groups, bins], np.flatnonzero(np.diff(groups)) + 1
        # A cell's two options are to refuse and to accept.
        options = np.einsum("cl,od->cold", cells, np.eye(2)).reshape(-1, 2, 2)
        choices = np.repeat(np.arange(len(cells)), 2)
        programme = Programme.of(self.goal, np.split(options, 2 * firsts), tolerance, choices)

        n_variables, lower = len(programme.costs), np.flatnonzero(np.diff(groups) == 0)
        accepting = sparse.eye_array(n_variables, format="csr")[1 : len(options) : 2]
        programme = programme.with_excess(accepting[lower] - accepting[lower + 1])
        programme = programme.among_optima(np.append(np.zeros(n_variables), np.ones(len(lower))))
        people = cells.sum(axis=1) / self.totals.sum(axis=(1, 2))[groups]
        ranks = people.cumsum() - people / 2 - groups
        programme = programme.among_optima(np.outer(people * ranks, [1, 0]).ravel())

        shares = without_noise(programme.solve().values[: len(options)].reshape(-1, 2))
        steps = [
            (self.edges[own[1:] - 1], chances)
            for own, chances in zip(np.split(bins, firsts), np.split(shares[:, 1], firsts), strict=True)
        ]
        return Steps.of(steps), np.add.reduceat(cells[:, :, None] * shares[:, None], np.append(0, firsts))


def _off_the_scores(edges: Floats, rising: Floats) -> Floats:
    """A score on an edge would change bins when it is rounded. No fitting row changes bins by this move."""
    places = rising.searchsorted(edges)
    below, above = rising[np.maximum(places - 1, 0)], rising[places]
    is_on_score = np.isclose(edges, [below, above], rtol=_FLOAT32_ERROR, atol=0).any(axis=0)
    return np.where(is_on_score, halfway(below, above), edges)
