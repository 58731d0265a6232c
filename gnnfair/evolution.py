"""NSGA-II (Deb et al., 2002), for any genome that is a row of whole numbers.

pymoo's sorting and crowding work on whole arrays here. Its `NSGA2` class wraps each individual in an
object, which costs many times what scoring a pruned tree does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import moocore
import numpy as np
from numpy.typing import NDArray
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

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
    is_undefined = np.isnan(scores @ np.ones(scores.shape[1]))
    if is_undefined.all():
        return Population(genomes[-size:], scores[-size:], 0)
    order = np.lexsort((*scores.T, is_undefined))[: len(scores) - np.count_nonzero(is_undefined)]
    columns, is_new = scores.T.take(order, axis=1), np.ones(len(order), bool)
    (columns[:, 1:] != columns[:, :-1]).any(axis=0, out=is_new[1:])
    distinct = order[is_new]
    ranks = moocore.pareto_rank(scores.take(distinct, axis=0))
    by_rank = ranks.argsort(kind="stable")
    ranks = ranks[by_rank]
    # The fronts past the one that fills the population need no crowding.
    ranks = ranks[: ranks.searchsorted(ranks[:size][-1], "right")]
    distinct = distinct[by_rank[: len(ranks)]]
    best = distinct[np.lexsort((-_crowding(scores.take(distinct, axis=0), ranks), ranks))]
    kept = np.concatenate([best, is_undefined.nonzero()[0]])[:size]
    front_size = min(int(ranks.searchsorted(1)), size)
    return Population(genomes.take(kept, axis=0), scores.take(kept, axis=0), front_size)


def _crowding(scores: NDArray, ranks: NDArray) -> NDArray:
    """Scale each front to the unit box and set the boxes far apart, so that one call serves all fronts."""
    starts = ranks.searchsorted(np.arange(ranks[-1] + 1))
    low = np.minimum.reduceat(scores, starts)
    extent = np.maximum.reduceat(scores, starts) - low
    extent[extent == 0] = 1
    return calc_crowding_distance(
        (scores - low.take(ranks, axis=0)) / extent.take(ranks, axis=0) + _APART * ranks[:, None]
    )


def _stacked(upper: NDArray, lower: NDArray) -> NDArray:
    both = np.full((len(upper) + len(lower), max(upper.shape[1], lower.shape[1])), PADDING, upper.dtype)
    both[: len(upper), : upper.shape[1]] = upper
    both[len(upper) :, : lower.shape[1]] = lower
    return both
