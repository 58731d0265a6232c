"""How good the predictions are overall. scikit-learn gives the same values, but takes a second to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.counts import Counts, tally
from gnnfair.fairness.scores import auc


def performance(
    labels: NDArray, predictions: NDArray, scores: NDArray, weights: NDArray | None = None
) -> dict[str, Any]:
    """Score class codes and their probabilities. Several classes get the mean AUC of one against the rest."""
    n_classes = scores.shape[1]
    table = tally([labels, predictions], (n_classes, n_classes), weights)
    counts = Counts.of(table[None], list(range(n_classes)))
    actual, predicted = counts.tp + counts.fn, counts.tp + counts.fp
    result: dict[str, Any] = {
        "size": len(labels),
        "accuracy": float(counts.tp.sum() / actual.sum()),
        **dict.fromkeys(("balanced_accuracy", "macro_f1", "auc")),
        "majority_accuracy": float(actual.max() / actual.sum()),
        "collapsed": counts.is_collapsed(),
    }
    if not actual.all():  # over the other classes alone, one answer for everyone could score 1
        return result | {"reason": "balanced accuracy, F1 and AUC are undefined: a class has no row here"}
    compared = range(n_classes) if n_classes > 2 else [1]
    aucs = [auc(labels == code, scores[:, code], weights) for code in compared]
    return result | {
        "balanced_accuracy": float(np.mean(counts.tp / actual)),
        "macro_f1": float(np.mean(2 * counts.tp / (actual + predicted))),
        "auc": float(np.mean(aucs)),
    }
