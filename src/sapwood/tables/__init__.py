"""Reading users' files: CSV, TSV, whitespace tables, xlsx and Parquet."""

from sapwood.tables.dataset import Dataset, load_dataset
from sapwood.tables.options import ReadOptions, TableError
from sapwood.tables.table import Table, read_table

__all__ = ["Dataset", "ReadOptions", "Table", "TableError", "load_dataset", "read_table"]
