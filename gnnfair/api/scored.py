"""Reading a table of scores with its ids, and deciding its rows."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness.columns import MISSING, as_column
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import MISSING_LEVEL
from gnnfair.fairness.postprocessing.draws import draw
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.names import folded

if TYPE_CHECKING:
    import polars as pl

    from gnnfair.data_process.tables import Table

TableSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pl.DataFrame"
ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Iterable[ColumnName]
ID, ORIGINAL = "id", "original_prediction"


def column_name(name: ColumnName | None) -> str | None:
    return None if name is None else str(name)


def column_names(names: ColumnNames | None) -> list[str]:
    """A frame's columns may be numbered, and are then known by the number as text."""
    if names is None:
        return []
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return list(dict.fromkeys(map(str, several)))


def open_scored(source: TableSource, expected: Collection[str]) -> "Table":
    import polars as pl

    from gnnfair.data_process.files import File
    from gnnfair.data_process.tables import open_table
    from gnnfair.data_process.tables.frames import Frame

    if isinstance(source, pd.DataFrame | pl.DataFrame):
        return Frame(source)
    require(
        isinstance(source, str | os.PathLike),
        f"Give a file, or a pandas or polars data frame, not a {type(source).__name__}.",
    )
    path = Path(source).expanduser()
    require(path.is_file(), f"There is no file {path}.")
    return open_table(File.at(path), expected)


def read_scored(
    table: "Table",
    wanted: dict[str, list[str]],
    *,
    optional: Collection[str],
    id_column: str,
    known: Mapping[str, Collection[Hashable]] | None = None,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Return the columns that are `wanted`, by flag, and the `optional` ones that exist; and any ids.

    Ids and groups are codes, in which 007 is not 7. `known` has a rule's values for each sensitive column.
    """
    from gnnfair.data_process.tables.frames import Frame
    from gnnfair.data_process.tables.ids import as_ids
    from gnnfair.data_process.tables.values import as_values, require_numbers
    from gnnfair.runs.table_files import unescaped

    flags = {name: flag for flag, names in wanted.items() for name in names}
    headers = {name: table.column(name, flag=flag) for name, flag in flags.items()}
    headers |= {name: found for name in (*optional, id_column) if (found := _find(table, name))}
    sensitive = wanted["--sens-attr"]
    others = [name for name in headers if name not in sensitive]
    if flags.get(id_column, "--id") == "--id":
        others = [name for name in others if name != id_column]
    if isinstance(table, Frame):
        cells = {name: table.cells(headers[name]) for name in sensitive}
        columns = {name: table.values(headers[name]) for name in others}
        ids = table.values(headers[id_column]) if id_column in headers else None
    else:
        cells = {one.name: unescaped(one) for one in table.read(headers)}
        columns = {name: as_values(cells[name]) for name in others}
        ids = pd.Series(as_ids(cells[id_column], table).to_numpy()) if id_column in cells else None
        for name in others:
            if flags.get(name) in ("--score", "--weight"):
                require_numbers(columns[name], f"For {flags[name]}")
    columns |= {name: _as_groups(cells[name], table, (known or {}).get(name, ())) for name in sensitive}
    return pd.DataFrame(columns, copy=False), ids


def _find(table: "Table", name: str) -> str | None:
    """A column that is there in two spellings must not pass for absent."""
    found, alike = table.find(name), [one for one in table.names if folded(one) == folded(name)]
    require(found or not alike, f"In {table}, each of {listing(alike)} could be the column {name!r}.")
    return found


def _as_groups(cells: "pl.Series", place: object, known: Collection[Hashable]) -> pd.Series:
    """A cell that spells a known group is that group, whatever else the batch holds."""
    import polars as pl

    from gnnfair.data_process.tables.ids import as_categories

    names = sorted({value for value in known if isinstance(value, str)} - {MISSING_LEVEL})
    if not names:
        return as_categories(cells, place)
    codes = cells.cast(pl.String).cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)
    groups = pd.Series(pd.Categorical.from_codes(codes.fill_null(MISSING).to_numpy(), pd.Index(names)))
    if (is_other := codes.is_null() & cells.is_not_null()).any():
        others = as_categories(cells.filter(is_other), place).astype("string").to_numpy(object, na_value=None)
        groups = groups.cat.set_categories(sorted({*names, *others} - {None}))
        groups[is_other.to_numpy()] = others
    return groups


def id_columns(ids: pd.Series | None, name: str | None, taken: Collection[str]) -> dict[str, Any]:
    """Return `id`, which every run has, and the ids under their own name, which the rule looks for."""
    if ids is None:
        return {}
    if name is None or folded(name) == ID:
        return {ID: ids}
    require(name not in taken, f"Rename the id column {name}: the output uses that name for another.")
    return {ID: ids, name: ids}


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
