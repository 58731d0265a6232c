"""Values with confidence limits, and the limits of their sums, differences, ratios and spread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RISK = 0.05
"""How often an interval may miss."""

_NORMAL = NormalDist()
# Counts move in steps of one, which makes coverage dip at some sizes. This part of a step fills the dips.
_CONTINUITY = 0.25
_ALL_PAIRS_UP_TO = 32


def critical_value(risk: float) -> float:
    """Return the number of standard errors that one side exceeds with this probability."""
    return -_NORMAL.inv_cdf(risk)


@dataclass(frozen=True)
class Estimate:
    """Values with their limits; NaN where undefined.

    Independent estimates combine by recovering each side's variance from the parts' limits (MOVER,
    which is Newcombe's method for a difference of two rates).
    """

    value: Floats
    low: Floats
    high: Floats

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.low[index], self.high[index])

    def minus(self, other: "Estimate") -> "Estimate":
        difference = self.value - other.value
        below = np.sqrt((self.value - self.low) ** 2 + (other.high - other.value) ** 2)
        above = np.sqrt((self.high - self.value) ** 2 + (other.value - other.low) ** 2)
        return Estimate(difference, difference - below, difference + above)

    @np.errstate(divide="ignore", invalid="ignore")
    def over(self, other: "Estimate") -> "Estimate":
        """Divide values of 0 or more. The upper limit is infinite where the divisor may be 0."""
        ratio = np.where(other.value > 0, self.value / other.value, np.nan)
        return Estimate(ratio, self._least_multiple_of(other), 1 / other._least_multiple_of(self))

    def _least_multiple_of(self, other: "Estimate") -> Floats:
        """Return the r at which the lower limit of self − r · other is 0."""
        product = self.value * other.value
        mine, theirs = self.low * (2 * self.value - self.low), other.high * (2 * other.value - other.high)
        least = mine / (product + np.sqrt(np.maximum(product**2 - mine * theirs, 0)))
        return np.where((mine == 0) & ~np.isnan(product), 0, least)

    def pairs(self) -> tuple["Estimate", "Estimate"]:
        """Return both members of each ordered pair of groups (the last axis) that could set a limit."""
        kept = self if self.value.shape[-1] <= _ALL_PAIRS_UP_TO else self._take(self._contenders())
        first, second = _ordered_pairs(kept.value.shape[-1])
        return kept[..., first], kept[..., second]

    def surest_gap(self) -> tuple[int, int, int]:
        """Of [class, group], return the class, higher and lower group whose gap has the top lower limit."""
        groups = None if self.value.shape[-1] <= _ALL_PAIRS_UP_TO else self._contenders()
        kept = self if groups is None else self._take(groups)
        first, second = _ordered_pairs(kept.value.shape[-1])
        lows = np.fmax(kept[..., first].minus(kept[..., second]).low, -np.inf)
        row, pair = divmod(int(lows.argmax()), lows.shape[1])
        higher, lower = (
            int(one[pair] if groups is None else groups[row, one[pair]]) for one in (first, second)
        )
        return row, higher, lower

    def _contenders(self) -> NDArray:
        """Return the groups, but for each that two others beat in value and limit, in every direction."""
        ascending = np.argsort(self.value, axis=-1)
        ranked = self._take(ascending)
        wanted = np.zeros(ascending.shape, bool)
        for limit in (ranked.low, ranked.high):
            wanted |= _top_two_so_far(-limit) | _top_two_so_far(limit[..., ::-1])[..., ::-1]
        places = np.argsort(~wanted, axis=-1, kind="stable")[..., : wanted.sum(axis=-1).max()]
        return np.take_along_axis(ascending, places, -1)

    def _take(self, groups: NDArray) -> "Estimate":
        return Estimate(*(np.take_along_axis(part, groups, -1) for part in (self.value, self.low, self.high)))


@lru_cache(maxsize=8)
def _ordered_pairs(n_groups: int) -> tuple[NDArray, ...]:
    return np.nonzero(~np.eye(n_groups, dtype=bool))


def _top_two_so_far(values: Floats) -> NDArray[np.bool_]:
    values = np.where(np.isnan(values), -np.inf, values)
    best = np.maximum.accumulate(values, axis=-1)
    runner_up = np.maximum.accumulate(np.minimum(values[..., 1:], best[..., :-1]), axis=-1)
    is_top = np.ones(values.shape, bool)
    is_top[..., 2:] = values[..., 2:] > runner_up[..., :-1]
    return is_top


@np.errstate(divide="ignore", invalid="ignore")
def proportion(value: Floats, size: Floats, z: float) -> Estimate:
    """Give a share of `size` rows the limits of Agresti and Coull, at `z` standard errors.

    Wilson's limits are a little narrower, but take one hit in a small group for proof of a high rate.
    """
    padded = size + z * z
    centre = (value * size + z * z / 2) / padded
    margin = z * np.sqrt(centre * (1 - centre) / padded) + _CONTINUITY / padded
    risk = _NORMAL.cdf(-z)  # by Markov's inequality, a rate under risk · value is ruled out as well
    low, high = np.maximum(centre - margin, risk * value), np.minimum(centre + margin, 1 - risk * (1 - value))
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


@np.errstate(all="ignore")
def strict_proportion(value: Floats, size: Floats, z: float) -> Estimate:
    """Give a share the limits of the likelihood ratio test, with half a count for continuity.

    They are close to Clopper and Pearson's exact ones. Those of `proportion` run short far out in the tail,
    which is where a correction for many tests looks.
    """
    shares = np.array([value, 1 - value])  # the upper limit is 1 minus the lower one of the misses
    seen = np.maximum(shares - 0.5 / size, 0)
    allowed = z * z / (2 * size) - seen * np.log(seen) - (1 - seen) * np.log1p(-seen)
    log_odds = np.log(seen / (1 - seen)) - z / np.sqrt(size * seen * (1 - seen))
    for _ in range(int(z) + 3):  # Newton's method, which nears the limit from outside
        excess = np.logaddexp(0, log_odds) - seen * log_odds - allowed
        log_odds -= excess / (1 / (1 + np.exp(-log_odds)) - seen)
    low, of_misses = np.fmax(1 / (1 + np.exp(-log_odds)), _NORMAL.cdf(-z) * shares)
    return Estimate(value, low, 1 - of_misses)


Limits = Callable[[Floats, Floats, float], Estimate]
"""A way to give shares their limits."""


def critical_values(n_groups: int, n_tables: int = 1) -> tuple[float, float]:
    """Return z for the limit of a gap that lies towards parity, and for the one that lies away from it.

    Any pair in any table can fake a gap, so they share the first risk (Bonferroni). Only the truly
    extreme pair must reach the true gap, so it gets all the risk that its own share leaves.
    """
    share = RISK / (n_groups * (n_groups - 1) * n_tables)
    return critical_value(share), critical_value(RISK - share)
