"""Reading a table of any length a part at a time, with every row and cell as the file has it."""

import re
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.tables.cells import Spelling, decimal_mark
from sapwood.tables.formats import read_raw_parts
from sapwood.tables.options import DEFAULT_OPTIONS, ReadOptions, TableError
from sapwood.tables.parquet import plain_cells
from sapwood.tables.raw import HEAD_ROWS
from sapwood.tables.table import name_columns
from sapwood.tables.text import USUAL_GAPS

_PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?[0-9]+)?"


class Parts:
    """Iterate once for the cells, whose columns are numbered. `places` has each name's number.

    Unlike `read_table`, this keeps totals, remarks and rows of gaps: whoever adds a column to a
    table expects it to line up.
    """

    def __init__(self, path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> None:
        self.path = Path(path).expanduser()
        self._rest = read_raw_parts(self.path, options)
        first = next(self._rest, None)
        if first is None or first.cells.empty:
            raise TableError(f"{path} has no rows of data.")
        self.first = first
        self.places = name_columns(first.cells, first.names, [])
        self._spelling = Spelling.of(first.cells.head(HEAD_ROWS), options, first.decimal)
        self._n_filled = len(first.names or self.places)
        # What a column's first numbers show holds for the rest of it.
        self.units: dict[int, str] = {}
        self._marks: dict[int, str | None] = {}

    @cached_property
    def header(self) -> list[str]:
        """A name for every column, as the file spells it."""
        names = self.first.names
        known = dict(enumerate(names)) if names else {at: name for name, at in self.places.items()}
        return [known.get(place, "") for place in self.first.cells]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        cells, raw = self.first.cells, self.first
        while True:
            # A spreadsheet pads its foot with empty rows, so those wait for a filled one.
            filled = np.flatnonzero(cells.notna().any(axis=1) | raw.is_typed)
            end = filled[-1] + 1 if len(filled) else 0
            if end:
                yield cells.iloc[:end]
            if (following := next(self._rest, None)) is None:
                return
            raw = following
            cells = pd.concat([cells.iloc[end:], raw.cells]) if end < len(cells) else raw.cells

    def column(self, cells: pd.DataFrame, place: int) -> pd.Series:
        """A column to interpret. Between blanks, no cell of a short row has a known column."""
        column = cells[place].rename(self.header[place])
        if self.first.separator == " ":
            return column.where(cells.notna().sum(axis=1) == self._n_filled)
        return plain_cells(column) if self.first.is_typed else column

    def numbers(self, cells: pd.DataFrame, place: int) -> tuple[np.ndarray, np.ndarray]:
        """A column's numbers, with NaN where it has none, and which cells are stray words."""
        column, is_stray = self.column(cells, place), np.zeros(len(cells), dtype=bool)
        if not self.units.get(place):
            column = self._as_pandas_reads(column)
        unit = ""
        if column.dtype.kind not in "biuf":
            texts = (cell for cell in column.head(HEAD_ROWS) if isinstance(cell, str))
            self._marks[place] = mark = self._marks.get(place) or decimal_mark(texts)
            column, strays, unit = self._spelling.with_mark(mark).parse(
                column, as_numbers=True, unit=self.units.get(place)
            )
            is_stray = cells.index.isin(strays.index)
        values = self._spelling.finite(column)
        if not np.isnan(values).all():
            self.units.setdefault(place, unit)
        return values, is_stray

    def _as_pandas_reads(self, column: pd.Series) -> pd.Series:
        """Plain numbers at speed, as they come from the parser when a file is read whole."""
        if not (mark := self.first.plain_decimal):
            return column
        texts = column.mask(column.isin(USUAL_GAPS))
        if not texts.str.fullmatch(_PLAIN_NUMBER.format(re.escape(mark))).all():
            return column
        return texts.str.replace(mark, ".").astype("float64[pyarrow]")
