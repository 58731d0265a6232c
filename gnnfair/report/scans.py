"""A bias scan in sentences, tables and a figure."""

import math
from collections.abc import Iterator
from functools import partial

from rich.console import Group

from gnnfair.errors import listing
from gnnfair.fairness import Scan, Subgroup
from gnnfair.fairness.estimates import RISK
from gnnfair.report import charts
from gnnfair.report.page import Page, Plot, Section
from gnnfair.report.tables import Printed, Sentence, amount, finding, table, text


def scan_summary(found: Scan) -> Group:
    return Group(*[text(found.source)] * bool(found.source), *_tables(found))


def scan_page(found: Scan) -> Page:
    return Page("Bias scan", scan_findings(found), [scan_section(found)], subtitle=found.source)


def scan_section(found: Scan) -> Section:
    what, *others = _tables(found)
    shown = found.findings
    series = [
        charts.Series(name, [getattr(one, name) / one.rows for one in shown])
        for name in ("expected", "observed")
    ]
    names = [f"{rank}: {one.direction}-predicted" for rank, one in enumerate(shown, 1)]
    draw = partial(charts.rows, names, series, "mean outcome", stacked=False)
    caption = "What the scores expect in each subgroup below, and what was observed."
    return Section("Scan findings", [what, Plot("scan", draw, caption), *others])


def scan_findings(found: Scan) -> Iterator[Sentence]:
    """Of the further subgroups, only those that chance does not explain are findings."""
    searched = found.settings["searched"]
    for one in (found, *(one for one in found.further if not one.p_value > RISK)):
        kind, where = _kind(one), f"whose {one.description}{',' * bool(one.overlap)}"
        if not one.subgroup:
            where = "outside the earlier subgroups" if one.overlap else "as a whole"
        counts = (
            f"{one.rows:,} rows, with {amount(one.observed)} observed and {amount(one.expected)} expected"
        )
        chance = f"p = {one.p_value:.3g}"
        if one.score <= 0 and searched:
            yield finding("The scan finds no subgroup that is mispredicted by more than its penalty.")
        elif one.p_value <= RISK:
            sure = f"Chance is an unlikely cause ({chance}{', allowing for the search' * searched})."
            yield finding(f"People {where} are {kind}.", f"They are {counts}. {sure}")
        elif math.isnan(one.p_value):
            lead = f"People {where} {'may be' if searched else 'were scored as'} {kind}."
            yield finding(lead, f"They are {counts}. No outcomes were redrawn, so this may be chance.")
        elif searched:
            yield finding(
                "The scan finds no clearly mispredicted subgroup.",
                f"The most {kind} are people {where.rstrip(',')}: {counts}. "
                f"This may well be chance ({chance}).",
            )
        else:
            lead = f"People {where} are not clearly {kind}."
            yield finding(lead, f"They are {counts} ({chance}).")


def _kind(one: Subgroup) -> str:
    return f"{one.direction}-predicted" + ("" if one.of_class is None else f" for class {one.of_class}")


def _tables(found: Scan) -> Iterator[Printed]:
    settings = found.settings
    what = f"Scanned {listing(found.features)} in" if settings["searched"] else "Scored one subgroup of"
    notes = [f"{what} {found.scanned_rows:,} rows, at penalty {settings['penalty']:g}."]
    if found.dropped_rows:
        notes.append(f"Rows left out for a missing value: {found.dropped_rows:,}.")
    if settings["recalibrated"]:
        notes.append("These are the test users, with scores recalibrated on held-out users.")
    yield text(" ".join(notes) + "\n")
    for rank, one in enumerate(found.findings):
        yield from _finding(one, rank, settings["replicates"], settings["searched"])


def _finding(one: Subgroup, rank: int, replicates: int, searched: bool) -> Iterator[Printed]:
    kind = _kind(one)
    if not searched:
        yield text(f"Tested as {kind}: {one.description}", "bold")
    elif one.score <= 0:
        yield text(f"No subgroup is {kind} by more than its penalty. The figures are everyone's.", "bold")
    else:
        yield text(f"Most {kind}{' of the rest' * bool(rank)}: {one.description}", "bold")
    numbers = {
        "rows": one.rows,
        "observed": amount(one.observed),
        "expected": amount(one.expected),
        "odds factor": one.odds_factor,
        "score": f"{one.score:.4f}",
        "p": f"{one.p_value:.3g}" if replicates else math.nan,
    }
    shown = {name: value for name, value in numbers.items() if value == value}  # not NaN
    yield table(list(shown), [list(shown.values())], words=())
    if not replicates:
        yield text("No outcomes were redrawn, so this may be chance.\n")
    else:
        verdict = "Chance is an unlikely cause" if one.p_value <= RISK else "This may well be chance"
        yield text(f"{verdict}, by {replicates:,} redraws of the outcomes without bias.\n")
