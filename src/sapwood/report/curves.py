"""A formula in one input, drawn through the points with its band: a panel for each experiment."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sapwood.assessment.rows import Rows, raw_columns
from sapwood.data.encodings import find_labels
from sapwood.data.labels import label_key, tidy
from sapwood.model import Model
from sapwood.report.column_axis import ColumnAxis
from sapwood.report.figures import (
    BLUE,
    add_dots,
    finished,
    labelled,
    limits,
    scale_for,
    shortened,
    thinned,
)

MOST_PANELS = 24
_N_STEPS = 150
_MOST_POINTS = 600
_MOST_ERROR_BARS = 100
_INK = "#333333"


def plot_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    sigma: Any = None,
    intervals: Any = None,
    experiment: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """A formula in one input, through the points. Each experiment or label gets a panel.

    The dark band holds the true curve, and the light one a new observation, each at 95%.

    Parameters
    ----------
    model : estimator
        A fitted regressor.
    X, y : array-like
        The rows of the fit.
    sigma : array-like, optional
        Their error bars.
    intervals : Intervals, optional
        The result of `model.intervals`. It is otherwise worked out here.
    experiment : optional
        The only one to draw. By default, up to 24 are.
    ax : Axes, optional
        Where to draw one panel. By default, on a new figure.

    Returns
    -------
    Figure
    """
    rows = Rows.of(X, y, sigma=sigma)
    if not (curves := Curves.of(model.result_.model, rows)):
        raise ValueError("A curve needs a formula in one column of numbers. Try plot_effect.")
    if intervals is None and hasattr(model, "intervals"):
        has_own = hasattr(model, "constants_")
        intervals = model.intervals() if has_own else model.intervals(X, y, **rows.given)
    labels = list(curves.panels)
    if experiment is not None:
        labels = [one for one in labels if label_key(one) == label_key(tidy(experiment))]
        if not labels:
            raise ValueError(f"There is no experiment {experiment!r}.")
    if len(labels := labels[:MOST_PANELS]) == 1:
        return curves.plot(labels[0], intervals, ax)
    if ax is not None:
        raise ValueError("ax holds one panel, so name its experiment.")
    across = math.ceil(math.sqrt(len(labels)))
    down = math.ceil(len(labels) / across)
    figure = Figure(figsize=(3.2 * across, 2.5 * down), layout="constrained")
    for place, label in enumerate(labels, 1):
        curves.plot(label, intervals, figure.add_subplot(down, across, place))
    return figure


class Curves:
    """`panels` has the positions of each one's rows, in which only the column `name` varies."""

    def __init__(self, model: Model, rows: Rows, table: pd.DataFrame, name: str, by: str) -> None:
        self._model, self._rows, self._table, self._name, self._by = model, rows, table, name, by
        self._input = next(one for one in model.inputs if one.name == name)
        labels = next((one.labels for one in model.inputs if one.name == by), ("",))
        codes = find_labels(table[by], labels) if by else np.zeros(len(table), int)
        codes = np.where(table[name].isna(), -1, codes)
        found = pd.Series(codes).groupby(codes).indices
        self.panels = {labels[at] or "(missing)": found[at] for at in sorted(found) if at >= 0}

    @classmethod
    def of(cls, model: Model, rows: Rows) -> Curves | None:
        """None, unless there is one input besides a column of labels and what is fixed by it."""
        labels = [one.name for one in model.inputs if one.labels]
        if model.labels or len(labels) > 1 or not model.inputs:
            return None
        columns = raw_columns(model.schema, rows.X)
        table = pd.DataFrame({one.name: columns[one.name] for one in model.inputs})
        counts = table.groupby(labels, dropna=False).nunique().max() if labels else table.nunique()
        varying = counts.index[counts > 1]
        return cls(model, rows, table, varying[0], "".join(labels)) if len(varying) == 1 else None

    def plot(self, label: str, intervals: Any, ax: Axes | None = None) -> Figure:
        """All panels have the same axes, so that they can be compared."""
        own, target, column = self.panels[label], self._rows.target, self._table[self._name]
        whole = ColumnAxis.of(self._input, column.dropna())
        axis = ColumnAxis.of(self._input, column.iloc[own], _N_STEPS, whole.kind)
        settings = self._table.iloc[own[[0] * len(axis.steps)]].reset_index(drop=True)
        settings[self._name] = axis.cells
        title = f"{self._by} {label}" if self._by else "The curve through the points"
        ax = labelled(ax, shortened(title, 30), self._name, str(target.name))
        if intervals is not None:
            band = intervals.predict(settings)
            for low, high, alpha in (("low", "high", 0.12), ("mean_low", "mean_high", 0.25)):
                ax.fill_between(axis.steps, band[low], band[high], color=BLUE, alpha=alpha, lw=0)
        shown, places = thinned(own, axis.places, _MOST_POINTS)
        y = target.to_numpy(float)
        if "sigma" in self._rows.given and len(shown) <= _MOST_ERROR_BARS:
            bars = self._rows.given["sigma"].to_numpy(float)[shown]
            ax.errorbar(places, y[shown], bars, fmt="none", ecolor=_INK, elinewidth=0.7)
        add_dots(ax, places, y[shown], _INK)
        axis.draw(ax, self._model.formulas[0](settings), color=BLUE)
        scale = scale_for(y)
        ends = limits(y, "log") if scale == "log" else limits(np.array(limits(y)))
        ax.set(yscale=scale, ylim=ends)
        whole.mark(ax)
        ax.set_xlim(limits(whole.steps, "log" if whole.kind == "log" else "linear"))
        return finished(ax)
