"""The report of any result, and the comparison of several runs."""

import hashlib
import os
from pathlib import Path
from typing import Any

from gnnfair.analysis import scanning
from gnnfair.analysis.pages import REPORT, Out, page_file, save_page
from gnnfair.analysis.reopening import reopen
from gnnfair.analysis.samples import Names
from gnnfair.analysis.scored import column_names
from gnnfair.checked import option_name
from gnnfair.display import Reported
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness import Audit, ConditionalParity, Scan
from gnnfair.fairness.metrics import metric_names
from gnnfair.report.audits import audit_page
from gnnfair.report.comparisons import MAX_RUNS, comparison_page
from gnnfair.report.fronts import front_page
from gnnfair.report.page import Page
from gnnfair.report.repairs import repair_page
from gnnfair.report.runs import Results, run_page
from gnnfair.report.scans import scan_page
from gnnfair.report.strata import conditional_page
from gnnfair.report.studies import study_page
from gnnfair.runs.fronts import StoredFront
from gnnfair.runs.record import Run
from gnnfair.runs.repairs import Repair
from gnnfair.runs.studies import Study

_SUBGROUPS = 2


def make_report(*sources: Any, out: Out = None, scan: bool = True, metric: Names = ()) -> Page:
    """Return the report of one result or run directory, or the comparison of several runs.

    The options are the flags of `gnnfair report`. Without `out` nothing is written.
    """
    require(sources, "Name a run, or several to compare.")
    require(len(sources) <= MAX_RUNS, f"One page compares up to {MAX_RUNS} runs. For more, run a study.")
    metrics = [option_name(name) for name in column_names(metric)]
    unknown = [name for name in metrics if name not in metric_names()]
    require(not unknown, f"There is no metric {listing(unknown)}. Choose from: {listing(metric_names())}.")
    require(len(sources) > 1 or not metrics, "--metric is for comparing runs. A run's page has every metric.")
    places = [Path(one).expanduser() if isinstance(one, str | os.PathLike) else one for one in sources]
    for place in places:
        require(not isinstance(place, Path) or place.is_dir(), f"There is no run directory {place}.")
    file = page_file(out, of_run=_directory(places[0]) if len(places) == 1 else None)
    page = _of_one(places[0], scan) if len(places) == 1 else _of_several(places, metrics)
    if file:
        save_page(page, file)
    return page


def default_file(runs: list[Path]) -> Path:
    """The same runs get the same name, so a comparison never takes the place of another."""
    if len(runs) == 1:
        return runs[0] / REPORT
    places = b"\0".join(os.fsencode(run.expanduser().resolve()) for run in runs)
    return Path(f"comparison-{hashlib.sha256(places).hexdigest()[:8]}.html")


def page_of(result: Any) -> Page:
    """Return the page that a result shows in a notebook, which for a run is its own report.html."""
    match result:
        case Run():
            return run_page(Results.of(result))
        case Repair():
            return repair_page(result)
        case Audit():
            return audit_page(f"{len(result.groups):,} groups", {"group": result}, {})
        case StoredFront():
            return front_page(result)
        case Study():
            return study_page(result)
        case ConditionalParity():
            return conditional_page(result)
        case Scan():
            return scan_page(result)
    raise InputError(
        f"A report is of a run, repair, study, audit or scan, not of this {type(result).__name__}."
    )


def _of_one(source: Any, with_scan: bool) -> Page:
    opened = _opened(source)
    if not isinstance(opened, Results):
        return opened.report() if isinstance(opened, Reported) else page_of(opened)
    return run_page(opened, _scan(source) if with_scan else None)


def _scan(run: Run | Path) -> Scan | str:
    try:
        return scanning.scan(run, direction="both", top=_SUBGROUPS)
    except InputError as error:
        warn(f"This run cannot be scanned. {error}")
        return f"This run cannot be scanned. {error}"


def _of_several(sources: list[Any], metrics: list[str]) -> Page:
    folders = list(map(_directory, sources))
    known = [folder.resolve() for folder in folders if folder]
    require(len(set(known)) == len(known), "A run is named twice. Name each once.")
    short = [folder.resolve().name if folder else f"run {at}" for at, folder in enumerate(folders, 1)]
    runs = {}
    for source, folder, name in zip(sources, folders, short, strict=True):
        opened = _opened(source)
        require(isinstance(opened, Results | Repair), "Only runs and post-processed runs can be compared.")
        results = Results.of(opened) if isinstance(opened, Repair) else opened
        runs[name if short.count(name) == 1 or not folder else str(folder)] = results
    return comparison_page(runs, metrics)


def _opened(source: Any) -> Any:
    return (
        reopen(source)
        if isinstance(source, Path)
        else Results.of(source)
        if isinstance(source, Run)
        else source
    )


def _directory(source: Any) -> Path | None:
    return source if isinstance(source, Path) else getattr(source, "directory", None)
