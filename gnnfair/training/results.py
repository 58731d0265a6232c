"""From probabilities to the table of predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.fairness.classes import Classes
from gnnfair.fairness.inputs import encode
from gnnfair.graph import Graph
from gnnfair.graph.neighbours import user_degrees
from gnnfair.names import SPLITS, folded
from gnnfair.runs import predictions
from gnnfair.runs.predictions import DEGREE, ID, NODE_DEGREE, Predictions, class_columns, decoded
from gnnfair.runs.users import auditable
from gnnfair.training.columns import every_column
from gnnfair.training.options import TaskOptions
from gnnfair.training.splits import split_columns
from gnnfair.training.task import Task

_MAX_FEATURE_CELLS_WRITTEN = 2_000_000  # more would take longer to write than to train on


def decide(scores: NDArray, positive: int | None, threshold: float) -> NDArray:
    coded = Classes(list(range(scores.shape[1])), positive, None, None)
    return coded.decide(scores, None if positive is None else threshold)


def scored(
    ids: pd.Index, scores: NDArray, classes: list[Any], positive: int | None, threshold: float
) -> pd.DataFrame:
    columns = {"id": ids, "prediction": decoded(decide(scores, positive, threshold), classes)}
    shown = scores if positive is None else scores[:, [positive]]
    return pd.DataFrame(columns | dict(zip(class_columns("score", classes), shown.T, strict=True)))


def require_free_names(task: Task) -> None:
    """Refuse before training what `Predictions.to_frame` would after it."""
    ours = [ID, "split", "label", "prediction", "score", *class_columns("score", task.classes)]
    predictions.require_free_names(list(task.sensitive), [*ours, "fold"] if task.folds else ours)


def predictions_of(
    graph: Graph, task: Task, scores: NDArray, options: TaskOptions, *, with_others: bool = True
) -> Predictions:
    """`with_others` adds the degree, and the users' other columns that an audit can use."""
    splits = np.full(graph.n_users, -1, np.int8)
    for name, rows in task.splits.items():
        splits[rows] = SPLITS.index(name)
    groups = {str(name): decoded(*encode(column, str(name))) for name, column in task.sensitive.items()}
    attributes, degree = dict(groups), None
    if with_others:
        is_small = graph.features is None or graph.features.size <= _MAX_FEATURE_CELLS_WRITTEN
        columns = every_column(graph if is_small else replace(graph, features=None))
        taken = [task.label, *task.sensitive, *split_columns(graph, options.split)]
        others = pd.DataFrame(columns, index=graph.users.index).drop(columns=taken, errors="ignore")
        degree = NODE_DEGREE if DEGREE in map(folded, columns) else DEGREE
        attributes |= {**auditable(others.reset_index(drop=True)), degree: user_degrees(graph)}
    return Predictions(
        classes=task.classes,
        positive=task.positive,
        positive_is=options.positive_is,
        is_positive_named=options.positive_class is not None,
        attributes=pd.DataFrame(attributes, copy=False),
        sensitive=list(groups),
        ids=graph.users.index.to_series(),
        splits=splits,
        labels=task.labels,
        decisions=decide(scores, task.positive, options.threshold),
        scores=scores,
        threshold=None if task.positive is None else options.threshold,
        missing_groups=task.missing_groups,
        min_group_size=options.min_group_size,
        folds=task.fold_of() if task.folds else None,
        label=task.label,
        score_columns=tuple(class_columns("score", task.classes)),
        id_column=ID,
        degree=degree,
    )
