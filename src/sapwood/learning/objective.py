"""A loss on a particular target, and the rows that it is measured on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sapwood.operators import Loss
from sapwood.operators.losses import DEGREES, relative, reweighting, squared


class Sample(NamedTuple):
    """Rows with named columns. The weights' mean is 1."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    names: tuple[str, ...]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.X.T, strict=True))

    @property
    def effective_rows(self) -> float:
        """Kish's count: uneven weights give less evidence."""
        return len(self.y) ** 2 / float(np.square(self.weights).sum())

    def take(self, rows: np.ndarray | slice) -> "Sample":
        weights = self.weights[rows]
        return Sample(self.X[rows], self.y[rows], weights / weights.mean(), self.names)


@dataclass(frozen=True)
class Objective:
    """Losses are defined on `(y - centre)/spread`. Here they are in units of the spread."""

    loss: Loss
    centre: float
    spread: float

    @classmethod
    def of(cls, loss: Loss, sample: Sample) -> "Objective":
        y, largest = sample.y, float(np.abs(sample.y).max()) or 1.0
        if loss is relative:
            return cls(loss, 0.0, float(np.median(np.abs(y))))
        centre = float(np.mean(sample.weights * y) if loss is squared else np.median(y))
        deviations = np.abs(y - centre) / largest  # so that their squares cannot overflow
        typical = 0.0 if loss is squared else 1.4826 * np.median(deviations)
        spread = typical or np.sqrt(np.mean(sample.weights * deviations**2))
        return cls(loss, centre, float(spread) * largest or 1.0)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.spread

    def costs(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.fmin(self.loss(self.standardise(y), self.standardise(predictions)), np.inf)

    def mean(self, sample: Sample, predictions: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.mean(sample.weights * self.costs(sample.y, predictions)))

    def best_constant(self, sample: Sample) -> float:
        if self.loss is squared:
            return float(np.mean(sample.weights * sample.y))
        sample = sample.take(slice(None, None, 1 + len(sample.y) // 100_000))
        target = self.standardise(sample.y)
        best = minimize_scalar(
            lambda guess: np.mean(sample.weights * self.loss(target, guess)),
            bounds=(target.min(), target.max()),
            options={"xatol": 1e-9},
        )
        return self.centre + self.spread * float(best.x)

    def in_user_units(self, loss: float) -> float:
        with np.errstate(over="ignore"):
            return float(loss * np.float64(self.spread) ** DEGREES[self.loss])

    def root_weights(self, sample: Sample, predictions: np.ndarray) -> np.ndarray:
        """Factors for the errors, such that least squares does as the loss would nearby."""
        target = self.standardise(sample.y)
        error = np.abs(sample.y - predictions) / self.spread
        scale = np.abs(target) if self.loss is relative else 1.0
        least = (0.1 * np.median(error / scale) + 1e-14) * scale
        return np.sqrt(sample.weights * reweighting(self.loss, target, error, least)) / self.spread
