"""Losses: the cost of one row's prediction. A formula's loss is the mean over rows."""

from collections.abc import Callable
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


def reweighting(loss: Loss, target: Any, error: Any, least_error: Any) -> Any:
    """The weight with which a squared error has the loss's slope here, as in reweighted fits."""
    if loss is squared:
        return 1.0
    size = np.maximum(np.abs(error), least_error)  # smooths the corner of an absolute error
    return partials(loss, target, target + size)[1] / (2 * size)


# The power of the target's units that each loss has.
DEGREES: dict[Loss, int] = {squared: 2, absolute: 1, huber: 2, relative: 0}

# For two classes the target is -1 or 1, and an output above 0 predicts class 1.


def zero_one(target: Any, output: Any) -> Any:
    return np.where(np.where(output > 0, target, -target) > 0, 0.0, 1.0)


def hinge(target: Any, output: Any) -> Any:
    return np.maximum(1 - target * output, 0.0)


def log(target: Any, output: Any) -> Any:
    margin = target * output
    return np.maximum(-margin, 0.0) + np.log(1 + np.exp(-np.abs(margin)))


REGRESSION_LOSSES: dict[str, Loss] = {f.__name__: f for f in (absolute, squared, relative)}
CLASSIFICATION_LOSSES: dict[str, Loss] = {f.__name__: f for f in (zero_one, hinge, log)}
