"""The search for splits and the order of growth, compiled. One file, since numba's cache watches only one.

A node is a stretch of `order`, and the same stretch of each wide column. Of two children, only the smaller
one's rows are counted: the larger takes over its parent's histogram, less those.

`width` is the number of (group, label) cells, or None for four, which compiles the loops over cells away.
Indices are unsigned where it matters, which spares the check for a negative one.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gnnfair.compiling import compiled
from gnnfair.models.trees.binning import Ranks

# The helpers allocate nothing, and counting references to their arrays would cost more than their work.
_helper = njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_inlined = njit(
    error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)

NODE = np.dtype(
    [(name, np.int32) for name in ("start", "end", "depth", "slot", "left", "column", "low", "high", "top")]
    + [("cost", np.float64)],
    align=True,
)
"""`low` and `high` are the bins on both sides of the best split, and `top` the column's last in the node."""
_ROW = 0xFFFFFFFF


class Rule(NamedTuple):
    is_entropy: bool
    positive_weight: float
    purity_weight: float
    fair_weight: float  # negative under the thesis's sign
    needs_negatives: bool  # what a group must have in a node, or else its rate is `stand_in`
    needs_positives: bool
    stand_in: float
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_leaf: float
    max_leaves: int
    is_best_first: bool
    min_kept: int  # a node of fewer rows does not keep its histogram


class Work(NamedTuple):
    nodes: NDArray[Any]  # [node] of NODE
    counts: NDArray[np.int32]  # [node, cell]
    best_left: NDArray[np.int32]  # [node, cell]
    order: NDArray[np.uint32]
    wide: NDArray[np.int64]
    goes_left: NDArray[np.uint8]  # [row]
    spare: NDArray[np.int64]  # [row]
    histograms: NDArray[np.int32]  # [slot, bin × cell]; a free slot holds zeros
    free: NDArray[np.int64]  # the height of a stack of slots, the stack, and last how many were ever used
    marks: NDArray[np.uint64]  # a bit for each narrow bin
    occupied: NDArray[np.uint32]
    left: NDArray[np.int32]  # [cell]


@compiled(nogil=True, error_model="numpy")
def grow_nodes(ranks: Ranks, rule: Rule, work: Work, width: int | None) -> int:
    """Split from the root, which `work` holds, and return the number of nodes."""
    nodes, none = work.nodes, np.int64(-1)
    waiting = [(-_examine(ranks, rule, work, width, np.int64(0), none, none), 0)]
    if waiting[0][0] > 0:
        return 1
    count = 1
    while waiting and count < 2 * rule.max_leaves - 1:
        parent = heapq.heappop(waiting)[1]
        _split(ranks, work, width, parent, count)
        is_left_larger = 2 * nodes[count].end > nodes[parent].start + nodes[parent].end
        small, large = (count + 1, count) if is_left_larger else (count, count + 1)
        slot = np.int64(nodes[parent].slot)
        for child, own, sibling in ((small, none, slot), (large, slot, none)):
            gain = _examine(ranks, rule, work, width, child, own, sibling)
            if gain >= 0:
                # Without a budget the order is free, and the newest rows are still in the cache.
                heapq.heappush(waiting, (-gain if rule.is_best_first else -float(child), child))
        count += 2
    return count


@_inlined
def _cells(width: int | None) -> int:
    if width is None:
        return 4
    return width


@_helper
def _examine(
    ranks: Ranks, rule: Rule, work: Work, width: int | None, node: int, slot: int, sibling_slot: int
) -> float:
    """Find a node's best split and return its gain, or -1 for a leaf.

    `slot` holds the node's histogram, if it has one. Its rows are taken out of `sibling_slot`, if given.
    """
    record, n_cells = work.nodes[node], _cells(width)
    negatives = positives = 0
    for cell in range(0, n_cells, 2):
        negatives += work.counts[node, cell]
        positives += work.counts[node, cell + 1]
        work.left[cell] = work.left[cell + 1] = 0
    weight = negatives + rule.positive_weight * positives
    cost = rule.purity_weight * _disorder(negatives, rule.positive_weight * positives, rule.is_entropy)
    cost += rule.fair_weight * weight * _gap(rule, work, width, node, True)
    may_split = (
        min(negatives, positives) > 0
        and cost > 1e-15 * weight
        and record.depth < rule.max_depth
        and negatives + positives >= max(rule.min_samples_split, 2 * rule.min_samples_leaf)
    )
    record.left = record.slot = -1
    if not may_split and slot < 0 and sibling_slot < 0:
        return -1.0

    if slot < 0:
        slot = _take_slot(work)
        n_bins = _fill(ranks, work, width, record, slot, record.end - record.start < rule.min_kept)
    else:
        n_bins = _list_occupied(ranks, work, width, slot)
    if sibling_slot >= 0:
        for place in range(n_bins):
            for cell in range(n_cells):
                index = uint64(work.occupied[place] * n_cells + cell)
                work.histograms[sibling_slot, index] -= work.histograms[slot, index]

    record.cost = math.inf
    if may_split:
        _search_narrow(ranks, rule, work, width, node, slot, n_bins, negatives, positives)
        _search_wide(ranks, rule, work, width, node, negatives, positives)
    # A split that gains nothing is made, as in CART, since those below it may gain.
    gain = max(cost - record.cost, 0.0) if record.cost <= cost + 1e-13 * weight else -1.0
    if gain >= 0 and record.end - record.start >= rule.min_kept:
        record.slot = slot
    else:
        for place in range(n_bins):
            for cell in range(n_cells):
                work.histograms[slot, uint64(work.occupied[place] * n_cells + cell)] = 0
        work.free[0] += 1
        work.free[work.free[0]] = slot
    return gain


@_inlined
def _take_slot(work: Work) -> int:
    if work.free[0]:
        work.free[0] -= 1
        return work.free[work.free[0] + 1]
    slot = work.free[-1]
    work.free[-1] += 1
    for index in range(work.histograms.shape[1]):
        work.histograms[slot, index] = 0
    return slot


@_inlined
def _fill(ranks: Ranks, work: Work, width: int | None, record: Any, slot: int, is_small: bool) -> int:
    """Count a node's rows into a histogram, and list the bins in use."""
    histogram, n_cells = work.histograms[slot], uint64(_cells(width))
    for position in range(uint64(record.start), uint64(record.end)):
        row = work.order[position]
        cell, repeats = ranks.cells[row], ranks.repeats[row]
        for column in range(uint64(ranks.narrow.shape[1])):
            bin_ = uint64(ranks.first_bin[column] + ranks.narrow[row, column])
            histogram[bin_ * n_cells + cell] += repeats
            if is_small:
                work.marks[bin_ >> uint64(6)] |= uint64(1) << (bin_ & uint64(63))
    if not is_small:
        return _list_occupied(ranks, work, width, slot)
    count = 0
    for word in range(len(work.marks)):
        bits, work.marks[word] = work.marks[word], 0
        while bits:
            work.occupied[uint64(count)] = 64 * word + np.int64(trailing_zeros(bits))
            bits &= bits - uint64(1)
            count += 1
    return count


@_inlined
def _list_occupied(ranks: Ranks, work: Work, width: int | None, slot: int) -> int:
    histogram, n_cells, count = work.histograms[slot], _cells(width), 0
    for bin_ in range(len(ranks.column_of)):
        rows = 0
        for cell in range(n_cells):
            rows |= histogram[uint64(bin_ * n_cells + cell)]
        work.occupied[uint64(count)] = bin_
        count += rows != 0
    return count


@_inlined
def _search_narrow(
    ranks: Ranks,
    rule: Rule,
    work: Work,
    width: int | None,
    node: int,
    slot: int,
    n_bins: int,
    negatives: int,
    positives: int,
) -> None:
    histogram, n_cells = work.histograms[slot], _cells(width)
    first = 0
    while first < n_bins:
        column, last = ranks.column_of[work.occupied[uint64(first)]], first
        while last + 1 < n_bins and work.occupied[uint64(last + 1)] < ranks.first_bin[column + 1]:
            last += 1
        is_category, top = ranks.is_category[column], work.occupied[uint64(last)]
        for place in range(first, last + (is_category and last > first + 1)):
            low, high = work.occupied[uint64(place)], work.occupied[uint64(min(place + 1, last))]
            carries = place > first and not is_category
            for cell in range(n_cells):
                work.left[cell] = carries * work.left[cell] + histogram[uint64(low * n_cells + cell)]
            _try(rule, work, width, node, negatives, positives, column, low, high, top)
        first = last + 1


@_inlined
def _search_wide(
    ranks: Ranks, rule: Rule, work: Work, width: int | None, node: int, negatives: int, positives: int
) -> None:
    start, end = work.nodes[node].start, work.nodes[node].end
    for index in range(len(work.wide)):
        keys, column = work.wide[index], ranks.narrow.shape[1] + index
        offset, is_category = np.int64(ranks.first_bin[column]), ranks.is_category[column]
        top, restarts = offset + (keys[end - 1] >> 32), True
        for position in range(start, end):
            if restarts:
                for cell in range(_cells(width)):
                    work.left[cell] = 0
            key = keys[uint64(position)]
            work.left[ranks.cells[uint64(key & _ROW)]] += 1
            low = offset + (key >> 32)
            high = offset + (keys[uint64(position + 1)] >> 32) if position + 1 < end else -1
            if low != high:
                _try(rule, work, width, node, negatives, positives, column, low, high, top)
            restarts = is_category and low != high


@_inlined
def _try(
    rule: Rule,
    work: Work,
    width: int | None,
    node: int,
    negatives: int,
    positives: int,
    column: int,
    low: int,
    high: int,
    top: int,
) -> None:
    """Keep the split that sends `work.left` left, if it is the best so far."""
    record, n_left, p_left = work.nodes[uint64(node)], 0, 0
    for cell in range(0, _cells(width), 2):
        n_left += work.left[cell]
        p_left += work.left[cell + 1]
    n_right, p_right = negatives - n_left, positives - p_left
    w_left, w_right = rule.positive_weight * p_left, rule.positive_weight * p_right
    if min(n_left + p_left, n_right + p_right) < rule.min_samples_leaf:
        return
    if min(n_left + w_left, n_right + w_right) < rule.min_weight_leaf:
        return
    # Gini is at most entropy, and a gap lies between 0 and 1, so most splits lose before those are known.
    bar = record.cost - min(rule.fair_weight, 0.0) * (negatives + w_left + w_right)
    cost = rule.purity_weight * (_disorder(n_left, w_left, False) + _disorder(n_right, w_right, False))
    if cost >= bar:
        return
    fair_cost = 0.0
    if rule.fair_weight:
        fair_cost = rule.fair_weight * (
            (n_left + w_left) * _gap(rule, work, width, node, False)
            + (n_right + w_right) * _gap(rule, work, width, node, True)
        )
    if rule.is_entropy and cost + fair_cost < record.cost:
        cost = rule.purity_weight * (_disorder(n_left, w_left, True) + _disorder(n_right, w_right, True))
    if cost + fair_cost < record.cost:
        record.cost, record.column = cost + fair_cost, column
        record.low, record.high, record.top = low, high, top
        for cell in range(_cells(width)):
            work.best_left[uint64(node), cell] = work.left[cell]


@_inlined
def _disorder(negative: float, positive: float, is_entropy: bool) -> float:
    """A node's weight times its entropy in bits, or times 4p(1 − p)."""
    if not is_entropy:
        return 4 * negative * positive / (negative + positive)
    if negative == 0 or positive == 0:
        return 0.0
    whole = negative + positive
    return negative * math.log2(whole / negative) + positive * math.log2(whole / positive)


@_inlined
def _gap(rule: Rule, work: Work, width: int | None, node: int, is_right: bool) -> float:
    """The range of the groups' weighted shares of positives, in `work.left` or in the rest of the node."""
    lowest, highest = 1.0, 0.0
    for cell in range(0, _cells(width), 2):
        negatives, positives = work.left[cell], work.left[cell + 1]
        if is_right:
            negatives = work.counts[uint64(node), cell] - negatives
            positives = work.counts[uint64(node), cell + 1] - positives
        positive = rule.positive_weight * positives
        needed = negatives * (not rule.needs_positives) + positives * (not rule.needs_negatives)
        rate = positive / (positive + negatives) if needed else rule.stand_in
        lowest, highest = min(lowest, rate), max(highest, rate)
    return highest - lowest


@_helper
def _split(ranks: Ranks, work: Work, width: int | None, node: int, child: int) -> None:
    """Make the node's best split, into the nodes `child` and `child + 1`."""
    record, left, right = work.nodes[node], work.nodes[child], work.nodes[child + 1]
    column, start, end = record.column, uint64(record.start), uint64(record.end)
    highest = record.low - np.int64(ranks.first_bin[column])
    lowest = highest if ranks.is_category[column] else 0
    if column < ranks.narrow.shape[1]:
        for position in range(start, end):
            row = work.order[position]
            work.goes_left[row] = uint64(ranks.narrow[row, uint64(column)] - lowest) <= uint64(
                highest - lowest
            )
    else:
        for key in work.wide[column - ranks.narrow.shape[1], start:end]:
            work.goes_left[uint64(key & _ROW)] = lowest <= key >> 32 <= highest
    middle = _partition(work.order, start, end, work)
    for index in range(len(work.wide)):
        _partition(work.wide[index], start, end, work)

    record.left = child
    left.start, left.end, right.start, right.end = start, middle, middle, end
    left.depth = right.depth = record.depth + 1
    for cell in range(_cells(width)):
        work.counts[child, cell] = work.best_left[node, cell]
        work.counts[child + 1, cell] = work.counts[node, cell] - work.best_left[node, cell]


@_inlined
def _partition(keys: NDArray[Any], start: int, end: int, work: Work) -> int:
    """Move the rows that go left to the front, keeping both sides in order, with no branch to mispredict."""
    middle, n_right = start, uint64(0)
    for position in range(start, end):
        key = keys[position]
        goes_left = uint64(work.goes_left[uint64(key & _ROW)])
        keys[middle] = work.spare[n_right] = key
        middle += goes_left
        n_right += uint64(1) - goes_left
    for position in range(n_right):
        keys[middle + position] = work.spare[position]
    return middle
