"""The entry point: features, outcomes and scores to the most biased subgroups."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from gnnfair.errors import listing, require, warn
from gnnfair.fairness.columns import Column, columns_of, name_of, position_of
from gnnfair.fairness.factors import Bins, as_factor, as_factors, is_range
from gnnfair.fairness.inputs import (
    MISSING_LEVEL,
    MissingGroups,
    Rows,
    require_aligned,
    require_choice,
    require_few,
    require_whole,
    settle_missing,
)
from gnnfair.fairness.scan import outcomes
from gnnfair.fairness.scan.findings import Scan, Subgroup
from gnnfair.fairness.scan.likelihoods import Likelihood
from gnnfair.fairness.scan.search import Fit, Search
from gnnfair.fairness.scan.significance import p_value, redraws
from gnnfair.fairness.scan.space import Space
from gnnfair.fairness.spellings import Spellings

Direction = Literal["over", "under", "both"]
Scoring = Literal["bernoulli", "poisson", "gaussian", "berk_jones"]
PENALTY, RESTARTS, REPLICATES = 0.5, 10, 999
ASCENTS_A_RESTART = 5
MAX_VALUES, MAX_RESTARTS, MAX_REPLICATES = 50_000, 2_000, 1_000_000
_MAX_START_VALUES = 100_000_000
_SIGNS = {"over": [-1], "under": [1], "both": [-1, 1]}
Found = tuple[Search, Fit, float]  # with its p-value


def bias_scan(
    features: Any,
    y_true: Any,
    y_score: Any,
    *,
    direction: Direction = "over",
    penalty: float | None = None,
    restarts: int = RESTARTS,
    replicates: int = REPLICATES,
    seed: int = 0,
    top: int = 1,
    subgroup: Mapping[Hashable, Any] | None = None,
    scoring: Scoring = "bernoulli",
    alpha: float | None = None,
    bins: int | None = None,
    positive_class: Hashable = None,
    classes: Sequence[Hashable] = (),
    calibration: tuple[Any, Any] | None = None,
    missing_groups: MissingGroups = "error",
) -> Scan:
    """Find the subgroup whose outcomes depart most from the scores, and test it against chance.

    Parameters
    ----------
    features, bins
        The columns that describe subgroups. A numeric one of more than 20 values is cut into 10 bins,
        unless `bins` says otherwise.
    y_true, y_score
        The outcomes, and the model's probability of the positive class, or of each class. For counts
        and amounts, the score is the expected value.
    direction
        "over" looks for scores above the outcomes, "under" for scores below them.
    penalty
        Taken off the score for each value listed: by default 0.5, and 0 for a given subgroup.
    restarts, replicates, seed
        The starts of each search, and the redraws behind the p-value; 0 redraws skip it.
    top
        Report up to this many subgroups, each among the rows that the earlier ones leave.
    subgroup
        Score this one, `{column: values}`, and do not search.
    scoring, alpha
        The likelihood, and for Berk-Jones the share of hits that is expected.
    calibration
        The labels and scores of other rows, on which the scores are first recalibrated.
    positive_class, classes, missing_groups
        As in `audit`.

    Returns
    -------
    Scan
        The `subgroup`, its `score`, its `p_value`, and its `members` among the rows.

    Examples
    --------
    >>> found = bias_scan({"city": ["a", "b"] * 50}, [1, 0, 1, 1] * 25, [0.5] * 100, direction="under")
    >>> print(found)
    city is a: 50 rows, 50 observed, 25.0 expected, odds factor inf, score 34.16, p = 0.001
    """
    require_choice("direction", direction, get_args(Direction))
    penalty = (PENALTY if subgroup is None else 0) if penalty is None else penalty
    require(
        isinstance(penalty, Real) and 0 <= penalty < math.inf, f"penalty must be 0 or more, not {penalty!r}."
    )
    require_whole("restarts", restarts, 1, MAX_RESTARTS)
    require_whole("replicates", replicates, 0, MAX_REPLICATES)
    require_whole("seed", seed, 0)
    require_whole("top", top, 1)
    require(subgroup is None or top == 1, "A given subgroup is scored alone, so `top` has no use.")
    require(all(x is not None for x in (features, y_true, y_score)), "Give the features, labels and scores.")
    require_aligned(features=features, y_true=y_true, y_score=y_score)

    space, rows, binned = _space(features, bins, subgroup, missing_groups)
    scoring = str(scoring).replace("-", "_")  # type: ignore[assignment]
    likelihoods = _likelihoods(scoring, y_true, y_score, rows, alpha, positive_class, classes, calibration)
    searches = [Search(space, one, sign, float(penalty)) for one in likelihoods for sign in _SIGNS[direction]]
    rng = np.random.default_rng(seed)
    if subgroup is None:
        found = list(_searched(searches, top, restarts, replicates, rng))
    else:
        found = [_given(searches, subgroup, replicates, rng)]
    first, *further = (_finding(*one, rows, binned) for one in found)
    numbers = {"restarts": restarts, "replicates": replicates, "seed": seed}
    settings = {"direction": direction, "scoring": scoring, "penalty": float(penalty)}
    settings |= {name: int(value) for name, value in numbers.items()}
    return Scan(
        **vars(first),
        further=tuple(further),
        features=list(space.levels),
        settings=settings | {"recalibrated": calibration is not None, "searched": subgroup is None},
        scanned_rows=len(space.cell_of_row),
        dropped_rows=rows.dropped,
    )


def _space(
    features: Any, bins: int | None, subgroup: Mapping[Hashable, Any] | None, missing: MissingGroups
) -> tuple[Space, Rows, dict[Hashable, list[str]]]:
    """Return the subgroups, the rows that count, and the bins of each feature that has some."""
    factors = as_factors(features, "features", bins)
    for name, wanted in _values_by_feature(subgroup or {}, list(factors)).items():
        others = set(map(str, wanted)) - {*map(str, factors[name].levels), MISSING_LEVEL}
        if others and isinstance(factors[name], Bins):
            require(
                not any(map(is_range, wanted)),
                f"{name} has no bin {listing(sorted(others))}. Give plain values, or bins from: "
                f"{listing(factors[name].levels)}.",
            )
            factors[name] = as_factor(columns_of(features, "features")[name], str(name), bins=0)
    described: list[tuple[str, Column]] = [(f"The feature {name!r}", c) for name, c in factors.items()]
    for what, column in described:
        require_few(column, what, MAX_VALUES)
    columns, rows = settle_missing(described, missing)
    binned = {name: column.levels for name, column in factors.items() if isinstance(column, Bins)}
    return Space.of(dict(zip(factors, columns, strict=True))), rows, binned


def _values_by_feature(subgroup: Mapping[Hashable, Any], names: list[Hashable]) -> dict[Hashable, list[Any]]:
    require(isinstance(subgroup, Mapping), "A subgroup is a dict from features to their values.")
    listed = {name: one if pd.api.types.is_list_like(one) else [one] for name, one in subgroup.items()}
    return {names[position_of(name, names, "feature")]: list(values) for name, values in listed.items()}


def _likelihoods(
    scoring: str,
    y_true: Any,
    y_score: Any,
    rows: Rows,
    alpha: float | None,
    positive_class: Hashable,
    classes: Sequence[Hashable],
    calibration: tuple[Any, Any] | None,
) -> list[Likelihood]:
    require_choice("scoring", scoring, get_args(Scoring))
    unused = {
        "alpha": alpha is not None and scoring != "berk_jones",
        "calibration": calibration is not None and scoring != "bernoulli",
        "positive class": positive_class is not None and scoring in ("poisson", "gaussian"),
    }
    require(
        not any(unused.values()), f"The {scoring} score takes no {listing(n for n in unused if unused[n])}."
    )
    if scoring == "bernoulli":
        return outcomes.bernoulli(y_true, y_score, rows, positive_class, classes, calibration)
    if scoring == "berk_jones":
        return [outcomes.berk_jones(y_true, y_score, rows, positive_class, alpha)]
    return [(outcomes.poisson if scoring == "poisson" else outcomes.gaussian)(y_true, y_score, rows)]


def _searched(
    searches: list[Search], top: int, restarts: int, replicates: int, rng: np.random.Generator
) -> Iterator[Found]:
    """The data and every redraw get the same starts and grid, which is what makes the p-value exact."""
    space = searches[0].space
    ascents = restarts * ASCENTS_A_RESTART
    require(
        ascents * space.offsets[-1] <= _MAX_START_VALUES,
        f"{restarts:,} restarts are too many for features with {space.offsets[-1]:,} values in all.",
    )
    is_small = space.n_exhaustive_starts() <= 3 * ascents * len(space.levels)  # about the ascents' steps
    starts = space.exhaustive_starts() if is_small else space.random_starts(ascents, rng)
    free = np.ones(space.n_cells, bool)
    everyone = space.as_bits(free)

    def unbiased(own: np.random.Generator) -> list[float]:
        scores = []
        for likelihood, directions in groupby(searches, lambda search: search.likelihood):
            drawn = [space.by_cell(redraw(own)) for redraw in likelihood.nulls]
            scores += [[search.statistic(one, starts, everyone) for one in drawn] for search in directions]
        return [max(of_null) for of_null in zip(*scores, strict=True)]

    for rank in range(top):
        search, fit = max(
            ((one, one.best(starts, free, rng)) for one in searches), key=lambda pair: pair[1].score
        )
        if rank == 0:
            redrawn = redraws(unbiased, replicates, rng)
        elif fit.score <= 0:
            return
        alive = space.as_bits(free)
        observed = max(one.statistic(one.residuals, starts, alive) for one in searches) if replicates else 0
        yield search, fit, p_value(observed, redrawn)
        free = free & ~fit.cells
        if not free.any():
            return


def _given(
    searches: list[Search], subgroup: Mapping[Hashable, Any], replicates: int, rng: np.random.Generator
) -> Found:
    space = searches[0].space
    wanted, kept = _values_by_feature(subgroup, list(space.levels)), []
    for name, levels in space.levels.items():
        codes = _codes(wanted[name], levels, str(name)) if name in wanted else []
        kept.append(np.isin(np.arange(len(levels)), codes) | (name not in wanted))
    fits = ((one, one.fit(np.concatenate(kept), np.ones(space.n_cells, bool))) for one in searches)
    search, fit = max(fits, key=lambda pair: pair[1].score)
    require(fit.cells.any(), "No row is in that subgroup.")
    members = fit.cells[space.cell_of_row]
    # Among fixed rows the score rises with the sum of the residuals, so the sums can be compared.
    redrawn = redraws(
        lambda own: [search.sign * redraw(own)[members].sum() for redraw in search.likelihood.nulls],
        replicates,
        rng,
    )
    chance = p_value(search.sign * search.residuals[fit.cells].sum(), redrawn)
    return search, fit, float(np.minimum(1, chance * len(searches)))


def _codes(values: list[Any], levels: list[Any], feature: str) -> list[int]:
    """A value that no row has adds nobody, but may be a slip, so it is named."""
    spellings = Spellings(list(map(name_of, levels)))
    codes = [levels.index(value) if value in levels else spellings.find(name_of(value)) for value in values]
    if absent := [repr(value) for value, code in zip(values, codes, strict=True) if code is None]:
        lack = f"There is no {feature} {listing(absent)}"
        require(len(absent) < len(values), f"{lack}. Choose from: {listing(levels)}.")
        warn(f"{lack}, so the subgroup has only the other values.")
    return [code for code in codes if code is not None]


def _finding(
    search: Search, fit: Fit, chance: float, rows: Rows, bins: dict[Hashable, list[str]]
) -> Subgroup:
    likelihood, kept = search.likelihood, fit.cells[search.space.cell_of_row]
    described = search.fit(fit.subgroup, np.ones(search.space.n_cells, bool)).cells[search.space.cell_of_row]
    return Subgroup(
        subgroup=search.space.described(fit.subgroup),
        score=float(fit.score),
        p_value=chance,
        direction="under" if search.sign > 0 else "over",
        of_class=likelihood.of_class,
        rows=int(kept.sum()),
        observed=float(likelihood.observed[kept].sum()),
        expected=float(likelihood.expected[kept].sum()),
        odds_factor=math.exp(fit.shift) if likelihood.has_odds else math.nan,
        members=rows.restored(kept, False),
        bins=bins,
        overlap=int(described.sum() - kept.sum()),
    )
