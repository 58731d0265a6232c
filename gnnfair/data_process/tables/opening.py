"""Opening a table of any kind."""

import io
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

import pandas as pd
import polars as pl

from gnnfair.data_process.files import File, existing
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.frames import Frame
from gnnfair.data_process.tables.table import Result, Table
from gnnfair.errors import InputError, listing, warn

Source = File | Frame
_HEAD_BYTES = 1 << 14
_ROWS_AT_A_TIME = 1 << 20
_INDEX = "__index_level_"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def table_source(given: object, flag: str = "") -> Source:
    """Take what a user may give as a table: a path, which may end in #SHEET, or a data frame."""
    if isinstance(given, pd.DataFrame | pl.DataFrame):
        return Frame(given, f"the table of {flag}" if flag else "the table")
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"Give {f'{flag} ' if flag else ''}a file, or a pandas or polars data frame, "
            f"not a {type(given).__name__}."
        )
    return existing(os.fspath(given), flag)


def open_table(file: Source, expected: Collection[str] = ()) -> Table:
    """The header is the first row with the most `expected` names."""
    if isinstance(file, Frame):
        return file
    with file.unpacked() as (stream, _):
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return Parquet(file)
    if head.startswith(_WORKBOOK_STARTS):
        from gnnfair.data_process.tables.workbooks import open_sheet

        return open_sheet(file, expected)
    return Delimited.open(file, head, expected)


class Parquet(Table):
    def __init__(self, file: File) -> None:
        self.file = self.place = file
        with self._rows() as rows:
            schema = rows.collect_schema()
        odd = [name for name, kind in schema.items() if kind.is_nested() or kind in (pl.Binary, pl.Duration)]
        if odd:
            warn(f"In {file}, these hold neither numbers nor names, and are left out: {listing(odd)}.")
        self.stored = [name for name in schema if name not in odd]
        # pandas stores a nameless index last, under this name.
        self.stored.sort(key=lambda name: not name.startswith(_INDEX))
        super().__init__(file, ["" if name.startswith(_INDEX) else name.strip() for name in self.stored])

    def scan(
        self, columns: Mapping[str, str], work: Callable[[pl.DataFrame], Result], whole: Collection[str] = ()
    ) -> Iterator[Result]:
        with self._rows() as rows:
            stored = {name: self.stored[self.header.index(header)] for name, header in columns.items()}
            places = {name: rows.collect_schema().names().index(column) for name, column in stored.items()}
            rows = rows.select(pl.nth(place).alias(name) for name, place in places.items())
            rows = rows.with_columns((~pl.selectors.numeric()).cast(pl.String))
            yield from map(work, rows.collect_batches(chunk_size=_ROWS_AT_A_TIME))

    @contextmanager
    def _rows(self) -> Iterator[pl.LazyFrame]:
        with self.file.unpacked() as (stream, _):
            try:
                yield pl.scan_parquet(stream if isinstance(stream, io.BufferedReader) else stream.read())
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise InputError(f"{self} is damaged or cut short: {error}") from error
