"""Fair LightGBM's loss: the weighted log-loss, plus a price on the spread of the false positive rates.

With π the groups' shares of the N negatives, r their rates and ‖x‖² = Σ π·x², a round descends

    Σ weight·logloss + N·(3λ/k)·huber_δ(‖r − Σ π·r + δ·m‖).

Three things keep it from overshooting:
- r is the true rate, and only its slope comes from sigmoid(k·z). The gap between mean scores would
  reach 0 at another place than the gap between decisions.
- Within δ of no gap the pull fades, so that one round cannot jump across.
- m remembers the recent pull, as the multiplier of an augmented Lagrangian does, so the fade leaves no gap.
"""

import numpy as np
from numpy.typing import NDArray

from gnnfair.compiling import compiled
from gnnfair.models.trees.rows import count_groups
from gnnfair.models.trees.settings import BoostingSettings

STRENGTH = 3.0
SHARPNESS = 2.0
_MEMORY_RATE = 0.15
_LARGEST_EXPONENT = 40.0  # its power's square is still a float32


class FairLoss:
    """Of one fit: `derivatives` is called once a round."""

    def __init__(self, cells: NDArray[np.uint8], settings: BoostingSettings) -> None:
        self.settings, self.cells = settings, cells
        self.labels = (cells & 1).astype(np.float32)
        self.weights = np.where(cells & 1, settings.positive_weight, 1).astype(np.float32)
        self.negatives = np.bincount(cells, minlength=2 * count_groups(cells))[::2]
        self.n_negatives = int(self.negatives.sum())
        self.shares = self.negatives / max(self.n_negatives, 1)
        self.rounds, self.sharpness, self.width = 0, SHARPNESS, 1.0
        self.memory = np.zeros(len(self.negatives))

    def value(self, raw: NDArray[np.float64]) -> float:
        """The loss for each unit of weight, with nothing smoothed: what early stopping watches."""
        margins = raw * (1 - 2 * self.labels)
        fit = self.weights @ (np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins))))
        price = self.n_negatives * STRENGTH * self.settings.fair_param / SHARPNESS
        return float((fit + price * self._norm(self._gaps(raw))) / self.weights.sum(dtype=np.float64))

    def derivatives(self, raw: NDArray[np.float64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the gradient, and the log-loss's curvature plus the size of the fairness gradient."""
        fair_param, rate = self.settings.fair_param, self.settings.learning_rate
        gradient, curvature = _log_loss(_powers(raw, 1.0), self.labels, self.weights)
        if fair_param and self.rounds:
            # Early on, or with little to learn, all scores lie where a plain sigmoid is straight.
            self.sharpness = SHARPNESS / min(max(_deviation(raw), 1e-3), 1)
            slopes = _powers(raw, self.sharpness)
            rate_per_logit = self.sharpness * _to_slopes(slopes, self.labels) / self.n_negatives
            self.width = max(STRENGTH * fair_param * rate, 0.03) * rate_per_logit + 1e-4
            gaps = self._gaps(raw) + self.width * self.memory
            pull = gaps / max(self._norm(gaps), self.width)
            self.memory = self.memory + _MEMORY_RATE * (pull - self.memory)
            _add_pull(
                gradient, curvature, slopes, (STRENGTH * fair_param * pull).astype(np.float32), self.cells
            )
        self.rounds += 1
        return gradient, curvature

    def _gaps(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        called = _count_called(raw, self.cells, 2 * len(self.negatives))[::2]
        rates = called / np.maximum(self.negatives, 1)
        return rates - self.shares @ rates

    def _norm(self, gaps: NDArray[np.float64]) -> float:
        return float(np.sqrt(self.shares @ gaps**2))


def _powers(raw: NDArray[np.float64], sharpness: float) -> NDArray[np.float32]:
    """exp(−sharpness·raw). NumPy's exp uses vector instructions, and numba's does not."""
    exponents = _exponents(raw, sharpness)
    return np.exp(exponents, out=exponents)


_compiled = compiled(nogil=True, error_model="numpy", fastmath={"reassoc", "nnan", "nsz"})


@_compiled
def _exponents(raw: NDArray, sharpness: float) -> NDArray:
    exponents = np.empty(len(raw), np.float32)
    for row in range(len(raw)):
        exponents[row] = min(max(-sharpness * raw[row], -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return exponents


@_compiled
def _deviation(raw: NDArray) -> float:
    total = squares = 0.0
    for row in range(len(raw)):
        total += raw[row]
        squares += raw[row] ** 2
    return np.sqrt(max(squares / len(raw) - (total / len(raw)) ** 2, 0.0))


@_compiled
def _log_loss(powers: NDArray, labels: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    gradient, curvature = np.empty(len(powers), np.float32), np.empty(len(powers), np.float32)
    for row in range(len(powers)):
        score = np.float32(1) / (np.float32(1) + powers[row])
        rest = powers[row] * score  # 1 − score, without losing a small one
        gradient[row] = weights[row] * (-rest if labels[row] else score)
        curvature[row] = weights[row] * score * rest
    return gradient, curvature


@_compiled
def _to_slopes(powers: NDArray, labels: NDArray) -> float:
    """Overwrite `powers` with the sigmoid's slope at each negative row, or 0, and return their sum."""
    one, total = np.float32(1), 0.0
    for row in range(len(powers)):
        slope = (one - labels[row]) * powers[row] / ((one + powers[row]) * (one + powers[row]))
        powers[row] = slope
        total += float(slope)
    return total


@_compiled
def _count_called(raw: NDArray, cells: NDArray, n_cells: int) -> NDArray:
    # In four tallies, so that a row need not wait for the last one's sum.
    counts = np.zeros((4, n_cells), np.int64)
    for row in range(len(raw)):
        counts[np.uint8(row & 3), cells[row]] += raw[row] > 0
    return counts[0] + counts[1] + counts[2] + counts[3]


@_compiled
def _add_pull(gradient: NDArray, curvature: NDArray, slopes: NDArray, pulls: NDArray, cells: NDArray) -> None:
    for row in range(len(cells)):
        push = pulls[np.uint8(cells[row] >> 1)] * slopes[row]
        gradient[row] += push
        curvature[row] += abs(push)
