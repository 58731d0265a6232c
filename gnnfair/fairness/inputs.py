"""From users' columns to codes."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require

MAX_LEVELS = 1000
MissingGroups = Literal["error", "drop"]


def encode(values: Any, what: str) -> tuple[NDArray[np.intp], list[Any]]:
    """Return codes, -1 where a value is missing, and the sorted values that they stand for."""
    require(np.ndim(values) == 1, f"{what} must be one column.")
    codes, levels = pd.factorize(pd.Series(values), sort=True)
    require(
        len(levels) <= MAX_LEVELS,
        f"{what} has {len(levels):,} different values, over the limit of {MAX_LEVELS:,}. Put them in bins.",
    )
    return codes, [_plain(level) for level in levels.tolist()]


def _plain(value: Any) -> Any:
    """Undo NumPy's scalars, and the floats that a missing value makes of whole numbers."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def encode_groups(
    sensitive: Any, missing: MissingGroups, what: str
) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Encode one column, or the intersections of a frame's columns."""
    require(missing in ("error", "drop"), f"missing_groups must be 'error' or 'drop', not {missing!r}.")
    if isinstance(sensitive, pd.DataFrame):
        rows = (
            list(sensitive.itertuples(index=False, name=None))
            if sensitive.shape[1] > 1
            else sensitive.iloc[:, 0]
        )
        sensitive = pd.Series(rows, index=sensitive.index).where(sensitive.notna().all(axis=1))
    codes, groups = encode(sensitive, what)
    if missing == "error" and (codes < 0).any():
        raise InputError(
            f"{what} is missing in {(codes < 0).sum():,} of {len(codes):,} rows. "
            "Fill it in, or leave those rows out with --missing-groups drop (missing_groups='drop')."
        )
    require(
        len(groups) > 1,
        f"{what} has only the group {listing(groups) or 'none'}: there is nothing to compare.",
    )
    return codes, groups


def require_aligned(**columns: Any) -> None:
    lengths = {name: len(column) for name, column in columns.items() if column is not None}
    require(len(set(lengths.values())) == 1, f"The inputs differ in length: {lengths}.")
    indexes = {name: c.index for name, c in columns.items() if isinstance(c, pd.Series | pd.DataFrame)}
    require(
        all(index.equals(next(iter(indexes.values()))) for index in indexes.values()),
        f"{listing(indexes)} have different indexes. Align them, or pass arrays to pair them by position.",
    )
