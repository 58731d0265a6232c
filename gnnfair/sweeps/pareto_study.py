"""Many searches from one config: models on tables, over seeds."""

import json
import logging
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.pages import REPORT
from gnnfair.config_files import read_options
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.columns import strict
from gnnfair.models.registry import canonical_name, settings_class
from gnnfair.report.fronts import comparison_page
from gnnfair.runs.csv_files import write_table
from gnnfair.runs.fronts import FORMAT, FrontStudy
from gnnfair.runs.store import replace_file, replace_text, run_name, to_json
from gnnfair.sweeps.axes import Axis, model_axis, named_options, seeds_of
from gnnfair.sweeps.runner import Runner, study_folder
from gnnfair.sweeps.search import indicators
from gnnfair.sweeps.search.objectives import bounded
from gnnfair.sweeps.search.request import Loaded, Request
from gnnfair.sweeps.search.searching import ScoreCache, Search
from gnnfair.sweeps.workers.pool import Resources

log = logging.getLogger(__name__)

_SEARCHES = "searches"


def pareto_study(
    config: str | os.PathLike[str] | Mapping[str, Any],
    folder: str | os.PathLike[str] = ".",
    *,
    out: str | os.PathLike[str],
    models: Collection[str] = (),
    jobs: int | None = None,
    threads: int = 1,
    cluster: str | None = None,
    device: str | None = None,
    on_search: Callable[[int, int], object] | None = None,
) -> FrontStudy:
    """Search each model of a config on each of its data sets with each seed, and compare the fronts.

    Parameters
    ----------
    config
        A TOML, YAML or JSON file, or its content, with `seeds`, `models` and `data`.
    folder
        Where the data's files are.
    out
        The study's folder. Searches that it already holds are not repeated.
    models
        Only these of the config's models.
    jobs, threads, cluster, device
        As in `experiment`. A worker runs one whole search at a time.
    on_search
        Called with how many searches have ended, and how many there are.

    Returns
    -------
    FrontStudy
        Its `results` have a row for each data set and model, and `points` one for each model of each
        front. If a search fails, the others are still run and kept, and then its error is raised.

    Examples
    --------
    >>> import tempfile, gnnfair
    >>> config = {"seeds": 2, "population": 4, "generations": 2, "models": {"dt": {}, "fdt": {}}}
    >>> config["data"] = {"demo": {"data": gnnfair.load("synthetic")}}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     study = gnnfair.pareto_study(config, out=out, jobs=1)
    >>> study.results[["data", "method", "seeds"]]
       data method  seeds
    0  demo     dt      2
    1  demo    fdt      2
    """
    resources = Resources(jobs=jobs, threads=threads, cluster=cluster)
    given = config if isinstance(config, Mapping) else read_options(config)
    planned, loaded = {}, {}
    for data, method, request in _requests(given, Path(folder).expanduser(), models, device):
        key = data, request.task, settings_class(request.model).prefers_items
        if key not in loaded:
            loaded[key] = request.load()
        identity = request.identity() | {"model": method, "name": data, "data": loaded[key].digest}
        name = f"{run_name(identity | {'threads': threads}, 16)}.json"
        planned[name] = loaded[key], (data, method, request)

    devices = {request.device for _, (_, _, request) in planned.values()} - {"cpu"}
    require(len(devices) < 2, f"A study has one device, and this one names {listing(sorted(devices))}.")
    is_here, tell, failures = jobs == 1 and not cluster, on_search or (lambda *_: None), []
    with study_folder(out, _SEARCHES) as place:
        searches = _Searches(place / _SEARCHES)
        held = sum(name in searches for name in planned)
        tell(held, len(planned))
        on, most = min(devices, default="cpu"), len(planned) - held
        with Runner(None if is_here else resources, device=on, most=most) as runner:
            for ended, (_, failure) in enumerate(runner.run(_search, planned, searches), held + 1):
                if failure:
                    failures.append(failure)
                    log.info("%s", failure.message)
                tell(ended, len(planned))
        if failures:
            raise failures[0].error()
        study = _compared([searches[name] for name in planned])
        for name in ("results", "points", "coverage"):
            replace_file(place / f"{name}.csv", partial(write_table, getattr(study, name)))
        replace_text(place / REPORT, comparison_page(study).html())
    return study


class _Searches:
    """A JSON file for each finished search."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder

    def __contains__(self, name: str) -> bool:
        return (self._folder / name).exists()

    def __setitem__(self, name: str, content: dict[str, Any]) -> None:
        replace_text(self._folder / name, to_json(content))

    def __getitem__(self, name: str) -> dict[str, Any]:
        file = self._folder / name
        try:
            content = json.loads(file.read_bytes())
            require(content["format"] == FORMAT, f"{file} has format {content['format']}. Upgrade gnnfair.")
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged. Delete it, and that search is repeated.") from error
        return content


def _requests(
    config: Mapping[str, Any], folder: Path, only: Collection[str] = (), device: str | None = None
) -> Iterator[tuple[str, str, Request]]:
    """A model's options replace those at the top, a data set's replace those, and its `models` come last."""
    common = named_options(config, "The config") | ({"device": device} if device else {})
    require(
        {"seeds", "models", "data"} <= common.keys(), "The config needs seeds, [models.NAME] and [data.NAME]."
    )
    seeds, models = seeds_of(common.pop("seeds")), _by_model(common.pop("models"))
    tables: Any = common.pop("data")
    require(isinstance(tables, Mapping) and tables, "Give each of data a name, as in [data.NAME].")
    only = list(map(canonical_name, only))
    require(set(only) <= set(models), f"--model: the config has only {listing(models)}.")
    objectives = set()
    for data, section in tables.items():
        own = named_options(section, f"data.{data}")
        source = own.pop("data") if "data" in own else folder / own.pop("file", f"{data}.csv")
        own_models = own.pop("models", {})
        require(isinstance(own_models, Mapping), f"data.{data}.models must hold options by model.")
        by_model = {canonical_name(name): table for name, table in own_models.items()}
        require(set(by_model) <= set(models), f"data.{data}.models may name only {listing(models)}.")
        for method in only or models:
            options = common | models[method] | own
            options |= named_options(by_model.get(method, {}), f"data.{data}.models.{method}")
            model = options.pop("model")
            for seed in seeds:
                request = Request.of(source, model, options | {"seed": seed})
                objectives.add(request.search.objectives)
                require(
                    len(objectives) == 1 and len(request.search.objectives) == 2,
                    "A study compares fronts in two objectives, the same for all.",
                )
                yield str(data), method, request


def _by_model(given: Any) -> Axis:
    axis = model_axis(given)
    models = {canonical_name(name): options for name, options in axis.items()}
    require(len(models) == len(axis), "models names a model twice.")
    return models


def _search(loaded: Loaded, job: tuple[str, str, Request]) -> dict[str, Any]:
    (data, method, request), start = job, time.process_time()
    try:
        search = Search(request, loaded)
        outcome = search.run(ScoreCache(), Runner(), keep=False)
    except InputError as error:
        raise type(error)(f"{method} on {data}, seed {request.search.seed}: {error}") from error
    return {
        "format": FORMAT,
        "data": data,
        "method": method,
        "seed": search.seed,
        "objectives": search.objectives,
        "features": list(search.problem.task.features),
        "leaks_dropped": search.problem.task.leaks_dropped,
        "leaks_kept": search.problem.task.leaks_kept,
        **search.budget,
        "cpu_seconds": time.process_time() - start,
        "front": strict(outcome.table.to_dict("records")),
    }


def _compared(searches: list[dict[str, Any]]) -> FrontStudy:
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
    dropped, kept = (
        list(dict.fromkeys(f"{name} in {search['data']}" for search in searches for name in search[key]))
        for key in ("leaks_dropped", "leaks_kept")
    )
    covered = pd.DataFrame(coverage, columns=["data", "method", "other", "coverage"])
    return FrontStudy(
        search["objectives"], pd.DataFrame(results), pd.DataFrame(points), covered, averages, dropped, kept
    )


def _points(search: dict[str, Any]) -> NDArray:
    values = [[row[name] for name in search["objectives"]] for row in search["front"]]
    return indicators.as_points(bounded(np.array(values, float), search["objectives"]))
