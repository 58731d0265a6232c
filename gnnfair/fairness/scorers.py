"""The metrics as scikit-learn scorers, for cross-validation and searches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnnfair.errors import require
from gnnfair.fairness.auditing import audit
from gnnfair.fairness.inputs import require_choice
from gnnfair.fairness.metrics import FROM_SCORES, RATIO, metric_names


@dataclass(frozen=True)
class Scorer:
    metric: str
    column: Any
    options: dict[str, Any]

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, *, sensitive: Any = None, sample_weight: Any = None
    ) -> float:
        if self.column is not None:
            sensitive = X[self.column] if hasattr(X, "columns") else X[:, self.column]
        require(
            sensitive is not None,
            "The scorer needs the groups. Name their `column` of X, or pass `sensitive` with "
            "sklearn.set_config(enable_metadata_routing=True).",
        )
        options: dict[str, Any] = {"classes": getattr(estimator, "classes_", ()), **self.options}
        result = audit(
            y,
            estimator.predict(X),
            y_score=self._scores(estimator, X) if self.metric in FROM_SCORES else None,
            sensitive=sensitive,
            sample_weight=sample_weight,
            **options,
        )
        gap = math.nan if result.collapsed else result[self.metric].gap
        return gap if self.metric == RATIO else -gap

    def _scores(self, estimator: Any, X: Any) -> Any:
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(X)
        require(
            self.metric == "auc_parity" and hasattr(estimator, "decision_function"),
            f"{self.metric} needs scores, and {type(estimator).__name__} has no predict_proba.",
        )
        margins = estimator.decision_function(X)
        return np.column_stack([-margins, margins]) if margins.ndim == 1 else margins

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest  # type: ignore[import-untyped, unused-ignore]

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sensitive", alias=self.column is None)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def scorer(metric: str, *, column: Any = None, **options: Any) -> Scorer:
    """Return a scorer for which greater is fairer: minus the gap, or the disparate-impact ratio.

    The groups are that `column` (or list of columns) of X, or else the routed metadata `sensitive`.
    An undefined gap and a collapsed model score NaN, which a search ranks last. The `options` are
    those of `audit`.
    """
    require_choice("The metric", metric, metric_names())
    return Scorer(metric, column, options)
