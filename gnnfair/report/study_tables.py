"""A study's results and comparisons, as tables with captions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gnnfair.errors import listing
from gnnfair.report.names import metric_title
from gnnfair.report.tables import Table, cell, interval, table
from gnnfair.runs.studies import Study

MEANS = (
    "Test figures: the mean over seeds ± the half-width of its 95% t interval. A seed draws the split and "
    "the weights, so the interval is for this data and not for other users."
)
DIFFERENCES = (
    "The second minus the first, on the same splits, with its own 95% interval. p is from the paired t test, "
    "or the sign test where all seeds differ alike. Holm's correction counts every row."
)
_SHORT = {
    "statistical_parity": "SP",
    "equal_opportunity": "EO",
    "overall_accuracy_equality": "OAE",
    "treatment_equality": "TE",
    "treatment_equality_min": "TE min",
    "balanced_accuracy": "BA",
}
Row = dict[str, Any]


def results_table(study: Study, metrics: Sequence[str] = ()) -> Table:
    rows, metrics = study.table.to_dict("records"), metrics or study.record.metrics
    plain = {"mitigation": "none", "settings": ""}
    names = ["data", "model", *(name for name in plain if (study.table[name] != plain[name]).any())]
    names += ["attribute"] * (study.table["attribute"].nunique() > 1)
    counts = ["seeds", *(name for name in ("failed", "collapsed") if study.table[name].any())]
    lines, last_variant = [], None
    for row in rows:
        own = ["" if pd.isna(row[name]) else row[name] for name in names]
        lines.append([*own, *(row[name] for name in counts), *(mean_text(row, metric) for metric in metrics)])
        published = study.record.variants[row["variant"]].published
        if published and row["variant"] != last_variant:
            theirs = [own[0], f"{own[1]}, published", *[""] * (len(own) - 2)]
            lines.append([*theirs, *[""] * len(counts), *(published.get(metric, "") for metric in metrics)])
        last_variant = row["variant"]
    headers = [_SHORT.get(metric) or metric_title(metric) for metric in metrics]
    return table([*names, *counts, *headers], lines, tuple(range(len(names))))


def results_caption(study: Study) -> str:
    attributes = study.table["attribute"].dropna().unique()
    gaps = f" Gaps are between the groups of {attributes[0]}." if len(attributes) == 1 else ""
    short = [
        f"{_SHORT[metric]}: {metric_title(metric)}." for metric in study.record.metrics if metric in _SHORT
    ]
    if "auc" in study.record.metrics and study.runs["postprocessed"].any():
        short.append("Post-processing leaves the scores, and so the AUC, as they were.")
    return " ".join([f"{study.record.title}. {MEANS}{gaps}", *short, *_synthetic(study)])


def comparisons_table(study: Study, most: int | None = None) -> Table:
    has_several = study.comparisons["attribute"].nunique() > 1
    rows = [
        [
            *(row[name] for name in ("data", "first", "second")),
            metric_title(row["metric"])
            + (f" by {row['attribute']}" if has_several and pd.notna(row["attribute"]) else ""),
            row["seeds"],
            f"{row['difference']:+.3f}",
            interval((row["low"], row["high"])),
            *map(p_text, (row["p"], row["p_holm"])),
        ]
        for row in study.comparisons[:most].to_dict("records")
    ]
    return table(
        ["data", "first", "second", "metric", "seeds", "difference", "interval", "p", "Holm's p"],
        rows,
        (0, 1, 2, 3),
    )


def mean_text(row: Row, metric: str) -> str:
    mean, count = row[metric], row[f"{metric}_n"]
    if not count:
        return cell(mean) if row["seeds"] else ""
    spread = f" ± {row[f'{metric}_high'] - mean:.3f}" if count > 1 else ""
    return f"{mean:.3f}{spread}" + (f" ({count} of {row['seeds']})" if count < row["seeds"] else "")


def p_text(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def _synthetic(study: Study) -> list[str]:
    is_made = study.runs["graph"].map(lambda name: str(name).startswith("the synthetic"))
    names = study.runs.loc[is_made, "data"].unique()
    if len(names) == study.table["data"].nunique():
        return ["The data is synthetic."]
    return [f"Of the data, this is synthetic: {listing(names)}."] if len(names) else []
