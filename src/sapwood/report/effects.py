"""Each column's effect: the mean prediction over the rows, as that column alone is varied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sapwood.formula.evaluation import evaluate
from sapwood.model.model import Model, class_scores, log_probabilities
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

_N_STEPS = 60
_MOST_PREDICTIONS = 18_000  # for one curve
_MOST_ROWS_TO_AVERAGE = 5000
_MOST_CLASSES = 7


def plot_effect(model: Any, X: Any, y: Any, column: str | int, *, ax: Axes | None = None) -> Figure:
    """One column's effect, over the data. A text column gets a point for each of its labels.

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
    variable = fitted.schema.variables_of(column, "column")[0]
    name = next(one.name for one in fitted.schema.inputs if variable in one.variables)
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
        self._variables = {name: values.to_numpy() for name, values in model.encode(X).items()}

    def _values(self, column: str) -> np.ndarray:
        """Numbers as they are, and text as the position of each row's label."""
        if not (one := self._inputs[column]).labels:
            return self._variables[column]
        held = one.indicators.items()
        return np.sum([self._variables[name] * one.labels.index(label) for name, label in held], 0)

    def curves(self, model: Model, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Values of the column, and at each the mean prediction or each class's probability."""
        one, values = self._inputs[column], self._values(column)
        steps = np.arange(len(one.labels)) if one.labels else np.unique(values)
        if len(steps) > 2 and not one.labels:
            spaced = np.geomspace if scale_for(values) == "log" else np.linspace
            steps = spaced(steps[0], steps[-1], _N_STEPS)
        rows, _ = thinned(np.arange(len(values)), values, _MOST_PREDICTIONS // len(steps))
        table = {name: np.tile(self._variables[name][rows], len(steps)) for name in model.variables}
        varied = steps.repeat(len(rows))
        table |= (
            {n: e.at(varied) for n, e in one.encodings.items()} if one.labels else {column: varied}
        )
        outputs = np.array([evaluate(f.nodes, table, len(varied)) for f in model.formulas])
        with np.errstate(all="ignore"):
            if model.has_probabilities:
                outputs = np.exp(log_probabilities(class_scores(outputs)))[-len(outputs) :]
            elif model.labels:
                outputs = outputs > 0
            return steps, outputs.reshape(len(outputs), len(steps), len(rows)).mean(axis=2)

    def strength(self, model: Model, column: str) -> float:
        """How far the column moves the mean prediction."""
        return float(np.ptp(self.curves(model, column)[1], axis=1).max())

    def plot(self, column: str, members: Mapping[Any, Model], ax: Axes | None = None) -> Figure:
        """The curves of each member carry its key as their `gid`."""
        classes, labels = np.array(self._model.labels, object), self._inputs[column].labels
        values, y = thinned(self._values(column), self._y)
        if len(classes) == 2:
            label, heights = probability_of_second(classes), 1.0 * (y == classes[1])
        elif len(classes):
            label, heights = "probability of each class", np.full(len(values), -0.05)
        else:
            label, heights = self._target, y.astype(float)
        title, name = (shortened(column, length, self._inputs) for length in (20, 40))
        ax = ax or (new_axes(3.2, "tight") if len(classes) > 2 else new_axes())
        labelled(ax, f"Effect of {title}", name, label)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values)) if labels else 0
        add_dots(ax, values + jitter, heights, GREY if len(values) > 40 else "#333333")
        shown = np.flatnonzero(np.isin(classes, self._commonest)) if len(classes) > 2 else [0]
        extent = [np.array([0, 1]) if len(classes) else heights]
        for gid, member in members.items():
            steps, curves = self.curves(member, column)
            style: dict[str, Any] = {"linewidth": 1.8, "marker": "o" if len(steps) <= 2 else ""}
            if labels:  # nothing lies between two labels
                style = {"linestyle": "none", "marker": "D"}
            colours = (line_style(i + 1)[0] if len(curves) > 1 else BLUE for i in range(len(shown)))
            lines = [
                ax.plot(steps, curve, color=colour, gid=gid, **style)[0]
                for curve, colour in zip(curves[shown], colours, strict=True)
            ]
            if member is self._model:
                extent.append(curves.ravel())
        if len(classes) > 2:
            names = told_apart(list(classes[shown]), 24)
            n_columns = 2 if max(map(len, names)) > 9 else 4
            place = {"loc": "lower center", "bbox_to_anchor": (0.42, 1), "ncols": n_columns}
            add_legend(ax, lines, names, fontsize=7, columnspacing=0.8, **place)
            ax.set(ylim=(-0.1, 1.05), yticks=[0, 0.5, 1])
            set_title(ax, f"Effect of {title}", lines_above=-(-len(names) // n_columns))
        elif scale_for(heights) == "log":
            ax.set(yscale="log", ylim=limits(heights, "log"))
        else:  # a curve that diverges must not flatten the data
            low, high = limits(extent[0])
            ax.set_ylim(limits(np.concatenate(extent).clip(2 * low - high, 2 * high - low)))
        if labels:
            names = ["(missing)" if label is None else label for label in labels]
            names = told_apart(names, 16, 2 if len(labels) < 6 else 1)
            ax.set_xticks(steps, names, parse_math=False, fontsize=min(8, 130 / len(labels)))
            ax.set_xlim(-0.5, len(labels) - 0.5)
        elif scale_for(self._values(column)) == "log":
            ax.set_xscale("log")
        elif len(steps) <= 2:
            ax.set_xticks(steps)
        return finished(ax)
