"""A run's gaps among test users with about as many links."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnnfair import fairness
from gnnfair.fairness import ConditionalParity, Gap
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.factors import as_factor
from gnnfair.report import charts
from gnnfair.report.charts import Series
from gnnfair.report.findings import gap_table
from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Plot, Section
from gnnfair.report.tables import text
from gnnfair.runs.record import DEGREE, NODE_DEGREE
from gnnfair.runs.stored import RunTables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = 5
_METRICS = ("statistical_parity", "equal_opportunity")


@dataclass(frozen=True, eq=False)
class Band:
    """The test users in one range of degrees."""

    name: str
    users: int
    accuracy: float
    gaps: dict[str, Gap]


@dataclass(frozen=True, eq=False)
class ByDegree:
    bands: dict[str, list[Band]]
    """By attribute."""
    conditional: dict[str, ConditionalParity]
    """Only where a class is positive."""


def by_degree(run: RunTables) -> ByDegree | None:
    """Return None if the run did not store its users' degrees."""
    # Ours is the last column, under its second name if the users have one of the first.
    if run.users is None or not run.config["model"] or run.users.columns[-1] not in (DEGREE, NODE_DEGREE):
        return None
    test = run.split("test")
    degrees = run.users.iloc[:, [-1]].set_axis(run.predictions.index).loc[test.index]
    bins, found = as_factor(degrees.iloc[:, 0], DEGREE, BINS), ByDegree({}, {})
    options = run.audit_options()
    for attribute in run.sensitive:
        columns = test[["label", "prediction", attribute]]
        found.bands[attribute] = [
            _band(name_of(name), columns[bins.codes == code], options)
            for code, name in enumerate(bins.levels)
        ]
        if run.positive is not None and len(bins.levels) > 1:
            found.conditional[attribute] = fairness.conditional_demographic_parity(
                test["prediction"], sensitive=test[attribute], given=degrees, bins=BINS, **options
            )
    return found


def _band(name: str, rows: pd.DataFrame, options: dict[str, Any]) -> Band:
    labels, predictions, groups = (column for _, column in rows.items())
    gaps = dict.fromkeys(_METRICS, Gap(reason="there is nothing to compare"))
    if groups.nunique() > 1:
        gaps = fairness.audit(labels, predictions, sensitive=groups, **options).gaps
    return Band(name, len(rows), float(np.mean(labels.to_numpy() == predictions.to_numpy())), gaps)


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
        yield gap_table(["degree", "users", "accuracy"], rows, _METRICS)
    if found.bands:
        yield text("* The interval leaves out 0. Each row compares the groups that it holds.", "dim")


def _figure(bands: list[Band]) -> "Figure":
    series = [
        Series(metric_title(name), *np.transpose([(b.gaps[name].gap, *b.gaps[name].interval) for b in bands]))
        for name in _METRICS
    ]
    return charts.columns([band.name for band in bands], series, "degree", "gap")
