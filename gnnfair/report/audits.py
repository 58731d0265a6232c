"""An audit, and conditional parity, in sentences and tables."""

import math
from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from typing import Any

from rich.console import Group, RenderableType

from gnnfair.fairness import Audit, ConditionalParity, Gap
from gnnfair.fairness.auditing import NEEDS_LABELS
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL
from gnnfair.fairness.metrics import RATIO
from gnnfair.report.tables import MAX_ROWS, amount, interval, rest, table, text

_RATES = {
    "base_rate": "base rate",
    "selection_rate": "selected",
    "tpr": "TPR",
    "fpr": "FPR",
    "precision": "precision",
    "accuracy": "accuracy",
    "auc": "AUC",
}
_AGAINST_REFERENCE = ("statistical_parity", RATIO, "equal_opportunity", "fpr_parity")
_STRONG_PROXY = 0.3


def audit_summary(
    title: str, audits: Mapping[str, Audit], conditional: Mapping[str, ConditionalParity]
) -> Group:
    first = next(iter(audits.values()))
    positive = "" if first.positive_class is None else f" The positive class is {first.positive_class}."
    parts: list[RenderableType] = [text(f"{title}.{positive}"), direction(first)]
    parts += collapse_warning(first.collapsed)
    for attribute, result in audits.items():
        parts += sections(f"By {attribute}", attribute, result)
        if attribute in conditional:
            parts += _conditional(attribute, conditional[attribute])
    return Group(*parts)


def direction(result: Audit) -> RenderableType:
    """Say what "worse off" and disparate impact rest on."""
    name = result.positive_class
    if name is None:
        words = "No class is taken as good or bad to get. To say so, give --positive-class and --positive-is."
    elif result.direction.is_assumed:
        words = f"This assumes that {name} is good to get. If it is bad, give --positive-is bad."
    elif result.direction.positive_is == "bad":
        words = f"It is bad to get {name}, so disparate impact compares the shares that do not."
    else:
        words = f"It is good to get {name}."
    return text(f"{words}\n")


def collapse_warning(collapsed: bool) -> Iterator[RenderableType]:
    if collapsed:
        words = "The model has collapsed: it gives nearly everyone one answer."
        yield text(f"{words} Small gaps do not make it fair.\n", "bold red")


def sections(heading: str, attribute: str, result: Audit) -> Iterator[RenderableType]:
    dropped = f" (rows left out: {result.dropped_rows:,})" if result.dropped_rows else ""
    yield text(heading + dropped, "bold")
    yield from _groups(attribute, result)
    gaps = {name: gap for name, gap in result.gaps.items() if gap.reason != NEEDS_LABELS}
    rows = ([metric_title(name), gap.gap, interval(gap.interval), *_who(gap)] for name, gap in gaps.items())
    yield table(["", "gap", "95% interval", "worse off", "highest vs lowest"], rows, words=(0, 3, 4))
    reasons: dict[str, list[str]] = {}
    for name, gap in gaps.items():
        if gap.reason:
            reasons.setdefault(gap.reason, []).append(metric_title(name))
    for reason, names in reasons.items():
        yield text(f"Undefined, as {reason}: {', '.join(names)}.")
    yield text("* The interval leaves out parity, which is 0, or 1 for disparate impact.\n", "dim")
    yield from _against_reference({name: gaps[name] for name in _AGAINST_REFERENCE if name in gaps}, result)


def metric_title(metric: str) -> str:
    return " ".join(word.upper() if word in ("fpr", "fnr", "auc") else word for word in metric.split("_"))


def largest_rows(frame: Any, size: str) -> Any:
    return frame if len(frame) <= MAX_ROWS else frame.nlargest(MAX_ROWS, size)


def _groups(attribute: str, result: Audit) -> Iterator[RenderableType]:
    frame, levels = largest_rows(result.by_group, "size"), list(result.by_group.index.names)
    rates = {name: header for name, header in _RATES.items() if name in frame}
    yield table(
        [attribute, *levels[1:], "size", *rates.values()],
        (
            [*(name_of(row[level]) for level in levels), amount(row["size"]), *(row[name] for name in rates)]
            for row in frame.reset_index().to_dict("records")
        ),
    )
    yield from rest(len(result.by_group), "rows")


def _who(gap: Gap) -> list[str]:
    if gap.reason:
        return ["", ""]
    parity = 1 if gap.is_ratio else 0
    mark = "" if gap.interval[0] <= parity <= gap.interval[1] else " *"
    of_class = f"class {gap.of_class}, " if gap.by_class else ""
    ends = " vs ".join(_behind(gap, group) for group in (gap.highest, gap.lowest))
    return [(("" if gap.worse_off is None else name_of(gap.worse_off)) + mark).strip(), of_class + ends]


def _behind(gap: Gap, group: Hashable) -> str:
    """Show a plain rate as its counts, and anything else as its value."""
    (name, (hits, total)), *others = gap.counts[group].items()
    is_plain = not others and name != "auc"
    return f"{name_of(group)}: " + (
        f"{amount(hits)}/{amount(total)}" if is_plain else f"{gap.by_group[group]:.3f}"
    )


def _against_reference(gaps: dict[str, Gap], result: Audit) -> Iterator[RenderableType]:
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


def _conditional(attribute: str, result: ConditionalParity) -> Iterator[RenderableType]:
    factors, strata = " & ".join(map(str, result.proxies)), result.strata
    is_signed = sum(name.startswith("rate ") for name in strata) == 2
    order = " minus ".join(map(name_of, result.order)) if is_signed else "highest minus lowest group"
    yield text(f"By {attribute}, given {factors} (selection rate, {order})", "bold")
    pair = list(map(name_of, result.pair))
    gaps = {"unconditional": (result.unconditional_gap, result.unconditional_interval)}
    if result.skipped_strata:
        gaps["unconditional, kept rows"] = result.kept_gap, result.kept_interval
    gaps["within strata"] = result.gap, result.interval
    if not is_signed:
        gaps[f"within strata, {' minus '.join(pair)}"] = result.pair_gap, result.pair_interval
    yield table(
        ["", "gap", "95% interval"],
        (
            [name, gap if math.isnan(gap) else f"{gap:+.4f}", interval(ends)]
            for name, (gap, ends) in gaps.items()
        ),
    )
    if result.reason:
        yield text(f"The share explained is undefined, as {result.reason}.")
    else:
        whose = "" if is_signed else f" of the gap between {' and '.join(pair)}, the extremes overall"
        yield text(f"The share explained is {result.explained_fraction:.1%}{whose}.")
    if result.is_reversed:
        leader, other = pair if result.unconditional_gap > 0 else pair[::-1]
        yield text(
            f"The order is reversed: {leader} is above {other} overall, and below within strata.", "yellow"
        )
    if result.skipped_strata:
        yield text(
            f"Skipped for having under {result.min_size:,} rows of a group: {result.skipped_strata:,} of "
            f"{len(strata):,} strata, with {result.skipped_rows:,} of {strata['rows'].sum():,} rows."
        )
    if not result.is_representative:
        yield text("Fewer factors, fewer --bins or a lower --min-size would keep more.")
    if result.dropped_rows:
        yield text(f"Rows left out: {result.dropped_rows:,}.")
    proxies = result.proxies | ({"all together": result.joint_proxy} if len(result.proxies) > 1 else {})
    strengths = ", ".join(f"{name} {value:.2f}" for name, value in proxies.items())
    yield text(f"How strongly each factor predicts {attribute} (Cramér's V, 0 to 1): {strengths}.")
    if max(proxies.values()) >= _STRONG_PROXY:
        yield text("A factor that stands in for the group explains discrimination away.", "yellow")
    rates = [name for name in strata if name.startswith("rate ")] if is_signed else []
    shown = largest_rows(strata, "rows")
    yield table(
        [factors, "rows", *rates, "gap", ""],
        (
            [
                name_of(stratum),
                *(row[name] for name in ("rows", *rates, "gap")),
                "" if row["kept"] else "skipped",
            ]
            for stratum, row in zip(shown.index, shown.to_dict("records"), strict=True)
        ),
    )
    yield from rest(len(strata), "strata")
