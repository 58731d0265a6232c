"""A list of links between users."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.data_process.tables import Table, open_table
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.ids import MISSING, UNKNOWN, Ids
from gnnfair.errors import InputError, listing, require

_USUAL_ENDS = (("uid1", "uid2"), ("source", "target"), ("src", "dst"), ("from", "to"))


def read_edges(file: File, users: Ids, ends: Sequence[str] = ()) -> tuple[NDArray, NDArray]:
    """Return the rows at both ends of each link: from the columns `ends`, usual ones, or the only two."""
    table = open_table(file, ends or [name for pair in _USUAL_ENDS for name in pair])
    is_named = ends and all(map(table.find, ends))
    if (
        isinstance(table, Delimited)
        and not is_named
        and (users.rows(pl.Series(table.header), file) >= 0).any()
    ):
        table = table.without_header()  # ids that are words
    columns = dict(zip(("source", "target"), _end_columns(table, ends), strict=True))

    def rows_of(block: pl.DataFrame) -> NDArray:
        rows = np.stack([users.rows(cells, file) for cells in block])
        if rows.min(initial=0) < 0:
            require(MISSING not in rows, f"{file} has a row with only one id. Is the file cut short?")
            side, row = np.argwhere(rows == UNKNOWN)[0].tolist()
            raise InputError(
                f"{file} links the id {block[row, side]}, which is out of range: "
                f"{users.place} has no such user."
            )
        return rows

    blocks = list(table.scan(columns, rows_of, whole=columns if users.are_numbers else ()))
    require(sum(block.size for block in blocks), f"{file} has no rows.")
    sources, targets = np.concatenate(blocks, axis=1)
    return sources, targets


def _end_columns(table: Table, ends: Sequence[str]) -> list[str]:
    if ends and not table.has_header:
        require(set(ends) <= set(table.names), f"{table} has no header: give --edge-columns 1 2, or others.")
        return list(ends)
    if ends:
        return [table.column(name, flag="--edge-columns") for name in ends]
    for pair in _USUAL_ENDS:
        if all(map(table.find, pair)):
            return [table.column(name) for name in pair]
    require(
        len(table.names) == 2,
        f"{table} needs the columns {listing(_USUAL_ENDS[0])}, or two columns and no more. "
        f"Otherwise `gnnfair prepare tables --edge-columns` picks two of: {listing(table.names)}.",
    )
    require(len(set(table.names)) == 2, f"{table} has two columns named {table.names[0]!r}.")
    return table.names
