"""A table of users."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import pandas as pd
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.tables import Table
from gnnfair.data_process.tables.ids import Ids, as_categories, as_ids
from gnnfair.data_process.tables.values import as_values
from gnnfair.errors import InputError

ID_COLUMNS = ("uid", "user_id", "userid", "id")
_FEW = 20


@dataclass(frozen=True)
class Users:
    ids: Ids
    cells: pl.DataFrame
    """The other columns, a row an id."""
    decimal_mark: Callable[[], str | None] | None = None

    def take(self, rows: NDArray | pl.Series) -> "Users":
        return replace(
            self, ids=self.ids.take(rows), cells=self.cells[rows] if self.cells.width else self.cells
        )

    def sorted(self) -> "Users":
        return self.take(self.ids.ids.arg_sort())

    def values(self, categorical: Collection[str] = ()) -> pd.DataFrame:
        columns = {
            cells.name: pd.Categorical(as_categories(cells, self.ids.place))
            if cells.name in categorical
            else as_values(cells, self.decimal_mark).array
            for cells in self.cells
        }
        return pd.DataFrame(columns, index=self.ids.index)


def read_users(
    table: Table, id_column: str | None, columns: Mapping[str, str] | None = None, whole: Collection[str] = ()
) -> Users:
    """`columns` maps new names to headers, and by default keeps them all. Without ids, rows count from 0."""
    if columns is None:
        columns = {name: table.column(name) for name in table.names if name != id_column}
    if id_column is None:
        cells = table.read(columns)
        return Users(Ids(pl.int_range(cells.height, eager=True), table), cells, table.decimal_mark)
    cells = table.read({**columns, id_column: id_column}, whole)
    ids = as_ids(cells[id_column], table)
    if ids.dtype != pl.Int64 and len(ids) >= _FEW and as_ids(ids[1:-1], table).dtype == pl.Int64:
        odd = [ids[end] for end in (0, -1) if as_ids(ids.gather(end), table).dtype != pl.Int64]
        raise InputError(
            f"{table} has a row for {odd[0]!r}, and the other ids are numbers. "
            "Remove it if it is a row of units or a footer."
        )
    return Users(Ids.checked(ids, "user", table), cells.drop(id_column), table.decimal_mark)
