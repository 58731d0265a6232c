"""The gaps among users who sit alike in the graph."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gnnfair.fairness.auditing import NEEDS_LABELS
from gnnfair.fairness.findings import by_harm
from gnnfair.report import charts, findings
from gnnfair.report.charts import Series
from gnnfair.report.names import metric_title
from gnnfair.report.page import Plot, Section
from gnnfair.report.tables import Printed, text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gnnfair.runs.graph_views import View

_METRICS = ("statistical_parity", "equal_opportunity")
_KINDS = {
    "degree": ("Gaps by node degree", "degree", "of about the same degree"),
    "neighbours": (
        "Gaps by the neighbours' groups",
        "neighbours in own group",
        "with about the same share of neighbours in their own group",
    ),
}


def sections(views: "Sequence[View]") -> Iterator[Section]:
    for kind, (title, _, whom) in _KINDS.items():
        own = [view for view in views if view.kind == kind]
        plots = [
            Plot(
                f"{kind}_{view.attribute}",
                partial(_figure, view),
                f"Gaps by {view.attribute} among users {whom}, with 95% intervals.",
            )
            for view in own
        ]
        yield Section(title, [*plots, *tables(own)])


def tables(views: "Sequence[View]") -> Iterator[Printed]:
    for view in views:
        _, header, whom = _KINDS[view.kind]
        metrics = _metrics(view)
        yield text(f"By {view.attribute}, among users {whom}", "bold")
        found = by_harm(one for band in view.bands for name in metrics if (one := band.audit[name].finding))
        yield from (findings.sentence(view.attribute, one) for one in found[:1])
        headers = [header, "users", *["accuracy"] * (len(metrics) > 1)]
        rows = (
            ([band.name, band.users, band.accuracy][: len(headers)], band.audit.gaps) for band in view.bands
        )
        yield findings.gap_table(headers, rows, metrics)
    if views:
        yield text("A * marks a gap that holds after correcting for these tables and the audit.", "dim")


def _metrics(view: "View") -> list[str]:
    return [name for name in _METRICS if view.bands[0].audit[name].reason != NEEDS_LABELS]


def _figure(view: "View") -> "Figure":
    series = []
    for name in _metrics(view):
        gaps = [band.audit[name] for band in view.bands]
        series.append(Series(metric_title(name), *np.transpose([(gap.gap, *gap.interval) for gap in gaps])))
    return charts.columns([band.name for band in view.bands], series, _KINDS[view.kind][1], "gap")
