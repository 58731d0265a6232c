"""A run's result."""

import io
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType

from gnnfair.errors import listing
from gnnfair.report import audits
from gnnfair.report.tables import legend, table, text
from gnnfair.runs.record import Run

_PERFORMANCE = {
    "size": "users",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "majority_accuracy": "one answer",
}


def summary(run: Run) -> Group:
    return Group(*_sections(run))


def html(run: Run) -> str:
    console = Console(file=io.StringIO(), record=True, width=110)
    console.print(summary(run))
    return console.export_html()


def _sections(run: Run) -> Iterator[RenderableType]:
    facts, metrics = run.facts, run.metrics
    yield text(f"{run.config['model']} predicts {metrics['label']} on {facts['data']['name']}", style="bold")
    positive = (
        "" if metrics["positive_class"] is None else f" The positive class is {metrics['positive_class']}."
    )
    best = f"Epoch {facts['best_epoch']} of {len(run.history)} was the best."
    yield text(f"Seed {run.config['seed']}. {best}{positive}")
    if methods := run.config["mitigation"]:
        yield text(f"Mitigation: {listing(methods)}.")
    yield from legend(facts["data"]["legend"])
    if read := facts["data"]["sensitive_features"]:
        yield text(f"The model reads the sensitive column {listing(read)} as a feature.")
    yield table(
        ["", *_PERFORMANCE.values()],
        ([split, *(metrics[split][name] for name in _PERFORMANCE)] for split in ("val", "test")),
    )
    yield from audits.collapse_warning(metrics["test"]["collapsed"])
    yield from map(audits.direction, list(run.audits.values())[:1])
    for attribute, result in run.audits.items():
        yield from audits.sections(f"Test users by {attribute}", attribute, result)
