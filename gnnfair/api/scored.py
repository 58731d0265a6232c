"""Reading a table of scores with its ids, and deciding its rows."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.columns import MISSING, as_column
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.draws import draw
from gnnfair.fairness.postprocessing.rule import Rule

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
ID = "id"


def read_scored(
    source: TableSource,
    wanted: dict[str, list[str]],
    *,
    optional: Collection[str],
    id_column: str,
    as_text: Collection[str] = (),
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Return the columns that are `wanted`, by flag, and the `optional` ones that exist; and any ids.

    Ids, and the columns `as_text`, stay as they are written, where others would have 007 read as 7.
    """
    flags = {name: flag for flag, names in wanted.items() for name in names}
    if isinstance(source, pd.DataFrame):
        require(source.columns.is_unique, "The table has two columns of one name.")
        for name, flag in flags.items():
            require(
                name in source, f"{flag}: the table has no column {name!r}. Choose from: {listing(source)}."
            )
        table = source[list(dict.fromkeys([*flags, *filter(source.__contains__, optional)]))]
        return table.reset_index(drop=True), source[id_column].reset_index(
            drop=True
        ) if id_column in source else None

    from gnnfair.data_process.files import File
    from gnnfair.data_process.tables import open_table
    from gnnfair.data_process.tables.ids import as_ids
    from gnnfair.data_process.tables.values import as_names, as_values, require_numbers
    from gnnfair.runs.table_files import unescaped

    path = Path(source).expanduser()
    require(path.is_file(), f"There is no file {path}.")
    file = open_table(File.at(path), [*flags, *optional, id_column])
    headers = {name: file.column(name, flag=flag) for name, flag in flags.items()}
    headers |= {name: found for name in (*optional, id_column) if (found := file.find(name))}
    columns, ids = {}, None
    for cells in map(unescaped, file.read(headers)):
        if cells.name == id_column:
            ids = pd.Series(as_ids(cells, path).to_numpy())
            if flags.get(id_column, "--id") == "--id":
                continue
        values = pd.Series(as_names(cells)) if cells.name in as_text else as_values(cells)
        if flags.get(cells.name) in ("--score", "--weight"):
            require_numbers(values, f"For {flags[cells.name]}")
        columns[cells.name] = values
    return pd.DataFrame(columns, copy=False), ids


def has_group(sensitive: pd.DataFrame) -> NDArray:
    columns = (as_column(values, "The sensitive attribute") for _, values in sensitive.items())
    return np.logical_and.reduce([column.codes != MISSING for column in columns])


def decide_rows(
    rule: Rule, scores: Floats, groups: NDArray, ids: pd.Series | None, seed: int
) -> tuple[NDArray, dict[str, Any]]:
    """Return the decisions' codes, and the columns that show them. A row without a group gets none."""
    chances = rule.decider.chances(scores, groups.clip(0))
    codes = draw(chances, scores, seed=seed, ids=ids)
    codes[groups == MISSING], chances[groups == MISSING] = MISSING, np.nan
    columns = {"prediction": pd.Categorical.from_codes(codes, rule.classes)}
    for name, values in (("probability", chances.reshape(len(codes), -1)), ("score", scores)):
        names = [name] if len(rule.classes) == 2 else [f"{name}_{one}" for one in rule.classes]
        columns |= dict(zip(names, values.T, strict=True))
    return codes, columns


def require_free_names(sensitive: Collection[str], ours: Collection[str]) -> None:
    clashes = [name for name in sensitive if name in ours]
    require(not clashes, f"Rename the sensitive column {listing(clashes)}: the output uses that name itself.")
