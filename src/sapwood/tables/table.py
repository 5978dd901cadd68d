"""From a file's raw cells to a table of named columns, each of numbers or of labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.data.labels import tidy
from sapwood.tables.cells import PLAIN, Spelling, is_number
from sapwood.tables.formats import read_raw
from sapwood.tables.names import counted, listed, made_unique
from sapwood.tables.raw import DEFAULT_OPTIONS, HEAD_ROWS, RawTable, ReadOptions, TableError
from sapwood.tables.summaries import SUMMARY_LABEL, find_summaries

_SCALES = {"%": "as fractions: 50% is 0.5", PLAIN: "with its multipliers: 2.2k is 2,200"}


@dataclass(frozen=True)
class Table:
    """A file's table, indexed by row number in the file, with NaN for missing values.

    Attributes
    ----------
    frame : DataFrame
        The columns, each float64 or text. A word among numbers is NaN here.
    notes : list of str
        What was read and left out.
    problems : dict
        A message for each column that has a word among its numbers, to raise if it is used.
    units : dict
        The unit of each column whose cells have one, as in "12 kg".
    has_header : bool
        Whether a row of the file names the columns.
    truths : dict
        What 0 and 1 stand for in each column of truth values.
    zones : dict
        The time zone of each column of times for which the file names one, as Parquet does.
    """

    frame: pd.DataFrame
    notes: list[str]
    problems: dict[str, str]
    units: dict[str, str]
    has_header: bool
    truths: dict[str, tuple] = field(default_factory=dict)
    zones: dict[str, str] = field(default_factory=dict)


def read_table(path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Read the table in a text file, a workbook or a Parquet file.

    Parameters
    ----------
    path : str or path-like
        The file. Its ending tells the format, and any compression.
    options : ReadOptions
        What to assume where the file could be read in two ways.

    Returns
    -------
    Table
        The rows of data, without titles, remarks and summaries.
    """
    path = Path(path).expanduser()
    raw = read_raw(path, options)
    notes: list[str] = []
    cells = _data_rows(raw, notes)
    if cells.empty:
        raise TableError(f"{path} has no rows of data.")
    table, strays = _parsed(cells, raw, options)
    if summaries := find_summaries(table.frame, strays, notes):
        # Their labels and numbers must have no say in what a column holds.
        cells = _data_rows(replace(raw, cells=cells.drop(index=summaries)), notes)
        table, _ = _parsed(cells, raw, options)
    if raw.separator == " ":
        _require_full_rows(cells, raw.names)
    shape = f"{counted(len(cells), 'row')} and {counted(table.frame.shape[1], 'column')}"
    read = f"Read {shape} from {path.name} ({raw.description})."
    return replace(table, notes=[read, *table.notes, *notes])


def _parsed(
    cells: pd.DataFrame, raw: RawTable, options: ReadOptions
) -> tuple[Table, list[pd.Series]]:
    """The table, and the stray words of each column that has some."""
    notes: list[str] = []
    places = name_columns(cells, raw.names, notes)
    frame = cells[list(places.values())].set_axis(list(places), axis=1)
    spelling = Spelling.of(frame.head(HEAD_ROWS), options, raw.decimal)
    columns, problems, units, truths, all_strays = {}, {}, {}, {}, []
    for name, column in frame.items():
        if column.dtype.kind not in "biuf":
            column, strays, unit = spelling.parse(column, notes=notes)
            if unit:
                units[name] = unit
                notes.append(f"Read {name!r} {_SCALES.get(unit, f'in {unit}')}.")
            if len(strays):
                all_strays.append(strays)
                scale = f" in {unit}" if unit not in ("", PLAIN) else ""
                problems[name] = (
                    f"Column {name!r} holds numbers{scale}, but row {strays.index[0]} has "
                    f"{strays.iloc[0]!r} ({counted(len(strays), 'such cell')} in all). "
                    "Correct it, name it with --missing, or --ignore the column."
                )
        if column.dtype.kind == "b":
            truths[name] = _truths(raw.head, places[name])
        columns[name] = spelling.finite(column) if column.dtype.kind in "biuf" else column.array
    frame = pd.DataFrame(columns, frame.index.rename("row"), copy=False)
    zones = {name: raw.zones[place] for name, place in places.items() if place in raw.zones}
    return Table(frame, notes, problems, units, raw.names is not None, truths, zones), all_strays


def _data_rows(raw: RawTable, notes: list[str]) -> pd.DataFrame:
    """Leave out empty rows, comments, repeated headers, and totals or remarks at the foot."""
    frame, header = raw.cells, [name for name in raw.names or [] if name]
    # Only a row with no number can be one of the first three kinds, and such rows are few.
    doubtful = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        if column.dtype.kind in "biuf":
            doubtful &= column.isna().to_numpy()
        if not doubtful.any():
            break
    empty, other = [], []
    rest = frame[doubtful].to_numpy() if doubtful.any() else []
    for row, values in zip(frame.index[doubtful], rest, strict=True):
        texts = [text for text in map(tidy, values) if text]
        if not texts:
            empty.append(row)
        elif _is_comment(texts, raw.separator) or texts == header:
            other.append(row)
    if empty or other:
        frame = frame.drop(index=empty + other)
    while len(frame) > 2 and _is_footer(frame):
        other.append(frame.index[-1])
        frame = frame.iloc[:-1]
    if other:
        rows = listed(sorted(map(int, other)), 10)
        notes.append(f"Left out totals, remarks or repeated headers in row {rows}.")
    return frame


def _is_comment(texts: list[str], separator: str | None) -> bool:
    """Beside cells with numbers, "# 1" or "#ff0000" is a label."""
    has_numbers = separator != " " and any(map(is_number, texts[1:]))
    return bool(re.match(r"#( |$|[a-z])", texts[0])) and not has_numbers


def _is_footer(frame: pd.DataFrame) -> bool:
    texts = {place: text for place, cell in frame.iloc[-1].items() if (text := tidy(cell))}
    place, label = next(iter(texts.items()), (0, ""))
    is_remark = len(texts) == 1 < frame.shape[1] and not is_number(label)
    # Max is also a name, so it counts only below another summary.
    is_summary = SUMMARY_LABEL.fullmatch(label) and (
        label.lower() not in ("min", "max", "sd", "std")
        or SUMMARY_LABEL.fullmatch(tidy(frame[place].iloc[-2]))
    )
    # A label that the rows above use too is a category.
    return bool(is_remark or is_summary) and (frame[place] == frame[place].iloc[-1]).sum() == 1


def _truths(head: Sequence[list[str]], place: int) -> tuple:
    """False and true, as a column spells them."""
    cells = {row[place] for row in head if place < len(row)}
    spellings = [("FALSE", "TRUE"), ("false", "true")]
    return next((pair for pair in spellings if cells.intersection(pair)), (False, True))


def _require_full_rows(frame: pd.DataFrame, names: list[str] | None) -> None:
    """Between blanks an empty cell leaves no trace, and those after it would shift left."""
    counts = frame.notna().sum(axis=1)
    expected = len(names) if names else counts.max()
    if (counts != expected).any():
        row = (counts != expected).idxmax()
        raise TableError(
            f"Row {row} has {counts[row]} cells where {expected} are expected. Between spaces, "
            "write NA for missing values and quote names with spaces, or name a --separator."
        )


def name_columns(frame: pd.DataFrame, names: list[str] | None, notes: list[str]) -> dict[str, int]:
    """Return each column's place under its name, but for the nameless empty ones or an index."""
    given = {
        place: "" if re.fullmatch(r"Unnamed: \d+", name) else name
        for place, name in enumerate(names or [])
    }
    kept = [place for place in frame if given.get(place) or any(map(tidy, frame[place].array))]
    if names and len(kept) > 2 and not given.get(kept[0]) and _is_saved_index(frame[kept[0]]):
        notes.append("Left out the first column: it has no name and numbers the rows.")
        del kept[0]
    places = dict(zip(made_unique([given.get(place, "") for place in kept]), kept, strict=True))
    for position, (name, place) in enumerate(places.items(), 1):
        if names and name != given.get(place):
            notes.append(f"Column {position} has no name of its own, and is called {name!r}.")
    return places


def _is_saved_index(column: pd.Series) -> bool:
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    if not (np.all(values == np.abs(np.round(values))) and pd.Index(values).is_unique):
        return False
    # A filtered or shuffled index has uneven steps. Even steps from elsewhere are doses or years.
    steps = np.diff(values)
    if np.all(steps == steps[:1]):
        return bool(values[0] <= 1 and np.all(steps == 1))
    return bool(values.min() < len(values) and values.max() < 10 * len(values))
