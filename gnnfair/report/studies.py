"""A study in the terminal, and its page."""

from collections.abc import Iterator
from functools import partial

from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.study_findings import findings, measure_title
from gnnfair.report.study_tables import DIFFERENCES, comparisons_table, results_caption, results_table
from gnnfair.report.tables import Sentence, Table, text
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.runs.studies import PERFORMANCE, Study

_MAX_POINTS, _MAX_PLOTS, _MAX_ROWS_ON_A_PAGE = 20, 12, 500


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
