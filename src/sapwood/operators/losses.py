"""Losses: the cost of one row's prediction. A formula's loss is the mean over rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

Loss = Callable[[Any, Any], Any]


def absolute(target: Any, prediction: Any) -> Any:
    return np.abs(prediction - target)


def squared(target: Any, prediction: Any) -> Any:
    return np.square(prediction - target)


def relative(target: Any, prediction: Any) -> Any:
    return np.abs((prediction - target) / target)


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
