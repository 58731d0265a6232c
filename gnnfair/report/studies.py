"""A study's tables, findings and page."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from gnnfair.errors import listing
from gnnfair.fairness.metrics import RATIO
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.tables import Sentence, Table, cell, interval, table, text
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.studies.record import PERFORMANCE
from gnnfair.studies.statistics import LEVEL
from gnnfair.studies.study import Study

MEANS = (
    "Test figures: the mean over seeds ± the half-width of its 95% t interval. A seed draws the split and "
    "the weights, so the interval is for this data and not for other users."
)
DIFFERENCES = (
    "The second minus the first, on the same splits, with its own 95% interval. p is from the paired t test, "
    "and Holm's correction counts every row."
)
_HEADERS = {"macro_f1": "macro F1", "auc": "AUC", "val_accuracy": "validation accuracy"}
_SHORT = {
    "statistical_parity": "SP",
    "equal_opportunity": "EO",
    "overall_accuracy_equality": "OAE",
    "treatment_equality": "TE",
    "treatment_equality_min": "TE min",
    "balanced_accuracy": "BA",
}
_MAX_SENTENCES, _MAX_POINTS, _MAX_PLOTS, _MAX_ROWS_ON_A_PAGE = 8, 20, 12, 500
Row = dict[str, Any]


def words_for(metric: str) -> str:
    return _HEADERS.get(metric, metric.replace("_", " "))


def results_table(study: Study, metrics: Sequence[str] = ()) -> Table:
    rows, metrics = study.table.to_dict("records"), metrics or study.record.metrics
    plain = {"mitigation": "none", "settings": ""}
    names = ["data", "model", *(name for name in plain if (study.table[name] != plain[name]).any())]
    names += ["attribute"] * (study.table["attribute"].nunique() > 1)
    counts = ["seeds", *(name for name in ("failed", "collapsed") if study.table[name].any())]
    lines, last_variant = [], None
    for row in rows:
        own = ["" if pd.isna(row[name]) else row[name] for name in names]
        lines.append([*own, *(_mean(row, metric) for metric in metrics), *(row[name] for name in counts)])
        published = study.record.variants[row["variant"]].published
        if published and row["variant"] != last_variant:
            theirs = [own[0], f"{own[1]}, published", *[""] * (len(own) - 2)]
            lines.append([*theirs, *(published.get(metric, "") for metric in metrics), *[""] * len(counts)])
        last_variant = row["variant"]
    headers = [_SHORT.get(metric) or words_for(metric) for metric in metrics]
    return table([*names, *headers, *counts], lines, tuple(range(len(names))))


def results_caption(study: Study) -> str:
    attributes = study.table["attribute"].dropna().unique()
    gaps = f" Gaps are between the groups of {attributes[0]}." if len(attributes) == 1 else ""
    short = [f"{_SHORT[metric]}: {words_for(metric)}." for metric in study.record.metrics if metric in _SHORT]
    return " ".join([f"{study.record.title}. {MEANS}{gaps}", *short, *_synthetic(study)])


def comparisons_table(study: Study, most: int | None = None) -> Table:
    has_several = study.comparisons["attribute"].nunique() > 1
    rows = [
        [
            *(row[name] for name in ("data", "first", "second")),
            words_for(row["metric"])
            + (f" by {row['attribute']}" if has_several and pd.notna(row["attribute"]) else ""),
            f"{row['difference']:+.3f}",
            interval((row["low"], row["high"])),
            *map(_p, (row["p"], row["p_holm"])),
        ]
        for row in study.comparisons[:most].to_dict("records")
    ]
    return table(
        ["data", "first", "second", "metric", "difference", "interval", "p", "Holm's p"], rows, (0, 1, 2, 3)
    )


def summary(study: Study, width: int) -> list[Sentence | Table]:
    """A table too wide for the terminal is cut into several."""
    parts: list[list[str]] = [[]]
    for metric in study.record.metrics:
        wider = results_table(study, [*parts[-1], metric])
        needs = sum(max(map(len, column)) + 2 for column in zip(wider.headers, *wider.rows, strict=True))
        if parts[-1] and needs > width:
            parts.append([])
        parts[-1].append(metric)
    tables = [results_table(study, part) for part in parts]
    return [*tables, text(results_caption(study) + "\n", "dim"), *findings(study)]


def findings(study: Study) -> list[Sentence]:
    return [
        *(text(words, "bold red") for words in _some(_failures(study), "failures are in runs.csv")),
        *(text(words, "yellow") for words in _cautions(study)),
        *map(text, _some(_who_is_worse_off(study), "rows are in the table")),
        *map(text, _some(_differences(study), "differences are in comparisons.csv")),
    ]


def study_page(study: Study) -> Page:
    comparisons: list[Block] = []
    if len(study.comparisons):
        comparisons = [DIFFERENCES, comparisons_table(study, _MAX_ROWS_ON_A_PAGE)]
        comparisons += ["comparisons.csv has the rest."] * (len(study.comparisons) > _MAX_ROWS_ON_A_PAGE)
    return Page(
        study.record.title,
        findings(study),
        [
            Section("Results", [results_caption(study), results_table(study)]),
            Section("Accuracy against gap", list(_plots(study))[:_MAX_PLOTS]),
            Section("Paired comparisons", comparisons),
            Section("Runs", ["runs.csv names each run's folder, which has a report of its own."]),
        ],
        subtitle=f"{len(study.record.entries):,} runs",
    )


def _mean(row: Row, metric: str) -> str:
    mean, count = row[metric], row[f"{metric}_n"]
    if not count:
        return cell(mean) if row["seeds"] else ""
    spread = f" ± {row[f'{metric}_high'] - mean:.3f}" if count > 1 else ""
    return f"{mean:.3f}{spread}" + (f" ({count} of {row['seeds']})" if count < row["seeds"] else "")


def _p(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def _some(sentences: Iterator[str], where: str) -> list[str]:
    every = list(sentences)
    more = len(every) - _MAX_SENTENCES
    return every[:_MAX_SENTENCES] + [f"{more:,} more {where}."] * (more > 0)


def _where(study: Study, number: int) -> str:
    variant = study.record.variants[number]
    return f"{variant.name} on {variant.data}"


def _synthetic(study: Study) -> list[str]:
    is_made = study.runs["graph"].map(lambda name: str(name).startswith("the synthetic"))
    names = study.runs.loc[is_made, "data"].unique()
    if len(names) == study.table["data"].nunique():
        return ["The data is synthetic."]
    return [f"Of the data, this is synthetic: {listing(names)}."] if len(names) else []


def _failures(study: Study) -> Iterator[str]:
    for number, failed in study.failures.groupby("variant"):
        seeds, error = listing(failed["seed"], 10), failed["error"].iloc[0]
        yield f"{_where(study, number)} failed with seed {seeds}: {error}"


def _cautions(study: Study) -> Iterator[str]:
    collapsed = study.table.loc[study.table["collapsed"] > 0, "variant"].unique()
    if len(collapsed):
        yield (
            "A model that gives nearly everyone one answer has small gaps and no use. That happened to "
            f"{listing((_where(study, number) for number in collapsed), 5)}."
        )
    trained = study.runs.dropna(subset="device")
    if trained["versions"].nunique() > 1 or trained["device"].map(lambda name: name == "cpu").nunique() > 1:
        yield "The runs differ in their device or their libraries' versions, as runs.csv shows."


def _gaps(study: Study) -> list[str]:
    return [metric for metric in study.record.metrics if metric not in PERFORMANCE]


def _who_is_worse_off(study: Study) -> Iterator[str]:
    """Noise alone makes every run's gap positive, so what shows a real one is a steady loser."""
    for metric in ["equal_opportunity"] if "equal_opportunity" in _gaps(study) else _gaps(study)[:1]:
        losers = study.runs.groupby(["variant", "attribute"])[f"{metric}_worse_off"]
        for row in study.table[study.table[f"{metric}_n"] > 0].to_dict("records"):
            tally = losers.get_group((row["variant"], row["attribute"])).value_counts()
            size = f"{words_for(metric)} {'ratio' if metric == RATIO else 'gap'} is {_mean(row, metric)}"
            who = f"no group of {row['attribute']} is the worse off"
            if len(tally):
                share = f"{tally.iloc[0]} of {row['seeds']} seeds"
                who = f"{row['attribute']} {tally.index[0]} is the worse off in {share}"
            yield f"With {_where(study, row['variant'])}, the {size}, and {who}."


def _differences(study: Study) -> Iterator[str]:
    every = study.comparisons
    sure = every[every["p_holm"] <= round(1 - LEVEL, 6)].sort_values("p_holm", kind="stable")
    if len(every):
        yield f"Of {len(every):,} paired differences, {len(sure):,} hold after correcting for their number."
    for row in sure.to_dict("records"):
        what = words_for(row["metric"])
        if row["metric"] not in PERFORMANCE:
            what += f" {'ratio' if row['metric'] == RATIO else 'gap'} by {row['attribute']}"
        low, high = sorted(math.copysign(1, row["difference"]) * row[end] for end in ("low", "high"))
        side = "higher" if row["difference"] > 0 else "lower"
        how_sure = f"{interval((low, high))}; corrected p {_p(row['p_holm'])}"
        yield (
            f"On {row['data']}, {row['second']} has a {side} {what} than {row['first']}, "
            f"by {abs(row['difference']):.3f} ({how_sure})."
        )


def _plots(study: Study) -> Iterator[Plot]:
    score = next((metric for metric in study.record.metrics if metric in PERFORMANCE), "accuracy")
    for metric in _gaps(study):
        for (data, attribute), rows in study.table.groupby(["data", "attribute"], sort=False):
            points = [
                Point(
                    # A legend cannot name hundreds of settings.
                    name=study.record.variants[row["variant"]].name
                    if len(rows) <= _MAX_POINTS
                    else row["model"],
                    gap=row[metric],
                    accuracy=row[score],
                    gap_interval=(row[f"{metric}_low"], row[f"{metric}_high"]),
                    accuracy_interval=(row[f"{score}_low"], row[f"{score}_high"]),
                )
                for row in rows.to_dict("records")
            ]
            draw = partial(
                accuracy_against_gap,
                points,
                gap=f"{words_for(metric)} by {attribute}",
                accuracy=words_for(score),
            )
            yield Plot(f"{data} {attribute} {metric}", draw, f"{data}: means over seeds, with 95% intervals.")
