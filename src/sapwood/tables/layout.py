"""Where the table lies in a file's first rows: its separator, its header and its first data."""

import csv
import re
from collections.abc import Callable
from itertools import zip_longest

from sapwood.data.labels import tidy
from sapwood.tables.cells import MISSING_NUMBERS, is_number, is_unit, readings
from sapwood.tables.raw import ReadOptions, TableError

Rows = list[list[str]]

_SAMPLED = 200


def some_cells(row: list[str]) -> list[str]:
    """The first ones, where titles and labels lie, and a few from across a wide table."""
    return row[:_SAMPLED] + row[_SAMPLED::_SAMPLED]


def split_lines(lines: list[str], separator: str, keep: Callable = list) -> Rows:
    """Split lines into tidy cells. A space as the separator stands for any run of blanks."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [list(map(tidy, keep(row))) for row in rows]


def find_separator(lines: list[str]) -> str:
    """Return the separator that sets the most numbers apart."""
    lines = [line for line in lines if line.strip()]
    split = {
        sep: [row for row in split_lines(lines, sep, some_cells) if len(row) > 1]
        for sep in "\t;|, "
    }
    numbers = {sep: sum(is_number(cell) for row in split[sep] for cell in row) for sep in split}
    # Ties go to the earlier one: in 1,5;2,5 the commas are decimal marks.
    best = max("\t;|,", key=lambda sep: (numbers[sep], len(split[sep]) > len(lines) / 3))
    # Text holds spaces too, so they separate only where nothing else does the whole job.
    still_joined = sum(any(map(_holds_several_numbers, row)) for row in split[best])
    fails = len(split[best]) < len(lines) / 3 or still_joined > len(split[best]) / 2
    return " " if fails and numbers[" "] >= numbers[best] else best


def find_header(rows: Rows, options: ReadOptions) -> tuple[int | None, int]:
    """Return the positions of the header, if there is one, and of the first row of data."""
    missing = MISSING_NUMBERS | {tidy(word).casefold() for word in options.missing}
    is_numbered = [row[:1] == [""] and row[1:] == [*map(str, range(len(row) - 1))] for row in rows]
    rows = list(map(some_cells, rows))
    used = [at for at, row in enumerate(rows) if any(row) and not row[0].startswith("# ")]
    if not used:
        raise TableError("The file holds no table.")
    numeric = set()
    for place, cells in enumerate(zip_longest(*(rows[at] for at in used), fillvalue="")):
        later = [cell for cell in cells if cell.casefold() not in missing]
        later = later[len(later) // 2 :]  # Clear of titles and headers.
        if later and sum(map(is_number, later)) >= len(later) / 2:
            numeric.add(place)

    def count(at: int) -> tuple[int, int]:
        """Count the numbers, and the words, that a row has in the numeric columns."""
        cells = [cell for place, cell in enumerate(rows[at]) if place in numeric and cell]
        numbers = sum(map(is_number, cells))
        return numbers, sum(cell.casefold() not in missing for cell in cells) - numbers

    def width(at: int) -> int:
        return sum(map(bool, rows[at]))

    usual_width = sorted(map(width, used))[len(used) // 2]
    wide = [at for at in used if width(at) > usual_width / 2]
    # Details such as "Samples:,12" above the header can pass for data.
    data = [at for at in wide if count(at)[0] and not count(at)[1] and rows[at][0][-1:] != ":"]
    if not data:
        return (None, wide[0]) if options.header is False else (wide[0], wide[0] + 1)
    first = data[0]
    above = [at for at in range(first) if width(at) >= usual_width / 2 and count(at)[1]]
    if options.header is False:
        return None, min(at for at in used if count(at)[0] or at in wide)
    if not above:
        if options.header or is_numbered[first]:  # as pandas heads an array
            return first, first + 1
        numbers = [cell for cell in rows[first] if readings(cell)]
        fractions = [cell for cell in rows[data[-1]] if readings(cell) and not cell.isdigit()]
        if _rise_like_names(numbers) and len(fractions) >= len(numbers) > 2:
            raise _unclear_header(first)
        return None, min(at for at in used if count(at)[0])

    # A row with numbers, limits (<0.1) or labels seen below may be data with stray words.
    below = {(place, cell) for at in data for place, cell in enumerate(rows[at]) if cell}
    worded = [
        at
        for at in above
        if not count(at)[0] and below.isdisjoint(enumerate(rows[at]))
        if width(at) > usual_width / 2 and not any(re.match(r"[<>] ?[\d.]", c) for c in rows[at])
    ] or above
    # Of the rows that name the most columns, the lowest: titles and group names lie above.
    header = max(worded, key=lambda at: (min(len(set(rows[at]) - {""}), usual_width), at))
    if header - 1 in above and width(header - 1) >= width(header) and _are_units(rows[header]):
        header -= 1
    numbers = [cell for cell in rows[header] if readings(cell)]
    mostly_numbers = numbers and count(header)[0] >= count(header)[1]
    if mostly_numbers and not options.header and not _rise_like_names(numbers):
        raise _unclear_header(header)
    has_units = header + 1 < first and _are_units(rows[header + 1])
    return header, header + 1 + has_units


def _holds_several_numbers(cell: str) -> bool:
    parts = some_cells(cell.casefold().split())
    is_numeric = all(readings(part) or part in MISSING_NUMBERS for part in parts)
    return len(parts) > 1 and is_numeric and not readings(cell)


def _rise_like_names(numbers: list[str]) -> bool:
    """Whether numbers could be years or wavelengths that head columns."""
    values = [int(cell) for cell in numbers if cell.isdecimal()]
    return len(values) == len(numbers) > 1 and values == sorted(set(values))


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return sum(map(is_unit, cells)) > len(cells) / 2


def _unclear_header(at: int) -> TableError:
    return TableError(f"Row {at + 1} could be names or data. Say which: --header or --no-header.")
