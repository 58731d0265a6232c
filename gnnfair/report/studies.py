"""A study in the terminal, and its page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from gnnfair.errors import listing
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.findings import HEADLINES, by_harm
from gnnfair.fairness.metrics import RATIO
from gnnfair.report.findings import no_finding, points, sentence, sized, who
from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.tables import MAX_ROWS, Sentence, Table, cell, finding, interval, table, text
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.runs.fronts import UNBOUNDED
from gnnfair.runs.metadata import FORMAT
from gnnfair.runs.studies import ALPHA, METRICS, PENDING, PERFORMANCE, PooledAudit, Study, variant_name

_MAX_POINTS, _MAX_PLOTS, _MAX_ROWS_ON_A_PAGE = 20, 12, 500
MEANS = (
    "Test figures: the mean over seeds ± the half-width of its 95% interval, which allows for the seeds "
    "sharing their users."
)
DIFFERENCES = (
    "The second minus the first, on the same test users, with its own 95% interval. The interval and p allow "
    "for the seeds sharing their users. Holm's p is corrected for every row of this table."
)
_POOLED = (
    "Each row's test users over all seeds, audited at once. The intervals hold for the whole study. These "
    "gaps can be smaller than the means above, in which chance adds to every run's gap."
)
_SHORT = {
    "statistical_parity": "SP",
    "equal_opportunity": "EO",
    "overall_accuracy_equality": "OAE",
    "treatment_equality": "TE",
    "treatment_equality_min": "TE min",
    "balanced_accuracy": "BA",
}
_IN_POINTS = set(METRICS) - {*UNBOUNDED, RATIO}
Row = dict[str, Any]
_MAX_SENTENCES, _MAX_NAMES = 6, 5


def summary(study: Study, width: int) -> list[Sentence | Table]:
    """A table too wide for the terminal is cut into several."""
    parts: list[list[str]] = [[]]
    has_several = study.table["data"].nunique() > 1
    for metric in study.record.metrics:
        wider = results_table(study, [*parts[-1], metric], with_data=has_several)
        needs = sum(max(map(len, column)) + 2 for column in zip(wider.headers, *wider.rows, strict=True))
        if parts[-1] and needs > width:
            parts.append([])
        parts[-1].append(metric)
    tables = [results_table(study, part, with_data=has_several) for part in parts]
    own = [by_group_table(study)] * (0 < len(study.by_group) <= MAX_ROWS)
    return [*tables, text(results_caption(study) + "\n", "dim"), *own, *findings(study)]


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
            Section("Your metrics by group", [by_group_table(study)] * (len(study.by_group) > 0)),
            Section("Groups", [_POOLED, _findings_table(study)] * any(one.findings for one in study.audits)),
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
                gap=_title(metric, attribute),
                accuracy=metric_title(score),
            )
            yield Plot(f"{data} {attribute} {metric}", draw, f"{data}: means over seeds, with 95% intervals.")


def results_table(study: Study, metrics: Sequence[str] = (), *, with_data: bool = True) -> Table:
    rows, metrics = study.table.to_dict("records"), metrics or study.record.metrics
    plain = {"mitigation": "none", "settings": ""}
    names = [
        *["data"] * with_data,
        "model",
        *(name for name in plain if (study.table[name] != plain[name]).any()),
    ]
    names += ["attribute"] * (study.table["attribute"].nunique() > 1)
    weights = _class_weights(study)
    if weights.nunique() > 1:
        names.append("class weights")
        rows = [row | {"class weights": weights.get(row["variant"])} for row in rows]
    counts = ["seeds", *(name for name in ("failed", "collapsed") if study.table[name].any())]
    lines, last_variant = [], None
    for row in rows:
        own = ["" if pd.isna(row[name]) else row[name] for name in names]
        lines.append([*own, *(row[name] for name in counts), *(mean_text(row, metric) for metric in metrics)])
        published = study.record.variants[row["variant"]].published
        if published and row["variant"] != last_variant:
            theirs = [
                {"data": row["data"], "model": f"{row['model']}, published"}.get(name, "") for name in names
            ]
            lines.append([*theirs, *[""] * len(counts), *(published.get(metric, "") for metric in metrics)])
        last_variant = row["variant"]
    headers = [
        _SHORT.get(name) or (metric_title(name) if name in METRICS else _title(name)) for name in metrics
    ]
    return table([*names, *counts, *headers], lines, tuple(range(len(names))))


def results_caption(study: Study) -> str:
    attributes = study.table["attribute"].dropna().unique()
    gaps = f" Gaps are between the groups of {attributes[0]}." if len(attributes) == 1 else ""
    short = [
        f"{_SHORT[metric]}: {metric_title(metric)}." for metric in study.record.metrics if metric in _SHORT
    ]
    if "auc" in study.record.metrics and study.runs["postprocessed"].any():
        short.append("Post-processing leaves the scores as they were, and so the AUC of the same users.")
    weights = _class_weights(study).unique()
    if len(weights) > 1:
        short.append("The rows differ in their class weights, which by themselves change the gaps.")
    elif list(weights) == ["balanced"]:
        short.append("Every model weighs the classes to balance them.")
    if len(leaky := study.runs.dropna(subset="leaks")):
        features = listing(leaky["leaks"].unique(), _MAX_NAMES)
        short.append(
            f"A feature that gives the label away ({features}) is read by {_rows(study, leaky['variant'])}."
        )
    return " ".join([f"{study.record.title}. {MEANS}{gaps}", *short, *_synthetic(study)])


def _class_weights(study: Study) -> pd.Series:
    return study.runs.dropna(subset="class_weights").groupby("variant")["class_weights"].first()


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
    spread = f" ± {row[f'{metric}_high'] - mean:.3f}" if pd.notna(row[f"{metric}_high"]) else ""
    return f"{mean:.3f}{spread}" + (f" ({count} of {row['seeds']})" if count < row["seeds"] else "")


def p_text(value: float) -> str:
    return f"{value:.0e}" if value < 0.001 else cell(float(value))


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
        *_of_groups(study),
        *_differences(study),
        *_direction(study),
    ]


def _title(metric: str, attribute: object = None) -> str:
    if metric in PERFORMANCE:
        return metric_title(metric)
    kind = "ratio" if metric == RATIO else "gap"
    return f"{metric_title(metric)} {kind}" + f" by {attribute}" * (attribute is not None)


def _some(sentences: Iterable[Sentence], where: str) -> list[Sentence]:
    every = list(sentences)
    more = len(every) - _MAX_SENTENCES
    return every[:_MAX_SENTENCES] + [text(f"{more:,} more {where}.")] * (more > 0)


def _rows(study: Study, numbers: Iterable[int]) -> str:
    """Name variants, and their data if the study has several."""
    by_data: dict[str, list[str]] = {}
    for number in dict.fromkeys(numbers):
        by_data.setdefault(study.record.variants[number].data, []).append(study.record.variants[number].name)
    has_several = study.table["data"].nunique() > 1
    parts = [listing(names, _MAX_NAMES) + f" on {data}" * has_several for data, names in by_data.items()]
    return "; ".join(parts[:_MAX_NAMES] + ["..."] * (len(parts) > _MAX_NAMES))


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
        words = "A model that predicts one class for nearly everyone has small gaps and no use."
        yield f"{words} That happened to {_rows(study, collapsed)}."
    for words, some in runs.groupby("notes"):
        yield f"{words} That holds for {_rows(study, some['variant'])}."
    if len(cautioned := runs.dropna(subset="caution")):
        first = cautioned["caution"].iloc[0]
        yield f"Post-processing has cautions for {_rows(study, cautioned['variant'])}. One of them: {first}"
    if study.unpaired:
        pairs = ([study.record.variants[number] for number in pair] for pair in study.unpaired)
        names = listing((f"{one.name} and {other.name} on {one.data}" for one, other in pairs), _MAX_NAMES)
        yield f"These were tested on other users or labels, so they are not compared: {names}."
    for data, some in runs.groupby("data"):
        for column, verb in (("graph", "read different files"), ("label", "predict different labels")):
            if some[column].nunique() > 1:
                yield f"The rows of {data} {verb}: {listing(some[column].unique(), _MAX_NAMES)}."
    trained = runs.dropna(subset="device")
    libraries = {one for versions in trained["versions"].unique() for one in versions.split(", ")}
    has_two_versions = len({one.split()[0] for one in libraries}) < len(libraries)
    if has_two_versions or (trained["device"] == "cpu").nunique() > 1:
        yield "The runs differ in their device or their libraries' versions, as runs.csv shows."
    if len(older := runs[(runs["gnnfair"] != version("gnnfair")) | (runs["format"] != FORMAT)]):
        yield (
            f"The runs of {_rows(study, older['variant'])} are from an earlier gnnfair, with its defaults. "
            "A new --out trains them with today's."
        )


def _of_groups(study: Study) -> Iterator[Sentence]:
    """Yield each variant's leading finding in order of harm, and then where there is none."""
    found = by_harm((one for one in study.audits if one.findings), key=lambda one: one.findings[0])
    sentences = (
        sentence(one.attribute, one.findings[0], f"With {_rows(study, [one.variant])}") for one in found
    )
    yield from _some(sentences, "rows have findings, which are in findings.csv")
    without: dict[tuple[str, str], list[PooledAudit]] = {}
    for one in study.audits:
        if one.limits and not one.findings:
            without.setdefault((study.record.variants[one.variant].data, one.attribute), []).append(one)
    for (_, attribute), some in without.items():
        rates = dict.fromkeys(rate for one in some for rate in one.limits)
        limits = {rate: max(one.limits.get(rate, 0) for one in some) for rate in rates}
        yield no_finding(attribute, limits, f"With {_rows(study, (one.variant for one in some))}")


def _differences(study: Study) -> Iterator[Sentence]:
    every = study.comparisons
    if not len(every):
        return
    sure = every[every["p_holm"] <= ALPHA].to_dict("records")
    yield text(
        f"Differences between rows that hold after correcting for the study: {len(sure):,} of {len(every):,}."
    )
    # As with findings: the gaps in who gets a decision come first, and the widest of them first.
    sure.sort(
        key=lambda row: (
            row["metric"] not in HEADLINES,
            row["metric"] not in _IN_POINTS,
            -abs(row["difference"]),
        )
    )
    yield from _some(map(_difference, sure), "differences are in comparisons.csv")
    rest = every[~(every["p_holm"] <= ALPHA)]
    widest = rest[["low", "high"]].abs().max(axis=1).groupby(rest["metric"], sort=False).max().dropna()
    if len(widest):
        sizes = (f"{_size(name, size)} in {_title(name)}" for name, size in widest.items())
        yield text(f"The {'others' if sure else 'differences'} could be as large as {listing(sizes)}.")


def _difference(row: Row) -> Sentence:
    metric, what = row["metric"], _title(row["metric"], row["attribute"])
    low, high = sorted(math.copysign(1, row["difference"]) * row[end] for end in ("low", "high"))
    size = abs(row["difference"])
    shown = (
        sized(size, (low, high))
        if metric in _IN_POINTS
        else f"{size:.3f} (95% interval {interval((low, high))})"
    )
    side = "higher" if row["difference"] > 0 else "lower"
    return finding(
        f"On {row['data']}, {row['second']} has a {side} {what} than {row['first']}.",
        f"The difference is {shown}, and the corrected p is {p_text(row['p_holm'])}.",
    )


def _size(metric: str, value: float) -> str:
    return f"{points(value)} points" if metric in _IN_POINTS else f"{value:.3f}"


def _direction(study: Study) -> Iterator[Sentence]:
    tasks: pd.DataFrame = study.runs[["label", "positive_class", "positive_is"]].dropna().drop_duplicates()
    if len(tasks) and any(one.findings for one in study.audits):
        said = (f"{who(label, name)} as {kind}" for label, name, kind in tasks.itertuples(index=False))
        yield text(f'"Worse off" takes {listing(said, _MAX_NAMES)} to get. positive_is changes that.', "dim")


def _findings_table(study: Study) -> Table:
    rows = (
        [row["data"], _name(row), row["attribute"], metric_title(row["metric"])]
        + ["" if row[part] is None else name_of(row[part]) for part in ("of_class", "group", "against")]
        + [row["value"], row["against_value"], row["gap"], interval((row["low"], row["high"]))]
        for row in study.findings[:_MAX_ROWS_ON_A_PAGE].to_dict("records")
    )
    headers = ["data", "row", "attribute", "metric", "class", "group", "against", "its value", "theirs"]
    return table([*headers, "gap", "interval"], rows, tuple(range(7)))


def by_group_table(study: Study) -> Table:
    rows = (
        [
            row["data"],
            _name(row),
            row["metric"],
            who(row["attribute"], row["group"]),
            row["mean"],
            interval((row["low"], row["high"])),
        ]
        for row in study.by_group[:_MAX_ROWS_ON_A_PAGE].to_dict("records")
    )
    return table(["data", "row", "metric", "group", "mean", "95% interval"], rows, tuple(range(4)))


def _name(row: Row) -> str:
    return variant_name(row["model"], row["mitigation"], row["settings"])
