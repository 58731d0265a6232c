"""The genetic operators of pruning.

Nodes are numbered in preorder, which is the lexicographic order of their paths from the root. So a
node's left child is the next node, and its subtree ends before `end[node]`. A pruning is a sorted row
of the inner nodes that become leaves, none under another, padded with -1.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from gnnfair.compiling import compiled

_kernel = compiled(nogil=True, error_model="numpy")
# These allocate nothing, and counting references to their arrays would cost more than their work.
_helper = numba.njit(
    error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)
_MUTATION_RATE = 0.3
_MUTATION_REACH = 10  # a mutation makes up to a tenth as many moves as there are leaves, each a tenth as deep


@_helper
def _bits(state: NDArray) -> np.uint64:
    """Vigna's splitmix64, which is several times quicker here than a call into NumPy's generator."""
    bits = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@_helper
def _uniform(state: NDArray) -> float:
    return np.int64(_bits(state) >> np.uint64(11)) * 2.0**-53


@_helper
def _length(cuts: NDArray) -> int:
    low, high = 0, len(cuts)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cuts[middle] < 0 else (middle + 1, high)
    return low


@_kernel
def _padded(cuts: NDArray, starts: NDArray) -> NDArray:
    width = 1
    for row in range(len(starts) - 1):
        width = max(width, starts[row + 1] - starts[row])
    rows = np.empty((len(starts) - 1, width), np.int32)
    for row in range(len(rows)):
        own, target = cuts[starts[row] : starts[row + 1]], rows[row]
        for place in range(width):
            target[place] = -1
        for place in range(len(own)):
            target[place] = own[place]
    return rows


@_kernel
def preorder(left: NDArray, right: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return, for each node in preorder, its number in the tree, its parent, its depth and its `end`."""
    count = len(left)
    order, parent, depth = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int32)
    waiting, place = [(0, -1)], 0
    while waiting:
        node, above = waiting.pop()
        order[place], parent[place], depth[place] = node, above, depth[above] + 1 if place else 0
        if left[node] >= 0:
            waiting.append((int(right[node]), place))
            waiting.append((int(left[node]), place))
        place += 1
    end = np.empty(count, np.int32)
    for place in range(count):
        end[place] = place + 1
    for place in range(count - 1, 0, -1):
        end[parent[place]] = max(end[parent[place]], end[place])
    return order, parent, depth, end


@_kernel
def draw(size: int, chance: NDArray, end: NDArray, state: NDArray) -> NDArray:
    """Walk down, cutting each node with its `chance`. The first pruning is the whole tree."""
    cuts, starts, count = np.empty(size * (len(end) // 4 + 1), np.int32), np.zeros(size + 1, np.int64), 0
    for row in range(1, size):
        node = 1
        while node < len(end):
            if end[node] > node + 1 and _uniform(state) < chance[node]:
                cuts[count] = node
                count, node = count + 1, end[node]
            else:
                node += 1
        starts[row + 1] = count
    return _padded(cuts, starts)


@_helper
def _cross(mother: NDArray, father: NDArray, end: NDArray, twins: NDArray, state: NDArray) -> tuple:
    """Deal the parents' cuts, in order, to the rows of `twins`, and return how many each got.

    A child refuses a cut that is at or under its last one, and the other child is then offered it.
    """
    bias, one = np.uint64(256 * (0.2 + 0.6 * _uniform(state))), np.uint64(1)
    at_mother = at_father = first = second = first_free = second_free = bits = np.uint64(0)
    n_mother, n_father, past = np.uint64(_length(mother)), np.uint64(_length(father)), np.uint64(len(end))
    for step in range(n_mother + n_father):
        bits = bits >> np.uint64(8) if step & 7 else _bits(state)
        hers = np.uint64(mother[at_mother]) if at_mother < n_mother else past
        his = np.uint64(father[at_father]) if at_father < n_father else past
        # Written without branches, since these would be coin flips.
        cut, is_hers = min(hers, his), np.uint64(hers <= his)
        at_mother, at_father = at_mother + is_hers, at_father + one - is_hers
        fits_first, fits_second = cut >= first_free, cut >= second_free
        to_first = np.uint64(fits_first & ((bits & np.uint64(255) < bias) | (not fits_second)))
        to_second = np.uint64(fits_second) & ~to_first
        twins[0, first] = twins[1, second] = cut
        first, second, after = first + to_first, second + to_second, np.uint64(end[cut])
        first_free, second_free = max(first_free, after & -to_first), max(second_free, after & -to_second)
    return np.int64(first), np.int64(second)


@_helper
def _below(ordered: NDArray, count: int, value: int) -> int:
    """Count the first entries that are below `value`: a binary search without a branch to mispredict."""
    start, span = 0, count + 1
    while span > 1:
        start += (span >> 1) & -int(ordered[np.uint64(start + (span >> 1) - 1)] < value)
        span -= span >> 1
    return start


@_helper
def _insert(cuts: NDArray, count: int, node: int, end: NDArray) -> int:
    """Cut at `node`, drop the cuts above and under it, and return the new count."""
    start = stop = _below(cuts, count, node)
    while stop < count and cuts[stop] < end[node]:
        stop += 1
    if start and end[cuts[start - 1]] > node:
        start -= 1
    shift = start + 1 - stop
    if shift > 0:
        for place in range(count, stop, -1):
            cuts[np.uint64(place)] = cuts[np.uint64(place - 1)]
    elif shift < 0:
        for place in range(stop, count):
            cuts[np.uint64(place + shift)] = cuts[np.uint64(place)]
    cuts[start] = node
    return count + shift


@_helper
def _mutate(cuts: NDArray, count: int, shape: tuple, reached: tuple, spare: NDArray, state: NDArray) -> int:
    """Move some of the leaves that validation rows reach up or down, and return the new count of cuts."""
    (parent, end, height), (is_reached, reached_leaves, reached_before) = shape, reached
    # In order, the leaves are a run of the whole tree's, a cut, another run, and so on.
    old_cuts, totals, n_old, n_leaves, start = spare[0], spare[1], count, 0, 0
    for place in range(n_old):
        cut = old_cuts[place] = np.uint32(cuts[place])
        n_leaves += reached_before[cut] - start + is_reached[cut]
        totals[place], start = n_leaves, reached_before[np.uint32(end[cut])]
    n_leaves += len(reached_leaves) - start
    for _ in range(1 + int(_uniform(state) * -(-n_leaves // _MUTATION_REACH))):
        leaf = int(_uniform(state) * n_leaves)
        run = _below(totals, n_old, leaf + 1)
        if run == n_old:
            node = reached_leaves[leaf - n_leaves]
        else:
            cut = old_cuts[run]
            back = totals[run] - is_reached[cut] - leaf
            node = reached_leaves[reached_before[cut] - back] if back else cut
        distance = 1 + int(_uniform(state) * -(-height // _MUTATION_REACH))
        if _uniform(state) < 0.5:
            for _ in range(distance):
                node = parent[node] if parent[node] > 0 else node
        else:
            for _ in range(distance):
                if end[node] == node + 1:
                    break
                node += 1 + ((end[node + 1] - node - 1) & -np.int64(_uniform(state) >= 0.5))
        if end[node] == node + 1:  # a leaf of the whole tree
            node = parent[node]
        if node > 0:
            count = _insert(cuts, count, node, end)
    return count


@_kernel
def breed(prunings: NDArray, couples: NDArray, shape: tuple, reached: tuple, state: NDArray) -> NDArray:
    end = shape[1]
    twins, spare = np.empty((2, len(end) + 1), np.int32), np.empty((2, len(end)), np.int32)
    cuts = np.empty(2 * len(couples) * (len(end) // 4 + 1), np.int32)
    starts = np.zeros(2 * len(couples) + 1, np.int64)
    for couple in range(len(couples)):
        counts = _cross(prunings[couples[couple, 0]], prunings[couples[couple, 1]], end, twins, state)
        for twin in range(2):
            child, count = 2 * couple + twin, counts[twin]
            if _uniform(state) < _MUTATION_RATE:
                count = _mutate(twins[twin], count, shape, reached, spare, state)
            target = cuts[starts[child] :]
            for place in range(count):
                target[place] = twins[twin, place]
            starts[child + 1] = starts[child] + count
    return _padded(cuts, starts)


@_kernel
def confusion(prunings: NDArray, rows: NDArray, uncut: NDArray, change: NDArray) -> NDArray:
    """Return [cell, prediction, pruning]. A cut adds `change` [cell, node] to the whole tree's positives."""
    counts = np.empty((len(change), 2, len(prunings)), np.int64)
    for row in range(len(prunings)):
        length = _length(prunings[row])
        for cell in range(0, len(change), 2):  # a group's negatives and positives
            negatives, positives = uncut[cell], uncut[cell + 1]
            for place in range(length):
                cut = np.uint32(prunings[row, place])
                negatives, positives = negatives + change[cell, cut], positives + change[cell + 1, cut]
            counts[cell, 0, row], counts[cell, 1, row] = rows[cell] - negatives, negatives
            counts[cell + 1, 0, row], counts[cell + 1, 1, row] = rows[cell + 1] - positives, positives
    return counts
