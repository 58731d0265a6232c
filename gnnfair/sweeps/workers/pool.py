"""Handing jobs to workers, and replacing a worker that dies."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from cloudpickle import dumps

from gnnfair.errors import InputError, warn
from gnnfair.sweeps.workers.jobs import Failure, Work, serve
from gnnfair.sweeps.workers.options import Placement

log = logging.getLogger(__name__)

ATTEMPTS = 3
_NOTHING = object()
_SECONDS_BEFORE_A_NOTE = 60


class Worker(Protocol):
    """A process that runs one call at a time. If it dies, its futures hold an exception."""

    ready: Future

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future: ...

    def stop(self) -> None: ...


@dataclass
class _Seat:
    number: int
    worker: Worker
    data: Any = _NOTHING
    job: int | None = None


class Pool:
    """Made by `open_pool`. Workers start at once, and live from one `map` to the next."""

    def __init__(self, start: Callable[[int], Worker], size: int, *, shares_disk: bool) -> None:
        self.size, self.shares_disk, self._start = size, shares_disk, start
        self._idle: list[_Seat] = []
        self._busy: dict[Future, _Seat] = {}
        self._notes: set[str] = set()
        self._false_starts = 0
        for number in range(size):
            self._seat(number)

    def map(self, work: Work, jobs: Sequence[tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        """Yield each job's position with `work(data, item)`, or with a `Failure`, as it finishes.

        A job is (data, item). A worker keeps the data of its last job, so put the jobs that have the
        same object side by side, and leave it unchanged. Read to the end before the next call.
        """
        waiting, deaths = deque(range(len(jobs))), Counter[int]()
        while waiting or self._is_working():
            while waiting and self._idle:
                position = waiting.popleft()
                self._hand_over(self._idle.pop(), position, work, *jobs[position])
            for future in self._next_done():
                job, result = self._collect(future)
                if job is None:
                    continue
                if result is not _NOTHING:
                    yield job, result
                    continue
                deaths[job] += 1
                if deaths[job] < ATTEMPTS:
                    log.info("A worker died, so its job starts again.")
                    waiting.appendleft(job)
                else:
                    advice = "If memory ran out, give fewer --jobs."
                    yield job, Failure(f"Its worker died {ATTEMPTS} times. {advice}")

    def close(self) -> None:
        for seat in [*self._idle, *self._busy.values()]:
            seat.worker.stop()

    def _seat(self, number: int) -> None:
        worker = self._start(number)
        self._busy[worker.ready] = _Seat(number, worker)

    def _is_working(self) -> bool:
        return any(seat.job is not None for seat in self._busy.values())

    def _hand_over(self, seat: _Seat, position: int, work: Work, data: Any, item: Any) -> None:
        packed_data = None if seat.data is data else dumps(data)
        seat.data, seat.job = data, position
        self._busy[seat.worker.submit(serve, dumps((work, item)), packed_data)] = seat

    def _next_done(self) -> set[Future]:
        done = wait(self._busy, _SECONDS_BEFORE_A_NOTE, FIRST_COMPLETED).done
        if not (done or self._is_working()):
            self._note("No worker has started yet. The cluster may be busy, or have lost its nodes.")
        return done

    def _collect(self, future: Future) -> tuple[int | None, Any]:
        """Free the seat, and return its job, if it had one, with the result."""
        seat = self._busy[future]
        job, seat.job = seat.job, None
        if (error := future.exception()) is not None:
            self._false_starts += job is None
            if self._false_starts >= ATTEMPTS * self.size:
                raise InputError(f"The workers cannot start: {str(error).strip().splitlines()[-1]}")
            self._busy.pop(future).worker.stop()
            self._seat(seat.number)
            return job, _NOTHING
        self._idle.append(self._busy.pop(future))
        if job is None:
            self._false_starts = 0
            return None, _NOTHING
        result, notes = future.result()
        for note in notes:
            self._note(note)
        if isinstance(result, Failure):
            seat.data = _NOTHING  # unpacking it may be what failed
        return job, result

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.add(note)
            warn(note)


@contextmanager
def open_pool(placement: Placement, *, most: int, use_gpus: bool) -> Iterator[Pool]:
    """Start at most `most` workers. With `use_gpus`, each sees one GPU, if there are any."""
    if placement.cluster:
        from gnnfair.sweeps.workers.cluster import workers
    else:
        from gnnfair.sweeps.workers.local import workers

    with workers(placement, use_gpus=use_gpus) as (start, room):
        pool = Pool(start, max(1, min(most, placement.jobs or room)), shares_disk=not placement.cluster)
        try:
            yield pool
        finally:
            pool.close()
