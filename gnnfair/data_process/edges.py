"""A list of links between users."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.tables import Source, Table, open_table
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.ids import MISSING, UNKNOWN, Ids
from gnnfair.errors import InputError, listing, require, warn

_USUAL_ENDS = (("uid1", "uid2"), ("source", "target"), ("src", "dst"), ("from", "to"))


def read_edges(file: Source, users: Ids, ends: Sequence[str] = ()) -> tuple[NDArray, NDArray]:
    """Return the rows at both ends of each link: from the columns `ends`, usual ones, or the only two."""
    table = open_table(file, ends or [name for pair in _USUAL_ENDS for name in pair])
    if isinstance(table, Delimited):
        table = _settle_header(table, users, ends)
    columns = dict(zip(("source", "target"), _end_columns(table, ends), strict=True))

    def rows_of(block: pl.DataFrame) -> NDArray:
        rows = np.stack([users.rows(cells, file) for cells in block])
        if rows.min(initial=0) < 0:
            require(MISSING not in rows, f"{file} has a row with only one id. Is the file cut short?")
            side, row = np.argwhere(rows == UNKNOWN)[0].tolist()
            users.check_spelling(pl.Series([block[row, side]]), file)
            raise InputError(
                f"{file} links the id {block[row, side]}, which is out of range: "
                f"{users.place} has no such user."
            )
        return rows

    blocks = list(table.scan(columns, rows_of, whole=columns if users.are_numbers else ()))
    require(sum(block.size for block in blocks), f"{file} has no rows.")
    sources, targets = np.concatenate(blocks, axis=1)
    return sources, targets


def _settle_header(table: Delimited, users: Ids, ends: Sequence[str]) -> Delimited:
    """A first row can be names or a link, both where ids are words and where pandas numbered the columns."""
    if table.has_header:
        is_named = not table.header[0] or (ends and all(map(table.find, ends)))
        is_link = not is_named and (users.rows(pl.Series(table.header), table) >= 0).any()
        return table.without_header() if is_link else table
    if ends or not table.layout.counts_columns or table.layout.first_row[0] != "0":
        return table
    if (users.rows(pl.Series(["0", "1"]), table) < 0).any():
        return table.with_numbered_header()
    remedy = "Start the file with the header uid1,uid2: in place of that row if it is no link, else above it."
    require(
        table.layout.delimiter in " \t",
        f"{table} starts with 0,1, which may be a link or the header that pandas writes. {remedy}",
    )
    warn(f"{table} starts with 0 1, which is read as a link. If it is a header, remove it.")
    return table


def _end_columns(table: Table, ends: Sequence[str]) -> list[str]:
    if ends and not table.has_header:
        require(set(ends) <= set(table.names), f"{table} has no header: give --edge-columns 1 2, or others.")
        return list(ends)
    if ends:
        return [table.column(name, flag="--edge-columns") for name in ends]
    for pair in _USUAL_ENDS:
        if all(map(table.find, pair)):
            return [table.column(name) for name in pair]
    named = [name for name in table.header if name]
    require(
        len(named) == len(table.names) == 2,
        f"{table} needs the columns {listing(_USUAL_ENDS[0])}, or two columns and no more. "
        f"Otherwise `gnnfair prepare tables --edge-columns` picks two of: {listing(named)}.",
    )
    return table.names
