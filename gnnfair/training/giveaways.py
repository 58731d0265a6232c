"""Features that give a label or a group away."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.graph import Graph
from gnnfair.training.task import Task

log = logging.getLogger(__name__)

# A feature that is all but unique to each user fits any column, and says nothing.
_USERS_A_VALUE = 10


def find_giveaways(graph: Graph, task: Task) -> dict[str, str]:
    """Return, for the label and each sensitive column, a feature that fixes it for all training users."""
    features = {} if graph.fields is None else {f"field {i}": codes for i, codes in enumerate(graph.fields.T)}
    if graph.items is not None and graph.items.are_users:
        features |= graph.items.attributes
    columns = {task.label: task.labels} | {
        name: pd.factorize(task.sensitive[name])[0] for name in task.sensitive
    }
    found = {}
    for name, values in columns.items():
        rows = task.splits["train"][values[task.splits["train"]] >= 0]
        for feature, codes in features.items():
            if _determines(codes[rows], values[rows]):
                found[name] = feature
                log.warning("The model can read %s off a feature: %s determines it.", name, feature)
                break
    return found


def _determines(codes: NDArray, values: NDArray) -> bool:
    value_of = np.full(int(codes.max(initial=0)) + 1, -1)
    value_of[codes] = values
    return bool(
        (value_of[codes] == values).all() and 0 < (value_of >= 0).sum() * _USERS_A_VALUE <= len(codes)
    )
