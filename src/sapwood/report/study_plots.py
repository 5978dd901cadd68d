"""Plots of a study's results, as Matplotlib figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from sapwood.report.figures import line_style, new_axes, set_title, shortened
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
    """
    figure, axes = _figure(CURVES[measure])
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
    return figure


def plot_test_errors(results: Results, problem: str) -> Figure:
    """A box plot of each method's final test errors. Runs far off the scale are counted."""
    figure, axes = _figure("Final test error", height=max(2.7, 0.9 + 0.25 * len(results.methods)))
    runs = results.runs[results.runs["problem"] == problem]
    errors = [runs.loc[runs["method"] == m, "test_error"].to_numpy() for m in results.methods]
    quartiles = [np.quantile(e, 0.75, method="lower") for e in errors if len(e)]
    limit = 10 * max(filter(np.isfinite, [*quartiles, runs["naive_error"].median() / 10, 0]))
    labels = []
    for index, (method, values) in enumerate(zip(results.methods, errors, strict=True)):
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
        name = shortened(method, 20)
        labels.append(name if shown.all() else f"{name}\n({(~shown).sum()} off scale)")
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    values = runs["test_error"].to_numpy()
    _scale_errors(axes, "x", values[values <= limit], results, problem)
    return figure


def _figure(title: str, height: float = 2.7) -> tuple[Figure, Axes]:
    axes = new_axes(height, layout="tight")
    set_title(axes, title)
    return axes.figure, axes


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
    """Fit an axis to these errors: on a log scale if they span decades, with a place for 0."""
    values = values[np.isfinite(values)]
    if not values.any():
        return
    naive = results.runs.loc[results.runs["problem"] == problem, "naive_error"].median()
    inexact = values[values > 1e-9 * naive]
    low, high = values.min(), values.max()
    if results.task(problem) == "regression" and len(inexact) and high > 10 * inexact.min():
        floor = 10 ** np.floor(np.log10(inexact.min()))
        getattr(axes, f"set_{axis}scale")("symlog", linthresh=floor, linscale=0.5)
        ticks = LogLocator(numticks=6).tick_values(floor, high)
        axes.set(**{f"{axis}ticks": [0, *ticks[ticks >= floor]]})
        limits = (-floor / 3 if len(inexact) < len(values) else floor, 1.5 * high)
    else:
        margin = 0.15 * (high - low or high)
        limits = (max(low - margin, -margin / 5), high + margin)
    axes.set(**{f"{axis}lim": limits})
