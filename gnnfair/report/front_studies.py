"""A study of many Pareto fronts, for the terminal and the page."""

from collections.abc import Iterator
from functools import partial

from gnnfair.report.fronts import INDICATORS, precise, rescaled, scatter
from gnnfair.report.page import Page, Plot, Section
from gnnfair.report.tables import Sentence, Table, table, text
from gnnfair.runs.fronts import UNBOUNDED, FrontStudy

_AVERAGE = (
    "The average front pairs quantiles of all the seeds' points, so its ends are the luckiest seed's. "
    "The mean over seeds is what one search can be expected to give."
)


def comparison_summary(comparison: FrontStudy) -> Iterator[Sentence | Table]:
    columns = {
        "data": "data",
        "method": "method",
        "average_front_hypervolume": "average front",
        "hypervolume_mean": "mean over seeds",
        "hypervolume_sd": "sd",
    }
    yield text("Hypervolume on the test rows", "bold")
    rows = comparison.results[list(columns)].itertuples(index=False)
    yield table(list(columns.values()), ([*row[:2], *map(precise, row[2:])] for row in rows), words=(0, 1))
    yield text(_AVERAGE, "dim")
    yield from rescaled(comparison.objectives)


def comparison_page(comparison: FrontStudy) -> Page:
    error, gap = (f"{name}, as x / (1 + x)" if name in UNBOUNDED else name for name in comparison.objectives)
    plots = [
        Plot(data, partial(scatter, fronts, error, gap, tuple(fronts), None), data)
        for data, fronts in comparison.average_fronts.items()
    ]
    results = comparison.results[["data", "method", *(f"average_front_{name}" for name in INDICATORS)]]
    found = table(["data", "method", *INDICATORS], map(list, results.itertuples(index=False)), words=(0, 1))
    sections = [
        Section("Results", comparison_summary(comparison)),
        Section("Average fronts", plots),
        Section("Indicators of the average fronts", [found]),
    ]
    return Page("Pareto fronts compared", [], sections)
