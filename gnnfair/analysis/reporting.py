"""The report of any result, and the comparison of several runs."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gnnfair.analysis import scanning
from gnnfair.analysis.pages import REPORT, page_place
from gnnfair.display import Reported
from gnnfair.errors import InputError, require, warn
from gnnfair.fairness import Audit, ConditionalParity, Scan
from gnnfair.fairness.metrics import parse_metric
from gnnfair.report.audits import audit_page
from gnnfair.report.comparisons import MAX_RUNS, comparison_page
from gnnfair.report.fronts import front_page
from gnnfair.report.page import Page
from gnnfair.report.repairs import repair_page
from gnnfair.report.runs import run_page
from gnnfair.report.scans import scan_page
from gnnfair.report.strata import conditional_page
from gnnfair.report.studies import study_page
from gnnfair.runs.columns import column_names
from gnnfair.runs.fronts import FRONT, StoredFront
from gnnfair.runs.graph_views import parity_given_degree, views_of
from gnnfair.runs.loading import load_run
from gnnfair.runs.repairs import Repair
from gnnfair.runs.run import Run
from gnnfair.runs.studies import STUDY, Study

_SUBGROUPS = 2
# A run's audit has spent the 5% risk of a false finding, so its page's other views take a small part more.
_BESIDE_THE_AUDIT = 20


def make_report(
    *sources: Any,
    out: str | os.PathLike[str] | None = None,
    scan: bool = True,
    metric: str | Sequence[str] = (),
) -> Page:
    """Make a run's report with a bias scan, or compare several runs.

    Parameters
    ----------
    sources
        Any one result or its directory; or several runs and repairs.
    out
        An .html file, or a folder for report.html. Only an earlier report is ever replaced.
    scan
        Scan one run's test users for the most mispredicted subgroups.
    metric
        The gaps that several runs are compared on. By default statistical parity, equal opportunity, and
        what any of them was post-processed for.

    Returns
    -------
    Page
        Its `findings`, its matplotlib `figures` by name, and its `html()`.

    Examples
    --------
    >>> import gnnfair
    >>> run = gnnfair.train("synthetic", model="dt")
    >>> gnnfair.make_report(run, gnnfair.postprocess(run)).title
    'A comparison of 2 runs'
    """
    require(sources, "Name a run, or several to compare.")
    require(len(sources) <= MAX_RUNS, f"One page compares up to {MAX_RUNS} runs. For more, run a study.")
    metrics = list(map(parse_metric, column_names(metric)))
    require(len(sources) > 1 or not metrics, "--metric is for comparing runs. A run's page has every metric.")
    places = [Path(one).expanduser() if isinstance(one, str | os.PathLike) else one for one in sources]
    for place in places:
        require(not isinstance(place, Path) or place.is_dir(), f"There is no run directory {place}.")
    with page_place(out, of_run=_directory(places[0]) if len(places) == 1 else None) as save:
        page = _of_one(_opened(places[0]), scan) if len(places) == 1 else _of_several(places, metrics)
        save(lambda: page)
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
        case Repair():
            return repair_page(result)
        case Run():
            return _run_page(result, None)
        case Audit():
            return audit_page(f"{len(result.groups):,} groups", {result.attribute: result}, {})
        case Study():
            return study_page(result)
        case StoredFront():
            return front_page(result)
        case ConditionalParity():
            return conditional_page(result)
        case Scan():
            return scan_page(result)
    raise InputError(
        f"A report is of a run, repair, study, audit or scan, not of this {type(result).__name__}."
    )


def write_page(run: Run, folder: Path) -> None:
    (folder / REPORT).write_text(page_of(run).html(), encoding="utf-8")


def _of_one(result: Any, with_scan: bool) -> Page:
    if with_scan and type(result) is Run:
        return _run_page(result, _scan(result))
    return result.report() if isinstance(result, Reported) else page_of(result)


def _run_page(run: Run, scan: Scan | str | None) -> Page:
    n_audits = _BESIDE_THE_AUDIT * len(run.test.sensitive)
    return run_page(run, views_of(run.test, n_audits=n_audits), parity_given_degree(run.test, n_audits), scan)


def _scan(run: Run) -> Scan | str:
    try:
        return scanning.scan(run, direction="both", top=_SUBGROUPS)
    except InputError as error:
        warn(words := f"This run cannot be scanned. {error}")
        return words


def _of_several(sources: list[Any], metrics: list[str]) -> Page:
    folders = list(map(_directory, sources))
    known = [folder.resolve() for folder in folders if folder]
    require(len(set(known)) == len(known), "A run is named twice. Name each once.")
    short = [folder.resolve().name if folder else f"run {at}" for at, folder in enumerate(folders, 1)]
    runs = {}
    for source, folder, name in zip(sources, folders, short, strict=True):
        opened = _opened(source)
        require(isinstance(opened, Run), "Only runs and post-processed runs can be compared.")
        runs[name if short.count(name) == 1 or not folder else str(folder)] = opened
    n_audits = sum(
        len(run.table.sensitive) for run in runs.values()
    )  # the page has one risk of a false finding
    return comparison_page(runs, {name: run.test.audits(n_audits) for name, run in runs.items()}, metrics)


def _opened(source: Any) -> Any:
    if not isinstance(source, Path):
        return source
    if (source / STUDY).is_file():
        from gnnfair.analysis.studies import open_study  # loads scipy

        return open_study(source)
    return StoredFront.read(source) if (source / FRONT).is_file() else load_run(source)


def _directory(source: Any) -> Path | None:
    return source if isinstance(source, Path) else getattr(source, "directory", None)
