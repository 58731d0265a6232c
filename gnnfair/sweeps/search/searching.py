"""One search: evolve on the validation rows, and only then score the front on the test rows."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gnnfair.errors import InputError, listing, require
from gnnfair.evolution import Variation, evolve
from gnnfair.fairness.columns import name_of
from gnnfair.runs.fronts import ERRORS, NUMBER, USUAL, VAL
from gnnfair.runs.store import replace_file, to_json
from gnnfair.sweeps.runner import Runner
from gnnfair.sweeps.search.indicators import hypervolume
from gnnfair.sweeps.search.objectives import ModelScores, bounded
from gnnfair.sweeps.search.space import Space

_CHECKPOINT_FORMAT = 1
_SECONDS_BETWEEN_SAVES = 1.0
_CHEAP_BATCH = 16

Genome = tuple[int, ...]
Choices = Mapping[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Fitted:
    scores: dict[str, ModelScores]
    """By split."""
    settings: dict[str, Any]
    """What sets this model apart from the rest of its family."""
    files: dict[str, bytes]


class Family:
    """All the models that one search may choose from. `fit` must depend on the genome alone."""

    variation: Variation
    has_workers: ClassVar[bool] = True
    """Whether a model costs enough to be worth other processes by default."""
    uses_gpus: ClassVar[bool] = False

    def fit(self, genome: NDArray, splits: tuple[str, ...], *, keep: bool = False) -> Fitted | None:
        """Return None if these settings give no model. With `keep`, return the model's files too."""
        raise NotImplementedError

    def scores(self, genomes: NDArray, objectives: tuple[str, ...]) -> NDArray:
        """Return [genome, objective] on the validation rows."""
        scores = np.full((len(genomes), len(objectives)), np.nan)
        for row, genome in zip(scores, genomes, strict=True):
            if fitted := self.fit(genome, ("val",)):
                row[:] = fitted.scores["val"].values(objectives)
        return scores


@dataclass(frozen=True)
class Progress:
    generation: int
    """How many are finished."""
    generations: int
    models: int
    """How many have been scored. Settings that come up again count once."""
    front_size: int
    val_hypervolume: float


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


def search(
    family: Family,
    objectives: tuple[str, ...],
    *,
    population: int,
    generations: int,
    seed: int,
    cache: ScoreCache,
    runner: Runner,
    keep: bool = True,
    on_progress: Callable[[Progress], object] | None = None,
) -> Outcome:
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
                Progress(number, generations, len(tried) or number * population, survivors.front_size, volume)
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
