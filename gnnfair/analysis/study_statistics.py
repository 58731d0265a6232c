"""The mean of a figure over a study's seeds, with an interval that holds for new users.

The runs of a study share their users, so the seeds are no independent samples. However many there are,
the error that comes from having these users and not others stays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gnnfair.runs.studies import ALPHA

BLOCKS = 40
"""The most parts that the jackknife cuts the test users into."""
# No study shows the luck of its training users in full. Without this margin, learners that memorise are
# told apart in 7% to 8% of data sets (benchmarks/study_errors.py).
_MARGIN = 1.25
_ROUNDING = 1e-12


class Mean(NamedTuple):
    value: float
    low: float
    high: float
    sd: float
    """The standard deviation over the seeds."""
    n: int
    """The number of seeds in which the figure is defined."""
    p: float
    """The two-sided p-value against a mean of 0."""


@dataclass(frozen=True, eq=False)
class Figure:
    """One run's value of a metric, or the difference between two runs with the same test users."""

    value: float
    test_ratio: float
    """The test users for each training user."""
    left_out: NDArray | None = None
    """If every seed tests the same users: the value without each block of them in turn."""
    folds: int = 1
    by_stratum: NDArray | None = None
    """If each seed draws a stratified split: the error that comes from each stratum's size."""

    def __sub__(self, other: "Figure") -> "Figure":
        ratio, folds = max(self.test_ratio, other.test_ratio), max(self.folds, other.folds)
        left_out, by_stratum = (
            _minus(self.left_out, other.left_out),
            _minus(self.by_stratum, other.by_stratum),
        )
        return Figure(self.value - other.value, ratio, left_out, folds, by_stratum)


def _minus(first: NDArray | None, second: NDArray | None) -> NDArray | None:
    return None if first is None or second is None or len(first) != len(second) else first - second


def mean_of(figures: Sequence[Figure]) -> Mean:
    """Average the defined figures, and give the mean its 95% t interval.

    With J seeds whose figures have the variance s², the mean's variance is

    - s² (1/J + 1.25 test users / training users) if each seed draws a split, after Nadeau and Bengio (2003);
    - s² / J plus 1.25 times the jackknife's variance over the test users, if every seed has the same.

    Stratified seeds all have the same shares of the classes and groups, so s² lacks the luck of those
    shares. It is added.

    With k folds a user's label also trains the models of the others, which the jackknife misses. If users
    act on each other in pairs, that part is s² (k - 1) / 2 and no more than the jackknife's. It is added in
    place of the margin.
    """
    figures = [one for one in figures if not math.isnan(one.value)]
    values, count = np.array([one.value for one in figures]), len(figures)
    mean = float(values.mean()) if count else math.nan
    if count < 2:
        return Mean(mean, math.nan, math.nan, math.nan, count, math.nan)
    between_seeds = float(values.var(ddof=1))
    variance, freedom = between_seeds / count, count - 1.0
    if left_out := [one.left_out for one in figures if one.left_out is not None]:
        means = np.mean(left_out, axis=0)
        of_users = float(means.var()) * (len(means) - 1)
        folds = max(one.folds for one in figures)
        of_users += min(of_users, between_seeds * (folds - 1) / 2) if folds > 1 else (_MARGIN - 1) * of_users
        spread = variance**2 / freedom + of_users**2 / (len(means) - 1)  # Welch and Satterthwaite
        variance += of_users
        freedom = variance**2 / spread if spread else freedom
    else:
        variance += between_seeds * _MARGIN * max(one.test_ratio for one in figures)
        by_stratum = [one.by_stratum for one in figures if one.by_stratum is not None]
        if len(set(map(len, by_stratum))) == 1:
            variance += float(np.nansum(np.mean(by_stratum, axis=0) ** 2))
    error = math.sqrt(variance)
    if error <= _ROUNDING:
        # Small test sets can give every seed the same difference. Its signs are then all there is to test.
        p = 1.0 if abs(mean) <= _ROUNDING else 2.0 ** (1 - count)
    else:
        p = float(2 * special.stdtr(freedom, -abs(mean) / error))
    half = float(special.stdtrit(freedom, 1 - ALPHA / 2)) * error
    return Mean(mean, mean - half, mean + half, math.sqrt(between_seeds), count, p)


def holm(p: NDArray) -> NDArray:
    """Correct p-values, so that the chance of any false rejection is at most the level. NaN stays NaN."""
    order = np.argsort(p)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)
