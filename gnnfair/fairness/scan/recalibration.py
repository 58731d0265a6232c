"""Undoing a shift that all the scores share, such as class weights cause."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.estimates import Floats

_PRIOR_SD = 10.0  # keeps the fit finite when the scores separate the classes
_SMALLEST = 1e-12


@dataclass(frozen=True, eq=False)
class Recalibration:
    """softmax(a · log p + b), with an intercept for each class. For two classes that is Platt's scaling."""

    scale: float
    parameters: Floats
    """The slope, then the intercepts."""
    spread: Floats
    """The Cholesky factor of their covariance."""

    @classmethod
    def fit(cls, labels: NDArray, scores: Floats) -> "Recalibration":
        logits, n_classes = log_odds(scores), scores.shape[1]
        scale = max(float(logits.std(axis=1).max()), _SMALLEST)
        logits, is_label = logits / scale, np.arange(n_classes)[:, None] == labels
        parameters = np.zeros(1 + n_classes)
        for _ in range(200):  # Newton's method, with steps of at most 2
            p = _softmax(logits, parameters)
            centred = logits - (p * logits).sum(axis=0)
            hessian = np.eye(len(parameters)) / _PRIOR_SD**2
            hessian[0, 0] += (p * centred**2).sum()
            hessian[0, 1:] = hessian[1:, 0] = (p * centred).sum(axis=1)
            hessian[1:, 1:] += np.diag(p.sum(axis=1)) - p @ p.T
            gradient = np.append(((is_label - p) * logits).sum(), (is_label - p).sum(axis=1))
            step = np.linalg.solve(hessian, gradient - parameters / _PRIOR_SD**2)
            parameters += step / max(1, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-6:
                return cls(scale, parameters, np.linalg.cholesky(np.linalg.inv(hessian)))
        raise ArithmeticError("The recalibration did not converge.")

    def apply(self, logits: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Return [class, row]. With `rng`, use parameters drawn from the fit's own uncertainty."""
        error = 0 if rng is None else self.spread @ rng.standard_normal(len(self.parameters))
        return _softmax(logits / self.scale, self.parameters + error)


def log_odds(scores: Floats) -> Floats:
    """Return [class, row]: the logarithms of the scores, less each row's mean."""
    logs = np.log(np.ascontiguousarray(scores.T).clip(_SMALLEST))
    return logs - logs.mean(axis=0)


def _softmax(logits: Floats, parameters: Floats) -> Floats:
    shifted = parameters[0] * logits + parameters[1:, None]
    powers = np.exp(shifted - shifted.max(axis=0))
    return powers / powers.sum(axis=0)
