"""The built-in losses for two classes. The target is -1 or 1, and a score above 0 predicts 1."""

from typing import Any

import numpy as np

from sapwood.losses.base import StandardisedLoss


class ZeroOne(StandardisedLoss):
    name, label, task = "zero_one", "error rate", "classification"
    counts_errors = True

    def cost(self, y: Any, prediction: Any) -> Any:
        return np.where(np.where(prediction > 0, y, -y) > 0, 0.0, 1.0)


class Hinge(StandardisedLoss):
    name, task = "hinge", "classification"

    def cost(self, y: Any, prediction: Any) -> Any:
        return np.maximum(1 - y * prediction, 0.0)


class Log(StandardisedLoss):
    name, task = "log", "classification"

    def cost(self, y: Any, prediction: Any) -> Any:
        margin = y * prediction
        return np.maximum(-margin, 0.0) + np.log(1 + np.exp(-np.abs(margin)))


class Deviance(Log):
    """The log loss as the default search's kernels see it. `y` is a row's share of class 1."""

    key = "deviance"

    def cost(self, y: Any, prediction: Any) -> Any:
        # The search minimises a loss's logarithm, which the 1 keeps from rewarding mere separation.
        return 1 + 2 * (super().cost(1.0, prediction) + (1 - y) * prediction)

    def linearise(self, target: Any, output: Any, weight: Any) -> tuple[Any, Any]:
        """Newton's step, but never over 10 in log-odds."""
        probability = 1 / (1 + np.exp(-output))
        miss = target - probability
        curvature = np.maximum(probability * (1 - probability), 0.1 * np.abs(miss)) + 1e-12
        return curvature, miss / curvature
