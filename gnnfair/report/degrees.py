"""A run's gaps among test users with about as many links."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gnnfair.report import charts
from gnnfair.report.charts import Series
from gnnfair.report.findings import gap_table
from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Plot, Section
from gnnfair.report.tables import text
from gnnfair.runs.graph_views import METRICS, Band, ByDegree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def section(found: ByDegree | None) -> Section:
    lack = "This run did not store its users' degrees. Train it again to see them."
    return Section("Gaps by node degree", [text(lack, "dim")] if found is None else _blocks(found))


def _blocks(found: ByDegree) -> Iterator[Block]:
    for attribute, bands in found.bands.items():
        caption = f"Gaps by {attribute} among test users of about the same degree, with 95% intervals."
        yield Plot(f"degree_{attribute}", partial(_figure, bands), caption)
    for attribute, bands in found.bands.items():
        if len(found.bands) > 1:
            yield text(f"By {attribute}", "bold")
        rows = (([band.name, band.users, band.accuracy], band.gaps) for band in bands)
        yield gap_table(["degree", "users", "accuracy"], rows, METRICS)
    if found.bands:
        yield text("* The interval leaves out 0. Each row compares the groups that it holds.", "dim")


def _figure(bands: list[Band]) -> "Figure":
    series = [
        Series(metric_title(name), *np.transpose([(b.gaps[name].gap, *b.gaps[name].interval) for b in bands]))
        for name in METRICS
    ]
    return charts.columns([band.name for band in bands], series, "degree", "gap")
