"""Handing jobs to workers, and trying a job again if its worker dies or runs out of memory."""

import logging
import pickle
import sys
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any, Protocol

from cloudpickle import dumps

from gnnfair.checked import Checked
from gnnfair.errors import InputError, collecting_warnings, warn
from gnnfair.graph.memory import OutOfMemoryError

log = logging.getLogger(__name__)

ATTEMPTS = 3
_NOTHING = object()
_SECONDS_BEFORE_A_NOTE = 60

Work = Callable[[Any, Any], Any]
"""Takes the data that many jobs share, and one job's own item."""

_held: list[Any] = [None]  # in a worker, the data of its last job


@dataclass(frozen=True, kw_only=True)
class Resources(Checked):
    """Where jobs run."""

    jobs: int | None = None
    """How many workers run at once; by default as many as the cores and the memory allow."""
    threads: int = 1
    """Threads for each worker. Another number changes how sums round, so it is not set from the cores."""
    cluster: str | None = None
    """Run on the Ray cluster at HOST:PORT, or at auto on one of its nodes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("jobs", 1, 10_000)
        self.require_range("threads", 1, 1024)

    def environment(self) -> dict[str, str]:
        """Return a worker's thread limits. Libraries that each take every core are slow side by side."""
        libraries = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
        return {f"{name}_THREADS": str(self.threads) for name in libraries}


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    """Empty where the message says it all: for bad input, or a worker that died."""
    out_of_memory: bool = False

    def error(self) -> Exception:
        return RuntimeError(self.trace) if self.trace else InputError(self.message)


def attempt(work: Work, data: Any, item: Any) -> Any:
    """Return the job's result, or a `Failure`."""
    try:
        return work(data, item)
    except (InputError, OSError) as error:
        return Failure(str(error), out_of_memory=isinstance(error, OutOfMemoryError))
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


class Worker(Protocol):
    """A process that runs one call at a time. If it dies, its futures hold an exception."""

    ready: Future
    device: object
    """Equal for workers that draw on the same memory."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future: ...

    def stop(self) -> None: ...


@dataclass
class _Slot:
    number: int
    worker: Worker
    data: Any = _NOTHING
    job: int | None = None


class Pool:
    """Workers that start at once, and live from one `map` to the next."""

    def __init__(self, start: Callable[[int], Worker], size: int) -> None:
        self.size, self._start = size, start
        self._idle: list[_Slot] = []
        self._busy: dict[Future, _Slot] = {}
        self._said: set[str] = set()
        self._false_starts = 0
        for number in range(size):
            self._fill(number)

    def map(self, work: Work, jobs: Sequence[tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        """Yield each job's position with `work(data, item)`, or with a `Failure`, as it finishes.

        A job is (data, item). A worker keeps the data of its last job, so put the jobs that have the
        same object side by side, and leave it unchanged. Read to the end before the next call.
        """
        is_shared, crowded_out = len(self._one_a_device()) < self.size, []
        for position, result in self._map(work, jobs, deque(range(len(jobs)))):
            if is_shared and isinstance(result, Failure) and result.out_of_memory:
                crowded_out.append(position)
            else:
                yield position, result
        if crowded_out:
            log.info("Memory ran out beside other jobs, so %d will run again alone.", len(crowded_out))
            numbers = self._one_a_device()
            self.close()
            self.size = len(numbers)
            for number in numbers:
                self._fill(number)
            yield from self._map(work, jobs, deque(sorted(crowded_out)))

    def close(self) -> None:
        for slot in [*self._idle, *self._busy.values()]:
            slot.worker.stop()
        self._idle, self._busy = [], {}

    def _map(
        self, work: Work, jobs: Sequence[tuple[Any, Any]], waiting: deque[int]
    ) -> Iterator[tuple[int, Any]]:
        deaths = Counter[int]()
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

    def _one_a_device(self) -> list[int]:
        slots = [*self._idle, *self._busy.values()]
        return list({slot.worker.device: slot.number for slot in slots}.values())

    def _fill(self, number: int) -> None:
        worker = self._start(number)
        self._busy[worker.ready] = _Slot(number, worker)

    def _is_working(self) -> bool:
        return any(slot.job is not None for slot in self._busy.values())

    def _hand_over(self, slot: _Slot, position: int, work: Work, data: Any, item: Any) -> None:
        packed_data = None if slot.data is data else _packed(data)
        slot.data, slot.job = data, position
        self._busy[slot.worker.submit(_serve, _packed((work, item)), packed_data)] = slot

    def _next_done(self) -> set[Future]:
        done = wait(self._busy, _SECONDS_BEFORE_A_NOTE, FIRST_COMPLETED).done
        if not (done or self._is_working()):
            self._once(warn, "No worker has started yet. The cluster may be busy, or have lost its nodes.")
        return done

    def _collect(self, future: Future) -> tuple[int | None, Any]:
        """Free the slot, and return its job, if it had one, with the result."""
        slot = self._busy[future]
        job, slot.job = slot.job, None
        if (error := future.exception()) is not None:
            self._false_starts += job is None
            if self._false_starts >= ATTEMPTS * self.size:
                raise InputError(f"The workers cannot start: {str(error).strip().splitlines()[-1]}")
            self._busy.pop(future).worker.stop()
            self._fill(slot.number)
            return job, _NOTHING
        self._idle.append(self._busy.pop(future))
        if job is None:
            self._false_starts = 0
            return None, _NOTHING
        result, warnings, progress = future.result()
        for say, messages in ((warn, warnings), (log.info, progress)):
            for message in messages:
                self._once(say, message)
        if isinstance(result, Failure):
            slot.data = _NOTHING  # unpacking it may be what failed
        return job, result

    def _once(self, say: Callable[[str], object], message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)


def _packed(content: Any) -> bytes:
    try:
        return dumps(content)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise InputError(f"Your model, method or metric cannot be sent to a worker: {error}.") from error


def _serve(packed_job: bytes, packed_data: bytes | None) -> tuple[Any, list[str], list[str]]:
    """Return a job's result, warnings and log. `packed_data` is None if this worker already has it."""

    def unpack_and_run(*_: None) -> Any:
        if packed_data is not None:
            _held.clear()
            _held.append(pickle.loads(packed_data))
        work, item = pickle.loads(packed_job)
        return work(_held[0], item)

    logger, logged = logging.getLogger("gnnfair"), BufferingHandler(sys.maxsize)
    logger.handlers, logger.propagate = [logged], False
    logger.setLevel(logging.INFO)
    with collecting_warnings() as warnings:
        result = attempt(unpack_and_run, None, None)
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()  # for the other workers on this card; it does not start CUDA
    return result, warnings, [record.getMessage() for record in logged.buffer]
