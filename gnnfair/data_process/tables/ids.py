"""Ids of any kind, and the rows that other tables' cells refer to."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.tables.values import EXACT_FLOATS, NO_VALUE, as_names, as_values
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.names import FLOAT_ENDING

UNKNOWN, MISSING = -1, -2
_SPREADSHEET_FLOAT = r"^\d[.,]\d{1,14}[eE]\+(1[1-9]|[2-9]\d)$"
_UNTIDY = r"[\s.,]"  # an id without these has no space to strip, and is no float
_SLOTS_AN_ID = 16
_ALIKE_BY_CHANCE = 0.01


def as_ids(cells: pl.Series, place: object) -> pl.Series:
    """Return Int64 if that keeps every id as it is written (007 is not 7), and text otherwise."""
    if cells.dtype == pl.Int64:
        return cells
    if cells.dtype == pl.String:
        numbers = cells.cast(pl.Int64, strict=False)
        if numbers.null_count() == cells.null_count() and not cells.str.contains(r"^(\+|-?0.|-0)").any():
            return numbers
    text = _as_text(cells, place)
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text.replace("NA", None)) else text


def as_categories(cells: pl.Series, place: object) -> pd.Series:
    """Return values that only name things, so that 1.1 is not 1.10."""
    codes = as_ids(cells, place)
    return as_values(codes) if codes.dtype == pl.Int64 else pd.Series(as_names(codes), name=cells.name)


def _as_text(cells: pl.Series, place: object) -> pl.Series:
    if cells.dtype == pl.String and not cells.str.contains(_UNTIDY).any():
        return _without_blanks(cells)
    if cells.dtype.is_float():
        rounded = cells.filter(
            cells.abs() >= (EXACT_FLOATS if cells.dtype == pl.Float64 else 2**24)
        ).drop_nans()
    text = cells.cast(pl.String).str.strip_chars()
    if cells.dtype.is_decimal():
        text = text.str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")
    if not cells.dtype.is_float():
        rounded = text.filter(text.str.contains(_SPREADSHEET_FLOAT))
    require(
        rounded.is_empty(),
        f"{place} has ids saved as rounded numbers, such as {listing(rounded, 1)}. Save them as text.",
    )
    return _without_blanks(text.str.replace(FLOAT_ENDING, "$1"))


def _without_blanks(text: pl.Series) -> pl.Series:
    return text.set(text.is_in(NO_VALUE).fill_null(False), None)


class Ids:
    """The distinct ids of a table, in the order of its rows."""

    def __init__(self, ids: pl.Series, place: object) -> None:
        self.ids, self.place, self.are_numbers = ids, place, ids.dtype == pl.Int64
        self._lock = threading.Lock()

    @classmethod
    def checked(cls, ids: pl.Series, kind: str, place: object) -> "Ids":
        require(not ids.has_nulls(), f"In {place}, the {kind} id is empty in {ids.null_count():,} rows.")
        if ids.n_unique() < len(ids):
            repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
            raise InputError(
                f"{kind.title()} ids repeat in {place}: {listing(repeated)}. Each may have one row."
            )
        return cls(ids, place)

    def take(self, rows: NDArray | pl.Series) -> "Ids":
        return Ids(self.ids.gather(rows), self.place)

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.ids.to_numpy(), dtype=np.int64 if self.are_numbers else object)

    @cached_property
    def _lookup(self) -> Any:
        """An Enum for text, an array by id for numbers that are close together, or else a hash table."""
        if not self.are_numbers:
            return pl.Enum(self.ids)
        if not (len(self) and self.index.min() >= 0 and self.index.max() < _SLOTS_AN_ID * len(self)):
            self.index.get_indexer(np.zeros(1, np.int64))  # builds it, before threads share it
            return self.index
        slots = np.full(self.index.max() + 2, UNKNOWN, np.int32)
        slots[self.index] = np.arange(len(self))
        return slots

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, cells: pl.Series, place: object) -> NDArray[np.int32]:
        """Return the row of each cell's id, UNKNOWN or MISSING."""
        with self._lock:
            lookup = self._lookup
        if self.are_numbers and cells.dtype == pl.Int64 and not cells.has_nulls():
            return _rows_of_numbers(lookup, cells.to_numpy())
        if self.are_numbers:
            found, is_missing = _as_numbers(cells, place)
            rows = _rows_of_numbers(lookup, found.fill_null(0).to_numpy())
            if found.has_nulls():
                rows[found.is_null().to_numpy()] = UNKNOWN
        else:
            found = cells.cast(pl.String).cast(lookup, strict=False)
            is_missing = cells.is_null()
            if found.null_count() > cells.null_count():
                text = _as_text(cells, place)
                found, is_missing = text.cast(lookup, strict=False), text.is_null()
            rows = found.to_physical().cast(pl.Int32).fill_null(UNKNOWN).to_numpy(writable=True)
        if is_missing.any():
            rows[is_missing.to_numpy()] = MISSING
        return rows

    def check_spelling(self, unknown: pl.Series, place: object) -> None:
        """Refuse ids that are unknown only for their spelling, such as u7 for U7, or 7 for 007."""
        if self.are_numbers and unknown.dtype == pl.String:
            unknown = unknown.filter(unknown.cast(pl.Int64, strict=False).is_null())
        if unknown.is_empty() or unknown.dtype != pl.String:
            return
        known = _unspelled(self.ids)
        keys = _unspelled(unknown)
        respelled = unknown.filter(keys.is_in(known.filter(known.is_in(keys.implode())).implode()))
        if len(respelled) and known.n_unique() == len(known):  # or else the spelling tells ids apart
            meant = self.ids.filter(known == _unspelled(respelled.head(1))[0])[0]
            found = f"{place} has the id {respelled[0]!r} where {self.place} has {meant!r}."
            # Among many strangers' ids, a few look alike by chance.
            require(len(respelled) < _ALIKE_BY_CHANCE * len(unknown), f"{found} Spell the ids alike in both.")
            warn(f"{found} They count as different ids.")


def _unspelled(ids: pl.Series) -> pl.Series:
    """Drop letter case, spaces, marks between thousands and leading zeros."""
    text = ids.cast(pl.String)
    if not text.str.contains(r"[^a-z0-9_-]|(^|\D)0\d").any():
        return text
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s,']", "")
    return text.str.replace_all(r"\.(\d{3})\b", "$1").str.replace_all(r"(^|\D)0+(\d)", "$1$2")


def _rows_of_numbers(lookup: pd.Index | NDArray, numbers: NDArray) -> NDArray[np.int32]:
    if isinstance(lookup, pd.Index):
        return lookup.get_indexer(numbers).astype(np.int32)
    # As unsigned numbers the negative ones are too large, and so get the last slot.
    return lookup[np.minimum(numbers.view(np.uint64), len(lookup) - 1).view(np.int64)]


def _as_numbers(cells: pl.Series, place: object) -> tuple[pl.Series, pl.Series]:
    """Return the whole numbers, however they are written, and which cells are empty."""
    numbers = cells.clear(len(cells)).cast(pl.Int64)
    if cells.dtype == pl.String or cells.dtype.is_integer():
        numbers = cells.cast(pl.Int64, strict=False)
    is_missing = cells.is_null()
    if numbers.null_count() > cells.null_count():
        odd = numbers.is_null().arg_true()
        text = _as_text(cells.gather(odd), place).str.normalize("NFKC")
        floats = text.cast(pl.Float64, strict=False)
        exact = floats.set(
            ((floats != floats.round()) | (floats.abs() >= EXACT_FLOATS)).fill_null(False), None
        )
        numbers.scatter(odd, text.cast(pl.Int64, strict=False).fill_null(exact.cast(pl.Int64, strict=False)))
        is_missing.scatter(odd, text.is_null())
    return numbers, is_missing
