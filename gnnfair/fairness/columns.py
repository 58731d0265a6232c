"""A column of any container as small integer codes."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import InputError, listing, require
from gnnfair.names import find_name

MISSING = -1
_DENSE_RANGE = 1 << 16


@dataclass(frozen=True, eq=False)
class Column:
    codes: NDArray
    """Of the narrowest signed type, so widen them before any arithmetic."""
    levels: list[Any]
    """The values that the codes stand for."""

    def renumbered(self, new_codes: Any, levels: list[Any]) -> "Column":
        if np.array_equal(new_codes, np.arange(len(new_codes))) and len(levels) == len(self.levels):
            return Column(self.codes, levels)
        return Column(np.append(new_codes, MISSING).astype(_narrow(len(levels))).take(self.codes), levels)

    def subset(self, rows: NDArray | slice) -> "Column":
        """Keep these rows, and the levels that occur in them."""
        if isinstance(rows, slice):
            return Column(self.codes[rows], self.levels)
        codes, seen = compact(self.codes[rows], missing=True)
        return Column(codes, [self.levels[code] for code in seen])

    def rows_by_level(self) -> list[NDArray]:
        """Return the row numbers of each level. No value may be missing."""
        ends = np.bincount(self.codes, minlength=len(self.levels)).cumsum()
        return np.split(np.argsort(self.codes, kind="stable"), ends[:-1])


def _from_tensor(values: Any) -> Any:
    """NumPy cannot read a torch tensor that needs a gradient, lies on a GPU or holds bfloat16."""
    if not hasattr(type(values), "detach"):
        return values
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


def as_series(values: Any, what: str) -> pd.Series:
    values = _from_tensor(values)
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, list | tuple):
        if values and isinstance(values[0], list | np.ndarray):
            require(all(np.shape(row) == (1,) for row in values), f"{what} must be one column.")
            values = [row[0] for row in values]
        values = np.fromiter(values, object, len(values))
    elif not isinstance(values, pd.Index | pd.api.extensions.ExtensionArray | np.ma.MaskedArray):
        values = np.asarray(values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    require(values.ndim == 1, f"{what} must be one column.")
    if values.dtype.kind == "U" and type(values) is np.ndarray:
        values = _as_categories(np.ascontiguousarray(values))
    return pd.Series(values, dtype=object if values.dtype == object else None, copy=False)


def _as_categories(texts: NDArray) -> Any:
    """Hash NumPy's fixed-width text where it lies, since making a string of each row is ten times slower."""
    letters = texts.view(np.uint32).reshape(len(texts), texts.itemsize // 4)
    multipliers = np.random.default_rng(0).integers(1 << 63, size=letters.shape[1], dtype=np.uint64) | 1
    codes, distinct = pd.factorize(np.einsum("ij,j->i", letters, multipliers))
    examples = example_rows(codes, len(distinct))
    is_exact = np.array_equal(letters[examples].take(codes, axis=0), letters)
    return pd.Categorical.from_codes(codes, texts[examples]) if is_exact else texts


def columns_of(table: Any, what: str) -> dict[Hashable, Any]:
    """Return the named columns of a frame, a dict, a matrix or one column."""
    table = _from_tensor(table)
    if hasattr(table, "columns"):
        require(len(set(table.columns)) == len(table.columns), f"{what} has two columns of one name.")
        table = {name: table[name] for name in table.columns}
    elif getattr(table, "ndim", 1) == 2 or (isinstance(table, list) and table and type(table[0]) is list):
        table = dict(pd.DataFrame(table).items())
    elif not isinstance(table, Mapping):
        table = {getattr(table, "name", None) or what: table}
    require(table, f"{what} has no column.")
    return dict(table)


def as_column(values: Any, what: str) -> Column:
    """Sort the levels by value, whatever the container. Blank text is missing, as None and NaN are.

    So is the text "nan", which is what NumPy makes of a NaN among text.
    """
    series = as_series(values, what)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iub":
        codes, seen = compact(series.to_numpy())
        return Column(codes, seen.astype(series.dtype).tolist())
    try:
        codes, found = _factorize(series)
    except TypeError as error:
        raise InputError(f"{what} must hold numbers or text: {error}.") from error
    found = [plain(level) for level in found.tolist()]
    levels = ordered(
        level for level in found if not (isinstance(level, str) and level.strip() in ("", "nan"))
    )
    position = {level: code for code, level in enumerate(levels)}
    return Column(codes, found).renumbered([position.get(level, MISSING) for level in found], levels)


def _factorize(series: pd.Series) -> tuple[NDArray, Any]:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, seen = compact(series.array.codes, missing=True)
        return codes, series.cat.categories[seen]
    if series.dtype == np.float64 and len(series) and 0 <= series.iloc[0] <= 1:
        numbers = series.to_numpy()
        if ((is_one := numbers == 1) | (numbers == 0)).all():
            return compact(is_one)
    if series.dtype == object or getattr(series.dtype, "storage", None) == "python":
        # A text column mostly repeats a few objects, and their addresses hash several times faster.
        objects = np.ascontiguousarray(series.array)
        addresses = np.frombuffer(objects.tobytes(), np.intp)
        if len(pd.unique(addresses[:_DENSE_RANGE])) < len(addresses[:_DENSE_RANGE]) / 4:
            codes, distinct = pd.factorize(addresses)
            merged, found = pd.factorize(objects[example_rows(codes, len(distinct))])
            return merged.astype(_narrow(len(found))).take(codes), found
        series = pd.Series(objects, dtype=object, copy=False)
    codes, found = pd.factorize(series)
    return codes.astype(_narrow(len(found))), found


def compact(numbers: NDArray, *, missing: bool = False) -> tuple[NDArray, NDArray]:
    """Return each whole number's rank among the distinct ones, and those. With `missing`, -1 stays."""
    if numbers.dtype == bool:
        numbers = numbers.view(np.int8)
    low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, -1)
    if high - low >= max(_DENSE_RANGE, len(numbers)):
        codes, seen = pd.factorize(numbers, sort=True)
    else:
        codes = np.subtract(numbers, numbers.dtype.type(low), dtype=_narrow(high - low + 1), casting="unsafe")
        occurs = np.full(high - low + 1, high - low < 2)
        if high - low >= 2:
            occurs[codes] = True
        seen = np.flatnonzero(occurs).astype(numbers.dtype) + low
        if not occurs.all():
            codes = (occurs.cumsum() - 1).astype(_narrow(len(seen))).take(codes)
    codes = codes.astype(_narrow(len(seen)), copy=False)
    return (codes - 1, seen[1:]) if missing and low == MISSING else (codes, seen)


def combinations(columns: Iterable[Column]) -> tuple[NDArray, NDArray]:
    """Number the combinations of values that occur, in sorted order, and give a row of each."""
    keys, bound = np.zeros((), np.int64), 1
    for column in columns:
        if bound * len(column.levels) >= 1 << 62:
            codes, seen = compact(keys)
            keys, bound = codes.astype(np.int64), len(seen)
        bound *= len(column.levels)
        keys = np.multiply(keys, len(column.levels), dtype=_narrow(bound)) + column.codes
    codes, seen = compact(keys)
    return codes, example_rows(codes, len(seen))


def intersection(columns: list[Column]) -> Column:
    """Cross columns without missing values. The levels are tuples, unless there is only one column."""
    if len(columns) == 1:
        return columns[0]
    codes, rows = combinations(columns)
    parts = ([column.levels[code] for code in column.codes[rows].tolist()] for column in columns)
    return Column(codes, list(zip(*parts, strict=True)))


def example_rows(codes: NDArray, n_levels: int) -> NDArray:
    """Return a row for each code. The first rows usually hold them all."""
    rows = np.full(n_levels, -1)
    for part in (codes[:_DENSE_RANGE], codes):
        if (rows < 0).any():
            rows[part] = np.arange(len(part))
    return rows


def ordered(levels: Iterable[Any]) -> list[Any]:
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=str)


def plain(value: Any) -> Any:
    """Undo NumPy's scalars, and the floats that a missing value makes of whole numbers."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def name_of(level: Any) -> str:
    return " & ".join(map(str, level)) if isinstance(level, tuple) else str(level)


def strict(content: Any) -> Any:
    """Turn undefined numbers into None, which strict JSON can hold."""
    if isinstance(content, dict):
        return {key: strict(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(strict, content))
    return (
        None if content is pd.NA or (isinstance(content, float) and not math.isfinite(content)) else content
    )


def json_name(level: Any) -> Any:
    is_plain = (
        level is None or isinstance(level, int | str) or (type(level) is float and math.isfinite(level))
    )
    return level if is_plain else name_of(level)


def position_of(wanted: Any, levels: list[Any], what: str) -> int:
    """Find a level by its value, or by its name as someone would type it."""
    if wanted in levels:
        return levels.index(wanted)
    names = [name_of(level) for level in levels]
    found = find_name(name_of(wanted), names)
    if found is None:
        raise InputError(f"There is no {what} {wanted!r}. Choose from: {listing(names)}.")
    return names.index(found)


def _narrow(n_levels: int) -> np.dtype:
    return np.min_scalar_type(-n_levels - 1)
