"""Which of a graph's columns are the label, the sensitive attributes and the features."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph
from gnnfair.names import find_name, folded
from gnnfair.training.options import TaskOptions

_ROWS_TO_RULE_OUT = 200


def every_column(graph: Graph) -> dict[str, pd.Series]:
    frames = (graph.users,) if graph.features is None else (graph.users, graph.features)
    columns: dict[str, pd.Series] = {}
    for frame in frames:
        columns |= {str(name): column for name, column in frame.items() if str(name) not in columns}
    return columns


def named_column(graph: Graph, name: str, flag: str) -> pd.Series:
    columns = every_column(graph)
    found = find_name(name, columns)
    if found is None:
        raise InputError(f"{flag}: {graph.name} has no column {name!r}. Choose from: {listing(columns, 40)}.")
    return columns[found].rename(found)


def with_usual_task(options: TaskOptions, graph: Graph) -> TaskOptions:
    """Fill in what the user left to the graph."""
    usual = graph.usual
    label = options.label or usual.label
    options = replace(options, label=label, sens_attr=options.sens_attr or usual.sens_attr)
    if usual.has_unknown_groups and options.sens_attr == usual.sens_attr:
        options = replace(options, missing_groups="drop")
    is_usual_class = not options.positive_class or folded(options.positive_class) == folded(
        usual.positive_class
    )
    if not (find_name(label, [usual.label]) and is_usual_class):
        return options
    return replace(
        options,
        positive_class=options.positive_class or usual.positive_class,
        positive_is=options.positive_is or usual.positive_is,
    )


def choose_features(
    graph: Graph, options: TaskOptions, rows: NDArray, also_hidden: Collection[str] = ()
) -> dict[str, pd.Series]:
    """The label and the sensitive columns are left out, as is any copy of the latter among these rows."""
    added = {
        c.name: c for c in (named_column(graph, name, "--with-feature") for name in options.with_feature)
    }
    removed = {named_column(graph, name, "--without-feature").name for name in options.without_feature}
    label = named_column(graph, str(options.label), "--label")
    require(label.name not in added, f"--with-feature: {label.name!r} is the label.")
    require(removed.isdisjoint(added), "--with-feature and --without-feature name the same column.")
    hidden = [named_column(graph, name, "--sens-attr") for name in options.sens_attr]
    removed |= {label.name, *also_hidden, *(column.name for column in hidden)}
    chosen = {}
    for name, column in () if graph.features is None else graph.features.items():
        if str(name) in removed or str(name) in added:
            continue
        original = next((other.name for other in hidden if is_copy(column, other, rows)), None)
        if original is None:
            chosen[str(name)] = column
        else:
            warn(
                f"The feature {name} is a copy of the sensitive column {original}, so it was left out. "
                "--with-feature puts it back."
            )
    return chosen | added


def is_copy(column: pd.Series, other: pd.Series, rows: NDArray) -> bool:
    for some in (rows[:_ROWS_TO_RULE_OUT], rows):
        first, second = (pd.factorize(each.iloc[some])[0] for each in (column, other))
        if (first != second).any():  # both are numbered by first appearance
            return False
    return True
