"""A tree in words, as nested if, elif and else."""

from collections.abc import Iterator, Sequence

import numpy as np

from gnnfair.models.trees.columns import Columns
from gnnfair.models.trees.tree import LEAF, Tree


def rules(tree: Tree, columns: Columns, classes: Sequence[object]) -> str:
    """`classes` are the negative and the positive one."""
    sizes = [1] * tree.n_nodes
    for node in np.flatnonzero(tree.left != LEAF)[::-1].tolist():
        sizes[node] = sizes[tree.left[node]] + sizes[tree.right[node]]

    def outcome(leaf: int) -> str:
        return f"{decision(tree, leaf, classes)}  # {evidence(tree, leaf)}"

    def lines(node: int, indent: str) -> Iterator[str]:
        # Only the smaller side is indented, so even a very deep tree stays narrow.
        opening = "if"
        while tree.left[node] != LEAF:
            left, right = int(tree.left[node]), int(tree.right[node])
            is_left = (sizes[left], tree.totals[left].sum()) <= (sizes[right], tree.totals[right].sum())
            head = f"{indent}{opening} {condition(tree, columns, node, is_left)}:"
            inner, node = (left, right) if is_left else (right, left)
            if tree.left[inner] == LEAF:
                yield f"{head} {outcome(inner)}"
            else:
                yield head
                yield from lines(inner, indent + "    ")
            opening = "elif"
        yield f"{indent}{'else' if node else 'always'}: {outcome(node)}"

    return "\n".join(lines(0, ""))


def condition(tree: Tree, columns: Columns, node: int, is_left: bool, digits: int = 15) -> str:
    """Say which rows go to one side of a split. Missing values are named if training had any."""
    feature, cut = tree.feature[node], tree.threshold[node]
    name, levels = printable(columns.names[feature]), columns.levels[feature]
    takes_missing = tree.missing_left[node] == is_left
    if not np.isfinite(cut):
        return f"{name} is {'missing' if takes_missing else 'present'}"
    if levels is None:
        words = f"{name} {'<=' if is_left else '>'} {cut:.{digits}g}"
    elif isinstance(level := levels[int(cut)], bool):
        words = name if level == is_left else f"not {name}"
    else:
        words = f"{name} {'is' if is_left else 'is not'} {level!r}"
    return words + " or missing" * bool(takes_missing and tree.has_missing[feature])


def decision(tree: Tree, node: int, classes: Sequence[object]) -> str:
    return printable(str(classes[int(tree.scores[node] >= 0.5)]))


def evidence(tree: Tree, node: int) -> str:
    negatives, positives = tree.totals[node]
    return f"{positives:,} of {negatives + positives:,} positive" + ", relabelled" * bool(tree.flipped[node])


def printable(text: str) -> str:
    """A line break in a name must not pass for the start of another rule."""
    return text if text.isprintable() else repr(text)
