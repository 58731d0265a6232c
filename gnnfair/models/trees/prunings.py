"""The prunings of one large tree, as a population to evolve. No row is predicted to score one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from gnnfair.models.trees import pruning_kernels as kernels
from gnnfair.models.trees.binning import BinnedRows
from gnnfair.models.trees.growing import grow
from gnnfair.models.trees.settings import TreeSettings
from gnnfair.models.trees.tree import Tree

WEIGHTS = (*(1 / n for n in range(10, 1, -1)), *map(float, range(1, 11)))
"""What a positive row may weigh: 1/10 to 1/2, and 1 to 10."""


class Prunings:
    """Varies and scores rows of cuts, as `pruning_kernels` codes them, on one set of validation rows."""

    def __init__(self, tree: Tree, matrix: NDArray, labels: NDArray, groups: NDArray, n_groups: int) -> None:
        self.whole = tree
        self._order, parent, self._depth, self._end = kernels.preorder(tree.left, tree.right)
        self._shape = (parent, self._end, tree.depth)
        place, is_leaf = np.argsort(self._order), tree.left[self._order] < 0

        def under(at_leaves: NDArray) -> NDArray:
            running = np.pad(at_leaves.cumsum(axis=0), ((1, 0), (0, 0)))
            return running[self._end] - running[:-1]

        at_leaves = np.zeros((tree.n_nodes, 2 * n_groups), np.int64)
        np.add.at(at_leaves, (place[tree.apply(matrix)], 2 * groups + labels), 1)
        reaching = under(at_leaves)
        own = reaching * (tree.scores[self._order, None] >= 0.5)
        below = under(own * is_leaf[:, None])
        self._rows, self._uncut = reaching[0], below[0]
        self._change = np.ascontiguousarray((own - below).T, np.int32)

        is_reached = reaching.any(axis=1)
        leaves = np.flatnonzero(is_reached & is_leaf).astype(np.int32)
        self._reached = (is_reached, leaves, np.searchsorted(leaves, np.arange(tree.n_nodes + 1)))

    @classmethod
    def of(
        cls,
        rows: BinnedRows,
        validation: tuple[NDArray, NDArray, NDArray],
        n_groups: int,
        error: Callable[[NDArray], float],
        weights: tuple[float, ...] = WEIGHTS,
    ) -> "Prunings":
        """Grow a whole Gini tree for each weight. Take the one of least `error` and, of those, most leaves.

        `error` is given a tree's scores of the validation rows.
        """
        trees = (grow(rows, TreeSettings(positive_weight=weight)) for weight in weights)
        whole = min(trees, key=lambda tree: (error(tree.score(validation[0])), -tree.n_leaves))
        return cls(whole, *validation, n_groups)

    def first(self, size: int, rng: np.random.Generator) -> NDArray:
        """Every depth is as likely to hold the cut on a path, and about half of the paths have none."""
        height = max(self.whole.depth, 2)
        rate = brentq(lambda x: x - (1 - x) ** (height - 1), 0, 1) / 2
        return kernels.draw(size, rate / (1 - rate) ** (self._depth - 1.0), self._end, _state(rng))

    def children(self, genomes: NDArray, couples: NDArray, rng: np.random.Generator) -> NDArray:
        return kernels.breed(genomes, couples, self._shape, self._reached, _state(rng))

    def confusion(self, genomes: NDArray) -> NDArray:
        """Return [pruning, group, label, prediction]."""
        counts = kernels.confusion(genomes, self._rows, self._uncut, self._change)
        # With the prunings side by side in memory, NumPy sums over the other axes much faster.
        return counts.reshape(-1, 2, 2, len(genomes)).transpose(3, 0, 1, 2)

    def tree(self, genome: NDArray) -> Tree:
        return self.whole.pruned(self._order[genome[genome >= 0]])


def _state(rng: np.random.Generator) -> NDArray:
    return rng.bit_generator.random_raw(1)
