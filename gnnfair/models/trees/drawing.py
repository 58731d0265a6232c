"""A tree as a figure. It runs from left to right, where long names have room."""

from collections.abc import Sequence
from itertools import count
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure

from gnnfair.errors import require
from gnnfair.models.trees.columns import Columns
from gnnfair.models.trees.rules import condition, decision, evidence
from gnnfair.models.trees.tree import LEAF, Tree

MAX_DRAWN_DEPTH = 8
_COLUMN_INCHES, _ROW_INCHES, _LETTERS = 2.7, 0.55, 40
_NEGATIVE, _POSITIVE, _INNER = "#cfe3f5", "#fbdcb8", "#f2f2f2"


def draw(tree: Tree, columns: Columns, classes: Sequence[object], max_depth: int) -> Figure:
    require(
        max_depth in range(1, MAX_DRAWN_DEPTH + 1),
        f"A drawing holds 1 to {MAX_DRAWN_DEPTH} levels, not {max_depth!r}. The rules hold the whole tree.",
    )
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    rows = count()

    def place(node: int, depth: int, test: str) -> float:
        """Draw a node and all below it, and return its row."""
        is_leaf, note, colour = tree.left[node] == LEAF, "", _INNER
        if is_leaf:
            note = f"\n→ {shorten(decision(tree, node, classes), _LETTERS)}"
            colour = _POSITIVE if tree.scores[node] >= 0.5 else _NEGATIVE
        elif depth == max_depth:
            note = "\nsplit further"
        if note:
            row = float(next(rows))
        else:
            sides = ((tree.left[node], True), (tree.right[node], False))
            below = [place(child, depth + 1, _test(tree, columns, node, is_left)) for child, is_left in sides]
            row = float(np.mean(below))
            for other in below:
                corner = depth + 0.5
                axes.plot(
                    [depth, corner, corner, depth + 1], [row, row, other, other], color="0.6", linewidth=1
                )
        axes.text(
            depth,
            row,
            f"{test}\n{evidence(tree, node)}{note}",
            ha="center",
            va="center",
            fontsize=7.5,
            parse_math=False,
            bbox={"boxstyle": "round", "facecolor": colour, "edgecolor": "0.6"},
        )
        return row

    place(0, 0, "all training rows")
    n_rows, n_columns = next(rows), min(tree.depth, max_depth) + 1
    axes.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.4, -0.6))
    figure.set_size_inches(_COLUMN_INCHES * n_columns, _ROW_INCHES * (n_rows + 0.2))
    return figure


def _test(tree: Tree, columns: Columns, node: int, goes_left: bool) -> str:
    words = condition(tree, columns, node, goes_left, digits=5)
    # The end holds the threshold or the level, so the middle gives way.
    return words if len(words) <= _LETTERS else f"{words[: _LETTERS // 2 - 1]}…{words[-_LETTERS // 2 :]}"
