"""The one runner under studies and searches: it does the jobs whose results a store still lacks."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from filelock import FileLock, Timeout

from gnnfair.errors import InputError, require
from gnnfair.sweeps.workers import cluster, local
from gnnfair.sweeps.workers.pool import Failure, Pool, Resources, Work, attempt

Key = TypeVar("Key")

_LOCK = ".lock"
_NO_SPACE = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]  # polars gives only the words


class Store(Protocol):
    """Results by their jobs' keys. One that outlives the process makes the work resumable."""

    def __contains__(self, key: Any, /) -> bool: ...

    def __setitem__(self, key: Any, result: Any, /) -> None: ...


class Runner(ExitStack):
    """Runs jobs on workers, which start with the first job, or without `resources` in this process.

    `device` is cpu, auto, cuda or cuda:N. No more than `most` workers start.
    """

    def __init__(self, resources: Resources | None = None, *, device: str = "cpu", most: int = 1) -> None:
        super().__init__()
        self._resources, self._device, self._most = resources, device, most
        self.pool: Pool | None = None

    def run(
        self, work: Work, jobs: Mapping[Key, tuple[Any, Any]], store: Store
    ) -> Iterator[tuple[Key, Failure | None]]:
        """Store `work(data, item)` for each job that `store` lacks, and yield its key as it ends.

        A job that fails is passed over, unless the disk is full: then every other would fail too.
        """
        by_data: dict[int, list[Key]] = {}  # a worker keeps the data of its last job
        for key, (data, _) in jobs.items():
            if key not in store:
                by_data.setdefault(id(data), []).append(key)
        keys = [key for some in by_data.values() for key in some]
        for position, result in self._map(work, [jobs[key] for key in keys]):
            is_made = not isinstance(result, Failure)
            failure = attempt(store.__setitem__, keys[position], result) if is_made else result
            if failure and any(words in failure.message for words in _NO_SPACE):
                raise OSError("The disk is full. Make room, and the same command goes on from here.")
            yield keys[position], failure

    def run_all(self, work: Work, jobs: Mapping[Key, tuple[Any, Any]], store: Store) -> Iterator[Key]:
        """Like `run`, but the first failure is raised."""
        for key, failure in self.run(work, jobs, store):
            if failure:
                raise failure.error()
            yield key

    def _map(self, work: Work, jobs: list[tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        resources = self._resources
        if resources is None or not jobs:
            return enumerate(attempt(work, *job) for job in jobs)
        if self.pool is None:
            workers = cluster.workers if resources.cluster else local.workers
            start, room = self.enter_context(workers(resources, self._device))
            self.pool = Pool(start, max(1, min(self._most, resources.jobs or room)))
            self.callback(self.pool.close)
        return self.pool.map(work, jobs)


@contextmanager
def study_folder(out: str | os.PathLike[str], marker: str) -> Iterator[Path]:
    """Hold a folder that is new, or that an earlier start of this kind of study left `marker` in."""
    folder = Path(out).expanduser().resolve()
    require(
        not folder.exists()
        or (folder / marker).exists()
        or (folder.is_dir() and all(entry.name[0] == "." for entry in folder.iterdir())),
        f"{folder} holds files that are no part of a study of this kind. Choose another --out.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is running the study in {folder}.") from error
    with held:
        yield folder


def written(write: Callable[[Path], Any]) -> tuple[Any, dict[str, bytes]]:
    """Return what `write` does, and the files of the folder that it makes. A worker may share no disk."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        result, files = write(folder), filter(Path.is_file, folder.rglob("*"))
        return result, {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
