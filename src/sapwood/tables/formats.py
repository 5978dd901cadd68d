"""Each file format as raw cells under their names, indexed by the file's own row numbers."""

import csv
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
from bs4 import UnicodeDammit

from sapwood.tables import limits
from sapwood.tables.cells import decimal_mark, is_ambiguous, is_number, split_unit, tidy
from sapwood.tables.layout import find_header, find_separator, split_lines
from sapwood.tables.names import find_name
from sapwood.tables.options import ReadOptions, TableError

HEAD_ROWS = 200
PART_CELLS = 500_000
PARQUET = (".parquet", ".pq")
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip")
USUAL_GAPS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan"]
_FEWEST_HEAD_ROWS, _HEAD_CHARACTERS = 20, 100_000  # A very wide table shows its layout sooner.
# Before 3.1, pandas' default parser can be wrong in a float's last digit.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame
    names: list[str] | None
    description: str
    decimal: str | None = None
    separator: str | None = None
    plain_decimal: str | None = None  # the mark under which pandas may parse the numbers
    is_typed: bool = False  # Parquet: no row is padding, and a cell may be of any type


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
    suffix = path.suffix.lower()
    if suffix in UNREADABLE:
        raise TableError(f"{suffix} files cannot be read. Save the table as xlsx or CSV.")
    return _workbook if suffix in (".xlsx", ".xlsm") else _parquet if suffix in PARQUET else _text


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
    except (ValueError, KeyError, SyntaxError, BadZipFile, csv.Error) as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise _ragged(*map(int, ragged.groups())) from error
        raise TableError(f"Cannot read {path}: {error}") from error


def _head(path: Path, options: ReadOptions) -> tuple[list[str], str]:
    """The first lines of a text file, and its encoding."""
    with path.open("rb") as stream:
        # End at a line's end and on an even byte, so that no character is cut in two.
        sample, rest = stream.read(1 << 22), stream.readline(4 * limits.LONGEST_LINE)
    sample += rest[: len(rest) // 2 * 2]
    if not sample.strip(b"\xef\xbb\xbf\xff\xfe"):
        raise TableError(f"{path} holds no table.")
    usual = ["utf-8", "windows-1252", "latin-1"]
    encoding = options.encoding or str(
        UnicodeDammit(sample, user_encodings=usual).original_encoding
    )
    lines: list[str] = []
    n_characters = 0
    with path.open(encoding=encoding, newline="") as file:
        while len(lines) < HEAD_ROWS and (line := file.readline(limits.LONGEST_LINE + 1)):
            limits.require_at_most(path, len(line), limits.LONGEST_LINE, "characters in a line")
            most = max(map(line.count, options.separator or "\t;|,"))
            limits.require_room(path, 0, most + 1 if most else len(line.split()))
            lines.append(line.lstrip("\ufeff"))
            n_characters += len(line)
            if len(lines) >= _FEWEST_HEAD_ROWS and n_characters > _HEAD_CHARACTERS:
                break
    if len(re.findall(r"[\x00-\x08]", "".join(lines))) > len(lines):
        raise TableError(f"{path} is not text in {encoding}. Name its --encoding.")
    return lines, encoding


def _text(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    lines, encoding = _head(path, options)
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
    plain_decimal = None if unsure or decimal == separator else decimal or "."
    if decimal is None and separator != ";" and not any("," in text for text in texts):
        decimal = "." if any(map(is_ambiguous, texts)) else None
    spelled = {"\t": "tabs", " ": "spaces"}.get(separator, repr(separator))
    description = f"{encoding} text separated by {spelled}"
    description += ", decimal commas" * (decimal == ",") + _header_clause(header, start)

    layout = {"encoding": encoding, "names": range(width), "skiprows": start}
    # pandas skips a row too many after a lone CR, so Python translates such line ends.
    lone_returns = any(line.endswith("\r") for line in lines)
    with path.open(encoding=encoding) if lone_returns else nullcontext(path) as source:
        if whole:
            limits.require_room_for_text(path, width)
        for cells in _split(source, separator, plain_decimal, layout, whole):
            if not isinstance(cells.index, pd.RangeIndex):  # More cells than names.
                raise TableError(
                    f"Cannot split {path} into columns. Check its quotes and --separator."
                )
            cells.index += start + 1
            yield RawTable(cells, names, description, decimal, separator, plain_decimal)


def _split(
    source: Any, separator: str, decimal: str | None, layout: dict[str, Any], whole: bool
) -> Iterator[pd.DataFrame]:
    sep, width = r"\s+" if separator == " " else separator, len(layout["names"])
    read = partial(
        pd.read_csv, source, sep=sep, skipinitialspace=True, keep_default_na=False, **layout
    )
    if whole:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = read(
                decimal=decimal or ".",
                dtype=None if decimal else object,
                skip_blank_lines=False,
                na_values=[""] if separator == " " else USUAL_GAPS,
                **_EXACT_FLOATS,
            )
        yield cells
        return
    # In a table of one column, a blank line is a gap.
    n_rows = PART_CELLS // width + 1
    with read(
        dtype="string[pyarrow]", na_values=[""], skip_blank_lines=width > 1, chunksize=n_rows
    ) as parts:
        yield from parts


def _workbook(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    with ZipFile(path) as archive:
        n_bytes = sum(part.file_size for part in archive.infolist())
    limits.require_at_most(path, n_bytes, limits.MOST_WORKBOOK_BYTES, "bytes, unpacked")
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
    yield RawTable(cells, names, f"sheet {chosen[0]!r}{_header_clause(header, start)}")


def _parquet(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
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
        done = 0
        for part in [file.read()] if whole else file.iter_batches(PART_CELLS // len(schema) + 1):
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
    """A Parquet column as floats, or else as text: labels, decimals, dates and nested lists."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind in "UM":
        return column.astype("string[pyarrow]")
    return column.astype(object).map(str).where(column.notna())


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
