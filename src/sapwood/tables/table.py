"""From a file's raw cells to a table of named columns, each of numbers or of labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.models.labels import tidy
from sapwood.tables.cells import Spelling
from sapwood.tables.formats import read_raw
from sapwood.tables.names import counted, made_unique
from sapwood.tables.options import DEFAULT_OPTIONS, ReadOptions, TableError
from sapwood.tables.raw import HEAD_ROWS
from sapwood.tables.rows import data_rows
from sapwood.tables.summaries import without_summary


@dataclass(frozen=True)
class Table:
    """A file's table, indexed by row number in the file, with NaN in its gaps.

    Columns are float64 or text. A word among numbers is a gap in `frame`, and `problems`
    holds a message about it under the column's name, to raise if that column is used.
    """

    frame: pd.DataFrame
    notes: list[str]
    problems: dict[str, str]
    units: dict[str, str]  # of the columns whose cells have one, as in "12 kg"
    has_header: bool
    truths: dict[str, tuple] = field(default_factory=dict)  # what a column's 0 and 1 stand for


def read_table(path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Read the table in a text, xlsx or Parquet file."""
    path = Path(path).expanduser()
    raw = read_raw(path, options)
    notes: list[str] = []
    frame = data_rows(raw, notes)
    if frame.empty:
        raise TableError(f"{path} has no rows of data.")
    if raw.separator == " ":
        _require_full_rows(frame, raw.names)
    places = name_columns(frame, raw.names, notes)
    frame = frame[list(places.values())].set_axis(list(places), axis=1)

    spelling = Spelling.of(frame.head(HEAD_ROWS), options, raw.decimal)
    columns, problems, units, truths = {}, {}, {}, {}
    for name, column in frame.items():
        if column.dtype.kind not in "biuf":
            column, strays, unit = spelling.parse(column)
            if unit:
                units[name] = unit
                scale = "as fractions: 50% is 0.5" if unit == "%" else f"in {unit}"
                notes.append(f"Read {name!r} {scale}.")
            if len(strays):
                problems[name] = (
                    f"Column {name!r} holds numbers, but row {strays.index[0]} has "
                    f"{strays.iloc[0]!r} ({counted(len(strays), 'such cell')} in all). "
                    "Correct it, name it with --missing, or --ignore the column."
                )
        if column.dtype.kind == "b":
            truths[name] = _truths(raw.head, places[name])
        columns[name] = spelling.finite(column) if column.dtype.kind in "biuf" else column.array
    frame = without_summary(pd.DataFrame(columns, frame.index.rename("row"), copy=False), notes)
    shape = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
    notes.insert(0, f"Read {shape} from {path.name} ({raw.description}).")
    return Table(frame, notes, problems, units, raw.names is not None, truths)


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
            "write NA in gaps and put quotes around names with spaces, or name a --separator."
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
