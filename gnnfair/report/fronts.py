"""A Pareto front, for the terminal and the page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing
from gnnfair.report import style
from gnnfair.report.page import Page, Plot, Section
from gnnfair.report.tables import MAX_ROWS, Sentence, Table, interval, table, text
from gnnfair.runs.fronts import NUMBER, UNBOUNDED, USUAL, VAL, FrontStudy, StoredFront

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INDICATORS = (
    "hypervolume",
    "spacing",
    "maximum_spread",
    "overall_spread",
    "error_ratio",
    "gd",
    "igd",
    "coverage",
)
_ALONE = ("hypervolume", "spacing", "maximum_spread", "error_ratio", "gd")  # the rest need a second front
_AVERAGE = (
    "The average front pairs quantiles of all the seeds' points, so its ends are the luckiest seed's. "
    "The mean over seeds is what one search can be expected to give."
)


def findings(front: StoredFront) -> Iterator[Sentence]:
    facts, rows = front.facts, front.facts["rows"]
    yield text(
        f"Of {front.history['models'].iloc[-1]:,} models tried, {len(front.table):,} are on the front of "
        f"{listing(front.objectives)}. They were found on {rows['val']:,} validation rows, and are reported "
        f"on {rows['test']:,} test rows. Smaller is better."
    )
    yield text(
        f"The hypervolume is {facts['indicators']['this']['hypervolume']:.4f} on the test rows, and "
        f"{facts['val_hypervolume']:.4f} on the validation rows, which the search favours."
    )
    yield from rescaled(front.objectives)
    if facts["pick"] is not None:
        row = front.table.iloc[facts["pick"]]
        values = "; ".join(f"{name} is {_shown(row, name)}" for name in front.objectives)
        yield text(
            f"Model {facts['pick']} is the best whose validation gap is within {facts['max_gap']:g}. "
            f"On the test rows, {values}."
        )
        if not (row[front.gaps].astype(float) <= facts["max_gap"] + 1e-12).all():
            yield text("On the test rows that model does not keep the bound.", "yellow")
    elif facts["max_gap"] is not None:
        yield text(f"No useful model keeps its validation gap within {facts['max_gap']:g}.", "bold red")
    if front.table[front.objectives].isna().any(axis=None):
        yield text(
            "Some values are undefined on the test rows. The indicators count them as the worst.", "yellow"
        )
    if front.table["collapsed"].any():
        yield text(
            "A model marked * gives nearly everyone one answer. Its small gap does not make it fair.",
            "yellow",
        )
    if facts["giveaways"]:
        yield text(f"Left out, for giving the label away: {listing(facts['giveaways'])}.", "yellow")


def rescaled(objectives: Sequence[str]) -> Iterator[Sentence]:
    if names := [name for name in objectives if name in UNBOUNDED]:
        yield text(f"The indicators take {listing(names)}, which may exceed 1, as x / (1 + x).")


def summary(front: StoredFront) -> Iterator[Sentence | Table]:
    shown = front.table
    if len(shown) > MAX_ROWS // 2:
        some = {*np.linspace(0, len(shown) - 1, MAX_ROWS // 2).round().astype(int), front.facts["pick"] or 0}
        shown = shown.iloc[sorted(some)]
    yield _models(front, shown, [])
    if len(shown) < len(front.table):
        yield text(f"These are {len(shown)} of the {len(front.table)} models. front.csv has them all.", "dim")
    yield _indicators(front)
    yield from findings(front)


def front_page(front: StoredFront) -> Page:
    facts, (error, *gaps) = front.facts, front.objectives
    plots = []
    for gap in gaps:
        series = {"validation": front.table[[VAL + error, VAL + gap]], "test": front.table[[error, gap]]}
        series |= {
            f"{name}, test": pd.DataFrame(other)[[error, gap]]
            for name, other in facts.get("against", {}).items()
        }
        marked = None if facts["pick"] is None else series["test"].to_numpy(float)[facts["pick"]]
        draw = partial(scatter, series, error, gap, ("validation",) if len(gaps) == 1 else (), marked)
        plots.append(Plot(gap, draw, "Each model on the validation and the test rows. Lower left is better."))
    plots.append(Plot("history", partial(_history, front.history), "If it still rises, search for longer."))
    measured = (NUMBER, "collapsed", VAL, *front.objectives, *USUAL)
    settings = [name for name in front.table if not name.startswith(measured)]
    about = {
        "features": listing(facts["features"], 200),
        "groups": listing(facts["groups"]),
        "positive class": str(facts["positive_class"]),
        "training rows": facts["rows"]["train"],
        "population": facts["population"],
        "generations": facts["generations"],
        "seed": str(facts["seed"]),
    }
    return Page(
        f"The Pareto front of {facts['model']}",
        findings(front),
        [
            Section("The front", plots),
            Section("Models", ["Choose by the validation columns.", _models(front, front.table, settings)]),
            Section("Indicators", [_indicators(front)]),
            Section("The search", [table(["", ""], map(list, about.items()), words=(0, 1))]),
        ],
        subtitle=f"{facts['label']} by {listing(facts['sens_attr'])}, in {facts['source']}",
    )


def _models(front: StoredFront, rows: pd.DataFrame, settings: list[str]) -> Table:
    names = front.objectives
    cells = (
        [f"{row[NUMBER]}{'*' * row['collapsed']}", *(row[VAL + name] for name in names)]
        + [_shown(row, name) for name in names]
        + [
            "none" if pd.isna(row[name]) else f"{row[name]:g}" if type(row[name]) is float else str(row[name])
            for name in settings
        ]
        for row in rows.to_dict("records")
    )
    return table(
        [NUMBER, *(f"val {name}" for name in names), *(f"test {name}" for name in names), *settings], cells
    )


def _shown(row: Any, name: str) -> str:
    if pd.isna(row[name]):
        return "undefined"
    limits = interval((row[f"{name}_low"], row[f"{name}_high"])) if f"{name}_low" in row else ""
    return f"{row[name]:.3f}" + (f" ({limits})" if limits else "")


def precise(value: float | None) -> str:
    return "undefined" if pd.isna(value) else f"{value:.4f}"


def _indicators(front: StoredFront) -> Table:
    found = front.facts["indicators"]
    names = [*INDICATORS, "covered_by_this", "covers_this"] if len(found) > 1 else _ALONE
    rows = ([name.replace("_", " "), *(precise(values[name]) for values in found.values())] for name in names)
    return table(["on the test rows", *found], rows)


def scatter(
    series: Mapping[str, Any], error: str, gap: str, joined: tuple[str, ...], marked: NDArray | None
) -> "Figure":
    names = [*series, *["picked"] * (marked is not None)]
    axes, handles = style.new_axes(gap, error, names=names), []
    for position, (name, points) in enumerate(series.items()):
        up, across = np.asarray(points, float).T
        look: dict[str, Any] = (
            style.look(position)
            | {"markersize": 3.5, "linewidth": 1}
            | ({} if name in joined else {"linestyle": ""})
        )
        handles += axes.plot(across, up, **look)
    if marked is not None:
        handles += axes.plot(marked[1], marked[0], "o", color=style.INK, markersize=11, fillstyle="none")
    style.legend(axes, handles, names)
    return style.figure_of(axes)


def _history(history: pd.DataFrame) -> "Figure":
    axes = style.new_axes("generation", "hypervolume on validation rows", left=0.8)
    axes.plot(history["generation"], history["val_hypervolume"], color=style.COLOURS[0], marker=".")
    return style.figure_of(axes)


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
