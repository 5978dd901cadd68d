"""`Noise`: how errors spread around a formula, as `loss="auto"` infers it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.data.outliers import belong_together, beyond_a_jump

_CAP = 4.0  # standard deviations, past which an error says no more about a formula
_DECADES = 8  # below the typical target, which float32 can still weigh against it
_ROUNDING = 1e-7
_COST_OF_UNEVEN = 6.0  # nats


class Weighing(NamedTuple):
    """Factors on the rows' weights."""

    precisions: np.ndarray  # with which a fit gives the mean
    tails: np.ndarray  # further ones, which keep the largest errors from deciding the form
    is_outlier: np.ndarray


@dataclass(frozen=True)
class Noise:
    """Errors have a standard deviation in proportion to `hypot(mean, floor)**power`."""

    power: float = 0.0
    floor: float = 0.0

    def scale(self, means: Any) -> Any:
        return np.hypot(means, self.floor) ** self.power if self.power else np.ones_like(means)

    @classmethod
    def of(
        cls, data: Data, means: np.ndarray, cost_for_each_row: float = 0.0
    ) -> tuple[Noise, float]:
        """The likeliest for these predictions, and its description length with the errors'."""
        sizes = np.abs(means)
        if not np.isfinite(means).all() or not sizes.any():
            return cls(), math.inf
        least = max(np.quantile(sizes, 0.01) / 2, np.median(sizes[sizes > 0]) * 10.0**-_DECADES)
        floors = np.geomspace(
            least, sizes.max() / 2, min(4 + int(math.log(sizes.max() / least, 4)), 20)
        )
        options = [cls(), *(cls(power, float(f)) for power in (0.5, 1.0) for f in floors)]
        scales = np.array([option.scale(means) for option in options]) * _spreads(data, means)
        lengths = _length(data, means, scales)
        lengths[1:] += _COST_OF_UNEVEN + cost_for_each_row * len(means)
        return options[lengths.argmin()], float(lengths.min())

    def relative_scales(self, data: Data, means: np.ndarray) -> np.ndarray:
        """Over the least one. Their squares are finite, even where a prediction explodes."""
        scales = self.scale(np.where(np.isfinite(means), means, data.y))
        return np.minimum(scales, 1e100 * scales.min()) / scales.min()

    def weigh(self, data: Data, means: np.ndarray) -> Weighing:
        scales = self.relative_scales(data, means)
        means = np.where(np.isfinite(means), means, data.y)
        errors = np.maximum(np.abs(data.y - means), _ROUNDING * np.abs(data.y))
        errors /= scales * _spreads(data, means)
        errors /= errors.max() or 1.0
        if (is_outlier := beyond_a_jump(errors)).any():  # beside many zeros, any value would be
            values, places = np.unique(data.y, return_inverse=True)
            np.maximum.at(largest := np.zeros(len(values)), places, errors)
            is_outlier &= beyond_a_jump(largest)[places]
        others, cap = errors[~is_outlier], math.inf
        if is_outlier.any() and belong_together(data.X, is_outlier):  # a regime, and no mistake
            errors, is_outlier = errors * ~is_outlier, np.zeros_like(is_outlier)
        for _ in range(8):
            cap = _CAP * math.sqrt(np.mean(np.minimum(others, cap) ** 2)) + 1e-150
        return Weighing(scales**-2.0, (cap / np.maximum(errors, cap)) ** 2, is_outlier)


def _length(data: Data, means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The negative log-likelihood for each row of scales, by a Student's t of 4 degrees.

    No row takes more than an outlier does, which could be any row and have any value.
    """
    errors = data.y - means
    anywhere = math.log(len(errors)) + math.log(max(np.ptp(data.y), np.abs(errors).max(), 1e-300))
    sizes = np.abs(errors) / scales
    n_kept = len(errors) - len(errors) // 10
    units = 1.25 * np.partition(sizes, n_kept - 1)[:, :n_kept].mean(axis=1, keepdims=True) + 1e-300
    with np.errstate(over="ignore"):
        lengths = np.log(units * scales) + 2.5 * np.log1p((sizes / units) ** 2 / 4)
    return np.minimum(lengths, anywhere).sum(axis=1)


def _spreads(data: Data, means: np.ndarray) -> Any:
    """The user's weights are taken for precisions if the errors bear that out."""
    if not np.ptp(data.weights):
        return 1.0
    options = np.array([np.ones(len(means)), data.weights**-0.5])
    return options[_length(data, means, options).argmin()]


def describe(data: Data, means: np.ndarray) -> str:
    """The errors around a formula, in a sentence."""
    errors = data.y - means
    if np.all(np.abs(errors) <= 1e-6 * (np.abs(data.y) + np.abs(data.y).mean())):
        return "The formula fits every row, to within rounding."
    noise = Noise.of(data, means)[0]
    scales = noise.scale(means) * (spreads := _spreads(data, means))
    unit = np.abs(errors / scales).max()
    squares = np.square(errors / scales / unit)
    is_heavy = np.mean(squares**2) / squares.mean() ** 2 > 4 + 15 / math.sqrt(len(errors))
    ends = np.quantile(np.abs(means), [0.05, 0.95])
    low, high = unit * math.sqrt(squares.mean()) * noise.scale(ends)
    if np.ptp(spreads):
        words = "follow the weights" + ", and grow with the value" * bool(noise.power)
    elif not noise.power:
        words = f"are even, at about {_rounded(high)}"
    elif noise.power == 1 and noise.floor < ends[0]:
        words = f"grow with the value, at about {_rounded(100 * high / ends[1])}% of it"
    else:
        words = f"grow with the value, from about {_rounded(low)} to {_rounded(high)}"
    return f"The errors {words}{', and have heavy tails' * bool(is_heavy)}."


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
