"""Reading CSV, TSV and whitespace tables."""

import re
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from sapwood.tables import limits, raw
from sapwood.tables.cells import decimal_mark, is_ambiguous, is_number, split_unit
from sapwood.tables.layout import find_header, find_separator, some_cells, split_lines
from sapwood.tables.options import ReadOptions, TableError
from sapwood.tables.raw import HEAD_ROWS, RawTable, header_clause

USUAL_GAPS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan"]
_FEWEST_HEAD_ROWS, _HEAD_CHARACTERS = 20, 100_000  # A very wide table shows its layout sooner.
# Before 3.1, pandas' default parser can be wrong in a float's last digit.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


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


def read_text(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[RawTable]:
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
    # Skipping spaces slows pandas by a third, and changes what a cell means only before a quote.
    is_spaced = any(f"{separator} " in line for line in lines[start:])
    has_quotes = _has_quotes(path)
    layout["skipinitialspace"] = has_quotes or is_spaced or not whole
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
            if has_quotes:
                _require_closed_quotes(cells, separator)
            yield RawTable(
                cells, names, description, decimal, separator, plain_decimal, rows[start:]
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
    # In a table of one column, a blank line is a gap.
    n_rows = raw.PART_CELLS // width + 1
    with read(
        dtype="string[pyarrow]", na_values=[""], skip_blank_lines=width > 1, chunksize=n_rows
    ) as parts:
        yield from parts


def _has_quotes(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"' in block for block in iter(partial(file.read, 1 << 18), b""))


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
