"""Each group's rates and their intervals, all from one table of counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Counts:
    """Each class against the rest. Every array is indexed [class, group]."""

    tp: NDArray
    fp: NDArray
    fn: NDArray
    tn: NDArray

    @classmethod
    def tally(
        cls, labels: NDArray, predictions: NDArray, groups: NDArray, shape: tuple[int, int]
    ) -> "Counts":
        def count(classes: NDArray, members: NDArray) -> NDArray:
            return np.bincount(classes * shape[1] + members, minlength=shape[0] * shape[1]).reshape(shape)

        actual, predicted = count(labels, groups), count(predictions, groups)
        is_right = labels == predictions
        tp = count(labels[is_right], groups[is_right])
        return cls(tp, predicted - tp, actual - tp, actual.sum(axis=0) - actual - predicted + tp)

    @property
    def size(self) -> NDArray:
        return self.tp + self.fp + self.fn + self.tn


@dataclass(frozen=True)
class Estimate:
    """Values with their limits; NaN where undefined.

    Sums and ratios of independent estimates get their limits by recovering each side's variance
    from the parts' limits (MOVER, which is Newcombe's method for a difference of two rates).
    """

    value: Floats
    low: Floats
    high: Floats

    def __getitem__(self, index: int | list[int]) -> "Estimate":
        return Estimate(self.value[index], self.low[index], self.high[index])

    def summed(self) -> "Estimate":
        """Add up the classes."""
        total = self.value.sum(axis=0, keepdims=True)
        below, above = (
            np.linalg.norm(limit - self.value, axis=0, keepdims=True) for limit in (self.low, self.high)
        )
        return Estimate(total, total - below, total + above)

    @np.errstate(divide="ignore", invalid="ignore")
    def over(self, other: "Estimate") -> "Estimate":
        ratio = np.where(other.value > 0, self.value / other.value, np.nan)
        low = ratio / np.exp(np.hypot(np.log(self.value / self.low), np.log(other.high / other.value)))
        high = ratio * np.exp(np.hypot(np.log(self.high / self.value), np.log(other.value / other.low)))
        is_zero = ratio == 0  # has no logarithm
        return Estimate(ratio, np.where(is_zero, 0, low), np.where(is_zero, self.high / other.low, high))


@np.errstate(divide="ignore", invalid="ignore")
def rate(hits: NDArray, misses: NDArray, z: float = 0.0) -> Estimate:
    """Return hits / (hits + misses) with Wilson's interval at `z` standard errors."""
    n = hits + misses
    value = hits / n
    centre = (hits + z * z / 2) / (n + z * z)
    margin = z * np.sqrt(value * misses + z * z / 4) / (n + z * z)
    return Estimate(value, np.minimum(centre - margin, value), np.maximum(centre + margin, value))


def selection_rate(counts: Counts, z: float = 0.0) -> Estimate:
    return rate(counts.tp + counts.fp, counts.fn + counts.tn, z)


def true_positive_rate(counts: Counts, z: float = 0.0) -> Estimate:
    return rate(counts.tp, counts.fn, z)


def false_positive_rate(counts: Counts, z: float = 0.0) -> Estimate:
    return rate(counts.fp, counts.tn, z)


def false_negative_rate(counts: Counts, z: float = 0.0) -> Estimate:
    return rate(counts.fn, counts.tp, z)
