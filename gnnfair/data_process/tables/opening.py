"""Opening a table of any kind."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import polars as pl

from gnnfair.data_process.files import File
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.table import Result, Table
from gnnfair.data_process.tables.values import as_values
from gnnfair.errors import InputError, listing, require

_HEAD_BYTES = 1 << 14
_ROWS_AT_A_TIME = 1 << 20
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(file: File, expected: Collection[str] = ()) -> Table:
    """The header is the first row with the most `expected` names."""
    with file.unpacked() as (stream, _):
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return Parquet(file)
    if head.startswith(_WORKBOOK_STARTS):
        return _best_sheet(file, expected)
    return Delimited.open(file, head, expected)


def read_columns(path: Path, names: Collection[str], *, optional: Collection[str] = ()) -> pd.DataFrame:
    """Return these columns under the names asked for: numbers where every value is one, and else text."""
    require(path.is_file(), f"There is no file {path}.")
    table = open_table(File.at(path), [*names, *optional])
    columns = {name: table.column(name) for name in names}
    columns |= {name: found for name in optional if (found := table.find(name))}
    return pd.DataFrame({cells.name: as_values(cells) for cells in table.read(columns)}, copy=False)


class Parquet(Table):
    def __init__(self, file: File) -> None:
        self.file = file
        with self._rows() as rows:
            self.stored = rows.collect_schema().names()
        # pandas stores a nameless index under this name.
        super().__init__(
            file, ["" if name.startswith("__index_level_") else name.strip() for name in self.stored]
        )

    def scan(
        self, columns: Mapping[str, str], work: Callable[[pl.DataFrame], Result], whole: Collection[str] = ()
    ) -> Iterator[Result]:
        with self._rows() as rows:
            rows = rows.select(
                pl.nth(self.header.index(header)).alias(name) for name, header in columns.items()
            )
            nested = [columns[name] for name, kind in rows.collect_schema().items() if kind.is_nested()]
            require(not nested, f"In {self}, {listing(nested)} holds lists or records, not single values.")
            rows = rows.with_columns((~pl.selectors.numeric()).cast(pl.String))
            yield from map(work, rows.collect_batches(chunk_size=_ROWS_AT_A_TIME))

    @contextmanager
    def _rows(self) -> Iterator[pl.LazyFrame]:
        with self.file.unpacked() as (stream, _):
            try:
                yield pl.scan_parquet(stream if isinstance(stream, io.BufferedReader) else stream.read())
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise InputError(f"{self} is damaged or cut short: {error}") from error


def _best_sheet(file: File, expected: Collection[str]) -> Table:
    """Return the sheet with the most expected columns, as the text that its cells show."""
    from python_calamine import CalamineError, CalamineWorkbook

    with file.unpacked() as (stream, _):
        content = io.BytesIO(stream.read())
    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(content)
        for name in book.sheet_names:
            text = io.StringIO()
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            csv.writer(text).writerows([_shown(cell) for cell in row] for row in rows)
            if (saved := text.getvalue().encode()).strip(b'",\r\n'):
                sheets[name] = Delimited.open(File.holding(saved, f"{file} [{name}]"), b"", expected, ",")
    except CalamineError as error:
        raise InputError(f"{file} is not a whole spreadsheet: {error}") from error
    require(sheets, f"{file} is empty.")
    hits = {name: sheet.layout.fit[0] for name, sheet in sheets.items()}
    best = [name for name in hits if hits[name] == max(hits.values())]
    require(
        len(best) == 1 or not max(hits.values()),
        f"In {file}, the sheets {listing(best)} all have the columns asked for. Save one of them by itself.",
    )
    return sheets[best[0]]


def _shown(cell: object) -> object:
    """A spreadsheet stores every number as a float, of which 15 digits are exact."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell) if abs(cell) < 1e15 else f"{cell:.14E}"
    return cell
