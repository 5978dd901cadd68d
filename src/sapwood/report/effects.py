"""Each column's effect: the mean prediction over the rows, as that column alone is varied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sapwood.assessment.rows import raw_columns
from sapwood.formula.evaluation import evaluate
from sapwood.model.model import Model, class_scores, log_probabilities
from sapwood.report.column_axis import ColumnAxis
from sapwood.report.figures import (
    BLUE,
    GREY,
    add_dots,
    add_legend,
    finished,
    labelled,
    limits,
    line_style,
    new_axes,
    scale_for,
    set_title,
    shortened,
    thinned,
    told_apart,
)
from sapwood.report.model_plots import name_of, probability_of_second

_MOST_PREDICTIONS = 18_000  # for one curve
_MOST_ROWS_TO_AVERAGE = 5000
_MOST_CLASSES = 7


def plot_effect(model: Any, X: Any, y: Any, column: str | int, *, ax: Axes | None = None) -> Figure:
    """One column's effect, over the data. Labels and missing values get a point each.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier.
    X, y : array-like
        The rows to average over, and to draw.
    column : str or int
        Its name, or its position in `X` from 0. An indicator stands for its text column.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    fitted = model.result_.model
    if not (variables := fitted.schema.variables_of(column, "column")):
        raise ValueError(f"The column {column!r} could not be used, so it has no effect.")
    name = fitted.schema.encodings[variables[0]].column
    return Effects(model, X, y).plot(name, {None: fitted}, ax)


def columns_used(model: Model) -> list[str]:
    """In the order printed, with each text column in the place of its indicators."""
    owners = {name: one.name for one in model.inputs for name in one.variables}
    return list(dict.fromkeys(owners[name] for f in model.formulas for name in f.variables))


class Effects:
    """Some of a table's rows, ready for the effects in `model` or in other members of its front."""

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self._target, self._model = name_of(y), model.result_.model
        self._inputs = {one.name: one for one in self._model.schema.inputs}
        labels, counts = np.unique(np.ravel(y), return_counts=True)
        self._commonest = labels[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]
        X, self._y = thinned(X, y, _MOST_ROWS_TO_AVERAGE)
        self._table = raw_columns(self._model.schema, X)
        self._encoded: dict[int, dict[str, np.ndarray]] = {}

    def _variables(self, model: Model) -> dict[str, np.ndarray]:
        """Each member has its own lookups, and its own stand-ins for missing numbers."""
        if id(model) not in self._encoded:
            used = {name: model.schema.encodings[name] for name in model.variables}
            self._encoded[id(model)] = {n: e(self._table[e.column]) for n, e in used.items()}
        return self._encoded[id(model)]

    def _axis(self, column: str) -> ColumnAxis:
        return ColumnAxis.of(self._inputs[column], self._table[column])

    def curves(self, model: Model, axis: ColumnAxis) -> np.ndarray:
        """At each of the axis's steps, the mean prediction or each class's probability."""
        count = len(axis.steps)
        rows, _ = thinned(np.arange(len(self._y)), self._y, max(_MOST_PREDICTIONS // count, 50))
        table = {}
        for name, values in self._variables(model).items():
            if (encoding := model.schema.encodings[name]).column == axis.cells.name:
                table[name] = encoding(axis.cells).repeat(len(rows))
            else:
                table[name] = np.tile(values[rows], count)
        outputs = np.array([evaluate(f.nodes, table, count * len(rows)) for f in model.formulas])
        with np.errstate(all="ignore"):
            if model.has_probabilities:
                outputs = np.exp(log_probabilities(class_scores(outputs)))[-len(outputs) :]
            elif model.labels:
                outputs = outputs > 0
            return outputs.reshape(len(outputs), count, len(rows)).mean(axis=2)

    def strength(self, model: Model, column: str) -> float:
        """How far the column moves the mean prediction."""
        return float(np.ptp(self.curves(model, self._axis(column)), axis=1).max())

    def plot(self, column: str, members: Mapping[Any, Model], ax: Axes | None = None) -> Figure:
        """The curves of each member carry its key as their `gid`."""
        classes, axis = np.array(self._model.labels, object), self._axis(column)
        is_drawn = ~np.isnan(axis.places)
        places, y = thinned(axis.places[is_drawn], self._y[is_drawn])
        if len(classes) == 2:
            label, heights = probability_of_second(classes), 1.0 * (y == classes[1])
        elif len(classes):
            label, heights = "probability of each class", np.full(len(y), -0.05)
        else:
            label, heights = self._target, y.astype(float)
        title, name = (shortened(column, length, self._inputs) for length in (20, 40))
        ax = ax or (new_axes(3.2, "tight") if len(classes) > 2 else new_axes())
        labelled(ax, f"Effect of {title}", name, label)
        add_dots(ax, places, heights, GREY if len(y) > 40 else "#333333")
        shown = np.flatnonzero(np.isin(classes, self._commonest)) if len(classes) > 2 else [0]
        extent = [np.array([0, 1]) if len(classes) else heights]
        for gid, member in members.items():
            curves = self.curves(member, axis)
            colours = (line_style(i + 1)[0] if len(curves) > 1 else BLUE for i in range(len(shown)))
            lines = [
                axis.draw(ax, curve, color=colour, gid=gid)
                for curve, colour in zip(curves[shown], colours, strict=True)
            ]
            if member is self._model:
                extent.append(curves.ravel())
        if len(classes) > 2:
            _name_classes(ax, lines, list(classes[shown]), f"Effect of {title}")
        elif scale_for(heights) == "log":
            ax.set(yscale="log", ylim=limits(heights, "log"))
        else:  # a curve that diverges must not flatten the data
            low, high = limits(extent[0])
            ax.set_ylim(limits(np.concatenate(extent).clip(2 * low - high, 2 * high - low)))
        axis.mark(ax)
        return finished(ax)


def _name_classes(ax: Axes, lines: list, classes: list, title: str) -> None:
    names = told_apart(classes, 24)
    n_columns = 2 if max(map(len, names)) > 9 else 4
    place = {"loc": "lower center", "bbox_to_anchor": (0.42, 1), "ncols": n_columns}
    add_legend(ax, lines, names, fontsize=7, columnspacing=0.8, **place)
    ax.set(ylim=(-0.1, 1.05), yticks=[0, 0.5, 1])
    set_title(ax, title, lines_above=-(-len(names) // n_columns))
