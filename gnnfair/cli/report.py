"""`gnnfair report`."""

from pathlib import Path

from gnnfair.analysis.pages import file_named
from gnnfair.cli.flags import Switch
from gnnfair.cli.output import print_error
from gnnfair.cli.results import print_json, print_summary, waiting


def report(
    *runs: Path,
    out: Path | None = None,
    scan: bool = True,
    metric: tuple[str, ...] = (),
    json: Switch = False,
) -> None:
    """Write a run's report with a bias scan, or compare several runs.

    Parameters
    ----------
    runs
        Run directories, from train or postprocess, or one study's or front's.
    out
        An .html file, or a folder for report.html. By default one run's own report.html, and for several
        a new comparison-HASH.html here. Only an earlier report is ever replaced.
    scan
        Scan one run's test users for the most mispredicted subgroups.
    metric
        The gaps that several runs are compared on. By default statistical parity, equal opportunity, and
        what any of them was post-processed for.
    json
        Print the file's name and the findings as JSON.
    """
    from gnnfair.analysis import reporting

    file = file_named(out or reporting.default_file(list(runs)))
    with waiting("writing the report"):
        page = reporting.make_report(*runs, out=out or file, scan=scan, metric=metric)
    if json:
        found = [sentence.plain.strip() for sentence in page.findings]
        print_json({"file": str(file), "title": page.title, "findings": found})
    else:
        from gnnfair.report.tables import text

        print_summary(text(page.title, "bold"), *page.findings)
    print_error(f"Saved the report in {file}")
