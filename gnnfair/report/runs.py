"""A run's result."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Group

from gnnfair.errors import listing
from gnnfair.fairness import ConditionalParity, Scan
from gnnfair.report import audits, charts, degrees, findings, scans, strata
from gnnfair.report.charts import Curve
from gnnfair.report.page import Page, Plot, Section
from gnnfair.report.tables import Printed, Sentence, Table, finding, legend, table, text
from gnnfair.runs.run import Run

if TYPE_CHECKING:
    from gnnfair.runs.graph_views import View

_PERFORMANCE = {
    "size": "users",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "majority_accuracy": "one answer",
}


def summary(run: Run) -> Group:
    parts: list[Printed] = [
        text(_title(run), "bold"),
        text(_setting(run)),
        *_notes(run),
        _performance(run),
    ]
    test = run.metrics["test"]
    if test["accuracy"] <= test["majority_accuracy"]:
        words = f"always giving the commonest class, which is right for {test['majority_accuracy']:.1%}"
        parts.append(text(f"On the test users the model is no more accurate than {words}.", "yellow"))
    parts += findings.collapse_warning(test["collapsed"])
    parts += findings.of_audits(run.audits)
    parts += map(findings.direction, list(run.audits.values())[:1])
    for attribute, result in run.audits.items():
        parts += audits.sections(f"Test users by {attribute}", attribute, result)
    return Group(*parts)


def run_page(
    run: Run,
    views: "Sequence[View]",
    conditional: Mapping[str, ConditionalParity],
    scan: Scan | str | None = None,
) -> Page:
    """`conditional` is parity given the degree. `scan` is the result of one, or why there is none."""
    found = [
        *findings.collapse_warning(run.collapsed),
        *findings.of_audits(run.audits),
        *(scans.scan_findings(scan) if isinstance(scan, Scan) else ()),
        _accuracy(run),
        *_notes(run),
        *findings.how_to_read(run.audits),
    ]
    no_degrees = text("This run did not store its users' degrees. Train it again to see them.", "dim")
    no_scan = (
        scan or "To add a scan for the most mispredicted subgroup, run gnnfair report on this run's folder."
    )
    best_epoch = None if run.metadata.choice else run.metadata.best_epoch
    sections = [
        *audits.group_sections(run.audits),
        Section("Training", [*_curves(run.history, best_epoch), _performance(run)]),
        audits.score_section(run.audits),
        *degrees.sections(views),
        Section("Gaps by node degree", [no_degrees] * bool(run.audits and not views)),
        strata.section(conditional, with_plots=scan is not None),
        scans.scan_section(scan)
        if isinstance(scan, Scan)
        else Section("Scan findings", [text(str(no_scan), "dim")]),
        Section("The record", [_record(run)]),
    ]
    return Page(_title(run), found, sections, subtitle=_setting(run))


def _curves(history: pd.DataFrame | None, best: int | None) -> Iterator[Plot]:
    if history is None or history.empty or best is None:
        return
    plots = {
        "loss": {"train_loss": "training", "val_loss": "validation"},
        "validation": {"val_accuracy": "accuracy", "val_gap": "gap"},
    }
    for name, columns in plots.items():
        curves = [
            Curve(words, history["epoch"], history[one]) for one, words in columns.items() if one in history
        ]
        measure = name if name == "loss" else " and ".join(curve.name for curve in curves)
        caption = (
            f"The {'validation ' * (name != 'loss')}{measure}, by epoch. The dotted line marks the one kept."
        )
        yield Plot(name, partial(charts.over_epochs, curves, measure, best), caption)


def _title(run: Run) -> str:
    return f"{run.config['model']} predicts {run.metrics['label']} on {run.metadata.data.name}"


def _setting(run: Run) -> str:
    epochs = 0 if run.history is None else len(run.history)
    best = run.metadata.choice or f"Epoch {run.metadata.best_epoch} of {epochs} was the best."
    if folds := run.metadata.folds:
        best = f"Each labelled user is tested by the one of {folds} models that never saw their label."
    elif run.metadata.split == "given":
        best = f"The split is the data's own. {best}"
    return f"Seed {run.config['seed']}. {best}{audits.positive_class(run.metrics['positive_class'])}"


def _notes(run: Run) -> Iterator[Sentence]:
    data = run.metadata.data
    if leaks := run.metadata.leaks_kept:
        yield text(
            f"The model reads {listing(leaks)}, which gives the label away. Its accuracy and its gaps say "
            "nothing about users whose label is unknown.",
            "yellow",
        )
    elif source := data.determined_by_a_feature.get(run.metrics["label"]):
        yield text(
            f"One input, {source}, all but determines the label. Check that it is known in advance.", "yellow"
        )
    if run.metadata.leaks_dropped:
        yield text(f"Left out for giving the label away: {listing(run.metadata.leaks_dropped)}.")
    if (mix := run.metadata.regression) and "share" in mix:
        yield text(
            f"The scores mix a regression on each user's own row (weight {mix['share']:g}) with the network "
            f"(weight {mix['network_share']:g})."
            + " --no-own-row gives the published model alone."
            * ("own_row" in run.config)
        )
    elif run.config.get("own_row"):
        yield text("The model includes a regression on each user's own row. --no-own-row leaves it out.")
    if run.metadata.ignored:
        yield text(f"The model did not read {listing(run.metadata.ignored)}.")
    if methods := run.config.get("mitigation"):
        yield text(f"Mitigation: {listing(methods)}.")
    if words := run.metadata.fading_note:
        yield text(words, "yellow")
    if run.config.get("weight_balanced"):
        yield text(
            "Classes weigh equally in training, which costs plain accuracy and raises a rare class's scores."
        )
    yield from legend(data.legend)
    if read := data.sensitive_features:
        yield text(f"The model reads the sensitive column {listing(read)} as a feature.")


def _accuracy(run: Run) -> Sentence:
    test = run.metrics["test"]
    beaten = test["accuracy"] <= test["majority_accuracy"]
    return finding(
        f"The model is right for {test['accuracy']:.1%} of {test['size']:,} test users.",
        f"Always giving the commonest class would be right for {test['majority_accuracy']:.1%}"
        f"{', which is no worse' * beaten}. Another seed gives other figures.",
    )


def _performance(run: Run) -> Printed:
    rows = (
        [split, *(run.metrics[split][name] for name in _PERFORMANCE)]
        for split in ("val", "test")
        if split in run.metrics
    )
    return table(["", *_PERFORMANCE.values()], rows)


def _record(run: Run) -> Table:
    data = run.metadata.data
    entries = {
        "data": f"{data.name}, {data.users:,} users",
        "hash of the data": (data.sha256 or "")[:16],
        "device": run.metadata.device,
        "versions": ", ".join(f"{name} {version}" for name, version in run.metadata.versions.items()),
    }
    return table(["", ""], map(list, entries.items()), words=(0, 1))
