"""Opening a table of any kind."""

import csv
import io
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from gnnfair.data_process.files import File, existing
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.frames import Frame
from gnnfair.data_process.tables.table import Result, Table
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.forks import require_polars
from gnnfair.names import find_name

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
    require_polars()
    if isinstance(file, Frame):
        return file
    with file.unpacked() as (stream, _):
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return Parquet(file)
    if head.startswith(_WORKBOOK_STARTS):
        return _open_sheet(file, expected)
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


def _open_sheet(file: File, expected: Collection[str]) -> Delimited:
    """Return the sheet that the file names, its only one, or the one with the most expected columns."""
    with file.unpacked() as (stream, _):
        content = io.BytesIO(stream.read())
    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(content)
        chosen = file.sheet and find_name(file.sheet, book.sheet_names)
        require(
            chosen or not file.sheet, f"{file} has no sheet {file.sheet!r}, but: {listing(book.sheet_names)}."
        )
        for name in [chosen] if chosen else book.sheet_names:
            text = _as_csv(book.get_sheet_by_name(name, load_merged_cells=True))
            if text.strip(b'",\r\n'):
                sheets[name] = Delimited.open(File.holding(text, f"{file} [{name}]"), b"", expected, ",")
    except CalamineError as error:
        raise InputError(f"{file} is not a whole spreadsheet: {error}") from error
    require(sheets, f"{file} is empty.")
    hits = {name: sheet.layout.fit[0] for name, sheet in sheets.items()}
    best = [name for name in hits if hits[name] == max(hits.values())]
    require(len(best) == 1, f"{file} has the sheets {listing(best)}. Name one, as in {file.name}#{best[-1]}.")
    return sheets[best[0]]


def _as_csv(sheet: Any) -> bytes:
    rows, text = sheet.to_python(skip_empty_area=False), io.StringIO()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    csv.writer(text).writerows(map(_shown, row) for row in rows)
    return text.getvalue().encode()


def _shown(cell: object) -> object:
    """A spreadsheet stores every number as a float, of which 15 digits are exact."""
    if not isinstance(cell, float):
        return cell
    if cell.is_integer():
        return int(cell) if abs(cell) < 1e15 else f"{cell:.14E}"
    # A fourth decimal shows that the point is no mark between thousands.
    return f"{cell}0" if str(cell)[-4:-3] == "." and abs(cell) > 1 else cell
