"""`Form`: a formula whose constants have names, and may have bounds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import fold, substitute
from sapwood.operators import Operator
from sapwood.operators.derivatives import Dual


@dataclass(frozen=True)
class Form:
    """Its methods take `values` by (constant, ...), which broadcast against the columns.

    Attributes
    ----------
    formula : Formula
    names : tuple of str
        Those of its variables that are constants.
    bounds : mapping
        The lowest and highest value, for any of them.
    varying : collection of str
        Those that differ between experiments.
    """

    formula: Formula
    names: tuple[str, ...]
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    varying: Collection[str] = ()

    @classmethod
    def of(cls, formula: Formula, columns: Collection[str], **more: Any) -> Form:
        return cls(formula, tuple(n for n in formula.variables if n not in columns), **more)

    @cached_property
    def inputs(self) -> list[str]:
        """The variables that come from the table."""
        return [name for name in self.formula.variables if name not in self.names]

    @cached_property
    def limits(self) -> np.ndarray:
        """By (low or high, constant)."""
        ends = [self.bounds.get(name, (-math.inf, math.inf)) for name in self.names]
        return np.array(ends, float).reshape(-1, 2).T

    @cached_property
    def varies(self) -> np.ndarray:
        return np.array([name in self.varying for name in self.names], bool)

    @cached_property
    def is_linear(self) -> np.ndarray:
        """Constants in which the formula is linear all at once, so that they need no guess."""
        linear: list[str] = []
        for name in self.names:
            linear += [name] * (_degree(self.formula.nodes, [*linear, name]) == 1)
        return np.array([name in linear for name in self.names], bool)

    def nodes_with(self, leaves: Sequence[Node]) -> list[Node]:
        """With these numbers, or other names, for the constants."""
        parts = {name: [leaf] for name, leaf in zip(self.names, leaves, strict=True)}
        return substitute(self.formula.nodes, parts)

    def renamed(self, names: Sequence[str]) -> Form:
        new = dict(zip(self.names, names, strict=True))
        bounds = {new[name]: ends for name, ends in self.bounds.items()}
        formula = Formula(tuple(self.nodes_with(names)))
        return Form(formula, tuple(names), bounds, [new[name] for name in self.varying])

    def curve(self, values: Any, columns: Mapping[str, Any]) -> Any:
        return apply(self.formula.nodes, {**columns, **dict(zip(self.names, values, strict=True))})

    def slopes(
        self, values: np.ndarray, columns: Mapping[str, Any], by: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The curve, and its derivatives by (..., constant, row) for the constants marked `by`."""
        leaves, chosen = list(values), np.flatnonzero(by).tolist()
        for key, at in enumerate(chosen):
            leaves[at] = Dual(values[at], {key: 1.0})
        found = self.curve(leaves, columns)
        curve = found.value if chosen else found
        slopes = np.zeros((*curve.shape[:-1], len(chosen), curve.shape[-1]))
        for key, slope in found.slopes.items() if chosen else ():
            slopes[..., key, :] = slope
        slopes[~np.isfinite(slopes)] = 0
        return curve, slopes

    def has_a_pole(self, values: np.ndarray, columns: Mapping[str, Any]) -> bool:
        """Whether a divisor changes its sign among these rows."""
        leaves, found = {**columns, **dict(zip(self.names, values, strict=True))}, []

        def branch(operator: Operator, parts: list[Any]) -> Any:
            found.append(operator.name == "div" and np.min(parts[1]) < 0 < np.max(parts[1]))
            return operator(*parts)

        fold(self.formula.nodes, lambda leaf: apply([leaf], leaves), branch)
        return any(found)

    def is_held(self, values: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """By (..., constant): those at a bound that the fit would pull them across."""
        return ((values <= self.limits[0]) & (pull <= 0)) | (values >= self.limits[1]) & (pull >= 0)


def _degree(nodes: Sequence[Node], names: Collection[str]) -> float:
    """As a polynomial in these names."""

    def branch(operator: Operator, degrees: list[float]) -> float:
        if operator.name in ("add", "sub", "neg"):
            return max(degrees)
        if operator.name == "mul" or (operator.name == "div" and not degrees[1]):
            return sum(degrees)
        return math.inf if any(degrees) else 0

    return fold(nodes, lambda leaf: float(leaf in names), branch)
