"""From the outcomes and scores that users pass to the likelihoods that are scanned."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.classes import Classes, are_probabilities
from gnnfair.fairness.columns import as_series
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import Rows, as_numbers, in_rows, require_aligned
from gnnfair.fairness.scan.likelihoods import Bernoulli, Gaussian, Likelihood, Poisson
from gnnfair.fairness.scan.recalibration import Recalibration, log_odds

_MAX_COUNT = 1e15


def bernoulli(
    y_true: Any,
    y_score: Any,
    rows: Rows,
    positive_class: Hashable,
    classes: Sequence[Hashable],
    calibration: tuple[Any, Any] | None,
) -> list[Likelihood]:
    """Return one likelihood for the positive class or, without one, for each class against the rest."""
    coded = Classes.of(y_true, None, positive_class, classes)
    scores = _probabilities(coded, y_score)
    require(
        ((scores > 0) & (scores < 1)).any() or calibration is not None,
        "Every score is 0 or 1, as predictions are. The scan needs probabilities.",
    )
    labels, scores = rows(coded.labels), rows(scores)
    draws: dict[int, Any] = {}
    if calibration is None:
        expected = coded.compared_scores(scores).T
    else:
        fitted, logits = _recalibration(coded, calibration, scores.shape[1]), log_odds(_completed(scores))
        columns = [1] if scores.shape[1] == 1 else coded.compared
        expected = fitted.apply(logits)[columns]
        draws = {
            code: partial(_drawn_truth, fitted, logits, column)
            for code, column in zip(coded.compared, columns, strict=True)
        }
    return [
        Bernoulli((labels == code).astype(float), np.ascontiguousarray(p), coded.names[code], draws.get(code))
        for code, p in zip(coded.compared, expected, strict=True)
    ]


def poisson(y_true: Any, y_score: Any, rows: Rows) -> Likelihood:
    counts, means = as_numbers(y_true, "The label"), as_numbers(y_score, "The score")
    if (is_bad := (counts < 0) | (counts != counts.round())).any():
        raise InputError(f"The Poisson score needs counts, and the label is none {in_rows(is_bad)}.")
    if (is_bad := (means <= 0) | (means > _MAX_COUNT)).any():
        raise InputError(f"An expected count must be above 0 and at most 1e15, and is not {in_rows(is_bad)}.")
    return Poisson(rows(counts), rows(means))


def gaussian(y_true: Any, y_score: Any, rows: Rows) -> Likelihood:
    return Gaussian(rows(as_numbers(y_true, "The label")), rows(as_numbers(y_score, "The score")))


def berk_jones(
    y_true: Any, y_score: Any, rows: Rows, positive_class: Hashable, alpha: float | None
) -> Likelihood:
    """Compare each subgroup's share of hits with one share α, which is the Bernoulli score at p = α."""
    require(alpha is None or 0 < alpha < 1, f"alpha must lie between 0 and 1, not {alpha}.")
    scores, series = rows(as_numbers(y_score, "The score")), as_series(y_true, "The label").infer_objects()
    if series.dtype.kind in "iuf" and series.nunique() > 2:
        require(positive_class is None, "A numeric outcome has no positive class.")
        errors = rows(as_numbers(series, "The label")) - scores
        hits, name = errors > np.quantile(errors, 1 - (alpha or 0.5)), None
        alpha = hits.mean()  # which ties can make smaller
        require(alpha, "Too many errors are tied for the largest. Give a larger alpha.")
    else:
        coded = Classes.of(series, None, positive_class)
        require(coded.positive is not None, f"Name the positive one of the classes {listing(coded.names)}.")
        require(
            np.ptp(scores) == 0 and (alpha is not None or 0 < scores[0] < 1),
            "For yes-or-no outcomes, Berk-Jones needs one score for every row: the expected share. "
            "Where the scores vary, use the Bernoulli score.",
        )
        hits, name, alpha = rows(coded.labels) == coded.positive, coded.positive_class, alpha or scores[0]
    return Bernoulli(hits.astype(float), np.full(len(hits), alpha), name)


def _probabilities(coded: Classes, y_score: Any) -> Floats:
    scores = coded.scores(y_score)
    require(
        are_probabilities(scores),
        f"The scores run from {scores.min():g} to {scores.max():g}, and the Bernoulli score needs "
        "probabilities. For counts or amounts, choose --scoring poisson or gaussian (scoring).",
    )
    return scores


def _completed(scores: Floats) -> Floats:
    """Give a lone score the column of the other classes."""
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def _recalibration(coded: Classes, calibration: tuple[Any, Any], n_columns: int) -> Recalibration:
    require(
        isinstance(calibration, tuple | list) and len(calibration) == 2,
        "calibration must be the labels and the scores of other rows, as a pair.",
    )
    require_aligned(calibration_labels=calibration[0], calibration_scores=calibration[1])
    other = Classes.of(calibration[0], None, coded.positive_class, coded.names)
    require(other.names == coded.names, f"The calibration rows have other classes: {listing(other.names)}.")
    scores, labels = _probabilities(other, calibration[1]), np.asarray(other.labels)
    require(scores.shape[1] == n_columns, "The calibration rows need the same columns of scores.")
    return Recalibration.fit(labels == coded.positive if n_columns == 1 else labels, _completed(scores))


def _drawn_truth(fitted: Recalibration, logits: Floats, column: int, rng: np.random.Generator) -> Floats:
    return fitted.apply(logits, rng)[column]
