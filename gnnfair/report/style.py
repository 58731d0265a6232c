"""How figures look. They are matplotlib's objects, made without pyplot and so without a window or state.

Sizes are fixed in inches, since a layout engine would draw each figure twice.
"""

import io
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from gnnfair.report.tables import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, less the yellow. Markers and dashes differ too, so colour is never the only sign.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX<>*"
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)))
GREY, INK = "#A8AFB8", "#30363D"
WIDTH, FONT_SIZE, LONGEST_NAME = 4.6, 9, 26
_FOR_PAGES: Any = {"svg.fonttype": "none", "svg.hashsalt": "gnnfair", "font.sans-serif": ["DejaVu Sans"]}
_CONTEXT = 9  # the most letters kept on each side of a difference between two names
_WORD_END = re.compile(r"[^\w.]|_")  # a decimal point ends none
_RIGHT, _TOP, _BELOW, _LEGEND_ROW = 0.18, 0.12, 0.5, 0.19


def look(position: int, **more: Any) -> dict[str, Any]:
    """Return the colour, marker and dashes of a series, as `Axes.plot` takes them. 70 series differ."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "marker": MARKERS[position % len(MARKERS)],
        "linestyle": DASHES[position % len(DASHES)],
        **more,
    }


def label(words: object, longest: float = LONGEST_NAME) -> str:
    """Return a user's text as matplotlib must be given it: on one line, short, and not as mathematics."""
    return labels([words], longest)[0]


def labels(names: Sequence[object], longest: float = LONGEST_NAME) -> list[str]:
    """Return a `label` for each name, such that different names never get the same one."""
    whole = [printable(str(name)).replace("\n", " ") for name in names]
    shown = {name: _shortened(name, longest) for name in whole}
    for alike in _collisions(shown):
        start, end = _shared_start(alike), _shared_start([name[::-1] for name in alike])
        for name in alike:
            shown[name] = _shortened(_around(name, start, len(name) - end, longest), longest)
    for name in chain(*_collisions(shown)):
        shown[name] = f"{_shortened(shown[name], longest - 4)} #{whole.index(name) + 1}"
    return [shown[name].replace("$", r"\$") for name in whole]


def _shortened(name: str, longest: float) -> str:
    if letters(name) <= longest:
        return name
    # Long names often differ only at their end.
    kept = int(len(name) * longest / letters(name)) - 1
    return f"{name[: kept - kept // 3]}…{name[len(name) - kept // 3 :]}"


def _around(name: str, start: int, stop: int, longest: float) -> str:
    """Keep the words that `name[start:stop]` touches, and as much of the name's beginning as fits."""
    start -= len(_WORD_END.split(name[:start])[-1][-_CONTEXT:])
    stop = max(start, stop)
    stop += 1 + len(_WORD_END.split(name[stop + 1 :])[0][:_CONTEXT])
    part = name[start:stop] + "…" * (stop < len(name))
    room = int(max(longest / 5, longest - letters(part) - 2))
    return name[:start] + part if start <= room else f"{name[:room].rstrip()}…{part}"


def _shared_start(names: Sequence[str]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))))


def _collisions(shown: Mapping[str, str]) -> list[list[str]]:
    by_label = defaultdict(list)
    for name, short in shown.items():
        by_label[short].append(name)
    return [names for names in by_label.values() if len(names) > 1]


def letters(shown: str) -> float:
    """Return about how many ordinary letters wide a label is. Measuring it would need the browser's font."""
    return sum(1.9 if east_asian_width(one) in "WF" else 1.25 if one.isupper() else 1 for one in shown)


def new_axes(
    x: str, y: str, *, height: float = 2.5, left: float = 0.65, names: Sequence[object] = ()
) -> "Axes":
    """Return the axes of a new figure, `height` inches high, with room for a `legend` of `names` below."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    bottom = _BELOW + _LEGEND_ROW * math.ceil(len(names) / _legend_columns(names)) + 0.08 * bool(names)
    whole = bottom + height + _TOP
    place = (left / WIDTH, bottom / whole, (WIDTH - left - _RIGHT) / WIDTH, height / whole)
    axes = Figure(figsize=(WIDTH, whole)).add_axes(place)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(length=0, labelsize=FONT_SIZE, labelcolor=INK, grid_color="#E8EBEF", gridOn=True)
    axes.set_axisbelow(True)
    words: dict[str, Any] = {"fontsize": FONT_SIZE, "color": INK}
    axes.set_xlabel(label(x, 64), **words)
    axes.set_ylabel(label(y, 44), **words)
    # Placing these spares matplotlib measuring every tick.
    axes.xaxis.set_label_coords(0.5, -0.26 / height)
    axes.yaxis.set_label_coords((0.18 - left) / (WIDTH - left - _RIGHT), 0.5)
    axes.set_title("", y=1.0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
    return axes


def legend(axes: "Axes", handles: Sequence[Any], names: Sequence[object]) -> None:
    """Name the `handles` under axes that `new_axes` made for the same `names`."""
    made = axes.figure.legend(
        handles,
        ["-"] * len(names),
        loc="lower center",
        ncols=_legend_columns(names),
        fontsize=FONT_SIZE - 0.5,
        labelcolor=INK,
        frameon=False,
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=2.4,
        handletextpad=0.5,
    )
    # Set afterwards, since matplotlib would hide a name that starts with _.
    for shown, name in zip(made.get_texts(), labels(names), strict=True):
        shown.set_text(name)


def figure_of(axes: "Axes") -> "Figure":
    return axes.figure  # type: ignore[return-value]


@contextmanager
def for_pages() -> Iterator[None]:
    """The user's own settings, such as usetex, must not change a page or make a finished run fail."""
    import matplotlib.style

    with matplotlib.style.context(["default", _FOR_PAGES]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def svg(figure: "Figure") -> str:
    """Return an element for an HTML page. Within `for_pages` its text stays text, in the browser's fonts."""
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Every figure numbers its parts from 1, and ids must not repeat in a page.
    return re.sub('<g id="[^"]*"', "<g", file.getvalue()[file.getvalue().index("<svg") :])


def _legend_columns(names: Sequence[object]) -> int:
    longest = max(map(letters, labels(names)), default=0)
    return max(1, min(len(names), int(WIDTH / (0.55 + 0.065 * longest))))
