"""From a file's raw cells to a table of named columns, each of numbers or of labels."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.tables import cells
from sapwood.tables.formats import read_raw
from sapwood.tables.names import counted, made_unique
from sapwood.tables.options import ReadOptions, TableError
from sapwood.tables.raw import HEAD_ROWS

DEFAULT_OPTIONS = ReadOptions()
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|std|sd|min|max):?", re.IGNORECASE)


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


def read_table(path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Read the table in a text, xlsx or Parquet file."""
    path = Path(path).expanduser()
    raw = read_raw(path, options)
    notes: list[str] = []
    frame = _data_rows(raw.cells, raw.names, notes)
    if frame.empty:
        raise TableError(f"{path} has no rows of data.")
    if raw.separator == " ":
        _require_full_rows(frame, raw.names)
    places = name_columns(frame, raw.names, notes)
    frame = frame[list(places.values())].set_axis(list(places), axis=1)

    spelling = cells.Spelling.of(frame.head(HEAD_ROWS), options, raw.decimal)
    columns, problems, units = {}, {}, {}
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
        columns[name] = spelling.finite(column) if column.dtype.kind in "biuf" else column.array
    frame = pd.DataFrame(columns, frame.index.rename("row"), copy=False)
    if _ends_in_totals(frame):
        notes.append(f"Left out row {frame.index[-1]}: it holds the totals of the rows above.")
        frame = frame.iloc[:-1]
    shape = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
    notes.insert(0, f"Read {shape} from {path.name} ({raw.description}).")
    return Table(frame, notes, problems, units, raw.names is not None)


def _data_rows(frame: pd.DataFrame, names: list[str] | None, notes: list[str]) -> pd.DataFrame:
    """Leave out empty rows, comments, repeated headers, and totals or remarks at the foot."""
    # Only a row with no number can be one of the first three kinds, and such rows are few.
    doubtful = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        if column.dtype.kind in "biuf":
            doubtful &= column.isna().to_numpy()
        if not doubtful.any():
            break
    empty, other = [], []
    for row, values in zip(frame.index[doubtful], frame[doubtful].to_numpy(), strict=True):
        texts = [text for text in map(cells.tidy, values) if text]
        if not texts:
            empty.append(row)
        elif re.match(r"#( |$|[a-z])", texts[0]) or texts == [name for name in names or [] if name]:
            other.append(row)
    if empty or other:
        frame = frame.drop(index=empty + other)
    while len(frame) > 2 and _is_footer(frame):
        other.append(frame.index[-1])
        frame = frame.iloc[:-1]
    if other:
        rows = ", ".join(map(str, sorted(other)[:10])) + ", ..." * (len(other) > 10)
        notes.append(f"Left out totals, remarks or repeated headers in row {rows}.")
    return frame


def _is_footer(frame: pd.DataFrame) -> bool:
    texts = {place: text for place, cell in frame.iloc[-1].items() if (text := cells.tidy(cell))}
    place, label = next(iter(texts.items()), (0, ""))
    is_remark = len(texts) == 1 < frame.shape[1] and not cells.is_number(label)
    # Max is also a name, so it counts only below another summary.
    is_summary = _SUMMARY.fullmatch(label) and (
        label.lower() not in ("min", "max", "sd", "std")
        or _SUMMARY.fullmatch(cells.tidy(frame[place].iloc[-2]))
    )
    # A label that the rows above use too is a category.
    return bool(is_remark or is_summary) and (frame[place] == frame[place].iloc[-1]).sum() == 1


@np.errstate(all="ignore")
def _ends_in_totals(frame: pd.DataFrame) -> bool:
    """Whether the last row has no label, and each of its numbers is the sum of those above."""
    totals = frame.iloc[-1].dropna()
    if len(totals) < 2 or not all(isinstance(cell, float) for cell in totals):
        return False
    n_towering = 0
    for name, total in totals.items():
        above = frame[name].to_numpy()[:-1]
        if not np.isclose(np.nansum(above), total, rtol=1e-3, atol=0):  # cells may be rounded
            return False
        # A series that doubles adds up to its next value too.
        n_towering += abs(total) > 3 * np.abs(np.nan_to_num(above)).max(initial=0)
    return n_towering > 1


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
    kept = [
        place for place in frame if given.get(place) or any(map(cells.tidy, frame[place].array))
    ]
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
