"""`gnnfair postprocess`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gnnfair.analysis.options import PostprocessOptions
from gnnfair.cli.flags import Switch
from gnnfair.cli.output import print_error
from gnnfair.errors import require


def postprocess(
    source: Path,
    /,
    *,
    options: Annotated[PostprocessOptions, Parameter(name="*", negative=())] = PostprocessOptions(),
    json: Switch = False,
) -> None:
    """Close a gap by fitting a decision rule to a run's scores, or to any table of them.

    Parameters
    ----------
    source
        A run's directory, or a file. The rule is fitted on its validation rows and judged on its test rows.
    json
        Print metrics.json in place of the tables.
    """
    require(options.out, "Name the directory to write with --out.")
    from gnnfair.analysis import postprocessing
    from gnnfair.cli.results import print_json, print_summary, waiting

    with waiting("fitting"):
        repair = postprocessing.postprocess(source, **vars(options))
    if json:
        print_json(repair.metrics)
    else:
        from gnnfair.report.repairs import repair_summary

        print_summary(repair_summary(repair))
    print_error(f"Saved the rule, the decisions and the report in {options.out}")
