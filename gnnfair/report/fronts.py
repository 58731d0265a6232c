"""A Pareto front, for the terminal and the page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing
from gnnfair.report import style
from gnnfair.report.names import metric_title
from gnnfair.report.page import Page, Plot, Section
from gnnfair.report.tables import MAX_ROWS, Sentence, Table, interval, table, text
from gnnfair.runs.fronts import NUMBER, UNBOUNDED, VAL, FrontStudy, StoredFront

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OBJECTIVES = {
    "gmean_inv": "1 minus the geometric mean of the classes' recalls, so 1 if a class is never found",
    "fpr_diff": "the gap between the groups' false positive rates",
    "tpr_diff": "the gap between the groups' true positive rates",
    "ppv_diff": "the gap between the groups' precisions",
}
_INDICATORS = {
    "hypervolume": "The area or volume that the front beats, up to 1. Larger is better.",
    "spacing": "How unevenly the models are spread. 0 is even.",
    "maximum_spread": "The distance between the front's ends.",
    "overall_spread": "The share of the best front's range that this one spans.",
    "error_ratio": "The share of the models that another model beats.",
    "gd": "Generational distance: how far the models are from the best front, on average.",
    "igd": "Inverted gd: how far the best front's models are from this one.",
    "coverage": "The share of the best front that this one equals or beats.",
}
_AGAINST = {
    "covered_by_this": "The share of that front that this search's equals or beats.",
    "covers_this": "The share of this search's front that that one equals or beats.",
}
_BEST_FRONT = "The best front is made of the models here that no other beats on the test rows."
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
    yield from _meanings(front.objectives)
    yield text(
        f"The hypervolume is {facts['indicators']['this']['hypervolume']:.4f} on the test rows, and "
        f"{facts['val_hypervolume']:.4f} on the validation rows, which the search favours."
    )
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
    yield text(
        "To use model N, run `gnnfair predict FRONT --pick N --data FILE --out FILE`. Choose it by the "
        "validation values, or let --max-gap X choose the most accurate model whose gap is within X."
    )
    if front.table[front.objectives].isna().any(axis=None):
        yield text(
            "Some values are undefined on the test rows. The indicators count them as the worst.", "yellow"
        )
    if front.table["collapsed"].any():
        yield text(
            "A model marked * predicts one class for nearly everyone. Its small gap does not make it fair.",
            "yellow",
        )
    if facts["small_groups"]:
        small = listing(facts["small_groups"])
        yield text(
            f"These groups have too few validation or test rows to decide a gap there: {small}.", "yellow"
        )
    yield from _leaks(facts["leaks_dropped"], facts["leaks_kept"])


def _leaks(dropped: list[str], kept: list[str]) -> Iterator[Sentence]:
    if dropped:
        yield text(
            f"These features give the label away, so they were left out: {listing(dropped)}.", "yellow"
        )
    if kept:
        words = f"The models read features that give the label away: {listing(kept)}."
        yield text(f"{words} That flatters their errors and gaps.", "bold red")


def _meanings(objectives: Sequence[str]) -> Iterator[Sentence]:
    def meaning(name: str) -> str:
        title = metric_title(name.removesuffix("_inv"))
        return _OBJECTIVES.get(
            name, f"1 minus the {title}" if name.endswith("_inv") else f"the gap in {title}"
        )

    yield text(" ".join(f"{name} is {meaning(name)}." for name in objectives))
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
    yield text(_BEST_FRONT + "\n", "dim")
    yield from findings(front)


def front_page(front: StoredFront) -> Page:
    facts, (error, *gaps) = front.facts, front.objectives
    is_shown = _in_view(front.table[VAL + error].to_numpy(float), front.table["collapsed"].to_numpy(bool))
    is_shown |= front.table[NUMBER].to_numpy() == facts["pick"]
    caption = (
        "Lower left is better. The numbers are those of --pick, and a line leads to each model's test value."
    )
    if len(hidden := front.table.loc[~is_shown, NUMBER]):
        caption += f" Left out as collapsed or far less accurate: model {listing(hidden, 10)}."
    plots = [Plot(gap, partial(_front, front, is_shown, gap), caption) for gap in gaps]
    plots.append(Plot("history", partial(_history, front.history), "If it still rises, search for longer."))
    columns = list(front.table)
    settings = [name for name in columns if name.endswith("]")] + columns[columns.index("collapsed") + 1 :]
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
            Section(
                "Models",
                [
                    "--pick takes the number in the first column. Choose by the validation columns.",
                    _models(front, front.table, settings),
                ],
            ),
            Section("Indicators", [_BEST_FRONT, _indicators(front)]),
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
    found, meanings = front.facts["indicators"], _INDICATORS | _AGAINST
    rows = (
        [name.replace("_", " "), *(precise(values[name]) for values in found.values()), meanings[name]]
        for name in (meanings if len(found) > 1 else _ALONE)
    )
    return table(["on the test rows", *found, "meaning"], rows, words=(0, len(found) + 1))


def _in_view(errors: NDArray, is_collapsed: NDArray | bool = False) -> NDArray:
    """Leave out the models that would squash the others into a corner."""
    is_useful = ~(is_collapsed | np.isnan(errors))
    if not is_useful.any():
        return ~is_useful
    best, median = np.quantile(errors[is_useful], [0, 0.5])
    return is_useful & ~(errors > median + max(4 * (median - best), 0.1))


def _front(front: StoredFront, is_shown: NDArray, gap: str) -> "Figure":
    error, rows, pick = front.objectives[0], front.table[is_shown], front.facts["pick"]
    val, test = (rows[[split + gap, split + error]].to_numpy(float) for split in (VAL, ""))
    series = {"validation": val, "test": test}
    for name, other in front.facts.get("against", {}).items():
        points = np.array([other[gap], other[error]], float).T
        series[f"{name}, test"] = points[_in_view(points[:, 1], np.array(other.get("collapsed", False)))]
    names = [*series, *["picked"] * (pick is not None)]
    axes = style.new_axes(gap, error, names=names, height=3.2)
    axes.plot(*np.stack([val, test, np.full_like(val, np.nan)], 1).reshape(-1, 2).T, color=style.GREY, lw=0.4)
    handles = [
        axes.plot(*points.T, **style.look(position, markersize=3.5, linestyle=""))[0]
        for position, points in enumerate(series.values())
    ]
    is_picked = rows[NUMBER].to_numpy() == pick
    if pick is not None:
        handles += axes.plot(*val[is_picked].T, "o", color=style.INK, markersize=8, fillstyle="none")
    first = np.argsort(~is_picked, kind="stable")
    _number(axes, val[first], rows[NUMBER].to_numpy()[first])
    style.legend(axes, handles, names)
    return style.figure_of(axes)


def _number(axes: "Axes", points: NDArray, numbers: NDArray) -> None:
    """Write each number to the lower left of its point, where a front is empty, unless one stands there."""
    axes.margins(0.08)
    axes.autoscale_view()
    inches, taken = axes.transData.transform(points) / axes.figure.dpi, list[NDArray]()
    look: dict[str, Any] = {"ha": "right", "va": "top", "fontsize": 7.5, "color": style.COLOURS[0]}
    for point, place, number in zip(points, inches, numbers, strict=True):
        if all((abs(place - other) > (0.18, 0.1)).any() for other in taken):
            taken.append(place)
            axes.annotate(str(number), point, (-3, -2), textcoords="offset points", **look)


def _average_fronts(fronts: Mapping[str, NDArray], error: str, gap: str) -> "Figure":
    axes, handles = style.new_axes(gap, error, names=list(fronts)), []
    for position, points in enumerate(fronts.values()):
        up, across = points[_in_view(points[:, 0])].T
        handles += axes.plot(across, up, **style.look(position, markersize=3.5, linewidth=1))
    style.legend(axes, handles, list(fronts))
    return style.figure_of(axes)


def _history(history: pd.DataFrame) -> "Figure":
    axes = style.new_axes("generation", "hypervolume on validation rows", left=0.8)
    axes.plot(history["generation"], history["val_hypervolume"], color=style.COLOURS[0], marker=".")
    return style.figure_of(axes)


def comparison_summary(comparison: FrontStudy) -> Iterator[Sentence | Table]:
    columns = {
        "data": "data",
        "method": "method",
        "hypervolume_mean": "mean over seeds",
        "hypervolume_sd": "sd",
        "average_front_hypervolume": "average front",
    }
    yield text("Hypervolume on the test rows", "bold")
    rows = comparison.results[list(columns)].itertuples(index=False)
    yield table(list(columns.values()), ([*row[:2], *map(precise, row[2:])] for row in rows), words=(0, 1))
    yield text(_AVERAGE, "dim")
    yield from _meanings(comparison.objectives)
    yield from _leaks(comparison.leaks_dropped, comparison.leaks_kept)


def comparison_page(comparison: FrontStudy) -> Page:
    error, gap = (f"{name}, as x / (1 + x)" if name in UNBOUNDED else name for name in comparison.objectives)
    plots = [
        Plot(
            data,
            partial(_average_fronts, fronts, error, gap),
            f"{data}. Points with a far higher error than the rest are left out.",
        )
        for data, fronts in comparison.average_fronts.items()
    ]
    results = comparison.results[["data", "method", *(f"average_front_{name}" for name in _INDICATORS)]]
    found = table(["data", "method", *_INDICATORS], map(list, results.itertuples(index=False)), words=(0, 1))
    sections = [
        Section("Results", comparison_summary(comparison)),
        Section("Average fronts", plots),
        Section(
            "Indicators of the average fronts",
            [found, table(["indicator", "meaning"], map(list, _INDICATORS.items()), words=(0, 1))],
        ),
    ]
    return Page("Pareto fronts compared", [], sections)
