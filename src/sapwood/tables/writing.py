"""Writing a table a part at a time, so that a spreadsheet opens its text as text."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import pandas as pd

from sapwood.tables.formats import PARQUET, UNREADABLE
from sapwood.tables.names import made_unique
from sapwood.tables.options import TableError

# With \s or \d in a pattern, pandas would match it in Python, a cell at a time.
_FORMULA = "[ \t\n]*[=+@-]"
# A signed number, perhaps with a unit, or a dash that marks a gap. Neither can compute anything.
_HARMLESS = " *(?:[+-]+|-inf|[+-][$€£¥]?[.,]?[0-9][0-9.,' ]*(?:[eE][+-]?[0-9]+)? ?[%°A-Za-z]*) *"
_EXACT_IN_A_SHEET = r"-?(?:0|[1-9]\d{{0,14}})(?:[{0}]\d+)?(?:[eE][+-]?\d\d?)?"
_MOST_SHEET_ROWS = 1_048_576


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
    separator: str | None = None,
    decimal: str | None = None,
) -> None:
    """In the format that `suffix` names. `separator` and `decimal` are the source's."""
    suffix = suffix.lower()
    if suffix in (*UNREADABLE, ".xlsm", ".json"):
        raise TableError(f"{suffix} files cannot be written. Use .csv, .tsv, .xlsx or .parquet.")
    if suffix in PARQUET:
        _parquet(file, header, iter(parts))
    elif suffix == ".xlsx":
        _workbook(file, header, parts, decimal or ("" if separator == ";" else "."))
    else:
        keeps = separator == ";" or (separator in ("\t", "|") and suffix != ".csv")
        separator = "\t" if suffix == ".tsv" else separator if keeps else ","
        names: list[str] | bool = list(inert(pd.Series(header, dtype=object)))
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
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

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
    file: IO[bytes], header: Sequence[str], parts: Iterable[pd.DataFrame], decimal: str
) -> None:
    from openpyxl import Workbook  # type: ignore[import-untyped]
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell  # type: ignore[import-untyped]

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    number = re.compile(_EXACT_IN_A_SHEET.format(decimal or "\0"), re.ASCII)

    def text_cell(value: Any) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"  # openpyxl would take a leading = for a formula
        return cell

    def cell(value: Any) -> Any:
        if isinstance(value, str) and number.fullmatch(value):
            return float(value.replace(",", "."))
        is_native = isinstance(value, int | float | datetime.date | datetime.time | None)
        return value if is_native and not getattr(value, "tzinfo", None) else text_cell(value)

    sheet.append(list(map(text_cell, header)))
    n_rows = 1
    try:
        for part in parts:
            if (n_rows := n_rows + len(part)) > _MOST_SHEET_ROWS:
                raise TableError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows. Write .csv instead.")
            for row in part.astype(object).where(part.notna(), None).to_numpy():
                sheet.append(list(map(cell, row)))
    finally:
        sheet.close()
    book.save(file)
