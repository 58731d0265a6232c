"""NSGA-II (Deb et al., 2002), for any genome that is a row of whole numbers.

pymoo's sorting and crowding work on whole arrays here. Its `NSGA2` class wraps each individual in an
object, which takes 5.3 ms a generation against this loop's 0.34 ms: many times what scoring the pruned
trees takes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import moocore
import numpy as np
from numpy.typing import NDArray
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

from gnnfair.compiling import compiled

PADDING = -1
"""Fills the row of a genome that is shorter than others."""
_APART = 1024.0


class Variation(Protocol):
    def first(self, size: int, rng: np.random.Generator) -> NDArray:
        """Return the genomes of the first generation."""

    def children(self, genomes: NDArray, couples: NDArray, rng: np.random.Generator) -> NDArray:
        """Return two children for each row of `couples`, which holds two rows of `genomes`."""


@dataclass(frozen=True, eq=False)
class Population:
    """Best first: by non-dominated rank, and then from the loneliest to the most crowded."""

    genomes: NDArray
    scores: NDArray
    """[individual, objective]. Smaller is better, and NaN is undefined."""
    front_size: int
    """So many of the first are dominated by none. An individual with an undefined score is never one."""

    def front(self) -> tuple[NDArray, NDArray]:
        """Return the non-dominated genomes and scores, in the order of the first objective."""
        order = np.lexsort(self.scores[: self.front_size].T[::-1])
        return self.genomes[order], self.scores[order]


def evolve(
    variation: Variation, score: Callable[[NDArray], NDArray], *, size: int, generations: int, seed: int
) -> Iterator[Population]:
    """Yield each generation's survivors. The first generation counts, and all chance is drawn here."""
    rng = np.random.default_rng(seed)
    genomes = variation.first(size, rng)
    population = survivors(genomes, score(genomes), size)
    yield population
    for _ in range(generations - 1):
        # Of two entrants to a tournament, the earlier is the better.
        couples = rng.integers(len(population.genomes), size=(2, (size + 1) // 2, 2)).min(axis=0)
        children = variation.children(population.genomes, couples, rng)[:size]
        scores = np.concatenate([population.scores, score(children)])
        population = survivors(_stacked(population.genomes, children), scores, size)
        yield population


def survivors(genomes: NDArray, scores: NDArray, size: int) -> Population:
    """Keep the best `size`. Of those with equal scores only the first stays, so copies crowd nobody out."""
    distinct, undefined = _sift(scores, np.lexsort(scores.T))
    if not len(distinct):
        return Population(genomes[-size:], scores[-size:], 0)
    ranks = moocore.pareto_rank(scores.take(distinct, axis=0))
    by_rank = ranks.argsort(kind="stable")
    members, ranks = distinct[by_rank], ranks[by_rank]
    boxed = _in_boxes(scores.take(members, axis=0), ranks, size)
    best = members[np.lexsort((-calc_crowding_distance(boxed), ranks[: len(boxed)]))]
    kept = np.concatenate([best, undefined])[:size]
    front_size = min(int(ranks.searchsorted(1)), size)
    return Population(genomes.take(kept, axis=0), scores.take(kept, axis=0), front_size)


@compiled()
def _sift(scores: NDArray, order: NDArray) -> tuple[NDArray, NDArray]:
    """Return the first row of each distinct score, and the undefined rows. `order` sorts the scores."""
    distinct, undefined, n_distinct, n_undefined = np.empty_like(order), np.empty_like(order), 0, 0
    for row in order:
        is_defined, is_new = True, n_distinct == 0
        for column in range(scores.shape[1]):
            is_defined &= not np.isnan(scores[row, column])
            is_new = is_new or scores[row, column] != scores[distinct[n_distinct - 1], column]
        distinct[n_distinct] = undefined[n_undefined] = row
        n_distinct, n_undefined = n_distinct + (is_defined and is_new), n_undefined + (not is_defined)
    return distinct[:n_distinct], undefined[:n_undefined]


@compiled()
def _in_boxes(scores: NDArray, ranks: NDArray, size: int) -> NDArray:
    """Scale each front to a unit box, far from the others, so that one call finds the crowding of all.

    The rows are in the order of rank. The fronts after the one that reaches `size` are left out.
    """
    start = 0
    while start < min(size, len(ranks)):
        stop = start
        while stop < len(ranks) and ranks[stop] == ranks[start]:
            stop += 1
        for column in range(scores.shape[1]):
            low = high = scores[start, column]
            for row in range(start, stop):
                low, high = min(low, scores[row, column]), max(high, scores[row, column])
            for row in range(start, stop):
                scores[row, column] = (scores[row, column] - low) / (high - low or 1) + _APART * ranks[row]
        start = stop
    return scores[:start]


def _stacked(upper: NDArray, lower: NDArray) -> NDArray:
    both = np.full((len(upper) + len(lower), max(upper.shape[1], lower.shape[1])), PADDING, upper.dtype)
    both[: len(upper), : upper.shape[1]] = upper
    both[len(upper) :, : lower.shape[1]] = lower
    return both
