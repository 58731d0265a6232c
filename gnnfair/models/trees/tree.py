"""A grown tree, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnnfair.compiling import compiled
from gnnfair.errors import InputError, require
from gnnfair.models.trees.rows import ABOVE_HALF, BELOW_HALF, as_matrix, break_ties

LEAF = -1
_TYPES = {
    "left": np.int32,
    "right": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "flipped": np.bool_,
    "counts": np.int64,
    "is_category": np.bool_,
    "has_missing": np.bool_,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Tree:
    """Node 0 is the root, and a child comes after its parent. A leaf has -1 for its children and feature.

    A row goes left if its value is at most the threshold or, for a category, equal to it.
    """

    left: NDArray[np.int32]
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    flipped: NDArray[np.bool_]
    """The leaves that, for fairness, decide against their majority."""
    counts: NDArray[np.int64]
    """[node, group, label]: the training rows, unweighted."""
    is_category: NDArray[np.bool_]
    """[feature]"""
    has_missing: NDArray[np.bool_]
    """[feature]: whether a training row lacked it."""
    positive_weight: float

    @property
    def n_nodes(self) -> int:
        return len(self.left)

    @property
    def n_leaves(self) -> int:
        return (self.n_nodes + 1) // 2

    @property
    def depth(self) -> int:
        return int(self.depths.max())

    @cached_property
    def depths(self) -> NDArray[np.int32]:
        return _depths(self.left, self.right)

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        """[node, label]: the training rows of all groups."""
        return reduce(np.add, self.counts.swapaxes(0, 1))  # far quicker than a sum over a short axis

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """Each node's weighted share of positives. As a leaf, it calls rows positive from 0.5 up.

        A flipped leaf has the nearest score on the other side of 0.5.
        """
        negative, positive = self.totals[:, 0], self.totals[:, 1] * self.positive_weight
        scores = break_ties(positive / (negative + positive))
        scores[self.flipped] = np.where(scores[self.flipped] > 0.5, BELOW_HALF, ABOVE_HALF)
        return scores

    def apply(self, X: ArrayLike) -> NDArray[np.int32]:
        """Return each row's leaf."""
        matrix = as_matrix(X, len(self.is_category))
        return _apply(
            matrix, self.left, self.right, self.feature, self.threshold, self.missing_left, self.is_category
        )

    def score(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.scores[self.apply(X)]

    def predict(self, X: ArrayLike) -> NDArray[np.bool_]:
        return self.score(X) >= 0.5

    def pruned(self, nodes: ArrayLike) -> "Tree":
        """Return the tree with these nodes as leaves, numbered afresh."""
        left = self.left.copy()
        left[np.asarray(nodes, np.intp)] = LEAF
        kept = _depths(left, self.right) >= 0
        number, is_leaf = (kept.cumsum() - 1).astype(np.int32), left[kept] == LEAF
        return replace(
            self,
            left=np.where(is_leaf, LEAF, number[left[kept]]),
            right=np.where(is_leaf, LEAF, number[self.right[kept]]),
            feature=np.where(is_leaf, LEAF, self.feature[kept]),
            threshold=np.where(is_leaf, 0.0, self.threshold[kept]),
            missing_left=self.missing_left[kept] & ~is_leaf,
            flipped=self.flipped[kept],
            counts=self.counts[kept],
        )

    def to_data(self) -> dict[str, Any]:
        """Return what strict JSON can hold. A threshold that is not finite becomes text."""
        data = {name: getattr(self, name).tolist() for name in _TYPES}
        for node in np.flatnonzero(~np.isfinite(self.threshold)):
            data["threshold"][node] = str(self.threshold[node])
        return data | {"positive_weight": self.positive_weight}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Tree":
        try:
            arrays: dict[str, Any] = {name: np.array(data[name], kind) for name, kind in _TYPES.items()}
            tree = cls(**arrays, positive_weight=float(data["positive_weight"]))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The stored tree is damaged: {error!r}.") from error
        # The compiled walk checks no bounds.
        require(tree._is_sound(), "The stored tree is damaged: its nodes do not form a tree.")
        return tree

    def _is_sound(self) -> bool:
        columns = (self.left, self.right, self.feature, self.threshold, self.missing_left, self.flipped)
        if (self.counts.ndim, self.is_category.ndim) != (3, 1) or self.counts.shape[2] != 2:
            return False
        if self.has_missing.shape != self.is_category.shape or not self.counts.size:
            return False
        if any(column.shape != self.counts.shape[:1] for column in columns):
            return False
        inner = np.flatnonzero(self.left != LEAF)
        children, features = np.stack([self.left[inner], self.right[inner]]), self.feature[inner]
        return bool(
            np.array_equal(np.sort(children, axis=None), np.arange(1, self.n_nodes))
            and (children > inner).all()
            and ((features >= 0) & (features < len(self.is_category))).all()
            and self.counts.min() >= 0
            and self.counts.any(axis=(1, 2)).all()
            and 0 < self.positive_weight < np.inf
        )


@compiled(nogil=True)
def _depths(left: NDArray[np.int32], right: NDArray[np.int32]) -> NDArray[np.int32]:
    """-1 for a node that the root does not reach."""
    depths = np.full(len(left), -1, np.int32)
    depths[0] = 0
    for node in range(len(left)):
        if left[node] != LEAF and depths[node] >= 0:
            depths[left[node]] = depths[right[node]] = depths[node] + 1
    return depths


@compiled(nogil=True)
def _apply(
    matrix: NDArray[np.float64],
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    feature: NDArray[np.int32],
    threshold: NDArray[np.float64],
    missing_left: NDArray[np.bool_],
    is_category: NDArray[np.bool_],
) -> NDArray[np.int32]:
    leaves = np.empty(len(matrix), np.int32)
    for row in range(len(matrix)):
        node = np.uint32(0)
        while left[node] != LEAF:
            column = np.uint32(feature[node])
            value = matrix[row, column]
            if np.isnan(value):
                goes_left = missing_left[node]
            else:
                goes_left = value == threshold[node] if is_category[column] else value <= threshold[node]
            node = np.uint32(left[node] if goes_left else right[node])
        leaves[row] = node
    return leaves
