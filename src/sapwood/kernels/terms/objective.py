"""The loops that tell the default search's kernels what to minimise."""

from typing import Any

import numpy as np

from sapwood.kernels.loops import compile_loop
from sapwood.operators import CustomLoss, Loss
from sapwood.operators.losses import (
    ScaledLoss,
    deviance,
    deviance_parabola,
    relative,
    reweighting,
    with_weights,
)

_LEAST_ERROR = 0.01  # targets have a spread of about 1


def objective_loops(loss: Loss) -> dict[str, int]:
    def on_rows(spread: Any, own: Any) -> Loss:
        return with_weights(ScaledLoss(loss, spread), own) if isinstance(loss, CustomLoss) else loss

    def total(spread: Any, sums: Any, output: Any, target: Any, weights: Any, own: Any) -> Any:
        costs = on_rows(spread, own)(target, output)
        if isinstance(loss, CustomLoss):  # it may go below 0, by rounding or outside its domain
            costs = np.abs(costs)
        return (np.sum(np.where(output.is_real(), weights, 0.0) * costs),)

    def linearise(
        spread: Any,
        root_weights: Any,
        residual: Any,
        output: Any,
        target: Any,
        weights: Any,
        own: Any,
    ) -> None:
        """Iteratively reweighted least squares: the parabola that touches the loss here."""
        if loss is deviance:
            curvature, error = deviance_parabola(target, output)
        else:
            error = target - output
            least = _LEAST_ERROR * np.abs(target) if loss is relative else _LEAST_ERROR
            curvature = reweighting(on_rows(spread, own), target, error, least)
        root_weights[:] = np.sqrt(np.where(output.is_real(), weights * curvature, 0.0))
        residual[:] = root_weights * error

    return {
        name: compile_loop(f"{name}_of_{loss.__name__}", body, np.float32).address
        for name, body in (("loss", total), ("linearise", linearise))
    }
