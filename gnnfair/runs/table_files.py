"""Writing CSV files through polars, which is several times faster than pandas on long tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.errors import InputError
from gnnfair.runs.record import escaped_cell, unescaped_cell


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Text that looks like a formula gets a leading apostrophe."""
    with path.open("wb") as file:
        pl.DataFrame({str(escaped_cell(name)): _cells(column) for name, column in table.items()}).write_csv(
            file
        )


def read_written_ids(path: Path) -> pd.Series:
    """Return the id column as it was written: numbers only if they would be written the same way."""
    try:
        with path.open("rb") as file:
            texts = unescaped(pl.read_csv(file, columns=["id"], infer_schema=False)["id"])
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    numbers = texts.cast(pl.Int64, strict=False)
    return pd.Series((numbers if numbers.cast(pl.String).equals(texts) else texts).to_numpy())


def unescaped(cells: pl.Series) -> pl.Series:
    """Take off the apostrophes that writing put before text such as =1+1."""
    return _rewritten(cells, unescaped_cell) if cells.dtype == pl.String else cells


def _cells(column: pd.Series) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if pd.api.types.infer_dtype(column, skipna=False) == "string" and not column.hasnans:
        return _rewritten(pl.Series(list(map(str, column.tolist())), dtype=pl.String), escaped_cell)
    codes, values = pd.factorize(column)
    return _rewritten(pl.Series([*map(str, values.tolist()), None], dtype=pl.String), escaped_cell).gather(
        codes
    )


def _rewritten(texts: pl.Series, rewrite: Callable[[str], object]) -> pl.Series:
    """Text that starts with a letter or digit is never a formula, which spares most of it Python."""
    odd = texts.filter(texts.str.contains(r"^\W")).unique()
    return texts.replace(odd, list(map(rewrite, odd))) if len(odd) else texts
