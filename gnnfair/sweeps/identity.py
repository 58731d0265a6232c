"""The names of a study's runs. A name is a hash of all that decides the result, so equal runs are one."""

from dataclasses import asdict, replace

from gnnfair.config import names_of
from gnnfair.data_process.options import Source
from gnnfair.graph import Graph
from gnnfair.runs.directory import run_name
from gnnfair.sweeps.plan import Recipe
from gnnfair.training.columns import with_usual_task
from gnnfair.training.options import TaskOptions

_DIGITS = 16  # two hashes that met would silently stand for each other


def run_names(recipe: Recipe, seed: int, graph: Graph, digest: str) -> tuple[str, str | None]:
    """Return the training's name, and that of the post-processing if one follows."""
    config = recipe.config(seed=seed)
    # The digest leaves out what the data says to predict and compare.
    config = replace(config, task=with_usual_task(config.task, graph))
    resolved, plain_task = config.to_dict(), asdict(TaskOptions())
    # Not every option: a later release adds some, and would then repeat every run.
    chosen = {name for name in recipe.options if name in resolved and name not in names_of(Source)}
    chosen -= plain_task.keys()
    chosen |= {name for name, value in plain_task.items() if resolved[name] != value}
    identity = {name: resolved[name] for name in sorted(chosen)}
    identity |= {"model": resolved["model"], "seed": seed, "data": digest, "fused": config.hardware.fused}
    if recipe.repair is None:
        return run_name(identity, _DIGITS), None
    return run_name(identity, _DIGITS), run_name(
        identity | {"repair": sorted(recipe.repair.items())}, _DIGITS
    )
