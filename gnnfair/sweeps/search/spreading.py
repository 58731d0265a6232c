"""Running jobs here or on workers, where one failure ends them all."""

from collections.abc import Iterator, Sequence
from typing import Any

from gnnfair.errors import InputError
from gnnfair.sweeps.workers.jobs import Failure, Work
from gnnfair.sweeps.workers.pool import Pool


def spread(work: Work, jobs: Sequence[tuple[Any, Any]], pool: Pool | None) -> Iterator[tuple[int, Any]]:
    """Yield each job's position with its result, as it finishes."""
    if pool is None:
        yield from enumerate(work(*job) for job in jobs)
        return
    for position, result in pool.map(work, jobs):
        if isinstance(result, Failure):
            raise RuntimeError(result.trace) if result.trace else InputError(result.message)
        yield position, result
