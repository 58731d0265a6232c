"""A data frame, whose columns are found as those of a file are."""

import numpy as np
import pandas as pd
import polars as pl

from gnnfair.data_process.tables.table import Table


class Frame(Table):
    def __init__(self, frame: pd.DataFrame | pl.DataFrame) -> None:
        self.frame, self.header, self.has_header = frame, [str(name) for name in frame.columns], True

    def __str__(self) -> str:
        return "the table"

    def values(self, header: str) -> pd.Series:
        place = self.header.index(header)
        if isinstance(self.frame, pl.DataFrame):
            return pd.Series(self.frame.to_series(place).to_numpy())
        return self.frame.iloc[:, place].reset_index(drop=True)

    def cells(self, header: str) -> pl.Series:
        """Return what the column would be in a CSV file."""
        values = self.values(header)
        if values.dtype == np.int64:
            return pl.Series(header, values.to_numpy())
        codes, distinct = pd.factorize(values)
        return pl.Series(header, [*map(str, distinct.astype(str)), None], pl.String).gather(codes)
