"""What is measured in each group: rates from the table of counts, their sums and their ratios."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import Estimate, Floats, proportion

# The cells that are hits, those that are misses, and what a group without either lacks.
_DEFINITIONS = {
    "base_rate": ("tp fn", "fp tn", "has no weight"),
    "selection_rate": ("tp fp", "fn tn", "has no weight"),
    "tpr": ("tp", "fn", "has no row of class {}"),
    "fpr": ("fp", "tn", "has no row outside class {}"),
    "fnr": ("fn", "tp", "has no row of class {}"),
    "precision": ("tp", "fp", "has no prediction of class {}"),
}


class Measure(Protocol):
    """Something with a value for each [..., class, group]."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> list[Hashable]:
        """[None] if the measure is of all the classes together."""

    def at(self, z: float) -> Estimate:
        """Return the values, with limits at `z` standard errors."""

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        """Return the numerator and denominator of each rate behind one value."""

    def lack(self, groups: list[Hashable]) -> str | None:
        """Say why a value is undefined, if one is."""


@dataclass(frozen=True, eq=False)
class Rate:
    name: str
    classes: list[Hashable]
    hits: NDArray
    total: NDArray
    size: NDArray
    """The number of independent, unweighted rows that would be as precise."""
    complaint: str

    @cached_property
    def value(self) -> Floats:
        return share(self.hits, self.total)

    def at(self, z: float) -> Estimate:
        return proportion(self.value, self.size, z)

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return {self.name: [self.hits[row, group].item(), self.total[row, group].item()]}

    def lack(self, groups: list[Hashable]) -> str | None:
        for row, group in np.argwhere(self.total == 0)[:1]:
            return f"group {name_of(groups[group])} {self.complaint.format(self.classes[row])}"
        return None


@dataclass(frozen=True, eq=False)
class SumOverClasses:
    name: str
    rate: Rate

    @property
    def classes(self) -> list[Hashable]:
        return [None]

    def at(self, z: float) -> Estimate:
        return self.rate.at(z).summed(axis=-2)

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return {
            f"{self.rate.name} of {name}": self.rate.counts(index, group)[self.rate.name]
            for index, name in enumerate(self.rate.classes)
        }

    def lack(self, groups: list[Hashable]) -> str | None:
        return self.rate.lack(groups)


@dataclass(frozen=True, eq=False)
class Ratio:
    above: Rate
    below: Rate
    complaint: str
    """For a group whose divisor is 0."""

    @property
    def name(self) -> str:
        return f"{self.above.name} / {self.below.name}"

    @property
    def classes(self) -> list[Hashable]:
        return self.above.classes

    def at(self, z: float) -> Estimate:
        ratio = self.above.at(z).over(self.below.at(z))
        return replace(ratio, high=np.where(np.isnan(ratio.value), np.nan, ratio.high))

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return self.above.counts(row, group) | self.below.counts(row, group)

    def lack(self, groups: list[Hashable]) -> str | None:
        divisor = replace(self.below, total=self.below.hits, complaint=self.complaint)
        return self.below.lack(groups) or self.above.lack(groups) or divisor.lack(groups)


def rate(name: str, counts: Counts) -> Rate:
    *cells, complaint = _DEFINITIONS[name]
    hits, misses = map(counts.total, cells)
    squares = tuple(map(counts.squares.total, cells)) if counts.squares else None
    return Rate(name, counts.classes, hits, hits + misses, effective_size(hits, misses, squares), complaint)


def accuracy(counts: Counts) -> Rate:
    """Return the share of right answers. `counts` must have every class."""

    def right_and_wrong(table: Counts) -> tuple[NDArray, NDArray]:
        return table.tp.sum(axis=-2, keepdims=True), table.fn.sum(axis=-2, keepdims=True)

    hits, misses = right_and_wrong(counts)
    size = effective_size(hits, misses, right_and_wrong(counts.squares) if counts.squares else None)
    return Rate("accuracy", [None], hits, hits + misses, size, "has no weight")


@np.errstate(divide="ignore", invalid="ignore")
def effective_size(hits: NDArray, misses: NDArray, squares: tuple[NDArray, ...] | None) -> NDArray:
    """Return the smaller of Kish's size and the linearised one, which sees weights that follow outcomes."""
    total = hits + misses
    if squares is None:
        return total
    linearised = squares[0] * misses / hits + squares[1] * hits / misses
    return total**2 / np.fmax(squares[0] + squares[1], linearised)


def share(part: NDArray, total: NDArray) -> Floats:
    """Divide, with NaN where there is nothing to divide by."""
    return np.divide(part, total, out=np.full(np.broadcast(part, total).shape, np.nan), where=total > 0)
