"""Training rows with each value replaced by its rank. Nothing is lost, so the splits are CART's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnnfair.compiling import compiled
from gnnfair.errors import require
from gnnfair.models.trees.rows import as_cells, as_flags, as_matrix, count_groups

MAX_NARROW = 256
"""A column of at most this many values is narrow, and is searched by histogram. Wide ones stay sorted."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Ranks(NamedTuple):
    """What the kernels read. The bins of all columns are numbered in one run, the narrow columns first."""

    narrow: NDArray[np.uint8]  # [row, narrow column]
    wide: NDArray[np.int64]  # [wide column, position]: rank << 32 | row, ascending
    cells: NDArray[np.uint8]  # [row]: 2 × group + label
    repeats: NDArray[np.int32]  # [row]: how many equal rows it stands for
    first_bin: NDArray[np.uint32]  # [column + 1]
    column_of: NDArray[np.uint32]  # [narrow bin]
    is_category: NDArray[np.bool_]  # [column]


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Made once, and shared by any number of fits and threads.

    A numeric feature with missing values gives two columns, which rank them last and first. The search
    then tries them on both sides of every threshold.
    """

    ranks: Ranks
    values: NDArray[np.float64]  # [bin]
    features: NDArray[np.intp]  # [column]
    is_category: NDArray[np.bool_]  # [feature]
    has_missing: NDArray[np.bool_]  # [feature]
    counts: NDArray[np.int64]  # [group, label]

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        is_category: ArrayLike | None = None,
    ) -> "BinnedRows":
        """Take numbers (NaN where missing), labels 0 and 1, and groups numbered from 0."""
        matrix = as_matrix(X)
        cells, flags = as_cells(y, groups, len(matrix)), as_flags(is_category, matrix.shape[1])
        columns = [
            column
            for feature, values in enumerate(matrix.T)
            for column in _columns(feature, np.ascontiguousarray(values), flags[feature])
        ]
        narrow = [column for column in columns if len(column.values) <= MAX_NARROW]
        wide = [column for column in columns if len(column.values) > MAX_NARROW]
        columns = narrow + wide
        counts = np.bincount(cells, minlength=2 * count_groups(cells)).reshape(-1, 2)

        codes = np.array([column.ranks for column in narrow], np.uint8).reshape(-1, len(cells))
        if wide:
            kept, repeats = np.arange(len(cells)), np.ones(len(cells), np.int32)
        else:
            kept, repeats = _distinct_rows(codes, cells)
        keys = np.empty((len(wide), len(kept)), np.int64)
        for row, column in zip(keys, wide, strict=True):
            row[:] = np.sort(column.ranks.astype(np.int64) << 32 | kept)
        sizes = np.array([len(column.values) for column in columns], np.intp)
        features = np.array([column.feature for column in columns], np.intp)
        has_missing = np.zeros(len(flags), bool)
        has_missing[[column.feature for column in columns if np.isnan(column.values[-1])]] = True
        ranks = Ranks(
            narrow=np.ascontiguousarray(codes.take(kept, axis=1).T),
            wide=keys,
            cells=cells[kept],
            repeats=repeats,
            first_bin=np.append(0, sizes.cumsum()).astype(np.uint32),
            column_of=np.repeat(np.arange(len(narrow), dtype=np.uint32), sizes[: len(narrow)]),
            is_category=flags[features],
        )
        return cls(
            ranks,
            np.concatenate([[], *(column.values for column in columns)]),
            features,
            flags,
            has_missing,
            counts,
        )


class _Column(NamedTuple):
    feature: int
    values: NDArray[np.float64]
    ranks: NDArray[np.integer]


def _columns(feature: int, numbers: NDArray[np.float64], is_category: bool) -> list[_Column]:
    codes, firsts = _number_few(numbers.view(np.uint64))
    if len(firsts):
        values, rank_of_code = np.unique(numbers[firsts], return_inverse=True)
        ranks = rank_of_code.astype(np.uint8).take(codes)
    else:
        values, ranks = np.unique(numbers, return_inverse=True)
    require(not np.isinf(values).any(), f"Feature {feature} holds an infinite value.")
    if len(values) == 1:
        return []
    columns = [_Column(feature, values, ranks)]
    if np.isnan(values[-1]) and not is_category and len(values) > 2:
        columns.append(_Column(feature, np.roll(values, 1), (ranks.astype(np.int32) + 1) % len(values)))
    return columns


@compiled(nogil=True)
def _number_few(bits: NDArray[np.uint64]) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """Number the values as they appear, with no sort. Also return the first row of each: none if too many."""
    table = np.full(4096, -1, np.int16)
    seen, firsts = np.empty(MAX_NARROW, np.uint64), np.empty(MAX_NARROW, np.intp)
    codes, count = np.empty(len(bits), np.uint8), 0
    for row in range(len(bits)):
        slot = np.int64((bits[row] ^ bits[row] >> np.uint64(32)) * _MIX >> np.uint64(52))
        while table[slot] >= 0 and seen[table[slot]] != bits[row]:
            slot = (slot + 1) & 4095
        if table[slot] < 0:
            if count == MAX_NARROW:
                return codes, firsts[:0]
            table[slot], seen[count], firsts[count] = count, bits[row], row
            count += 1
        codes[row] = table[slot]
    return codes, firsts[:count]


@compiled(nogil=True)
def _distinct_rows(
    codes: NDArray[np.uint8], cells: NDArray[np.uint8]
) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Return the first of each set of equal rows, and the set's size."""
    n_columns, n_rows = codes.shape
    hashes = np.empty(n_rows, np.uint64)
    for row in range(n_rows):
        hashes[row] = cells[row] * _MIX
    for column in range(n_columns):
        for row in range(n_rows):
            hashes[row] = (hashes[row] ^ hashes[row] >> np.uint64(29) ^ codes[column, row]) * _MIX
    size = 4
    while size < 2 * n_rows:
        size *= 2
    table = np.full(size, -1, np.int32)
    firsts, repeats, count = np.empty(n_rows, np.intp), np.zeros(n_rows, np.int32), 0
    for row in range(n_rows):
        slot = np.int64(hashes[row] >> np.uint64(32)) & (size - 1)
        while table[slot] >= 0:
            other = firsts[table[slot]]
            if hashes[other] == hashes[row]:
                differs = cells[other] != cells[row]
                for column in range(n_columns):
                    differs |= codes[column, other] != codes[column, row]
                if not differs:
                    break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], firsts[count] = count, row
            count += 1
        repeats[table[slot]] += 1
    return firsts[:count], repeats[:count]
