"""`gnnfair apply`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gnnfair.analysis.options import ApplyOptions
from gnnfair.cli.flags import Switch
from gnnfair.cli.output import print_error
from gnnfair.errors import require


def apply(
    rule: Path,
    table: Path,
    /,
    *,
    options: Annotated[ApplyOptions, Parameter(name="*")] = ApplyOptions(),
    json: Switch = False,
) -> None:
    """Decide new rows with a rule from postprocess.

    Parameters
    ----------
    rule
        A rule.json, or its directory.
    table
        A file with the same model's scores, and the groups.
    json
        Print the file's name and number of rows as JSON.
    """
    require(options.out, "Name the file to write with --out.")
    from gnnfair.analysis import applying
    from gnnfair.cli.results import print_json

    decided = applying.apply(rule, table, **vars(options))
    if json:
        print_json({"out": str(options.out), "rows": len(decided)})
    print_error(f"Wrote {len(decided):,} rows to {options.out}")
