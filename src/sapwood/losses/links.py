"""Losses for counts and amounts, which are fitted through a logarithm and never go below 0."""

from typing import Any

import numpy as np

from sapwood._util.checks import check_number
from sapwood.data import Data
from sapwood.losses.base import LOG, Loss

_TINY = 1e-30  # keeps 0*log(0) at 0, in float32 too


class Tweedie(Loss):
    """The deviance, for errors whose variance is in proportion to `mean**parameter`."""

    name, label, link = "tweedie", "mean deviance", LOG
    parameter = 1.5

    def __init__(self, parameter: float | None = None) -> None:
        if parameter is not None:
            check_number("tweedie_power", parameter, 1, 2, exclusive=True)
            self.parameter = float(parameter)
        self.degree = 2 - self.parameter

    def cost(self, y: Any, prediction: Any) -> Any:
        a, b = 1 - self.parameter, 2 - self.parameter
        power = prediction**a
        return 2 * (np.maximum(y, _TINY) ** b / (a * b) - y * power / a + prediction * power / b)

    def check(self, data: Data) -> None:
        if data.y.min() < 0 or not data.y.any():
            fault = f"has {data.y.min():.6g}" if data.y.any() else "is always 0"
            raise ValueError(
                f"loss={self.name!r} is for counts or amounts, but the target {fault}."
            )

    def best_constant(self, data: Data) -> float:
        return float(np.mean(data.weights * data.y))

    def irls_weight(self, target: Any, error: Any, least_error: Any, weight: Any) -> Any:
        prediction = np.maximum(target - error, _TINY**0.25)
        return self.spread**self.degree / self.unit / prediction**self.parameter


class Poisson(Tweedie):
    name, parameter = "poisson", 1.0

    def cost(self, y: Any, prediction: Any) -> Any:
        return 2 * (y * np.log(np.maximum(y, _TINY) / prediction) - y + prediction)


class Gamma(Tweedie):
    name, parameter = "gamma", 2.0

    def cost(self, y: Any, prediction: Any) -> Any:
        ratio = y / prediction
        return 2 * (ratio - 1 - np.log(ratio))

    def check(self, data: Data) -> None:
        if data.y.min() <= 0:
            raise ValueError(
                f"loss='gamma' needs a target above 0, but it has {data.y.min():.6g}. "
                "For amounts that may be 0, use 'tweedie'."
            )
