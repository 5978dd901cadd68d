"""`Subproblem`: a target as the kernels see it, and the map between their models and formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.formula import Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.postfix import substitute
from sapwood.kernels.terms.coding import Encoder, decode
from sapwood.kernels.terms.problem import Problem
from sapwood.losses import IDENTITY, Link
from sapwood.operators import OPERATORS
from sapwood.search.scaling import Scaling

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]


@dataclass(frozen=True)
class Subproblem:
    """A problem whose models give `(link(y/unit) - centre)/spread`, from scaled columns."""

    problem: Problem
    scaling: Scaling
    centre: float = 0.0
    spread: float = 1.0
    link: Link = IDENTITY
    unit: float = 1.0
    factor: Sequence[Node] = ()  # a product of columns, by which y is first divided

    def to_formula(self, model: np.ndarray) -> list[Node]:
        """For the target itself, in unscaled variables, and not yet simplified."""
        return self.undone(self.transformed(model))

    def transformed(self, model: np.ndarray) -> list[Node]:
        output = decode(model, self.problem.primitives, self.scaling.in_user_units())
        return [*output, self.spread, _MUL, self.centre, _ADD]

    def undone(self, transformed: Sequence[Node]) -> list[Node]:
        ending: list[Node] = [*self.factor, _MUL] if self.factor else []
        return [*self.link.undone(transformed), self.unit, _MUL, *ending]

    def from_formula(self, formula: Sequence[Node]) -> np.ndarray | None:
        """The way back from `to_formula`."""
        output = substitute(self.link.forward, {"a": [*formula, 1 / self.unit, _MUL]})
        return self.to_model([*output, 1 / self.spread, _MUL, -self.centre / self.spread, _ADD])

    def to_model(self, output: Sequence[Node]) -> np.ndarray | None:
        """A model from a formula for the problem's target, in the user's variables."""
        names = self.scaling.names
        positive = {name for name, low in zip(names, self.scaling.low, strict=True) if low >= 0}
        try:
            expression = Simplifier(positive)(self.scaling.standardised(output))
        except ArithmeticError, ValueError:
            return None
        columns = {name: column for column, name in enumerate(names)}
        return Encoder(self.problem.primitives, columns)(expression)

    def adopt(self, other: Subproblem, models: np.ndarray) -> np.ndarray:
        """Models of a subproblem with the same link, with their weights changed to suit this."""
        factor = other.spread * other.unit / (self.spread * self.unit)
        offset = (other.centre * other.unit / self.unit - self.centre) / self.spread
        for model in models:
            constants, sum_node = model["nodes"]["constant"], model["length"] - 1
            while sum_node > 0:
                constants[sum_node] *= factor
                sum_node -= 1 + model["nodes"]["span"][sum_node - 1]
            constants[0] = constants[0] * factor + offset
        return models
