"""Errors that follow each other in row or time order, and how much wider they make intervals."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, stats

from sapwood.data import Data
from sapwood.data.encodings import Elapsed
from sapwood.fitting.constants import column_lengths

_TIME = re.compile(r"(?i:t|time|date|year|month|week|day|hour|minute|second)s?([ _(\[].*)?")
_LEAST_CORRELATION = 0.2
_LEAST_Z = 3.1  # independent errors pass it once in a thousand fits
_CUTS = (0.5, 0.6, 0.7, 0.8)
_MOST_ROWS = 50_000


class Correlation(NamedTuple):
    """That of neighbouring errors in an `order`, and the factor on the constants' variances."""

    of_neighbours: float = 0.0
    inflation: float = 1.0
    order: str = ""

    def widening(self, level: float, freedom: float) -> float:
        """The rows count as fewer, so the noise level is less sure too."""
        fewer = max(freedom / self.inflation, min(freedom, 3))
        wide, usual = stats.t.ppf((1 + level) / 2, [fewer, freedom])
        return math.sqrt(self.inflation) * wide / usual if self.order else 1.0

    def notes(self) -> list[str]:
        note = (
            f"Neighbouring errors are correlated ({self.of_neighbours:.2f}) in {self.order}: the "
            "formula misses a pattern, or the errors drift. The intervals are widened, as if "
            f"{self.inflation:.0f} rows were one."
        )
        return [note] * bool(self.order)


def correlation_of(data: Data, errors: np.ndarray, jacobian: np.ndarray) -> Correlation:
    """From a fit's weighted errors and their derivatives, on rows in the user's order."""
    found = [Correlation()]
    for name, order in _orders(data):
        rows = order[-_MOST_ROWS:]
        series = errors[rows] / (np.abs(errors).max() or 1)
        series -= series.mean()
        pairs = series[1:] * series[:-1]
        if pairs.sum() > max(
            _LEAST_Z * np.linalg.norm(pairs), _LEAST_CORRELATION * series @ series
        ):
            inflation = max(_long_run_ratio(series), _forecast_ratio(series, jacobian[rows]))
            most = max(len(rows) / max(jacobian.shape[1], 1), 2)
            found.append(Correlation(pairs.sum() / (series @ series), min(inflation, most), name))
    return max(found)


def _orders(data: Data) -> Iterator[tuple[str, np.ndarray]]:
    """Each keeps the rows of a group together."""
    groups = np.zeros(len(data.y)) if data.groups is None else data.groups
    for name, encoding in data.schema.encodings.items():
        if isinstance(encoding, Elapsed) or _TIME.fullmatch(name):
            yield f"the order of {encoding.column}", np.lexsort((data.columns[name], groups))
    # Sorting a table by its target puts the errors in order, however they arose.
    if (np.diff(data.y) > 0).any() and (np.diff(data.y) < 0).any():
        yield "row order", np.argsort(groups, kind="stable")


def _long_run_ratio(series: np.ndarray) -> float:
    """By Geyer's initial positive sequence, or by an AR(1) process if that gives more."""
    n = len(series)
    lags = fft.irfft(np.abs(fft.rfft(series, 2 * n)) ** 2)[: n - n % 2] / (series @ series)
    sums = lags.reshape(-1, 2).sum(axis=1)
    first = min(lags[1] + (1 + 3 * lags[1]) / n, 0.999)  # with Kendall's correction for its bias
    return max(2 * sums[np.cumprod(sums > 0) > 0].sum() - 1, (1 + first) / (1 - first))


def _forecast_ratio(series: np.ndarray, jacobian: np.ndarray) -> float:
    """A fit absorbs slow drift. That shows when a fit of the early rows misses the later ones."""
    ratios, jacobian = [], jacobian / column_lengths(jacobian)
    for cut in (int(share * len(series)) for share in _CUTS if jacobian.size):
        inverse = np.linalg.pinv(jacobian[:cut], 1e-9)
        squares = np.square(series - jacobian @ (inverse @ series[:cut]))
        leverage = np.vdot(jacobian[cut:] @ (inverse @ inverse.T), jacobian[cut:])
        excess = np.sum(squares[cut:] / (squares[:cut].mean() + 1e-300) - 1)
        ratios.append(excess / leverage if leverage > 0 else 0.0)
    return float(np.mean(ratios or [0]))
