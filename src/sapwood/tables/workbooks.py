"""Reading xlsx."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from sapwood.models.labels import tidy
from sapwood.tables import limits
from sapwood.tables.cells import is_number
from sapwood.tables.layout import find_header
from sapwood.tables.names import find_name
from sapwood.tables.options import ReadOptions, TableError
from sapwood.tables.raw import HEAD_ROWS, RawTable, header_clause

_LONGEST_BLANK_RUN = 50
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')


def read_workbook(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    with ZipFile(path) as archive:
        n_bytes = sum(part.file_size for part in archive.infolist())
    limits.require_at_most(path, n_bytes, limits.MOST_WORKBOOK_BYTES, "bytes, unpacked")
    with (
        # openpyxl warns of styles and extensions, which do not touch the values.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        sheet = _choose({sheet.title: sheet for sheet in book.worksheets}, options.sheet)
        cells = _cells(path, sheet)
        head = [list(map(tidy, row)) for row in cells.reindex(range(1, HEAD_ROWS + 1)).to_numpy()]
        header, start = find_header(head, options)
        for column, first, last in _merged_runs(sheet):
            if start < first and column in cells and first in cells.index:
                rows = cells.loc[first:last].dropna(how="all").index  # a remark stays one row
                cells.loc[rows, column] = cells.loc[first, column]
    cells = cells.loc[start + 1 :].set_axis(range(cells.shape[1]), axis=1)
    names = None if header is None else head[header]
    yield RawTable(cells, names, f"sheet {sheet.title!r}{header_clause(header, start)}")


def _rows(sheet: Any) -> Iterator[tuple]:
    sheet.reset_dimensions()  # or one far cell would pad every row
    return sheet.iter_rows(values_only=True)


def _choose(sheets: dict[str, Any], wanted: str | int | None) -> Any:
    if wanted is not None:
        return sheets[find_name(wanted, list(sheets), "sheet", "--sheet")]
    heads = {
        name: [row for row in islice(_rows(sheet), HEAD_ROWS) if any(map(tidy, row))]
        for name, sheet in sheets.items()
    }
    tables = [
        name
        for name, head in heads.items()
        if sum(any(is_number(tidy(cell)) for cell in row) for row in head) > 2
    ]
    if len(tables) > 1:
        raise TableError(f"Several sheets hold numbers: {', '.join(tables)}. Name the --sheet.")
    return sheets[tables[0] if tables else max(heads, key=lambda name: len(heads[name]))]


def _cells(path: Path, sheet: Any) -> pd.DataFrame:
    """Under the sheet's numbers for its rows and columns."""
    filled = {
        number: cells
        for number, row in enumerate(_rows(sheet), 1)
        if (cells := {column: cell for column, cell in enumerate(row, 1) if cell not in (None, "")})
    }
    rows, columns = _with_short_blanks(filled), _with_short_blanks(set().union(*filled.values()))
    limits.require_room(path, len(rows), len(columns))
    grid = np.full((len(rows), len(columns)), np.nan, dtype=object)
    for number, cells in filled.items():
        grid[rows[number], [columns[column] for column in cells]] = list(cells.values())
    return pd.DataFrame(grid, list(rows), list(columns), dtype=object)


def _with_short_blanks(filled: Collection[int]) -> dict[int, int]:
    """A position for each row or column to keep. The way out to a stray cell is not kept."""
    kept = [0]
    for number in sorted(filled):
        is_near = number - kept[-1] <= _LONGEST_BLANK_RUN + 1
        kept += range(kept[-1] + 1 if is_near else number, number + 1)
    return {number: position for position, number in enumerate(kept[1:])}


def _merged_runs(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """The column, first row and last row of each merged cell."""
    from openpyxl.utils import column_index_from_string  # type: ignore[import-untyped]

    with sheet._get_source() as xml:  # openpyxl lists them only for a sheet that it holds whole
        merged = _MERGED.findall(xml.read())
    for letters, first, last in merged:
        if first != last:
            yield column_index_from_string(letters.decode()), int(first), int(last)
