"""An audit in sentences, tables and figures."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import chain, product

from rich.console import Group

from gnnfair.fairness import Audit, ConditionalParity, Gap
from gnnfair.fairness.auditing import NEEDS_LABELS
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL
from gnnfair.fairness.metrics import RATIO
from gnnfair.report import findings, group_plots, strata
from gnnfair.report.findings import collapse_warning, direction, gap_cells
from gnnfair.report.names import RATES, metric_title
from gnnfair.report.page import Page, Section
from gnnfair.report.tables import MAX_ROWS, Printed, amount, interval, largest_rows, rest, table, text

_ROWS_ON_A_PAGE = 400  # where a long table scrolls
_AGAINST_REFERENCE = ("statistical_parity", RATIO, "equal_opportunity", "fpr_parity")


def audit_summary(
    title: str, audits: Mapping[str, Audit], conditional: Mapping[str, ConditionalParity]
) -> Group:
    first = next(iter(audits.values()))
    parts: list[Printed] = [text(f"{title}.{positive_class(first.positive_class)}"), direction(first)]
    parts += collapse_warning(first.collapsed)
    for attribute, result in audits.items():
        parts += sections(f"By {attribute}", attribute, result)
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
        *findings.of_audits(audits, has_predictions=has_predictions),
        *(findings.of_conditional(*pair) for pair in conditional.items()),
        *findings.how_to_read(audits),
    ]
    parts = [*group_sections(audits), score_section(audits), strata.section(conditional)]
    subtitle = f"{title}.{positive_class(first.positive_class)}"
    return Page(f"Fairness audit by {', '.join(audits)}", found, parts, subtitle=subtitle)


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
    yield table(["", "gap", "95% interval", "worse off", "highest vs lowest"], rows, words=(0, 3, 4))
    reasons: dict[str, list[str]] = {}
    for name, gap in gaps.items():
        if gap.reason:
            reasons.setdefault(gap.reason, []).append(metric_title(name))
    for reason, names in reasons.items():
        yield text(f"Undefined, as {reason}: {', '.join(names)}.")
    yield text("A * marks an interval that leaves out parity: 0, or 1 for disparate impact.\n", "dim")
    yield from _against_reference({name: gaps[name] for name in _AGAINST_REFERENCE if name in gaps}, result)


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
    (name, (hits, total)), *others = gap.counts[group].items()
    is_plain = not others and name != "auc"
    return f"{name_of(group)}: " + (
        f"{amount(hits)}/{amount(total)}" if is_plain else f"{gap.by_group[group]:.3f}"
    )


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
