"""Rules for two classes that never treat a higher score worse: mixed thresholds, or one a group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.goal import Goal
from gnnfair.fairness.postprocessing.programme import ROUNDING, Programme, shares_by_group, without_noise
from gnnfair.fairness.postprocessing.roc import Roc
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

    def single(self, tolerance: float) -> tuple[Steps, Floats]:
        """Give each group its best threshold within the mixed rule's band of rates, or else the nearest."""
        rates = self.goal.by_group(self._best(tolerance)[1])
        middle, steps, tables = (rates.min(axis=0) + rates.max(axis=0)) / 2, [], []
        for group, curve in enumerate(self.curves):
            thresholds = curve.every_threshold()
            options = curve.tables(thresholds)
            outside = np.abs(self.goal.rates_of(options, group) - middle).max(axis=1) - tolerance / 2
            costs, is_inside = self.goal.cost(options), outside <= ROUNDING
            nearness = outside + _COST_AGAINST_GAP * costs / (costs[0] + costs[-1])
            best = np.argmin(np.where(is_inside, costs, np.inf) if is_inside.any() else nearness)
            steps.append(_steps(curve, thresholds[[best]], np.ones(1)))
            tables.append(options[best])
        return Steps.of(steps), np.array(tables)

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
