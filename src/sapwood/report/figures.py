"""The look that all plots share."""

import textwrap
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, LogFormatter, LogLocator, ScalarFormatter

from sapwood.assessment.rows import take_rows

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#333333", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_LINES = ["solid", "dashed", "dotted"]
BLUE, ORANGE, GREY = _COLOURS[1], _COLOURS[2], "#9a9a9a"
MOST_DOTS = 300
_OURS = "sapwood"  # the label of a figure whose layout we may change


def line_style(index: int) -> tuple[str, str]:
    """The colour and the kind of line of the series at this position."""
    round_, colour = divmod(index, len(_COLOURS))
    return _COLOURS[colour], _LINES[round_ % len(_LINES)]


def new_axes(height: float = 2.7, layout: str | None = None) -> Axes:
    """Its margins are fixed unless `layout` is given, which takes twice as long to draw."""
    figure = Figure(figsize=(3.6, height), layout=layout, label=_OURS)
    figure.subplots_adjust(left=0.19, right=0.96, bottom=0.46 / height, top=1 - 0.36 / height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_fontsize(9)
    axes.grid(color="#e8e8e8", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def width_of(text: str) -> float:
    """In em, erring on the wide side, since the browser picks the font."""
    return sum(
        1.25 if not c.isascii() else 1.1 if c in "mwMW@%" else 0.87 if c.isupper() else 0.64
        for c in text
    )


def _fitting(text: str, size: float, room: float) -> dict[str, Any]:
    """Plain text, set smaller if it would take more than `room` points."""
    return {"fontsize": min(size, room / (width_of(text) or 1)), "parse_math": False}


def set_title(axes: Axes, title: str, lines_above: int = 0) -> None:
    """A heading, over any lines of a legend that stand above the axes."""
    # With `y`, Matplotlib need not measure the axes to place it.
    place = {"loc": "left", "y": 1.05, "pad": 6 + 11 * lines_above}
    axes.set_title(title, fontweight="bold", **place, **_fitting(title, 10, 190))


def labelled(ax: Axes | None, title: str, x_label: str, y_label: str) -> Axes:
    """These axes or new ones. Users' names stay text, even with dollar signs."""
    ax = ax or new_axes()
    set_title(ax, title)
    x_label, y_label = shortened(x_label, 40), shortened(y_label, 32)
    ax.set_xlabel(x_label, **_fitting(x_label, 9, 220))
    ax.set_ylabel(y_label, **_fitting(y_label, 9, 185))
    ax.locator_params(nbins=5)
    return ax


class _InFull(Formatter):
    """Each tick shows its own value, with no offset or factor in a corner of the plot."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        # A tick at 0 is a sum, with its rounding error.
        noise = 1e-9 * np.abs(np.diff(values)).min() if len(values) > 1 else 0
        ticks = [float(f"{value:.15g}") if abs(value) > noise else 0.0 for value in values]
        plain = [np.format_float_positional(t, 13, fractional=False, trim="-") for t in ticks]
        powers = [np.format_float_scientific(t, 12, trim="-", exp_digits=1) for t in ticks]
        powers = [text.replace("+", "").removesuffix("e0") for text in powers]
        texts = min(plain, powers, key=lambda texts: max([8, *map(len, texts)]))
        return [self.fix_minus(text) for text in texts]


def finished(ax: Axes) -> Figure:
    """The figure, with true values on its ticks, and room for them."""
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter | LogFormatter):
            axis.set_major_formatter(_InFull())
    ax.minorticks_off()
    across, up = _tick_lengths(ax.xaxis), _tick_lengths(ax.yaxis)
    if is_crowded := len(across) * max(across, default=0) > 34:
        ax.tick_params("x", labelrotation=40)
        for label in ax.get_xticklabels():
            label.set(ha="right", rotation_mode="anchor")
    if ax.figure.get_label() == _OURS and (is_crowded or max([*up, *across], default=0) > 5):
        ax.figure.set_layout_engine("tight")
    return ax.figure


def _tick_lengths(axis: Any) -> list[int]:
    ticks, (low, high) = axis.get_majorticklocs(), sorted(axis.get_view_interval())
    texts = zip(ticks, axis.get_major_formatter().format_ticks(ticks), strict=True)
    return [max(map(len, text.split("\n"))) for tick, text in texts if low <= tick <= high]


def scale_errors(ax: Axes, axis: str, errors: np.ndarray, exact: float = 0) -> None:
    """Fit an axis to these errors: on a log scale if they span decades, with a place for 0.

    Errors up to `exact` do not stretch the scale.
    """
    errors = errors[np.isfinite(errors)]
    if not errors.any():
        return
    inexact, low, high = errors[errors > exact], errors.min(), errors.max()
    if low < 0 or not len(inexact) or high < 15 * inexact.min():
        # An error that barely falls should look flat.
        margin = max(0.15 * (high - low), 0.03 * abs(high))
        ends = (low - margin if low < 0 else max(low - margin, -margin / 5), high + margin)
    else:
        least = inexact.min() / 1.5
        steps = (1, 3) if high < 100 * least else (1,)
        ticks = LogLocator(subs=steps, numticks=6).tick_values(least, high)
        stride = max(1, np.log10(high / least) / 12)  # keeps 0 clear of the next tick
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=least, linscale=0.5 * stride)
        ax.set(**{f"{axis}ticks": [0, *ticks[ticks >= least]]})
        ends = (-least / 3 if len(inexact) < len(errors) else least, high * 1.5**stride)
    ax.set(**{f"{axis}lim": ends})


def add_legend(ax: Axes, lines: list, names: list[str], **options: Any) -> None:
    options = {"fontsize": 7.5, "edgecolor": "none", "handlelength": 1.3} | options
    for text in ax.legend(lines, names, **options).get_texts():
        text.set_parse_math(False)


def shortened(text: Any, length: int, among: Iterable[Any] = ()) -> str:
    """At most `length` characters, round the place where it parts from the likest of `among`."""
    if len(text := str(text)) <= length:
        return text
    others = set(map(str, among)) - {text}
    shared = (len(commonprefix([text, other])) for other in others)  # noqa: RUF071 (not paths)
    if (parting := max(shared, default=0)) < length // 2 - 1:
        return f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"
    if (start := max(parting - 2 * length // 3, 0)) + length > len(text):
        return "…" + text[1 - length :]
    return "…" * (start > 0) + text[start : start + length - 2] + "…"


def told_apart(labels: Sequence[Any], width: int, n_lines: int = 1) -> list[str]:
    """Labels that fit in about so many lines, and still differ, if need be by a number."""
    names = [
        textwrap.fill(shortened(label, width * n_lines, labels), width) or " " for label in labels
    ]
    if len(set(names)) < len(names):
        return [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names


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
    return take_rows(X, rows), y[rows]


def add_dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str, **options: Any) -> Any:
    size = 5 if len(x) < 40 else 3.2
    return ax.plot(x, y, "o", color=colour, markersize=size, mew=0, alpha=0.65, **options)[0]
