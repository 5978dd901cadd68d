"""Reading CSV, TSV and whitespace tables, which may be compressed."""

import codecs
import csv
import io
import lzma
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa

from sapwood.data.labels import tidy
from sapwood.tables import raw
from sapwood.tables.cells import decimal_mark, is_ambiguous, is_number, split_unit
from sapwood.tables.layout import find_header, find_separator, some_cells, split_lines
from sapwood.tables.raw import HEAD_ROWS, RawTable, ReadOptions, TableError, header_clause

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSED = (*_ARROW_CODECS, ".xz", ".zip")
USUAL_GAPS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan"]
_FEWEST_HEAD_ROWS, _HEAD_CHARACTERS = 20, 100_000  # A very wide table shows its layout sooner.
# Before 3.1, pandas' default parser can be wrong in a float's last digit.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A stream of the bytes. pandas would unpack a zip in memory, before any limit is checked."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix in _ARROW_CODECS:
            yield io.BufferedReader(pa.CompressedInputStream(file, _ARROW_CODECS[suffix]))
        elif suffix == ".zip":
            archive = ZipFile(file)
            names = [n for n in archive.namelist() if not re.search(r"^__MACOSX/|/$", n)]
            if len(names) != 1 or names[0].lower().endswith((".xlsx", ".xls", ".ods", ".parquet")):
                raise TableError(f"{path} does not hold just one text file. Unpack it first.")
            yield archive.open(names[0])
        else:
            with lzma.open(file) if suffix == ".xz" else file as stream:
                yield stream


def _encoding_of(sample: bytes) -> str:
    from bs4 import UnicodeDammit  # slow to import

    usual = ["utf-8", "windows-1252", "latin-1"]
    return str(UnicodeDammit(sample, user_encodings=usual).original_encoding)


def _head(path: Path, options: ReadOptions) -> tuple[list[str], str, bool]:
    """The first lines of a text file, its encoding, and whether it has a byte-order mark."""
    with _unpacked(path) as stream:
        # End at a line's end and on an even byte, so that no character is cut in two.
        sample, rest = stream.read(1 << 22), stream.readline(4 * raw.LONGEST_LINE)
    sample += rest[: len(rest) // 2 * 2]
    if not sample.strip(b"\xef\xbb\xbf\xff\xfe"):
        raise TableError(f"{path} holds no table.")
    encoding = options.encoding or ("utf-8" if sample.isascii() else _encoding_of(sample))
    lines: list[str] = []
    n_characters = 0
    with _unpacked(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as file:
        while len(lines) < HEAD_ROWS and (line := file.readline(raw.LONGEST_LINE + 1)):
            raw.require_at_most(path, len(line), raw.LONGEST_LINE, "characters in a line")
            most = max(map(line.count, options.separator or "\t;|,"))
            raw.require_room(path, 0, most + 1 if most else len(line.split()))
            lines.append(line.lstrip("\ufeff"))
            n_characters += len(line)
            if len(lines) >= _FEWEST_HEAD_ROWS and n_characters > _HEAD_CHARACTERS:
                break
    if len(re.findall(r"[\x00-\x08]", "".join(lines))) > len(lines):
        raise TableError(f"{path} is not text in {encoding}. Name its --encoding.")
    marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return lines, encoding, sample.startswith(marks)


def read_text(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
    lines, encoding, has_bom = _head(path, options)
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
                raise ragged_row(expected, number, len(row))

    texts = [split_unit(cell)[0] for row in body for cell in some_cells(row)]
    decimal = options.decimal or decimal_mark(texts)
    # Where decimal commas are usual, pandas must not take 1.234 for a fraction unasked.
    unsure = decimal is None and separator == ";" and any(map(is_ambiguous, texts))
    plain_decimal = None if unsure or decimal == separator else decimal or "."
    if decimal is None and separator != ";" and not any("," in text for text in texts):
        decimal = "." if any(map(is_ambiguous, texts)) else None
    spelled = {"\t": "tabs", " ": "spaces"}.get(separator, repr(separator))
    description = f"{encoding} text separated by {spelled}"
    description += ", decimal commas" * (decimal == ",") + header_clause(header, start)

    layout = {"encoding": encoding, "names": range(width), "skiprows": start}
    if whole:
        _require_room(path, width)
    has_quotes = _holds(path, b'"')
    # Skipping spaces slows pandas by a third, and changes what a cell means only before a quote.
    if whole:
        is_spaced = has_quotes or any(f"{separator} " in line for line in lines[start:])
    else:  # These cells are written out again, so they keep their spaces if they can.
        is_spaced = has_quotes and _holds(path, re.escape(separator).encode() + rb'\0?(?: \0?)+"')
    layout["skipinitialspace"] = is_spaced or separator == " "
    top = csv.reader(
        lines if names and separator != " " else [], delimiter=separator, skipinitialspace=is_spaced
    )
    untidy = {
        tidy(cell): cell for row in islice(top, header or 0, (header or 0) + 1) for cell in row
    }
    # pandas skips a row too many after a lone CR, so Python translates such line ends.
    lone_returns = any(line.endswith("\r") for line in lines)
    with _unpacked(path) as stream:
        source: Any = stream if path.suffix.lower() in COMPRESSED else path
        if lone_returns:
            source = io.TextIOWrapper(stream, encoding)
        for cells in _split(source, separator, plain_decimal, layout, whole):
            if not isinstance(cells.index, pd.RangeIndex):  # More cells than names.
                raise TableError(
                    f"Cannot split {path} into columns. Check its quotes and --separator."
                )
            cells.index += start + 1
            if has_quotes:
                _require_closed_quotes(cells, separator)
            yield RawTable(
                cells,
                names,
                description,
                decimal,
                separator,
                plain_decimal,
                rows[start:],
                untidy_names=untidy,
                has_bom=has_bom,
            )


def _split(
    source: Any, separator: str, decimal: str | None, layout: dict[str, Any], whole: bool
) -> Iterator[pd.DataFrame]:
    sep, width = r"\s+" if separator == " " else separator, len(layout["names"])
    read = partial(pd.read_csv, source, sep=sep, keep_default_na=False, **layout)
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
    # In a table of one column, a blank line is a missing value.
    n_rows = raw.PART_CELLS // width + 1
    with read(
        dtype="string[pyarrow]", na_values=[""], skip_blank_lines=width > 1, chunksize=n_rows
    ) as parts:
        yield from parts


def _blocks(path: Path) -> Iterator[bytes]:
    with _unpacked(path) as stream:
        yield from iter(partial(stream.read, 1 << 18), b"")


def _holds(path: Path, pattern: bytes) -> bool:
    """Whether the file has a pattern that ends in a quote."""
    return any(b'"' in block and re.search(pattern, block) for block in _blocks(path))


def _require_room(path: Path, n_columns: int) -> None:
    size = path.stat().st_size
    raw.require_at_most(path, size, raw.MOST_TEXT_BYTES, "bytes")
    is_small = size <= raw.MOST_ROWS and size * n_columns <= raw.MOST_CELLS  # A row takes a byte.
    if is_small and path.suffix.lower() not in COMPRESSED:
        return
    n_lines = n_bytes = 0
    for block in _blocks(path):
        n_lines += block.count(b"\n") or block.count(b"\r")
        n_bytes += len(block)
        raw.require_at_most(path, n_bytes, raw.MOST_TEXT_BYTES, "bytes")
        raw.require_room(path, n_lines - 1, n_columns)


def _require_closed_quotes(cells: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    for _, column in cells.select_dtypes(["object", "string"]).items():
        texts = column.astype("string[pyarrow]") if column.dtype == object else column
        for number, text in texts[texts.str.contains("\n", regex=False, na=False)].items():
            for line in text.splitlines()[1:]:
                row = line.split(separator.strip(" ") or None)
                if len(row) == cells.shape[1] > 1 and sum(map(is_number, row)) > len(row) / 2:
                    raise open_quote(number)


def _is_row_label(text: str) -> bool:
    return text.isdigit() or not is_number(text)


def ragged_row(expected: int, row: int, found: int) -> TableError:
    return TableError(
        f"Row {row} has {found} cells where {expected} are expected. "
        "Put quotes around cells that hold the separator, or name another with --separator."
    )


def open_quote(row: int) -> TableError:
    return TableError(f'A quote (") opens a cell in row {row} and is not closed there. Remove it.')
