"""From a frame to a matrix of numbers, the same way at every later call."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require
from gnnfair.models.trees.rows import as_matrix
from gnnfair.names import places_among

Level = str | int | float | bool


@dataclass(frozen=True)
class Columns:
    """A frame's columns of text, of booleans or of pandas's category type are categories.

    A category's values become their places in `levels`. A missing value becomes NaN, and an unseen one -1.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[Level, ...] | None, ...]

    @classmethod
    def of(cls, X: Any) -> "Columns":
        if not isinstance(X, pd.DataFrame):
            width = as_matrix(X).shape[1]
            return cls(tuple(f"x{index}" for index in range(width)), (None,) * width)
        return cls(tuple(map(str, X.columns)), tuple(_levels(column) for _, column in X.items()))

    @property
    def is_category(self) -> NDArray[np.bool_]:
        return np.array([levels is not None for levels in self.levels], bool)

    def encode(self, X: Any) -> NDArray[np.float64]:
        """Columns are taken by position."""
        if isinstance(X, pd.DataFrame) or self.is_category.any():
            frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X, object))
            width = len(self.names)
            require(frame.shape[1] == width, f"The model takes {width} features, not {frame.shape[1]}.")
            matrix = np.empty(frame.shape, order="F")
            for index, (_, column) in enumerate(frame.items()):
                matrix[:, index] = _numbers(column, self.names[index], self.levels[index])
        else:
            matrix = as_matrix(X, len(self.names))
        if (is_infinite := np.isinf(matrix)).any():
            names = listing(np.array(self.names)[is_infinite.any(axis=0)])
            raise InputError(f"There is an infinite value in {names}. Cap it, or make it missing.")
        return matrix

    def to_data(self) -> dict[str, Any]:
        levels = [None if levels is None else list(levels) for levels in self.levels]
        return {"names": list(self.names), "levels": levels}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Columns":
        return cls(
            tuple(data["names"]), tuple(None if item is None else tuple(item) for item in data["levels"])
        )


def number_groups(sensitive: Any, n_rows: int) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Number the values of one column, or the combinations of several, from 0. Return the groups too."""
    require(not np.isscalar(sensitive), "sensitive must hold a group for each row, not a column's name.")
    frame = pd.DataFrame(sensitive)
    require(len(frame) == n_rows, f"There are {n_rows:,} rows, but sensitive has {len(frame):,}.")
    lacking = int(frame.isna().any(axis=1).sum())
    require(not lacking, f"sensitive is missing in {lacking:,} rows. Fill it in, or leave those rows out.")
    values = frame.iloc[:, 0] if frame.shape[1] == 1 else pd.MultiIndex.from_frame(frame)
    codes, groups = pd.factorize(values, sort=True)
    return codes, groups.tolist()


def _levels(column: pd.Series) -> tuple[Level, ...] | None:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return None
    require(
        kind in ("string", "categorical", "boolean"),
        f"The column {column.name!r} holds {kind} values. Make them all numbers or all text.",
    )
    return tuple(_plain(level) for level in pd.factorize(column, sort=True)[1].tolist())


def _plain(level: object) -> Level:
    is_finite = not isinstance(level, float) or np.isfinite(level)
    return level if isinstance(level, Level) and is_finite else str(level)


def _numbers(column: pd.Series, name: str, levels: tuple[Level, ...] | None) -> NDArray[np.float64]:
    if levels is None:
        try:
            return column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} must hold numbers, as it did in training: {error}."
            ) from error
    codes, found = (
        (column.to_numpy().view(np.uint8), np.array([False, True]))
        if column.dtype == bool
        else pd.factorize(column)
    )
    values = [_plain(value) for value in found.tolist()]
    places = places_among(values, levels)
    are_text = {isinstance(level, str) for level in levels}
    is_other_kind = values and levels and are_text.isdisjoint(isinstance(value, str) for value in values)
    require(
        not is_other_kind or max(places) >= 0 or isinstance(column.dtype, pd.CategoricalDtype),
        f"The column {name!r} must hold {'text' if True in are_text else 'numbers'}, as it did in training.",
    )
    return np.array([*places, np.nan])[codes]
