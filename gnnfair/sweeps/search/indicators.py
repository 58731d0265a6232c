"""How good a front is, alone and beside others. Points are [model, objective], and smaller is better."""

import math
from collections.abc import Mapping, Sequence

import moocore
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

WORST = 1.0
"""Each objective's end of the hypervolume's box, and what an undefined value counts as."""
_SAME = 1e-9


def as_points(scores: NDArray) -> NDArray:
    """Return the distinct points. An undefined value is as bad as any, so it never passes for fair."""
    return np.unique(np.where(np.isnan(scores), np.nanmax(scores, axis=0, initial=WORST), scores), axis=0)


def hypervolume(points: NDArray) -> float:
    return float(moocore.hypervolume(points, ref=np.full(points.shape[1], WORST))) if len(points) else 0.0


def spacing(points: NDArray) -> float:
    """Schott's: the sample deviation of the L1 distances to the nearest neighbour. pymoo's divides by n."""
    if len(points) < 2:
        return math.nan
    return float(KDTree(points).query(points, k=2, p=1)[0][:, 1].std(ddof=1))


def maximum_spread(points: NDArray) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def overall_spread(points: NDArray, reference: NDArray) -> float:
    """Wu and Azarm's: the share of the reference front's bounding box that the points' own box covers."""
    low, high = reference.min(axis=0), reference.max(axis=0)
    if (low == high).any():
        return math.nan
    return float(np.prod(np.ptp(points.clip(low, high), axis=0) / (high - low)))


def error_ratio(points: NDArray, reference: NDArray) -> float:
    """The share of the points that are not in the reference front."""
    return float(np.mean(KDTree(reference).query(points)[0] > _SAME))


def coverage(points: NDArray, others: NDArray) -> float:
    """Zitzler and Thiele's C: the share of `others` that one of the points equals or dominates."""
    return float((points[:, None] <= others[None]).all(axis=2).any(axis=0).mean())


def reference_front(fronts: Sequence[NDArray]) -> NDArray:
    return moocore.filter_dominated(np.concatenate(fronts))


def compare(fronts: Mapping[str, NDArray]) -> dict[str, dict[str, float]]:
    """Return each front's indicators. The reference is the non-dominated part of them all."""
    reference = reference_front(list(fronts.values()))
    return {
        name: {
            "hypervolume": hypervolume(points),
            "spacing": spacing(points),
            "maximum_spread": maximum_spread(points),
            "overall_spread": overall_spread(points, reference),
            "error_ratio": error_ratio(points, reference),
            "gd": float(moocore.igd(reference, ref=points)),  # the mean distance, taken the other way
            "igd": float(moocore.igd(points, ref=reference)),
            "coverage": coverage(points, reference),
        }
        for name, points in fronts.items()
    }


def average_front(fronts: Sequence[NDArray]) -> NDArray:
    """The thesis's summary of several seeds' two-objective fronts.

    It pairs rising quantiles of one objective with falling ones of the other, so its points are no
    models, and its ends are the luckiest of all seeds.
    """
    pooled = np.concatenate(fronts)
    count = math.ceil(len(pooled) / len(fronts))
    shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return np.column_stack([np.quantile(pooled[:, 0], shares), np.quantile(pooled[:, 1], 1 - shares)])
