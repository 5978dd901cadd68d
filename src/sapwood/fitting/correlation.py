"""Errors that follow each other in row or time order, and how much wider they make intervals."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from sapwood.data import Data
from sapwood.data.encodings import Elapsed
from sapwood.fitting.constants import column_lengths, identifiable_constants, linearise
from sapwood.formula import Formula
from sapwood.losses import Loss
from sapwood.losses.regression import Squared

LEAST_SHARE = 1e-9  # of the variance: smaller errors may come from rounding
_TIME = re.compile(r"(?i:t|time|date|year|month|week|day|hour|minute|second)s?([ _(\[].*)?")
_LEAST_CORRELATION = 0.2
_LEAST_Z = 3.1  # independent errors pass it once in a thousand fits
_CUTS = np.linspace(0.5, 0.95, 10)
_LEAST_SEEN = 0.01  # a part of the curve that the early rows show less of keeps its constants
_LEAST_FREEDOM = 3  # about how many independent forecasts those cuts give
_MOST_ROWS = 50_000


class Correlation(NamedTuple):
    """Of errors in some `order`, which is empty if they seem independent.

    Attributes
    ----------
    of_neighbours : float
    inflation : float
        The factor on the constants' variances: how many rows count as one.
    order : str
    variable : str
        That which the order follows, if any, from `first` to `last`.
    walk, slope : float
        The variance that a distance of 1 beyond those ends adds, if the errors are a random walk,
        and if the curve has the wrong slope.
    """

    of_neighbours: float = 0.0
    inflation: float = 1.0
    order: str = ""
    variable: str = ""
    first: float = 0.0
    last: float = 0.0
    walk: float = 0.0
    slope: float = 0.0

    def beyond(self, times: np.ndarray, level: float) -> np.ndarray:
        """Half the width that the drift alone gives an interval."""
        distances = np.abs(times - times.clip(self.first, self.last))
        variances = np.maximum(self.walk * distances, self.slope * distances**2)
        return scipy.stats.t.ppf((1 + level) / 2, _LEAST_FREEDOM) * np.sqrt(variances)

    def widening(self, level: float, freedom: float) -> float:
        """The rows count as fewer, so the noise level is less sure too."""
        fewer = max(freedom / self.inflation, min(freedom, _LEAST_FREEDOM))
        wide, usual = scipy.stats.t.ppf((1 + level) / 2, [fewer, freedom])
        return math.sqrt(self.inflation) * wide / usual if self.order else 1.0

    def notes(self) -> list[str]:
        note = (
            f"Neighbouring errors are correlated ({self.of_neighbours:.2f}) in {self.order}: the "
            "formula misses a pattern, or the errors drift. The intervals are widened, as if "
            f"{self.inflation:.0f} rows were one."
        )
        return [note] * bool(self.order)


def correlation_of(
    data: Data, errors: np.ndarray, used: Collection[str], slopes: Callable[[Data], np.ndarray]
) -> Correlation:
    """From a fit's errors, on rows in the user's order whose weights are their precisions.

    Drift is sought along the `used` variables. `slopes` gives the curve's, by (row, constant).
    """
    found, roots = [Correlation()], np.sqrt(data.weights).clip(1e-150)
    for words, order in _orders(data):
        rows = order[-_MOST_ROWS:]
        series = errors[rows] * roots[rows] / (np.abs(errors).max() or 1)
        series -= series.mean()
        pairs, total = series[1:] * series[:-1], series @ series
        if pairs.sum() <= max(_LEAST_Z * np.linalg.norm(pairs), _LEAST_CORRELATION * total):
            continue
        inflation = min(_long_run_ratio(series), len(rows) / (_LEAST_FREEDOM + 1))
        one = Correlation(float(pairs.sum() / total), float(inflation), words)
        for name in used:
            if np.ptp(times := data.columns[name][order]) and not _turns(times):
                step = 1 + len(order) // _MOST_ROWS
                some = order[::step]
                drift = _drift(times[::step], errors[some], slopes(data.take(some)), roots[some])
                one = Correlation(*one[:3], name, float(times.min()), float(times.max()), *drift)
                break
        found.append(one)
    return max(found, key=lambda one: one.of_neighbours)


@np.errstate(all="ignore")
def correlation_around(formula: Formula, data: Data, loss: Loss) -> Correlation:
    """For a formula that a search found."""
    curve, loss = formula(data.X), loss.scaled_to(data)
    if not LEAST_SHARE < Squared().scaled_to(data).mean(data, curve) < math.inf:
        return Correlation()

    def slopes(rows: Data) -> np.ndarray:
        free = identifiable_constants(formula.nodes, rows, Squared())
        even = rows._replace(weights=np.ones(len(rows.y)))
        return linearise(formula.nodes, free, even, Squared()).jacobian

    weighted = data._replace(
        weights=np.nan_to_num(loss.root_weights(data, curve) * loss.spread) ** 2
    )
    used = [name for name in formula.variables if name not in data.schema.factors]
    return correlation_of(weighted, data.y - curve, used, slopes)


def _turns(values: np.ndarray) -> bool:
    return bool((np.diff(values) > 0).any() and (np.diff(values) < 0).any())


def _orders(data: Data) -> Iterator[tuple[str, np.ndarray]]:
    """Each keeps the rows of a group together."""
    groups = np.zeros(len(data.y)) if data.groups is None else data.groups
    for name, encoding in data.schema.encodings.items():
        if (isinstance(encoding, Elapsed) or _TIME.fullmatch(name)) and np.ptp(data.columns[name]):
            yield f"the order of {encoding.column}", np.lexsort((data.columns[name], groups))
    if _turns(data.y):  # sorting a table by its target puts the errors in order, however they arose
        yield (
            "row order" + " within groups" * (data.groups is not None),
            np.argsort(groups, kind="stable"),
        )


def _long_run_ratio(series: np.ndarray) -> float:
    """By Geyer's initial positive sequence, or by an AR(1) process if that gives more."""
    n = len(series)
    lags = scipy.fft.irfft(np.abs(scipy.fft.rfft(series, 2 * n)) ** 2)[: n - n % 2] / (
        series @ series
    )
    sums = lags.reshape(-1, 2).sum(axis=1)
    first = min(lags[1] + (1 + 3 * lags[1]) / n, 0.999)  # with Kendall's correction for its bias
    return max(2 * sums[np.cumprod(sums > 0) > 0].sum() - 1, (1 + first) / (1 - first))


def _drift(
    times: np.ndarray, errors: np.ndarray, jacobian: np.ndarray, roots: np.ndarray
) -> list[float]:
    """A fit absorbs slow drift. That shows when a fit of the early rows misses the later ones."""
    weighted = jacobian * roots[:, None]
    basis, rates = scipy.linalg.orth(weighted / column_lengths(weighted), 1e-9), []
    for cut in (int(share * len(times)) for share in _CUTS):
        shift = np.linalg.lstsq(basis[:cut], (errors * roots)[:cut], _LEAST_SEEN)[0]
        squares = np.square(errors - basis @ shift / roots)
        ahead = times[cut:] - times[cut - 1]
        excess = np.sum(squares[cut:] - squares[:cut].mean())
        rates += [excess / np.array([np.abs(ahead).sum(), ahead @ ahead])] if ahead.any() else []
    return np.mean(rates or [np.zeros(2)], axis=0).clip(0).tolist()
