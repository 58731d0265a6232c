"""Scoring genomes once each, here or on workers."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gnnfair.sweeps.search.families import Family
from gnnfair.sweeps.search.memory import Memory
from gnnfair.sweeps.search.spreading import spread
from gnnfair.sweeps.workers.pool import Pool

_CHEAP_BATCH = 16


def remembered_scores(
    genomes: NDArray,
    *,
    family: Family,
    objectives: tuple[str, ...],
    memory: Memory,
    pool: Pool | None,
    on_scored: Callable[[], object],
) -> NDArray:
    keys = list(map(tuple, genomes.tolist()))
    new = [key for key in dict.fromkeys(keys) if key not in memory.scores]
    size = 1 if family.has_workers else _CHEAP_BATCH
    batches = [new[start : start + size] for start in range(0, len(new), size)]
    for position, scores in spread(
        partial(_scores, objectives=objectives), [(family, batch) for batch in batches], pool
    ):
        memory.scores.update(zip(batches[position], scores, strict=True))
        memory.save_if_due()
        on_scored()
    return np.array([memory.scores[key] for key in keys])


def _scores(family: Family, genomes: list[tuple[int, ...]], *, objectives: tuple[str, ...]) -> NDArray:
    return family.scores(np.array(genomes), objectives)
