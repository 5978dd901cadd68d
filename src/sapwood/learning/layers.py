"""Layered learning with incremental sampling: which rows a search sees, and when."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.learning.checks import check_choice, check_integer, check_number
from sapwood.learning.history import Generation
from sapwood.learning.stopping import STOPPING_RULES, StoppingRule

_FEWEST_ROWS = 4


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
        """The number of rows in each layer."""
        sizes = (math.ceil(n_rows / self.growth**steps) for steps in reversed(range(self.n_layers)))
        return [max(size, min(n_rows, _FEWEST_ROWS)) for size in sizes]

    def __call__(self, layer: Sequence[Generation], n_generations: int) -> bool:
        """Whether the layer that has had these generations is over."""
        now = layer[-1]
        if self.reach_last_layer and now.generation >= n_generations * now.layer // self.n_layers:
            return True
        rule = self.stop if callable(self.stop) else STOPPING_RULES[self.stop]
        return bool(rule(layer, self.patience))


def shuffled(
    n_rows: int, rng: np.random.Generator, classes: np.ndarray | None = None
) -> np.ndarray:
    """A random order of the rows, in which every prefix has the classes in proportion."""
    order = rng.permutation(n_rows)
    if classes is None:
        return order
    position = np.empty(n_rows)
    for label in np.unique(classes):
        members = classes[order] == label
        # Each class starts at 0, so that even a rare one is in the first layer.
        position[members] = np.arange(members.sum()) / members.sum()
    return order[np.argsort(position, kind="stable")]


def split_off(order: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stay, and a share split off from the end; at least one of each."""
    n_kept = min(max(round(len(order) * (1 - fraction)), 1), len(order) - 1)
    return order[:n_kept], order[n_kept:]
