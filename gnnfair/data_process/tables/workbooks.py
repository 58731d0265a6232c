"""Spreadsheets, as the text that their cells show."""

import csv
import io
from collections.abc import Collection
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from gnnfair.data_process.files import File
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.errors import InputError, listing, require
from gnnfair.names import find_name


def open_sheet(file: File, expected: Collection[str]) -> Delimited:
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
