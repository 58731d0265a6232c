"""How good the predictions are overall. scikit-learn gives the same values, but takes a second to import."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.fairness.rates import Counts

COLLAPSED_SHARE = 0.99


def performance(labels: NDArray, predictions: NDArray, scores: NDArray) -> dict[str, Any]:
    """Score class codes and their probabilities. Several classes get the mean AUC of one against the rest."""
    n_classes = scores.shape[1]
    counts = Counts.tally(labels, predictions, np.zeros_like(labels), (n_classes, 1))
    actual, predicted = counts.tp + counts.fn, counts.tp + counts.fp
    seen = actual + predicted > 0
    aucs = [_auc(labels == code, scores[:, code]) for code in (range(n_classes) if n_classes > 2 else [1])]
    result: dict[str, Any] = {
        "size": len(labels),
        "accuracy": float(counts.tp.sum() / len(labels)),
        "balanced_accuracy": float(np.mean(counts.tp[actual > 0] / actual[actual > 0])),
        "macro_f1": float(np.mean(2 * counts.tp[seen] / (actual + predicted)[seen])),
        "auc": float(np.mean(aucs)),
        "majority_accuracy": float(actual.max() / len(labels)),
        "collapsed": bool(predicted.max() >= COLLAPSED_SHARE * len(labels)),
    }
    if math.isnan(result["auc"]):
        result |= {"auc": None, "reason": "AUC is undefined: a class has no row here"}
    return result


def _auc(is_positive: NDArray, scores: NDArray) -> float:
    """Return the Mann-Whitney statistic, in which a tie counts half."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not (positives and negatives):
        return math.nan
    rank_sum = pd.Series(scores).rank().to_numpy()[is_positive].sum()
    return (rank_sum - positives * (positives + 1) / 2) / (positives * negatives)
