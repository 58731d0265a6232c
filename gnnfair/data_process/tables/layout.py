"""Finding the header, and the separator under which it has the columns asked for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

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
    counts_from_zero: bool = False
    """The first row is 0, 1, ..., which is also how pandas writes columns that have no names."""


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
    hits = {n: 0 if is_numbers[n] else len(wanted & set(map(folded, rows[n]))) for n in filled}
    first = max(wide, key=lambda number: hits[number])
    after_comments = next((n for n in filled if not re.match("[#%]( |$)", rows[n][0])), first)
    if not hits[first] and after_comments > first and is_numbers[after_comments]:  # as above a list of links
        first = after_comments
    header = rows[first]
    while header and not header[-1] and any(len(rows[n]) < len(header) for n in wide if n > first):
        header = header[:-1]
    even = sum(len(rows[n]) >= len(header) and not any(rows[n][len(header) :]) for n in filled if n >= first)
    fit = (hits[first] if even > 1 else 0, even / len(filled) if len(header) > 1 else 0)
    if not is_numbers[first] or (header and not header[0] and header[-1].isdecimal()):
        return Layout(delimiter, ends[first + 1], header, True, fit)
    counts = header == [str(number) for number in range(len(header))]
    return Layout(delimiter, ends[first], numbered(len(header)), False, fit, counts)


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]
