"""How good the predictions are overall. scikit-learn gives the same values, but takes a second to import."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnfair.fairness.counts import Counts, tally
from gnnfair.fairness.scores import auc


def performance(labels: NDArray, predictions: NDArray, scores: NDArray) -> dict[str, Any]:
    """Score class codes and their probabilities. Several classes get the mean AUC of one against the rest."""
    n_classes = scores.shape[1]
    counts = Counts.of(tally([labels, predictions], (n_classes, n_classes))[None], list(range(n_classes)))
    actual, predicted = counts.tp + counts.fn, counts.tp + counts.fp
    seen = actual + predicted > 0
    aucs = [auc(labels == code, scores[:, code]) for code in (range(n_classes) if n_classes > 2 else [1])]
    result: dict[str, Any] = {
        "size": len(labels),
        "accuracy": float(counts.tp.sum() / len(labels)),
        "balanced_accuracy": float(np.mean(counts.tp[actual > 0] / actual[actual > 0])),
        "macro_f1": float(np.mean(2 * counts.tp[seen] / (actual + predicted)[seen])),
        "auc": float(np.mean(aucs)),
        "majority_accuracy": float(actual.max() / len(labels)),
        "collapsed": counts.is_collapsed(),
    }
    if math.isnan(result["auc"]):
        result |= {"auc": None, "reason": "AUC is undefined: a class has no row here"}
    return result
