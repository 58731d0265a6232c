"""What every tree model takes, a matrix with a label and a group for each row, and the scores it gives."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnnfair.errors import require

MAX_GROUPS = 100
BELOW_HALF, ABOVE_HALF = np.nextafter(np.float32(0.5), np.array([0, 1], np.float32)).tolist()


def as_matrix(X: ArrayLike, width: int | None = None) -> NDArray[np.float64]:
    matrix = np.asarray(X, np.float64)
    require(matrix.ndim == 2, f"The features must have rows and columns, not the shape {matrix.shape}.")
    require(width in (None, matrix.shape[1]), f"The model takes {width} features, not {matrix.shape[1]}.")
    return matrix


def as_cells(y: ArrayLike, groups: ArrayLike | None, n_rows: int) -> NDArray[np.uint8]:
    """Return 2 × group + label for each row, of labels 0 and 1 and groups numbered from 0."""
    labels = np.asarray(y)
    members = np.zeros(n_rows, np.uint8) if groups is None else np.asarray(groups)
    require(n_rows, "There are no rows.")
    require(
        labels.shape == members.shape == (n_rows,),
        f"There are {n_rows:,} rows, but labels of shape {labels.shape} and groups of shape {members.shape}.",
    )
    require(((labels == 0) | (labels == 1)).all(), "Each label must be 0 or 1.")
    require(
        members.dtype.kind in "biuf" and (members == np.abs(np.trunc(members))).all(),
        "Groups must be numbered from 0.",
    )
    require(
        members.max() < MAX_GROUPS,
        f"There are {members.max() + 1.0:,.0f} groups, over the limit of {MAX_GROUPS}. Put them in bins.",
    )
    return 2 * members.astype(np.uint8) + labels.astype(np.uint8)


def count_groups(cells: NDArray[np.uint8]) -> int:
    return int(cells.max()) // 2 + 1


def as_flags(is_category: ArrayLike | None, width: int) -> NDArray[np.bool_]:
    flags = np.zeros(width, bool) if is_category is None else np.asarray(is_category, bool)
    require(flags.shape == (width,), f"is_category must hold a flag for each of the {width} features.")
    return flags


def break_ties(scores: NDArray[Any]) -> NDArray[np.float64]:
    """Move a score of 0.5 just below it, even as a float32.

    A tie is negative in scikit-learn and 0.5 is positive in gnnfair. With no score at 0.5, both hold.
    """
    return np.where(scores > 0.5 + 1e-12, scores, np.minimum(scores, BELOW_HALF))
