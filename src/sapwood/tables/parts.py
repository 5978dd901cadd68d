"""Reading a table to predict for: a part at a time, with every row and cell as the file has it."""

import re
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.model import Model
from sapwood.tables.cells import PLAIN, Spelling, decimal_mark
from sapwood.tables.formats import plain_cells, read_raw_parts
from sapwood.tables.names import counted, hint, listed, match_name
from sapwood.tables.raw import DEFAULT_OPTIONS, HEAD_ROWS, ReadOptions, TableError
from sapwood.tables.table import name_columns
from sapwood.tables.text import USUAL_GAPS

_PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?[0-9]+)?"


class Parts:
    """Iterate once for the cells, whose columns are numbered. `places` has each name's number.

    Unlike `read_table`, this keeps totals, remarks and empty rows: whoever adds a column to a
    table expects it to line up.
    """

    def __init__(self, path: str | PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> None:
        self.path = Path(path).expanduser()
        self._rest = read_raw_parts(self.path, options)
        first = next(self._rest, None)
        if first is None or first.cells.empty:
            raise TableError(f"{path} has no rows of data.")
        self.first = first
        self.places = name_columns(first.cells, first.names, [])
        self._spelling = Spelling.of(first.cells.head(HEAD_ROWS), options, first.decimal)
        self._n_filled = len(first.names or self.places)
        # What a column's first numbers show holds for the rest of it.
        self._units: dict[int, str] = {}
        self._marks: dict[int, str | None] = {}

    @cached_property
    def header(self) -> list[str]:
        """A name for every column."""
        names = self.first.names
        known = dict(enumerate(names)) if names else {at: name for name, at in self.places.items()}
        return [known.get(place, "") for place in self.first.cells]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        cells, raw = self.first.cells, self.first
        while True:
            # A spreadsheet pads its foot with empty rows, so those wait for a filled one.
            filled = np.flatnonzero(cells.notna().any(axis=1) | raw.is_typed)
            end = filled[-1] + 1 if len(filled) else 0
            if end:
                yield cells.iloc[:end]
            if (following := next(self._rest, None)) is None:
                return
            raw = following
            cells = pd.concat([cells.iloc[end:], raw.cells]) if end < len(cells) else raw.cells

    def column(self, cells: pd.DataFrame, place: int) -> pd.Series:
        """A column to interpret. Between blanks, no cell of a short row has a known column."""
        column = cells[place].rename(self.header[place])
        if self.first.separator == " ":
            return column.where(cells.notna().sum(axis=1) == self._n_filled)
        return plain_cells(column) if self.first.is_typed else column

    def numbers(
        self, cells: pd.DataFrame, place: int, fitted: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """A column's numbers, in the `fitted` unit if they convert, and which cells are strays."""
        column, is_stray = self.column(cells, place), np.zeros(len(cells), dtype=bool)
        if not self._units.get(place):
            column = self._as_pandas_reads(column)
        unit = ""
        if column.dtype.kind not in "biuf":
            texts = (cell for cell in column.head(HEAD_ROWS) if isinstance(cell, str))
            self._marks[place] = mark = self._marks.get(place) or decimal_mark(texts)
            column, strays, unit = self._spelling.with_mark(mark).parse(
                column, as_numbers=True, unit=self._units.get(place), fitted=fitted
            )
            is_stray = cells.index.isin(strays.index)
        values = self._spelling.finite(column)
        if unit and fitted and unit != fitted:
            raise TableError(
                f"{column.name!r} is in {unit}, but the model was fitted on "
                f"{'plain numbers' if fitted == PLAIN else fitted}."
            )
        if not np.isnan(values).all():
            self._units.setdefault(place, unit)
        return values, is_stray

    def _as_pandas_reads(self, column: pd.Series) -> pd.Series:
        """Plain numbers at speed, as they come from the parser when a file is read whole."""
        if not (mark := self.first.plain_decimal):
            return column
        texts = column.str.lstrip(" ")
        texts = texts.mask(texts.isin(USUAL_GAPS))
        if not texts.str.fullmatch(_PLAIN_NUMBER.format(re.escape(mark))).all():
            return column
        return texts.str.replace(mark, ".").astype("float64[pyarrow]")


def find_inputs(model: Model, parts: Parts, notes: list[str]) -> dict[str, int]:
    """The place in the file of each input that the formulas use."""
    wanted = [one.name for one in model.inputs]
    names = [one.name for one in model.schema.inputs]
    is_nameless = names == [f"x{at}" for at in range(len(names))] or model.schema.headerless_width
    if parts.first.names and not (is_nameless and wanted and parts.places.keys().isdisjoint(names)):
        return _by_name(wanted, {*names, model.schema.target}, parts)
    if wanted and not is_nameless:
        raise TableError(
            f"{parts.path} has no header, so {listed(wanted)} cannot be found. "
            "Add one, or use --header if the first row holds names."
        )
    places = _by_position(model, parts, notes) if wanted else {}
    return {name: places[name] for name in wanted}


def _by_name(wanted: list[str], known: set[str | None], parts: Parts) -> dict[str, int]:
    # A column that has one of the model's names exactly is never a loose match for another.
    others = [name for name in parts.places if name not in known]
    found = {
        name: name if name in parts.places else match_name(name, others, "The model's column")
        for name in wanted
    }
    if absent := [name for name in wanted if found[name] is None]:
        advice = hint(
            absent[0], others or list(parts.places), "other column" if others else "column"
        )
        raise TableError(f"The formula needs {listed(absent)}, which {parts.path} lacks. {advice}")
    matches = list(found.values())
    for name, match in found.items():
        if matches.count(match) > 1 or parts.header.count(str(match)) > 1:
            raise TableError(f"It is unclear which column of {parts.path} is {name!r}. Rename one.")
    return {name: parts.places[str(match)] for name, match in found.items()}


def _by_position(model: Model, parts: Parts, notes: list[str]) -> dict[str, int]:
    """The file has the training file's columns, or all but the target, or only the inputs."""
    schema, filled = model.schema, list(parts.places.values())
    inputs = [one.name for one in schema.inputs]
    every = [f"x{at}" for at in range(schema.headerless_width or 0)] or inputs
    layouts = {
        "as in training": every,
        "as in training, without the target": [name for name in every if name != schema.target],
        "as the model's inputs": inputs,
    }
    # An empty column among the others is either padding or all missing.
    span = list(range(filled[0], filled[-1] + 1)) if filled else []
    for description, layout in layouts.items():
        for places in (filled, span):
            if len(places) == len(layout) and set(inputs) <= set(layout):
                notes.append(f"Took the {counted(len(places), 'column')} in order, {description}.")
                return dict(zip(layout, places, strict=True))
    widths = " or ".join(dict.fromkeys(str(len(layout)) for layout in layouts.values()))
    raise TableError(
        f"The model was fitted on columns with no names, so it needs {widths} columns in the same "
        f"order. {parts.path} has {len(filled)}."
    )
