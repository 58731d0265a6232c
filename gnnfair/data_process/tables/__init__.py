"""The one reader of tables: CSV, TSV, Parquet and xlsx, as people and spreadsheets save them."""

from gnnfair.data_process.tables.opening import open_table, read_columns
from gnnfair.data_process.tables.table import Table

__all__ = ["Table", "open_table", "read_columns"]
