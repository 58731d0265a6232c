"""A run's result as tables, for the terminal and for report.html. Users' text is never read as markup."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from gnnfair.fairness import Audit
from gnnfair.runs.record import Run

_PERFORMANCE = {
    "size": "users",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "majority_accuracy": "one answer",
}
_RATES = {
    "size": "users",
    "base_rate": "base rate",
    "selection_rate": "selected",
    "tpr": "TPR",
    "fpr": "FPR",
    "fnr": "FNR",
    "accuracy": "accuracy",
}


def summary(run: Run) -> Group:
    return Group(*_sections(run))


def html(run: Run) -> str:
    console = Console(file=io.StringIO(), record=True, width=110)
    console.print(summary(run))
    return console.export_html()


def _sections(run: Run) -> Iterator[RenderableType]:
    facts, metrics = run.facts, run.metrics
    yield Text(f"{run.config['model']} predicts {metrics['label']} on {facts['data']['name']}", style="bold")
    positive = (
        "" if metrics["positive_class"] is None else f" The positive class is {metrics['positive_class']}."
    )
    best = f"Epoch {facts['best_epoch']} of {len(run.history)} was the best."
    yield Text(f"Seed {run.config['seed']}. {best}{positive}")
    yield _table(
        ["", *_PERFORMANCE.values()],
        ([split, *(metrics[split][name] for name in _PERFORMANCE)] for split in ("val", "test")),
    )
    if metrics["test"]["collapsed"]:
        yield Text(
            "The model gives nearly everyone one answer, so small gaps do not make it fair.\n",
            style="bold red",
        )
    for attribute, result in run.audits.items():
        yield from _fairness(attribute, result)


def _fairness(attribute: str, result: Audit) -> Iterator[RenderableType]:
    dropped = f" ({result.dropped_rows:,} without a group left out)" if result.dropped_rows else ""
    yield Text(f"Test users by {attribute}{dropped}", style="bold")
    levels = list(result.by_group.index.names)
    rows = result.by_group.reset_index().to_dict("records")
    yield _table(
        [attribute, *levels[1:], *_RATES.values()],
        ([*(str(row[level]) for level in levels), *(row[name] for name in _RATES)] for row in rows),
    )
    gaps: list[list[Any]] = []
    for metric, gap in result.gaps.items():
        if gap.reason:
            gaps.append([metric.replace("_", " "), None, "", gap.reason])
        else:
            of_class = f", class {gap.of_class}" if len(levels) > 1 and gap.of_class is not None else ""
            order = f"{gap.highest} > {gap.lowest}{of_class}" if gap.gap else ""
            gaps.append([metric.replace("_", " "), gap.gap, "{:.3f} to {:.3f}".format(*gap.interval), order])
    yield _table(["", "gap", "95% interval", "groups"], gaps)


def _table(headers: list[str], rows: Iterable[list[Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"
