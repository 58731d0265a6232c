"""The features that give the label away."""

import pandas as pd
from numpy.typing import NDArray

from gnnfair.fairness.scores import auc
from gnnfair.graph import Graph
from gnnfair.training.giveaways import GIVEAWAY, clues
from gnnfair.training.task import Task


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
    if labels.max() > 1 or not pd.api.types.is_numeric_dtype(column) or column.hasnans:
        return False
    return abs(auc(labels == 1, column.to_numpy(float)) - 0.5) > 0.5 - 1e-12
