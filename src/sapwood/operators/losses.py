"""Losses: the cost of one row's prediction. A formula's loss is the mean over rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sapwood.operators.derivatives import partials

Loss = Callable[[Any, Any], Any]


def absolute(target: Any, prediction: Any) -> Any:
    return np.abs(prediction - target)


def squared(target: Any, prediction: Any) -> Any:
    return np.square(prediction - target)


def relative(target: Any, prediction: Any) -> Any:
    return np.abs((prediction - target) / target)


HUBER_WIDTH = 0.1  # for a target with a spread of 1


def huber(target: Any, prediction: Any) -> Any:
    error = np.abs(prediction - target)
    inner = np.minimum(error, HUBER_WIDTH)
    return inner * (error - inner / 2)


@dataclass(frozen=True)
class ScaledLoss:
    """A user's loss, for a target in units of `spread`, and itself in units of `unit`."""

    custom: Callable[..., Any]
    spread: Any
    unit: float = 1.0
    degree: int = 1

    def __call__(self, target: Any, prediction: Any, weight: Any = 1.0) -> Any:
        return self.custom(target * self.spread, prediction * self.spread, weight) / self.unit


def with_weights(loss: Loss, weights: Any) -> Loss:
    """Only a user's loss can take them as an argument."""
    is_wanted = isinstance(loss, ScaledLoss) and weights is not None
    return partial(loss, weight=weights) if is_wanted else loss  # type: ignore[call-arg]


def reweighting(loss: Loss, target: Any, error: Any, least_error: Any) -> Any:
    """The weight with which a squared error has the loss's slope here, as in reweighted fits."""
    if loss is squared:
        return 1.0
    size = np.maximum(np.abs(error), least_error)  # smooths the corner of an absolute error
    step = np.where(error > 0, -size, size)
    weight = partials(loss, target, target + step)[1] / (2 * step)
    return np.where(weight > 0, weight, 0.0)


# For two classes the target is -1 or 1, and an output above 0 predicts class 1.


def zero_one(target: Any, output: Any) -> Any:
    return np.where(np.where(output > 0, target, -target) > 0, 0.0, 1.0)


def hinge(target: Any, output: Any) -> Any:
    return np.maximum(1 - target * output, 0.0)


def log(target: Any, output: Any) -> Any:
    margin = target * output
    return np.maximum(-margin, 0.0) + np.log(1 + np.exp(-np.abs(margin)))


def deviance(share: Any, output: Any) -> Any:
    """Twice the log loss, for a row that is this share of class 1, plus 1.

    The search minimises a loss's logarithm, which the 1 keeps from rewarding mere separation.
    """
    return 1 + 2 * (log(1.0, output) + (1 - share) * output)


def deviance_parabola(share: Any, output: Any) -> tuple[Any, Any]:
    """The curvature, and the distance to the bottom: Newton's, but never over 10 in log-odds."""
    probability = 1 / (1 + np.exp(-output))
    miss = share - probability
    curvature = np.maximum(probability * (1 - probability), 0.1 * np.abs(miss)) + 1e-12
    return curvature, miss / curvature


def degree(loss: Loss) -> int:
    """The power of the target's units that a loss has, at least for small errors."""
    if isinstance(loss, ScaledLoss):
        return loss.degree
    return {squared: 2, absolute: 1, huber: 2, relative: 0, deviance: 0}[loss]


REGRESSION_LOSSES: dict[str, Loss] = {f.__name__: f for f in (absolute, squared, relative)}
CLASSIFICATION_LOSSES: dict[str, Loss] = {f.__name__: f for f in (zero_one, hinge, log)}
