"""A study in the terminal, and its page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from gnnfair.analysis.study_statistics import ALPHA, is_steady, unpaired
from gnnfair.errors import listing
from gnnfair.fairness.metrics import RATIO
from gnnfair.report.findings import who
from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.tables import Sentence, Table, cell, finding, interval, table, text
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.runs.studies import PENDING, PERFORMANCE, Study

_MAX_POINTS, _MAX_PLOTS, _MAX_ROWS_ON_A_PAGE = 20, 12, 500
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
_MAX_SENTENCES, _MAX_NAMES = 6, 5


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


def _plots(study: Study) -> Iterator[Plot]:
    score = next((metric for metric in study.record.metrics if metric in PERFORMANCE), "accuracy")
    for metric in study.gaps:
        for (data, attribute), rows in study.table.groupby(["data", "attribute"], sort=False):
            points = [
                Point(
                    # A legend cannot name hundreds of settings.
                    name=study.record.variants[row["variant"]].name
                    if len(rows) <= _MAX_POINTS
                    else row["model"],
                    gap=row[metric],
                    accuracy=row[score],
                    gap_interval=(max(row[f"{metric}_low"], 0), row[f"{metric}_high"]),
                    accuracy_interval=(max(row[f"{score}_low"], 0), min(row[f"{score}_high"], 1)),
                )
                for row in rows.to_dict("records")
            ]
            draw = partial(
                accuracy_against_gap,
                points,
                gap=measure_title(metric, attribute),
                accuracy=metric_title(score),
            )
            yield Plot(f"{data} {attribute} {metric}", draw, f"{data}: means over seeds, with 95% intervals.")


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


def findings(study: Study) -> list[Sentence]:
    return [
        *_some((text(words, "bold red") for words in _failures(study)), "failures are in runs.csv"),
        *(text(words, "yellow") for words in _cautions(study)),
        *_some(_who_is_worse_off(study), "rows are in the table"),
        *_some(_differences(study), "differences are in comparisons.csv"),
        *_direction(study),
    ]


def measure_title(metric: str, attribute: object) -> str:
    kind = "" if metric in PERFORMANCE else f" {'ratio' if metric == RATIO else 'gap'} by {attribute}"
    return metric_title(metric) + kind


def _some(sentences: Iterable[Sentence], where: str) -> list[Sentence]:
    every = list(sentences)
    more = len(every) - _MAX_SENTENCES
    return every[:_MAX_SENTENCES] + [text(f"{more:,} more {where}.")] * (more > 0)


def _rows(study: Study, numbers: Iterable[int]) -> str:
    variants = (study.record.variants[number] for number in dict.fromkeys(numbers))
    return listing((f"{variant.name} on {variant.data}" for variant in variants), _MAX_NAMES)


def _failures(study: Study) -> Iterator[str]:
    is_pending = study.failures["error"] == PENDING
    if is_pending.any():
        yield f"The study is unfinished: {is_pending.sum():,} of its runs are still to come."
    for number, failed in study.failures[~is_pending].groupby("variant"):
        seeds, error = listing(failed["seed"], 10), failed["error"].iloc[0]
        yield f"{_rows(study, [number])} failed with seed {seeds}: {error}"


def _cautions(study: Study) -> Iterator[str]:
    runs = study.runs[study.runs["error"].isna()]
    if len(collapsed := runs.loc[runs["collapsed"].astype(bool), "variant"]):
        words = "A model that gives nearly everyone one answer has small gaps and no use."
        yield f"{words} That happened to {_rows(study, collapsed)}."
    for words, some in runs.groupby("notes"):
        yield f"{words} That holds for {_rows(study, some['variant'])}."
    if len(cautioned := runs.dropna(subset="caution")):
        first = cautioned["caution"].iloc[0]
        yield f"Post-processing has cautions for {_rows(study, cautioned['variant'])}. One of them: {first}"
    if pairs := unpaired(study.record, runs):
        names = listing((f"{one.name} and {other.name} on {one.data}" for one, other in pairs), _MAX_NAMES)
        yield f"These were tested on other users or labels, so they are not compared: {names}."
    for data, some in runs.groupby("data"):
        for column, verb in (("graph", "read different files"), ("label", "predict different labels")):
            if some[column].nunique() > 1:
                yield f"The rows of {data} {verb}: {listing(some[column].unique(), _MAX_NAMES)}."
    trained = runs.dropna(subset="device")
    if trained["versions"].nunique() > 1 or (trained["device"] == "cpu").nunique() > 1:
        yield "The runs differ in their device or their libraries' versions, as runs.csv shows."
    if older := set(runs["gnnfair"]) - {version("gnnfair")}:
        yield f"Some runs are from gnnfair {listing(sorted(older))}, whose defaults may differ from today's."


def _who_is_worse_off(study: Study) -> Iterator[Sentence]:
    """Noise alone makes every run's gap positive, so what shows a real one is a steady loser."""
    runs = study.runs.groupby(["variant", "attribute"])
    for row in study.table[study.table["seeds"] > 0].to_dict("records"):
        attribute, where = row["attribute"], _rows(study, [row["variant"]])
        own = runs.get_group((row["variant"], attribute))
        losers: dict[object, list[str]] = {}
        for metric in study.gaps:
            tally = own[f"{metric}_worse_off"].value_counts()
            if len(tally) and is_steady(tally.iloc[0], len(own), all_clear=own[f"{metric}_clear"].all()):
                size = f"{mean_text(row, metric)}, in {tally.iloc[0]} of {len(own)} seeds"
                losers.setdefault(tally.index[0], []).append(f"{metric_title(metric)} ({size})")
        for group, sizes in losers.items():
            lead = f"With {where}, people with {who(attribute, group)} are worse off."
            yield finding(lead, f"That is in {listing(sizes)}.")
        if study.gaps and not losers:
            lead = f"With {where}, no group of {attribute} is steadily worse off."
            yield finding(lead, f"With {len(own)} seeds, that does not show that the groups fare alike.")


def _differences(study: Study) -> Iterator[Sentence]:
    every = study.comparisons
    sure = every[every["p_holm"] <= ALPHA].sort_values("p_holm", kind="stable")
    if len(every):
        yield text(f"Paired differences that hold after the correction: {len(sure):,} of {len(every):,}.")
    for row in sure.to_dict("records"):
        what = measure_title(row["metric"], row["attribute"])
        low, high = sorted(math.copysign(1, row["difference"]) * row[end] for end in ("low", "high"))
        side = "higher" if row["difference"] > 0 else "lower"
        yield finding(
            f"On {row['data']}, {row['second']} has a {side} {what} than {row['first']}.",
            f"The difference is {abs(row['difference']):.3f} (95% interval {interval((low, high))}; "
            f"corrected p {p_text(row['p_holm'])}).",
        )


def _direction(study: Study) -> Iterator[Sentence]:
    tasks: pd.DataFrame = study.runs[["label", "positive_class", "positive_is"]].dropna().drop_duplicates()
    if len(tasks) and study.gaps:
        said = (f"{who(label, name)} as {kind}" for label, name, kind in tasks.itertuples(index=False))
        yield text(f'"Worse off" takes {listing(said, _MAX_NAMES)} to get. positive_is changes that.', "dim")
