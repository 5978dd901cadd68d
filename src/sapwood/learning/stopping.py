"""Rules for ending a layer.

A rule is any function of the current layer's generations so far and the `patience` of `Layered`,
which returns True to end the layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sapwood.learning.checks import check_number
from sapwood.learning.history import Generation

StoppingRule = Callable[[Sequence[Generation], int], bool]


@dataclass(frozen=True)
class Overfitting:
    """The paper's rule: the measure has been above 0 for `patience` generations in a row."""

    def __call__(self, layer: Sequence[Generation], patience: int) -> bool:
        return len(layer) > patience and all(g.overfitting > 0 for g in layer[-patience:])


@dataclass(frozen=True)
class OverfittingSize:
    """The measure's mean over `patience` generations exceeds this share of the training loss."""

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
