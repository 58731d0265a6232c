"""The fair decision tree: CART on the impurity (1 − λ)·H ± λ·F.

H is entropy or twice Gini. F is the gap between the groups' rates if a node called each member of a group
positive with the probability that the group has in it. Every such rate comes down to that probability.
"""

from functools import reduce

import numpy as np

from gnnfair.errors import require
from gnnfair.models.trees.binning import BinnedRows
from gnnfair.models.trees.kernel import NODE, Rule, Work, grow_nodes
from gnnfair.models.trees.relabelling import relabel
from gnnfair.models.trees.settings import TreeSettings
from gnnfair.models.trees.tree import LEAF, Tree

# Where leaves are relabelled, they do most of the work. Past a third, F mostly makes the splits worse.
SPLIT_SHARE, LEAF_PRICE = 1 / 3, 3.0
# Whether a group needs negatives or positives in a node to have a rate, and its probability if it has none.
_UNDEFINED = {
    "fpr_diff": (True, False, 0.0),
    "tpr_diff": (False, True, 1.0),
    "ppv_diff": (False, True, 1.0),
    "tnr_diff": (True, False, 1.0),
    "pnr_diff": (False, False, 0.5),
}


def grow(rows: BinnedRows, settings: TreeSettings) -> Tree:
    """Grow a tree. Of equally good splits the first wins, so nothing is random. The GIL is released."""
    require(
        not settings.fair_param or len(rows.counts) > 1, "A fair_param above 0 needs at least two groups."
    )
    rule = _rule(rows, settings)
    work = _work(rows, rule)
    count = grow_nodes(rows.ranks, rule, work, None if rows.counts.size <= 4 else rows.counts.size)
    tree = _tree(rows, work, count, settings.positive_weight)
    if settings.relabels and settings.fair_param:
        return relabel(tree, settings.fair_criterion, LEAF_PRICE * settings.fair_param)
    return tree


def _rule(rows: BinnedRows, settings: TreeSettings) -> Rule:
    n_rows, (n_distinct, n_narrow) = int(rows.counts.sum()), rows.ranks.narrow.shape
    needs_negatives, needs_positives, stand_in = _UNDEFINED[settings.fair_criterion]
    fair_weight = settings.fair_param * (SPLIT_SHARE if settings.relabels else 1)
    return Rule(
        is_entropy=settings.criterion == "entropy",
        positive_weight=settings.positive_weight,
        purity_weight=1 - fair_weight,
        fair_weight=fair_weight if settings.fair_sign == "plus" else -fair_weight,
        needs_negatives=needs_negatives,
        needs_positives=needs_positives,
        stand_in=stand_in,
        max_depth=min(settings.max_depth or n_rows, n_rows),
        min_samples_split=min(settings.min_samples_split, n_rows + 1),
        min_samples_leaf=min(settings.min_samples_leaf, n_rows),
        min_weight_leaf=settings.min_weight_fraction_leaf
        * float((rows.counts @ [1, settings.positive_weight]).sum()),
        max_leaves=min(settings.max_leaf_nodes or n_distinct, n_distinct),
        is_best_first=settings.max_leaf_nodes is not None,
        # Where reading a whole histogram costs about as much as counting the rows again.
        min_kept=8 + len(rows.ranks.column_of) * max(rows.counts.size, 4) // (4 * max(n_narrow, 1)),
    )


def _work(rows: BinnedRows, rule: Rule) -> Work:
    n_rows, n_bins = len(rows.ranks.cells), len(rows.ranks.column_of)
    n_nodes, n_cells = 2 * rule.max_leaves, max(rows.counts.size, 4)
    n_slots = min(n_rows // rule.min_kept, rule.max_leaves) + 2
    work = Work(
        nodes=np.empty(n_nodes, NODE),
        counts=np.empty((n_nodes, n_cells), np.int32),
        best_left=np.empty((n_nodes, n_cells), np.int32),
        order=np.arange(n_rows, dtype=np.uint32),
        wide=rows.ranks.wide.copy(),
        goes_left=np.empty(n_rows, np.uint8),
        spare=np.empty(n_rows, np.int64),
        histograms=np.empty((n_slots, n_bins * n_cells), np.int32),
        free=np.zeros(n_slots + 2, np.int64),
        marks=np.zeros(n_bins // 64 + 1, np.uint64),
        occupied=np.empty(n_bins + 1, np.uint32),
        left=np.empty(n_cells, np.int32),
    )
    work.nodes[0] = work.counts[0] = 0
    work.nodes["end"][0] = n_rows
    work.counts[0, : rows.counts.size] = rows.counts.ravel()
    return work


def _tree(rows: BinnedRows, work: Work, count: int, positive_weight: float) -> Tree:
    left = work.nodes["left"][:count].copy()
    counts = work.counts[:count, : rows.counts.size].reshape(count, -1, 2).astype(np.int64)
    inner = np.flatnonzero(left != LEAF)
    column, *bins = (work.nodes[name][inner] for name in ("column", "low", "high", "top"))
    low, high, top = (rows.values[side] for side in bins)
    is_category = rows.ranks.is_category[column]

    middle = low / 2 + high / 2
    cut = np.where(middle < high, middle, low)  # adjacent floats have nothing between them
    cut[np.isnan(high)] = np.inf
    cut[np.isnan(low)] = -np.inf
    sizes = reduce(np.add, work.counts[:count].T)
    # If no training row here lacked the value, one that does joins the larger side, as in scikit-learn.
    joins_left = ~np.isnan(top) & (sizes[left[inner]] > sizes[left[inner] + 1])
    ranks_missing_first = np.isnan(rows.values[rows.ranks.first_bin[column]])

    feature, threshold, missing_left = np.full(count, LEAF, np.int32), np.zeros(count), np.zeros(count, bool)
    feature[inner] = rows.features[column]
    threshold[inner] = np.where(is_category, low, cut)
    missing_left[inner] = np.where(is_category, np.isnan(low), ranks_missing_first | joins_left)
    return Tree(
        left=left,
        right=np.where(left == LEAF, left, left + 1),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left,
        flipped=np.zeros(count, bool),
        counts=counts,
        is_category=rows.is_category,
        has_missing=rows.has_missing,
        positive_weight=positive_weight,
    )
