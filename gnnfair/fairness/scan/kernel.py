"""Coordinate ascent over subgroups, compiled.

At a fixed shift t, a subgroup's log-likelihood ratio is a sum over its cells of t · residual − cost(t).
So the best values of one feature are those whose own sum exceeds the penalty, and a step tries every t
of a grid at once. A subgroup is a bit for each cell and feature.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gnnfair.compiling import compiled

_TIE = 1e-9
_compiled = compiled(nogil=True, fastmath={"reassoc", "contract"})


@_compiled
def ascend(
    codes: NDArray,
    offsets: NDArray,
    alive: NDArray,
    residuals: NDArray,
    costs: NDArray,
    grid: NDArray,
    penalty: float,
    subgroups: NDArray,
    orders: NDArray,
    scores: NDArray,
) -> None:
    """Improve each of `subgroups` in place, one feature of its order at a time, and write its score.

    `codes` is [feature, cell], `costs` [cell, shift] and `subgroups` [start, value], with the values
    of feature f at `offsets[f]:offsets[f + 1]`. `alive` has a bit for each cell that may be used.
    """
    n_features, n_values = len(codes), subgroups.shape[1]
    masks, others = np.empty((n_features, len(alive)), np.uint64), np.empty(len(alive), np.uint64)
    listed, current = np.empty(n_features, np.int64), np.empty(n_values, np.bool_)
    sums, work = np.empty((n_values, len(grid) + 1), np.float64), np.empty((2, len(grid)), np.float64)
    present = np.empty(n_values, np.bool_)
    for start in range(len(subgroups)):
        chosen, score, step, settled = subgroups[start], -np.inf, 0, 0
        while settled < orders.shape[1]:
            feature, n_listed = orders[start, step % orders.shape[1]], 0
            for word in range(len(alive)):
                others[word] = alive[word]
            for other in range(n_features):
                first, last = offsets[other], offsets[other + 1]
                if _update(current[first:last], chosen[first:last]) or start + step == 0:
                    listed[other] = _mark(codes[other], chosen[first:last], masks[other])
                if other != feature and listed[other]:
                    n_listed += listed[other]
                    for word in range(len(alive)):
                        others[word] &= masks[other, word]
            first, last = offsets[feature], offsets[feature + 1]
            _add_up(others, codes[feature], residuals, costs, sums, present[first:last])
            found = _choose(sums, present[first:last], grid, penalty, work, chosen[first:last])
            found -= penalty * n_listed
            settled = 1 if found - score > _TIE * (1 + abs(found)) else settled + 1
            score, step = found, step + 1
            if settled == 1 and orders.shape[1] > 1 and _is_known_end(subgroups, scores, start, score):
                break
        scores[start] = score


@_compiled
def _is_known_end(subgroups: NDArray, scores: NDArray, start: int, score: float) -> bool:
    """An ascent that reaches the end of an earlier one would stay there."""
    for earlier in range(start):
        is_same = abs(scores[earlier] - score) <= _TIE * (1 + abs(score))
        for value in range(subgroups.shape[1] if is_same else 0):
            is_same &= subgroups[earlier, value] == subgroups[start, value]
        if is_same:
            return True
    return False


@_compiled
def _update(current: NDArray, chosen: NDArray) -> bool:
    has_changed = False
    for value in range(len(chosen)):
        has_changed |= current[value] != chosen[value]
        current[value] = chosen[value]
    return has_changed


@_compiled
def _mark(codes: NDArray, chosen: NDArray, mask: NDArray) -> int:
    """Set the bits of the cells with a chosen value, and count the values. All of them count as none."""
    n_chosen = 0
    for value in range(len(chosen)):
        n_chosen += chosen[value]
    if n_chosen == len(chosen):
        return 0
    for word in range(len(mask)):
        bits = np.uint64(0)
        for bit in range(64):
            bits |= np.uint64(chosen[codes[np.uint64(64 * word + bit)]]) << np.uint64(bit)
        mask[word] = bits
    return n_chosen


@_compiled
def _add_up(
    cells: NDArray, codes: NDArray, residuals: NDArray, costs: NDArray, sums: NDArray, present: NDArray
) -> None:
    """For each value, add up the costs of its cells and, in the last column, their residuals."""
    n_shifts = costs.shape[1]
    for value in range(len(present)):
        present[value] = False
    for word in range(len(cells)):
        bits = cells[word]
        while bits:
            cell = np.uint64(64 * word) + trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            code = codes[cell]
            if not present[code]:
                present[code] = True
                for shift in range(n_shifts + 1):
                    sums[code, shift] = 0
            for shift in range(n_shifts):
                sums[code, shift] += costs[cell, shift]
            sums[code, n_shifts] += residuals[cell]


@_compiled
def _choose(
    sums: NDArray, present: NDArray, grid: NDArray, penalty: float, work: NDArray, chosen: NDArray
) -> float:
    """Pick the best values, or all at no penalty, and return what they score."""
    n_shifts, of_all, of_best = len(grid), work[0], work[1]
    for shift in range(n_shifts):
        of_all[shift] = of_best[shift] = 0
    for value in range(len(present)):
        if present[value]:
            residual = sums[value, n_shifts]
            for shift in range(n_shifts):
                gain = grid[shift] * residual - sums[value, shift]
                of_all[shift] += gain
                of_best[shift] += gain - penalty if gain > penalty else 0.0
    unrestricted, best = 0.0, 0
    for shift in range(n_shifts):
        if of_all[shift] > unrestricted:
            unrestricted = of_all[shift]
        if of_best[shift] > of_best[best]:
            best = shift
    is_free = of_best[best] <= unrestricted * (1 + _TIE)
    for value in range(len(present)):
        chosen[value] = is_free or (
            present[value] and grid[best] * sums[value, n_shifts] - sums[value, best] > penalty
        )
    return unrestricted if is_free else of_best[best]
