"""Finding the header, and the separator under which it has the columns asked for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from typing import Any

from gnnfair.data_process.tables.values import NO_NUMBER
from gnnfair.names import folded

DELIMITERS = "\t;|, "  # where two fit, the earlier wins: a comma may be a decimal one
_ROWS_SEEN = 200
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skipped: int
    """Lines before the data, the header among them."""
    header: list[str]
    """The numbers from 1, if the file has no header."""
    has_header: bool
    fit: tuple[int, float]
    """How many of the expected names the header has, and the share of rows that are as wide as it."""
    first_row: Sequence[str] = ()
    """Of a file without a header."""
    counts_columns: bool = False
    """The first row is 0, 1, ... or 1, 2, 3, ..., and so may be a header of numbers after all."""


def split_rows(text: str, delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )


def find_layout(text: str, expected: Collection[str], delimiters: str = DELIMITERS) -> Layout:
    wanted = {folded(name) for name in expected if name}
    layouts = [_layout(text, delimiter, wanted) for delimiter in delimiters]
    return max(layouts, key=lambda layout: layout.fit)


def _layout(text: str, delimiter: str, wanted: set[str]) -> Layout:
    reader = split_rows(text, delimiter)
    rows, ends = [], [0]
    for row in islice(reader, _ROWS_SEEN):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    # The index that pandas writes has no name.
    filled = {
        n: sum(map(bool, row)) + (len(row) == 2 and not row[0]) for n, row in enumerate(rows) if any(row)
    }
    filled = filled or {0: 0}
    # A title can hold a column's name, but is narrower than the rows below it.
    usual = Counter(reversed(filled.values())).most_common(1)[0][0]
    wide = [number for number in filled if filled[number] >= min(usual, max(2, usual - 1))]
    is_numbers = {number: all(_NUMBER.fullmatch(cell) for cell in rows[number] if cell) for number in filled}
    # A column's number is no sign of a header, since any row of data may hold it.
    numbers = {name for name in wanted if name.isdecimal()}
    hits = {n: len((wanted - numbers) & set(map(folded, rows[n]))) for n in filled}
    first = max(wide, key=lambda number: hits[number])
    after_comments = next((n for n in filled if not re.match("[#%]( |$)", rows[n][0])), first)
    if not hits[first] and after_comments > first and is_numbers[after_comments]:  # as above a list of links
        first = after_comments
    header = rows[first]
    while header and not header[-1] and any(len(rows[n]) < len(header) for n in wide if n > first):
        header = header[:-1]
    even = sum(len(rows[n]) >= len(header) and not any(rows[n][len(header) :]) for n in filled if n >= first)
    fit = (hits[first] if even > 1 else 0, even / len(filled) if len(header) > 1 else 0)
    is_indexed = bool(header) and not header[0] and header[-1].isdecimal()  # as pandas writes: ,0,1
    has_years = numbers <= set(header) and any(int(name) > len(header) for name in numbers)
    below = [rows[n] for n in wide if n > first]
    if is_indexed or not (
        is_numbers[first] or (not hits[first] and not has_years and _is_data(header, below))
    ):
        return Layout(delimiter, ends[first + 1], header, True, fit)
    width, from_zero = len(header), [str(number) for number in range(len(header))]
    if header == from_zero and "0" in numbers:  # a later row like it is data
        return Layout(delimiter, ends[first + 1], header, False, fit, header)
    counts = (header == from_zero and str(width) not in numbers) or (width > 2 and header == numbered(width))
    return Layout(delimiter, ends[first], numbered(width), False, fit, header, counts)


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Is a first row with words in it like the rows below it, and so no header?"""
    others = [row[: len(first)] for row in below if row[: len(first)] != first]  # a header may repeat
    recurs, numbers = False, []
    for cell, column in zip(first, zip_longest(*others, fillvalue=""), strict=False):
        if cell.lower() in NO_NUMBER:
            continue
        known = [value for value in column if value.lower() not in NO_NUMBER]
        if _NUMBER.fullmatch(cell):
            numbers.append(float(cell.replace(",", ".")))
        elif known and all(map(_NUMBER.fullmatch, known)) and any(map(str.isalpha, cell)):
            return False
        recurs |= cell in known
    return recurs or any(later != earlier + 1 for earlier, later in pairwise(numbers)) or len(numbers) == 1


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]
