"""Delimited text, as people and spreadsheets save it."""

import csv
import io
import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from gnnfair.data_process.files import File
from gnnfair.errors import InputError, listing, require
from gnnfair.names import find_name, folded

log = logging.getLogger(__name__)

_SAMPLE_BYTES = 1 << 16
_ROWS_AT_A_TIME = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_DELIMITERS = "\t;|, "  # where two fit, the earlier wins: a comma may be a decimal one
_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_WHOLE = re.compile(r"([+-]?\d+)(?:[.,]0*)?", re.ASCII)
# 1,000 may be a thousand or one, so it stays text.
_DECIMAL = re.compile(
    r"[+-]?(?![1-9]\d{0,2},\d{3}$)(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?", re.ASCII | re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    skipped: int
    """Rows before the data, the header among them."""
    names: list[str]
    """Empty when the file has no header."""
    width: int


def read_table(file: File, expected: Collection[str] = ()) -> pd.DataFrame:
    """Return the cells as text, without blank rows. The header is the first row with an `expected` name."""
    content = file.read_bytes()
    layout = _layout(file, content, expected)
    require(layout.names, f"{file} needs a header row that names its columns.")
    reader = _rows(content.decode(layout.encoding), layout.delimiter)
    rows = []
    try:
        for row in islice(reader, layout.skipped, None):
            if "".join(row).strip():
                if len(row) != layout.width:
                    raise InputError(
                        f"{file}, line {reader.line_num}: {len(row)} cells under a header of {layout.width}."
                    )
                rows.append(row)
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}.") from error
    require(rows, f"{file} has no rows.")
    return pd.DataFrame(rows, columns=layout.names, dtype=object)[_named_columns(file, layout.names)]


def read_pairs(file: File, names: tuple[str, str], ids: pd.Index, *, as_text: bool) -> Iterator[pd.DataFrame]:
    """Yield the two named columns, or a file's only two, in blocks of rows: as int64, or as stripped text."""
    with file.open("rb") as stream:
        layout = _layout(file, stream.read(_SAMPLE_BYTES).rpartition(b"\n")[0] or file.read_bytes(), names)
    if layout.names and all(name in ids for name in layout.names):  # ids that are words, and no header
        layout = replace(layout, skipped=layout.skipped - 1, names=[])
    headers = [folded(name) for name in layout.names]
    if set(names) <= set(headers):
        wanted = [headers.index(name) for name in names]
    else:
        wanted = [i for i in range(layout.width) if not headers or headers[i]]
        require(len(wanted) == 2, f"{file} needs the columns {listing(names)}, or two columns and no more.")
    with (
        file.open("rb") as stream,
        pd.read_csv(
            stream,
            sep=layout.delimiter,
            encoding=layout.encoding,
            skiprows=layout.skipped,
            names=range(layout.width),
            dtype=object if as_text else dict.fromkeys(wanted, np.int64),
            na_filter=False,
            skipinitialspace=True,
            chunksize=_ROWS_AT_A_TIME,
        ) as blocks,
    ):
        for block in blocks:
            require(isinstance(block.index, pd.RangeIndex), f"{file} has rows longer than its header.")
            yield block[wanted].map(str.strip) if as_text else block[wanted]


def _rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _layout(file: File, content: bytes, expected: Collection[str]) -> Layout:
    require(content.strip(), f"{file} is empty.")
    readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Other encodings are hardly ever valid UTF-8, however odd the names in it look.
    decoded = next((one for one in readings if "utf_8" in one.could_be_from_charset), readings.best())
    if decoded is None:
        raise InputError(f"{file} is not text in a known encoding. Save it as CSV in UTF-8.")
    text = str(decoded)[:_SAMPLE_BYTES]
    # Titles stand above the data, and the last line may be cut short.
    lines = [line for line in text.splitlines()[:200] if line.strip(_DELIMITERS)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        sample = "\n".join(lines[len(lines) // 2 : -1] or lines)
        delimiter = sniffer.sniff(sample, _DELIMITERS).delimiter if set(sample) & set(_DELIMITERS) else ","
        rows = [[cell.strip() for cell in row] for row in islice(_rows(text, delimiter), 200)]
    except csv.Error as error:
        raise InputError(
            f"{file} needs the same separator, the same number of times, in every row."
        ) from error
    wanted = {folded(name) for name in expected}
    usual_width = Counter(len(row) for row in rows if any(row)).most_common(1)[0][0]
    candidates = [i for i, row in enumerate(rows) if sum(map(bool, row)) > 1]
    named = [i for i in candidates if wanted & set(map(folded, rows[i]))]
    first = next(
        (i for i in (*named, *candidates) if len(rows[i]) == usual_width), (*named, *candidates, 0)[0]
    )
    has_header = not all(_DECIMAL.fullmatch(cell) for cell in rows[first] if cell)
    encoding = "utf_8_sig" if "utf_8" in decoded.could_be_from_charset else decoded.encoding
    return Layout(
        encoding, delimiter, first + has_header, rows[first] if has_header else [], len(rows[first])
    )


def _named_columns(file: File, names: list[str]) -> list[str]:
    """Leave out nameless columns, such as the row numbers that pandas writes."""
    named = [name for name in names if name]
    repeated = [name for name, count in Counter(named).items() if count > 1]
    require(not repeated, f"{file} has more than one column named {listing(repeated)}.")
    return named


def as_ids(cells: pd.Series) -> pd.Index:
    """Return int64 if that keeps every id as it is written (007 is not 7), and text otherwise."""
    texts = [cell.strip() for cell in cells]
    plain = [text.removesuffix(".0") for text in texts]
    try:
        numbers = np.array(plain, np.int64)
    except (ValueError, OverflowError):
        return pd.Index(texts, dtype=object)
    return pd.Index(numbers) if list(map(str, numbers.tolist())) == plain else pd.Index(texts, dtype=object)


def as_values(cells: pd.Series) -> pd.Series:
    """Return numbers if every value is one, and text otherwise, in which `NA` is a name like any other."""
    codes, spellings = pd.factorize(cells)
    texts = [unicodedata.normalize("NFC", text).strip() for text in spellings]
    is_number = [bool(_DECIMAL.fullmatch(text)) for text in texts]
    values: list[object]
    if any(is_number) and all(
        number or text.lower() in _NO_NUMBER for text, number in zip(texts, is_number, strict=True)
    ):
        values = [_number(text) if number else None for text, number in zip(texts, is_number, strict=True)]
    else:
        usual: dict[str, str] = {}
        for code in np.argsort(-np.bincount(codes), kind="stable"):
            usual.setdefault(texts[code].casefold(), texts[code])
        if merged := {text for text in texts if usual[text.casefold()] != text}:
            log.warning(
                "In %s, these differ from a commoner value only in case, and count as it: %s.",
                cells.name,
                listing(sorted(merged)),
            )
        values = [usual[text.casefold()] or None for text in texts]
    return pd.Series(
        np.array(values, object)[codes], index=cells.index, name=cells.name, dtype=object
    ).infer_objects()


def _number(text: str) -> int | float:
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole else float(text.replace(",", "."))


def read_columns(file: File, names: Collection[str], *, optional: Collection[str] = ()) -> pd.DataFrame:
    """Return these columns under the names asked for: numbers where every value is one, and else text."""
    table = read_table(file, [*names, *optional])
    found = {name: find_name(name, table) for name in (*names, *optional)}
    for name in names:
        require(found[name], f"{file} has no column {name!r}. Choose from: {listing(table, 40)}.")
    return pd.DataFrame({name: as_values(table[column]) for name, column in found.items() if column})
