"""The search for one threshold a group, such that the groups' rates lie within a tolerance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.counts import COLLAPSED_SHARE
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.goal import Goal
from gnnfair.fairness.postprocessing.programme import ROUNDING
from gnnfair.fairness.postprocessing.roc import Roc

# Limits on bands times groups: for a first search, and for a second if that finds nothing.
_BUDGETS = (1 << 15, 1 << 22)


@dataclass(frozen=True, eq=False)
class Options:
    """Every threshold of one group, in an order in which its rates rise."""

    thresholds: Floats
    rates: Floats
    """[rate, option]"""
    costs: Floats
    accepted: Floats
    constant_costs: Floats
    """Of accepting nobody, and everyone."""
    is_by_score: bool
    """Whether `accepted` rises too, as it does under every constraint but that on accuracy."""

    @classmethod
    def of(cls, goal: Goal, group: int, curve: Roc) -> "Options":
        thresholds = curve.every_threshold()
        points = curve.points(thresholds)
        # The costs and the rates are linear in the false and true positives.
        forms = np.concatenate([goal.costs[None], goal.rates[group]])
        values = (forms[..., 1] - forms[..., 0]) @ points + (forms[..., 0] @ points[:, -1:])
        is_by_score = bool((forms[1:, :, 1] >= forms[1:, :, 0]).all())
        order = slice(None) if is_by_score else values[1].argsort(kind="stable")
        accepted, ends = points.sum(axis=0)[order], values[0, [0, -1]]
        return cls(thresholds[order], values[1:, order], values[0, order], accepted, ends, is_by_score)

    def within(self, lows: Floats, highs: Floats) -> tuple[NDArray, NDArray]:
        """Return the start and the end of the options in each band, given as [rate, band]."""
        starts = [own.searchsorted(low - ROUNDING) for own, low in zip(self.rates, lows, strict=False)]
        ends = [own.searchsorted(high + ROUNDING) for own, high in zip(self.rates, highs, strict=False)]
        return np.maximum.reduce(starts), np.minimum.reduce(ends)

    @cached_property
    def _keys(self) -> NDArray:
        """The cost above the option's number, so that one minimum finds both."""
        bits = len(self.costs).bit_length()
        return (self.costs * 2.0 ** (62 - bits)).astype(np.int64) << bits | np.arange(len(self.costs))

    def cheapest(self, starts: NDArray, ends: NDArray) -> NDArray:
        """Return the best option of each span. Two runs of a power of two cover it."""
        least, found = self._keys, np.empty(len(starts), np.int64)
        powers = (np.frexp(ends - starts)[1] - 1).astype(np.int8)
        for power in range(powers.max(initial=-1) + 1):
            spans, run = np.flatnonzero(powers == power), 1 << power
            if power:
                least = np.minimum(least[: -run // 2], least[run // 2 :])
            found[spans] = np.minimum(least[starts[spans]], least[ends[spans] - run])
        return found & ((1 << len(self.costs).bit_length()) - 1)


def best_useful(groups: list[Options], tolerance: float, totals: Floats, known: list[int]) -> NDArray | None:
    """Return each group's option, if some within the tolerance are not collapsed and beat a constant.

    `totals` is the weight of each label, and `known` is a choice to try beside those of the search.
    """
    # These limits on the weight accepted are `Counts.is_collapsed`, solved for it.
    size = totals.sum()
    spare = np.minimum(size - COLLAPSED_SHARE * size, totals / 2)
    fewest, most = spare[1], size - spare[0]
    constant = np.sum([one.constant_costs for one in groups], axis=0).min()
    for budget in _BUDGETS[: 1 if len(groups) == 2 else None]:
        picks = (
            _pairs(groups, tolerance, fewest, most)
            if len(groups) == 2
            else _bands(groups, tolerance, budget // len(groups))
        )
        if known and is_within(groups, known, tolerance):
            picks = [np.append(own, one) for own, one in zip(picks, known, strict=True)]
        costs = np.sum([one.costs[own] for one, own in zip(groups, picks, strict=True)], axis=0)
        accepted = np.sum([one.accepted[own] for one, own in zip(groups, picks, strict=True)], axis=0)
        useful = np.flatnonzero((accepted > fewest) & (accepted < most) & (costs < constant - ROUNDING))
        if len(useful):
            best = useful[costs[useful].argmin()]
            return np.array([own[best] for own in picks])
    return None


def is_within(groups: list[Options], picks: list[int], tolerance: float) -> bool:
    rates = [one.rates[:, pick] for one, pick in zip(groups, picks, strict=True)]
    return bool(np.ptp(rates, axis=0).max() <= tolerance + ROUNDING)


def _pairs(groups: list[Options], tolerance: float, fewest: float, most: float) -> list[NDArray]:
    """Give each threshold of the first group its best partner, which misses no optimum."""
    first, second = groups
    starts, ends = second.within(first.rates - tolerance, first.rates + tolerance)
    if second.is_by_score:
        low, high = first.accepted <= fewest, first.accepted + second.accepted[-1] >= most
        starts[low] = np.maximum(
            starts[low], second.accepted.searchsorted(fewest - first.accepted[low], "right")
        )
        ends[high] = np.minimum(ends[high], second.accepted.searchsorted(most - first.accepted[high]))
    own = np.flatnonzero(starts < ends)
    return [own, second.cheapest(starts[own], ends[own])]


def _bands(groups: list[Options], tolerance: float, most: int) -> list[NDArray]:
    """Return each group's best option in each band of rates.

    Any choice lies in the band whose floors are its own lowest rates, so trying the groups' rates as floors
    misses none. Of more than `most` bands, an evenly spread part is tried.
    """
    first = np.concatenate([one.rates[0] for one in groups])
    floors = np.unique(first[_spread(len(first), most)])[None]
    if len(groups[0].rates) == 2:
        floors, spans = _reached(groups, floors, tolerance)
        # A floor for the first rate leaves the second only a short way to move.
        seconds = [one.rates[1, [start, end - 1]] for one, (start, end) in zip(groups, spans, strict=True)]
        lowest, highest = np.max(seconds, axis=0)[0] - tolerance, np.min(seconds, axis=0)[1]
        second = np.unique(np.concatenate([one.rates[1] for one in groups]))
        starts = second.searchsorted(lowest - ROUNDING)
        counts = np.maximum(second.searchsorted(highest + ROUNDING) - starts, 0)
        bands = _spread(int(counts.sum()), most)
        owners = counts.cumsum().searchsorted(bands, "right")
        floors = np.stack([floors[0, owners], second[bands + (starts + counts - counts.cumsum())[owners]]])
    spans = _reached(groups, floors, tolerance)[1]
    return [one.cheapest(*span) for one, span in zip(groups, spans, strict=True)]


def _spread(count: int, most: int) -> NDArray:
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def _reached(groups: list[Options], floors: Floats, tolerance: float) -> tuple[Floats, NDArray]:
    """Return the floors of the bands that hold an option of every group, and [group, start or end, band]."""
    spans = np.array([one.within(floors, floors + tolerance) for one in groups])
    is_reached = (spans[:, 0] < spans[:, 1]).all(axis=0)
    return floors[:, is_reached], spans[..., is_reached]
