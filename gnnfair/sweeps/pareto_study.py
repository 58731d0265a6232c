"""Many searches from one config: models on tables, over seeds."""

import json
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.pages import REPORT
from gnnfair.checked import option_name
from gnnfair.config_files import read_options
from gnnfair.errors import InputError, listing, require
from gnnfair.models.registry import canonical_name, settings_class
from gnnfair.report.front_studies import comparison_page
from gnnfair.runs.directory import replace_file, replace_text, run_name
from gnnfair.runs.fronts import FORMAT, FrontStudy, strict
from gnnfair.runs.record import to_json
from gnnfair.runs.table_files import write_table
from gnnfair.sweeps.pareto import Loaded, Request, Search
from gnnfair.sweeps.search import indicators
from gnnfair.sweeps.search.memory import Memory
from gnnfair.sweeps.search.objectives import bounded
from gnnfair.sweeps.search.spreading import spread
from gnnfair.sweeps.workers.options import Placement
from gnnfair.sweeps.workers.pool import open_pool

_SEARCHES = "searches"


def pareto_study(
    config: str | os.PathLike[str] | Mapping[str, Any],
    folder: str | os.PathLike[str] = ".",
    *,
    out: str | os.PathLike[str],
    models: Collection[str] = (),
    on_search: Callable[[int, int], object] | None = None,
    **placement: Any,
) -> FrontStudy:
    """Search each model of a config on each of its data, whose files are in `folder`, with each seed.

    `models` keeps only those. Searches that `out` already holds are not repeated.
    """
    place, workers = Path(out).expanduser(), Placement(**placement)
    require(
        not place.exists() or (place / _SEARCHES).is_dir() or (place.is_dir() and not any(place.iterdir())),
        f"{place} holds files that are no part of a study of fronts. Choose another --out.",
    )
    given = config if isinstance(config, Mapping) else read_options(config)
    planned, loaded = [], {}
    for data, request in _requests(given, Path(folder).expanduser(), list(map(canonical_name, models))):
        key = data, request.task, settings_class(request.model).prefers_items
        if key not in loaded:
            loaded[key] = request.load()
        planned.append((loaded[key], (data, request)))

    searches, tell = place / _SEARCHES, on_search or (lambda *_: None)
    searches.mkdir(parents=True, exist_ok=True)
    work, files = partial(_search, held={file.name for file in searches.iterdir()}), {}
    tell(0, len(planned))
    is_here = workers.jobs == 1 and not workers.cluster
    with nullcontext() if is_here else open_pool(workers, most=len(planned), use_gpus=False) as pool:
        for position, (name, content) in spread(work, planned, pool):
            files[position] = searches / name
            if content is not None:
                replace_text(files[position], to_json(content))
            tell(len(files), len(planned))

    comparison = _compared(_read_search(files[position]) for position in sorted(files))
    for name in ("results", "points", "coverage"):
        table: pd.DataFrame = getattr(comparison, name)
        replace_file(place / f"{name}.csv", partial(write_table, table))
    replace_text(place / REPORT, comparison_page(comparison).html())
    return comparison


def _requests(config: Mapping[str, Any], folder: Path, only: list[str]) -> Iterator[tuple[str, Request]]:
    """A model's options replace those at the top, a data set's replace those, and its `models` come last."""
    common = _section(config, "The config")
    models, tables = _by_model(common.pop("models", None), "models"), common.pop("data", None)
    seeds = common.pop("seeds", None)
    require(isinstance(seeds, list) and seeds, "The config needs seeds, as a list such as [0, 1, 2].")
    require(len(set(map(str, seeds))) == len(seeds), "The config's seeds repeat.")
    require(
        isinstance(tables, Mapping) and tables and models, "The config needs [models.NAME] and [data.NAME]."
    )
    require(set(only) <= set(models), f"--model: the config has only {listing(models)}.")
    objectives = set()
    for data, section in tables.items():
        own = _section(section, f"data.{data}")
        source, by_model = (
            own.pop("file", f"{data}.csv"),
            _by_model(own.pop("models", {}), f"data.{data}.models"),
        )
        require(set(by_model) <= set(models), f"data.{data}.models may name only {listing(models)}.")
        for model in only or models:
            options = common | _section(models[model], f"models.{model}") | own
            options |= _section(by_model.get(model, {}), f"data.{data}.models.{model}")
            for seed in seeds:
                request = Request.of(folder / source, model, options | {"seed": seed})
                objectives.add(request.search.objectives)
                require(
                    len(objectives) == 1 and len(request.search.objectives) == 2,
                    "A study compares fronts in two objectives, the same for all.",
                )
                yield str(data), request


def _section(content: Any, name: str) -> dict[str, Any]:
    require(isinstance(content, Mapping), f"{name} must be a section of the config, with names and values.")
    return {option_name(str(key)): value for key, value in content.items()}


def _by_model(content: Any, name: str) -> dict[str, Any]:
    sections = {canonical_name(model): section for model, section in _section(content, name).items()}
    require(len(sections) == len(content), f"{name} names a model twice.")
    return sections


def _search(
    loaded: Loaded, job: tuple[str, Request], *, held: Collection[str]
) -> tuple[str, dict[str, Any] | None]:
    """Return the search's file name and, unless that is `held`, its content.

    The name needs the space, which takes a whole tree to know. So it is found here, on a worker.
    """
    data, request = job
    start = time.process_time()
    try:
        search = Search(request, loaded)
        name = f"{run_name(search.facts() | search.budget | {'name': data}, 16)}.json"
        if name in held:
            return name, None
        outcome = search.run(Memory(), None, keep=False)
    except InputError as error:
        raise InputError(f"{request.name} on {data}, seed {request.search.seed}: {error}") from error
    return name, {
        "format": FORMAT,
        "data": data,
        "method": request.name,
        "seed": search.seed,
        "objectives": search.objectives,
        "features": list(search.problem.features),
        **search.budget,
        "cpu_seconds": time.process_time() - start,
        "front": strict(outcome.table.to_dict("records")),
    }


def _read_search(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
        require(content["format"] == FORMAT, f"{file} has format {content['format']}. Upgrade gnnfair.")
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged. Delete it, and that search is repeated.") from error
    return content


def _compared(searches: Iterable[dict[str, Any]]) -> FrontStudy:
    grouped: dict[str, dict[str, list[dict[str, Any]]]] = {}
    points = []
    for search in searches:
        grouped.setdefault(search["data"], {}).setdefault(search["method"], []).append(search)
        points += [{key: search[key] for key in ("data", "method", "seed")} | row for row in search["front"]]
    results, coverage, averages = [], [], {}
    for data, methods in grouped.items():
        fronts = {method: list(map(_points, seeds)) for method, seeds in methods.items()}
        average = averages[data] = {method: indicators.average_front(fronts[method]) for method in fronts}
        for method, found in indicators.compare(average).items():
            volumes, seeds = pd.Series(map(indicators.hypervolume, fronts[method])), methods[method]
            results.append(
                {"data": data, "method": method, "seeds": len(seeds)}
                | {"hypervolume_mean": volumes.mean(), "hypervolume_sd": volumes.std()}
                | {f"average_front_{name}": value for name, value in found.items()}
                | {key: seeds[0][key] for key in ("population", "generations")}
                | {"cpu_seconds": sum(search["cpu_seconds"] for search in seeds)}
            )
        coverage += [
            (data, method, other, indicators.coverage(average[method], average[other]))
            for method, other in permutations(average, 2)
        ]
    covered = pd.DataFrame(coverage, columns=["data", "method", "other", "coverage"])
    return FrontStudy(search["objectives"], pd.DataFrame(results), pd.DataFrame(points), covered, averages)


def _points(search: dict[str, Any]) -> NDArray:
    values = [[row[name] for name in search["objectives"]] for row in search["front"]]
    return indicators.as_points(bounded(np.array(values, float), search["objectives"]))
