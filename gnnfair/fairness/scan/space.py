"""The subgroups that some features allow: each keeps a set of every feature's values."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.columns import Column, combinations

Subgroup = NDArray[np.bool_]
"""Whether each value is kept, feature after feature."""


@dataclass(frozen=True, eq=False)
class Starts:
    subgroups: NDArray[np.bool_]
    """[start, value]"""
    orders: NDArray[np.int64]
    """[start, step]: the features to improve, in turn."""


@dataclass(frozen=True, eq=False)
class Space:
    """Rows that agree in every feature form a cell, and the search sees only cells."""

    levels: dict[Hashable, list[Any]]
    offsets: NDArray[np.int64]
    cell_of_row: NDArray[np.intp]
    n_cells: int
    codes: NDArray[np.uint16]
    """[feature, cell], padded to whole words of 64 cells."""

    @classmethod
    def of(cls, features: dict[Hashable, Column]) -> "Space":
        cells, examples = combinations(features.values())
        codes = np.zeros((len(features), -(-len(examples) // 64) * 64), np.uint16)
        for row, column in zip(codes, features.values(), strict=True):
            row[: len(examples)] = column.codes[examples]
        offsets = np.cumsum([0, *(len(column.levels) for column in features.values())], dtype=np.int64)
        levels = {name: column.levels for name, column in features.items()}
        return cls(levels, offsets, cells.astype(np.intp), len(examples), codes)

    def by_cell(self, values: NDArray) -> NDArray:
        return np.bincount(self.cell_of_row, values, self.n_cells)

    def as_bits(self, cells: NDArray[np.bool_]) -> NDArray[np.uint64]:
        padded = np.pad(cells, (0, self.codes.shape[1] - self.n_cells))
        return np.packbits(padded, bitorder="little").view("<u8").astype(np.uint64)

    def cells_of(self, subgroup: Subgroup) -> NDArray[np.bool_]:
        cells = np.ones(self.n_cells, bool)
        for codes, kept in zip(self.codes, self._parts(subgroup), strict=True):
            if not kept.all():
                cells &= kept.take(codes[: self.n_cells])
        return cells

    def described(self, subgroup: Subgroup) -> dict[Hashable, list[Any]]:
        return {
            name: [levels[code] for code in np.flatnonzero(kept)]
            for (name, levels), kept in zip(self.levels.items(), self._parts(subgroup), strict=True)
            if not kept.all()
        }

    def n_listed(self, subgroup: Subgroup) -> int:
        return sum(int(kept.sum()) for kept in self._parts(subgroup) if not kept.all())

    def _parts(self, subgroup: Subgroup) -> list[Subgroup]:
        return np.split(subgroup, self.offsets[1:-1], axis=-1)

    def random_starts(self, count: int, rng: np.random.Generator) -> Starts:
        """Start from everyone, and then from subgroups around random cells that restrict a few features."""
        orders = rng.random((count, len(self.levels))).argsort(axis=1)
        # The restricted features come last, so that they steer the first steps.
        is_free = orders.argsort(axis=1) < len(self.levels) - rng.integers(1, 5, (count, 1))
        subgroups = self._spread(is_free) | (
            rng.random((count, self.offsets[-1])) < rng.uniform(0, 0.6, (count, 1))
        )
        anchors = self.codes[:, rng.integers(self.n_cells, size=count)].T + self.offsets[:-1]
        np.put_along_axis(subgroups, anchors, True, axis=1)
        subgroups[0] = True
        return Starts(subgroups, orders)

    def starts_near(self, subgroup: Subgroup, count: int, rng: np.random.Generator) -> Starts:
        """Start from this subgroup, and then from random ones that share half its features."""
        starts, is_shared = self.random_starts(count, rng), rng.random((count, len(self.levels))) < 0.5
        is_shared[0] = True
        return Starts(np.where(self._spread(is_shared), subgroup, starts.subgroups), starts.orders)

    def _spread(self, by_feature: NDArray) -> NDArray:
        return np.repeat(by_feature, np.diff(self.offsets), axis=1)

    def n_exhaustive_starts(self) -> int:
        return math.prod(2 ** min(size, 64) - 1 for size in sorted(np.diff(self.offsets).tolist())[:-1])

    def exhaustive_starts(self) -> Starts:
        """List every choice for all the features but the largest, which one step then settles."""
        count, largest = self.n_exhaustive_starts(), int(np.diff(self.offsets).argmax())
        subgroups, number = np.ones((count, self.offsets[-1]), bool), np.arange(count)
        for feature, part in enumerate(self._parts(subgroups)):
            if feature != largest:
                number, choice = np.divmod(number, 2 ** part.shape[1] - 1)
                part[:] = (choice[:, None] + 1) >> np.arange(part.shape[1]) & 1
        return Starts(subgroups, np.full((count, 1), largest, np.int64))
