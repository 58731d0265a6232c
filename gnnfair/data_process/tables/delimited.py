"""Delimited text of any size, parsed a block at a time.

polars is fast, but fills a short row with missing values and cuts a long one, without a word. So each
block is checked, and one that is not a plain rectangle is first rewritten as one, or refused.
"""

import csv
import io
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from gnnfair.data_process import progress
from gnnfair.data_process.files import File
from gnnfair.data_process.tables.blocks import text_blocks
from gnnfair.data_process.tables.layout import DELIMITERS, Layout, find_layout, numbered, split_rows
from gnnfair.data_process.tables.table import Result, Table
from gnnfair.errors import InputError, listing, require

_MAX_THREADS = 8
_SAMPLE_BYTES = 1 << 16
_TAB, _NEWLINE, _RETURN, _QUOTE = b'\t\n\r"'


class _BadRowError(Exception):
    """Holds the row's line within its block, and what is wrong with it."""


class Delimited(Table):
    def __init__(self, file: File, head: bytes, layout: Layout) -> None:
        super().__init__(file, layout.header, has_header=layout.has_header)
        self.file, self.head, self.layout = file, head, layout

    @classmethod
    def open(
        cls, file: File, head: bytes, expected: Collection[str], delimiters: str = DELIMITERS
    ) -> "Delimited":
        with closing(text_blocks(file, head, int)) as blocks:  # type: ignore[type-var]
            first = next(blocks, b"")
        require(first.strip(), f"{file} is empty.")
        sample = first[: first.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode()
        try:
            return cls(file, head, find_layout(sample, expected, delimiters))
        except csv.Error as error:
            raise InputError(f"{file} is not a table: {error}.") from error

    def column(self, *spellings: str, flag: str = "") -> str:
        if self.has_header:
            return super().column(*spellings, flag=flag)
        require(
            not self.layout.counts_columns,
            f"{self} starts with {listing(self.layout.first_row)}, which may be data or the columns' "
            "numbers. Give it a header row of names: in place of that row if it is no data, else above it.",
        )
        if found := self.find(*spellings):
            return found
        shown = (
            f"{number} ({cell})" for number, cell in zip(self.header, self.layout.first_row, strict=False)
        )
        raise InputError(
            f"{f'{flag}: ' if flag else ''}{self} has no header row, and so no column {spellings[0]!r}. "
            f"Choose a column by its number: {listing(shown, 40)}."
        )

    def without_header(self) -> "Delimited":
        """Return the table with its first row as data."""
        changes = {"skipped": self.layout.skipped - self.has_header, "header": numbered(len(self.header))}
        return Delimited(self.file, self.head, replace(self.layout, has_header=False, **changes))  # type: ignore[arg-type]

    def with_numbered_header(self) -> "Delimited":
        """Return the table with a first row of 0, 1, ... as the columns' names. A repeat of it is data."""
        header = [str(number) for number in range(len(self.header))]
        layout = replace(self.layout, skipped=self.layout.skipped + 1, header=header, counts_columns=False)
        return Delimited(self.file, self.head, layout)

    def scan(
        self, columns: Mapping[str, str], work: Callable[[pl.DataFrame], Result], whole: Collection[str] = ()
    ) -> Iterator[Result]:
        places = {name: self.header.index(header) for name, header in columns.items()}
        numbers = {places[name] for name in whole} - {p for name, p in places.items() if name not in whole}

        def job(number: int, block: bytes) -> Result:
            try:
                cells = self._cells(block, set(places.values()), numbers)
            except _BadRowError as error:
                line = self.layout.skipped + sum(b.count(b"\n") for b in islice(self._blocks(int), number))
                raise InputError(f"{self}, line {line + error.args[0]}: {error.args[1]}") from error
            return work(pl.DataFrame({name: cells[str(place)] for name, place in places.items()}))

        threads = min(pl.thread_pool_size(), _MAX_THREADS)
        blocks = self._blocks(lambda done: progress.report(self.file.name, done, self.file.size))
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[Result]] = deque()
            for number, block in enumerate(blocks):
                waiting.append(pool.submit(job, number, block))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _blocks(self, on_read: Callable[[int], object]) -> Iterator[bytes]:
        block = b""
        for number, read in enumerate(text_blocks(self.file, self.head, on_read)):
            block = read if number else b"".join(read.splitlines(keepends=True)[self.layout.skipped :])
            yield block
        end = block[-_SAMPLE_BYTES:].decode(errors="replace")
        last_line = end.rstrip(f"{self.layout.delimiter} \r\n").rpartition("\n")[2].rpartition("\r")[2]
        last_row: list[str] = next(split_rows(last_line, self.layout.delimiter), [])
        self.require_no_totals(last_row, lambda word: block.count(word.encode()))

    def _cells(self, block: bytes, places: set[int], numbers: set[int]) -> pl.DataFrame:
        if _is_rectangle(block, ord(self.layout.delimiter), len(self.header)):
            for as_numbers in (numbers, set()):
                with suppress(pl.exceptions.ComputeError):
                    cells = self._parse(block, places, as_numbers)
                    if not self._may_have_filler(cells):
                        return cells
                    break
        return self._parse(self._tidied(block), places, set())

    def _parse(self, block: bytes, places: set[int], numbers: set[int]) -> pl.DataFrame:
        return pl.read_csv(
            block,
            has_header=False,
            separator=self.layout.delimiter,
            schema={
                str(place): pl.Int64 if place in numbers else pl.String for place in range(len(self.header))
            },
            columns=sorted(places),
        )

    def _may_have_filler(self, cells: pl.DataFrame) -> bool:
        """Might a row be blank, or be the header again?"""
        first = cells.to_series()
        if first.dtype == pl.String and self.has_header and (first == self.header[int(first.name)]).any():
            return True
        may_be_blank = all(column.has_nulls() for column in cells)
        return may_be_blank and cells.select(pl.all_horizontal(pl.all().is_null()).any()).item()

    def _tidied(self, block: bytes) -> bytes:
        try:
            text = block.decode()
        except UnicodeDecodeError as error:
            line = block.count(b"\n", 0, error.start) + 1
            raise _BadRowError(line, "this is not UTF-8, unlike the lines before it.") from error
        delimiter, width, tidy = self.layout.delimiter, len(self.header), io.StringIO()
        reader, lines = split_rows(text, delimiter), io.StringIO(text, newline="").readlines()
        writer, start = csv.writer(tidy, delimiter=delimiter), 0
        try:
            for row in reader:
                if reader.line_num > start + 1 or reader.line_num == len(lines):  # a quote may be left open
                    self._require_closed("".join(lines[start : reader.line_num]), row)
                cells = [cell.strip() for cell in row]
                if any(cells) and not (self.has_header and cells == self.header):
                    if len(cells) < width or any(cells[width:]):
                        raise _BadRowError(start + 1, _uneven(len(cells), width))
                    writer.writerow(cells[:width])
                start = reader.line_num
        except csv.Error as error:
            raise _BadRowError(
                start + 1, f"a quote opens here and does not close properly ({error})."
            ) from error
        return tidy.getvalue().encode()

    def _require_closed(self, record: str, row: list[str]) -> None:
        if any("\n" in cell for cell in row):
            next(split_rows(record, self.layout.delimiter, strict=True))
            # Tab-separated files are often written without quoting, and two stray quotes can join rows.
            widths = {line.count("\t") + 1 for line in record.splitlines()}
            if self.layout.delimiter == "\t" and widths == {len(row)}:
                raise csv.Error("it would join several whole rows")


def _is_rectangle(block: bytes, delimiter: int, width: int) -> bool:
    """Does every row have `width` cells, and every quote stand at the edge of one?"""
    content = np.frombuffer(block, np.uint8)
    is_mark = content == delimiter
    marks = np.flatnonzero(np.logical_or(is_mark, content == _NEWLINE, out=is_mark))
    if _QUOTE in block:
        quotes = np.flatnonzero(content == _QUOTE)
        beside = np.concatenate([content[quotes[::2] - 1], content[quotes[1::2] + 1]])
        if len(quotes) % 2 or not np.isin(beside, [delimiter, _NEWLINE, _RETURN, _QUOTE]).all():
            return False
        is_quoted = np.searchsorted(quotes, marks) % 2 == 1
        if delimiter == _TAB and (content[marks[is_quoted]] == _NEWLINE).any():
            return False
        marks = marks[~is_quoted]
    is_end = content.take(marks) == _NEWLINE
    return np.count_nonzero(is_end) * width == len(marks) and bool(is_end[width - 1 :: width].all())


def _uneven(found: int, width: int) -> str:
    cause = (
        "Is the file cut short, or is this a footer?" if found < width else "Is a separator not in quotes?"
    )
    return f"{found} cells where {width} are expected. {cause}"
