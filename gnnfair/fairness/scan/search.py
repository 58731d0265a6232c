"""Finding the subgroup with the highest penalised score, for one likelihood and direction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.scan.likelihoods import Likelihood
from gnnfair.fairness.scan.space import Space, Starts, Subgroup

_SHIFTS, _FINE_SHIFTS = 32, 256
_NEARBY, _NEARBY_STARTS = 1.05 ** np.arange(-4, 4), 40
_FINALISTS, _TIE = 3, 1e-9
# A search through every subgroup is made while it adds up no more cells, or costs no more rows, than this.
_EXHAUSTIVE_CELLS, _FINE_ROWS = 20_000_000, 200_000
_EXHAUSTIVE_STARTS = 50_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A subgroup, scored exactly."""

    subgroup: Subgroup
    cells: NDArray[np.bool_]
    shift: float
    score: float


@dataclass(frozen=True, eq=False)
class Table:
    shifts: Floats
    costs: NDArray[np.float32]
    """[cell, shift]. It does not depend on the outcomes, so every redraw shares it."""

    def __add__(self, other: "Table") -> "Table":
        return Table(np.append(self.shifts, other.shifts), np.hstack([self.costs, other.costs]))


@dataclass(frozen=True, eq=False)
class Search:
    space: Space
    likelihood: Likelihood
    sign: int
    """1 where more is observed than expected, and -1 where less."""
    penalty: float

    def statistic(self, residuals: Floats, starts: Starts, alive: NDArray[np.uint64]) -> float:
        """Return the best score on the grid, for residuals by cell. Redraws are compared by this."""
        return float(self._ascend(self._table, residuals, starts, alive)[1].max())

    def best(self, starts: Starts, free: NDArray[np.bool_], rng: np.random.Generator) -> Fit:
        """Return the best subgroup of the `free` cells, refined until its exact score stops rising."""
        space, table = self.space, self._table
        count = space.n_exhaustive_starts()
        if count <= _EXHAUSTIVE_STARTS and count * space.n_cells <= _EXHAUSTIVE_CELLS:
            starts = space.exhaustive_starts()
            table = self._fine_table if len(space.cell_of_row) <= _FINE_ROWS else table
        best = self.fit(np.ones(space.offsets[-1], bool), free)
        best = self._improved(best, table, starts, free)
        while best.shift:
            nearby = self._tabulate(min(abs(best.shift), self.likelihood.shifts[1]) * _NEARBY)
            starts = space.starts_near(best.subgroup, _NEARBY_STARTS, rng)
            earlier, best = best, self._improved(best, self._table + nearby, starts, free)
            if best.score <= earlier.score + _TIE:
                break
        return best

    def _improved(self, best: Fit, table: Table, starts: Starts, free: NDArray[np.bool_]) -> Fit:
        """Score the ascents' best few exactly, since the grid may misjudge their order."""
        subgroups, scores = self._ascend(table, self.residuals, starts, self.space.as_bits(free))
        ranked = subgroups[np.argsort(-scores, kind="stable")[: 100 * _FINALISTS]]
        finalists = list({subgroup.tobytes(): subgroup for subgroup in ranked}.values())[:_FINALISTS]
        for fit in (self.fit(subgroup, free) for subgroup in finalists if (subgroup != best.subgroup).any()):
            is_plainer = self.space.n_listed(fit.subgroup) < self.space.n_listed(best.subgroup)
            if fit.score > best.score + (-_TIE if is_plainer else _TIE):
                best = fit
        return best

    def fit(self, subgroup: Subgroup, free: NDArray[np.bool_]) -> Fit:
        cells, shift, ratio = self.space.cells_of(subgroup) & free, 0.0, 0.0
        if self.sign * self.residuals[cells].sum() > 0:
            shift, ratio = self.likelihood.fit(cells[self.space.cell_of_row])
        return Fit(subgroup, cells, shift, max(ratio, 0) - self.penalty * self.space.n_listed(subgroup))

    @cached_property
    def residuals(self) -> Floats:
        return self.space.by_cell(self.likelihood.residuals)

    @cached_property
    def _table(self) -> Table:
        return self._tabulate(self._grid(_SHIFTS))

    @cached_property
    def _fine_table(self) -> Table:
        return self._tabulate(self._grid(_FINE_SHIFTS))

    def _grid(self, count: int) -> Floats:
        """Steps of one ratio lose the same small part of any score. Past 8 the scores barely change."""
        error, largest = self.likelihood.shifts
        body = np.geomspace(min(error / 2, 0.5), 8, count - count // 8, endpoint=False)
        return np.append(body, np.geomspace(8, largest, count // 8))

    def _tabulate(self, sizes: Floats) -> Table:
        costs = np.empty((len(sizes), self.space.n_cells), np.float32)
        for row, size in zip(costs, sizes, strict=True):
            row[:] = self.space.by_cell(self.likelihood.cost(self.sign * size))
        return Table(self.sign * sizes, np.ascontiguousarray(costs.T))

    def _ascend(
        self, table: Table, residuals: Floats, starts: Starts, alive: NDArray[np.uint64]
    ) -> tuple[NDArray[np.bool_], Floats]:
        from gnnfair.fairness.scan.kernel import ascend  # here, so that an audit never waits for numba

        subgroups, scores = starts.subgroups.copy(), np.empty(len(starts.subgroups))
        data = (self.space.codes, self.space.offsets, alive, residuals, table.costs, table.shifts)
        ascend(*data, self.penalty, subgroups, starts.orders, scores)
        return subgroups, scores
