"""The errors that studies report. scikit-learn's refuse the infinite predictions of a pole."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Metric(NamedTuple):
    label: str
    compute: Callable[[np.ndarray, np.ndarray], float]

    def __call__(self, y: np.ndarray, predicted: np.ndarray) -> float:
        """The error; infinite if any prediction is not a number."""
        with np.errstate(all="ignore"):
            error = float(self.compute(y, np.reshape(np.asarray(predicted), y.shape)))
        return np.inf if np.isnan(error) else error


def _mean_square(y: np.ndarray, predicted: np.ndarray) -> float:
    return np.square(np.subtract(y, predicted, dtype=float)).mean()


METRICS = {
    "mae": Metric("mean absolute error", lambda y, p: abs(np.subtract(y, p, dtype=float)).mean()),
    "mse": Metric("mean squared error", _mean_square),
    "rmse": Metric("root mean squared error", lambda y, p: np.sqrt(_mean_square(y, p))),
    "nrmse": Metric(
        "root mean squared error over the target's standard deviation",
        lambda y, p: np.sqrt(_mean_square(y, p) / y.var()),
    ),
}
ERROR_RATE = Metric("share of rows misclassified", lambda y, p: np.mean(y != p))


def metric_for(task: str, regression_metric: str) -> Metric:
    return ERROR_RATE if task == "classification" else METRICS[regression_metric]
