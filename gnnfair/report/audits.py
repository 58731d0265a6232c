"""An audit in sentences, tables and figures."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import chain, product

from rich.console import Group

from gnnfair.errors import listing
from gnnfair.fairness import Audit, ConditionalParity, Gap
from gnnfair.fairness.auditing import NEEDS_LABELS, UNKNOWN
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL
from gnnfair.fairness.inputs import FEWEST_PEOPLE, MISSING_LEVEL
from gnnfair.fairness.metrics import RATIO, RESTATEMENTS
from gnnfair.report import findings, group_plots, strata
from gnnfair.report.findings import collapse_warning, direction, gap_cells
from gnnfair.report.names import RATES, metric_title
from gnnfair.report.page import Block, Page, Section
from gnnfair.report.tables import MAX_ROWS, Printed, amount, interval, largest_rows, rest, table, text

_ROWS_ON_A_PAGE = 400  # where a long table scrolls
_AGAINST_REFERENCE = ("statistical_parity", RATIO, "equal_opportunity", "fpr_parity")


def audit_summary(
    title: str,
    audits: Mapping[str, Audit],
    conditional: Mapping[str, ConditionalParity],
    *,
    has_predictions: bool = True,
) -> Group:
    first = next(iter(audits.values()))
    parts: list[Printed] = [text(f"{title}.{positive_class(first.positive_class)}\n")]
    parts += collapse_warning(first.collapsed and has_predictions)
    parts += findings.of_audits(audits, conditional, has_predictions=has_predictions)
    parts.append(direction(first))
    for attribute, result in audits.items():
        parts += sections(f"By {attribute}", attribute, result)
        parts += _impact(attribute, result, MAX_ROWS)
        if attribute in conditional:
            parts += strata.tables(attribute, conditional[attribute])
    return Group(*parts)


def audit_page(
    title: str,
    audits: Mapping[str, Audit],
    conditional: Mapping[str, ConditionalParity],
    *,
    has_predictions: bool = True,
) -> Page:
    first = next(iter(audits.values()))
    no_model = "There are no predictions, so these are the gaps in the label itself."
    found = [
        *(collapse_warning(first.collapsed) if has_predictions else [text(no_model, "yellow")]),
        *findings.of_audits(audits, conditional, has_predictions=has_predictions),
        *findings.how_to_read(audits),
    ]
    parts = [
        *group_sections(audits),
        impact_section(audits),
        score_section(audits),
        strata.section(conditional),
    ]
    subtitle = f"{title}.{positive_class(first.positive_class)}"
    return Page(f"Fairness audit by {', '.join(audits)}", found, parts, subtitle=subtitle)


def impact_section(audits: Mapping[str, Audit]) -> Section:
    blocks: list[Block] = []
    for attribute, result in audits.items():
        blocks += _impact(attribute, result, None)
        blocks += group_plots.impact(attribute, result) if len(_outcomes(result)) == 1 else ()
    return Section("Impact ratios", blocks)


def group_sections(
    audits: Mapping[str, Audit], title: str = "Rates and gaps", *, draw_gaps: bool = True
) -> Iterator[Section]:
    for attribute, result in audits.items():
        gaps = group_plots.gaps(attribute, result) if draw_gaps else ()
        blocks = chain(
            group_plots.rates(attribute, result), gaps, _tables(attribute, result, _ROWS_ON_A_PAGE)
        )
        yield Section(f"{title} by {attribute}", blocks)


def score_section(audits: Mapping[str, Audit]) -> Section:
    return Section(
        "ROC and calibration", (one for pair in audits.items() for one in group_plots.scores(*pair))
    )


def positive_class(name: Hashable) -> str:
    return "" if name is None else f" The positive class is {name}."


def sections(heading: str, attribute: str, result: Audit) -> Iterator[Printed]:
    dropped = f" (rows left out: {result.dropped_rows:,})" if result.dropped_rows else ""
    yield text(heading + dropped, "bold")
    yield from _tables(attribute, result, MAX_ROWS)


def _tables(attribute: str, result: Audit, limit: int) -> Iterator[Printed]:
    yield from _groups(attribute, result, limit)
    gaps = {name: gap for name, gap in result.gaps.items() if gap.reason != NEEDS_LABELS}
    rows = ([metric_title(name), *gap_cells(gap), _ends(gap)] for name, gap in gaps.items())
    yield table(["", "gap", "95% interval", "finding", "highest vs lowest"], rows, words=(0, 3, 4))
    yield from _notes(result, gaps)
    yield text(f"{findings.STAR_NOTE}\n", "dim")
    if len(result.groups) > 2 or len(result.counts.classes) > 1 or result.by:
        yield from _findings(result, limit)
    yield from _against_reference({name: gaps[name] for name in _AGAINST_REFERENCE if name in gaps}, result)


def _notes(result: Audit, gaps: dict[str, Gap]) -> Iterator[Printed]:
    """Say why gaps are undefined, and which cells they leave out beyond whole groups."""
    notes: dict[str, list[str]] = {}
    whole_groups = {*result.small_groups, *result.absent_groups}
    for name, gap in gaps.items():
        said = [f"Undefined, as {gap.reason}"] if gap.reason else []
        if gap.is_thin and not gap.reason:
            said.append(f"Too few people for a finding (under {FEWEST_PEOPLE} behind a rate)")
        for cells, why in () if said else ((gap.empty, "no value"), (gap.small, "too few people")):
            names = [
                name_of(group) + f" in class {of_class}" * (of_class is not None and len(result.classes) > 2)
                for group, of_class in cells
                if group not in whole_groups
            ]
            said += [f"Without {listing(dict.fromkeys(names), 5)} ({why})"] * bool(names)
        for words in said:
            notes.setdefault(words, []).append(metric_title(name))
    for words, names in notes.items():
        yield text(f"{words}: {', '.join(names)}.")


def _findings(result: Audit, limit: int) -> Iterator[Printed]:
    """Of more than two groups or classes, a finding's pair need not be the one with the widest gap."""
    every = [one for one in result.findings if one.metric not in RESTATEMENTS]
    has_classes, parts = len(result.counts.classes) > 1, [str(result.by_name)] * bool(result.by)
    rows = (
        [
            *[" & ".join(map(name_of, one.within.values())) or "all"] * len(parts),
            metric_title(one.metric) + f", class {one.of_class}" * (has_classes and one.of_class is not None),
            *map(name_of, (one.group, one.against)),
            one.gap,
            interval(one.interval),
        ]
        for one in every[:limit]
    )
    if every:
        yield text("Findings, each with its own pair of groups", "bold")
        headers = [*parts, "", "group", "against", "gap", "corrected interval"]
        yield table(headers, rows, words=tuple(range(len(headers) - 2)))
        yield from rest(len(every), "findings", limit)


def _outcomes(result: Audit) -> list[Audit]:
    return [] if result.positive_class is None else result.for_each_outcome()


def _impact(attribute: str, result: Audit, limit: int | None) -> Iterator[Printed]:
    """An auditor's page must have every group, so it has no `limit`."""
    for whole in _outcomes(result):
        for part, one in [(None, whole), *whole.by.items()][:limit]:
            where = "" if one is whole else f", where {findings.who(result.by_name, part)}"
            yield text(f"Impact ratios by {attribute}{where}, for getting {one.favourable_outcome}", "bold")
            yield from _impact_table(attribute, one, limit or len(one.groups))
    if result.positive_class is not None:
        if limit and len(result.by) >= limit:
            yield text(f"The page has the tables of all {len(result.by):,} values of {result.by_name}.")
        yield text("An impact ratio is a group's rate over that of the most selected group.\n", "dim")


def _impact_table(attribute: str, result: Audit, limit: int) -> Iterator[Printed]:
    shown = largest_rows(result.impact, "count", limit)
    rows = [
        [
            name_of(group),
            *map(amount, (row["count"], row["selected"])),
            row["selection_rate"],
            row["impact_ratio"],
            interval((row["low"], row["high"])),
            _remark(row["below_four_fifths"], row["small"], row["count"]),
        ]
        for group, row in zip(shown.index, shown.to_dict("records"), strict=True)
    ]
    if not any(MISSING_LEVEL in name_of(group) for group in result.groups):
        rows.append([UNKNOWN, amount(result.unknown_rows), *[""] * 5])
    counted = "weight" if result.counts.squares else "rows" if result.counts.units else "people"
    headers = [attribute, counted, "selected", "rate", "impact ratio", "95% interval", ""]
    yield table(headers, rows, words=(0, 6))
    yield from rest(len(result.groups), "groups", limit)


def _remark(is_below: bool, is_small: bool, count: float) -> str:
    return "no row" if not count else "too few people" if is_small else "below four fifths" * is_below


def _groups(attribute: str, result: Audit, limit: int) -> Iterator[Printed]:
    frame, levels = largest_rows(result.by_group, "size", limit), list(result.by_group.index.names)
    rates = {name: header for name, header in RATES.items() if name in frame}
    yield table(
        [attribute, *levels[1:], "size", *rates.values()],
        (
            [*(name_of(row[level]) for level in levels), amount(row["size"]), *(row[name] for name in rates)]
            for row in frame.reset_index().to_dict("records")
        ),
    )
    yield from rest(len(result.by_group), "rows", limit)


def _ends(gap: Gap) -> str:
    if gap.reason:
        return ""
    of_class = f"class {gap.of_class}, " if gap.by_class else ""
    return of_class + " vs ".join(_behind(gap, group) for group in (gap.highest, gap.lowest))


def _behind(gap: Gap, group: Hashable) -> str:
    """Show a plain rate as its counts, and anything else as its value."""
    counts = gap.counts[group]
    if len(counts) != 1 or "auc" in counts:
        return f"{name_of(group)}: {gap.by_group[group]:.3f}"
    return f"{name_of(group)}: " + "/".join(map(amount, *counts.values()))


def _against_reference(gaps: dict[str, Gap], result: Audit) -> Iterator[Printed]:
    reference = result["statistical_parity"].reference
    if reference is None:
        return
    yield text(f"Against {name_of(reference)}", "bold")
    sizes = dict(zip(result.groups, result.counts.total(EVERY_CELL)[0], strict=True))
    groups = sorted(result["statistical_parity"].against_reference, key=lambda group: -sizes[group])
    rows = []
    for group, (name, gap) in product(groups[:MAX_ROWS], gaps.items()):
        contrast, of_class = gap.against_reference[group], f", class {gap.of_class}" if gap.by_class else ""
        rows.append(
            [name_of(group), metric_title(name) + of_class, contrast.value, interval(contrast.interval)]
        )
    yield table(["", "", "difference or ratio", "95% interval"], rows, words=(0, 1))
    yield from rest(len(groups), "groups")
