"""The CSV files of `record.write_table`, written by polars, which is ten times faster on long tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.runs.record import _escaped, _unescaped


def write_large_table(table: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        pl.DataFrame({str(_escaped(name)): _cells(column) for name, column in table.items()}).write_csv(file)


def unescaped(cells: pl.Series) -> pl.Series:
    """Take off the apostrophes that writing put before text such as =1+1."""
    if cells.dtype != pl.String:
        return cells
    marked = cells.filter(cells.str.starts_with("'")).unique()
    return cells.replace(marked, [_unescaped(cell) for cell in marked]) if len(marked) else cells


def _cells(column: pd.Series) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    codes, values = pd.factorize(column)
    texts = pl.Series([*(str(_escaped(value)) for value in values.tolist()), None], dtype=pl.String)
    return texts.gather(codes)
