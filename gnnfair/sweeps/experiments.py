"""From a study's config to its runs, tables and report."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from gnnfair.analysis.pages import REPORT
from gnnfair.analysis.studies import open_study
from gnnfair.config import names_of, take
from gnnfair.config_files import read_options
from gnnfair.errors import InputError, require
from gnnfair.extras import require_extra
from gnnfair.report import markup, studies, study_tables
from gnnfair.runs.directory import replace_file, replace_text
from gnnfair.runs.studies import RUNS, STUDY, Record, Study, read_record
from gnnfair.runs.table_files import write_table
from gnnfair.sweeps.axes import named_options
from gnnfair.sweeps.plan import Plan, plan_of
from gnnfair.sweeps.study_runs import Agenda
from gnnfair.sweeps.workers.jobs import Failure
from gnnfair.sweeps.workers.options import Placement
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
OnRun = Callable[[int, int, str], object]
"""Takes how many runs are settled, how many there are, and a sentence if one has just failed."""

_LOCK, _ERRORS = ".lock", "errors.log"
_TABLES = [f"{name}.{kind}" for name in ("results", "comparisons") for kind in ("csv", "md", "tex")]
_DERIVED = [*_TABLES, "runs.csv", REPORT, _ERRORS]
_SAME_THING = ({"seeds", "seed"}, {"device", "gpu"}, {"models", "model"}, {"mitigations", "mitigation"})


def experiment(
    config: ConfigSource,
    *,
    out: str | os.PathLike[str] | None = None,
    data: Mapping[str, Any] | None = None,
    on_run: OnRun | None = None,
    **options: Any,
) -> Study:
    """Train a study's models on its data with each setting, mitigation and seed, and compare them.

    `config` is a file or its content, and `options` replace those at its top level. `data` keeps only the
    config's data of these names, each at its new place unless that is None. Runs that `out` already holds
    are not repeated. Without `out` nothing is kept.
    """
    plan, placement, tracking = read_study_config(config, data, options)
    if out is None:
        with TemporaryDirectory() as scratch:
            return replace(_carry_out(plan, placement, tracking, Path(scratch), on_run), directory=None)
    folder = Path(out).expanduser().resolve()
    with _holding(folder):
        study = _carry_out(plan, placement, tracking, folder, on_run)
        _write_tables(study, folder)
    return study


def read_study_config(
    config: ConfigSource, data: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Plan, Placement, Tracking]:
    if not isinstance(config, Mapping):
        config = {"title": Path(config).stem} | named_options(read_options(config), str(config))
    given, options = named_options(config, "The config"), named_options(options, "The options")
    require(data is None or isinstance(data, Mapping), "data must map names in the config to their places.")
    replaced = {name for names in _SAME_THING if names & options.keys() for name in names}
    given = {name: value for name, value in given.items() if name not in replaced} | options
    placement, tracking = Placement(**take(Placement, given)), Tracking(**take(Tracking, given))
    if placement.cluster:
        require_extra("ray", extra="ray", needed_by="--cluster")
    elsewhere = {*names_of(Placement), *names_of(Tracking)}
    plan = plan_of({name: value for name, value in given.items() if name not in elsewhere}, data)
    return plan, placement, tracking


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    if (folder / STUDY).exists():
        read_record(folder)
    else:
        require(
            not folder.exists()
            or (folder.is_dir() and all(entry.name[0] == "." for entry in folder.iterdir())),
            f"{folder} holds files that are no part of a study. Choose another --out.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is running the study in {folder}.") from error
    with held:
        yield


def _carry_out(
    plan: Plan, placement: Placement, tracking: Tracking, folder: Path, on_run: OnRun | None
) -> Study:
    agenda = Agenda(plan, folder / RUNS)
    require(agenda.names, f"No data of the study can be read. {agenda.entries[0].error}")
    record = Record(plan.title, plan.metrics, [recipe.variant for recipe in plan.recipes], agenda.entries)
    replace_text(folder / STUDY, record.to_json())
    for name in _DERIVED:  # of an earlier config, they would outlive an interruption
        (folder / name).unlink(missing_ok=True)
    total, missing = len(agenda.names), set(agenda.missing())
    entries, tell = {entry.run: entry for entry in agenda.entries}, on_run or (lambda *_: None)
    tags = record.tags()
    tell(total - len(missing), total, "")
    with mirroring(tracking) as mirror:

        def send(name: str) -> None:
            if name in tags:  # not a run that only feeds a post-processing
                mirror.send(agenda.folder / name, tags[name])

        def settle(name: str, failure: Failure | None) -> None:
            missing.remove(name)
            words = ""
            if failure is None:
                send(name)
            elif entry := entries.get(name):
                variant = record.variants[entry.variant]
                words = f"{variant.name} on {variant.data}, seed {entry.seed}, failed: {failure.message}"
            tell(total - len(missing), total, words)

        for name in agenda.names:
            if name not in missing:
                send(name)  # a tracker passes over a run that it has
        agenda.work(placement, settle)
    record = replace(record, entries=agenda.settled_entries())
    replace_text(folder / STUDY, record.to_json())
    if traces := [f"{name}\n{failure.trace}" for name, failure in agenda.errors.items() if failure.trace]:
        replace_text(folder / _ERRORS, "\n".join(traces))
    return open_study(folder)


def _write_tables(study: Study, folder: Path) -> None:
    for name, frame in (("results", study.table), ("comparisons", study.comparisons), ("runs", study.runs)):
        replace_file(
            folder / f"{name}.csv", partial(write_table, frame.drop(columns="variant", errors="ignore"))
        )
    for name, table, caption in (
        ("results", study_tables.results_table(study), study_tables.results_caption(study)),
        ("comparisons", study_tables.comparisons_table(study), study_tables.DIFFERENCES),
    ):
        replace_text(folder / f"{name}.md", markup.markdown(table, caption))
        replace_text(folder / f"{name}.tex", markup.latex(table, caption))
    replace_text(folder / REPORT, studies.study_page(study).html())
