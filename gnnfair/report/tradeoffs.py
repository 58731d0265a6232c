"""Accuracy against gap, with intervals."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gnnfair.report import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Point:
    name: str
    """Points of one name are one series."""
    gap: float
    accuracy: float
    gap_interval: tuple[float, float] = (math.nan, math.nan)
    accuracy_interval: tuple[float, float] = (math.nan, math.nan)


def accuracy_against_gap(
    points: Sequence[Point], *, gap: str = "gap", accuracy: str = "accuracy", joined: Collection[str] = ()
) -> "Figure":
    """`gap` and `accuracy` name the axes. A line runs through each series in `joined`, in the given order."""
    names = list(dict.fromkeys(point.name for point in points))
    axes, handles = style.new_axes(gap, accuracy, names=names), []
    for position, name in enumerate(names):
        series, look = [point for point in points if point.name == name], style.look(position)
        # An interval need not hold its estimate, which matplotlib's error bars would refuse.
        across = [x for one in series for x in (*one.gap_interval, math.nan, one.gap, one.gap, math.nan)]
        up = [
            y
            for one in series
            for y in (one.accuracy, one.accuracy, math.nan, *one.accuracy_interval, math.nan)
        ]
        axes.plot(across, up, color=look["color"], linewidth=1, alpha=0.55)
        look |= {"markersize": 3.5} if name in joined else {"markersize": 6.5, "linestyle": "", "zorder": 3}
        handles += axes.plot([one.gap for one in series], [one.accuracy for one in series], **look)
    style.legend(axes, handles, names)
    return style.figure_of(axes)
