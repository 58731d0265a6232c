"""Limits on an audit's gaps, for use in CI.

A gap that cannot be told fails, since the lack of a figure shows nothing. Groups of under ten people are in
no gap, so they neither fail a model nor pass it.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gnnfair.errors import InputError, listing, require
from gnnfair.fairness import Audit, ConditionalParity, Finding
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.fairness.inputs import FEWEST_PEOPLE
from gnnfair.fairness.metrics import CONDITIONAL, RATIO, WITHOUT_LABELS, parse_metric
from gnnfair.fairness.spellings import evident_positive
from gnnfair.runs.columns import column_names
from gnnfair.runs.predictions import Predictions

_ROUNDING = 1e-12  # 0.8 − 0.7 is not above 0.1
_UNBOUNDED = ("treatment", "overall", "calibration", "conditional")
_SMALL_PART = 3 * FEWEST_PEOPLE


@dataclass(frozen=True)
class Limit:
    metric: str
    bound: float

    def is_broken_by(self, gap: float) -> bool:
        return (self.bound - gap if self.metric == RATIO else gap - self.bound) > _ROUNDING

    def breach(self, gap: float) -> str:
        return f"is {gap:.4g}, {'below' if self.metric == RATIO else 'above'} {self.bound:g}"


def parse_limits(above: Any, below: Any, own_metrics: Collection[str]) -> list[Limit]:
    """Each side is METRIC=X, several of those, or a dict."""
    limits = []
    for side, given in (("above", above), ("below", below)):
        if isinstance(given, Mapping):
            given = [f"{metric}={bound}" for metric, bound in given.items()]
        limits += [_limit(text, side, own_metrics) for text in column_names(given)]
    return limits


def _limit(text: str, side: str, own_metrics: Collection[str]) -> Limit:
    name, _, number = text.partition("=")
    try:
        bound = float(number)
    except ValueError as error:
        raise InputError(f"--fail-{side} takes METRIC=NUMBER, not {text!r}.") from error
    metric = parse_metric(name.strip(), also=[CONDITIONAL, *own_metrics])
    require(
        (metric == RATIO) == (side == "below"),
        f"{RATIO} is fair at 1, and takes --fail-below. Every other metric takes --fail-above.",
    )
    largest = math.inf if metric in own_metrics or metric.startswith(_UNBOUNDED) else 1
    require(
        0 <= bound <= largest and math.isfinite(bound),
        f"{metric} cannot be {number}. Give the limit as a share, such as 0.1, and not in percent.",
    )
    return Limit(metric, bound)


def failures(
    limits: list[Limit],
    table: Predictions,
    audits: Mapping[str, Audit],
    conditional: Mapping[str, ConditionalParity],
    *,
    has_predictions: bool,
) -> Iterator[str]:
    """Yield a sentence for each way in which the audits of `table` miss the limits."""
    for attribute, sizes in table.absent_groups.items() if limits else ():
        if absent := {group: size for group, size in sizes.items() if size >= table.min_group_size}:
            yield (
                f"no audited row has {attribute} = {listing(map(name_of, absent), 5)}, which others have. To "
                f"leave such groups out, give --min-group-size {max(absent.values()) + 1}."
            )
    for limit in limits:
        _require_figure(limit, table, next(iter(audits.values())), bool(conditional), has_predictions)
        for attribute, result in audits.items():
            what = f"{limit.metric} of {attribute}"
            found = [f"{what} {why}" for why in _of_strata(limit, conditional.get(attribute))]
            if limit.metric != CONDITIONAL:
                found += [f"{what} {why}" for why in _of_audit(limit, result, result.small_groups)]
                found += [f"{what} {why}" for why in _of_parts(limit, result)]
            if not found and has_predictions and result.collapsed:
                found.append(
                    f"{what} says nothing, since nearly everyone gets one answer. "
                    "A model passes that way only if the labels (--label) are about as one-sided."
                )
            yield from found


def _of_audit(limit: Limit, result: Audit, excused: Collection[Hashable]) -> Iterator[str]:
    gap = result[limit.metric]
    lacking = [group for group, _ in gap.empty if group not in (*excused, *result.absent_groups)]
    if gap.reason:
        yield f"is undefined: {gap.reason}"
    elif gap.is_thin:
        yield f"cannot be told: no two groups have {FEWEST_PEOPLE} people to measure it on"
    elif limit.is_broken_by(gap.gap):
        yield limit.breach(gap.gap)
    elif lacking:
        yield f"is undefined for {listing(map(name_of, dict.fromkeys(lacking)), 5)}"


def _of_parts(limit: Limit, result: Audit) -> Iterator[str]:
    for name, part in result.by.items():
        gap = part[limit.metric]
        if part.counts.total(EVERY_CELL)[0].sum() >= _SMALL_PART or not (gap.reason or gap.is_thin):
            for why in _of_audit(limit, part, part.small_groups):
                yield f"where {result.by_name} = {name_of(name)} {why}"


def _of_strata(limit: Limit, result: ConditionalParity | None) -> Iterator[str]:
    """Strata whose gaps cancel hide nothing, from any limit on selection rates."""
    if result is None or limit.metric not in (CONDITIONAL, *WITHOUT_LABELS):
        return
    found = result.finding
    if limit.metric == CONDITIONAL and (math.isnan(result.gap) or not result.is_representative):
        yield f"is undefined: {result.reason}"
    elif found and limit.is_broken_by(gap := _as_limited(found, limit, result.direction.positive_is)):
        where = " and ".join(f"{name} = {name_of(value)}" for name, value in found.within.items())
        yield f"{f'where {where}' if where else 'within strata'} {limit.breach(gap)}"
    elif limit.metric == CONDITIONAL and limit.is_broken_by(result.largest_gap):
        yield limit.breach(result.largest_gap)


def _as_limited(found: Finding, limit: Limit, positive_is: PositiveIs) -> float:
    if limit.metric != RATIO:
        return found.gap
    favoured = [1 - rate if positive_is == "bad" else rate for rate in (found.value, found.against_value)]
    return min(favoured) / max(favoured)


def _require_figure(
    limit: Limit, table: Predictions, result: Audit, has_strata: bool, has_predictions: bool
) -> None:
    metric = limit.metric
    require(
        has_predictions or metric in (*WITHOUT_LABELS, CONDITIONAL),
        f"A limit on {metric} needs the model's output: --prediction or --score.",
    )
    require(
        has_strata if metric == CONDITIONAL else metric in result.gaps,
        f"A limit on {metric} needs {'--given' if metric == CONDITIONAL else '--label and --score'}.",
    )
    # The ratio of the unfavourable outcome can pass where that of the favourable one fails.
    if metric == RATIO and len(table.classes) == 2 and not (table.is_positive_named or table.positive_is):
        require(
            evident_positive(table.classes) == table.positive,
            f"A limit on {RATIO} needs to know which of {' and '.join(map(str, table.classes))} is "
            f"favourable. Name it with --positive-class, or say with --positive-is whether "
            f"{table.positive_class} is good or bad to get.",
        )
