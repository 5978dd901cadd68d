"""A loss on a particular target, and the rows that it is measured on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sapwood.operators import CustomLoss, Loss
from sapwood.operators.losses import (
    ScaledLoss,
    absolute,
    degree,
    relative,
    reweighting,
    squared,
    with_weights,
)


class Sample(NamedTuple):
    """Rows with named columns. The weights' mean is 1.

    A user's loss that takes weights gets them as they were given, from `own_weights`.
    """

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    names: tuple[str, ...]
    own_weights: np.ndarray | None = None
    cases: float = 1.0  # what a weight of 1 stands for, in a table of counts of classes

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.X.T, strict=True))

    @property
    def effective_rows(self) -> float:
        """Kish's count: uneven weights give less evidence."""
        return len(self.y) ** 2 / float(np.square(self.weights).sum())

    def take(self, rows: np.ndarray | slice) -> "Sample":
        weights, own = self.weights[rows], self.own_weights
        own = None if own is None else own[rows]
        return self._replace(
            X=self.X[rows], y=self.y[rows], weights=weights / weights.mean(), own_weights=own
        )


@dataclass(frozen=True)
class Objective:
    """Losses are defined on `(y - centre)/spread`. Here they are in units of the spread."""

    loss: Loss
    centre: float
    spread: float

    @classmethod
    def of(cls, loss: Loss, sample: Sample) -> "Objective":
        y, largest = sample.y, float(np.abs(sample.y).max()) or 1.0
        if isinstance(loss, CustomLoss):
            return cls._of_custom(loss, sample)
        if loss is relative:
            return cls(loss, 0.0, float(np.median(np.abs(y))))
        centre = float(np.mean(sample.weights * y) if loss is squared else np.median(y))
        deviations = np.abs(y - centre) / largest  # so that their squares cannot overflow
        typical = 0.0 if loss is squared else 1.4826 * np.median(deviations)
        spread = typical or np.sqrt(np.mean(sample.weights * deviations**2))
        return cls(loss, centre, float(spread) * largest or 1.0)

    @classmethod
    def _of_custom(cls, loss: CustomLoss, sample: Sample) -> "Objective":
        """In units of the best constant's loss, since the search judges a fit by that share."""
        spread = cls.of(absolute, sample).spread
        plain = cls(ScaledLoss(loss, spread), 0.0, spread)
        unit = plain.mean(sample, np.array(plain.best_constant(sample))) or 1.0
        if not 1e-30 < unit < 1e30 or not 1e-30 < spread < 1e30:
            raise ValueError(
                f"The loss {loss.name} is {unit:.3g} for the best constant. It and the target's "
                "spread must be between 1e-30 and 1e30: rescale the target."
            )
        near, nearer = (plain.mean(sample, sample.y + spread * error) for error in (1e-3, 1e-4))
        return cls(ScaledLoss(loss, spread, unit, 2 if near > 30 * nearer else 1), 0.0, spread)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.spread

    def costs(self, sample: Sample, predictions: np.ndarray) -> np.ndarray:
        """Each row's weighted loss. A user's may go below 0, by rounding or outside its domain."""
        loss = with_weights(self.loss, sample.own_weights)
        with np.errstate(all="ignore"):
            costs = loss(self.standardise(sample.y), self.standardise(predictions))
            return sample.weights * np.abs(np.fmin(costs, np.inf))

    def mean(self, sample: Sample, predictions: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.mean(self.costs(sample, predictions)))

    def best_constant(self, sample: Sample) -> float:
        if self.loss is squared:
            return float(np.mean(sample.weights * sample.y))
        sample = sample.take(slice(None, None, 1 + len(sample.y) // 100_000))
        target, loss = self.standardise(sample.y), with_weights(self.loss, sample.own_weights)
        with np.errstate(all="ignore"):
            best = minimize_scalar(
                lambda guess: np.fmin(np.mean(sample.weights * loss(target, guess)), 1e300),
                bounds=(target.min(), target.max()),
                options={"xatol": 1e-9},
            )
        return self.centre + self.spread * float(best.x)

    def in_user_units(self, loss: float) -> float:
        if isinstance(self.loss, ScaledLoss):
            return loss * self.loss.unit
        with np.errstate(over="ignore"):
            return float(loss * np.float64(self.spread) ** degree(self.loss))

    def root_weights(self, sample: Sample, predictions: np.ndarray) -> np.ndarray:
        """Factors for the errors, such that least squares does as the loss would nearby."""
        if self.loss is squared:
            return np.sqrt(sample.weights) / self.spread
        target = self.standardise(sample.y)
        error = (sample.y - predictions) / self.spread
        scale = np.abs(target) if self.loss is relative else 1.0
        if np.max(np.abs(error) / scale) < 1e-9:  # any loss is at its least, with no slope
            return np.sqrt(sample.weights) / self.spread
        # Rounding off a lopsided corner moves the optimum, so a user's loss gets less of it.
        share = 0.005 if isinstance(self.loss, ScaledLoss) else 0.1
        least = (share * np.median(np.abs(error) / scale) + 1e-14) * scale
        loss = with_weights(self.loss, sample.own_weights)
        with np.errstate(all="ignore"):
            return np.sqrt(sample.weights * reweighting(loss, target, error, least)) / self.spread
