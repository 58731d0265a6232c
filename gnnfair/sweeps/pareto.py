"""From options to a finished front."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.pages import REPORT
from gnnfair.checked import Checked, flag, option_name
from gnnfair.config import Config, names_of, take
from gnnfair.data_process.options import Source
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.own_metrics import OwnMetric
from gnnfair.graph import Graph
from gnnfair.models.registry import TREES, canonical_name, settings_class
from gnnfair.models.trees.options import TreeOptions
from gnnfair.models.trees.settings import BoostingSettings, TreeSettings
from gnnfair.report import fronts as reports
from gnnfair.runs.fronts import FORMAT, USUAL, VAL, StoredFront, require_bound, strict
from gnnfair.runs.store import claim, require_free, run_name
from gnnfair.sweeps.runner import Runner
from gnnfair.sweeps.search import indicators, tree_families
from gnnfair.sweeps.search.networks import USUAL_MITIGATION, Networks, named, setting_types
from gnnfair.sweeps.search.objectives import bounded, read_objectives
from gnnfair.sweeps.search.problem import Problem
from gnnfair.sweeps.search.searching import Family, Outcome, Progress, ScoreCache, search
from gnnfair.sweeps.search.space import read_space
from gnnfair.sweeps.workers.pool import Resources
from gnnfair.training.columns import with_usual_task
from gnnfair.training.data import Names, given_options, graph_for, is_table, split_data
from gnnfair.training.fronts import Front, load_front
from gnnfair.training.options import Hardware, TaskOptions
from gnnfair.training.results import require_free_names
from gnnfair.training.splits import split_columns
from gnnfair.training.tables import features_digest, table_graph

OnProgress = Callable[[Progress], object]

DEFAULT_MODEL = "fdt"
# Population and generations, by what one model costs.
_BUDGETS = {"dt": (150, 50), "fdt": (150, 50), "fgp": (150, 300), "flgbm": (40, 10)}
_NETWORK_BUDGET = (12, 5)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Checked):
    objectives: tuple[str, ...] = USUAL
    """What to minimise: gmean_inv, accuracy_inv, balanced_accuracy_inv, macro_f1_inv, auc_inv, fpr_diff,
    or any metric of an audit."""
    population: int | None = None
    """Models in a generation: by default 150 trees, 40 ensembles or 12 networks."""
    generations: int | None = None
    """By default 50 of trees, 300 of prunings, 10 of ensembles or 5 of networks."""
    seed: int = 42
    """Sets the split and the search, whatever the number of workers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("population", 2, 10_000)
        self.require_range("generations", 1, 1_000_000)
        self.require_range("seed", 0, 2**32 - 1)

    def budget(self, model: str) -> tuple[int, int]:
        population, generations = _BUDGETS.get(model, _NETWORK_BUDGET)
        return self.population or population, self.generations or generations


def pareto(
    data: Any = None,
    *,
    model: Any = DEFAULT_MODEL,
    label: str | None = None,
    sens_attr: Names | None = None,
    objectives: str | Sequence[str | OwnMetric | Mapping[str, OwnMetric]] | None = None,
    space: Mapping[str, Any] | Names | None = None,
    mitigation: Any = None,
    population: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    split: str | None = None,
    with_feature: Names | None = None,
    without_feature: Names | None = None,
    positive_class: Hashable = None,
    id: str | None = None,
    max_gap: float | None = None,
    against: Iterable[str | os.PathLike[str]] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> Front:
    """Search a model's settings on validation rows, and report the best trade-offs on test rows.

    Parameters
    ----------
    data
        A table, as a file or a data frame, or anything else that `train` takes.
    model
        "dt", "fdt", "fgp" or "flgbm", or a network as `train` takes it, which may be a torch module.
    label, sens_attr
        The column to predict, and the columns whose intersections are the groups.
    objectives
        Two to five things to minimise; by default gmean_inv and fpr_diff. A function of (y_true, y_pred) or
        (y_true, y_score) stands for its gap between the groups.
    space
        Settings to vary, each with its values, or as texts such as "max_depth=2:8".
    mitigation
        A network's methods, whose strengths are searched; by default "penalty".
    population, generations
        The size of the search. The defaults depend on what one model costs.
    seed
        Sets the split and the search; by default 42.
    split, with_feature, without_feature, positive_class
        As in `train`.
    id
        A table's column of ids, which is no feature.
    max_gap
        Pick the most accurate model whose gaps on the validation rows are at most this.
    against
        The folders of other fronts with the same test rows, to compare with.
    out
        The front's folder. An interrupted search goes on from there. Without it nothing is written.
    jobs, threads, cluster, device
        As in `experiment`.
    on_progress
        Called with a `Progress` as models are scored.
    **settings
        Any other option of `train` or of the model, which is then fixed, such as `max_depth=4`.

    Returns
    -------
    Front
        Its `table` has a row for each model. `pick`, `predict` and `model` choose one and use it.

    Examples
    --------
    >>> import gnnfair
    >>> front = gnnfair.pareto("synthetic", space={"max_depth": [2, 4, 6]}, population=10, generations=2)
    >>> number = front.pick(max_gap=1)
    >>> list(front.predict("synthetic", pick=number))[:4]
    ['id', 'split', 'prediction', 'score']
    """
    options = given_options(locals(), besides=["data", "model", "max_gap", "against", "out", "on_progress"])
    return find_front(
        Request.of(data, model, options),
        out=None if out is None else Path(out),
        max_gap=max_gap,
        against=against,
        on_progress=on_progress,
    )


@dataclass(frozen=True, eq=False)
class Request:
    """A search's options, checked as far as they can be without the data."""

    data: Any
    model: Any
    task: TaskOptions
    search: SearchOptions
    resources: Resources
    space: dict[str, list[Any]]
    options: dict[str, Any]
    """As they were given, less those of the search and the workers."""
    id: str | None
    own_metrics: dict[str, OwnMetric]

    @classmethod
    def of(cls, data: Any, model: Any, given: Mapping[str, Any]) -> "Request":
        options = {option_name(name): value for name, value in given.items()}
        data = options.pop("data", None) if data is None else data
        given_space, id_column = options.pop("space", None) or {}, options.pop("id", None)
        if isinstance(given_space, Mapping):  # it is read twice, so it must hold no iterator
            given_space = {
                name: list(one) if isinstance(one, Iterator) else one for name, one in given_space.items()
            }
        fractional = _fractional(model, _mitigations(options, read_space(given_space)))
        space = read_space(given_space, fractional)
        options["objectives"], own_metrics = read_objectives(options.get("objectives", USUAL))
        searching, resources = (
            SearchOptions(**take(SearchOptions, options)),
            Resources(**take(Resources, options)),
        )
        options = {
            name: v
            for name, v in options.items()
            if name not in names_of(SearchOptions) + names_of(Resources)
        }
        both = [flag(name) for name in space if name in options]
        require(not both, f"{listing(both)} is both fixed and in --space.")
        task = TaskOptions(**take(TaskOptions, options))
        require(not task.folds, "A search keeps one set of test rows, so it takes no --folds.")
        if canonical_name(model) in TREES:
            require(
                "threshold" not in options, "Trees decide at 0.5. --positive-weight moves their decisions."
            )
            general = [*names_of(TaskOptions), *names_of(Source), *names_of(Hardware), "max_codes"]
            space |= read_space(
                {name: value for name, value in options.items() if name not in general}, fractional
            )
        misplaced = (
            [flag(name) for name in take(Source, options)] if is_table(data) else ["--id"] * bool(id_column)
        )
        require(
            not misplaced, f"{listing(misplaced)} is not for {'a table' if is_table(data) else 'a graph'}."
        )
        # Genes are positional, so the order in which settings are named must not matter.
        space = dict(sorted(space.items()))
        return cls(data, model, task, searching, resources, space, options, id_column, own_metrics)

    @property
    def name(self) -> str:
        return canonical_name(self.model)

    @property
    def device(self) -> str:
        return "cpu" if self.name in TREES else Hardware(**take(Hardware, self.options)).requested

    def identity(self) -> dict[str, Any]:
        """Return all that decides the search's result, but for the data and the threads."""
        searched = {"model": self.name, "options": self.stored_options(), "space": _stored(self.space)}
        return (
            searched
            | asdict(self.search)
            | {"id": self.id, "code": self.code(), "version": version("gnnfair")}
        )

    def stored_options(self) -> dict[str, Any]:
        elsewhere = {*names_of(Source), "device", "gpu"}
        return {name: named(name, one) for name, one in sorted(self.options.items()) if name not in elsewhere}

    def code(self) -> list[str]:
        """Return the digests of the user's own model, methods and metrics."""
        mitigations = [] if self.name in TREES else _mitigations(self.options, self.space)
        digests = [
            one
            for choice in mitigations
            for one in Config.of(self.model, {"mitigation": choice}).code_digests()
        ]
        if self.own_metrics:
            from gnnfair.models.module import fingerprint  # imports torch

            digests += map(fingerprint, self.own_metrics.values())
        return digests

    def with_split_of(self, other: StoredFront) -> "Request":
        """Take what the options leave open of the other front's split."""
        stored = other.facts["options"]
        taken = {
            name: stored[name] for name in ("train_ratio", "stratify", "split") if name not in self.options
        }
        return replace(self, task=replace(self.task, **taken), options=self.options | taken)

    def load(self) -> "Loaded":
        if is_table(self.data):
            graph, id_column = table_graph(self.data, self.task, self.id)
            if id_column and not split_columns(graph, self.task.split):
                ids = graph.users[id_column].dropna()
                require(
                    ids.is_unique,
                    f"The ids in {id_column!r} repeat, such as {listing(ids[ids.duplicated()].unique(), 3)}. "
                    "One person's rows could then be in training and in test, so give a --split column.",
                )
        else:
            options, in_memory = split_data(self.data, self.options)
            prefers_items = settings_class(self.model).prefers_items
            source = Source(**take(Source, options)).absolute()
            graph, id_column = graph_for(source, self.task, in_memory, prefers_items=prefers_items), None
        return Loaded(graph, graph.digest(), id_column, is_table(self.data))


def _fractional(model: Any, mitigations: list[Any]) -> set[str]:
    """Return the names of the settings that take any number, and not only whole ones."""
    if canonical_name(model) in TREES:
        hints = get_type_hints(TreeSettings) | get_type_hints(BoostingSettings)
    else:
        hints = setting_types(model, mitigations)
    return {name for name, hint in hints.items() if hint in (float, float | None)}


def _stored(space: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    return {name: [named(name, value) for value in values] for name, values in space.items()}


def _mitigations(options: Mapping[str, Any], space: Mapping[str, list[Any]]) -> list[Any]:
    return space.get("mitigation", [options.get("mitigation", USUAL_MITIGATION)])


@dataclass(frozen=True, eq=False)
class Loaded:
    graph: Graph
    digest: str
    id: str | None
    is_table: bool


class Search:
    """A request on its data."""

    def __init__(self, request: Request, loaded: Loaded) -> None:
        self.request, self.loaded, self.task = request, loaded, with_usual_task(request.task, loaded.graph)
        self.objectives, self.seed = request.search.objectives, request.search.seed
        self.population, self.generations = request.search.budget(request.name)
        has_split = "train_ratio" in request.options or bool(split_columns(loaded.graph, self.task.split))
        self.in_quarters = loaded.is_table and request.name in TREES and not has_split
        self.problem = Problem.of(
            loaded.graph, self.task, self.seed, request.own_metrics, in_quarters=self.in_quarters
        )
        require_free_names(self.problem.task)
        self.problem.require_defined(self.objectives)
        self.family = self._family()

    def run(
        self, cache: ScoreCache, runner: Runner, *, keep: bool, on_progress: OnProgress | None = None
    ) -> Outcome:
        return search(
            self.family,
            self.objectives,
            population=self.population,
            generations=self.generations,
            seed=self.seed,
            cache=cache,
            runner=runner,
            keep=keep,
            on_progress=on_progress,
        )

    @property
    def budget(self) -> dict[str, int]:
        return {"population": self.population, "generations": self.generations}

    def facts(self) -> dict[str, Any]:
        """Return the search's identity: all that a model's scores depend on."""
        task, evaluated = self.problem.task, self.problem.evaluation_sets["test"]
        features, validated = task.features, self.problem.evaluation_sets["val"]
        tested = hashlib.sha256(self.loaded.digest.encode() + task.splits["test"].astype("<i8").tobytes())
        options = self._tree_options() if self.request.name in TREES else self.request.stored_options()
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
            "options": options | asdict(self.task),
            "space": _stored(getattr(self.family.variation, "values", self.request.space)),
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

    def _tree_options(self) -> dict[str, Any]:
        """A tree's other settings are in its space."""
        return {"max_codes": TreeOptions(**take(TreeOptions, self.request.options)).max_codes}

    def _family(self) -> Family:
        request, problem, name = self.request, self.problem, self.request.name
        if name == "fgp":
            return tree_families.Pruned(
                problem, request.space, **self._tree_options(), objectives=self.objectives
            )
        if name == "flgbm":
            return tree_families.Boosted(
                problem,
                request.space,
                **self._tree_options(),
                seed=self.seed,
                threads=request.resources.threads,
            )
        if name in TREES:
            return tree_families.Grown(
                problem,
                request.space,
                **self._tree_options(),
                objectives=self.objectives,
                is_fair=name == "fdt",
            )
        options, in_memory = split_data(None if self.loaded.is_table else request.data, request.options)
        return Networks(
            request.model,
            options | {"seed": self.seed},
            request.space,
            problem,
            objectives=self.objectives,
            in_memory=self.loaded.is_table or in_memory is not None,
        )

    def runner(self) -> Runner:
        """Use workers, unless this process does as well. Networks always do, for their fixed threads."""
        resources, family = self.request.resources, self.family
        is_wanted = resources.cluster or (resources.jobs > 1 if resources.jobs else family.has_workers)
        if isinstance(family, tree_families.Pruned) or not (is_wanted or family.uses_gpus):
            return Runner()
        return Runner(resources, device=self.request.device, most=self.population)


def find_front(
    request: Request,
    *,
    out: Path | None,
    under: Path | None = None,
    max_gap: float | None = None,
    against: Iterable[str | os.PathLike[str]] = (),
    on_progress: OnProgress | None = None,
) -> Front:
    """Write the front to `out` or, failing that, to a folder named after it `under` another."""
    if out is not None:
        out = out.expanduser()
        require_free(out)
    if max_gap is not None:
        require_bound(max_gap, request.search.objectives)
    others = {
        str(path): load_front(path)
        for path in ([against] if isinstance(against, str | os.PathLike) else against)
    }
    if like := next((other for other in others.values() if train_ratio(other.facts)), None):
        request = request.with_split_of(like)
    job = Search(request, request.load())
    identity = job.facts()
    for name, other in others.items():
        require_comparable(identity, other.facts, name)
    place = out or (under and under / f"front-{run_name(identity)}")
    with claim(place, numbered=out is None, resumes=True) if place else nullcontext() as workspace:
        cache = ScoreCache(workspace.checkpoint if workspace else None, identity)
        with job.runner() as runner:
            outcome = job.run(cache, runner, keep=True, on_progress=on_progress)
        facts = identity | {
            "source": job.loaded.graph.name,
            **job.budget,
            "own_rows": job.own_rows(),
            "against": {
                name: strict(other.table[[*other.objectives, "collapsed"]].to_dict("list"))
                for name, other in others.items()
            },
        }
        front = Front(
            outcome.table,
            outcome.history,
            facts,
            workspace.out if workspace else None,
            outcome.files,
            job.problem.task.splits,
        )
        facts |= {"max_gap": max_gap, "pick": _picked(front, max_gap)}
        facts |= {
            "val_hypervolume": indicators.hypervolume(_points(front, VAL)),
            "indicators": strict(_indicators(front, others)),
        }
        if workspace is not None:
            workspace.publish(lambda folder: _write(front, folder))
    return front


def _picked(front: Front, max_gap: float | None) -> int | None:
    """A bound that no model meets must not cost the search."""
    try:
        return None if max_gap is None else front.pick(max_gap)
    except InputError as error:
        warn(str(error))
        return None


def _write(front: Front, folder: Path) -> None:
    front.write(folder)
    page = reports.front_page(front)
    (folder / REPORT).write_text(page.html(), encoding="utf-8")
    next(iter(page.figures.values())).savefig(folder / "front.png", dpi=200)


def _points(front: StoredFront, prefix: str = "") -> NDArray:
    values = front.table[[prefix + name for name in front.objectives]].to_numpy(float)
    return indicators.as_points(bounded(values, front.objectives))


def _indicators(front: StoredFront, others: Mapping[str, StoredFront]) -> dict[str, dict[str, float]]:
    """Return the indicators on the test rows, against the non-dominated points of all these fronts."""
    fronts = {"this": _points(front)} | {name: _points(other) for name, other in others.items()}
    found = indicators.compare(fronts)
    for name, points in fronts.items():
        found[name]["covered_by_this"] = indicators.coverage(fronts["this"], points)
        found[name]["covers_this"] = indicators.coverage(points, fronts["this"])
    return found


def require_comparable(ours: Mapping[str, Any], theirs: Mapping[str, Any], name: str) -> None:
    for key in ("objectives", "label", "positive_class", "sens_attr"):
        require(ours[key] == theirs[key], f"--against: {name} differs from this search in its {key}.")
    if ours["test_rows"] == theirs["test_rows"]:
        return
    ratio = train_ratio(theirs)
    if ours["seed"] != theirs["seed"]:
        advice = f"Give its --seed {theirs['seed']}."
    elif ratio == train_ratio(ours):
        advice = "Its data or its labelled rows differ."
    elif ratio is None and ours["model"] not in TREES:
        advice = (
            "A network cannot take the split that trees take by default. Run this search alone, then the "
            f"trees' with --against it, or repeat the trees' with --train-ratio {train_ratio(ours)}."
        )
    else:
        advice = "Leave --train-ratio out." if ratio is None else f"Give its --train-ratio {ratio}."
    raise InputError(f"--against: {name} has other test rows than this search. {advice}")


def train_ratio(facts: Mapping[str, Any]) -> float | None:
    """Return None for a table that was split in quarters."""
    return None if facts.get("in_quarters", facts["model"] in TREES) else facts["options"]["train_ratio"]
