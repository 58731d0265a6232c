"""Making those of a study's runs that its folder lacks."""

import errno
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gnnfair.runs.studies import Entry
from gnnfair.sweeps.identity import run_names
from gnnfair.sweeps.plan import Plan, Recipe
from gnnfair.sweeps.study_data import Data, Shelf
from gnnfair.sweeps.study_jobs import Training, receive, repair, train
from gnnfair.sweeps.workers.jobs import Failure, attempt
from gnnfair.sweeps.workers.options import Placement
from gnnfair.sweeps.workers.pool import open_pool
from gnnfair.training.options import Hardware

_NO_SPACE = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]  # polars gives only the words


class Agenda:
    """The runs of a plan, by name."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        self.errors: dict[str, Failure] = {}
        self._trainings: dict[str, tuple[Data, Training]] = {}
        self._repairs: dict[str, tuple[str, dict[str, Any]]] = {}
        shelf = Shelf()
        for number, recipe in enumerate(plan.recipes):
            loaded = shelf.load(recipe)
            self.entries += [
                Entry(number, seed, None, loaded.message)
                if isinstance(loaded, Failure)
                else Entry(number, seed, self._add(recipe, seed, loaded))
                for seed in plan.seeds
            ]

    @property
    def names(self) -> list[str]:
        return [*self._trainings, *self._repairs]

    def missing(self) -> list[str]:
        return [name for name in self.names if not (self.folder / name).exists()]

    def settled_entries(self) -> list[Entry]:
        return [
            replace(entry, error=self.errors[entry.run].message) if entry.run in self.errors else entry
            for entry in self.entries
        ]

    def work(self, placement: Placement, on_run: Callable[[str, Failure | None], object]) -> None:
        """A run that fails is passed over, unless the disk is full: then every other would fail too."""
        missing = self.missing()
        for outcomes in (self._train(missing, placement), self._repair(missing)):
            try:
                for name, outcome in outcomes:
                    failure = outcome if isinstance(outcome, Failure) else None
                    if failure and any(words in failure.message for words in _NO_SPACE):
                        raise OSError("The disk is full. Make room, and the same command goes on from here.")
                    if failure:
                        self.errors[name] = failure
                    on_run(name, failure)
            finally:
                outcomes.close()  # type: ignore[attr-defined]

    def _add(self, recipe: Recipe, seed: int, data: Data) -> str:
        name, repaired = run_names(recipe, seed, data.graph, data.digest)
        options = recipe.options | asdict(recipe.config().source) | {"seed": seed}
        self._trainings[name] = data, Training(recipe.model, options, recipe.in_memory is not None)
        if repaired:
            self._repairs[repaired] = name, {**(recipe.repair or {}), "seed": seed}
        return repaired or name

    def _train(self, missing: list[str], placement: Placement) -> Iterator[tuple[str, Any]]:
        jobs = {name: self._trainings[name] for name in missing if name in self._trainings}
        if not jobs:
            return
        names = sorted(jobs, key=lambda name: id(jobs[name][0]))
        with open_pool(
            placement, most=len(jobs), use_gpus=any(_may_use_gpu(job) for _, job in jobs.values())
        ) as pool:
            placed = [
                (jobs[name][0], replace(jobs[name][1], out=self.folder / name if pool.shares_disk else None))
                for name in names
            ]
            for position, outcome in pool.map(train, placed):
                name = names[position]
                yield (
                    name,
                    attempt(receive, self.folder / name, outcome) if isinstance(outcome, dict) else outcome,
                )

    def _repair(self, missing: list[str]) -> Iterator[tuple[str, Any]]:
        for name in filter(self._repairs.__contains__, missing):
            base, options = self._repairs[name]
            outcome = self.errors.get(base) or attempt(
                repair, self.folder / base, options | {"out": self.folder / name}
            )
            yield name, outcome


def _may_use_gpu(job: Training) -> bool:
    return Hardware(device=job.options.get("device"), gpu=job.options.get("gpu")).requested != "cpu"
