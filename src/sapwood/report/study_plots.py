"""Plots of a study's results, as Matplotlib figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sapwood.report.figures import (
    finished,
    line_style,
    new_axes,
    scale_errors,
    set_title,
    told_apart,
)
from sapwood.studies import Results

_MOST_POINTS = 200

CURVES = {
    "train_error": "Training error",
    "test_error": "Test error",
    "mean_size": "Mean tree size",
    "best_size": "Size of the best",
    "layer": "Mean layer",
}


def plot_curves(
    results: Results, problem: str, measure: str = "test_error", *, legend: bool = True
) -> Figure:
    """A measure by generation: the median and quartiles of the runs of each method.

    Dots mark the median generation at which a new layer begins, among the runs that reach it.

    Parameters
    ----------
    results : Results
        The study's runs.
    problem : str
        The problem's name.
    measure : str
        "train_error", "test_error", "mean_size", "best_size" or "layer".
    legend : bool
        Whether to name the methods.

    Returns
    -------
    Figure
    """
    axes = _axes(CURVES[measure])
    lines, names = [], []
    for index, method in enumerate(results.methods):
        curves = results.curves(problem, method, measure).dropna(how="all")
        if curves.empty:
            continue
        curves = curves.iloc[np.unique(np.linspace(0, len(curves) - 1, _MOST_POINTS, dtype=int))]
        colour, line = line_style(index)
        style: dict[str, Any] = {"color": colour, "gid": f"method-{index}"}
        if measure == "layer":
            middle = curves.mean(axis=1).to_numpy()
        else:
            low, middle, high = _quantiles(curves, [0.25, 0.5, 0.75])
            axes.fill_between(curves.index, low, high, alpha=0.12, linewidth=0, **style)
        lines += axes.plot(curves.index, middle, linestyle=line, linewidth=1.5, **style)
        starts = _layer_starts(results.curves(problem, method, "layer"))
        heights = np.interp(starts, curves.index, middle)
        axes.plot(starts, heights, "o", markeredgecolor="white", zorder=3, **style)
        names.append(method)
    axes.set_xlabel("Generation")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if measure.endswith("error"):
        # One scale for both errors, so that the gap between them shows.
        both = (
            results.curves(problem, method, error).dropna(how="all")
            for method in results.methods
            for error in ("train_error", "test_error")
        )
        medians = [_quantiles(curves, [0.5])[0] for curves in both if not curves.empty]
        _scale_errors(axes, "y", np.concatenate([[], *medians]), results, problem)
    if legend:
        for text in axes.legend(lines, names, frameon=False, fontsize=8).get_texts():
            text.set_parse_math(False)
    return finished(axes)


def plot_test_errors(results: Results, problem: str) -> Figure:
    """A box plot of each method's final test errors. Runs far off the scale are counted.

    Parameters
    ----------
    results : Results
        The study's runs.
    problem : str
        The problem's name.

    Returns
    -------
    Figure
    """
    axes = _axes("Final test error", height=max(2.7, 0.9 + 0.25 * len(results.methods)))
    runs = results.runs[results.runs["problem"] == problem]
    errors = [runs.loc[runs["method"] == m, "test_error"].to_numpy() for m in results.methods]
    quartiles = [np.quantile(e, 0.75, method="lower") for e in errors if len(e)]
    limit = 10 * max(filter(np.isfinite, [*quartiles, runs["naive_error"].median() / 10, 0]))
    labels = []
    for index, (name, values) in enumerate(
        zip(told_apart(results.methods, 20), errors, strict=True)
    ):
        shown = values <= limit
        colour = line_style(index)[0]
        parts = axes.boxplot(
            np.minimum(values, 100 * limit),
            positions=[index],
            orientation="horizontal",
            widths=0.55,
            flierprops={"markersize": 3, "markeredgecolor": colour},
        )
        for kind in ("boxes", "whiskers", "caps", "medians"):
            for artist in parts[kind]:
                artist.set(color=colour, linewidth=2 if kind == "medians" else 1)
        labels.append(name if shown.all() else f"{name}\n({(~shown).sum()} off scale)")
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    values = runs["test_error"].to_numpy()
    _scale_errors(axes, "x", values[values <= limit], results, problem)
    return finished(axes)


def _axes(title: str, height: float = 2.7) -> Axes:
    axes = new_axes(height, layout="tight")
    set_title(axes, title)
    return axes


def _quantiles(table: pd.DataFrame, shares: list[float]) -> np.ndarray:
    """Of each row; missing where they rest on infinite errors, which cannot be interpolated."""
    values = np.nanquantile(np.minimum(table.to_numpy(), 1e300), shares, axis=1)
    return np.where(values < 1e290, values, np.nan)


def _layer_starts(layers: pd.DataFrame) -> list[float]:
    later = np.unique(layers.dropna(how="all").to_numpy())[1:]
    reached = (layers >= layer for layer in later if not np.isnan(layer))
    return [has.loc[:, has.any()].idxmax().median() for has in reached]


def _scale_errors(
    axes: Axes, axis: str, values: np.ndarray, results: Results, problem: str
) -> None:
    """Rounding errors count as exact, and error rates stay on a linear scale."""
    naive = results.runs.loc[results.runs["problem"] == problem, "naive_error"].median()
    exact = 1e-9 * naive if results.task(problem) == "regression" else np.inf
    scale_errors(axes, axis, values, exact)
