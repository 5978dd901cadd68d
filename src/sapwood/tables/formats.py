"""Reading each kind of file, with its library's errors put in plain words."""

import csv
import datetime
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from sapwood.data.labels import tidy
from sapwood.tables import raw
from sapwood.tables.cells import is_number
from sapwood.tables.layout import find_header
from sapwood.tables.names import find_name
from sapwood.tables.raw import HEAD_ROWS, RawTable, ReadOptions, TableError, header_clause
from sapwood.tables.text import COMPRESSED, open_quote, ragged_row, read_text

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREADABLE = (".numbers", ".tar", ".tgz", ".7z", ".rar")
_LONGEST_BLANK_RUN = 50
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def read_raw(path: Path, options: ReadOptions) -> RawTable:
    """The whole table, with the numbers that pandas can parse already parsed."""
    with _explained(path):
        (table,) = _reader(path)(path, options, whole=True)
    return table


def read_raw_parts(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Parts of a bounded size, with the cells as they are. A workbook is read in one go."""
    with _explained(path):
        yield from _reader(path)(path, options, whole=False)


def _reader(path: Path) -> Callable[..., Iterator[RawTable]]:
    if path.exists() and not (path.is_file() or path.is_dir()):  # it would be read more than once
        raise TableError(f"{path} is a pipe or a device. Save the table as a file first.")
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSED else ""
    if inner in (*PARQUET, *WORKBOOKS, *UNREADABLE) or suffix in UNREADABLE:
        raise TableError(f"{inner}{suffix} files cannot be read. Save the table as xlsx or CSV.")
    if suffix in WORKBOOKS:
        return _read_workbook
    return _read_parquet if suffix in PARQUET else read_text


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise TableError(
            f"{path} is not text in the expected encoding. Name its --encoding."
        ) from error
    except (BadZipFile, EOFError, LZMAError, zlib.error, RuntimeError) as error:
        raise TableError(f"Cannot read {path}: {error}.") from error
    except (ValueError, KeyError, SyntaxError, csv.Error) as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise ragged_row(*map(int, ragged.groups())) from error
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise open_quote(int(unclosed[1]) + 1) from error
        raise TableError(f"Cannot read {path}: {error}") from error


def _read_parquet(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    import pyarrow.parquet as pq

    pa.array(pd.array([], "period[M]"))  # Until it has seen one, Arrow reads periods as integers.
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        raw.require_room(path, n_rows * whole, len(schema))
        # A named index is a column. pandas stores an evenly spaced one as its start and step.
        levels = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [level for level in levels if isinstance(level, dict) and level["name"]]
        stored = sorted(schema.names, key=lambda name: name not in levels)
        stored = [name for name in stored if not re.fullmatch(r"__index_level_\d+__", name)]
        places = [at for name in dict.fromkeys(stored) for at in schema.get_all_field_indices(name)]
        names = [tidy(level["name"]) for level in ranges] + [
            tidy(schema.names[at]) for at in places
        ]
        kinds = enumerate((schema.field(at).type for at in places), len(ranges))
        zones = {place: kind.tz for place, kind in kinds if getattr(kind, "tz", None)}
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
            cells, untidy = cells.set_axis(rows + 1), {tidy(name): name for name in stored}
            yield RawTable(
                cells, names, "Parquet", ".", is_typed=True, untidy_names=untidy, zones=zones
            )


def _from_arrow(array: Any) -> pd.Series:
    if isinstance(array.type, pa.BaseExtensionType):  # The stored numbers are not what it means.
        return array.to_pandas()
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    kind = _WITHOUT_VIEWS.get(kind, kind)
    return pd.Series(array.cast(kind), dtype=pd.ArrowDtype(kind))


def plain_cells(column: pd.Series) -> pd.Series:
    """A Parquet column as truth values, floats, or else text: labels, decimals, dates, lists."""
    if column.dtype.kind in "biuf":
        return column.astype("boolean" if column.dtype.kind == "b" else float)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":  # pandas writes dates one by one, and most of them repeat
        codes, dates = pd.factorize(column)
        texts = dates.astype("string[pyarrow]").array.take(codes, allow_fill=True)
        return pd.Series(texts, column.index, name=column.name)
    if column.dtype.kind == "U":
        return column.astype("string[pyarrow]")
    return pd.Series(list(map(str, column)), column.index, object, column.name).where(
        column.notna()
    )


def _read_workbook(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            n_bytes = sum(part.file_size for part in archive.infolist())
        raw.require_at_most(path, n_bytes, raw.MOST_WORKBOOK_BYTES, "bytes, unpacked")
    try:
        # From an open file, calamine knows the format by the content, whatever the name says.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            has_merges = path.suffix.lower() != ".ods"  # calamine does not list them there
            sheet = book.get_sheet_by_name(_choose(book, options), load_merged_cells=has_merges)
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise TableError(
                f"{path} is too large: the limit is 100,000,000 cells from a sheet's first filled "
                "cell to its last. Delete any stray cell far from the table."
            ) from error
        raise TableError(
            f"Cannot read {path}: it is damaged, has a password, or is no workbook."
        ) from error
    cells = _cells(path, sheet)
    top = cells.reindex(range(1, HEAD_ROWS + 1)).to_numpy()
    head = [list(map(tidy, row)) for row in top]
    header, start = find_header(head, options)
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if start <= first < last and column in cells and first + 1 in cells.index:
            rows = cells.loc[first + 1 : last + 1].dropna(how="all").index  # a remark stays one row
            cells.loc[rows, column] = cells.loc[first + 1, column]
    cells = cells.loc[start + 1 :].set_axis(range(cells.shape[1]), axis=1)
    yield RawTable(
        cells.apply(_as_numbers) if whole else cells,
        None if header is None else head[header],
        f"sheet {sheet.name!r}{header_clause(header, start)}",
        untidy_names={tidy(cell): cell for cell in top[header or 0] if isinstance(cell, str)},
    )


def _as_numbers(column: pd.Series) -> pd.Series:
    """A column with nothing but numbers need not be parsed a cell at a time."""
    return column.astype(float) if {*map(type, column)} <= {int, float} else column


def _choose(book: CalamineWorkbook, options: ReadOptions) -> str:
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is not None:
        return find_name(options.sheet, names, "sheet", "--sheet")
    if len(names) == 1:
        return names[0]
    heads = {}
    for name in names:
        rows = _filled_rows(book.get_sheet_by_name(name, load_merged_cells=False))
        heads[name] = [cells.values() for _, cells in islice(rows, HEAD_ROWS)]
    tables = [
        name
        for name, head in heads.items()
        if sum(any(is_number(tidy(cell)) for cell in row) for row in head) > 2
    ]
    if len(tables) > 1:
        raise TableError(f"Several sheets hold numbers: {', '.join(tables)}. Name the --sheet.")
    return tables[0] if tables else max(heads, key=lambda name: len(heads[name]))


def _filled_rows(sheet: CalamineSheet) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each row's number from 1, and its cells by column from 0."""
    if sheet.start is None:
        return
    # calamine gives the empty rows above the first cell, but not the empty columns before it.
    rows: Iterator[list] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows, 1):
        if cells := {at: _cell(c) for at, c in enumerate(row, sheet.start[1]) if c != ""}:
            yield number, cells


def _cell(cell: Any) -> Any:
    """As the sheet shows it: calamine gives 3 as 3.0, and a time stamp at midnight as a day."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell.value if isinstance(cell, CellError) else cell


def _cells(path: Path, sheet: CalamineSheet) -> pd.DataFrame:
    filled = dict(_filled_rows(sheet))
    rows = _with_short_blanks(set(filled), 1)
    columns = _with_short_blanks(set().union(*filled.values()), 0)
    raw.require_room(path, len(rows), len(columns))
    grid = np.full((len(rows), len(columns)), np.nan, dtype=object)
    for number, cells in filled.items():
        grid[rows[number], [columns[column] for column in cells]] = list(cells.values())
    return pd.DataFrame(grid, list(rows), list(columns), dtype=object)


def _with_short_blanks(filled: set[int], first: int) -> dict[int, int]:
    """A position for each row or column to keep. The way out to a stray cell is not kept."""
    kept = [first - 1]
    for number in sorted(filled):
        is_near = number - kept[-1] <= _LONGEST_BLANK_RUN + 1
        kept += range(kept[-1] + 1 if is_near else number, number + 1)
    return {number: position for position, number in enumerate(kept[1:])}
