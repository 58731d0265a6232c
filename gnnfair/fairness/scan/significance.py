"""How often outcomes without bias give as high a score."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gnnfair.fairness.estimates import Floats

_REDRAWS_A_TASK = 8
_MAX_THREADS = 16


def redraws(
    statistic: Callable[[np.random.Generator], list[float]], count: int, rng: np.random.Generator
) -> Floats:
    """Each task has its own generator, so the result does not depend on the number of threads."""
    sizes = [min(_REDRAWS_A_TASK, count - done) for done in range(0, count, _REDRAWS_A_TASK)]

    def task(size: int, own: np.random.Generator) -> list[list[float]]:
        return [statistic(own) for _ in range(size)]

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return np.array([value for part in pool.map(task, sizes, rng.spawn(len(sizes))) for value in part])


def p_value(observed: float, redrawn: Floats) -> float:
    """Count the data as one more draw, and a tie against it, so that the test keeps its level.

    `redrawn` is [redraw, null], and the null that explains the data best counts.
    """
    if not len(redrawn):
        return np.nan
    as_high = (redrawn >= observed - 1e-9 * (1 + abs(observed))).sum(axis=0).max()
    return float((1 + as_high) / (1 + len(redrawn)))
