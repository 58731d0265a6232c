"""Fair LightGBM: boosting on a loss with a term for the gap between the groups' false positive rates."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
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
    threads: int

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        is_category: ArrayLike | None = None,
        threads: int = 0,
    ) -> "BoostingRows":
        """Take numbers (NaN where missing), labels 0 and 1, and groups numbered from 0."""
        matrix = as_matrix(X)
        cells, flags = as_cells(y, groups, len(matrix)), as_flags(is_category, matrix.shape[1])
        dataset = _binned(matrix, cells, flags, threads, None)
        require(
            any(map(dataset.feature_num_bin, range(matrix.shape[1]))),
            "LightGBM has nothing to split: each feature is constant, or there are too few rows.",
        )
        return cls(dataset, cells, flags, threads)

    def validation(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "BoostingRows":
        """Put other rows in these bins, to stop early on."""
        matrix = as_matrix(X, len(self.is_category))
        cells = as_cells(y, groups, len(matrix))
        return replace(
            self, dataset=_binned(matrix, cells, self.is_category, self.threads, self.dataset), cells=cells
        )


def _binned(matrix: NDArray, cells: NDArray, is_category: NDArray, threads: int, reference: Any) -> Any:
    dataset = _lightgbm().Dataset(
        matrix,
        cells & 1,
        reference=reference,
        categorical_feature=np.flatnonzero(is_category).tolist(),
        params=_BINNING | {"num_threads": threads},
    )
    return dataset.construct()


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
        return _scores(self.raw(X, threads=threads))

    def predict(self, X: ArrayLike, *, threads: int = 0) -> NDArray[np.bool_]:
        return self.score(X, threads=threads) >= 0.5

    def to_data(self) -> dict[str, Any]:
        text = self.booster.model_to_string(self.n_rounds)
        return {"lightgbm": text, "crc32": zlib.crc32(text.encode()), "losses": list(self.losses)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Ensemble":
        lightgbm = _lightgbm()
        # LightGBM's reader can crash the process on a damaged text.
        is_whole = zlib.crc32(str(data["lightgbm"]).encode()) == data["crc32"]
        require(is_whole, "The stored ensemble is damaged: its checksum differs.")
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
    on_round: Callable[[NDArray, NDArray], object] | None = None,
) -> Ensemble:
    """Fit from scores of 0. With `validation`, keep the rounds up to its least loss.

    The same `threads`, where 0 is OpenMP's default, give the same result. `on_round` is given the scores
    of the training and the validation rows.
    """
    loss = FairLoss(rows.cells, settings)
    require(
        not settings.fair_param or np.count_nonzero(loss.negatives) > 1,
        "A fair_param above 0 needs at least two groups that have negative rows.",
    )
    booster = _lightgbm().Booster(_parameters(settings, threads), rows.dataset)
    if validation:
        booster.add_valid(validation.dataset, "validation")
        held_out = FairLoss(validation.cells, settings)
    losses: list[float] = []
    best = kept = 0
    for round_ in range(settings.n_estimators):
        booster.update(fobj=lambda raw, _: loss.derivatives(raw))
        if validation:
            raw = _current(booster.eval_valid)
            losses.append(held_out.value(raw))
            if on_round:
                on_round(_scores(_current(booster.eval_train)), _scores(raw))
        if not (losses and settings.patience and round_) or losses[-1] < losses[best]:
            best, kept = round_, booster.current_iteration()  # a round that found no split adds no tree
        elif round_ - best >= settings.patience:
            break
    return Ensemble(booster.free_dataset(), kept, tuple(losses))


def _current(evaluate: Callable) -> NDArray[np.float64]:
    """LightGBM shows its running log-odds only to a metric."""
    seen = []

    def keep(raw: NDArray[np.float64], _: object) -> list:
        seen.append(raw)
        return []

    evaluate(keep)
    return seen[0]


def _scores(raw: NDArray[np.float64]) -> NDArray[np.float64]:
    return break_ties(1 / (1 + np.exp(-np.maximum(raw, -700))))


def _parameters(settings: BoostingSettings, threads: int) -> dict[str, Any]:
    return _BINNING | {
        "objective": "none",
        "metric": "none",
        "deterministic": True,
        "force_row_wise": True,  # left to itself, LightGBM chooses by timing both ways
        "num_threads": threads,
        "seed": settings.seed % 2**31,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.num_leaves,
        "max_depth": settings.max_depth or -1,
        "min_data_in_leaf": settings.min_child_samples,
        "feature_fraction": settings.colsample_bytree,
        "lambda_l2": settings.reg_lambda,
    }
