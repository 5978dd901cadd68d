"""The loops that tell the default search's kernels what to minimise."""

from typing import Any

import numpy as np

from sapwood.kernels.loops import compile_loop
from sapwood.operators import Loss
from sapwood.operators.losses import relative, reweighting

_LEAST_ERROR = 0.01  # targets have a spread of about 1


def objective_loops(loss: Loss) -> dict[str, int]:
    def total(constant: Any, sums: Any, output: Any, target: Any, weights: Any) -> tuple[Any]:
        return (np.sum(np.where(output.is_real(), weights, 0.0) * loss(target, output)),)

    def linearise(
        constant: Any, root_weights: Any, residual: Any, output: Any, target: Any, weights: Any
    ) -> None:
        """Iteratively reweighted least squares: the parabola that touches the loss here."""
        error = target - output
        least = _LEAST_ERROR * np.abs(target) if loss is relative else _LEAST_ERROR
        weights = np.where(output.is_real(), weights * reweighting(loss, target, error, least), 0.0)
        root_weights[:] = np.sqrt(weights)
        residual[:] = root_weights * error

    return {
        name: compile_loop(f"{name}_of_{loss.__name__}", body, np.float32).address
        for name, body in (("loss", total), ("linearise", linearise))
    }
