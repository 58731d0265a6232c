"""The data of a search, which is a graph or a plain table. A table is a graph of users without links."""

import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from gnnfair.api.scored import open_scored, read_scored
from gnnfair.data_process.tables.values import is_mostly_numbers, require_numbers
from gnnfair.data_process.users import ID_COLUMNS
from gnnfair.errors import listing, require
from gnnfair.graph import Graph
from gnnfair.names import find_name
from gnnfair.training.options import TaskOptions

log = logging.getLogger(__name__)

_TABLE_ENDINGS = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls"}
_ARCHIVE_ENDINGS = {".zip", ".tar", ".tgz"}
_FEW_NAMES = 20


def is_table(data: Any) -> bool:
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, pd.DataFrame | pl.DataFrame)
    path = Path(data).expanduser()
    endings = {ending.lower().partition("#")[0] for ending in path.suffixes}
    return not path.is_dir() and bool(
        endings & _TABLE_ENDINGS or (path.is_file() and not endings & _ARCHIVE_ENDINGS)
    )


def table_graph(data: Any, task: TaskOptions, id_column: str | None) -> tuple[Graph, str | None]:
    """Return the rows, numbered from 0, and the name of their id column, which is no feature."""
    require(task.label and task.sens_attr, "A table needs --label and --sens-attr.")
    table = open_scored(data, [str(task.label), *task.sens_attr])
    label = table.column(str(task.label), flag="--label")
    sensitive = [table.column(name, flag="--sens-attr") for name in task.sens_attr]
    id_column = table.column(id_column, flag="--id") if id_column else table.find(*ID_COLUMNS)
    wanted = {"--label": [label], "--sens-attr": sensitive}
    rows, _ = read_scored(table, wanted, optional=table.names)
    rows = rows[table.names]

    def is_named(name: str, flagged: Collection[str]) -> bool:
        return any(find_name(text, table.names) == name for text in flagged)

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
        log.warning(
            "Names that seldom repeat are no features: %s. --with-feature puts one back.", listing(names)
        )
    return Graph(users=rows[aside], features=rows.drop(columns=aside), name=str(table)), id_column
