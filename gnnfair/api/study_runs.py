"""Making those of a study's runs that its folder lacks."""

import errno
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gnnfair.api.data import graph_for, split_data
from gnnfair.api.postprocessing import postprocess
from gnnfair.api.training import train_on
from gnnfair.config import Config, names_of
from gnnfair.data_process.options import Source
from gnnfair.graph import Graph
from gnnfair.graph.derived import keeping_in
from gnnfair.runs.directory import claim, run_name
from gnnfair.studies.plan import Plan, Recipe
from gnnfair.studies.record import Entry
from gnnfair.training.options import Hardware
from gnnfair.workers.jobs import Failure, attempt
from gnnfair.workers.options import Placement
from gnnfair.workers.pool import open_pool

log = logging.getLogger(__name__)

_DIGITS = 16  # of a run's hash. Two that met would silently stand for each other.
_NO_SPACE = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]  # polars gives only the words


@dataclass(frozen=True, eq=False)
class _Data:
    graph: Graph
    digest: str
    derived: dict[Any, Any] = field(default_factory=dict)
    """What a worker's runs have worked out from the graph."""


@dataclass(frozen=True, eq=False)
class _Training:
    model: Any
    options: dict[str, Any]
    in_memory: bool
    out: Path | None = None
    """None where the worker shares no disk with the caller, and sends the files back."""


class Agenda:
    """The runs of a plan, by name. A name is a hash of the data and the options, so equal runs are one."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        self.errors: dict[str, Failure] = {}
        self._trainings: dict[str, tuple[_Data, _Training]] = {}
        self._repairs: dict[str, tuple[str, dict[str, Any]]] = {}
        self._loaded: dict[Any, _Data | Failure] = {}
        for number, recipe in enumerate(plan.recipes):
            loaded = self._load(recipe)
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

    def _load(self, recipe: Recipe) -> _Data | Failure:
        config = recipe.config()
        wants_items = config.settings.prefers_items
        key = config.source, config.task.label, config.task.sens_attr, wants_items, id(recipe.in_memory)
        if key not in self._loaded:
            loaded = attempt(_read, config, recipe.in_memory)
            if isinstance(loaded, Failure):
                if loaded not in self._loaded.values():
                    log.warning(
                        "%s cannot be read, so its runs fail: %s", recipe.variant.data, loaded.message
                    )
            else:
                # One object for equal graphs, which a worker is then sent once.
                known = (one for one in self._loaded.values() if not isinstance(one, Failure))
                loaded = next((one for one in known if _is_same(one, loaded)), loaded)
            self._loaded[key] = loaded
        return self._loaded[key]

    def _add(self, recipe: Recipe, seed: int, data: _Data) -> str:
        config = recipe.config(seed=seed)
        resolved = config.to_dict()
        # Only what was chosen: a default may depend on what else is given, and a later release adds options.
        chosen = {name: resolved[name] for name in sorted(recipe.options.keys() & resolved.keys())}
        identity = {name: value for name, value in chosen.items() if name not in names_of(Source)}
        identity |= {"model": resolved["model"], "seed": seed, "data": data.digest}
        name = run_name(identity, _DIGITS)
        options = recipe.options | asdict(config.source) | {"seed": seed}
        self._trainings[name] = data, _Training(recipe.model, options, recipe.in_memory is not None)
        if recipe.repair is None:
            return name
        repaired = run_name(identity | {"repair": sorted(recipe.repair.items())}, _DIGITS)
        self._repairs[repaired] = name, recipe.repair | {"seed": seed}
        return repaired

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
            for position, outcome in pool.map(_train, placed):
                name = names[position]
                yield (
                    name,
                    attempt(_receive, self.folder / name, outcome) if isinstance(outcome, dict) else outcome,
                )

    def _repair(self, missing: list[str]) -> Iterator[tuple[str, Any]]:
        for name in filter(self._repairs.__contains__, missing):
            base, options = self._repairs[name]
            outcome = self.errors.get(base) or attempt(
                _postprocess, self.folder / base, options | {"out": self.folder / name}
            )
            yield name, outcome


def _read(config: Config, in_memory: Any) -> _Data:
    graph = graph_for(
        config.source, config.task, split_data(in_memory, {})[1], prefers_items=config.settings.prefers_items
    )
    return _Data(graph, graph.digest())


def _is_same(one: _Data, other: _Data) -> bool:
    return (one.digest, one.graph.name) == (other.digest, other.graph.name)


def _may_use_gpu(job: _Training) -> bool:
    return Hardware(device=job.options.get("device"), gpu=job.options.get("gpu")).requested != "cpu"


def _train(data: _Data, job: _Training) -> dict[str, bytes] | None:
    def train_into(out: Path) -> None:
        with keeping_in(data.derived):
            train_on(data.graph, Config.of(job.model, job.options), in_memory=job.in_memory, out=out)

    if job.out is not None:
        if not job.out.exists():  # a worker may have died just after it finished
            train_into(job.out)
        return None
    with TemporaryDirectory() as scratch:
        train_into(Path(scratch) / "run")
        return {file.name: file.read_bytes() for file in Path(scratch, "run").iterdir()}


def _receive(out: Path, files: dict[str, bytes]) -> None:
    def write(stage: Path) -> None:
        for name, content in files.items():
            (stage / Path(name).name).write_bytes(content)

    with claim(out, numbered=False) as workspace:
        workspace.publish(write)


def _postprocess(run: Path, options: dict[str, Any]) -> None:
    postprocess(run, **options)
