"""From a column's cells to the numbers or names that they mean."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.errors import InputError, listing, require, warn

# What programs write for no value. Among numbers the rest mean that too; among names `NA` is a name.
NO_VALUE = ["", "NULL", "null", "nan", "NaN", "#N/A", "<NA>", "\\N"]
NO_NUMBER = ["", "null", "nan", "#n/a", "<na>", "\\n", "na", "n/a", "none", "?", "-", "."]
EXACT_FLOATS = 2**53
_SEEN = 1000


def _number_pattern(point: str, group: str) -> str:
    return rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?%?$"


# By decimal mark, the mark between thousands.
_GROUP_MARKS = {".": ",", ",": "."}
_NUMBER = "|".join(_number_pattern(*marks) for marks in _GROUP_MARKS.items())


def as_values(cells: pl.Series, decimal_mark: Callable[[], str | None] | None = None) -> pd.Series:
    """Return numbers if every value is one, and categories otherwise.

    `decimal_mark` gives the table's, and is called only for a column that reads in two ways, as 45,781 does.
    """
    if decimal_mark and _reads_in_two_ways(cells) and (mark := decimal_mark()):
        numbers = _read(_plain(cells), mark)
    else:
        numbers = as_numbers(cells)
    if numbers is None:
        return pd.Series(as_names(cells), name=cells.name)
    if numbers.dtype == pl.Int64 and numbers.has_nulls():
        masked = pd.arrays.IntegerArray(
            numbers.fill_null(0).to_numpy(writable=True), numbers.is_null().to_numpy(writable=True)
        )
        return pd.Series(masked, name=cells.name)
    return pd.Series(numbers.to_numpy(writable=True), name=cells.name, copy=False)


def as_numbers(cells: pl.Series) -> pl.Series | None:
    """Return Int64 if all are whole, Float64 if not, and None if a cell is no number or could be two."""
    if (
        not cells.dtype.is_float()
        and not cells.dtype.is_decimal()
        and (whole := _cast(cells, pl.Int64)) is not None
    ):
        return whole
    if cells.dtype == pl.String and _may_be_thousands(cells):
        return None
    floats = _cast(cells, pl.Float64)
    if floats is not None:
        floats = floats.fill_nan(None)
        if not (floats == floats.round()).all():
            return floats
        if not (floats.abs() >= EXACT_FLOATS).any():
            return floats.cast(pl.Int64)
        if cells.dtype.is_float():
            return floats
    return _parse(cells.cast(pl.String))


def as_codes(cells: pl.Series, low: int, high: int, what: str) -> pl.Series:
    """Return whole numbers that must be from `low` to `high`, or missing."""
    numbers = as_numbers(cells)
    if numbers is None or numbers.dtype != pl.Int64 or not numbers.is_between(low, high).all():
        text = _plain(cells.cast(pl.String)).str.replace(r"[.,]0+$", "")
        strays = cells.filter(~text.is_in([str(code) for code in range(low, high + 1)]))
        require(
            strays.is_empty(),
            f"{what} must be from {low} to {high}, not {listing(strays.unique().sort(), 3)}.",
        )
        return text.cast(pl.Int64)
    return numbers


def require_numbers(values: pd.Series, purpose: str) -> None:
    """Name the cell that keeps a column from being numbers."""
    if pd.api.types.is_numeric_dtype(values):
        return
    spellings = _plain(
        pl.Series([str(value) for value in values.dropna().unique()], dtype=pl.String)
    ).drop_nulls()
    strays = spellings.filter(~spellings.str.contains(_NUMBER))
    if len(strays):
        raise InputError(f"{purpose}, {values.name} must be numbers, and it holds {strays[0]!r}.")
    marked = spellings.filter(spellings.str.contains("[.,]"))
    shown = listing(marked if len(marked) else spellings, 3)
    raise InputError(
        f"{purpose}, {values.name} must be numbers, and {shown} can be read in two ways. "
        "Save it with a decimal point and without marks between thousands."
    )


def is_mostly_numbers(values: pd.Series) -> bool:
    spellings = _plain(pl.Series(list(map(str, values.dropna().unique())), dtype=pl.String))
    return bool(spellings.str.replace(r"\s*\p{Sc}\s*", "").str.contains(_NUMBER).sum() > 0.5 * len(spellings))


def _cast(cells: pl.Series, kind: type[pl.DataType]) -> pl.Series | None:
    for part in (cells.head(_SEEN), cells):  # the start alone rules most columns out
        numbers = part.cast(kind, strict=False)
        if numbers.null_count() > part.null_count():
            return None
    return numbers


def _may_be_thousands(cells: pl.Series) -> bool:
    """Is the column like 95, 1.200, 12.345? Decimals would not all have three digits, or none."""
    if not all(
        part.str.contains(r"^-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$").all() for part in (cells.head(_SEEN), cells)
    ):
        return False
    is_marked = cells.str.contains(".", literal=True)
    return bool(is_marked.any() and not is_marked.all() and cells.str.contains(r"^-?\d{3}$|\.\d\d0$").any())


def _plain(cells: pl.Series) -> pl.Series:
    text = (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.to_lowercase()
        .str.replace_all("−", "-", literal=True)
    )
    return text.set(text.is_in(NO_NUMBER).fill_null(False), None)


def _parse(cells: pl.Series) -> pl.Series | None:
    if not _plain(cells.head(_SEEN)).str.contains(_NUMBER).all():
        return None
    text = _plain(cells)
    if text.null_count() == len(text):
        return None
    marks = _possible_marks(text)
    is_clear = len(marks) == 1 or not text.str.contains(",", literal=True).any()
    return _read(text, marks[0]) if marks and is_clear else None


def _possible_marks(text: pl.Series) -> list[str]:
    """Return the decimal marks under which every cell is a number."""
    return [
        mark for mark, group in _GROUP_MARKS.items() if text.str.contains(_number_pattern(mark, group)).all()
    ]


def _reads_in_two_ways(cells: pl.Series) -> bool:
    return (
        cells.dtype == pl.String
        and len(_possible_marks(_plain(cells.head(_SEEN)))) == 2  # the start alone rules most columns out
        and cells.str.contains(r"\d[.,]\d{3}").any()
        and len(_possible_marks(_plain(cells))) == 2
    )


def decimal_mark_of(rows: pl.DataFrame) -> str | None:
    """Return the decimal mark of the columns that show one plainly, if they agree."""
    shown = [_possible_marks(_plain(cells.cast(pl.String))) for cells in rows]
    marks = {possible[0] for possible in shown if len(possible) == 1}
    return marks.pop() if len(marks) == 1 else None


def with_missing(cells: pl.Series, values: Collection[str]) -> pl.Series:
    """Empty the cells that hold one of these values, in any letter case or spelling of a number."""
    text, given = (
        one.cast(pl.String).str.strip_chars().str.to_lowercase() for one in (cells, pl.Series([*values]))
    )
    numbers = given.cast(pl.Float64, strict=False).drop_nulls()
    is_missing = text.is_in(given.implode()) | text.cast(pl.Float64, strict=False).is_in(numbers.implode())
    return cells.set(is_missing.fill_null(False), None)


def _read(text: pl.Series, decimal_mark: str) -> pl.Series | None:
    text = text.str.replace_all(f"[{_GROUP_MARKS[decimal_mark]} ']", "").str.replace(",", ".", literal=True)
    bare = text.str.replace(r"\.0*$", "")
    if bare.str.contains(r"^[+-]?\d+$").all():
        return _cast(bare, pl.Int64)  # longer ones are codes, which floats would merge
    numbers = text.str.strip_suffix("%").cast(pl.Float64)
    return numbers / (1 + 99 * text.str.ends_with("%").cast(pl.Int64))


def as_names(cells: pl.Series) -> pd.Categorical:
    """Spellings that differ only in letter case or spaces are one name, written in the commonest way."""
    column, cells = cells.name, cells.cast(pl.String).alias("cell")
    name, key = pl.col("name"), pl.col("name").str.normalize("NFKC").str.to_lowercase()
    spellings = (
        cells.drop_nulls()
        .value_counts()
        .with_columns(name=pl.col("cell").str.normalize("NFC").str.strip_chars().str.replace_all(r"\s+", " "))
        .filter(~name.is_in(NO_VALUE))
        .with_columns(
            name=pl.when(key.is_in(["true", "false"])).then(name.str.to_titlecase()).otherwise(name)
        )
        .with_columns(pl.col("count").sum().over("name"), key=key)
        .sort("count", "name", descending=[True, False])
        .with_columns(usual=name.first().over("key"))
    )
    if merged := spellings.filter(name != pl.col("usual"))["name"].unique().sort().to_list():
        warn(
            f"In {column}, these differ from a commoner value only in case or width, and count as it: "
            f"{listing(merged)}."
        )
    codes = np.append(spellings["usual"].rank("dense").to_numpy().astype(np.int32) - 1, np.int32(-1))
    rows = cells.cast(pl.Enum(spellings["cell"]), strict=False).to_physical().cast(pl.Int32).fill_null(-1)
    return pd.Categorical.from_codes(codes[rows.to_numpy()], spellings["usual"].unique().sort().to_list())
