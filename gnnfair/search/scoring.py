"""Scoring genomes once each, here or on workers, and remembering the scores across a kill.

A search depends only on its seed and its scores. So it resumes by starting again, and finding them known.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gnnfair.errors import InputError, listing, require
from gnnfair.runs.directory import replace_file
from gnnfair.runs.record import to_json
from gnnfair.search.families import Family
from gnnfair.workers.jobs import Failure, Work
from gnnfair.workers.pool import Pool

FORMAT = 1
_SECONDS_BETWEEN_SAVES = 1.0
_CHEAP_BATCH = 16


def spread(work: Work, jobs: Sequence[tuple[Any, Any]], pool: Pool | None) -> Iterator[tuple[int, Any]]:
    """Yield each job's position with its result, as it finishes."""
    if pool is None:
        yield from enumerate(work(*job) for job in jobs)
        return
    for position, result in pool.map(work, jobs):
        if isinstance(result, Failure):
            raise RuntimeError(result.trace) if result.trace else InputError(result.message)
        yield position, result


class Memory:
    """The scores of the genomes tried so far. With a `file`, it is saved about once a second."""

    def __init__(self, file: Path | None = None, identity: dict[str, Any] | None = None) -> None:
        self.scores: dict[tuple[int, ...], NDArray] = {}
        self._file, self._identity = file, to_json({"format": FORMAT} | (identity or {}))
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        if file and file.exists():
            self._load(file)

    def save_if_due(self) -> None:
        if (start := time.monotonic()) >= self._next_save:
            self.save()
            self._next_save = start + max(_SECONDS_BETWEEN_SAVES, 50 * (time.monotonic() - start))

    def save(self) -> None:
        if self._file and self.scores:
            arrays = {"genomes": np.array(list(self.scores)), "scores": np.array(list(self.scores.values()))}
            replace_file(self._file, lambda draft: save_file(arrays, draft, {"identity": self._identity}))

    def _load(self, file: Path) -> None:
        afresh = f"delete {file.parent} to start afresh"
        try:
            with safe_open(file, "np") as stored:
                theirs, ours = json.loads(stored.metadata()["identity"]), json.loads(self._identity)
                differing = [name for name in ours if ours[name] != theirs.get(name)]
                require(
                    not differing,
                    f"An interrupted search with another {listing(differing)} is in the way. "
                    f"Repeat its command, choose another --out, or {afresh}.",
                )
                genomes, scores = stored.get_tensor("genomes"), stored.get_tensor("scores")
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{file} is damaged ({error}): {afresh}.") from error
        self.scores = dict(zip(map(tuple, genomes.tolist()), scores, strict=True))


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
