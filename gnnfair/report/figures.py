"""Figures, made with matplotlib's objects and so without a window or global state.

Importing this module takes half a second, so only what draws does.
"""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnfair.fairness.columns import name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.report.tables import text

# Okabe and Ito's colours, less the yellow. Markers differ too, so that colour is never the only sign.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX"
_GREY, _LONGEST_NAME = "#BBBBBB", 26


def roc_hulls(hulls: Mapping[Any, Floats], points: Mapping[Any, Floats]) -> Figure:
    """Draw each group's [FPR or TPR, corner], and its point. The first seven groups are named."""
    axes = _axes(
        "ROC hulls and the rule's points, on the fitting rows", "false positive rate", "true positive rate"
    )
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
    groups, handles = list(hulls), []
    names = [name_of(group) for group in groups[: len(COLOURS)]]
    for position, group in enumerate(groups[: len(COLOURS)]):
        style: dict[str, Any] = {"color": COLOURS[position], "marker": MARKERS[position], "fillstyle": "none"}
        handles += axes.plot(*hulls[group], markevery=[], zorder=3, **style)
        # Equal points lie on each other, so each is a little larger than the last.
        axes.plot(*points[group], markersize=7 + 3 * position / max(len(names) / 3, 1), zorder=4, **style)
    if rest := groups[len(COLOURS) :]:
        joined = [
            [value for group in rest for value in (*hulls[group][side], float("nan"))] for side in (0, 1)
        ]
        handles += axes.plot(*joined, color=_GREY, linewidth=0.6)
        axes.plot(*zip(*(points[group] for group in rest), strict=True), ".", color="grey")
        names.append(f"{len(rest):,} more")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _legend(axes, handles, names)
    return axes.figure  # type: ignore[return-value]


def accuracy_against_gap(
    curve: pd.DataFrame, marks: Mapping[str, tuple[float, float]], *, measure: str, gap: str
) -> Figure:
    """Draw the `measure` column of an evaluation's curve against its gaps, with some named (gap, value)."""
    name = measure.replace("_", " ")
    axes = _axes(f"{name.capitalize()} against gap, over tolerances", f"{gap} gap", name)
    handles = [
        *axes.plot(curve["fitting_gap"], curve[f"fitting_{measure}"], ".--", color=COLOURS[5]),
        *axes.plot(curve["gap"], curve[measure], ".-", color=COLOURS[0]),
    ]
    for point, marker, colour in zip(marks.values(), "sD^", (COLOURS[6], *COLOURS[1:3]), strict=False):
        handles += axes.plot(
            *point, marker, color=colour, markersize=8, fillstyle="none", markeredgewidth=1.5
        )
    _legend(axes, handles, ["fitting rows", "test rows", *marks])
    return axes.figure  # type: ignore[return-value]


def svg(figure: Figure) -> str:
    """Return an element for an HTML page. Its text stays text, in the browser's fonts."""
    file = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gnnfair"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()[file.getvalue().index("<svg") :]


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(5.2, 5)).add_axes((0.14, 0.29, 0.83, 0.64))
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(title, fontsize=11, y=1.0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#EEEEEE")
    return axes


def _legend(axes: Axes, handles: list[Any], names: list[str]) -> None:
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.16), "ncols": 2}
    legend = axes.legend(handles, ["-"] * len(names), fontsize=9, frameon=False, **place)
    # Set afterwards, since matplotlib would read $ as mathematics and hide a name that starts with _.
    for label, name in zip(legend.get_texts(), names, strict=True):
        shown = text(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…").plain
        label.set(text=shown, parse_math=False, usetex=False)
