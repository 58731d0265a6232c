"""How much less rows are worth when some belong together, such as those of one person."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import InputError
from gnnfair.fairness.columns import MISSING, Column, as_column, combinations
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import in_rows

# A few clusters say little about how alike their rows are, so this many are added whose rows all agree.
_PADDING = 6


def as_clusters(values: Any) -> Column | None:
    column = None if values is None else as_column(values, "The cluster")
    if column is not None and column.codes.min() == MISSING:
        raise InputError(f"The cluster is missing {in_rows(column.codes == MISSING)}.")
    return column


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is the rows that one cluster has in one group."""

    codes: NDArray
    """Each row's unit."""
    group: NDArray
    """Each unit's group, as `cluster` has its cluster."""
    cluster: NDArray
    n_groups: int

    @classmethod
    def of(cls, clusters: Column, groups: Column) -> "Units":
        codes, rows = combinations([clusters, groups])
        group, cluster = (column.codes[rows].astype(np.intp) for column in (groups, clusters))
        return cls(codes.astype(np.intp), group, cluster, len(groups.levels))

    def sums(self, values: NDArray | None) -> Floats:
        return np.bincount(self.codes, values, len(self.group)).astype(float)

    def effective_size(self, hits: NDArray, misses: NDArray) -> Floats:
        """Take a rate's sums by [class, unit]. Return [class, group]: the independent rows as precise."""
        return np.array([self._size(*pair) for pair in zip(hits, misses, strict=True)])

    @np.errstate(divide="ignore", invalid="ignore")
    def _size(self, hits: NDArray, misses: NDArray) -> Floats:
        def by_group(values: NDArray) -> NDArray:
            return np.bincount(self.group, values, self.n_groups)

        sizes = hits + misses
        total = by_group(sizes)
        rate = by_group(hits) / total
        residual = hits - np.nan_to_num(rate)[self.group] * sizes
        # Where groups compete within a cluster, as for one vacancy, their gap varies more than each rate.
        of_others = np.bincount(self.cluster, residual)[self.cluster] - residual
        covariance = by_group(residual * of_others) / (total * (total.sum() - total))
        variance = by_group(residual**2) / total**2 + np.fmax(-covariance, 0)
        n_units = total**2 / by_group(sizes**2)
        alike = variance * n_units / (rate * (1 - rate))  # 1 if each cluster is all hits or all misses
        evidence = np.minimum(n_units, np.minimum(by_group(hits > 0), by_group(misses > 0)))
        return n_units * (evidence + _PADDING) / (np.where(evidence > 0, alike * evidence, 0) + _PADDING)
