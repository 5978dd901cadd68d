"""A last row that has no label, and holds the totals or the means of those above."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from sapwood.models.labels import tidy
from sapwood.tables.cells import NUMERIC_GAPS
from sapwood.tables.raw import HEAD_ROWS

_FEWEST_ROWS_TO_AVERAGE = 4
_MOST_WITNESSES = 10
_NO_CHANCE = 1e-5


class _Column(NamedTuple):
    above: np.ndarray
    last: float

    @property
    def leeway(self) -> float:
        """How far from a mean it may be. The cells above may have been rounded too."""
        return max(0.75 * _last_digit(self.last), 1e-12 * np.nanmax(np.abs(self.above)))


@np.errstate(all="ignore")
def without_summary(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    # Under text, a spreadsheet's AVERAGE gives an error.
    cells = {k: v for k, v in frame.iloc[-1].items() if tidy(v).casefold() not in NUMERIC_GAPS}
    if len(cells) < 2 or not all(isinstance(cell, float) for cell in cells.values()):
        return frame

    def columns() -> Iterator[_Column]:  # the first one nearly always settles it
        return (_Column(frame[name].to_numpy()[:-1], float(cell)) for name, cell in cells.items())

    row = frame.index[-1]
    if _are_totals(columns()):
        notes.append(f"Left out row {row}: it holds the totals of the rows above.")
        return frame.iloc[:-1]
    if all(map(_is_at_mean, columns())):
        if _is_no_accident(columns()):
            notes.append(f"Left out row {row}: it holds the means of the rows above.")
            return frame.iloc[:-1]
        if not any(last in above for above, last in columns()):
            notes.append(f"Kept row {row}, though it may hold the means of the rows above.")
    return frame


def _are_totals(columns: Iterator[_Column]) -> bool:
    n_towering = 0
    for above, last in columns:
        if not np.isclose(np.nansum(above), last, rtol=1e-3, atol=0):  # cells may be rounded
            return False
        # A series that doubles adds up to its next value too.
        n_towering += abs(last) > 3 * np.abs(np.nan_to_num(above)).max(initial=0)
    return n_towering > 1


def _is_at_mean(column: _Column) -> bool:
    filled = column.above[~np.isnan(column.above)]
    is_long = len(filled) >= _FEWEST_ROWS_TO_AVERAGE
    return is_long and abs(filled.mean() - column.last) <= column.leeway


def _is_no_accident(columns: Iterator[_Column]) -> bool:
    """Whether a real row would hardly lie so near all the means."""
    witnesses = list(islice(filter(_is_witness, columns), _MOST_WITNESSES))
    if not witnesses:
        return False
    if any(map(_has_new_digits, witnesses)):
        return True
    # The chance under a normal distribution, in which columns that move together count as one.
    offsets = np.nan_to_num([(c.above - c.last) / (2 * c.leeway) for c in witnesses])
    spreads = np.linalg.svd(offsets, compute_uv=False) ** 2 / offsets.shape[1]
    return np.prod(1 + 2 * np.pi * spreads) ** -0.5 < _NO_CHANCE


def _is_witness(column: _Column) -> bool:
    """Real rows often lie at zero, at a common value, or at the centre of a design."""
    above, last = column
    is_centre = np.isclose(last, (np.nanmin(above) + np.nanmax(above)) / 2, rtol=1e-12, atol=0)
    return last != 0 and np.mean(above == last) < 0.1 and not is_centre


def _has_new_digits(column: _Column) -> bool:
    """As a mean of measurements has, unless it is rounded."""
    values = pd.unique(column.above[~np.isnan(column.above)])[:HEAD_ROWS].tolist()
    is_varied = len(values) >= _FEWEST_ROWS_TO_AVERAGE
    return is_varied and _last_digit(column.last) < min(map(_last_digit, values))


def _last_digit(value: float) -> float:
    """Its place: 0.01 for 2.25, and 1 for 200."""
    return 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)
