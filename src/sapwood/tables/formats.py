"""Each file format as raw cells under their names, indexed by the file's own row numbers."""

import csv
import re
import warnings
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
from bs4 import UnicodeDammit

from sapwood.tables.cells import decimal_mark, is_ambiguous, is_number, split_unit, tidy
from sapwood.tables.layout import find_header, find_separator, split_lines
from sapwood.tables.names import find_name
from sapwood.tables.options import ReadOptions, TableError

HEAD_ROWS = 200
# Before 3.1, pandas' default parser can be wrong in a float's last digit.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame
    names: list[str] | None
    description: str
    decimal: str | None = None
    blanks_separate: bool = False


def read_raw(path: Path, options: ReadOptions) -> RawTable:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip"):
        raise TableError(f"{suffix} files cannot be read. Save the table as xlsx or CSV.")
    readers = {".xlsx": _workbook, ".xlsm": _workbook, ".parquet": _parquet, ".pq": _parquet}
    try:
        return readers.get(suffix, _text)(path, options)
    except TableError:
        raise
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise TableError(
            f"{path} is not text in the expected encoding. Name its --encoding."
        ) from error
    except (ValueError, KeyError, SyntaxError, BadZipFile, csv.Error) as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise _ragged(*map(int, ragged.groups())) from error
        raise TableError(f"Cannot read {path}: {error}") from error


def _text(path: Path, options: ReadOptions) -> RawTable:
    with path.open("rb") as stream:
        # End at a line's end and on an even byte, so that no character is cut in two.
        sample, rest = stream.read(1 << 22), stream.readline()
    sample += rest[: len(rest) // 2 * 2]
    if not sample.strip(b"\xef\xbb\xbf\xff\xfe"):
        raise TableError(f"{path} holds no table.")
    usual = ["utf-8", "windows-1252", "latin-1"]
    encoding = options.encoding or str(
        UnicodeDammit(sample, user_encodings=usual).original_encoding
    )
    with path.open(encoding=encoding, newline="") as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, HEAD_ROWS)]
    if len(re.findall(r"[\x00-\x08]", "".join(lines))) > len(lines):
        raise TableError(f"{path} is not text in {encoding}. Name its --encoding.")
    separator = options.separator or find_separator(lines)
    rows = split_lines(lines, separator)
    lengths = [len(row) for row in rows]
    for row in rows:  # NumPy and gnuplot write the header as a comment.
        if separator == " " and row[:1] == ["#"] and len(row) > 1:
            row[:2] = [f"# {row[1]}"]
    header, start = find_header(rows, options)
    body = [row for row in rows[start:] if any(map(is_number, row)) and row[0][:2] != "# "]
    width = max(lengths[start if header is None else header :])
    names = None if header is None else rows[header]
    if names and body:
        names[0] = re.sub(r"^# (?!of )", "", names[0])
        labels = {row[0] for row in body if len(row) == len(names) + 1 and row[-1]}
        if separator in " \t" and len(labels) == len(body) and all(map(_is_row_label, labels)):
            names = ["", *names]  # R writes no name above its row labels.
    if body:
        expected = len(names or max(body, key=lambda row: sum(len(r) == len(row) for r in body)))
        for number, row in enumerate(rows[start:], start + 1):
            if any(row[expected:]) and row in body:
                raise _ragged(expected, number, len(row))

    texts = [split_unit(cell)[0] for row in body for cell in row]
    decimal = options.decimal or decimal_mark(texts)
    # Where decimal commas are usual, pandas must not take 1.234 for a fraction unasked.
    unsure = decimal is None and separator == ";" and any(map(is_ambiguous, texts))
    # pandas skips a row too many after a lone CR, so Python translates such line ends.
    lone_returns = any(line.endswith("\r") for line in lines)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            StringIO(path.read_text(encoding)) if lone_returns else path,
            encoding=encoding,
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal if decimal and decimal != separator else ".",
            dtype=object if unsure or decimal == separator else None,
            names=range(width),
            skiprows=start,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""] if separator == " " else ["", "?", "NA", "N/A", "n/a", "NaN", "nan"],
            **_EXACT_FLOATS,
        )
    if not isinstance(cells.index, pd.RangeIndex):  # pandas found more cells than names.
        raise TableError(f"Cannot split {path} into columns. Check its quotes and --separator.")
    cells.index += start + 1
    if decimal is None and separator != ";" and not any("," in text for text in texts):
        decimal = "." if any(map(is_ambiguous, texts)) else None
    spelled = {"\t": "tabs", " ": "spaces"}.get(separator, repr(separator))
    description = f"{encoding} text separated by {spelled}"
    description += ", decimal commas" * (decimal == ",") + _header_clause(header, start)
    return RawTable(cells, names, description, decimal, separator == " ")


def _workbook(path: Path, options: ReadOptions) -> RawTable:
    # openpyxl warns of styles and extensions, which do not touch the values.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    heads = {
        name: [[tidy(cell) for cell in row] for row in sheet.head(HEAD_ROWS).to_numpy()]
        for name, sheet in sheets.items()
    }
    if options.sheet is not None:
        chosen = [find_name(options.sheet, list(sheets), "sheet", "--sheet")]
    else:
        tables = [name for name in heads if sum(any(map(is_number, r)) for r in heads[name]) > 2]
        chosen = tables or [max(heads, key=lambda name: len(heads[name]))]
    if len(chosen) > 1:
        raise TableError(f"Several sheets hold numbers: {', '.join(chosen)}. Name the --sheet.")
    header, start = find_header(heads[chosen[0]], options)
    cells = sheets[chosen[0]].iloc[start:]
    cells = cells.mask(cells == "").set_axis(cells.index + 1)
    names = None if header is None else heads[chosen[0]][header]
    return RawTable(cells, names, f"sheet {chosen[0]!r}{_header_clause(header, start)}")


def _parquet(path: Path, options: ReadOptions) -> RawTable:
    cells = pd.read_parquet(path)
    cells = cells.reset_index(drop=not any(cells.index.names), allow_duplicates=True)
    cells.index += 1
    names = [tidy(name) for name in cells.columns]
    cells.columns = range(len(names))
    for place in cells.columns[cells.dtypes == "object"]:  # Decimals, dates and nested lists.
        cells[place] = cells[place].map(str, na_action="ignore")
    return RawTable(cells, names, "Parquet", ".")


def _is_row_label(text: str) -> bool:
    return text.isdigit() or not is_number(text)


def _header_clause(header: int | None, start: int) -> str:
    if header is None:
        return f", no header, data from row {start + 1}"
    return f", names in row {header + 1}" + f", units in row {start}" * (start > header + 1)


def _ragged(expected: int, row: int, found: int) -> TableError:
    return TableError(
        f"Row {row} has {found} cells where {expected} are expected. "
        "Put quotes around cells that hold the separator, or name another with --separator."
    )
