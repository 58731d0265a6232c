"""The one reader of tables: frames, and CSV, TSV, Parquet and xlsx as people and spreadsheets save them."""

from gnnfair.data_process.tables.opening import Source, open_table, table_source
from gnnfair.data_process.tables.table import Table

__all__ = ["Source", "Table", "open_table", "table_source"]
