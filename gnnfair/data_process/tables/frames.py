"""A data frame, whose columns are found and read as those of a file are."""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.data_process.tables.table import Result, Table


class Frame(Table):
    def __init__(self, frame: pd.DataFrame | pl.DataFrame, place: str = "the table") -> None:
        super().__init__(place, [str(name).strip() for name in frame.columns])
        self.frame = frame
        if len(frame):
            last = frame.row(-1) if isinstance(frame, pl.DataFrame) else frame.iloc[-1].dropna()
            self.require_no_totals([str(cell) for cell in last if cell is not None], self._occurrences)

    def _occurrences(self, word: str) -> int:
        return sum(
            int(self.cells(name).cast(pl.String).str.strip_chars().eq(word).sum()) for name in self.header
        )

    def scan(
        self, columns: Mapping[str, str], work: Callable[[pl.DataFrame], Result], whole: Collection[str] = ()
    ) -> Iterator[Result]:
        yield work(pl.DataFrame({name: self.cells(header) for name, header in columns.items()}))

    def values(self, header: str) -> pd.Series:
        """Return the column with its own type."""
        place = self.header.index(header)
        if isinstance(self.frame, pl.DataFrame):
            return pd.Series(self.frame.to_series(place).to_numpy())
        return self.frame.iloc[:, place].reset_index(drop=True)

    def cells(self, header: str) -> pl.Series:
        """Return what the column would be in a CSV file."""
        if isinstance(self.frame, pl.DataFrame):
            column = self.frame.to_series(self.header.index(header))
            if column.dtype.is_integer() or column.dtype == pl.String:  # NumPy would round ids beside a null
                return column if column.dtype == pl.Int64 else column.cast(pl.String)
        values = self.values(header)
        if values.dtype == np.int64:
            return pl.Series(header, values.to_numpy())
        codes, distinct = pd.factorize(values)
        return pl.Series(header, [*map(str, distinct.astype(str)), None], pl.String).gather(codes)
