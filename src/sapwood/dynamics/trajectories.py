"""`Trajectories`: a table's states and inputs over time, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.encodings import Elapsed, read_numbers
from sapwood.data.inputs import Unusable, read_input
from sapwood.data.labels import holds_dates
from sapwood.data.schema import as_pandas

FEWEST_POINTS = 8
FEWEST_IN_A_TRAJECTORY = 3
MOST_STATES = 20


@dataclass(frozen=True)
class Trajectories:
    """Rows in order of trajectory, and then of time.

    Attributes
    ----------
    time : str
    by : str or None
    states, inputs : tuple of str
    times : ndarray of shape (n_rows,)
    values : ndarray of shape (n_rows, n_states)
        NaN where a state was not measured.
    drives : ndarray of shape (n_rows, n_inputs)
        The inputs, with their gaps filled in.
    pieces : ndarray of shape (n_rows,)
        Each row's trajectory, from 0.
    labels : list
        What the user calls each trajectory.
    clock : Elapsed or None
        How dates became `times`.
    unit : str
        That of `times`, if they came from dates or durations.
    """

    time: str
    by: str | None
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    times: np.ndarray
    values: np.ndarray
    drives: np.ndarray
    pieces: np.ndarray
    labels: list[Any]
    clock: Elapsed | None = None
    unit: str = ""

    @classmethod
    def of(
        cls,
        table: Any,
        time: str,
        by: str | None = None,
        inputs: Sequence[str] = (),
    ) -> Trajectories:
        """The columns that have no other role are the states."""
        if not isinstance(table := as_pandas(table), pd.DataFrame | Mapping):
            raise ValueError("The trajectories must be a DataFrame, or a mapping of named columns.")
        frame = pd.DataFrame(table).rename(columns=str)
        if time not in frame.columns and time == frame.index.name:
            frame = frame.reset_index()
        states = _states(frame, time, by, inputs)
        labels: list[Any] = [None]
        pieces = np.zeros(len(frame), np.intp)
        if by is not None:
            pieces, found = pd.factorize(frame[by])
            labels = [str(label) for label in found]
            if (pieces < 0).any():
                raise ValueError(f"Column {by!r} is empty in row {frame.index[pieces.argmin()]}.")
        order = np.argsort(pieces, kind="stable")
        frame, pieces = frame.iloc[order], pieces[order]
        clock = _clock(frame[time])
        times = clock.read(frame[time]) if clock else _numbers(frame, time)
        _check_times(frame[time], times, pieces, by)
        values = np.column_stack([_numbers(frame, name) for name in states])
        drives = np.zeros((len(times), len(inputs)))
        for at, name in enumerate(inputs):
            drives[:, at] = times if name == time else _numbers(frame, name)
        unit = clock.unit if clock else "seconds" * (frame[time].dtype.kind == "m")
        read = cls(
            time, by, states, tuple(inputs), times, values, drives, pieces, labels, clock, unit
        )
        read._check_counts()
        for rows in read.rows:
            for column in drives[rows].T:
                is_known = np.isfinite(column)
                column[:] = np.interp(times[rows], times[rows][is_known], column[is_known])
        return read

    @property
    def rows(self) -> list[slice]:
        """Those of each trajectory."""
        return slices(self.pieces)

    def _check_counts(self) -> None:
        for name, column in zip(self.states, self.values.T, strict=True):
            if (count := np.isfinite(column).sum()) < FEWEST_POINTS:
                raise ValueError(
                    f"Too few points: {name!r} was measured {count} times, and a differential "
                    f"equation needs at least {FEWEST_POINTS}."
                )
            if np.nanmin(column) == np.nanmax(column):
                raise ValueError(f"{name!r} never changes, so it is no state. Leave it out.")
        needs = [FEWEST_IN_A_TRAJECTORY] * len(self.states) + [1] * len(self.inputs)
        for label, rows in zip(self.labels, self.rows, strict=True):
            counts = np.isfinite(np.hstack([self.values[rows], self.drives[rows]])).sum(axis=0)
            for name, count, need in zip(self.states + self.inputs, counts, needs, strict=True):
                if count < need:
                    where = "" if label is None else f" in the trajectory {label!r}"
                    raise ValueError(
                        f"Too few points: {name!r} has {count}{where}, and needs at least {need}."
                    )


def slices(pieces: np.ndarray) -> list[slice]:
    """Each run of equal numbers."""
    edges = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), len(pieces)]
    return list(map(slice, edges, edges[1:], strict=False))


def _states(
    frame: pd.DataFrame, time: str, by: str | None, inputs: Sequence[str]
) -> tuple[str, ...]:
    if frame.columns.has_duplicates:
        raise ValueError(
            f"Several columns are named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    for role, name in [("time", time), ("by", by), *(("inputs", one) for one in inputs)]:
        if name not in frame.columns and (role, name) != ("by", None):
            raise ValueError(f"{role} names {name!r}, but the columns are {list(frame.columns)}.")
    if by in (time, *inputs) or len(set(inputs)) < len(inputs):
        raise ValueError("A column is named twice among time, by and inputs.")
    states = tuple(name for name in frame.columns if name not in (time, by, *inputs))
    if not 0 < len(states) <= MOST_STATES:
        raise ValueError(
            f"A system has 1 to {MOST_STATES} states, which are the columns other than the time, "
            f"the inputs and `by`. The table has {len(states)}."
        )
    if len(frame) < FEWEST_POINTS:
        raise ValueError(
            f"Too few points: the table has {len(frame)} rows, and a differential equation needs "
            f"at least {FEWEST_POINTS}."
        )
    return states


def _clock(cells: pd.Series) -> Elapsed | None:
    if cells.dtype.kind in "biufm" or not holds_dates(cells):
        return None
    try:
        return read_input(str(cells.name), cells, False, {}, ()).elapsed
    except Unusable as reason:
        raise ValueError(f"Column {cells.name!r} cannot be the time: {reason}.") from None


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    cells = frame[name]
    try:
        values = read_numbers(name, cells.dt.total_seconds() if cells.dtype.kind == "m" else cells)
    except ValueError as error:
        raise ValueError(
            f"{error} If the column tells trajectories apart, name it as `by`; or leave it out."
        ) from None
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} has infinity in row {frame.index[np.isinf(values)][0]}.")
    return np.array(values, float)


def _check_times(cells: pd.Series, times: np.ndarray, pieces: np.ndarray, by: str | None) -> None:
    if np.isnan(times).any():
        raise ValueError(
            f"The time {cells.name!r} is missing in row {cells.index[np.isnan(times)][0]}."
        )
    steps = np.diff(times)
    for at in np.flatnonzero((steps <= 0) & (np.diff(pieces) == 0))[:1]:
        fault = f"runs backwards, from {cells.iloc[at]} to" if steps[at] else "repeats"
        advice = "Sort the rows by time" if steps[at] else "Keep one row for each time"
        other = ", or name the column that tells trajectories apart as `by`" * (by is None)
        raise ValueError(
            f"The time {cells.name!r} {fault} {cells.iloc[at + 1]} in row {cells.index[at + 1]}. "
            f"{advice}{other}."
        )
