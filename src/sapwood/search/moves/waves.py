"""Waves of many cycles, with their harmonics, from a periodogram of what a formula leaves.

A wave's error has a narrow well at the right frequency and is flat elsewhere, so no gradient
leads there.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.formula.evaluation import evaluate
from sapwood.search.moves.sums import Tree, filled, refitted, sparse_fit, weighted_sum

WORK = 6e5  # of one periodogram, of up to 1,000 rows
FEWEST_VALUES = 24
_FEWEST_CYCLES, _MOST_CYCLES = 8, 4000
_PER_CYCLE, _OVERSAMPLING = 4, 4  # grid cells in the shortest cycle, and frequencies in a peak
_SURPRISE = 7.0  # nats by which a peak must beat the highest that noise would give
_WORTHWHILE = 0.05  # the share of the error that pays for the nodes of a wave
_HARMONICS = 4
_MOST_WAVES = 3
_ROWS_IN_A_WINDOW = 100


class Peak(NamedTuple):
    surprise: float = 0.0
    frequency: float = 0.0  # in radians


def highest_peak(u: np.ndarray, residuals: np.ndarray) -> Peak:
    """Of the periodogram over `u`, if it stands out from the rest and from its own neighbours.

    A smooth lack of fit, or clustered rows, raise a whole band of frequencies, but a wave only one.
    """
    values, members, counts = np.unique(u, return_inverse=True, return_counts=True)
    if len(values) < FEWEST_VALUES or not np.isfinite(span := values[-1] - values[0]):
        return Peak()
    means = np.bincount(members, residuals) / counts  # rows at one value are one piece of evidence
    means -= means.mean()
    # Evenly spaced rows cannot tell a wave beyond half their rate from a slower one.
    most = min(span / np.diff(values).min() / 2, max(len(values), 1000), _MOST_CYCLES)
    n_cells = 2 ** math.ceil(math.log2(_PER_CYCLE * most))
    cells = np.rint((values - values[0]) / span * n_cells).astype(np.intp)
    powers = _periodogram(cells, means, _OVERSAMPLING * n_cells, int(_OVERSAMPLING * most))
    by_chance, best = math.log(3 * most), Peak()
    edges = _OVERSAMPLING * _FEWEST_CYCLES * 2 ** np.arange(12)
    for low in edges[edges < len(powers)]:
        at = low + int(powers[low : 2 * low].argmax())
        if powers[at] > by_chance + _SURPRISE + best.surprise:
            sides = np.median(powers[at // 2 : at]), np.median(powers[at : 2 * at])
            around = np.sqrt(np.prod(sides)) / math.log(2)
            is_summit = powers[at] >= powers[at // 2 : at * 3 // 2].max()
            if is_summit and powers[at] / around > by_chance + _SURPRISE:
                frequency = 2 * math.pi * at / _OVERSAMPLING / span
                best = Peak(powers[at] - by_chance - _SURPRISE, frequency)
    return best


def _periodogram(cells: np.ndarray, centred: np.ndarray, length: int, count: int) -> np.ndarray:
    """Lomb and Scargle's, with a floating mean: what each wave explains, over what it leaves.

    For noise alone, these powers are about exponentially distributed, with a mean of 1.
    """
    n_rows = len(cells)
    along = np.fft.rfft(np.bincount(cells, centred), length)[:count]
    window = np.fft.rfft(np.bincount(cells), length)[: 2 * count] / n_rows
    # The variance of the complex wave over the rows, and how far from circular it is.
    spread, skew = 1.001 - np.abs(window[:count]) ** 2, window[::2] - window[:count] ** 2
    explained = spread * np.abs(along) ** 2 - (skew * along.conj() ** 2).real
    shares = 2 * explained / (spread**2 - np.abs(skew) ** 2) / (n_rows * centred @ centred + 1e-300)
    return (n_rows - 3) / 2 * shares / (1 - shares)


def _windows(u: np.ndarray) -> list[np.ndarray]:
    """More and more of the rows, from the smallest `u`. A power or a product is densest there."""
    order = np.argsort(np.abs(u), kind="stable")
    count = max(math.ceil(math.log(len(u) / _ROWS_IN_A_WINDOW, 1.5)), 0)
    return [order[: round(len(u) / 1.5**k)] for k in range(count, -1, -1)]


def _harmonics(angles: np.ndarray, count: int) -> np.ndarray:
    """The sine and the cosine of each multiple, in turn."""
    multiples = np.outer(angles, np.arange(1, count + 1))
    return np.stack([np.sin(multiples), np.cos(multiples)], axis=2).reshape(len(angles), -1)


class _Sum(NamedTuple):
    """Terms to be fitted to the rows. Each row's values are times the root of its weight."""

    data: Data
    terms: list[Tree]

    def values(self, *terms: Tree) -> np.ndarray:
        columns, roots = self.data.columns, np.sqrt(self.data.weights)
        return np.array([roots * evaluate(term, columns, len(roots)) for term in terms]).T

    @property
    def target(self) -> np.ndarray:
        return self.data.y * np.sqrt(self.data.weights)

    def left_by(self, values: np.ndarray) -> np.ndarray:
        values = values / (np.abs(values).max(axis=0) + 1e-300)
        return self.target - values @ np.linalg.lstsq(values, self.target)[0]

    def formula(self) -> Tree:
        kept, weights = sparse_fit(self.values(*self.terms), self.target, within=3)
        return weighted_sum([self.terms[at] for at in kept], weights)

    def with_wave(
        self, argument: Tree, frequency: float, amplitude: Tree, windows: list[np.ndarray]
    ) -> _Sum:
        """The frequency is refined on each window in turn, so that it never slips by a cycle."""
        u = evaluate(argument, self.data.columns, len(self.data.y))
        base, height, target = self.values(*self.terms), self.values(amplitude), self.target
        for rows in [*windows, *windows[-1:] * 3]:
            frequency += _frequency_step(u[rows], frequency, base[rows], height[rows], target[rows])
        nyquist = math.pi / np.diff(np.unique(u)).min()
        count = int(np.clip(min(nyquist / abs(frequency) - 0.01, len(u) / 12), 1, _HARMONICS))
        terms = np.hstack([base, height * _harmonics(frequency * u, count)])
        kept, weights = sparse_fit(terms, target, within=3)
        least = 2 * _WORTHWHILE * np.var(target - terms[:, kept] @ weights) / np.mean(height**2)
        pairs = np.bincount(kept, weights, terms.shape[1])[base.shape[1] :].reshape(-1, 2)
        added = [
            filled(
                _pattern(a, b), h=amplitude, w=k * frequency, u=argument, p=math.atan(b / (a or 1))
            )
            for k, (a, b) in enumerate(pairs.tolist(), 1)
            if math.hypot(a, b) > math.sqrt(least)
        ]
        return self._replace(terms=self.terms + added)


def _pattern(sine: float, cosine: float) -> str:
    return "h*sin(w*u + p)" if sine and cosine else "h*sin(w*u)" if sine else "h*cos(w*u)"


def _frequency_step(
    u: np.ndarray, frequency: float, base: np.ndarray, height: np.ndarray, target: np.ndarray
) -> float:
    """One of Gauss and Newton's, with the weights projected out."""
    u, waves = u - u.mean(), height * _harmonics(frequency * (u - u.mean()), 1)
    terms = np.hstack([base / (np.abs(base).max(axis=0) + 1e-300), waves / np.abs(height).max()])
    basis, triangle = np.linalg.qr(terms)
    a, b = np.linalg.lstsq(triangle, target @ basis)[0][-2:]
    slope = u * (a * terms[:, -1] - b * terms[:, -2])
    slope -= basis @ (slope @ basis)
    return float(np.clip(slope @ target / (slope @ slope + 1e-300), *np.array([-2, 2]) / np.ptp(u)))


def added_waves(data: Data, terms: list[Tree], names: Sequence[str]) -> Iterator[Tree]:
    """The terms plus the clearest wave in one of these columns, then plus the next, and so on."""
    found, everywhere = _Sum(data, [*terms, [1.0]]), [np.arange(len(data.y))]
    for _ in range(_MOST_WAVES):
        if not np.isfinite(values := found.values(*found.terms)).all():
            return
        left = found.left_by(values)
        residuals = left * np.sqrt(data.weights)
        peak, name = max((highest_peak(data.columns[name], residuals), name) for name in names)
        along = np.exp(1j * peak.frequency * data.columns[name]) @ residuals
        if not peak.surprise or 2 * abs(along) ** 2 < _WORTHWHILE * len(left) * (left @ left):
            return
        found = found.with_wave([name], peak.frequency, [1.0], everywhere)
        yield found.formula()


def _arguments(names: Sequence[str]) -> list[Tree]:
    powers = [filled(text, x=[x]) for text in ("x", "x**2", "x**3") for x in names]
    return powers + [filled("x*z", x=[x], z=[z]) for x, z in itertools.combinations(names, 2)]


def _clearest(data: Data, residuals: np.ndarray) -> tuple[Peak, Tree, list[np.ndarray]]:
    """The peak, its argument, and the windows from that in which it was seen."""
    found = []
    for argument in _arguments(data.names):
        windows = _windows(u := evaluate(argument, data.columns, len(data.y)))
        for first in sorted({0, len(windows) // 2, len(windows) - 1}):
            rows = windows[first]
            found.append((highest_peak(u[rows], residuals[rows]), argument, windows[first:]))
    return max(found, key=lambda one: one[0])


def waves_of_products(data: Data) -> Iterator[Tree]:
    """A wave in a power of a column, or in a product of two."""
    peak, argument, windows = _clearest(data, data.y)
    if peak.surprise:
        found = _Sum(data, [[1.0]]).with_wave(argument, peak.frequency, [1.0], windows)
        yield refitted(found.formula(), data).nodes


def products_of_waves(data: Data) -> Iterator[Tree]:
    """Each averages out the other, but the squared target shows both, at twice the frequency."""
    centred = data.y - data.y.mean()
    peak, name = max((highest_peak(u, centred**2), name) for name, u in data.columns.items())
    if not peak.surprise:
        return
    doubled = np.exp(1j * peak.frequency * data.columns[name]) @ (centred**2 - centred.var())
    carrier = filled("cos(w*u + p)", w=peak.frequency / 2, u=[name], p=-np.angle(doubled) / 2)
    demodulated = centred * evaluate(carrier, data.columns, len(centred))
    peak, name = max((highest_peak(u, demodulated), name) for name, u in data.columns.items())
    if peak.surprise:
        everywhere = [np.arange(len(centred))]
        found = _Sum(data, [[1.0]]).with_wave([name], peak.frequency, carrier, everywhere)
        yield refitted(found.formula(), data).nodes
