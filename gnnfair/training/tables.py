"""A plain table as data: a graph of users without links."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.data_process.tables.values import NO_VALUE, is_mostly_numbers, require_numbers
from gnnfair.data_process.users import ID_COLUMNS
from gnnfair.errors import listing, require, warn
from gnnfair.graph import Graph
from gnnfair.names import FEWEST_IDS, PERSON_IDS, find_name, folded, places_among, value_key
from gnnfair.runs.columns import open_scored, read_scored
from gnnfair.runs.csv_files import unescaped
from gnnfair.runs.predictions import ID
from gnnfair.training.columns import every_column
from gnnfair.training.encoding import Encoding
from gnnfair.training.options import TaskOptions

_FEW_NAMES = 20


def table_graph(data: Any, task: TaskOptions, id_column: str | None) -> tuple[Graph, str | None]:
    """Return the rows, numbered from 0, and the name of their id column, which is no feature."""
    require(task.label and task.sens_attr, "A table needs --label and --sens-attr.")
    table = open_scored(data, [str(task.label), *task.sens_attr])
    label = table.column(str(task.label), flag="--label")
    sensitive = [table.column(name, flag="--sens-attr") for name in task.sens_attr]
    wanted = {"--label": [label], "--sens-attr": sensitive}
    rows, _ = read_scored(table, wanted, optional=table.names)
    rows = rows[table.names]

    def is_named(name: str, flagged: Collection[str]) -> bool:
        return any(find_name(text, table.names) == name for text in flagged)

    if id_column:
        id_column = table.column(id_column, flag="--id")
    else:
        found = filter(None, map(table.find, PERSON_IDS))
        free = [
            one for one in found if one not in (label, *sensitive) and not is_named(one, task.with_feature)
        ]
        id_column = _id_column(rows, free)
    aside = [] if id_column is None else [id_column]
    for name, column in rows.items():
        if name in (label, *sensitive, id_column) or is_named(name, task.without_feature + task.with_feature):
            continue
        if not pd.api.types.is_numeric_dtype(column):
            if column.nunique() > max(_FEW_NAMES, len(rows) / 2) and not is_mostly_numbers(column):
                aside.append(name)
            elif is_mostly_numbers(column) and column.nunique() > _FEW_NAMES:
                require_numbers(column, "To be a feature (--without-feature leaves it out)")
    if names := [name for name in aside if name != id_column]:
        warn(f"Names that seldom repeat are no features: {listing(names)}. --with-feature puts one back.")
    # A table's order often follows its label, which a row's number then gives away.
    counters = [
        name for name in rows if name not in (label, *sensitive, id_column) and _is_counter(rows[name])
    ]
    if names := [name for name in counters if not is_named(name, task.without_feature + task.with_feature)]:
        warn(f"Columns that number the rows are no features: {listing(names)}. --with-feature puts one back.")
    aside += counters
    return Graph(users=rows[aside], features=rows.drop(columns=aside), name=str(table)), id_column


def _id_column(rows: pd.DataFrame, names: list[str]) -> str | None:
    """Prefer a column in which people repeat, since `id` may only number the rows."""
    repeating = (name for name in names if FEWEST_IDS <= rows[name].nunique() < rows[name].count())
    usual = (name for name in names if folded(name) in ID_COLUMNS or rows[name].dropna().is_unique)
    return next(repeating, next(usual, None))


def rows_to_predict(
    data: Any, facts: Mapping[str, Any], encoding: Encoding
) -> tuple[Graph, pd.Series | None]:
    """Return the features of a front with these `facts`, any label and groups, and any ids."""
    table = open_scored(data, facts["features"])
    missing = [name for name in facts["features"] if not table.find(name)]
    require(not missing, f"The model reads {listing(missing)}, which {table} lacks.")
    categories = {name: table.column(name, flag="--data") for name in facts["categories"]}
    wanted = {
        "--data": [name for name in facts["features"] if name not in categories],
        "--sens-attr": [name for name in facts["sens_attr"] if table.find(name) and name not in categories],
    }
    rows, ids = read_scored(table, wanted, optional=[facts["label"]], id_column=facts["id"] or ID)
    cells = table.read(categories) if categories else ()
    named = {one.name: _as_levels(one, encoding.features[one.name]["categories"]) for one in cells}
    return Graph(users=pd.DataFrame(dict(rows.items()) | named), name=str(table)), ids


def _as_levels(cells: pl.Series, known: Sequence[Any]) -> pd.Series:
    """Each cell is read alone, so that a row's prediction does not depend on the other rows."""
    codes, spellings = pd.factorize(unescaped(cells).cast(pl.String).to_numpy())
    levels = [
        known[place] if place >= 0 else None if spelling.strip() in NO_VALUE else spelling
        for spelling, place in zip(spellings, places_among(spellings, known), strict=True)
    ]
    return pd.Series(np.array([*levels, None], object)[codes], dtype=object)


def features_digest(graph: Graph, names: Sequence[str]) -> str:
    """Tell a table by what a model reads of it, the same from a file as from a data frame."""
    columns, read = every_column(graph), {}
    for name in names:
        if pd.api.types.is_numeric_dtype(columns[name]):
            read[name] = columns[name].to_numpy(float, na_value=np.nan)
        else:
            codes, values = pd.factorize(columns[name])
            read[name] = np.array([*map(value_key, values), ""], object)[codes]
    return Graph(users=pd.DataFrame(read, range(graph.n_users))).digest()


def _is_counter(column: pd.Series) -> bool:
    return (
        pd.api.types.is_integer_dtype(column)
        and len(column) > _FEW_NAMES
        and not column.hasnans
        and int(column.max()) - int(column.min()) + 1 == len(column)
        and column.is_unique
    )
