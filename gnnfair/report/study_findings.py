"""What a study found, and what to mind, in plain sentences."""

import math
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import pandas as pd

from gnnfair.analysis.study_statistics import ALPHA, is_steady, unpaired
from gnnfair.errors import listing
from gnnfair.fairness.metrics import RATIO
from gnnfair.report.findings import who
from gnnfair.report.names import metric_title
from gnnfair.report.study_tables import mean_text, p_text
from gnnfair.report.tables import Sentence, finding, interval, text
from gnnfair.runs.studies import PENDING, PERFORMANCE, Study

_MAX_SENTENCES, _MAX_NAMES = 6, 5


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
