"""A column as the user has it, laid along the horizontal axis of a plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D

from sapwood.data.encodings import find_labels
from sapwood.data.inputs import Input
from sapwood.report.figures import scale_for, told_apart

_N_STEPS = 60
_MOST_DATES = 600  # enough to show the months of some decades
_MOST_LABELS = 20


@dataclass(frozen=True)
class ColumnAxis:
    """Where a column's rows lie, and the values at which a curve is worked out.

    Attributes
    ----------
    places : ndarray
        For each row. NaN is not drawn.
    steps : ndarray
        The places of the curve's points.
    cells : Series
        What the column holds at each step. The last is missing if `has_gap`.
    kind : {"linear", "log", "dates", "labels"}
    has_gap : bool
        Whether missing numbers have a place, to the right of all others.
    """

    places: np.ndarray
    steps: np.ndarray
    cells: pd.Series
    kind: str
    has_gap: bool = False

    @classmethod
    def of(
        cls, one: Input, column: pd.Series, n_steps: int = _N_STEPS, kind: str = ""
    ) -> ColumnAxis:
        """By default, the `kind` suits the column's values."""
        if one.labels:
            return cls._of_labels(one, column)
        values, is_missing = column.to_numpy(), column.isna().to_numpy()
        cells = (
            np.unique(values[~is_missing]) if not is_missing.all() else np.zeros(1, values.dtype)
        )
        if one.elapsed:  # Days in between may be of a kind that never occurs, such as Sundays.
            kind, cells = "dates", cells[:: 1 + len(cells) // _MOST_DATES]
            places, steps = date2num(values), date2num(cells)
        else:
            kind = kind or (scale_for(values[~is_missing]) if len(cells) > 2 else "linear")
            if len(cells) > 2:
                spaced = np.geomspace if kind == "log" else np.linspace
                cells = spaced(cells[0], cells[-1], n_steps)
            places, steps = values, cells
        found = pd.Series(cells, name=one.name)
        if not is_missing.any():
            return cls(places, steps, found, kind)
        low, high = steps[[0, -1]]
        beyond = high * (high / low) ** 0.2 if kind == "log" else high + (0.2 * (high - low) or 1)
        places, steps = np.where(is_missing, beyond, places), np.append(steps, beyond)
        return cls(places, steps, found.reindex(range(len(steps))), kind, True)

    @classmethod
    def _of_labels(cls, one: Input, column: pd.Series) -> ColumnAxis:
        codes = find_labels(column, one.labels)
        counts = np.bincount(codes[codes >= 0], minlength=len(one.labels))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABELS])
        places = pd.Index(shown).get_indexer(codes)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(codes))
        cells = pd.Series([one.labels[at] for at in shown], name=one.name, dtype=object)
        places = np.where(places < 0, np.nan, places + jitter)
        return cls(places, np.arange(len(shown)), cells, "labels")

    def draw(self, ax: Axes, heights: np.ndarray, **style: Any) -> Line2D:
        """Nothing lies between two labels, or between a number and a missing one."""
        if self.kind == "labels":
            size = 6 if len(heights) < 10 else 4
            return ax.plot(self.steps, heights, "D", markersize=size, **style)[0]
        count = len(heights) - self.has_gap
        if self.has_gap:
            ax.plot(self.steps[count:], heights[count:], "D", **style)
        style |= {"linewidth": 1.8 if count <= 200 else 1, "marker": "o" if count <= 2 else ""}
        return ax.plot(self.steps[:count], heights[:count], **style)[0]

    def mark(self, ax: Axes) -> None:
        """Set the scale and the ticks."""
        steps = self.steps[: len(self.steps) - self.has_gap]
        if self.kind == "labels":
            names = ["(missing)" if label is None else label for label in self.cells]
            names = told_apart(names, 16, 2 if len(names) < 6 else 1)
            ax.set_xticks(steps, names, parse_math=False, fontsize=min(8, 130 / len(names)))
            ax.set_xlim(-0.5, len(names) - 0.5)
        elif self.kind == "dates":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
            in_full = ["%Y", "%b %Y", "%d %b %Y", "%d %b %H:%M", "%H:%M", "%H:%M:%S"]
            ticks = ConciseDateFormatter(locator, None, in_full, in_full, show_offset=False)
            ax.xaxis.set_major_formatter(ticks)
        elif self.kind == "log":
            ax.set_xscale("log")
        elif len(steps) <= 2:
            ax.set_xticks(steps)
        if self.has_gap:
            ax.set_xticks([tick for tick in ax.get_xticks() if steps[0] <= tick <= steps[-1]])
            place = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
            ax.text(self.steps[-1], -0.04, "missing", fontsize=7, **place)
