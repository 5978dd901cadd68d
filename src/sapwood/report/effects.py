"""Each column's effect: the mean prediction over the rows, as that column alone is varied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from sapwood.assessment.fitted import formulas_of
from sapwood.formula.evaluation import evaluate
from sapwood.models.outputs import chances
from sapwood.report.figures import (
    BLUE,
    GREY,
    add_dots,
    add_legend,
    labelled,
    limits,
    line_style,
    scale_for,
    shortened,
    thinned,
)
from sapwood.report.model_plots import name_of

_N_STEPS = 60
_MOST_ROWS_TO_AVERAGE = 100
_MOST_CLASSES = 7


def plot_effect(model: Any, X: Any, y: Any, column: str | int, *, ax: Axes | None = None) -> Figure:
    """One column's effect, over the data. The column goes by name, or by position from 0."""
    effects = Effects(model, X, y)
    names = list(effects.columns)
    if column not in names and column not in range(len(names)):
        raise ValueError(f"The model has no column {column!r}.")
    return effects.plot(column if isinstance(column, str) else names[column], {None: model}, ax)


def columns_used(model: Any) -> list[str]:
    return list(dict.fromkeys(name for formula in formulas_of(model) for name in formula.variables))


class Effects:
    """Some of a table's rows, ready for the effects in `model` or in other members of its front."""

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self._target, self._model = name_of(y), model
        labels, counts = np.unique(np.ravel(y), return_counts=True)
        self._commonest = labels[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]
        X, self._y = thinned(X, y)
        self.columns = {name: values.to_numpy() for name, values in model.encode(X).items()}

    def curves(self, model: Any, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Values of the column, and at each the mean prediction or the chance of each class."""
        values = self.columns[column]
        steps = np.unique(values)
        if len(steps) > 2:
            spaced = np.geomspace if scale_for(values) == "log" else np.linspace
            steps = spaced(steps[0], steps[-1], _N_STEPS)
        rows = np.arange(0, len(values), 1 + (len(values) - 1) // _MOST_ROWS_TO_AVERAGE)
        table = {
            name: np.tile(self.columns[name][rows], len(steps)) for name in columns_used(model)
        }
        table[column] = steps.repeat(len(rows))
        outputs = np.array(
            [evaluate(f.nodes, table, len(table[column])) for f in formulas_of(model)]
        )
        with np.errstate(all="ignore"):
            if hasattr(model, "predict_proba"):
                outputs = chances(outputs)[-len(outputs) :]
            elif is_classifier(model):
                outputs = outputs > 0
            return steps, outputs.reshape(len(outputs), len(steps), len(rows)).mean(axis=2)

    def strength(self, model: Any, column: str) -> float:
        return float(np.ptp(self.curves(model, column)[1], axis=1).max())

    def plot(self, column: str, members: Mapping[Any, Any], ax: Axes | None = None) -> Figure:
        """The curves of each member carry its key as their `gid`."""
        classes, values = getattr(self._model, "classes_", []), self.columns[column]
        if len(classes) == 2:
            label, heights = f"chance of {classes[1]}", 1.0 * (self._y == classes[1])
        elif len(classes):
            label, heights = "chance of each class", np.full(len(values), -0.05)
        else:
            label, heights = self._target, self._y.astype(float)
        ax = labelled(ax, f"Effect of {column}", column, label)
        add_dots(ax, values, heights, GREY if len(values) > 40 else "#333333")
        shown = np.flatnonzero(np.isin(classes, self._commonest)) if len(classes) > 2 else [0]
        reach = [np.array([0, 1]) if len(classes) else heights]
        for gid, member in members.items():
            steps, curves = self.curves(member, column)
            style = {"gid": gid, "linewidth": 1.8, "marker": "o" if len(steps) <= 2 else ""}
            colours = (line_style(i + 1)[0] if len(curves) > 1 else BLUE for i in range(len(shown)))
            lines = [
                ax.plot(steps, curve, color=colour, **style)[0]
                for curve, colour in zip(curves[shown], colours, strict=True)
            ]
            if member is self._model:
                reach.append(curves.ravel())
        if len(classes) > 2:
            names = [shortened(classes[index], 14) for index in shown]
            add_legend(ax, lines, names, ncols=min(len(names), 4), loc="upper center", fontsize=7)
            ax.set(ylim=(-0.1, 1.2 if len(names) <= 4 else 1.35), yticks=[0, 0.5, 1])
        elif scale_for(heights) == "log":
            ax.set(yscale="log", ylim=limits(heights, "log"))
        else:  # a curve that runs wild must not flatten the data
            low, high = limits(reach[0])
            ax.set_ylim(limits(np.concatenate(reach).clip(2 * low - high, 2 * high - low)))
        if scale_for(values) == "log":
            ax.set_xscale("log")
        ax.minorticks_off()
        if len(steps) <= 2:
            ax.set_xticks(steps)
        return ax.figure
