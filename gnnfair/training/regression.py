"""Fitting the logistic regression that a model contains, and mixing it with the model's network."""

from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.methods.batch import Batch
from gnnfair.models.regression import Regression

INVERSE_STRENGTHS = np.logspace(-3, 2, 11)
"""As scikit-learn's C: the weight of one user's loss against the penalty."""
_SHARES = np.linspace(0, 1.25, 11)
_PULL_TO_HALVES = 2.0  # in users' losses; without it, a few validation users would decide the mix
_PATIENCE, _MEMORY, _MOST_STEPS = 1, 8, 300
_ROUGH, _CLOSE = 1e-3, 1e-6  # what a step must promise to gain, along the path and for the chosen strength


def fit_regression(
    regression: Regression, train: Batch, val: Batch, inverse_strength: float | None
) -> tuple[float, NDArray, NDArray]:
    """Return the inverse strength with the lowest validation loss, and its weights and intercept.

    The fits go from the strongest penalty down, each starting at the last, until that loss rises.
    """
    design, floors = _design(regression)
    width = len(regression.intercept)
    training, validation = _Loss(design, train, width), _Loss(design, val, width)
    point, path = np.zeros((design.shape[1] + 1, width), np.float32), []
    for candidate in INVERSE_STRENGTHS if inverse_strength is None else [inverse_strength]:
        point = _minimum(training, point, candidate, _ROUGH)
        path.append((validation.of_logits(validation.logits(point))[0], float(candidate), point))
        best = min(range(len(path)), key=lambda place: path[place][0])
        if best < len(path) - _PATIENCE:
            break
    _, chosen, point = path[best]
    point = _minimum(training, point, chosen, _CLOSE)
    weights = point[:-1]
    return chosen, weights, point[-1] - floors @ weights[len(weights) - len(floors) :]


@torch.no_grad()
def choose_shares(regression: Regression, val: Batch) -> tuple[float, float]:
    """Return the weights of the regression's logits and of the network's, which is what `val` gives."""
    own, network, pairs = regression(val.users), val.logits, list(product(_SHARES.tolist(), repeat=2))
    losses = torch.stack([val.cross_entropy(a * own + b * network) for a, b in pairs]).cpu().numpy()
    return pairs[np.argmin(losses * len(val.users) + _PULL_TO_HALVES * ((np.array(pairs) - 0.5) ** 2).sum(1))]


def _design(regression: Regression) -> tuple[sparse.csr_array, NDArray]:
    """Return the rows beside the features, and what was taken off each feature.

    Encoding has centred the columns of categories, which are sparse again above their least value.
    """
    features = regression.features.cpu().numpy()
    floors = features.min(0)
    floors[np.count_nonzero(features != floors, axis=0) > len(features) / 2] = 0
    rows, columns = np.divmod(np.flatnonzero(features != floors), features.shape[1] or 1)
    above = sparse.csr_array((features[rows, columns] - floors[columns], (rows, columns)), features.shape)
    return sparse.hstack([regression.of_row.rows.matrix.on_host, above], format="csr"), floors


class _Loss:
    """The weighted mean cross-entropy of some users. A point is the weights, and then the intercept."""

    def __init__(self, design: sparse.csr_array, batch: Batch, width: int) -> None:
        self.design, labels = design[batch.users.cpu().numpy()], batch.labels.cpu().numpy()
        self.shares = (batch.weights / batch.weights.sum()).cpu().numpy()[:, None]
        self.targets = (labels[:, None] == (1 if width == 1 else np.arange(width))).astype(np.float32)
        # The Hessian's diagonal, where p (1 − p) is a tenth.
        self.curvatures = 0.1 * np.vstack([self.design.power(2).T @ self.shares, self.shares.sum(0)])

    def logits(self, point: NDArray) -> NDArray:
        return self.design @ point[:-1] + point[-1]

    def of_logits(self, logits: NDArray) -> tuple[float, NDArray]:
        """Return the loss, and its gradient by the logits. A single column stands beside a logit of 0."""
        if logits.shape[1] == 1:
            total = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        else:
            peak = logits.max(1, keepdims=True)
            total = peak + np.log(np.exp(logits - peak).sum(1, keepdims=True))
        losses = self.shares * (total - (logits * self.targets).sum(1, keepdims=True))
        return float(losses.sum(dtype=np.float64)), self.shares * (np.exp(logits - total) - self.targets)


def _minimum(loss: _Loss, point: NDArray, inverse_strength: float, tolerance: float) -> NDArray:
    """L-BFGS, scaled by the Hessian's diagonal.

    SciPy's has no such scaling, which rare and common columns need, and multiplies by the matrix again for
    each length of step that it tries.
    """
    ridge = np.full((len(point), 1), 1 / (inverse_strength * len(loss.shares)), np.float32)
    ridge[-1] = 0

    def value_at(point: NDArray, logits: NDArray) -> tuple[float, NDArray]:
        value, residuals = loss.of_logits(logits)
        return value + float((ridge * point**2).sum(dtype=np.float64)) / 2, residuals

    def gradient_at(point: NDArray, residuals: NDArray) -> NDArray:
        return np.vstack([loss.design.T @ residuals, residuals.sum(0)]) + ridge * point

    logits, scale = loss.logits(point), 1 / (loss.curvatures + ridge)
    value, residuals = value_at(point, logits)
    gradient, pairs = gradient_at(point, residuals), list[tuple[NDArray, NDArray, float]]()
    for _ in range(_MOST_STEPS):
        direction = -_times_inverse_hessian(gradient, pairs, scale)
        gain, change = -float(np.vdot(gradient, direction)), loss.logits(direction)
        if gain < tolerance * value:
            break
        for size in (0.5**halvings for halvings in range(20)):
            lower, residuals = value_at(point + size * direction, logits + size * change)
            if lower <= value - 1e-4 * size * gain:
                break
        else:
            break  # rounding hides any further gain
        point, logits, value, before = point + size * direction, logits + size * change, lower, gradient
        gradient = gradient_at(point, residuals)
        if (curvature := size * float(np.vdot(direction, gradient - before))) > 0:
            pairs = [*pairs[1 - _MEMORY :], (size * direction, gradient - before, curvature)]
    return point


def _times_inverse_hessian(
    vector: NDArray, pairs: list[tuple[NDArray, NDArray, float]], scale: NDArray
) -> NDArray:
    """`pairs` holds the last steps, each with the gradient's change and their product."""
    parts = []
    for step, change, curvature in reversed(pairs):
        parts.append(float(np.vdot(step, vector)) / curvature)
        vector = vector - parts[-1] * change
    vector = vector * scale
    if pairs:
        _, change, curvature = pairs[-1]
        vector *= curvature / float(np.vdot(change, scale * change))
    for (step, change, curvature), part in zip(pairs, reversed(parts), strict=True):
        vector += (part - float(np.vdot(change, vector)) / curvature) * step
    return vector
