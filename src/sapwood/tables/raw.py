"""What each format's reader gives: cells under their names, indexed by the file's row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

HEAD_ROWS = 200  # that the layout is worked out from
PART_CELLS = 500_000


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame
    names: list[str] | None
    description: str
    decimal: str | None = None
    separator: str | None = None
    plain_decimal: str | None = None  # the mark under which pandas may parse the numbers
    head: Sequence[list[str]] = ()  # a text file's first rows of data, as it spells them
    is_typed: bool = False  # Parquet: no row is padding, and a cell may be of any type


def header_clause(header: int | None, start: int) -> str:
    if header is None:
        return f", no header, data from row {start + 1}"
    return f", names in row {header + 1}" + f", units in row {start}" * (start > header + 1)
