"""The one table of counts that every metric of predictions comes from."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.fairness.clusters import Units

MAX_CELLS = 50_000_000
COLLAPSED_SHARE = 0.99
EVERY_CELL = "tp fp fn tn"
_ROWS_AT_A_TIME = 1 << 16  # so that the keys stay in the cache


def tally(
    codes: list[NDArray], shape: tuple[int, ...], weights: NDArray | None = None, *, squared: bool = False
) -> NDArray:
    """Count the rows, or add up their weights, for each combination of codes."""
    n_cells = int(np.prod(shape, dtype=float))
    require(
        n_cells <= MAX_CELLS,
        f"The table of counts would have {' × '.join(map('{:,}'.format, shape))} cells, "
        f"over the limit of {MAX_CELLS:,}. Use fewer groups or classes.",
    )
    table, step = np.zeros(n_cells, np.int64 if weights is None else float), max(_ROWS_AT_A_TIME, 4 * n_cells)
    for start in range(0, len(codes[0]), step):
        rows = slice(start, start + step)
        keys = codes[0][rows].astype(np.int32)
        for column, size in zip(codes[1:], shape[1:], strict=True):
            keys *= size
            keys += column[rows]
        part = None if weights is None else weights[rows] ** 2 if squared else weights[rows]
        table += np.bincount(keys, part, minlength=n_cells)
    return table.reshape(shape)


@dataclass(frozen=True, eq=False)
class Counts:
    """Each class against the rest. Every array is indexed [..., class, group].

    Leading axes hold many tables at once, such as those of simulated samples or candidate models.
    """

    tp: NDArray
    fp: NDArray
    fn: NDArray
    tn: NDArray
    classes: list[Hashable]
    squares: "Counts | None" = None
    """The same table for the squares of sampling weights, which tell how much the rows are worth."""
    units: Units | None = None
    by_unit: "Counts | None" = None
    """Where rows come in clusters, the same table with the units in place of the groups."""

    @classmethod
    def of(cls, confusion: NDArray, classes: list[Hashable], squares: NDArray | None = None) -> "Counts":
        """Take [..., group, label, prediction]. Nothing is subtracted, so an empty cell is exactly 0."""
        others = 1 - np.eye(len(classes))
        not_predicted = confusion @ others
        cells = (
            np.einsum("...gmm->...mg", confusion),
            np.einsum("...gam,am->...mg", confusion, others),
            np.einsum("...gmm->...mg", not_predicted),
            np.einsum("...gam,am->...mg", not_predicted, others),
        )
        tp, fp, fn, tn = (cell.astype(confusion.dtype, order="C") for cell in cells)
        return cls(tp, fp, fn, tn, classes, None if squares is None else cls.of(squares, classes))

    def only(self, classes: list[int]) -> "Counts":
        tp, fp, fn, tn = (cell[..., classes, :] for cell in (self.tp, self.fp, self.fn, self.tn))
        squares, by_unit = (table and table.only(classes) for table in (self.squares, self.by_unit))
        names = [self.classes[index] for index in classes]
        return Counts(tp, fp, fn, tn, names, squares, self.units, by_unit)

    def clustered(
        self, units: Units, labels: NDArray, predictions: NDArray, weights: NDArray | None
    ) -> "Counts":
        """Add the counts of each unit, from the rows that these counts are of."""
        shape = (len(self.classes), len(units.group))
        is_right = (labels == predictions) * (1.0 if weights is None else weights)
        is_wrong = (labels != predictions) * (1.0 if weights is None else weights)
        tp, fn = (tally([labels, units.codes], shape, part) for part in (is_right, is_wrong))
        fp = tally([predictions, units.codes], shape, is_wrong)
        tn = (tp.sum(axis=0) - tp) + (fn.sum(axis=0) - fn - fp).clip(min=0)
        return replace(self, units=units, by_unit=Counts(tp, fp, fn, tn, self.classes))

    def total(self, cells: str) -> NDArray:
        """Add up the named cells, such as "tp fn"."""
        return reduce(np.add, (getattr(self, name) for name in cells.split()))

    def is_collapsed(self, *, labelled: bool = True) -> bool:
        """Whether nearly everyone gets one answer, and the other classes are not themselves that rare."""
        predicted, actual = self.total("tp fp").sum(axis=-1), self.total("tp fn").sum(axis=-1)
        usual, size = predicted.argmax(), predicted.sum()
        is_fitting = labelled and size - predicted[usual] > (actual.sum() - actual[usual]) / 2
        return bool(predicted[usual] >= COLLAPSED_SHARE * size and not is_fitting)
