"""`gnnfair audit`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gnnfair.analysis.options import AuditOptions
from gnnfair.cli.flags import Switch
from gnnfair.cli.output import print_error

GATE_FAILED = 1


def audit(
    source: Path,
    /,
    *,
    options: Annotated[AuditOptions, Parameter(name="*", negative=())] = AuditOptions(),
    json: Switch = False,
) -> None:
    """Measure the gaps between groups, on a run or on any table of predictions.

    Parameters
    ----------
    source
        A run's directory, whose test users are audited, or a file.
    json
        Print attribute, metric, gap and interval as JSON, in place of the tables.
    """
    from gnnfair.analysis.auditing import run_audit
    from gnnfair.cli.results import print_json, print_saved_report, print_summary

    result = run_audit(source, options)
    if json:
        print_json(result.to_dict())
        if any(one.collapsed for one in result.by_attribute.values()):
            print_error("note: The model has collapsed: it gives nearly everyone one answer.")
    else:
        from gnnfair.report import audits, degrees

        summary = audits.audit_summary(
            result.title, result.by_attribute, result.conditional, has_predictions=result.has_predictions
        )
        print_summary(summary, *degrees.tables(result.views))
    if options.csv:
        print_error(f"Saved the table in {options.csv}")
    print_saved_report(options.out)
    for failure in result.failures:
        print_error(f"failed: {failure}")
    if result.failures:
        sys.exit(GATE_FAILED)
