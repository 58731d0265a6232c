"""Conditional demographic parity: the gap that is left among people who are alike in some factors."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.errors import require
from gnnfair.fairness.association import cramers_v
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.columns import Column, combinations, name_of, position_of
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import RISK, Floats, critical_value
from gnnfair.fairness.factors import as_factors
from gnnfair.fairness.gaps import Comparison, Direction, Gap, PositiveIs, json_name, json_values
from gnnfair.fairness.inputs import MissingGroups, as_weights, require_aligned, require_whole, settle_groups
from gnnfair.fairness.metrics import FEWER_POSITIVES, simple
from gnnfair.fairness.rates import Rate, effective_size, mixture, share

MIN_SIZE = 30
_LEAST_KEPT_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class ConditionalParity(Reported):
    """Of two groups, every gap is the first of `order` minus the second, so a reversal is negative."""

    gap: float
    """The gap within strata, weighted by their sizes; NaN if no stratum is large enough."""
    interval: tuple[float, float]
    unconditional_gap: float
    unconditional_interval: tuple[float, float]
    kept_gap: float
    """The unconditional gap among the rows of the kept strata."""
    kept_interval: tuple[float, float]
    kept_share: float
    """The share of the rows in those strata, or of the weight if that is less."""
    explained_fraction: float
    """1 − pair_gap / unconditional_gap; NaN if that gap may well be 0, or under half of the rows are kept."""
    order: tuple[Hashable, Hashable]
    """The two groups that `gap` lies between."""
    pair: tuple[Hashable, Hashable]
    """The two that `unconditional_gap` lies between."""
    pair_gap: float
    """The first of those minus the second, within strata. Of two groups it is `gap`."""
    pair_interval: tuple[float, float]
    worse_off: Hashable
    """Within the strata."""
    by_group: dict[Hashable, float]
    """The rate that each group would have if all had the same mix of the kept strata."""
    strata: pd.DataFrame = field(repr=False)
    """A row a stratum, skipped ones included: `rows`, `kept`, `weight`, `gap`, and each group's rate."""
    proxies: dict[Hashable, float]
    """Cramér's V of each factor with the group. Near 1, the factor explains discrimination away."""
    joint_proxy: float
    """The same for all the factors together."""
    positive_class: Hashable
    direction: Direction
    min_size: int
    dropped_rows: int
    reason: str | None = None
    """Why the gap or the explained fraction is undefined."""

    @property
    def is_representative(self) -> bool:
        """Whether the kept strata can speak for the whole table."""
        return self.kept_share >= _LEAST_KEPT_SHARE

    @property
    def is_reversed(self) -> bool:
        """Whether the one of `pair` that leads overall trails within strata, both beyond chance."""
        overall, within = self.unconditional_interval, self.pair_interval
        return overall[0] > 0 > within[1] or overall[1] < 0 < within[0]

    @property
    def skipped_strata(self) -> int:
        return int((~self.strata["kept"]).sum())

    @property
    def skipped_rows(self) -> int:
        return int(self.strata["rows"][~self.strata["kept"]].sum())

    def to_dict(self) -> dict[str, Any]:
        gaps = ("gap", "unconditional_gap", "kept_gap", "pair_gap")
        names = (*gaps, "kept_share", "explained_fraction", "joint_proxy")
        intervals = [name.replace("gap", "interval") for name in gaps]
        table = self.strata.astype(object).where(self.strata.notna(), None)
        factors = self.strata.index.to_frame().rename(columns=str).to_dict("records")
        return {
            **json_values({name: getattr(self, name) for name in names}),
            **{
                name: None if math.isnan(getattr(self, gap)) else list(getattr(self, name))
                for gap, name in zip(gaps, intervals, strict=True)
            },
            **({} if self.reason is None else {"reason": self.reason}),
            "order": [json_name(group) for group in self.order],
            "pair": [json_name(group) for group in self.pair],
            "is_reversed": self.is_reversed,
            "worse_off": json_name(self.worse_off),
            "class": json_name(self.positive_class),
            **self.direction.to_dict(),
            "by_group": json_values(self.by_group),
            "proxies": json_values(self.proxies),
            "min_size": self.min_size,
            "skipped_strata": self.skipped_strata,
            "skipped_rows": self.skipped_rows,
            "dropped_rows": self.dropped_rows,
            "strata": [
                {"stratum": {name: json_name(value) for name, value in stratum.items()}, **row}
                | ({"reason": "a group has no row here"} if row["gap"] is None else {})
                for stratum, row in zip(factors, table.to_dict("records"), strict=True)
            ],
        }


def conditional_demographic_parity(
    outcome: Any,
    *,
    sensitive: Any,
    given: Any,
    min_size: int = MIN_SIZE,
    bins: int | None = None,
    sample_weight: Any = None,
    weights_are_counts: bool = False,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    classes: Sequence[Hashable] = (),
    reference: Hashable = None,
    missing_groups: MissingGroups = "error",
    min_group_size: int = 1,
) -> ConditionalParity:
    """Compare the groups' rates of a positive `outcome` within strata of the factors `given`.

    A stratum counts if every group has `min_size` rows in it. A numeric factor of more than 20 values
    is cut into 10 bins, unless `bins` says otherwise. Of two groups the `reference` is subtracted, by
    default the one with the lower rate overall. The other options are those of `audit`.

    >>> hired, sex = [1, 1, 0, 1, 0, 0] * 40, list("mmmfff") * 40
    >>> result = conditional_demographic_parity(hired, sensitive=sex, given=list("aababb") * 40)
    >>> round(result.unconditional_gap, 3), result.gap, result.explained_fraction
    (0.333, 0.0, 1.0)
    """
    require(all(x is not None for x in (outcome, sensitive, given)), "Give the outcome, groups and factors.")
    require_aligned(outcome=outcome, sensitive=sensitive, given=given, sample_weight=sample_weight)
    require_whole("min_size", min_size, 1)
    factors = as_factors(given, "given", bins)
    weights = as_weights(sample_weight, are_counts=weights_are_counts)
    described = [(f"The factor {name!r}", column) for name, column in factors.items()]
    repeats = weights if weights_are_counts else None
    groups, columns, rows = settle_groups(sensitive, described, missing_groups, min_group_size, repeats)
    factors = dict(zip(factors, columns, strict=True))
    coded = Classes.of(None, outcome, positive_class, classes)
    require(
        coded.positive is not None,
        f"Conditional parity is of one class, and there are {len(coded.names)}. "
        "Name it with --positive-class (positive_class).",
    )
    stratum, examples = combinations(factors.values())
    codes = [stratum, groups.codes, rows(coded.predictions) == coded.positive]
    cells = Cells.of(codes, (len(examples), len(groups.levels), 2), rows(weights), weights_are_counts)
    kept = (cells.rows >= min_size).all(axis=1) & (cells.totals.sum(axis=-1) > 0).all(axis=1)

    comparison = Comparison(groups.levels, positive_is)
    pooled = cells.pooled(slice(None))
    overall = comparison.gap(simple(pooled, FEWER_POSITIVES))
    require(overall.reason is None, f"There is nothing to compare: {overall.reason}.")
    is_real = overall.interval[0] > 0
    first = _first_of_two(groups.levels, overall, reference)
    both = None if first is None else (first, 1 - first)
    overall = _signed(overall, pooled, both)
    within = of_kept = of_pair = Gap(reason=f"no stratum has {min_size:,} rows of every group")
    if kept.any():
        standardised = cells.standardised(kept)
        within, of_kept = (
            _signed(comparison.gap(simple(rate, FEWER_POSITIVES)), rate, both)
            for rate in (standardised, cells.pooled(kept))
        )
        # Noise alone keeps the highest of many groups above the lowest, so the share follows one pair.
        pair = groups.levels.index(overall.highest), groups.levels.index(overall.lowest)
        of_pair = _signed(within, standardised, pair)
    kept_share = cells.share_in(kept)
    reason = within.reason or _why_no_share(kept_share, is_real)
    ends = within if within.reason is None else overall
    return ConditionalParity(
        gap=within.gap,
        interval=within.interval,
        unconditional_gap=overall.gap,
        unconditional_interval=overall.interval,
        kept_gap=of_kept.gap,
        kept_interval=of_kept.interval,
        kept_share=kept_share,
        explained_fraction=math.nan if reason else 1 - of_pair.gap / overall.gap,
        order=(ends.highest, ends.lowest),
        pair=(overall.highest, overall.lowest),
        pair_gap=of_pair.gap,
        pair_interval=of_pair.interval,
        worse_off=within.worse_off,
        by_group=within.by_group,
        strata=cells.table(kept, groups.levels, first).set_axis(_index(factors, examples)),
        proxies={name: cramers_v(column, groups) for name, column in factors.items()},
        joint_proxy=cramers_v(Column(stratum, list(examples)), groups),
        positive_class=coded.positive_class,
        direction=comparison.direction,
        min_size=int(min_size),
        dropped_rows=rows.dropped,
        reason=reason,
    )


def _why_no_share(kept_share: float, is_real: bool) -> str | None:
    if kept_share < _LEAST_KEPT_SHARE:
        return f"the kept strata hold under half of the data ({math.floor(1000 * kept_share) / 1000:.1%})"
    return None if is_real else "there is no gap to explain: its interval reaches 0"


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums by [stratum, group, outcome]."""

    totals: NDArray
    squares: NDArray | None
    rows: NDArray
    """[stratum, group]"""

    @classmethod
    def of(
        cls, codes: list[NDArray], shape: tuple[int, ...], weights: Floats | None, are_counts: bool
    ) -> "Cells":
        totals = tally(codes, shape, weights)
        if weights is None or are_counts:
            return cls(totals, None, totals.sum(axis=-1).astype(np.int64))
        rows = tally(codes[:2], shape[:2], (weights > 0).astype(float)).astype(np.int64)
        return cls(totals, tally(codes, shape, weights, squared=True), rows)

    def _rate(self, select: Any) -> Rate:
        misses, hits = np.moveaxis(select(self.totals), -1, 0)
        squares = None if self.squares is None else tuple(np.moveaxis(select(self.squares), -1, 0)[::-1])
        return Rate(
            "rate", [None], hits, hits + misses, effective_size(hits, misses, squares), "has no weight"
        )

    def pooled(self, strata: NDArray | slice) -> Rate:
        return self._rate(lambda sums: sums[strata].sum(axis=0, keepdims=True))

    def share_in(self, strata: NDArray) -> float:
        return float(min(sums[strata].sum() / sums.sum() for sums in (self.rows, self.totals)))

    def standardised(self, kept: NDArray) -> Rate:
        """Average each group's rates over one mix of strata."""
        cells = self._rate(lambda sums: sums[kept])
        mix = cells.total.sum(axis=1, keepdims=True) / cells.total.sum()
        # The mix is itself a sample, which matters where the gap differs between strata.
        apart = cells.value - cells.value.mean(axis=1, keepdims=True)
        of_mix = 2 * (mix * (apart - (mix * apart).sum(axis=0)) ** 2).sum(axis=0) / cells.size.sum()
        return mixture(cells, mix, of_mix)

    def table(self, kept: NDArray, groups: list[Hashable], first: int | None) -> pd.DataFrame:
        totals = self.totals.sum(axis=-1)
        rates, sizes = share(self.totals[..., 1], totals), totals.sum(axis=1) * kept
        columns = {
            "rows": self.rows.sum(axis=1),
            "kept": kept,
            "weight": sizes / (sizes.sum() or 1),
            "gap": np.ptp(rates, axis=1) if first is None else rates[:, first] - rates[:, 1 - first],
        }
        for index, group in enumerate(map(name_of, groups)):
            columns |= {f"rows {group}": self.rows[:, index], f"rate {group}": rates[:, index]}
        return pd.DataFrame(columns)


def _first_of_two(groups: list[Hashable], overall: Gap, reference: Hashable) -> int | None:
    if reference is not None:
        require(len(groups) == 2, f"In conditional parity a reference needs two groups, not {len(groups)}.")
        return 1 - position_of(reference, groups, "reference group")
    return groups.index(overall.highest) if len(groups) == 2 else None


def _signed(gap: Gap, rate: Rate, pair: tuple[int, int] | None) -> Gap:
    if pair is None:
        return gap
    first, second = pair
    values, groups = rate.at(critical_value(RISK / 2))[0], list(gap.by_group)
    value, low, high = map(float, vars(values[first].minus(values[second])).values())
    return replace(gap, gap=value, interval=(low, high), highest=groups[first], lowest=groups[second])


def _index(factors: dict[Hashable, Column], examples: NDArray) -> pd.Index:
    levels = [pd.Index(column.levels, tupleize_cols=False) for column in factors.values()]
    index = pd.MultiIndex(
        levels, [column.codes[examples] for column in factors.values()], names=list(factors)
    )
    return index if len(factors) > 1 else index.get_level_values(0)
