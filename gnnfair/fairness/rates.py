"""What is measured in each group: rates from the table of counts, their sums and their ratios."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.clusters import Units
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.counts import EVERY_CELL, Counts
from gnnfair.fairness.estimates import Estimate, Floats, Limits, proportion
from gnnfair.fairness.inputs import FEWEST_PEOPLE

Cell = tuple[Hashable, Hashable]
"""A group and a class."""

# The cells that are hits, those that are misses, and what a group without either lacks.
_DEFINITIONS = {
    "base_rate": ("tp fn", "fp tn", "has no row"),
    "selection_rate": ("tp fp", "fn tn", "has no row"),
    "non_selection_rate": ("fn tn", "tp fp", "has no row"),
    "tpr": ("tp", "fn", "has no row of class {}"),
    "fpr": ("fp", "tn", "has no row outside class {}"),
    "fnr": ("fn", "tp", "has no row of class {}"),
    "precision": ("tp", "fp", "has no prediction of class {}"),
}
_PADDING = 2  # rows of each outcome, as in Agresti and Coull's interval at 95%


class Measure(Protocol):
    """Something with a value for each [..., class, group]."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> list[Hashable]:
        """[None] if the measure is of all the classes together."""

    @property
    def value(self) -> Floats:
        """NaN where undefined."""

    @property
    def size(self) -> NDArray:
        """The number of independent, unweighted rows behind each value."""

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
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

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        if (z, limits) not in self._estimates:  # several metrics compare one rate
            self._estimates[z, limits] = limits(self.value, self.size, z)
        return self._estimates[z, limits]

    @cached_property
    def _estimates(self) -> dict[tuple[float, Limits], Estimate]:
        return {}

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
    by_unit: tuple[Units, NDArray, NDArray] | None = None
    """Where rows come in clusters, the rate's hits and misses by [class, unit]."""

    def of_shared_classes(self) -> "SumOverClasses":
        """Leave out each class of which a group has too few people, if two classes remain."""
        is_large = _is_large(self.rate)
        kept = np.flatnonzero(is_large[:, is_large.sum(axis=0) > 1].all(axis=1))
        if not 1 < len(kept) < len(is_large):
            return self
        whole, by_unit = self.rate, self.by_unit
        parts = {name: getattr(whole, name)[kept] for name in ("hits", "total", "size")}
        shared = replace(whole, classes=[whole.classes[row] for row in kept], **parts)
        return SumOverClasses(self.name, shared, by_unit and (by_unit[0], by_unit[1][kept], by_unit[2][kept]))

    @property
    def size(self) -> NDArray:
        return self.rate.size.min(axis=-2, keepdims=True)

    @property
    def classes(self) -> list[Hashable]:
        return [None]

    @cached_property
    def value(self) -> Floats:
        return self.rate.value.sum(axis=-2, keepdims=True)

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        mean, n_classes = self._mean.at(z, limits), len(self.rate.classes)
        return Estimate(self.value, n_classes * mean.low, n_classes * mean.high)

    @cached_property
    def _mean(self) -> Rate:
        mean = mixture(self.rate, 1 / len(self.rate.classes))
        if self.by_unit is None:
            return mean
        units, *sums = self.by_unit  # a cluster may have rows of several classes
        scale = np.nan_to_num(share(1, self.rate.total))[:, units.group]
        hits, misses = ((part * scale).sum(axis=0, keepdims=True) for part in sums)
        return replace(mean, size=np.minimum(mean.size, units.effective_size(hits, misses)))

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
    size: NDArray

    @classmethod
    def of_errors(cls, fpr: Rate, fnr: Rate, *, is_clustered: bool) -> tuple["Ratio", "Ratio"]:
        """Return FPR / FNR and its inverse."""
        # Combining limits twice runs short in groups of a few rows, which one row less makes up for.
        # A cluster moves both rates at once, which may double the variance.
        size = np.minimum(fpr.size, fnr.size)
        fpr, fnr = (
            replace(one, size=one.size**2 / (one.size + 1) / (1 + is_clustered)) for one in (fpr, fnr)
        )
        return (
            cls(fpr, fnr, "has no false negative for class {}", size),
            cls(fnr, fpr, "has no false positive for class {}", size),
        )

    @property
    def name(self) -> str:
        return f"{self.above.name} / {self.below.name}"

    @property
    def classes(self) -> list[Hashable]:
        return self.above.classes

    @cached_property
    def value(self) -> Floats:
        return share(self.above.value, self.below.value)

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        ratio = self.above.at(z, limits).over(self.below.at(z, limits))
        return Estimate(ratio.value, ratio.low, np.where(np.isnan(ratio.value), np.nan, ratio.high))

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return self.above.counts(row, group) | self.below.counts(row, group)

    def lack(self, groups: list[Hashable]) -> str | None:
        divisor = replace(self.below, total=self.below.hits, complaint=self.complaint)
        return self.below.lack(groups) or self.above.lack(groups) or divisor.lack(groups)


@dataclass(frozen=True, eq=False)
class Comparable:
    """A measure of one table, with NaN for the values that decide nothing."""

    whole: Measure
    is_used: NDArray
    is_large: NDArray
    is_thin: bool
    """No class has two values of enough people, so those of fewer are used."""

    @classmethod
    def of(cls, measure: Measure) -> "Comparable":
        is_large = _is_large(measure)
        is_thin = not (is_large.sum(axis=-1) > 1).any()
        is_used = ~np.isnan(measure.value) if is_thin else is_large
        return cls(measure, is_used & (is_used.sum(axis=-1, keepdims=True) > 1), is_large, is_thin)

    @property
    def name(self) -> str:
        return self.whole.name

    @property
    def classes(self) -> list[Hashable]:
        return self.whole.classes

    @cached_property
    def value(self) -> Floats:
        return np.where(self.is_used, self.whole.value, np.nan)

    @property
    def size(self) -> NDArray:
        return self.whole.size

    def at(self, z: float, limits: Limits = proportion) -> Estimate:
        parts = vars(self.whole.at(z, limits)).values()
        return Estimate(*(np.where(self.is_used, part, np.nan) for part in parts))

    def counts(self, row: int, group: int) -> dict[str, list[float]]:
        return self.whole.counts(row, group)

    def lack(self, groups: list[Hashable]) -> str | None:
        return self.whole.lack(groups)


def _is_large(measure: Measure) -> NDArray:
    return (measure.size > FEWEST_PEOPLE - 0.5) & ~np.isnan(measure.value)  # weights make sizes fractions


def large_groups(sizes: NDArray) -> NDArray[np.bool_]:
    """Mark the groups that decide a gap: those of enough people or, without two such, all."""
    is_large = sizes >= FEWEST_PEOPLE
    return is_large if is_large.sum() > 1 else np.ones_like(is_large)


def is_whole(measure: Measure) -> bool:
    """Whether every value exists and rests on enough people."""
    return bool(_is_large(measure).all())


def weak_cells(measure: Measure, groups: list[Hashable]) -> tuple[list[Cell], list[Cell]]:
    """Return the cells that have no value, and those whose value rests on too few people."""
    measure = measure.rate if isinstance(measure, SumOverClasses) else measure
    is_empty = np.isnan(measure.value)
    empty, small = (
        [(groups[group], measure.classes[row]) for row, group in np.argwhere(cells).tolist()]
        for cells in (is_empty, ~is_empty & ~_is_large(measure))
    )
    return empty, small


def rate(name: str, counts: Counts) -> Rate:
    *cells, complaint = _DEFINITIONS[name]
    hits, misses = map(counts.total, cells)
    size = total = hits + misses
    if counts.squares:
        size = effective_size(hits, misses, tuple(map(counts.squares.total, cells)))
        # A few rows may all happen to be light, so they are padded with rows of the group's usual weight.
        usual = share(counts.squares.total(EVERY_CELL), counts.total(EVERY_CELL))
        size = np.minimum(size, total * (size + 2 * _PADDING) / (total + 2 * _PADDING * usual))
    if counts.units and counts.by_unit:
        size = np.minimum(size, counts.units.effective_size(*map(counts.by_unit.total, cells)))
    return Rate(name, counts.classes, hits, total, size, complaint)


def accuracy(counts: Counts) -> Rate:
    """Return the share of right answers. `counts` must have every class."""

    def right_and_wrong(table: Counts) -> tuple[NDArray, NDArray]:
        return table.tp.sum(axis=-2, keepdims=True), table.fn.sum(axis=-2, keepdims=True)

    hits, misses = right_and_wrong(counts)
    size = effective_size(hits, misses, right_and_wrong(counts.squares) if counts.squares else None)
    if counts.units and counts.by_unit:
        size = np.minimum(size, counts.units.effective_size(*right_and_wrong(counts.by_unit)))
    return Rate("accuracy", [None], hits, hits + misses, size, "has no row")


@np.errstate(divide="ignore", invalid="ignore")
def mixture(parts: Rate, mix: Floats | float, extra_variance: Floats | float = 0.0) -> Rate:
    """Average independent rates over their second-last axis, and find how many rows that is worth."""
    value, size = (mix * parts.value).sum(axis=-2, keepdims=True).clip(0, 1), parts.size
    # A rate of 0 or 1 is not certain, so each is padded by its part in the variance.
    leverage = mix**2 / size
    padding = _PADDING * leverage / leverage.sum(axis=-2, keepdims=True)
    padded = (parts.value * size + padding) / (size + 2 * padding)
    spread = np.where(size >= 2, padded * (1 - padded) * size / (size - 1), 0.25)
    mean, variance = (weighted.sum(axis=-2, keepdims=True) for weighted in (mix * padded, leverage * spread))
    return Rate(
        parts.name, [None], value, np.ones_like(value), mean * (1 - mean) / (variance + extra_variance), ""
    )


@np.errstate(divide="ignore", invalid="ignore")
def effective_size(hits: NDArray, misses: NDArray, squares: tuple[NDArray, ...] | None) -> NDArray:
    """Return the smaller of Kish's size and the linearised one, which sees weights that follow outcomes."""
    total = hits + misses
    if squares is None:
        return total
    linearised = squares[0] * misses / hits + squares[1] * hits / misses
    return total**2 / np.fmax(squares[0] + squares[1], linearised)


def share(part: NDArray | float, total: NDArray) -> Floats:
    """Divide, with NaN where there is nothing to divide by."""
    return np.divide(part, total, out=np.full(np.broadcast(part, total).shape, np.nan), where=total > 0)
