"""Each user's group, known or estimated."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import require, warn
from gnnfair.training.task import Task

UNKNOWN = -1


def group_codes(sensitive: pd.DataFrame) -> NDArray:
    """Number the intersections of the columns. A user who lacks any of them is UNKNOWN."""
    codes = np.column_stack([pd.factorize(sensitive[name], sort=True)[0] for name in sensitive])
    groups, is_known = np.full(len(codes), UNKNOWN), (codes >= 0).all(axis=1)
    groups[is_known] = 0
    for column in codes[is_known].T:
        groups[is_known] = pd.factorize(groups[is_known] * (column.max(initial=0) + 1) + column, sort=True)[0]
    return groups


def training_groups(task: Task, needed_by: str = "--mitigation") -> NDArray:
    """Return the groups of the training and validation users. Only those found in training count."""
    groups, rows = (
        np.full(len(task.labels), UNKNOWN),
        np.concatenate([task.splits["train"], task.splits["val"]]),
    )
    found = group_codes(task.sensitive.iloc[rows])
    trained = pd.Index(np.setdiff1d(found[: len(task.splits["train"])], [UNKNOWN]))
    require(len(trained) > 1, f"{needed_by} needs two groups or more among the training users.")
    groups[rows] = trained.get_indexer(found)
    return groups


def with_estimates(groups: NDArray, task: Task, fit: Callable[[Task], NDArray]) -> NDArray:
    """Fill in the missing groups with the likeliest ones of a model that `fit` trains on the known ones."""
    rows = np.concatenate([task.splits["train"], task.splits["val"]])
    missing = rows[groups[rows] == UNKNOWN]
    if not len(missing):
        return groups
    splits = {name: members[groups[members] != UNKNOWN] for name, members in task.splits.items()}
    require(len(splits["val"]), "fairgnn needs a validation user whose group is known.")
    scores = fit(
        replace(task, labels=groups, classes=list(range(groups.max() + 1)), positive=None, splits=splits)
    )
    warn(f"The groups of {len(missing):,} training and validation users are estimated.")
    estimated = groups.copy()
    estimated[missing] = scores[missing].argmax(axis=1)
    return estimated
