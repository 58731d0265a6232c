"""One search: evolve on the validation rows, and only then score the front on the test rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.evolution import evolve
from gnnfair.runs.fronts import ERRORS, NUMBER, USUAL, VAL
from gnnfair.sweeps.search.families import Family
from gnnfair.sweeps.search.indicators import hypervolume
from gnnfair.sweeps.search.memory import Memory
from gnnfair.sweeps.search.objectives import bounded
from gnnfair.sweeps.search.scoring import remembered_scores
from gnnfair.sweeps.search.space import Space
from gnnfair.sweeps.search.spreading import spread
from gnnfair.sweeps.workers.pool import Pool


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


def search(
    family: Family,
    objectives: tuple[str, ...],
    *,
    population: int,
    generations: int,
    seed: int,
    memory: Memory,
    pool: Pool | None = None,
    keep: bool = True,
    on_progress: Callable[[Progress], object] | None = None,
) -> Outcome:
    history = [Progress(0, generations, 0, 0, 0.0)]

    def show() -> None:
        if on_progress:
            on_progress(replace(history[-1], models=len(memory.scores)) if memory.scores else history[-1])

    tried: set[tuple[int, ...]] = set()

    def score(genomes: NDArray) -> NDArray:
        if not isinstance(family.variation, Space):  # a pruning is scored sooner than it is looked up
            return family.scores(genomes, objectives)
        tried.update(map(tuple, genomes.tolist()))
        return remembered_scores(
            genomes, family=family, objectives=objectives, memory=memory, pool=pool, on_scored=show
        )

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
        memory.save()
    require(
        survivors.front_size,
        f"No model that was tried has a value for each of {listing(objectives)} on the validation rows.",
    )
    describe = partial(_describe, objectives=objectives, keep=keep)
    described = dict(spread(describe, [(family, genome) for genome in survivors.front()[0]], pool))
    rows, files = zip(*(described[position] for position in sorted(described)), strict=True)
    table = pd.DataFrame(rows)
    for name in table:  # a limit of None must not turn the others into floats
        if {type(row[name]) for row in rows} == {int, type(None)}:
            table[name] = table[name].astype("Int64")
    table.insert(0, NUMBER, range(len(table)))
    return Outcome(table, pd.DataFrame(history[1:]).drop(columns="generations"), list(files))


def _describe(
    family: Family, genome: NDArray, *, objectives: tuple[str, ...], keep: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Fit a model of the front again. The validation values are taken anew, to be the stored model's."""
    fitted = family.fit(genome, ("val", "test"), keep=keep)
    require(fitted, "A model of the front diverged when it was trained again. Give a lower learning rate.")
    assert fitted is not None
    test, val = fitted.verdicts["test"], fitted.verdicts["val"]
    names = list(dict.fromkeys((*objectives, *USUAL)))
    row: dict[str, Any] = dict(zip(names, test.values(names).tolist(), strict=True))
    for name in (name for name in names if name not in ERRORS):
        row[f"{name}_low"], row[f"{name}_high"] = test.interval(name)
    row |= {VAL + name: value for name, value in zip(names, val.values(names).tolist(), strict=True)}
    return row | {"collapsed": val.is_collapsed} | fitted.settings, fitted.files
