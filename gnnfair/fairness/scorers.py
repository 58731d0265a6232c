"""The metrics as scikit-learn scorers, for cross-validation and searches."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gnnfair.errors import require
from gnnfair.fairness.auditing import audit
from gnnfair.fairness.gaps import PositiveIs
from gnnfair.fairness.inputs import BinOption, MissingGroups
from gnnfair.fairness.metrics import FROM_SCORES, RATIO, parse_metric

_WORST = -1e9
_ROUTE = "pass `sensitive` with sklearn.set_config(enable_metadata_routing=True)"


@dataclass(frozen=True)
class Scorer:
    """The names with an underscore are those that scikit-learn asks its own scorers for."""

    metric: str
    column: Any
    options: dict[str, Any] = field(repr=False)
    _sign = 1

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, *, sensitive: Any = None, sample_weight: Any = None
    ) -> float:
        if self.column is not None:
            sensitive = X[self.column] if hasattr(X, "columns") else np.asarray(X)[:, self.column]
        require(sensitive is not None, f"The scorer needs the groups. Name their `column` of X, or {_ROUTE}.")
        return self._score(
            y,
            estimator.predict(X),
            y_score=self._scores(estimator, X) if self.metric in FROM_SCORES else None,
            sensitive=sensitive,
            sample_weight=sample_weight,
            classes=getattr(estimator, "classes_", ()),
            positive_class=_pos_label(estimator),
        )

    def _score(self, y_true: Any, y_pred: Any, **inputs: Any) -> float:
        result = audit(y_true, y_pred, **inputs | self.options)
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

    def _score_func(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sensitive: Any = None,
        sample_weight: Any = None,
        pos_label: Any = None,
    ) -> float:
        """Score one threshold of TunedThresholdClassifierCV, which would take a NaN for the best."""
        require(self.metric not in FROM_SCORES, f"{self.metric} is the same at every threshold.")
        require(
            sensitive is not None,
            f"A search for a threshold does not show X to its scorer. Leave out `column`, and {_ROUTE}.",
        )
        score = self._score(y_true, y_pred, sensitive=sensitive, sample_weight=sample_weight)
        return _WORST if math.isnan(score) else score

    @property
    def _kwargs(self) -> dict[str, Any]:
        return {"pos_label": self.options.get("positive_class")}

    def _accept_sample_weight(self) -> bool:
        return True

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest  # type: ignore[import-untyped, unused-ignore]

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sensitive", alias=self.column is None)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _pos_label(estimator: Any) -> Hashable:
    """Look through searches, pipelines and other wrappers."""
    while estimator is not None and getattr(estimator, "pos_label", None) is None:
        inner = getattr(estimator, "best_estimator_", getattr(estimator, "estimator_", None))
        estimator = estimator.steps[-1][1] if hasattr(estimator, "steps") else inner
    return getattr(estimator, "pos_label", None)


def scorer(
    metric: str,
    *,
    column: Any = None,
    positive_class: Hashable = None,
    positive_is: PositiveIs = None,
    classes: Sequence[Hashable] | None = None,
    bins: BinOption = None,
    weights_are_counts: bool = False,
    reference: Hashable = None,
    missing_groups: MissingGroups = "error",
    missing_values: Sequence[Hashable] = (),
    min_group_size: int = 1,
    seed: int = 0,
) -> Scorer:
    """Make a scikit-learn scorer of a metric, for cross-validation and searches.

    Parameters
    ----------
    metric : str
        A metric of `audit`, such as "equalized_odds".
    column : str, int or list, optional
        The column of X that holds the groups, or several. Without it they are the routed metadata
        `sensitive`, which is also the only way in `TunedThresholdClassifierCV`.
    positive_class : optional
        By default the estimator's `pos_label` if it has one, and else as in `audit`.
    positive_is, classes, bins, weights_are_counts, reference : optional
        As in `audit`.
    missing_groups, missing_values, min_group_size, seed : optional
        As in `audit`.

    Returns
    -------
    callable
        A scorer for which greater is fairer: minus the gap, or the disparate-impact ratio. An undefined gap
        and a collapsed model score NaN, which a search ranks last.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = np.array([[0, 1], [0, 2], [1, 1], [1, 2]]), [1, 1, 1, 0]
    >>> scorer("statistical_parity", column=0)(DecisionTreeClassifier().fit(X, y), X, y)
    -0.5
    """
    options = {name: value for name, value in locals().items() if value is not None}
    return Scorer(parse_metric(options.pop("metric")), options.pop("column", None), options)
