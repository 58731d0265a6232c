"""The two kinds of figure that most of a report is made of: rows of intervals, and curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gnnfair.report import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_NAMED = len(style.COLOURS)
_LETTER, _AXIS = 0.068, 3.75  # inches
_SMALLEST = 0.75  # the share of their size to which crowded names shrink


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    values: ArrayLike
    low: ArrayLike = np.nan
    high: ArrayLike = np.nan
    look: dict[str, Any] | None = None
    """By default that of its position."""


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    x: ArrayLike
    y: ArrayLike
    point: ArrayLike | None = None
    """An x and a y to mark."""


def rows(
    names: Sequence[str], series: Sequence[Series], x: str, *, stacked: bool = True, line: float | None = None
) -> "Figure":
    """Draw a row for each name. Series that are not `stacked` share its middle, and `line` marks an x."""
    labels, named = style.labels(names), [one.name for one in series if one.name]
    lanes = len(series) if stacked else 1
    left = 0.2 + _LETTER * max(map(style.letters, labels))
    axes = style.new_axes(x, "", height=max(0.9, len(names) * (0.11 + 0.12 * lanes)), left=left, names=named)
    places = np.arange(len(names))
    axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    # Plain text takes a fraction of the time that ticks do.
    beside = axes.get_yaxis_transform()
    words: dict[str, Any] = {"ha": "right", "va": "center", "size": style.FONT_SIZE, "color": style.INK}
    for place, label in enumerate(labels):
        axes.text(-0.02, place, label, transform=beside, **words)
    bands = [(0, place - 0.5, 1, place + 0.5) for place in places[::2]]
    corners = [xy for x0, y0, x1, y1 in bands for xy in ((x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0))]
    axes.fill(*zip(*corners, strict=True), transform=beside, color="#F4F6F8", linewidth=0, zorder=0)
    if line is not None:
        axes.axvline(line, color=style.INK, linewidth=0.8)
    handles = [
        _with_intervals(axes, one, places + (lane - (lanes - 1) / 2) * 0.72 / lanes * stacked, lane, True)
        for lane, one in enumerate(series)
    ]
    if named:
        style.legend(axes, handles, named)
    return style.figure_of(axes)


def columns(names: Sequence[str], series: Sequence[Series], x: str, y: str) -> "Figure":
    """Draw each series across a few ordered `names`."""
    named = [one.name for one in series]
    axes, places = style.new_axes(x, y, height=2.1, names=named), np.arange(len(names))
    room = _AXIS / len(names) / _LETTER - 1  # in letters
    labels = style.labels(names, max(6, room / _SMALLEST))
    scale = max(_SMALLEST, min(1, room / max(1, *map(style.letters, labels))))
    axes.set_xticks(places, labels, size=style.FONT_SIZE * scale)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")
    handles = [
        _with_intervals(axes, one, places + (lane - (len(series) - 1) / 2) * 0.09, lane, False)
        for lane, one in enumerate(series)
    ]
    style.legend(axes, handles, named)
    return style.figure_of(axes)


def _with_intervals(axes: "Axes", series: Series, places: Any, position: int, is_row: bool) -> Any:
    look = style.look(position) | (series.look or {})
    ends = np.stack(np.broadcast_arrays(series.low, series.high, np.full(len(places), np.nan)), 1).ravel()
    order = slice(None, None, 1 if is_row else -1)
    marks: list[Any] = [series.values, places]
    axes.plot(*(ends, np.repeat(places, 3))[order], color=look["color"], linewidth=1.3, solid_capstyle="butt")
    look |= {"linestyle": ""} if is_row else {"linewidth": 1}
    return axes.plot(*marks[order], markersize=5, zorder=3, **look)[0]


def in_unit_square(curves: Sequence[Curve], x: str, y: str, *, mark_all: bool = False) -> "Figure":
    """Draw curves beside the diagonal. Past the seventh they are grey, and share one name."""
    named, others = curves[:MAX_NAMED], curves[MAX_NAMED:]
    names = [curve.name for curve in named] + [f"{len(others):,} more"] * bool(others)
    axes, handles = style.new_axes(x, y, height=2.7, names=names), []
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    axes.plot([0, 1], [0, 1], color=style.GREY, linestyle=":", linewidth=1)
    for position, curve in enumerate(named):
        look = style.look(position, markersize=4, linewidth=1.4, zorder=3)
        handles += axes.plot(curve.x, curve.y, markevery=None if mark_all else [], **look)
        if curve.point is not None:
            # Equal points lie on each other, so each is a little larger than the last.
            look |= {"markersize": 7 + 8 * position / max(len(named), 3), "fillstyle": "none", "zorder": 4}
            axes.plot(*np.asarray(curve.point), markeredgewidth=1.5, **look)
    if others:
        joined = (np.concatenate([np.append(getattr(one, side), np.nan) for one in others]) for side in "xy")
        handles += axes.plot(*joined, color=style.GREY, linewidth=0.5)
        if points := [curve.point for curve in others if curve.point is not None]:
            axes.plot(*np.transpose(np.array(points)), ".", color="grey")
    style.legend(axes, handles, names)
    return style.figure_of(axes)


def over_epochs(curves: Sequence[Curve], y: str, best: int) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    names = [curve.name for curve in curves] if len(curves) > 1 else []
    axes, handles = style.new_axes("epoch", y, height=1.7, names=names), []
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=(1, 2, 5, 10)))
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=(1, 2, 5, 10), integer=True, min_n_ticks=1))
    for position, curve in enumerate(curves):
        look = style.look(position, markersize=3 * (np.size(curve.x) <= 20), linewidth=1.3)
        handles += axes.plot(curve.x, curve.y, **look)
    # The first few epochs may be far off, and would flatten the rest.
    later = np.concatenate([np.asarray(curve.y, float)[np.size(curve.y) // 20 :] for curve in curves])
    later = later[np.isfinite(later)]
    if spread := len(later) and np.ptp(later):
        axes.set_ylim(later.min() - 0.08 * spread, later.max() + 0.08 * spread)
    axes.axvline(best, color=style.INK, linewidth=0.8, linestyle=":")
    if names:
        style.legend(axes, handles, names)
    return style.figure_of(axes)
