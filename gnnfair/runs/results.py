"""From probabilities to the table of predictions and the metrics."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness import Audit, audit
from gnnfair.fairness.classes import Classes
from gnnfair.fairness.inputs import encode
from gnnfair.fairness.performance import performance
from gnnfair.graph import Graph
from gnnfair.graph.neighbours import user_degrees
from gnnfair.names import folded
from gnnfair.runs.record import DEGREE, FORMAT, NODE_DEGREE
from gnnfair.runs.users import storable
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


def predictions_table(ids: pd.Index, scores: NDArray, task: Task, options: TaskOptions) -> pd.DataFrame:
    table = scored(ids, scores, task.classes, task.positive, options.threshold)
    split_codes = np.full(len(ids), -1)
    for code, rows in enumerate(task.splits.values()):
        split_codes[rows] = code
    table.insert(1, "split", named(split_codes, list(task.splits)))
    table.insert(2, "label", named(task.labels, task.classes))
    for name, column in task.sensitive.items():
        table[name] = named(*encode(column, str(name)))
    return table


def users_table(graph: Graph, task: Task) -> pd.DataFrame:
    is_small = graph.features is None or graph.features.size <= _MAX_FEATURE_CELLS_WRITTEN
    columns = every_column(graph if is_small else replace(graph, features=None))
    others = pd.DataFrame(columns, index=graph.users.index).drop(
        columns=[task.label, *task.sensitive], errors="ignore"
    )
    others, is_taken = storable(others.reset_index(drop=True)), DEGREE in map(folded, columns)
    return others.assign(**{NODE_DEGREE if is_taken else DEGREE: user_degrees(graph)})


def evaluate(scores: NDArray, task: Task, options: TaskOptions) -> tuple[dict[str, Any], dict[str, Audit]]:
    """Return the content of metrics.json, and the test users' audits that it comes from."""
    predicted, test = decide(scores, task.positive, options.threshold), task.splits["test"]
    positive_class = None if task.positive is None else task.classes[task.positive]
    audits = {
        str(name): audit(
            named(task.labels[test], task.classes),
            named(predicted[test], task.classes),
            y_score=scores[test],
            sensitive=column.iloc[test],
            positive_class=positive_class,
            positive_is=options.positive_is,
            classes=task.classes,
            missing_groups=options.missing_groups,
        )
        for name, column in task.sensitive.items()
    }
    metrics: dict[str, Any] = {"format": FORMAT, "label": task.label, "positive_class": positive_class}
    for split in ("test", "val"):
        rows = task.splits[split]
        metrics[split] = performance(task.labels[rows], predicted[rows], scores[rows])
    metrics["fairness"] = {name: result.to_dict() for name, result in audits.items()}
    metrics["groups"] = {name: json_rows(result.by_group) for name, result in audits.items()}
    metrics["dropped_rows"] = {name: result.dropped_rows for name, result in audits.items()}
    return metrics, audits


def json_rows(by_group: pd.DataFrame) -> list[dict[str, Any]]:
    rows = by_group.reset_index().to_dict("records")
    for row in rows:
        if undefined := [name for name, value in row.items() if pd.isna(value)]:
            row |= dict.fromkeys(undefined) | {"reason": f"no row to estimate {listing(undefined)} from"}
    return rows
