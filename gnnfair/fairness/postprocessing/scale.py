"""The scale that a rule's scores were on, and telling a batch that is plainly on another."""

from dataclasses import dataclass

import numpy as np

from gnnfair.errors import InputError, warn
from gnnfair.fairness.classes import are_probabilities
from gnnfair.fairness.estimates import Floats

_TELLING_ROWS, _TELLING_SHARE = 10, 0.25
_UNLIKELY, _IMPOSSIBLE = 1e-2, 1e-9


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    share_from_0_to_1: float

    @classmethod
    def of(cls, scores: Floats) -> "Scale":
        low, high = float(scores.min()), float(scores.max())
        share = 1 if low >= 0 and high <= 1 else ((scores >= 0) & (scores <= 1)).all(axis=1).mean()
        return cls(low, high, float(share))

    def check(self, scores: Floats) -> None:
        """Refuse only on the word of many rows, since a few may be extreme on any scale."""
        is_other = self._are_far(scores)
        if not is_other and are_probabilities(scores):
            # Exact zeros and ones are common on other scales too, and so tell nothing.
            telling = int(((scores > 0) & (scores < 1)).any(axis=1).sum())
            chance = self.share_from_0_to_1**telling
            is_other = telling >= _TELLING_ROWS and chance < _IMPOSSIBLE and np.ptp(scores, axis=0).any()
            if chance < _UNLIKELY and not is_other:
                warn(f"{self._beside(scores)} Check that they are on the same scale.")
        if is_other:
            raise InputError(
                f"{self._beside(scores)} Give them on the rule's scale. If they are on it, and were picked "
                "by their score, decide them together with the other rows."
            )

    def _are_far(self, scores: Floats) -> bool:
        width = self.high - self.low
        floor = max(self.low - width, 0) if self.low >= 0 else self.low - width
        far = np.count_nonzero(((scores < floor) | (scores > self.high + width)).any(axis=1))
        return bool(far >= max(_TELLING_ROWS, _TELLING_SHARE * len(scores)))

    def _beside(self, scores: Floats) -> str:
        return (
            f"The rule was fitted on scores from {self.low:.4g} to {self.high:.4g}, "
            f"and these run from {scores.min():.4g} to {scores.max():.4g}."
        )
