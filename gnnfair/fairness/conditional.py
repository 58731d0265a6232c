"""Conditional demographic parity: the gap that is left among people who are alike in some factors."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.display import Reported
from gnnfair.errors import require
from gnnfair.fairness.association import cramers_v
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.clusters import Units, as_clusters
from gnnfair.fairness.columns import Column, combinations, json_name, name_of, position_of
from gnnfair.fairness.counts import tally
from gnnfair.fairness.estimates import RISK, Floats, critical_value, strict_proportion
from gnnfair.fairness.factors import as_factors
from gnnfair.fairness.findings import Finding, n_pairs
from gnnfair.fairness.gaps import Comparison, Direction, Gap, PositiveIs, json_values
from gnnfair.fairness.inputs import (
    FEWEST_PEOPLE,
    MissingGroups,
    Rows,
    as_weights,
    attribute_name,
    code_attributes,
    policy_for,
    require_aligned,
    require_whole,
    settle_groups,
)
from gnnfair.fairness.metrics import CONDITIONAL, FEWER_POSITIVES, simple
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
    """Within the strata, where the direction of harm is known."""
    finding: Finding | None
    """The gap over all strata, if it holds after the correction; or one stratum's, where they disagree."""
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
    small_groups: list[Hashable]
    """Those left out for having too few rows to fill any stratum. Their rows are among the dropped."""
    attribute: str
    reason: str | None = None
    """Why the gap or the explained fraction is undefined."""

    @property
    def largest_gap(self) -> float:
        """The size of the gap or, if it is larger, of the finding. Strata that cancel do not hide in it."""
        return max(abs(self.gap), self.finding.gap if self.finding else 0)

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
            "finding": self.finding and self.finding.to_dict(),
            "class": json_name(self.positive_class),
            **self.direction.to_dict(),
            "by_group": json_values(self.by_group),
            "proxies": json_values(self.proxies),
            "min_size": self.min_size,
            "skipped_strata": self.skipped_strata,
            "skipped_rows": self.skipped_rows,
            "dropped_rows": self.dropped_rows,
            "small_groups": list(map(json_name, self.small_groups)),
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
    cluster: Any = None,
    sample_weight: Any = None,
    weights_are_counts: bool = False,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    classes: Sequence[Hashable] = (),
    reference: Hashable = None,
    missing_groups: MissingGroups = "error",
    missing_values: Iterable[Hashable] = (),
    min_group_size: int = 1,
    n_audits: int = 1,
) -> ConditionalParity:
    """Compare the groups' rates of a positive outcome among people who are alike in some factors.

    Parameters
    ----------
    outcome : array-like
        The decisions, or the labels.
    sensitive : array-like or data frame
        Each row's group. The groups of several columns are their intersections.
    given : array-like or data frame
        The factors. Each combination of their values is a stratum.
    min_size : int, default 30
        A stratum counts if every group has this many rows in it.
    bins : int, optional
        The number of bins for numeric factors; 0 cuts none. By default one of over 20 values gets 10.
    reference : optional
        Of two groups, the one whose rate is subtracted. By default it is that with the lower rate overall.
    cluster, sample_weight, weights_are_counts, positive_class, positive_is, classes : optional
        As in `audit`.
    missing_groups, missing_values, min_group_size, n_audits : optional
        As in `audit`.

    Returns
    -------
    ConditionalParity
        The gap within strata, the gap without them, the share explained, and any finding.

    Examples
    --------
    >>> hired, sex = [1, 1, 0, 1, 0, 0] * 40, list("mmmfff") * 40
    >>> result = conditional_demographic_parity(hired, sensitive=sex, given=list("aababb") * 40)
    >>> round(result.unconditional_gap, 3), result.gap, result.explained_fraction
    (0.333, 0.0, 1.0)
    """
    require(all(x is not None for x in (outcome, sensitive, given)), "Give the outcome, groups and factors.")
    require_aligned(
        outcome=outcome, sensitive=sensitive, given=given, sample_weight=sample_weight, cluster=cluster
    )
    require_whole("min_size", min_size, 1)
    require_whole("n_audits", n_audits, 1)
    factors = as_factors(given, "given", bins)
    weights = as_weights(sample_weight, are_counts=weights_are_counts)
    described = [(f"The factor {name!r}", column) for name, column in factors.items()]
    repeats = weights if weights_are_counts else None
    attributes, policy = (
        code_attributes(sensitive, None, missing_values),
        policy_for(missing_groups, missing_values),
    )
    groups, columns, rows = settle_groups(attributes, described, policy, min_group_size, repeats)
    # A group that can fill no stratum would leave none for the others.
    is_large = np.bincount(groups.codes, rows(repeats)) >= max(min_size, FEWEST_PEOPLE)
    small_groups = [groups.levels[code] for code in np.flatnonzero(~is_large)] if is_large.sum() > 1 else []
    if small_groups:
        members = is_large[groups.codes]
        groups, *columns = (column.subset(members) for column in (groups, *columns))
        rows = Rows.of(rows.restored(members, False))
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
    if clusters := as_clusters(cluster):
        cells = cells.clustered(clusters.subset(rows.kept), codes, rows(weights))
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
    finding = None
    if kept.any():
        standardised = cells.standardised(kept)
        within, of_kept = (
            _signed(comparison.gap(simple(rate, FEWER_POSITIVES)), rate, both)
            for rate in (standardised, cells.pooled(kept))
        )
        # Noise alone keeps the highest of many groups above the lowest, so the share follows one pair.
        pair = groups.levels.index(overall.highest), groups.levels.index(overall.lowest)
        of_pair = _signed(within, standardised, pair)
        by_stratum = replace(cells.by_stratum(kept), classes=examples[kept].tolist())
        finding = _finding(comparison, standardised, by_stratum, RISK / n_audits)
    if finding:
        row: Any = finding.of_class
        where = {} if row is None else {name: one.levels[one.codes[row]] for name, one in factors.items()}
        finding = replace(finding, of_class=coded.positive_class, within=where, given=tuple(factors))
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
        worse_off=within.with_finding(finding).worse_off,
        finding=finding,
        by_group=within.by_group,
        strata=cells.table(kept, groups.levels, first).set_axis(_index(factors, examples)),
        proxies={name: cramers_v(column, groups) for name, column in factors.items()},
        joint_proxy=cramers_v(Column(stratum, list(examples)), groups),
        positive_class=coded.positive_class,
        direction=comparison.direction,
        min_size=int(min_size),
        dropped_rows=rows.dropped,
        small_groups=small_groups,
        attribute=attribute_name(attributes),
        reason=reason,
    )


def _finding(comparison: Comparison, standardised: Rate, by_stratum: Rate, risk: float) -> Finding | None:
    """The mean gets half of the risk, and the strata share the rest. A stratum's class is one of its rows."""
    found = []
    for rates in (standardised, by_stratum)[: min(len(by_stratum.classes), 2)]:
        metric = simple(rates, FEWER_POSITIVES).comparable()
        n_tests = max(int(n_pairs(~np.isnan(metric.forms[0][0].value)).sum()), 1)
        z = critical_value(risk / min(len(by_stratum.classes), 2) / (2 * n_tests))
        found.append(None if metric.is_thin else comparison.finding(CONDITIONAL, metric, z, {}))
    overall, in_one = found[0], found[-1]
    if overall is None or in_one is None or in_one is overall:
        return overall or in_one
    values = by_stratum.at(z, strict_proportion)
    first, second = (values[:, comparison.groups.index(group)] for group in (in_one.group, in_one.against))
    apart = first.minus(second)
    return in_one if (apart.low > 0).any() and (apart.high < 0).any() else overall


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
    clusters: "_Clustered | None" = None

    @classmethod
    def of(
        cls, codes: list[NDArray], shape: tuple[int, ...], weights: Floats | None, are_counts: bool
    ) -> "Cells":
        totals = tally(codes, shape, weights)
        if weights is None or are_counts:
            return cls(totals, None, totals.sum(axis=-1).astype(np.int64))
        rows = tally(codes[:2], shape[:2], (weights > 0).astype(float)).astype(np.int64)
        return cls(totals, tally(codes, shape, weights, squared=True), rows)

    def clustered(self, clusters: Column, codes: list[NDArray], weights: Floats | None) -> "Cells":
        stratum, group, is_hit = codes
        weights = np.ones(len(group)) if weights is None else weights
        return replace(self, clusters=_Clustered(clusters, stratum, group, is_hit, weights))

    def _rate(self, select: Any) -> Rate:
        misses, hits = np.moveaxis(select(self.totals), -1, 0)
        squares = None if self.squares is None else tuple(np.moveaxis(select(self.squares), -1, 0)[::-1])
        size = effective_size(hits, misses, squares)
        return Rate("selection_rate", [None], hits, hits + misses, size, "has no weight")

    def _limited(self, rate: Rate, strata: NDArray | slice, scale: Floats | float) -> Rate:
        """Allow for clusters in a rate that weighs the rows of these strata by `scale`."""
        if self.clusters is None:
            return rate
        scales = np.zeros(self.rows.shape)
        scales[strata] = scale
        return replace(rate, size=np.minimum(rate.size, self.clusters.size_by_group(scales)))

    def by_stratum(self, kept: NDArray) -> Rate:
        rate = self._rate(lambda sums: sums[kept])
        limit = np.inf if self.clusters is None else self.clusters.size_by_cell(self.rows.shape)[kept]
        return replace(rate, size=np.minimum(rate.size, limit))

    def pooled(self, strata: NDArray | slice) -> Rate:
        return self._limited(self._rate(lambda sums: sums[strata].sum(axis=0, keepdims=True)), strata, 1)

    def share_in(self, strata: NDArray) -> float:
        return float(min(sums[strata].sum() / sums.sum() for sums in (self.rows, self.totals)))

    def standardised(self, kept: NDArray) -> Rate:
        """Average each group's rates over one mix of strata."""
        cells = self._rate(lambda sums: sums[kept])
        mix = cells.total.sum(axis=1, keepdims=True) / cells.total.sum()
        # The mix is itself a sample, which matters where the gap differs between strata.
        apart = cells.value - cells.value.mean(axis=1, keepdims=True)
        of_mix = 2 * (mix * (apart - (mix * apart).sum(axis=0)) ** 2).sum(axis=0) / cells.size.sum()
        return self._limited(mixture(cells, mix, of_mix), kept, mix / cells.total)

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


@dataclass(frozen=True, eq=False)
class _Clustered:
    """The rows behind the cells, where they come in clusters."""

    clusters: Column
    stratum: NDArray
    group: NDArray
    is_hit: NDArray
    weights: Floats

    def size_by_group(self, scales: Floats) -> Floats:
        return self._size(self.group, scales.shape[1], self.weights * scales[self.stratum, self.group])

    def size_by_cell(self, shape: tuple[int, ...]) -> Floats:
        cells = np.ravel_multi_index((self.stratum, self.group), shape)
        return self._size(cells, math.prod(shape), self.weights).reshape(shape)

    def _size(self, codes: NDArray, n_levels: int, weights: Floats) -> Floats:
        units = Units.of(self.clusters, Column(codes, list(range(n_levels))))
        return units.effective_size(
            *(units.sums(weights * side)[None] for side in (self.is_hit, ~self.is_hit))
        )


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
