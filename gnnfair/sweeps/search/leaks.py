"""The features that give the label away."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import comb

from gnnfair.fairness.scores import auc
from gnnfair.graph import Graph
from gnnfair.training.giveaways import GIVEAWAY, clues
from gnnfair.training.task import Task

# The few values of a mostly empty column may part the classes by chance: in two of their possible orders.
_ORDERS_TO_RULE_OUT_LUCK = 10_000


def leaking(graph: Graph, features: dict[str, pd.Series], task: Task) -> list[str]:
    rows = task.splits["train"]
    ranked = clues(graph, features, {task.label: task.labels}, rows)[task.label]
    strong = {clue.feature for clue in ranked if clue.strength >= GIVEAWAY}
    return [
        name
        for name, column in features.items()
        if name in strong or _is_cut_into(column.iloc[rows], task.labels[rows])
    ]


def _is_cut_into(column: pd.Series, labels: NDArray) -> bool:
    """Whether one threshold parts two classes without a mistake. A small table hides that from `clues`."""
    if labels.max() > 1 or not pd.api.types.is_numeric_dtype(column):
        return False
    values = column.to_numpy(float, na_value=np.nan)
    is_known = ~np.isnan(values)
    values, is_positive = values[is_known], labels[is_known] == 1
    if not is_known.all() and comb(len(values), is_positive.sum()) < _ORDERS_TO_RULE_OUT_LUCK:
        return False
    return abs(auc(is_positive, values) - 0.5) > 0.5 - 1e-12
