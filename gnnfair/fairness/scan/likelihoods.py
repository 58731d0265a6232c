"""How outcomes scatter about what the model expects.

Each is an exponential family in which bias shifts the natural parameter by t, so that a row's
log-likelihood ratio is t · residual − cost(t).
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.estimates import Floats

# A score of exactly 0 or 1 would make one contradicting row infinitely strong evidence.
_NEARLY_IMPOSSIBLE = 1e-9
LARGEST_SHIFT = 40.0
Redraw = Callable[[np.random.Generator], Floats]


@dataclass(frozen=True, eq=False)
class Likelihood:
    observed: Floats
    expected: Floats
    of_class: Hashable = None
    has_odds: ClassVar[bool] = False

    @cached_property
    def residuals(self) -> Floats:
        return self.observed - self.expected

    @cached_property
    def shifts(self) -> tuple[float, float]:
        """Return one standard error of the shift of all the rows, and the largest shift worth trying."""
        return 1 / math.sqrt(2e4 * self.cost(0.01).sum()), LARGEST_SHIFT

    def cost(self, shift: float) -> Floats:
        raise NotImplementedError

    def fit(self, rows: NDArray) -> tuple[float, float]:
        """Return the likeliest shift of these rows, of either sign, and its log-likelihood ratio."""
        raise NotImplementedError

    def redraw(self, rng: np.random.Generator) -> Floats:
        """Return the residuals of outcomes that have no bias."""
        raise NotImplementedError

    @property
    def nulls(self) -> tuple[Redraw, ...]:
        """Each way in which outcomes without bias may come about. A finding must stand out from all."""
        return (self.redraw,)


@dataclass(frozen=True, eq=False)
class Bernoulli(Likelihood):
    """Bias multiplies the odds by exp(t)."""

    draw_truth: Callable[[np.random.Generator], Floats] | None = None
    """Where `expected` is itself an estimate, draws probabilities that could be the true ones."""
    has_odds = True

    @cached_property
    def _p(self) -> Floats:
        return self.expected.clip(_NEARLY_IMPOSSIBLE, 1 - _NEARLY_IMPOSSIBLE)

    def cost(self, shift: float) -> Floats:
        return np.log1p(self._p * math.expm1(shift)) - self.expected * shift

    def fit(self, rows: NDArray) -> tuple[float, float]:
        p, hits = self._p[rows], self.observed[rows].sum()
        if hits == len(p):
            return math.inf, -np.log(p).sum()
        if hits == 0:
            return -math.inf, -np.log1p(-p).sum()
        shift, low, high, odds_against = 0.0, -LARGEST_SHIFT, LARGEST_SHIFT, (1 - p) / p
        for _ in range(100):  # Newton's method, which falls back on bisection
            shifted = 1 / (1 + odds_against * math.exp(-shift))
            excess = hits - shifted.sum()
            step = excess / max((shifted * (1 - shifted)).sum(), 1e-300)
            if abs(step) < 1e-10:
                break
            low, high = (shift, high) if excess > 0 else (low, shift)
            shift = shift + step if low < shift + step < high else (low + high) / 2
        return shift, hits * shift - np.log1p(p * math.expm1(shift)).sum()

    def redraw(self, rng: np.random.Generator) -> Floats:
        truth = self.expected if self.draw_truth is None else self.draw_truth(rng)
        return (rng.random(len(truth)) < truth) - self.expected


class Poisson(Likelihood):
    """Bias multiplies the mean count by exp(t)."""

    def cost(self, shift: float) -> Floats:
        return self.expected * (math.expm1(shift) - shift)

    def fit(self, rows: NDArray) -> tuple[float, float]:
        count, mean = self.observed[rows].sum(), self.expected[rows].sum()
        if count == 0:
            return -math.inf, mean
        return math.log(count / mean), count * math.log(count / mean) - count + mean

    def redraw(self, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.expected) - self.expected


class Gaussian(Likelihood):
    """Bias adds t standard deviations. The deviation is the root mean square of all the residuals."""

    @cached_property
    def residuals(self) -> Floats:
        return _standardised(self.observed - self.expected)

    @cached_property
    def shifts(self) -> tuple[float, float]:
        return 1 / math.sqrt(len(self.observed)), max(LARGEST_SHIFT, np.abs(self.residuals).max())

    def cost(self, shift: float) -> Floats:
        return np.full(len(self.observed), shift**2 / 2)

    def fit(self, rows: NDArray) -> tuple[float, float]:
        residuals = self.residuals[rows]
        return residuals.mean(), len(residuals) * residuals.mean() ** 2 / 2

    def redraw(self, rng: np.random.Generator) -> Floats:
        """Shuffle the errors, so that heavy tails and skew are no evidence, and draw their mean afresh."""
        errors = self.residuals - self.residuals.mean()
        return _standardised(rng.permutation(errors) + rng.normal() * errors.std() / math.sqrt(len(errors)))

    def flipped(self, rng: np.random.Generator) -> Floats:
        """Flip the errors' signs, so that a group with more noise is no evidence."""
        return np.where(rng.random(len(self.residuals)) < 0.5, self.residuals, -self.residuals)

    @property
    def nulls(self) -> tuple[Redraw, ...]:
        """Shuffling alone mistakes uneven noise for bias, and flipping alone mistakes skew."""
        return self.redraw, self.flipped


def _standardised(residuals: Floats) -> Floats:
    return residuals / (math.sqrt(np.square(residuals).mean()) or 1)
