"""Reading users' files: text tables, workbooks and Parquet."""

from sapwood.tables.dataset import Dataset, load_dataset
from sapwood.tables.raw import ReadOptions, TableError
from sapwood.tables.table import Table, read_table

__all__ = ["Dataset", "ReadOptions", "Table", "TableError", "load_dataset", "read_table"]
