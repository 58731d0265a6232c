"""Fair LightGBM's loss and its derivatives."""

import numpy as np
from numpy.typing import NDArray

SHARPNESS = 4


class FairLoss:
    def __init__(self, cells: NDArray[np.uint8], positive_weight: float, fair_param: float) -> None:
        self.cells, self.fair_param = cells, fair_param
        self.labels = cells & 1
        self.weights = np.where(self.labels, positive_weight, 1.0)
        self.weights /= self.weights.mean()
        self.negatives = np.bincount(cells[self.labels == 0] >> 1, minlength=cells.max() // 2 + 1)

    def _gaps(self, raw: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        soft = (1 - self.labels) / (1 + np.exp(-SHARPNESS * np.clip(raw, -50, 50)))
        rates = np.bincount(self.cells >> 1, soft) / np.maximum(self.negatives, 1)
        has = self.negatives > 0
        return soft, (rates - rates[has].mean()) * has

    def value(self, raw: NDArray[np.float64]) -> float:
        fit = self.weights * np.logaddexp(0, np.where(self.labels, -raw, raw))
        return float(fit.mean() + 10 * self.fair_param * (self._gaps(raw)[1] ** 2).sum())

    def derivatives(self, raw: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        score, (soft, gaps) = 1 / (1 + np.exp(-raw)), self._gaps(raw)
        pull = (20 * self.fair_param * len(raw) * gaps / np.maximum(self.negatives, 1))[self.cells >> 1]
        push = pull * SHARPNESS * soft * (1 - soft)
        return self.weights * (score - self.labels) + push, self.weights * score * (1 - score) + abs(push)
