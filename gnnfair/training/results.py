"""From probabilities to the table of predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.inputs import encode
from gnnfair.graph import Graph
from gnnfair.graph.neighbours import user_degrees
from gnnfair.names import SPLITS, folded
from gnnfair.runs.predictions import DEGREE, ID, NODE_DEGREE, Predictions, class_columns
from gnnfair.runs.users import auditable
from gnnfair.training.columns import every_column
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import Task

_MAX_FEATURE_CELLS_WRITTEN = 2_000_000  # more would take longer to write than to train on


def decide(scores: NDArray, positive: int | None, threshold: float) -> NDArray:
    coded = Classes(list(range(scores.shape[1])), positive, None, None)
    return coded.decide(scores, None if positive is None else threshold)


def named(codes: NDArray, names: list[Any]) -> Any:
    """Return the values that the codes stand for, missing where a code is -1."""
    return (
        pd.array(names).take(codes, allow_fill=True)
        if (codes < 0).any()
        else pd.Index(names).take(codes).array
    )


def scored(
    ids: pd.Index, scores: NDArray, classes: list[Any], positive: int | None, threshold: float
) -> pd.DataFrame:
    columns = {"id": ids, "prediction": named(decide(scores, positive, threshold), classes)}
    if positive is None:
        return pd.DataFrame(columns | {f"score_{name}": scores[:, code] for code, name in enumerate(classes)})
    return pd.DataFrame(columns | {"score": scores[:, positive]})


def require_free_names(task: Task) -> None:
    ours = {"id", "split", "label", "prediction", "score", *(f"score_{name}" for name in task.classes)}
    clashes = ours.intersection(task.sensitive)
    require(
        not clashes, f"Rename the sensitive column {listing(clashes)}: predictions.csv uses that name itself."
    )


def require_direction_fits(task: Task, options: TaskOptions) -> None:
    require(
        options.positive_is is None or task.positive is not None,
        f"--positive-is needs two classes, and there are {len(task.classes)}.",
    )


def predictions_of(graph: Graph, task: Task, scores: NDArray, options: TaskOptions) -> Predictions:
    splits = np.full(graph.n_users, -1, np.int8)
    for name, rows in task.splits.items():
        splits[rows] = SPLITS.index(name)
    is_small = graph.features is None or graph.features.size <= _MAX_FEATURE_CELLS_WRITTEN
    columns = every_column(graph if is_small else replace(graph, features=None))
    others = pd.DataFrame(columns, index=graph.users.index).drop(
        columns=[task.label, *task.sensitive], errors="ignore"
    )
    degree = NODE_DEGREE if DEGREE in map(folded, columns) else DEGREE
    groups = {str(name): named(*encode(column, str(name))) for name, column in task.sensitive.items()}
    attributes = {**groups, **auditable(others.reset_index(drop=True)), degree: user_degrees(graph)}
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
        missing_groups=options.missing_groups,
        label=task.label,
        score_columns=tuple(class_columns("score", task.classes)),
        id_column=ID,
        degree=degree,
    )
