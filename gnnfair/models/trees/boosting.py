"""Fair LightGBM: boosting on a loss with a term for the gap between the groups' false positive rates."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnnfair.errors import InputError, require
from gnnfair.extras import import_extra
from gnnfair.models.trees.loss import FairLoss
from gnnfair.models.trees.rows import as_cells, as_flags, as_matrix, break_ties
from gnnfair.models.trees.settings import BoostingSettings

# Without the filter, the bins do not depend on the least size of a leaf, so fits can share them.
_BINNING = {"feature_pre_filter": False, "verbosity": -1}


def _lightgbm() -> ModuleType:
    return import_extra("lightgbm", extra="lightgbm", needed_by="Fair LightGBM")


@dataclass(frozen=True, eq=False)
class BoostingRows:
    """Rows in LightGBM's bins. Made once, and shared by any number of fits in one process."""

    dataset: Any
    cells: NDArray[np.uint8]
    is_category: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        is_category: ArrayLike | None = None,
    ) -> "BoostingRows":
        """Take numbers (NaN where missing), labels 0 and 1, and groups numbered from 0."""
        matrix = as_matrix(X)
        return cls._binned(matrix, y, groups, as_flags(is_category, matrix.shape[1]), None)

    def validation(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "BoostingRows":
        """Put other rows in these bins, to stop early on."""
        return self._binned(as_matrix(X, len(self.is_category)), y, groups, self.is_category, self.dataset)

    @classmethod
    def _binned(
        cls, matrix: NDArray, y: ArrayLike, groups: ArrayLike | None, is_category: NDArray, reference: Any
    ) -> "BoostingRows":
        cells = as_cells(y, groups, len(matrix))
        dataset = _lightgbm().Dataset(
            matrix,
            cells & 1,
            reference=reference,
            categorical_feature=np.flatnonzero(is_category).tolist(),
            params=dict(_BINNING),
        )
        return cls(dataset.construct(), cells, is_category)


@dataclass(frozen=True, eq=False)
class Ensemble:
    booster: Any
    """A `lightgbm.Booster`, whose predictions are log-odds."""
    n_rounds: int
    """The rounds that are kept."""
    losses: tuple[float, ...] = ()
    """The validation loss after each round that was run."""

    def raw(self, X: ArrayLike, *, threads: int = 0) -> NDArray[np.float64]:
        matrix = as_matrix(X, self.booster.num_feature())
        return self.booster.predict(matrix, num_iteration=self.n_rounds, raw_score=True, num_threads=threads)

    def score(self, X: ArrayLike, *, threads: int = 0) -> NDArray[np.float64]:
        return break_ties(np.exp(-np.logaddexp(0, -self.raw(X, threads=threads))))

    def predict(self, X: ArrayLike, *, threads: int = 0) -> NDArray[np.bool_]:
        return self.score(X, threads=threads) >= 0.5

    def to_data(self) -> dict[str, Any]:
        return {"lightgbm": self.booster.model_to_string(self.n_rounds), "losses": list(self.losses)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Ensemble":
        lightgbm = _lightgbm()
        try:
            booster = lightgbm.Booster(model_str=data["lightgbm"])
        except lightgbm.basic.LightGBMError as error:
            raise InputError(f"The stored ensemble is damaged: {error}") from error
        return cls(booster, booster.current_iteration(), tuple(data["losses"]))


def boost(
    rows: BoostingRows,
    settings: BoostingSettings,
    validation: BoostingRows | None = None,
    *,
    threads: int = 0,
) -> Ensemble:
    """Fit from scores of 0. With `validation`, keep the rounds up to its least loss.

    The result does not depend on `threads`, where 0 is OpenMP's default.
    """
    loss = FairLoss(rows.cells, settings)
    require(
        not settings.fair_param or np.count_nonzero(loss.negatives) > 1,
        "A fair_param above 0 needs at least two groups that have negative rows.",
    )
    booster = _lightgbm().Booster(_parameters(settings, threads), rows.dataset)
    held_out = None
    if validation and settings.patience:
        booster.add_valid(validation.dataset, "validation")
        held_out = FairLoss(validation.cells, settings)
    losses: list[float] = []
    kept = 0
    for _ in range(settings.n_estimators):
        booster.update(fobj=lambda raw, _: loss.derivatives(raw))
        if held_out:
            losses.append(booster.eval_valid(lambda raw, _: ("loss", held_out.value(raw), False))[0][2])
        best = int(np.argmin(losses)) + 1 if losses else 0
        if best == len(losses):
            kept = booster.current_iteration()  # a round that found no split adds no tree
        elif len(losses) - best >= settings.patience:
            break
    return Ensemble(booster.free_dataset(), kept, tuple(losses))


def _parameters(settings: BoostingSettings, threads: int) -> dict[str, Any]:
    return _BINNING | {
        "objective": "none",
        "metric": "none",
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads,
        "seed": settings.seed % 2**31,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.num_leaves,
        "max_depth": settings.max_depth or -1,
        "min_data_in_leaf": settings.min_child_samples,
        "feature_fraction": settings.colsample_bytree,
        "lambda_l2": settings.reg_lambda,
    }
