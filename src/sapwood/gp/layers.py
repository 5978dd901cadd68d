"""Layered learning with incremental sampling: which rows a search sees, and when."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sapwood._util.checks import check_choice, check_integer, check_number
from sapwood.model import Generation

_FEWEST_ROWS = 4

# A function of the layer's generations so far and the patience, which is true to end the layer.
StoppingRule = Callable[[Sequence[Generation], int], bool]


class OverfittingMeasure:
    """Algorithm 1 of Hien, Hoai and McKay. Each layer needs a fresh one."""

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


@dataclass(frozen=True)
class Overfitting:
    """The paper's rule: the measure has been above 0 for `patience` generations in a row."""

    def __call__(self, layer: Sequence[Generation], patience: int) -> bool:
        return len(layer) > patience and all(g.overfitting > 0 for g in layer[-patience:])


@dataclass(frozen=True)
class OverfittingSize:
    """The measure's mean over `patience` generations exceeds a share of the training loss.

    Parameters
    ----------
    share : float, default=0.1
    """

    share: float = 0.1

    def __post_init__(self) -> None:
        check_number("share", self.share, 0)

    def __call__(self, layer: Sequence[Generation], patience: int) -> bool:
        recent = layer[-patience:]
        allowed = self.share * sum(g.train_loss for g in recent)
        return len(layer) > patience and sum(g.overfitting for g in recent) > allowed


@dataclass(frozen=True)
class SizePlateau:
    """Mean size has grown, but by less than the share `growth` in the last `patience` generations.

    Trees first shrink, as selection clears out large random ones. That is no plateau, so the rule
    waits until they are larger than at the layer's start.

    Parameters
    ----------
    growth : float, default=0.02
    """

    growth: float = 0.02

    def __post_init__(self) -> None:
        check_number("growth", self.growth, 0)

    def __call__(self, layer: Sequence[Generation], patience: int) -> bool:
        if len(layer) <= patience:
            return False
        first, earlier, now = (layer[i].mean_size for i in (0, -1 - patience, -1))
        return earlier > first and now < (1 + self.growth) * earlier


STOPPING_RULES: dict[str, StoppingRule] = {
    "overfitting": Overfitting(),
    "overfitting_size": OverfittingSize(),
    "size_plateau": SizePlateau(),
}


@dataclass(frozen=True)
class Layered:
    """Train on a growing sample, and move on to a larger one when the population overfits.

    Parameters
    ----------
    n_layers : int
        The number of samples. Each holds the one before, and the last is all training rows.
    growth : float
        Each sample is this many times as large as the one before.
    patience : int
        The number of generations that the stopping rule looks at.
    stop : str or callable
        What ends a layer: "overfitting", "overfitting_size", "size_plateau", or a function
        `(generations of the layer, patience) -> bool`. The end of the last layer ends the run.
    validation_fraction : float
        The share of rows split off for validation, unless `fit` is given validation rows.
    reach_last_layer : bool
        Also end a layer that has had its even share of the generations, so that the search
        always sees every training row. False is the paper's schedule.
    """

    n_layers: int = 3
    growth: float = 2
    patience: int = 9
    stop: str | StoppingRule = "overfitting"
    validation_fraction: float = 0.25
    reach_last_layer: bool = True

    def __post_init__(self) -> None:
        check_integer("n_layers", self.n_layers, 1, 100)
        check_number("growth", self.growth, 1, 1000, exclusive=True)
        check_integer("patience", self.patience, 1)
        check_number("validation_fraction", self.validation_fraction, 0, 1, exclusive=True)
        if not callable(self.stop):
            check_choice("stop", self.stop, STOPPING_RULES)

    def rows(self, n_rows: int) -> list[int]:
        """The number of rows in each layer.

        Parameters
        ----------
        n_rows : int
            The number of training rows.

        Returns
        -------
        list of int
        """
        sizes = (math.ceil(n_rows / self.growth**steps) for steps in reversed(range(self.n_layers)))
        return [max(size, min(n_rows, _FEWEST_ROWS)) for size in sizes]

    def __call__(self, layer: Sequence[Generation], n_generations: int) -> bool:
        """Whether the layer that has had these generations is over."""
        now = layer[-1]
        if self.reach_last_layer and now.generation >= n_generations * now.layer // self.n_layers:
            return True
        rule = self.stop if callable(self.stop) else STOPPING_RULES[self.stop]
        return bool(rule(layer, self.patience))
