"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils import _safe_indexing

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#333333", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_LINES = ["solid", "dashed", "dotted"]
BLUE, ORANGE, GREY = _COLOURS[1], _COLOURS[2], "#9a9a9a"
MOST_DOTS = 300


def line_style(index: int) -> tuple[str, str]:
    """The colour and the kind of line of the series at this position."""
    round_, colour = divmod(index, len(_COLOURS))
    return _COLOURS[colour], _LINES[round_ % len(_LINES)]


def new_axes(height: float = 2.7, layout: str | None = None) -> Axes:
    """Its margins are fixed unless `layout` is given, which takes twice as long to draw."""
    figure = Figure(figsize=(3.6, height), layout=layout)
    figure.subplots_adjust(left=0.19, right=0.96, bottom=0.46 / height, top=1 - 0.36 / height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_fontsize(9)
        axis.offsetText.set_fontsize(7)
    axes.grid(color="#e8e8e8", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def set_title(axes: Axes, title: str) -> None:
    # With `y`, Matplotlib need not measure the axes to place it.
    axes.set_title(title, loc="left", y=1.05, fontsize=10, fontweight="bold", parse_math=False)


def labelled(ax: Axes | None, title: str, x_label: str, y_label: str) -> Axes:
    """These axes or new ones. Users' names stay text, even with dollar signs."""
    ax = ax or new_axes()
    set_title(ax, shortened(title, 38))
    ax.set_xlabel(shortened(x_label, 40), parse_math=False)
    ax.set_ylabel(shortened(y_label, 32), parse_math=False)
    ax.locator_params(nbins=5)
    ax.ticklabel_format(scilimits=(-4, 6))
    return ax


def add_legend(ax: Axes, lines: list, names: list[str], **options: Any) -> None:
    options = {"fontsize": 7.5, "edgecolor": "none", "handlelength": 1.3} | options
    for text in ax.legend(lines, names, **options).get_texts():
        text.set_parse_math(False)


def shortened(text: Any, length: int) -> str:
    text = str(text)
    half = length // 2
    return text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}"


def scale_for(values: np.ndarray) -> str:
    """Values that span decades would otherwise crowd into one corner."""
    spans_decades = values.min() > 0 and values.max() > 300 * values.min()
    return "log" if spans_decades and np.median(values) < 0.1 * values.max() else "linear"


def limits(values: np.ndarray, scale: str = "linear") -> tuple[float, float]:
    """Their range, with a margin."""
    if scale == "log":
        low, high = limits(np.log(values[values > 0]))
        return np.exp(low), np.exp(high)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    margin = max(0.06 * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 10 or 1
    return low - margin, high + margin


def thinned(X: Any, y: Any, most: int = MOST_DOTS) -> tuple[Any, np.ndarray]:
    """The same random rows each time."""
    y = np.ravel(y)
    if len(y) <= most:
        return X, y
    rows = np.sort(np.random.default_rng(0).choice(len(y), most, replace=False))
    return _safe_indexing(X, rows), y[rows]


def add_dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str, **options: Any) -> Any:
    size = 5 if len(x) < 40 else 3.2
    return ax.plot(x, y, "o", color=colour, markersize=size, mew=0, alpha=0.65, **options)[0]
