"""Reading the named columns of a table of scores or predictions, from a file or a data frame.

The readers are imported where they are used, since they load polars, which a run does without.
"""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from gnnfair.errors import listing, require, warn
from gnnfair.fairness.columns import MISSING, as_column
from gnnfair.fairness.factors import MAX_UNBINNED
from gnnfair.fairness.inputs import MISSING_LEVEL, without_values
from gnnfair.names import folded
from gnnfair.runs.csv_files import unescaped

if TYPE_CHECKING:
    import polars as pl

    from gnnfair.data_process.tables import Table

TableSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pl.DataFrame"
ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Iterable[ColumnName]
_OF_CODES = ("--sens-attr", "--categorical", "--by", "--cluster")
_SEEN, _FEW_CODES = 1000, 200


def column_name(name: ColumnName | None) -> str | None:
    return None if name is None else str(name)


def column_names(names: ColumnNames | None) -> list[str]:
    """A frame's columns may be numbered, and are then known by the number as text."""
    if names is None:
        return []
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return list(dict.fromkeys(map(str, several)))


def without_marks(table: pd.DataFrame, missing_values: Any) -> pd.DataFrame:
    """Return a copy with blanks for the values that mean missing."""
    table = table.copy(deep=False)
    for name, values in table.items() if np.size(np.array(missing_values, object)) else ():
        values = values.mask(without_values(as_column(values, str(name)), missing_values).codes == MISSING)
        table[name] = values
    return table


def open_scored(source: TableSource, expected: Collection[str]) -> "Table":
    from gnnfair.data_process.tables import open_table, table_source

    return open_table(table_source(source), expected)


def read_scored(
    table: "Table",
    wanted: dict[str, list[str]],
    *,
    optional: Collection[str],
    id_column: str | None = None,
    known: Mapping[str, Collection[Hashable]] | None = None,
    only_repeated_ids: bool = False,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Return the columns that are `wanted`, by flag, and the `optional` ones that exist; and any ids.

    Ids, groups and categories are codes, in which 007 is not 7. `known` has a rule's values for each
    sensitive column. Ids that never repeat take long to convert, which `only_repeated_ids` spares.
    """
    from gnnfair.data_process.tables.frames import Frame
    from gnnfair.data_process.tables.ids import as_ids
    from gnnfair.data_process.tables.values import as_values, require_numbers

    flags = {name: flag for flag, names in wanted.items() for name in names}
    headers = {name: table.column(name, flag=flag) for name, flag in flags.items()}
    headers |= {name: found for name in (*optional, id_column) if name and (found := _find(table, name))}
    coded = [name for flag in _OF_CODES for name in wanted.get(flag, ())]
    others = [name for name in headers if name not in coded]
    if id_column and flags.get(id_column, "--id") == "--id":
        others = [name for name in others if name != id_column]
    if isinstance(table, Frame):
        cells = {name: table.cells(headers[name]) for name in coded}
        columns = {name: table.values(headers[name]) for name in others}
        ids = table.values(headers[id_column]) if id_column and id_column in headers else None
    else:
        cells = {one.name: unescaped(one) for one in table.read(headers)}
        columns = {name: as_values(cells[name], table.decimal_mark) for name in others}
        ids, id_cells = None, cells.get(id_column or "")
        if id_cells is not None and not (only_repeated_ids and id_cells.hash().n_unique() == len(id_cells)):
            ids = pd.Series(as_ids(id_cells, table).to_numpy())
        for name in others:
            if flags.get(name) in ("--score", "--weight"):
                require_numbers(columns[name], f"For {flags[name]}")
            elif flags.get(name) in ("--given", "--features"):
                _check_factor(cells[name], columns[name])
    columns |= {name: _as_groups(cells[name], table, (known or {}).get(name, ())) for name in coded}
    return pd.DataFrame(columns, copy=False), ids


def _find(table: "Table", name: str) -> str | None:
    """A column that is there in two spellings must not pass for absent."""
    found, alike = table.find(name), [one for one in table.names if folded(one) == folded(name)]
    require(found or not alike, f"In {table}, each of {listing(alike)} could be the column {name!r}.")
    return found


def _check_factor(cells: "pl.Series", values: pd.Series) -> None:
    """Numbers must not turn into categories unasked, nor codes into numbers."""
    from gnnfair.data_process.tables.values import is_mostly_numbers, require_numbers

    if pd.api.types.is_numeric_dtype(values):
        _note_merged(cells, values)
    elif values.nunique() > MAX_UNBINNED and is_mostly_numbers(values):
        require_numbers(values, "Unless you give it to --categorical")


def _note_merged(cells: "pl.Series", values: pd.Series) -> None:
    """Say so if a column of a few codes, such as 1.1 and 1.10, has lost one by being read as numbers."""
    from gnnfair.data_process.tables.ids import as_ids

    if values.head(_SEEN).nunique() > _FEW_CODES:
        return
    firsts = cells.arg_unique()
    if len(firsts) > values.nunique(dropna=False):
        spellings = pd.Series(as_ids(cells.gather(firsts), cells.name).to_numpy())
        for _, alike in spellings.groupby(values.iloc[firsts.to_numpy()].reset_index(drop=True)):
            if alike.nunique() > 1:
                warn(
                    f"In {cells.name}, these are one number: {listing(alike.unique())}. If they are codes, "
                    f"give --categorical {cells.name}."
                )
                return


def _as_groups(cells: "pl.Series", place: object, known: Collection[Hashable]) -> pd.Series:
    """A cell that spells a known group is that group, whatever else the batch holds."""
    import polars as pl

    from gnnfair.data_process.tables.ids import as_categories
    from gnnfair.data_process.tables.values import as_numbers

    names = sorted({value for value in known if isinstance(value, str)} - {MISSING_LEVEL})
    if not names:
        # Among numbers, N/A and ? are no group.
        numbers = as_numbers(cells) if cells.dtype == pl.String else None
        return as_categories(cells if numbers is None else cells.set(numbers.is_null(), None), place)
    codes = cells.cast(pl.String).cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)
    groups = pd.Series(pd.Categorical.from_codes(codes.fill_null(MISSING).to_numpy(), pd.Index(names)))
    if (is_other := codes.is_null() & cells.is_not_null()).any():
        others = as_categories(cells.filter(is_other), place).astype("string").to_numpy(object, na_value=None)
        groups = groups.cat.set_categories(sorted({*names, *others} - {None}))
        groups[is_other.to_numpy()] = others
    return groups
