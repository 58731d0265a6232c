"""One search: evolve on the validation rows, and only then score the front on the test rows."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gnnfair.errors import InputError, listing, require
from gnnfair.evolution import evolve
from gnnfair.fairness.columns import name_of
from gnnfair.runs.fronts import ERRORS, FORMAT, NUMBER, USUAL, VAL
from gnnfair.runs.store import replace_file, to_json
from gnnfair.sweeps.runner import Runner
from gnnfair.sweeps.search.family import Family, FamilyOptions
from gnnfair.sweeps.search.indicators import hypervolume
from gnnfair.sweeps.search.objectives import bounded
from gnnfair.sweeps.search.problem import Problem
from gnnfair.sweeps.search.request import Loaded, Request, stored_space
from gnnfair.sweeps.search.space import Space
from gnnfair.training.columns import with_usual_task
from gnnfair.training.data import split_data
from gnnfair.training.results import require_free_names
from gnnfair.training.splits import split_columns
from gnnfair.training.tables import features_digest

_CHECKPOINT_FORMAT = 1
_SECONDS_BETWEEN_SAVES = 1.0
_CHEAP_BATCH = 16

Genome = tuple[int, ...]


@dataclass(frozen=True)
class Progress:
    generation: int
    """How many are finished."""
    generations: int
    models: int
    """How many have been scored. Settings that come up again count once."""
    front_size: int
    val_hypervolume: float


OnProgress = Callable[[Progress], object]


@dataclass(frozen=True, eq=False)
class Outcome:
    table: pd.DataFrame
    history: pd.DataFrame
    files: list[dict[str, bytes]]
    """Of each model, if they are kept."""


class ScoreCache:
    """The scores of the genomes tried so far. With a `file`, they are saved about once a second.

    A search depends only on its seed and its scores. So it resumes by starting again and finding them known.
    """

    def __init__(self, file: Path | None = None, identity: dict[str, Any] | None = None) -> None:
        self.scores: dict[Genome, NDArray] = {}
        self._file, self._identity = file, to_json({"format": _CHECKPOINT_FORMAT} | (identity or {}))
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        if file and file.exists():
            self._load(file)

    def __contains__(self, genomes: tuple[Genome, ...]) -> bool:
        return all(genome in self.scores for genome in genomes)

    def __setitem__(self, genomes: tuple[Genome, ...], scores: NDArray) -> None:
        self.scores.update(zip(genomes, scores, strict=True))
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
                # As text, since the order of the space is that of the genes.
                differing = [name for name in ours if to_json(ours[name]) != to_json(theirs.get(name))]
                require(
                    not differing,
                    f"An interrupted search with another {listing(differing)} is in the way. "
                    f"Repeat its command, choose another --out, or {afresh}.",
                )
                genomes, scores = stored.get_tensor("genomes"), stored.get_tensor("scores")
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{file} is damaged ({error}): {afresh}.") from error
        self.scores = dict(zip(map(tuple, genomes.tolist()), scores, strict=True))


class Search:
    """A request on its data."""

    def __init__(self, request: Request, loaded: Loaded) -> None:
        self.request, self.loaded, self.task = request, loaded, with_usual_task(request.task, loaded.graph)
        self.objectives, self.seed = request.search.objectives, request.search.seed
        self.population = request.search.population or request.family.budget[0]
        self.generations = request.search.generations or request.family.budget[1]
        has_split = "train_ratio" in request.options or bool(split_columns(loaded.graph, self.task.split))
        self.in_quarters = loaded.is_table and request.family.splits_in_quarters and not has_split
        self.problem = Problem.of(
            loaded.graph, self.task, self.seed, request.own_metrics, in_quarters=self.in_quarters
        )
        require_free_names(self.problem.task)
        self.problem.require_defined(self.objectives)
        fixed, in_memory = split_data(request.data, request.options)
        if loaded.is_table:
            fixed.pop("data", None)
        options = FamilyOptions(
            model=request.model,
            fixed=fixed,
            space=request.space,
            objectives=self.objectives,
            seed=self.seed,
            threads=request.resources.threads,
            in_memory=loaded.is_table or in_memory is not None,
        )
        self.family = request.family(self.problem, options)

    def run(
        self, cache: ScoreCache, runner: Runner, *, keep: bool, on_progress: OnProgress | None = None
    ) -> Outcome:
        family, objectives = self.family, self.objectives
        population, generations, seed = self.population, self.generations, self.seed
        history = [Progress(0, generations, 0, 0, 0.0)]

        def show() -> None:
            if on_progress:
                on_progress(replace(history[-1], models=len(cache.scores)) if cache.scores else history[-1])

        tried: set[Genome] = set()

        def score(genomes: NDArray) -> NDArray:
            if not isinstance(family.variation, Space):  # a pruning is scored sooner than it is looked up
                return family.scores(genomes, objectives)
            keys = list(map(tuple, genomes.tolist()))
            tried.update(keys)
            new = [key for key in dict.fromkeys(keys) if key not in cache.scores]
            size = 1 if family.has_workers else _CHEAP_BATCH
            batches = [tuple(new[start : start + size]) for start in range(0, len(new), size)]
            work = partial(_scores, objectives=objectives)
            for _ in runner.run_all(work, {batch: (family, batch) for batch in batches}, cache):
                show()
            return np.array([cache.scores[key] for key in keys])

        try:
            for number, survivors in enumerate(
                evolve(family.variation, score, size=population, generations=generations, seed=seed), 1
            ):
                volume = hypervolume(bounded(survivors.scores[: survivors.front_size], objectives))
                history.append(
                    Progress(
                        number, generations, len(tried) or number * population, survivors.front_size, volume
                    )
                )
                show()
        finally:
            cache.save()
        require(
            survivors.front_size,
            f"No model that was tried has a value for each of {listing(objectives)} on the validation rows.",
        )
        described: dict[int, Any] = {}
        jobs = {number: (family, genome) for number, genome in enumerate(survivors.front()[0])}
        list(runner.run_all(partial(_describe, objectives=objectives, keep=keep), jobs, described))
        rows, files = zip(*(described[position] for position in sorted(described)), strict=True)
        table = pd.DataFrame(rows)
        for name in table:  # a limit of None must not turn the others into floats
            if {type(row[name]) for row in rows} == {int, type(None)}:
                table[name] = table[name].astype("Int64")
        table.insert(0, NUMBER, range(len(table)))
        return Outcome(table, pd.DataFrame(history[1:]).drop(columns="generations"), list(files))

    @property
    def budget(self) -> dict[str, int]:
        return {"population": self.population, "generations": self.generations}

    def facts(self) -> dict[str, Any]:
        """Return the search's identity: all that a model's scores depend on."""
        task, evaluated = self.problem.task, self.problem.evaluation_sets["test"]
        features, validated = task.features, self.problem.evaluation_sets["val"]
        tested = hashlib.sha256(self.loaded.digest.encode() + task.splits["test"].astype("<i8").tobytes())
        is_small = [
            group not in validated.large or group not in evaluated.large
            for group in range(len(evaluated.group_names))
        ]
        return {
            "format": FORMAT,
            "model": self.request.name,
            "data": self.loaded.digest,
            "label": task.label,
            "classes": evaluated.classes,
            "positive_class": None if task.positive is None else evaluated.classes[1],
            "sens_attr": list(task.sensitive),
            "groups": list(map(name_of, evaluated.group_names)),
            "id": self.loaded.id,
            "features": list(features),
            "categories": [name for name in features if not pd.api.types.is_numeric_dtype(features[name])],
            "structure": self.loaded.graph.structure(),
            "small_groups": list(map(name_of, compress(evaluated.group_names, is_small))),
            "leaks_dropped": task.leaks_dropped,
            "leaks_kept": task.leaks_kept,
            "rows": {split: len(rows) for split, rows in task.splits.items()},
            "in_quarters": self.in_quarters,
            "test_rows": tested.hexdigest()[:16],
            "objectives": list(self.objectives),
            "seed": self.seed,
            "options": self.family.stored_options(self.request.options) | asdict(self.task),
            "space": stored_space(getattr(self.family.variation, "values", self.request.space)),
            "code": self.request.code(),
            "threads": self.request.resources.threads,
            "version": version("gnnfair"),
        }

    def own_rows(self) -> str:
        """Return the digest by which `predict` knows this data again."""
        loaded = self.loaded
        return (
            features_digest(loaded.graph, list(self.problem.task.features))
            if loaded.is_table
            else loaded.digest
        )

    def runner(self) -> Runner:
        """Use workers, unless this process does as well. Networks always do, for their fixed threads."""
        resources, family = self.request.resources, self.family
        is_wanted = resources.cluster or (resources.jobs > 1 if resources.jobs else family.has_workers)
        if not isinstance(family.variation, Space) or not (is_wanted or family.uses_gpus):
            return Runner()
        return Runner(resources, device=self.request.device, most=self.population)


def _scores(family: Family, genomes: tuple[Genome, ...], *, objectives: tuple[str, ...]) -> NDArray:
    return family.scores(np.array(genomes), objectives)


def _describe(
    family: Family, genome: NDArray, *, objectives: tuple[str, ...], keep: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Fit a model of the front again. The validation values are taken anew, to be the stored model's."""
    fitted = family.fit(genome, ("val", "test"), keep=keep)
    require(fitted, "A model of the front diverged when it was trained again. Give a lower learning rate.")
    assert fitted is not None
    test, val = fitted.scores["test"], fitted.scores["val"]
    names = list(dict.fromkeys((*objectives, *USUAL)))
    row: dict[str, Any] = dict(zip(names, test.values(names).tolist(), strict=True))
    for name in (name for name in names if name not in ERRORS):
        row[f"{name}_low"], row[f"{name}_high"] = test.interval(name)
    for name in test.evaluated.own_metrics:
        groups = map(name_of, test.evaluated.group_names)
        row |= {
            f"{name}[{group}]": value
            for group, value in zip(groups, test.by_group(name).tolist(), strict=True)
        }
    row |= {VAL + name: value for name, value in zip(names, val.values(names).tolist(), strict=True)}
    return row | {"collapsed": val.is_collapsed} | fitted.settings, fitted.files
