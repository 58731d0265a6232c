"""Changing the decision of the leaves where that buys the most fairness for the least error.

A split sees one node, and the gap between groups inside nodes is not the gap of the tree's decisions: on
Adult, no weight on it moves the latter. The idea is Kamiran, Calders and Pechenizkiy's (ICDM 2010).
"""

from dataclasses import replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gnnfair.compiling import compiled
from gnnfair.models.trees.settings import FairCriterion
from gnnfair.models.trees.tree import LEAF, Tree

# Whether a criterion's rate is taken over the negatives, and over the positives.
_COUNTED = {
    "fpr_diff": (1, 0),
    "tnr_diff": (1, 0),
    "tpr_diff": (0, 1),
    "ppv_diff": (0, 1),
    "pnr_diff": (1, 1),
}
_MAX_PASSES = 30


def relabel(tree: Tree, criterion: FairCriterion, price: float) -> Tree:
    """Lower, greedily and on the training rows, the weighted error rate + `price` × the criterion's gap.

    The gap is twice the standard deviation of the groups' rates, which for two is their difference.
    """
    leaves = np.flatnonzero(tree.left == LEAF)
    negatives, positives = np.ascontiguousarray(
        tree.counts.take(leaves, axis=0).T, np.float64
    )  # [group, leaf]
    against, towards = negatives.sum(axis=0), tree.positive_weight * positives.sum(axis=0)
    costs = np.abs(towards - against) / (towards.sum() + against.sum())
    is_positive = tree.scores[leaves] >= 0.5

    # A group's rate is hits / base. Only precision has a base that depends on the decisions.
    counted = _COUNTED[criterion][0] * negatives + _COUNTED[criterion][1] * positives
    called = (negatives + positives) * (criterion == "ppv_diff")
    bases = called @ is_positive if criterion == "ppv_diff" else counted.sum(axis=1)
    has_rate, directions = bases > 0, np.where(is_positive, -1.0, 1.0)
    if has_rate.sum() < 2:
        return tree
    state = np.stack([counted[has_rate] @ is_positive, bases[has_rate]])
    changes = np.stack([counted[has_rate], called[has_rate]]) * directions

    is_flipped, gains = np.zeros(len(leaves), bool), np.empty(len(leaves))
    open_ = np.arange(len(leaves))
    for _ in range(_MAX_PASSES):
        _measure(state, changes, open_, gains)
        worthwhile = np.flatnonzero(price * gains > costs + 1e-12)
        if not len(worthwhile):
            break
        ranked = worthwhile[np.argsort(costs[worthwhile] / gains[worthwhile], kind="stable")]
        _flip(state, changes, ranked, costs / price, gains, is_flipped)
        gains[:], open_ = 0, np.flatnonzero(~is_flipped)
    flipped = np.zeros(tree.n_nodes, bool)
    flipped[leaves] = is_flipped
    return replace(tree, flipped=flipped)


@compiled(nogil=True, error_model="numpy")
def _measure(state: NDArray, changes: NDArray, leaves: NDArray, gains: NDArray) -> None:
    gap = _gap(state, changes, 0, 0.0)
    for leaf in leaves:
        gains[leaf] = gap - _gap(state, changes, leaf, 1.0)


@compiled(nogil=True, error_model="numpy")
def _flip(
    state: NDArray, changes: NDArray, ranked: NDArray, costs: NDArray, gains: NDArray, is_flipped: NDArray
) -> None:
    """Flip the leaves in turn. One that no longer gains what it was ranked by waits for the next pass."""
    gap = _gap(state, changes, 0, 0.0)
    for leaf in ranked:
        after = _gap(state, changes, leaf, 1.0)
        if gap - after > max(costs[leaf], 0.8 * gains[leaf]):
            gap, is_flipped[leaf] = after, True
            for group in range(state.shape[1]):
                state[0, group] += changes[0, group, leaf]
                state[1, group] += changes[1, group, leaf]


@njit(error_model="numpy", forceinline=True, _nrt=False)
def _gap(state: NDArray, changes: NDArray, leaf: int, times: float) -> float:
    """`state` is [hits or base, group], and `changes` says what flipping each leaf adds to it."""
    n_groups, first, total, squares = state.shape[1], 0.0, 0.0, 0.0
    for group in range(n_groups):
        base = state[1, group] + times * changes[1, group, leaf]
        if not base:
            return np.inf  # leaving a group without a rate is no way to close its gap
        rate = (state[0, group] + times * changes[0, group, leaf]) / base
        first = rate if group == 0 else first  # measured from one of the rates, a small gap keeps its digits
        total += rate - first
        squares += (rate - first) ** 2
    return 2 * np.sqrt(max(squares * n_groups - total * total, 0.0)) / n_groups
