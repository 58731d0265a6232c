"""`gnnfair scan`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gnnfair.analysis.options import ScanOptions
from gnnfair.cli.flags import Switch


def scan(
    source: Path,
    /,
    *,
    options: Annotated[ScanOptions, Parameter(name="*")] = ScanOptions(),
    json: Switch = False,
) -> None:
    """Find the subgroup that a model over- or under-predicts most.

    Parameters
    ----------
    source
        A run's directory, whose test users are scanned, or a file.
    json
        Print the result as JSON.
    """
    from gnnfair.analysis import scanning
    from gnnfair.cli.results import print_json, print_saved_report, print_summary, waiting

    with waiting("scanning (the first scan also compiles its kernel)"):
        found = scanning.scan(source, **vars(options))
    if json:
        print_json(found.to_dict())
    else:
        from gnnfair.report.scans import scan_summary

        print_summary(scan_summary(found))
    print_saved_report(options.out)
