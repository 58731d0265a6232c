"""Conditional parity: the gap among people who are alike in some factors."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gnnfair.errors import listing
from gnnfair.fairness import ConditionalParity
from gnnfair.fairness.columns import name_of
from gnnfair.report import charts, findings
from gnnfair.report.charts import Series
from gnnfair.report.group_plots import legend_name
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.tables import Printed, interval, largest_rows, rest, table, text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STRONG_PROXY = 0.3
_STRATA_DRAWN = 15


def conditional_page(result: ConditionalParity) -> Page:
    found = [
        *findings.of_audits({}, {result.attribute: result}),
        text(findings.direction(result).plain, "dim"),
    ]
    return Page("Conditional demographic parity", found, [section({result.attribute: result})])


def section(conditional: Mapping[str, ConditionalParity], *, with_plots: bool = True) -> Section:
    blocks: list[Block] = []
    for attribute, result in conditional.items():
        heading, *others = tables(attribute, result)
        blocks += [heading, *(_plots(attribute, result) if with_plots else ()), *others]
    return Section("Conditional strata", blocks)


def _plots(attribute: str, result: ConditionalParity) -> Iterator[Plot]:
    if not result.strata["kept"].any():
        return
    first, second = (findings.who(attribute, group) for group in result.pair)
    values, low, high = np.transpose(
        [(result.unconditional_gap, *result.unconditional_interval), (result.pair_gap, *result.pair_interval)]
    )
    series = [Series("", values, low, high)]
    yield Plot(
        f"conditional_{attribute}",
        partial(charts.rows, ["unconditional", "within strata"], series, "gap in selection rate", line=0),
        f"The rate of {first} minus that of {second}, with 95% intervals.",
    )
    which = (
        "the largest strata" if result.strata["kept"].sum() > _STRATA_DRAWN else "each stratum that counts"
    )
    caption = f"The selection rates of those groups in {which}."
    yield Plot(f"strata_{attribute}", partial(_by_stratum, attribute, result), caption)


def _by_stratum(attribute: str, result: ConditionalParity) -> "Figure":
    shown = largest_rows(result.strata[result.strata["kept"]], "rows", _STRATA_DRAWN)
    series = [
        Series(legend_name(attribute, group), shown[f"rate {name_of(group)}"])
        for group in result.by_group
        if group in result.pair
    ]
    return charts.rows(list(map(name_of, shown.index)), series, "selection rate", stacked=False)


def tables(attribute: str, result: ConditionalParity) -> Iterator[Printed]:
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
    if result.is_reversed and result.finding:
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
    if result.small_groups:
        yield text(
            f"Left out, for being too small to fill a stratum: {listing(map(name_of, result.small_groups))}."
        )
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
