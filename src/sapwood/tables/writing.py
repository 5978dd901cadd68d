"""Writing a table a part at a time, so that a spreadsheet opens its text as text."""

import codecs
import datetime
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from sapwood.tables.formats import PARQUET, UNREADABLE, WORKBOOKS
from sapwood.tables.names import made_unique
from sapwood.tables.raw import MOST_COLUMNS, RawTable, TableError
from sapwood.tables.text import COMPRESSED

# With \s or \d in a pattern, pandas would match it in Python, a cell at a time.
_FORMULA = "[ \t\n]*[=+@-]"
# A signed number, perhaps with a unit, or a dash for a missing value. Neither can compute.
_HARMLESS = (
    " *(?:[+-]+|-inf|[+-][$¢-¥₠-₿]?[.,]?[0-9][0-9.,' ]*(?:[eEdD][+-]?[0-9]+)? ?[%°A-Za-z]*) *"
)
_MOST_SHEET_ROWS, _LONGEST_SHEET_TEXT, _MOST_SHEET_DIGITS = 1_048_576, 32_767, 15
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def inert(column: pd.Series) -> pd.Series:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if column.dtype.kind in "biufmM":
        return column
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(str, na_action="ignore")
    texts = column.astype("string[pyarrow]")
    if texts.str.contains("\r", regex=False).any():  # left unquoted, it would start a new row
        texts = texts.str.replace("\r\n?", "\n", regex=True)
    runs = (texts.str.match(_FORMULA) & ~texts.str.fullmatch(_HARMLESS)).fillna(False)
    return texts.mask(runs, "'" + texts) if runs.any() else texts


def _all_inert(part: pd.DataFrame) -> pd.DataFrame:
    """Its text is treated as one column, since a wide table has too many to take one by one."""
    is_text = [dtype.kind not in "biufmM" for dtype in part.dtypes]
    texts = part.loc[:, is_text]
    cells = texts.to_numpy(object)
    is_plain = all(isinstance(dtype, pd.StringDtype) for dtype in texts.dtypes)
    column = pd.Series(cells.ravel(), dtype="string[pyarrow]" if is_plain else object)
    safe = inert(column)
    if not safe.equals(column):
        cells = safe.to_numpy(object).reshape(cells.shape)
    block = pd.DataFrame(cells, part.index, texts.columns, dtype=object)
    return pd.concat([block, part.drop(columns=texts.columns)], axis=1)[part.columns]


def write_table(
    file: IO[bytes],
    suffix: str,
    header: Sequence[str],
    parts: Iterable[pd.DataFrame],
    source: RawTable,
) -> None:
    """In the format that `suffix` names, and as far as it allows in the dialect of `source`."""
    suffix, separator, decimal = suffix.lower(), source.separator, source.decimal
    if suffix in PARQUET:
        _parquet(file, header, iter(parts))
    elif suffix == ".xlsx":
        # Only a text file leaves it open which cells are numbers.
        mark = separator and (decimal or ("" if separator == ";" else "."))
        _workbook(file, header, parts, mark, source.cells.shape[1])
    elif suffix in (*UNREADABLE, *WORKBOOKS, *COMPRESSED, ".json"):
        raise TableError(f"{suffix} files cannot be written. Use .csv, .tsv, .xlsx or .parquet.")
    else:
        keeps = separator == ";" or (separator in ("\t", "|") and suffix != ".csv")
        separator = "\t" if suffix == ".tsv" else separator if keeps else ","
        names: list[str] | bool = list(inert(pd.Series(header, dtype=object)))
        file.write(codecs.BOM_UTF8 * source.has_bom)
        for part in parts:
            text = _all_inert(part).to_csv(
                sep=separator,
                decimal=decimal or ".",
                header=names,
                index=False,
                lineterminator="\n",
            )
            file.write(text.encode())
            names = False


def _parquet(file: IO[bytes], header: Sequence[str], parts: Iterator[pd.DataFrame]) -> None:
    import pyarrow.parquet as pq

    def to_arrow(part: pd.DataFrame) -> Any:
        part = part.infer_objects()  # a workbook's numbers and dates
        texts = dict.fromkeys(part.columns[part.dtypes == "object"], "string")
        named = part.astype(texts).set_axis(made_unique(list(header)), axis=1)
        return pa.Table.from_pandas(named, preserve_index=False).replace_schema_metadata()

    tables = map(to_arrow, parts)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _workbook(
    file: IO[bytes],
    header: Sequence[str],
    parts: Iterable[pd.DataFrame],
    decimal: str | None,
    n_given: int,
) -> None:
    """Under a `decimal` mark, text in the first `n_given` columns may spell numbers."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    if len(header) > MOST_COLUMNS:
        raise TableError(f"A sheet holds {MOST_COLUMNS:,} columns. Write .csv instead.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any, decimal: str | None = None) -> Any:
        if value is None or isinstance(value, bool) or _fits_as_time(value):
            return value
        number = _exact_number(value, decimal)
        written = WriteOnlyCell(sheet, number or _sheet_text(str(value)))
        # openpyxl would round a number to 16 digits, and take a leading = for a formula.
        written.data_type = "n" if number else "s"
        return written

    n_rows, marks = 1, [decimal] * n_given + [None] * (len(header) - n_given)
    try:
        sheet.append(list(map(cell, header)))
        for part in parts:
            if (n_rows := n_rows + len(part)) > _MOST_SHEET_ROWS:
                raise TableError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows. Write .csv instead.")
            for row in part.astype(object).where(part.notna(), None).to_numpy():
                sheet.append(list(map(cell, row, marks, strict=False)))
    finally:
        sheet.close()
    book.save(file)


def _exact_number(value: Any, decimal: str | None) -> str | None:
    """The digits to store, if a sheet would give the cell back as it is: not 007, 1.10 or 1E5."""
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else None
    if isinstance(value, int):
        return str(value) if abs(value) < 10**_MOST_SHEET_DIGITS else None
    if not (decimal and isinstance(value, str)) or (decimal == "," and "." in value):
        return None
    text = value.replace(decimal, ".")
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    return text if _exact_number(number, None) == text else None


def _fits_as_time(value: Any) -> bool:
    """A sheet has no time zones, counts milliseconds, and has the wrong calendar before 1901."""
    if not isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return False
    finer = (getattr(value, f"{unit}second{s}", 0) for unit in ("micro", "nano") for s in ("", "s"))
    is_coarse = not any(count % 1000 for count in finer)
    return is_coarse and not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900


def _sheet_text(text: str) -> str:
    # A sheet reads _x000D_ as that character, and XML would turn a bare one into a line feed.
    stored = re.sub("_(?=x[0-9A-Fa-f]{4}_)|\r", lambda found: f"_x{ord(found[0]):04X}_", text)
    if illegal := _NOT_IN_XML.search(text):
        fault = f"the character U+{ord(illegal[0]):04X}"
    elif len(stored) > _LONGEST_SHEET_TEXT:
        fault = f"over {_LONGEST_SHEET_TEXT:,} characters"
    else:
        return stored
    raise TableError(f"A sheet cannot hold {text[:20]!r}, which has {fault}. Write .csv instead.")
