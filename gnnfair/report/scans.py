"""A bias scan in sentences and a table."""

import math
from collections.abc import Iterator

from rich.console import Group, RenderableType

from gnnfair.errors import listing
from gnnfair.fairness import Finding, Scan
from gnnfair.fairness.estimates import RISK
from gnnfair.report.tables import amount, table, text


def scan_summary(found: Scan) -> Group:
    settings = found.settings
    what = f"Scanned {listing(found.features)} in" if settings["searched"] else "Scored one subgroup of"
    notes = [f"{what} {found.scanned_rows:,} rows, at penalty {settings['penalty']:g}."]
    if found.dropped_rows:
        notes.append(f"Rows left out for a missing value: {found.dropped_rows:,}.")
    if settings["recalibrated"]:
        notes.append("These are the test users, with scores recalibrated on the validation users.")
    parts: list[RenderableType] = [text(" ".join(notes) + "\n")]
    for rank, finding in enumerate(found.findings):
        parts += _finding(finding, rank, settings["replicates"], settings["searched"])
    return Group(*parts)


def _finding(finding: Finding, rank: int, replicates: int, searched: bool) -> Iterator[RenderableType]:
    of_class = "" if finding.of_class is None else f" for class {finding.of_class}"
    kind = f"{finding.direction}-predicted{of_class}"
    if not searched:
        yield text(f"Tested as {kind}: {finding.description}", "bold")
    elif finding.score <= 0:
        yield text(f"No subgroup is {kind} by more than its penalty. The figures are everyone's.", "bold")
    else:
        yield text(f"Most {kind}{' of the rest' * bool(rank)}: {finding.description}", "bold")
    numbers = {
        "rows": finding.rows,
        "observed": amount(finding.observed),
        "expected": amount(finding.expected),
        "odds factor": finding.odds_factor,
        "score": f"{finding.score:.4f}",
        "p": f"{finding.p_value:.3g}" if replicates else math.nan,
    }
    shown = {name: value for name, value in numbers.items() if value == value}  # not NaN
    yield table(list(shown), [list(shown.values())], words=())
    if not replicates:
        yield text("No outcomes were redrawn, so this may be chance.\n")
    else:
        verdict = "Chance is an unlikely cause" if finding.p_value <= RISK else "This may well be chance"
        yield text(f"{verdict}, by {replicates:,} redraws of the outcomes without bias.\n")
