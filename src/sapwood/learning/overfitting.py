"""Algorithm 1 of Hien, Hoai and McKay: the degree of overfitting at each generation."""

import math


class OverfittingMeasure:
    """Give it each generation's losses in turn. Each layer needs a fresh one."""

    def __init__(self) -> None:
        self._best_validation: float | None = None
        self._gap_at_best = 0.0

    def update(self, train_loss: float, validation_loss: float) -> float:
        """Above 0 means overfitting. The last case can be negative, which does not."""
        if math.isnan(validation_loss):
            return math.nan
        gap = abs(train_loss - validation_loss)
        if self._best_validation is not None:
            if train_loss > validation_loss:
                return 0.0
            if validation_loss >= self._best_validation:
                return gap - self._gap_at_best if math.isfinite(validation_loss) else math.inf
        self._best_validation, self._gap_at_best = validation_loss, gap
        return 0.0
