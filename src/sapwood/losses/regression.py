"""The built-in losses for a numeric target."""

from typing import Any, Self

import numpy as np

from sapwood._util.checks import check_number
from sapwood.data import Data
from sapwood.losses.base import Loss, StandardisedLoss
from sapwood.losses.custom import loss

_HUBER_WIDTH = 0.1  # of the target's robust standard deviation


class Squared(StandardisedLoss):
    name, label = "squared", "typical error"
    degree, order, is_quadratic = 2, 2, True

    def cost(self, y: Any, prediction: Any) -> Any:
        return np.square(prediction - y)

    def scaled_to(self, data: Data) -> Self:
        centre = self.best_constant(data)
        return self.replace(centre=centre, spread=data.spread_about(centre, robust=False))

    def best_constant(self, data: Data) -> float:
        return float(np.mean(data.weights * data.y))

    def irls_weight(self, target: Any, error: Any, least_error: Any, weight: Any) -> Any:
        return 1.0


class Absolute(StandardisedLoss):
    name, label = "absolute", "mean absolute error"
    degree, is_robust = 1, True

    def cost(self, y: Any, prediction: Any) -> Any:
        return np.abs(prediction - y)


class Huber(StandardisedLoss):
    name = "huber"
    degree, order, is_robust = 2, 2, True

    def cost(self, y: Any, prediction: Any) -> Any:
        error = np.abs(prediction - y)
        inner = np.minimum(error, _HUBER_WIDTH)
        return inner * (error - inner / 2)

    def unscaled(self, data: Data) -> Loss:
        spread = self.scaled_to(data).spread
        return loss(lambda y, guess: spread**2 * self.cost(y / spread, guess / spread))


class Relative(StandardisedLoss):
    name, label = "relative", "mean relative error"
    degree = 0

    def cost(self, y: Any, prediction: Any) -> Any:
        return np.abs((prediction - y) / y)

    def check(self, data: Data) -> None:
        if not data.y.all():
            raise ValueError("loss='relative' divides by the target, which has zeros.")

    def scaled_to(self, data: Data) -> Self:
        return self.replace(spread=float(np.median(np.abs(data.y))))

    def error_scale(self, values: Any) -> Any:
        return np.abs(values)


class Quantile(StandardisedLoss):
    """The pinball loss, which is least where a share `parameter` of the targets lies below."""

    name, label = "quantile", "mean pinball loss"
    degree, is_symmetric, smoothing = 1, False, Loss.smoothing
    parameter = 0.5

    def __init__(self, parameter: float | None = None) -> None:
        if parameter is not None:
            check_number("quantile", parameter, 0, 1, exclusive=True)
            self.parameter = float(parameter)

    @property
    def key(self) -> str:
        return f"quantile_{self.parameter!r}".replace(".", "_").replace("-", "_")

    def cost(self, y: Any, prediction: Any) -> Any:
        error = y - prediction
        return np.maximum(self.parameter * error, (self.parameter - 1) * error)
