"""The CSV files that gnnfair writes. Text that a spreadsheet would evaluate gets a leading apostrophe."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnnfair.errors import InputError
from gnnfair.forks import require_polars

if TYPE_CHECKING:
    import polars as pl  # slow to import, and reading a run needs none of it

# What a spreadsheet would evaluate. Numbers and single words, such as -25 and @name, are harmless.
# Apostrophes before it are part of the match, so that adding one can always be undone.
_FORMULA = re.compile(r"'*\s*(=|[+\-@](?![\w.]*\Z))")
# Before 3.1, pandas' default parser may change a number's last digit.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0")) else {}


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write through polars, which is several times faster than pandas on long tables."""
    import polars as pl

    require_polars()
    columns = {str(escaped_cell(name)): _cells(column) for name, column in table.items()}
    with path.open("wb") as file:
        pl.DataFrame(columns).write_csv(file)


def read_written(path: Path, as_text: Collection[str] = (), **options: Any) -> pd.DataFrame:
    """Undo `write_table`. The reader of users' files would merge spellings, and not keep 007 as text."""
    options["dtype"] = {escaped_cell(name): str for name in as_text}
    try:
        table = pd.read_csv(
            path, keep_default_na=False, na_values=[""], low_memory=False, **_EXACT, **options
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if name != "id":
            table[name] = table[name].astype("category").map(unescaped_cell, na_action="ignore")
        elif "'" in "".join(table[name].dropna().tolist()):  # ids are too many to be categories
            table[name] = table[name].map(unescaped_cell)
    return table.rename(columns=unescaped_cell)


def escaped_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescaped_cell(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell) else cell


def unescaped(cells: "pl.Series") -> "pl.Series":
    """Take off the apostrophes that writing put before text such as =1+1."""
    return _rewritten(cells, unescaped_cell) if str(cells.dtype) == "String" else cells


def _cells(column: pd.Series) -> "pl.Series":
    import polars as pl

    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if pd.api.types.infer_dtype(column, skipna=False) == "string" and not column.hasnans:
        return _rewritten(pl.Series(list(map(str, column.tolist())), dtype=pl.String), escaped_cell)
    codes, values = pd.factorize(column)
    texts = pl.Series([*map(str, values.tolist()), None], dtype=pl.String)
    return _rewritten(texts, escaped_cell).gather(codes)


def _rewritten(texts: "pl.Series", rewrite: Callable[[str], object]) -> "pl.Series":
    """Text that starts with a letter or digit is never a formula, which spares most of it Python."""
    odd = texts.filter(texts.str.contains(r"^\W")).unique()
    return texts.replace(odd, list(map(rewrite, odd))) if len(odd) else texts
