"""From a study's config to its runs, tables and report."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gnnfair.analysis.pages import REPORT
from gnnfair.analysis.postprocessing import postprocess
from gnnfair.analysis.studies import summarise_study
from gnnfair.config import Config, names_of, take
from gnnfair.config_files import read_options
from gnnfair.data_process.options import PATHS
from gnnfair.errors import collecting_warnings, require, warn
from gnnfair.extras import require_extra
from gnnfair.graph import Graph
from gnnfair.graph.cache import caching_in
from gnnfair.report import markup, studies
from gnnfair.runs.csv_files import write_table
from gnnfair.runs.fronts import write_files
from gnnfair.runs.store import claim, replace_file, replace_text
from gnnfair.runs.studies import RESULTS, RUNS, STUDY, Entry, Record, Study, Variant, read_record
from gnnfair.sweeps.axes import named_options
from gnnfair.sweeps.plan import Plan, Recipe, plan_of, run_names
from gnnfair.sweeps.runner import Runner, study_folder, written
from gnnfair.sweeps.workers.pool import Failure, Resources, attempt
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking
from gnnfair.training.data import given_options, graph_for, split_data
from gnnfair.training.training import train_on

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
OnRun = Callable[[int, int, str], object]

_ERRORS = "errors.log"
_TABLES = [f"{name}.{kind}" for name in ("results", "comparisons") for kind in ("csv", "md", "tex")]
_DERIVED = [*_TABLES, "runs.csv", "findings.csv", "by_group.csv", RESULTS, REPORT, _ERRORS]
_SAME_THING = ({"seeds", "seed"}, {"device", "gpu"}, {"models", "model"}, {"mitigations", "mitigation"})


def experiment(
    config: ConfigSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    data: Any = None,
    models: Any = None,
    mitigations: Any = None,
    metrics: Sequence[str | Callable[..., float]] | Mapping[str, Callable[..., float]] | None = None,
    seeds: int | Sequence[int] | None = None,
    settings: Mapping[str, Sequence[Any]] | None = None,
    label: str | None = None,
    sens_attr: str | Sequence[str] | None = None,
    split: str | None = None,
    folds: int | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    on_run: OnRun | None = None,
    **options: Any,
) -> Study:
    """Train models on data with each setting, mitigation and seed, and compare them.

    Parameters
    ----------
    config
        A TOML, YAML or JSON file, or its content. The keywords replace the entries at its top level.
    out
        The study's folder. Runs that it already holds are not repeated. Without it nothing is kept.
    data
        What `train` takes, or a list or a dictionary of such. If the config has data of its own, a
        dictionary keeps only the entries that it names, each at its new place unless that is None.
    models
        Names, `gnnfair.Model` classes or torch modules, as a list or by name. A module gets fresh weights
        for each seed, and yours is left as it is.
    mitigations
        Names such as "none", "penalty" or "postprocess", or `gnnfair.Method` objects, as a list or by name.
    metrics
        What to compare: the names of metrics, and functions of (y_true, y_pred) or (y_true, y_score).
    seeds
        A count, by default 10, or the seeds themselves.
    settings
        Options to sweep, each with its values. Every combination is a row.
    label, sens_attr, split, folds
        As in `train`.
    jobs, threads, cluster
        How many workers run at once, the threads of each, and the address of a Ray cluster.
    device
        "cpu", or "cuda:N" for one card. By default the runs spread over all GPUs.
    on_run
        Called with how many runs have ended, how many there are, and a sentence if one has just failed.
    **options
        Any other option of `train` or of a model, such as `epochs`.

    Returns
    -------
    Study
        Its `table` has the means, `comparisons` the paired differences, `findings` the groups that fare
        differently, and `runs` each run's figures. A run that fails is listed in `failures`.

    Examples
    --------
    >>> import gnnfair
    >>> study = gnnfair.experiment(data="synthetic", models=["constant", "mlp"], seeds=2, epochs=5, jobs=1)
    >>> study.table[["model", "seeds"]]
          model  seeds
    0  constant      2
    1       mlp      2
    """
    given = given_options(locals(), besides=("config", "out", "data", "on_run"), rest="options")
    plan, resources, tracking = read_study_config(config or {}, data, given)
    with (
        TemporaryDirectory() if out is None else nullcontext(out) as place,
        study_folder(place, STUDY) as folder,
    ):
        study = _carry_out(plan, resources, tracking, folder, on_run or (lambda *_: None))
        if out is None:
            return replace(study, directory=None)
        _write_results(study, folder)
    return study


def read_study_config(
    config: ConfigSource, data: Any, options: Mapping[str, Any]
) -> tuple[Plan, Resources, Tracking]:
    if not isinstance(config, Mapping):
        config = {"title": Path(config).stem} | named_options(read_options(config), str(config))
    given, options = named_options(config, "The config"), named_options(options, "The options")
    has_data = not given.keys().isdisjoint(["data", *PATHS])
    is_choice = isinstance(data, dict) and (has_data or all(place is None for place in data.values()))
    if data is not None and not is_choice:
        options["data"] = data
    replaced = {name for names in _SAME_THING if names & options.keys() for name in names}
    given = {name: value for name, value in given.items() if name not in replaced} | options
    resources, tracking = Resources(**take(Resources, given)), Tracking(**take(Tracking, given))
    if resources.cluster:
        require_extra("ray", extra="ray", needed_by="--cluster")
    elsewhere = {*names_of(Resources), *names_of(Tracking)}
    rest = {name: value for name, value in given.items() if name not in elsewhere}
    return plan_of(rest, data if is_choice else None), resources, tracking


def _carry_out(plan: Plan, resources: Resources, tracking: Tracking, folder: Path, tell: OnRun) -> Study:
    stratified = not (folder / STUDY).exists() or read_record(folder).stratified
    runs = _RunFolders(folder / RUNS)
    jobs = _Jobs(plan, runs.folder, shares_disk=not resources.cluster, stratified=stratified)
    require(jobs.trainings, f"No data of the study can be read. {jobs.entries[0].error}")
    record = Record(plan.title, plan.metrics, jobs.variants, jobs.entries, stratified)
    replace_text(folder / STUDY, record.to_json())
    for name in _DERIVED:  # of an earlier config, they would outlive an interruption
        (folder / name).unlink(missing_ok=True)

    names, entries, tags = (
        [*jobs.trainings, *jobs.repairs],
        {one.run: one for one in jobs.entries},
        record.tags(),
    )
    held, failures = [name for name in names if name in runs], dict[str | None, Failure]()
    tell(len(held), len(names), "")
    most = sum(name not in runs for name in jobs.trainings)
    with mirroring(tracking) as mirror, Runner(resources, device=plan.device, most=most) as runner:
        for name in filter(tags.__contains__, held):
            mirror.send(runs.folder / name, tags[name])  # a tracker passes over a run that it has
        outcomes = chain(runner.run(_train, jobs.trainings, runs), Runner().run(_repair, jobs.repairs, runs))
        for ended, (name, failure) in enumerate(outcomes, len(held) + 1):
            words = ""
            if failure:
                base = jobs.repairs[name][0].name if name in jobs.repairs else None
                failure = failures[name] = failures.get(base, failure)
                if entry := entries.get(name):
                    variant = record.variants[entry.variant]
                    words = f"{variant.name} on {variant.data}, seed {entry.seed}, failed: {failure.message}"
            elif name in tags:  # not a run that only feeds a post-processing
                mirror.send(runs.folder / name, tags[name])
            tell(ended, len(names), words)

    ended_as = [
        replace(one, error=failures[one.run].message) if one.run in failures else one for one in jobs.entries
    ]
    record = replace(record, entries=ended_as)
    replace_text(folder / STUDY, record.to_json())
    if traces := [f"{name}\n{failure.trace}" for name, failure in failures.items() if failure.trace]:
        replace_text(folder / _ERRORS, "\n".join(traces))
    return summarise_study(record, folder, plan.own_metrics)


def _write_results(study: Study, folder: Path) -> None:
    frames = {"results": study.table, "comparisons": study.comparisons, "runs": study.runs}
    frames |= {"findings": study.findings} | ({"by_group": study.by_group} if len(study.by_group) else {})
    for name, frame in frames.items():
        replace_file(
            folder / f"{name}.csv", partial(write_table, frame.drop(columns="variant", errors="ignore"))
        )
    for name, table, caption in (
        ("results", studies.results_table(study), studies.results_caption(study)),
        ("comparisons", studies.comparisons_table(study), studies.DIFFERENCES),
    ):
        replace_text(folder / f"{name}.md", markup.markdown(table, caption))
        replace_text(folder / f"{name}.tex", markup.latex(table, caption))
    replace_text(folder / RESULTS, study.to_json())
    replace_text(folder / REPORT, studies.study_page(study).html())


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
    out: Path | None
    """None where the worker shares no disk with the caller, and sends the files back."""


class _Jobs:
    """The runs of a plan, by name. Each data set is read once."""

    def __init__(self, plan: Plan, folder: Path, *, shares_disk: bool, stratified: bool = True) -> None:
        self.variants: list[Variant] = []
        self.entries: list[Entry] = []
        self.trainings: dict[str, tuple[_Data, _Training]] = {}
        self.repairs: dict[str, tuple[Path, dict[str, Any]]] = {}
        self._graphs: dict[Any, _Data | Failure] = {}
        for number, recipe in enumerate(plan.recipes):
            data = self._load(recipe)
            self.variants.append(recipe.variant)
            if recipe.model is None and not isinstance(data, Failure):
                self.variants[-1] = replace(recipe.variant, model=recipe.config().on(data.graph).model)
            shared = {"stratify": stratified} | recipe.options | asdict(recipe.config().source)
            if not stratified and hasattr(recipe.config().settings, "own_row"):
                shared = {"own_row": False} | shared  # as in the study's earlier runs
            for seed in plan.seeds:
                if isinstance(data, Failure):
                    self.entries.append(Entry(number, seed, None, data.message))
                    continue
                name, repaired = run_names(recipe, seed, data.graph, data.digest)
                options, out = (
                    shared | {"seed": seed},
                    folder / name if shares_disk else None,
                )
                self.trainings[name] = (
                    data,
                    _Training(recipe.model, options, recipe.in_memory is not None, out),
                )
                if repaired:
                    repair = {**(recipe.repair or {}), "out": folder / repaired}
                    self.repairs[repaired] = folder / name, repair
                self.entries.append(Entry(number, seed, repaired or name))

    def _load(self, recipe: Recipe) -> _Data | Failure:
        config = recipe.config()
        key = config.source, config.task, config.settings.prefers_items, id(recipe.in_memory)
        if key not in self._graphs:
            loaded = attempt(_read, config, recipe.in_memory)
            if not isinstance(loaded, Failure):
                # One object for equal graphs, which a worker is then sent once.
                known = (one for one in self._graphs.values() if not isinstance(one, Failure))
                loaded = next((one for one in known if _is_same(one, loaded)), loaded)
            elif loaded not in self._graphs.values():
                warn(f"{recipe.variant.data} cannot be read, so its runs fail: {loaded.message}")
            self._graphs[key] = loaded
        return self._graphs[key]


def _read(config: Config, in_memory: Any) -> _Data:
    graph = graph_for(
        config.source, config.task, split_data(in_memory, {})[1], prefers_items=config.settings.prefers_items
    )
    return _Data(graph, graph.digest())


def _is_same(one: _Data, other: _Data) -> bool:
    return one.digest == other.digest and all(
        getattr(one.graph, name) == getattr(other.graph, name) for name in ("name", "usual", "legend")
    )


@dataclass(frozen=True)
class _RunFolders:
    folder: Path

    def __contains__(self, name: str) -> bool:
        return (self.folder / name).exists()

    def __setitem__(self, name: str, files: dict[str, bytes] | None) -> None:
        """Without `files`, the job has written the folder itself."""
        if files:
            with claim(self.folder / name, numbered=False) as place:
                place.publish(partial(write_files, files))


def _train(data: _Data, job: _Training) -> dict[str, bytes] | None:
    def train_into(out: Path) -> None:
        with caching_in(data.derived):
            train_on(data.graph, Config.of(job.model, job.options), in_memory=job.in_memory, out=out)

    if job.out is None:
        return written(train_into)[1]
    if not job.out.exists():  # a worker may have died just after it finished
        train_into(job.out)
    return None


def _repair(run: Path, options: dict[str, Any]) -> None:
    # Its warnings would come once a seed, without a name. The study's summary gives them instead.
    with collecting_warnings():
        postprocess(run, **options)
