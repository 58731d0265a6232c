"""The columns that strata and subgroups are made of, with numbers put in bins."""

from collections.abc import Hashable
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.fairness.columns import MISSING, Column, as_column, as_series, columns_of, compact, plain
from gnnfair.fairness.inputs import require_whole

MAX_UNBINNED = 20
DEFAULT_BINS = 10
_ROWS_A_BIN = 20
_TO = " to "


class Bins(Column):
    """The levels name ranges of numbers, in rising order."""


def as_factors(table: Any, what: str, bins: int | None) -> dict[Hashable, Column]:
    """Cut each numeric column of more than `bins` values into that many; 0 cuts none.

    By default a column of up to 20 values stays as it is, and one of more gets 10 bins.
    """
    if bins is not None:
        require_whole("bins", bins, 2 * bool(bins))
    return {name: as_factor(values, str(name), bins) for name, values in columns_of(table, what).items()}


def as_factor(values: Any, what: str, bins: int | None) -> Column:
    series = _unboxed(as_series(values, what))
    if bins == 0 or series.dtype.kind not in "iufM":
        return as_column(series, what)
    known = series.dropna()
    if (
        series.dtype.kind in "iu"
        and len(known)
        and int(known.max()) - int(known.min()) < (bins or MAX_UNBINNED)
    ):
        return as_column(series, what)
    distinct, sizes = np.unique(np.asarray(known), return_counts=True)
    if len(distinct) <= (bins or MAX_UNBINNED):
        return as_column(series, what)
    starts = _bin_starts(sizes, bins or DEFAULT_BINS)
    codes = np.full(len(series), MISSING, np.int32)
    codes[series.notna().to_numpy()] = np.searchsorted(distinct[starts[1:]], np.asarray(known), "right")
    ends = np.append(starts[1:], len(distinct)) - 1
    levels = _ranges(pd.Index(distinct[starts]).tolist(), pd.Index(distinct[ends]).tolist())
    return Bins(compact(codes, missing=True)[0], levels)


def fine_bins(n_rows: int, most: int) -> int:
    """Return as many bins as leave each enough rows to tell whether a column gives another away."""
    return int(np.clip(n_rows // _ROWS_A_BIN, 2, most))


def is_range(name: object) -> bool:
    return _TO in str(name)


def merged_bins(kept: list[str], every: list[str]) -> list[str]:
    """Name each run of neighbouring bins as one range."""
    runs = (list(run) for is_kept, run in groupby(every, set(kept).__contains__) if is_kept)
    return [run[0] if len(run) == 1 else run[0].split(_TO)[0] + _TO + run[-1].split(_TO)[-1] for run in runs]


def _unboxed(series: pd.Series) -> pd.Series:
    is_boxed = series.dtype == object and not isinstance(series.iloc[0], str)
    return series.infer_objects().convert_dtypes() if is_boxed else series


def _bin_starts(sizes: NDArray, bins: int) -> NDArray:
    """Give each bin an equal part of the rows still left, so that one common value uses up only one bin."""
    cumulative, starts = np.append(0, sizes.cumsum()), [0]
    for left in range(bins, 1, -1):
        done = cumulative[starts[-1]]
        target = done + (cumulative[-1] - done) / left
        end = int(np.searchsorted(cumulative, np.ceil(target).astype(cumulative.dtype)))
        end -= target - cumulative[end - 1] < cumulative[end] - target
        end = min(max(end, starts[-1] + 1), len(sizes) - 1)
        if end > starts[-1]:
            starts.append(end)
    return np.array(starts)


def _ranges(lows: list[Any], highs: list[Any]) -> list[Any]:
    """Name each bin by its least and greatest value, with as few digits as tell them all apart."""
    ends = {*lows, *highs}
    for digits in range(4, 18):
        text = {
            end: f"{end:.{digits}g}" if isinstance(plain(end), float) else str(plain(end)) for end in ends
        }
        if len(set(text.values())) == len(ends):
            break
    return [text[a] if a == b else text[a] + _TO + text[b] for a, b in zip(lows, highs, strict=True)]
