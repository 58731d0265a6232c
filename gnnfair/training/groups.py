"""Each user's group, as methods and fair trees have it: the intersection of the sensitive attributes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import require
from gnnfair.names import value_key

UNKNOWN = -1
Names = list[list[str]]
"""For each group, its value of each attribute."""


def group_codes(sensitive: pd.DataFrame) -> NDArray:
    """Number the intersections of the columns. A user who lacks any of them is UNKNOWN."""
    codes = np.column_stack([pd.factorize(sensitive[name], sort=True)[0] for name in sensitive])
    groups, is_known = np.full(len(codes), UNKNOWN), (codes >= 0).all(axis=1)
    groups[is_known] = 0
    for column in codes[is_known].T:
        groups[is_known] = pd.factorize(groups[is_known] * (column.max(initial=0) + 1) + column, sort=True)[0]
    return groups


def trained_groups(sensitive: pd.DataFrame, train: NDArray, needed_by: str, least: int = 1) -> Names:
    """Return the groups that have at least `least` training users."""
    codes, names = _named(sensitive.iloc[train])
    names = [name for name, size in zip(names, np.bincount(codes[codes >= 0]), strict=True) if size >= least]
    require(len(names) > 1, f"{needed_by} needs two groups or more among the training users.")
    return names


def coded_like(sensitive: pd.DataFrame, known: Sequence[Sequence[str]]) -> NDArray:
    """Give the `known` groups their places, and any others the codes after those."""
    codes, names = _named(sensitive)
    places = {tuple(name): place for place, name in enumerate(known)}
    return np.array([*(places.setdefault(tuple(name), len(places)) for name in names), UNKNOWN])[codes]


def only_known(groups: NDArray, known: Names) -> NDArray:
    return np.where(groups < len(known), groups, UNKNOWN)


def _named(sensitive: pd.DataFrame) -> tuple[NDArray, Names]:
    codes = group_codes(sensitive)
    found, firsts = np.unique(codes, return_index=True)
    rows = sensitive.iloc[firsts[found != UNKNOWN]].itertuples(index=False)
    return codes, [list(map(value_key, row)) for row in rows]
