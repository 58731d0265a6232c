"""Rules for two classes that never treat a higher score worse: mixed thresholds, or one a group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.bands import Options, best_useful, is_within
from gnnfair.fairness.postprocessing.goal import Goal
from gnnfair.fairness.postprocessing.programme import ROUNDING, Programme, shares_by_group, without_noise
from gnnfair.fairness.postprocessing.roc import Roc, area
from gnnfair.fairness.postprocessing.rule import Steps

# A rate may come near its target at two far apart thresholds. This much of the cost tells them apart.
_COST_AGAINST_GAP = 0.05


@dataclass(frozen=True, eq=False)
class ThresholdSearch:
    goal: Goal
    curves: list[Roc]

    @cached_property
    def _corners(self) -> list[Floats]:
        return [curve.tables(curve.hull) for curve in self.curves]

    def mixed(self, tolerance: float) -> tuple[Steps, Floats]:
        """Return the best rule, and its [group, label, decision] table."""
        shares, tables = self._best(tolerance)
        steps = [
            _steps(curve, curve.hull, _narrowest(corners[..., 1], mix))
            for curve, corners, mix in zip(self.curves, self._corners, shares, strict=True)
        ]
        return Steps.of(steps), tables

    @cached_property
    def _options(self) -> list[Options]:
        return [Options.of(self.goal, group, curve) for group, curve in enumerate(self.curves)]

    def single(self, tolerance: float) -> tuple[Steps, Floats]:
        """Give each group one threshold: the best useful ones within the tolerance, or else the nearest."""
        steps, tables = [], []
        for curve, options, pick in zip(self.curves, self._options, self._picks(tolerance), strict=True):
            steps.append(_steps(curve, options.thresholds[[pick]], np.ones(1)))
            tables.append(curve.tables(options.thresholds[[pick]])[0])
        return Steps.of(steps), np.array(tables)

    def aucs(self) -> list[float]:
        return [area(curve.points(curve.some_thresholds())) for curve in self.curves]

    def _picks(self, tolerance: float) -> list[int]:
        if not tolerance:
            return self._nearest(tolerance)
        groups = self._options
        if is_within(groups, free := [int(one.costs.argmin()) for one in groups], tolerance):
            return free
        # For more than two groups a large search skips bands, perhaps the mixed rule's.
        known = self._nearest(tolerance) if len(groups) > 2 else []
        totals = np.sum([curve.points(np.array([-np.inf]))[:, 0] for curve in self.curves], axis=0)
        found = best_useful(groups, tolerance, totals, known)
        return (known or self._nearest(tolerance)) if found is None else found.tolist()

    def _nearest(self, tolerance: float) -> list[int]:
        """Return each group's best option within the mixed rule's band of rates, or else the nearest."""
        rates = self.goal.by_group(self._best(tolerance)[1])
        middle, picks = (rates.min(axis=0) + rates.max(axis=0)) / 2, []
        for one in self._options:
            outside = np.abs(one.rates - middle[:, None]).max(axis=0) - tolerance / 2
            if (is_inside := outside <= ROUNDING).any():
                picks.append(int(np.where(is_inside, one.costs, np.inf).argmin()))
            else:
                picks.append(
                    int((outside + _COST_AGAINST_GAP * one.costs / one.constant_costs.sum()).argmin())
                )
        return picks

    def _best(self, tolerance: float) -> tuple[list[Floats], Floats]:
        shares = shares_by_group(Programme.of(self.goal, self._corners, tolerance).solve(), self._corners)
        return shares, np.array([np.tensordot(*pair, 1) for pair in zip(shares, self._corners, strict=True)])


def _steps(curve: Roc, thresholds: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """A score is accepted by the share of the thresholds that it reaches."""
    thresholds, shares = thresholds[shares > 0][::-1], shares[shares > 0][::-1]
    reached = np.append(0, shares.cumsum())
    is_step = np.concatenate(
        [[thresholds[0] > -np.inf], np.ones(len(shares) - 1, bool), [thresholds[-1] < np.inf]]
    )
    return curve.halfway_down(thresholds[np.isfinite(thresholds)]), (reached / reached[-1])[is_step]


def _narrowest(corners: Floats, shares: Floats) -> Floats:
    """Many mixes reach a point inside a hull. Return one that leaves few people to chance.

    Each corner is tried with the edge that lies opposite it, as seen from the point.
    """
    used = np.flatnonzero(shares)
    if used[-1] - used[0] < 2:
        return shares
    x, y = ((corners - shares @ corners) / corners[-1]).T
    angles = np.arctan2(y, x)
    around = angles.argsort()
    opposite = angles[around].searchsorted(np.arctan2(-y, -x))
    triangles = np.sort([np.arange(len(x)), around[opposite - 1], around[opposite % len(x)]], axis=0)
    second, third = np.roll(triangles, -1, axis=0), np.roll(triangles, 1, axis=0)
    areas = y[second] * x[third] - x[second] * y[third]
    whole = areas.sum(axis=0)
    holds_point = (whole > ROUNDING) & (areas >= -ROUNDING * whole).all(axis=0)
    if not holds_point.any():
        return shares
    triangles, mixes = triangles[:, holds_point], areas[:, holds_point] / whole[holds_point]
    best = np.ptp(corners.sum(axis=1)[triangles], axis=0).argmin()
    return without_noise(np.bincount(triangles[:, best], mixes[:, best], len(x)).astype(float))
