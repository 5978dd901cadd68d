"""Fitness after Fitzgerald, Azad and Ryan: the error times its bootstrap standard error.

With endless replicates that ranks classifiers just as their errors do. The method works through
the sampling noise of a few fresh replicates, so each individual gets its own, every generation.
"""

from typing import Any

import numpy as np

from sapwood.kernels.randomness import error_rate_spread, new_stream

FITNESS_KINDS = ("error", "bs", "bsr", "bsrt")
_RANDOM_LOW, _RANDOM_HIGH = 0.01, 0.061  # the paper's range for its two random controls

# A formula that is off by the same amount on every row has no spread, and would never have to mend
# its offset. So the spread of the rows' losses counts as at least this share of their mean.
_LEAST_SPREAD = 0.25


class Fitness:
    """What selection minimises, for one kind of fitness.

    `baseline` is the loss of a model that knows nothing. An individual worse than that ranks behind
    all others: one that is always wrong has a standard error of 0, and would otherwise win.
    """

    def __init__(
        self,
        kind: str,
        n_replicates: int,
        baseline: float,
        counts_errors: bool,
        rng: np.random.Generator,
    ) -> None:
        self._kind, self._n_replicates = kind, int(n_replicates)
        self._baseline, self._counts_errors = baseline, counts_errors
        self._rng, self._stream = rng, new_stream(rng)

    @property
    def state(self) -> Any:
        """That of its random numbers, as JSON data."""
        if self._kind == "error":
            return None
        return [self._rng.bit_generator.state, self._stream.item()]

    @state.setter
    def state(self, state: Any) -> None:
        if self._kind != "error":
            self._rng.bit_generator.state, self._stream[0] = state

    def __call__(self, losses: np.ndarray, mean_squares: np.ndarray, n_rows: int) -> np.ndarray:
        if self._kind == "error" or not self._baseline > 0:
            return losses
        # Error rates are fractions already. Other losses become fractions of `baseline`.
        unit = 1.0 if self._counts_errors else self._baseline
        with np.errstate(all="ignore"):
            if self._kind == "bsr":
                factor = self._rng.uniform(_RANDOM_LOW, _RANDOM_HIGH, len(losses))
            else:
                factor = self.standard_error(losses, mean_squares, n_rows) / unit
            if self._kind == "bsrt":
                factor = _RANDOM_LOW + self._rng.random(len(losses)) * (factor - _RANDOM_LOW)
            scaled = losses / unit
            return np.where(losses > self._baseline, 1 + scaled, np.fmin(scaled * factor, 1))

    def standard_error(
        self, losses: np.ndarray, mean_squares: np.ndarray, n_rows: int
    ) -> np.ndarray:
        """The standard deviation of each mean loss, over fresh replicates of the rows."""
        if self._counts_errors:
            return error_rate_spread(losses, n_rows, self._n_replicates, self._stream)
        # A replicate's mean is close to normal, so the variance of several is a scaled chi-square.
        variance = np.maximum(mean_squares - losses**2, (_LEAST_SPREAD * losses) ** 2)
        freedom = self._n_replicates - 1
        return np.sqrt(variance * self._rng.chisquare(freedom, len(losses)) / (freedom * n_rows))
