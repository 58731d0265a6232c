"""Fair LightGBM as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.models.trees.boosting import BoostingRows, Ensemble, boost
from gnnfair.models.trees.estimator import FairClassifier, require_groups, seed_of
from gnnfair.models.trees.settings import BoostingSettings


class FairLGBM(FairClassifier):
    """LightGBM on the log-loss plus a term for the gap between the groups' false positive rates.

    `fair_param` runs from 0, no such term, to 1. The other settings are LightGBM's.
    """

    _model_attribute = "ensemble_"
    _model_type = Ensemble

    def __init__(
        self,
        *,
        fair_param: float = 0.0,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        num_leaves: int = 31,
        max_depth: int | None = None,
        min_child_samples: int = 20,
        colsample_bytree: float = 1.0,
        reg_lambda: float = 0.0,
        class_weight: Any = None,
        pos_label: Any = None,
        patience: int = 10,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.fair_param = fair_param
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.min_child_samples = min_child_samples
        self.colsample_bytree = colsample_bytree
        self.reg_lambda = reg_lambda
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.patience = patience
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sensitive_val: Any = None,
    ) -> Self:
        """`sensitive` is one column, or a frame of several. Given validation rows, stop early on them."""
        require((X_val is None) == (y_val is None), "Give both X_val and y_val, or neither.")
        training = self._read_training(X, y, sensitive)
        params = self._settings()
        del params["n_jobs"]
        weight = self._positive_weight(params.pop("class_weight"), training.labels)
        settings = BoostingSettings(
            seed=seed_of(params.pop("random_state")), positive_weight=weight, **params
        )
        require_groups(settings.fair_param, sensitive)
        rows = BoostingRows.of(*training, is_category=self.columns_.is_category, threads=self._threads)
        validation = None
        if X_val is not None:
            require_groups(settings.fair_param, sensitive_val, "sensitive_val")
            validation = rows.validation(*self._read_validation(X_val, y_val, sensitive_val))
        self.ensemble_ = boost(rows, settings, validation, threads=self._threads)
        return self

    def _score(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.ensemble_.score(matrix, threads=self._threads)

    @property
    def _threads(self) -> int:
        return max(self.n_jobs or 0, 0)
