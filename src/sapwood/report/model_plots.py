"""Plots of a fitted model. Each draws on `ax` or on a new figure, and returns the figure."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sapwood.learners.base import predicts_classes
from sapwood.report.figures import (
    BLUE,
    GREY,
    ORANGE,
    add_dots,
    add_legend,
    finished,
    labelled,
    limits,
    new_axes,
    scale_errors,
    scale_for,
    shortened,
    thinned,
    told_apart,
)

_MOST_EPOCHS = 400
_MOST_CLASSES_WITH_COUNTS = 12
_DIAGONAL: dict[str, Any] = {"color": "#333333", "linewidth": 0.8, "zorder": 1}


def name_of(y: Any) -> str:
    """The target's name."""
    name = getattr(y, "name", None)
    return "y" if name is None else str(name)


def probability_of_second(classes: np.ndarray) -> str:
    """The label of an axis, for two classes."""
    return f"probability of {shortened(classes[1], 22, classes)}"


class Outcomes(NamedTuple):
    """What was observed and predicted on some rows, with any probabilities by (row, class)."""

    observed: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None = None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> Outcomes:
        """Predict these rows; of a regressor's, only as many as can be drawn."""
        X, y = (X, np.ravel(y)) if predicts_classes(model) else thinned(X, y)
        probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
        return cls(y, model.predict(X), probabilities)

    @classmethod
    def read(cls, predictions: pd.DataFrame) -> Outcomes:
        """Take the rows of `Assessment.predictions`."""
        observed, predicted, *probabilities = (
            column.to_numpy() for _, column in predictions.items()
        )
        return cls(observed, predicted, np.transpose(probabilities) if probabilities else None)


def plot_front(model: Any, *, ax: Axes | None = None) -> Figure:
    """The error and size of each member of the front, with a ring round the choice.

    Parameters
    ----------
    model : estimator
        A fitted `SymbolicRegressor` or `SymbolicClassifier`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    if not hasattr(model, "front_"):
        raise ValueError("Only a fitted SymbolicRegressor or SymbolicClassifier has a front.")
    ax = labelled(ax, "Error against size", "size", model.result_.loss.label)
    sizes = model.front_["size"].to_numpy()
    losses = model.front_[["train_loss", "estimated_loss"]].to_numpy()
    train, expected = model.result_.loss.as_error(losses.T)
    scale_errors(ax, "y", np.append(train, expected))
    lines = ax.plot(sizes, train, ".-", color=GREY, linewidth=1, markersize=4)
    lines += ax.plot(sizes, expected, color=BLUE, linewidth=1.2)
    for row, point in enumerate(zip(sizes, expected, strict=True)):
        ax.plot(*point, "o", color=BLUE, markersize=5, gid=f"dot-{row}")
    ring = sizes[model.choice_], expected[model.choice_]
    lines += ax.plot(*ring, "o", color=ORANGE, markerfacecolor="none", markersize=10)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    add_legend(ax, lines, ["on training rows", "expected on new rows", "the choice"])
    return finished(ax)


def plot_learning(model: Any, *, ax: Axes | None = None) -> Figure:
    """The leader's error as the search went on. Each band is a layer, under its number of rows.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    history = model.history_
    step = "round" if model.result_.has_front else "generation"
    ax = labelled(ax, "Error as the search went on", step, model.result_.loss.label)
    if history.empty:
        return finished(ax)
    shown = history.iloc[np.unique(np.linspace(0, len(history) - 1, _MOST_EPOCHS, dtype=int))]
    losses = shown[["train_loss", "validation_loss"]].to_numpy(float)
    train, validation = model.result_.loss.as_error(losses.T)
    scale_errors(ax, "y", np.append(train, validation))
    marker = "." if len(shown) < 40 else ""
    lines = ax.plot(shown["generation"], train, color=BLUE, marker=marker)
    if np.isfinite(validation).any():
        lines += ax.plot(shown["generation"], validation, color=ORANGE, marker=marker)
        add_legend(ax, lines, ["training rows", "validation rows"], loc="center right")
    layers = history.drop_duplicates("layer")
    edges = np.append(layers["generation"], history["generation"].iloc[-1] + 1) - 0.5
    style = {"transform": ax.get_xaxis_transform(), "fontsize": 7, "color": "#595959"}
    for index, n_rows in enumerate(layers["rows"]):
        start, end = edges[index : index + 2]
        ax.axvspan(start, end, color="#000000", alpha=0.02 + 0.06 * (index % 2), linewidth=0)
        is_narrow = end - start < 0.25 * np.ptp(edges)
        turn = {"rotation": 90 * is_narrow, "ha": "center", "va": "top"}
        ax.text((start + end) / 2, 0.98, f"{n_rows:,} rows", **turn, **style)
    ax.set_xlim(edges[0], edges[-1])
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return finished(ax)


def plot_predictions(
    model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, ax: Axes | None = None
) -> Figure:
    """Predicted against observed, for up to 300 rows of each set.

    Parameters
    ----------
    model : estimator
        A fitted regressor.
    X, y : array-like
        The training rows.
    X_test, y_test : array-like, optional
        Held-out rows, which are drawn over them.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    return draw_predictions(outcomes_by_set(model, X, y, X_test, y_test), name_of(y), ax)


def plot_residuals(
    model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, ax: Axes | None = None
) -> Figure:
    """What the formula misses, against what it predicts, for up to 300 rows of each set.

    Parameters
    ----------
    model : estimator
        A fitted regressor.
    X, y : array-like
        The training rows.
    X_test, y_test : array-like, optional
        Held-out rows, which are drawn over them.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    return draw_residuals(outcomes_by_set(model, X, y, X_test, y_test), name_of(y), ax)


def outcomes_by_set(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> dict[str, Outcomes]:
    """Those of the training rows, and of any held-out ones."""
    sets = {"training": (X, y), "held out": (X_test, y_test)}
    return {name: Outcomes.of(model, *rows) for name, rows in sets.items() if rows[1] is not None}


def draw_predictions(sets: Mapping[str, Outcomes], target: str, ax: Axes | None = None) -> Figure:
    """As `plot_predictions`, from predictions that are already made."""
    ax = labelled(ax, "Predicted against observed", f"observed {target}", "predicted")
    observed, predicted = _scatter(ax, sets, lambda y, p: (y, p))
    scale = scale_for(observed) if (predicted > 0).all() else "linear"
    ends = limits(np.append(observed, predicted), scale)
    ax.plot(ends, ends, **_DIAGONAL)
    if scale == "log":
        ax.set(xscale=scale, yscale=scale)
    ax.set(xlim=limits(observed, scale), ylim=ends)
    return finished(ax)


def draw_residuals(sets: Mapping[str, Outcomes], target: str, ax: Axes | None = None) -> Figure:
    """As `plot_residuals`, from predictions that are already made."""
    ax = labelled(ax, "Residuals", f"predicted {target}", "observed − predicted")
    _, residuals = _scatter(ax, sets, lambda y, p: (p, y - p))
    ax.axhline(0, **_DIAGONAL)
    ax.set_ylim(limits(np.append(residuals, -residuals)))
    return finished(ax)


def _scatter(ax: Axes, sets: Mapping[str, Outcomes], place: Callable) -> np.ndarray:
    """Training rows go in grey behind any held-out ones. Returns all the points."""
    samples = [thinned(rows.predicted, rows.observed) for rows in sets.values()]
    points = [np.array(place(y.astype(float), predicted)) for predicted, y in samples]
    colours = [GREY, BLUE][-len(points) :]
    dots = [add_dots(ax, x, y, colour) for (x, y), colour in zip(points, colours, strict=True)]
    if len(dots) > 1:
        add_legend(ax, dots, list(sets), loc="upper left", framealpha=0.6)
    return np.hstack(points)


def plot_confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Figure:
    """How many rows of each class were taken for each. Shades are shares of the true class.

    Parameters
    ----------
    model : estimator
        A fitted classifier.
    X, y : array-like
        The rows to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    return draw_confusion(Outcomes.of(model, X, y), model.classes_, ax)


def draw_confusion(rows: Outcomes, known: np.ndarray, ax: Axes | None = None) -> Figure:
    """As `plot_confusion`, from predictions that are already made."""
    classes = pd.Index(known).union(pd.unique(rows.observed))
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (classes.get_indexer(rows.observed), classes.get_indexer(rows.predicted)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    size, n_lines = min(8, 110 / len(classes)), 2 if len(classes) < 6 else 1
    names = told_apart(list(classes), int(min(130 / size, 30)), n_lines)
    ax = ax or new_axes(2.7 + 0.8 * (max(map(len, names)) > 12), layout="tight")
    labelled(ax, "Confusion matrix", "predicted", "observed")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.grid(False)
    ax.set_xticks(range(len(names)), names, parse_math=False, fontsize=size)
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize=size)
    if len(classes) <= _MOST_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere((counts > 0) | (len(classes) < 5)):
            colour = "white" if shares[row, column] > 0.55 else "#222222"
            text = f"{counts[row, column]:,}"
            ax.text(column, row, text, ha="center", va="center", fontsize=size, color=colour)
    return finished(ax)


def plot_calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Figure:
    """Whether the probabilities given come true as often. Over two classes, all of them are pooled.

    Parameters
    ----------
    model : estimator
        A fitted `SymbolicClassifier`.
    X, y : array-like
        The rows to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure
    """
    return draw_calibration(Outcomes.of(model, X, y), model.classes_, ax)


def draw_calibration(rows: Outcomes, classes: np.ndarray, ax: Axes | None = None) -> Figure:
    """As `plot_calibration`, from predictions that are already made."""
    if rows.probabilities is None:
        raise ValueError("Calibration needs probabilities, which only SymbolicClassifier gives.")
    probabilities, is_true = rows.probabilities, rows.observed[:, None] == classes
    label = "predicted probability"
    if len(classes) == 2:
        probabilities, is_true, label = (
            probabilities[:, 1],
            is_true[:, 1],
            probability_of_second(classes),
        )
    n_bins = 10 if probabilities.size > 500 else 5
    pairs = pd.DataFrame({"probability": probabilities.ravel(), "share": is_true.ravel()})
    bins = pairs.groupby(np.minimum(pairs["probability"] * n_bins // 1, n_bins - 1))
    means, counts = bins.mean(), bins.size()
    ax = labelled(ax, "Calibration", label, "how often it was so")
    ax.plot([0, 1], [0, 1], **_DIAGONAL)
    ax.plot(means["probability"], means["share"], color=BLUE, linewidth=1)
    ax.scatter(means["probability"], means["share"], 8 + 70 * counts / counts.max(), BLUE, zorder=3)
    ax.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
    return finished(ax)
