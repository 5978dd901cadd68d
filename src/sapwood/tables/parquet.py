"""Reading Parquet."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sapwood.models.labels import tidy
from sapwood.tables import limits, raw
from sapwood.tables.options import ReadOptions
from sapwood.tables.raw import RawTable


def read_parquet(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        limits.require_room(path, n_rows * whole, len(schema))
        # A named index is a column. pandas stores an evenly spaced one as its start and step.
        levels = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [level for level in levels if isinstance(level, dict) and level["name"]]
        stored = sorted(schema.names, key=lambda name: name not in levels)
        stored = [name for name in stored if not re.fullmatch(r"__index_level_\d+__", name)]
        places = [at for name in dict.fromkeys(stored) for at in schema.get_all_field_indices(name)]
        names = [tidy(level["name"]) for level in ranges] + [
            tidy(schema.names[at]) for at in places
        ]
        # Each column of each part has a cost of its own, so a wide table gets larger parts.
        n_cells = raw.PART_CELLS * min(1 + len(schema) // 25, 20)
        done, batch_size = 0, n_cells // len(schema) + 1
        for part in [file.read()] if whole else file.iter_batches(batch_size):
            rows = pd.RangeIndex(done, done := done + len(part))
            columns = [pd.Series(level["start"] + level["step"] * rows) for level in ranges]
            columns += [_from_arrow(part[at]) for at in places]
            cells = pd.DataFrame(
                dict(enumerate(map(plain_cells, columns) if whole else columns)), copy=False
            )
            yield RawTable(cells.set_axis(rows + 1), names, "Parquet", ".", is_typed=True)


def _from_arrow(array: Any) -> pd.Series:
    kind = array.type.value_type if hasattr(array.type, "index_type") else array.type  # categories
    return pd.Series(array.cast(kind), dtype=pd.ArrowDtype(kind))


def plain_cells(column: pd.Series) -> pd.Series:
    """A Parquet column as truth values, floats, or else text: labels, decimals, dates, lists."""
    if column.dtype.kind in "biuf":
        return column.astype("boolean" if column.dtype.kind == "b" else float)
    if column.dtype.kind in "UM":
        return column.astype("string[pyarrow]")
    return column.astype(object).map(str).where(column.notna())
