"""A target as the kernels see it, and the translation between their models and formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.formula import Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.postfix import substitute
from sapwood.kernels.terms.coding import Encoder, decode
from sapwood.kernels.terms.landscape import Landscape
from sapwood.operators import OPERATORS
from sapwood.search.core.scaling import Scaling

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]


@dataclass(frozen=True)
class View:
    """A landscape whose target is `(a - centre)/spread`, where the user's is `undo(a)*unit`."""

    landscape: Landscape
    scaling: Scaling
    centre: float = 0.0
    spread: float = 1.0
    undo: tuple[Node, ...] = ("a",)
    unit: float = 1.0

    @property
    def only_rescales(self) -> bool:
        return len(self.undo) == 1

    def to_formula(self, model: np.ndarray) -> list[Node]:
        """For the target itself, in unscaled variables, and not yet simplified."""
        return self.undone(self.transformed(model))

    def transformed(self, model: np.ndarray) -> list[Node]:
        output = decode(model, self.landscape.forms, self.scaling.in_user_units())
        return [*output, self.spread, _MUL, self.centre, _ADD]

    def undone(self, transformed: Sequence[Node]) -> list[Node]:
        return [*substitute(self.undo, {"a": transformed}), self.unit, _MUL]

    def from_formula(self, formula: Sequence[Node]) -> np.ndarray | None:
        """The way back from `to_formula`, for a view that only rescales."""
        factor, offset = 1 / (self.unit * self.spread), -self.centre / self.spread
        return self.to_model([*formula, factor, _MUL, offset, _ADD])

    def to_model(self, output: Sequence[Node]) -> np.ndarray | None:
        """A model from a formula for the landscape's target, in the user's variables."""
        names = self.scaling.names
        positive = {name for name, low in zip(names, self.scaling.low, strict=True) if low >= 0}
        try:
            expression = Simplifier(positive)(self.scaling.standardised(output))
        except (ArithmeticError, ValueError):
            return None
        columns = {name: column for column, name in enumerate(names)}
        return Encoder(self.landscape.forms, columns)(expression)

    def adopt(self, other: "View", models: np.ndarray) -> np.ndarray:
        """Models of another view that only rescales, with their weights changed to suit this."""
        factor = other.spread * other.unit / (self.spread * self.unit)
        offset = (other.centre * other.unit / self.unit - self.centre) / self.spread
        for model in models:
            constants, joint = model["genes"]["constant"], model["length"] - 1
            while joint > 0:
                constants[joint] *= factor
                joint -= 1 + model["genes"]["span"][joint - 1]
            constants[0] = constants[0] * factor + offset
        return models
