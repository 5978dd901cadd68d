"""What the readers of all formats share: their options, limits, error and result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

HEAD_ROWS = 200  # that the layout is worked out from
PART_CELLS = 500_000
# Each limit is checked before the work that it guards. Bytes are counted unpacked.
MOST_COLUMNS = 16_384
MOST_ROWS = 50_000_000
MOST_CELLS = 1_000_000_000
LONGEST_LINE = 1_000_000
MOST_TEXT_BYTES = 20_000_000_000
MOST_WORKBOOK_BYTES = 2_000_000_000


class TableError(ValueError):
    """A table cannot be used. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. Whatever is left as None is worked out from the file.

    Parameters
    ----------
    separator : str, optional
        The character between cells, or "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether a row names the columns.
    encoding : str, optional
        The encoding of a text file.
    sheet : str or int, optional
        The name of a workbook's sheet, or its position from 1.
    missing : tuple of str
        Further values that stand for a missing value.
    day_first : bool, optional
        Whether 01/02/2024 is in February, in a column whose other dates do not tell.
    """

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    day_first: bool | None = None

    def __post_init__(self) -> None:
        spelled_out = {"tab": "\t", "\\t": "\t", "space": " "}
        if self.separator is not None:
            separator = spelled_out.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
                raise TableError("--separator takes one character such as ';', 'tab' or 'space'.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise TableError("--decimal takes '.' or ','.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise TableError(f"--encoding {self.encoding} is not a known encoding.") from None


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class RawTable:
    """A file's cells under their names, indexed by the file's row numbers."""

    cells: pd.DataFrame
    names: list[str] | None
    description: str
    decimal: str | None = None
    separator: str | None = None
    plain_decimal: str | None = None  # the mark under which pandas may parse the numbers
    head: Sequence[list[str]] = ()  # a text file's first rows of data, as it spells them
    is_typed: bool = False  # Parquet: no row is padding, and a cell may be of any type
    untidy_names: Mapping[str, str] = field(default_factory=dict)  # as the file spells them
    has_bom: bool = False
    zones: Mapping[int, str] = field(default_factory=dict)  # of Parquet's times, by place


def header_clause(header: int | None, start: int) -> str:
    if header is None:
        return f", no header, data from row {start + 1}"
    return f", names in row {header + 1}" + f", units in row {start}" * (start > header + 1)


def require_at_most(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TableError(f"{path} is too large: the limit is {limit:,} {what}.")


def require_room(path: Path, n_rows: int, n_columns: int) -> None:
    """For a table that is to be held in memory."""
    require_at_most(path, n_columns, MOST_COLUMNS, "columns")
    require_at_most(path, n_rows, MOST_ROWS, "rows")
    require_at_most(path, n_rows * n_columns, MOST_CELLS, "cells")
