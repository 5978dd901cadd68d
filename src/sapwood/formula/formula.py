"""The `Formula` class."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.formula import evaluation, parsing, printing
from sapwood.formula.postfix import Node, fold
from sapwood.operators import Operator

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, repr=False)
class Formula:
    """An immutable formula, evaluated in float64. Make one with `Formula.parse` or an estimator.

    Attributes
    ----------
    nodes : tuple
        Operators, variable names and constants, each operator after its arguments.
    columns : tuple of str or None
        The names of an array's columns, in order. Without them, they are `x0`, `x1`, ...
    """

    nodes: tuple[Node, ...]
    columns: tuple[str, ...] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        nodes = tuple(
            n if isinstance(n, Operator) else str(n) if isinstance(n, str) else float(n)
            for n in self.nodes
        )
        object.__setattr__(self, "nodes", nodes)
        fold(nodes, lambda leaf: None, lambda operator, arguments: None)
        if not all(math.isfinite(node) for node in nodes if isinstance(node, float)):
            raise ValueError("The constants of a formula must be finite.")
        if self.columns is not None:
            object.__setattr__(self, "columns", tuple(self.columns))
            if unknown := sorted(set(self.variables) - set(self.columns)):
                raise ValueError(f"The formula uses {unknown}, which are not among the columns.")

    @classmethod
    def parse(cls, text: str, columns: Iterable[str] | None = None) -> Formula:
        """Read a formula as `str` prints it. The text is never run as code."""
        names = None if columns is None else tuple(columns)
        return cls(parsing.parse(text, names or ()), names)

    @property
    def size(self) -> int:
        """The number of operators, variables and constants in the printed formula."""
        return len(self.nodes)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The names that the formula uses, in order of appearance."""
        return tuple(dict.fromkeys(node for node in self.nodes if isinstance(node, str)))

    @property
    def definitions(self) -> tuple[str, ...]:
        """What each protected operator in the formula computes, one line each."""
        return tuple(operator.definition for operator in printing.to_define(self.nodes))

    def __call__(self, X: Any) -> np.ndarray:
        """One value for each row of a 2-D array, or of a DataFrame, whose columns go by name."""
        return evaluation.evaluate(self.nodes, *evaluation.select(X, self.variables, self.columns))

    def sympy(self) -> sympy.Expr:
        """The formula as a SymPy expression, with any protection spelled out."""
        from sapwood.formula.symbolic import to_sympy  # SymPy is slow to import

        return to_sympy(self.nodes)

    def latex(self) -> str:
        """LaTeX for maths mode, followed by the definitions of any protected operators."""
        text = printing.to_latex(self.nodes)
        for operator in printing.to_define(self.nodes):
            from sapwood.formula.symbolic import latex_definition

            text += rf",\quad {latex_definition(operator)}"
        return text

    def __str__(self) -> str:
        return printing.to_text(self.nodes)

    def __repr__(self) -> str:
        is_plain = all(name == f"x{i}" for i, name in enumerate(self.columns or ()))
        return f"Formula.parse({str(self)!r}{'' if is_plain else f', columns={self.columns!r}'})"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"
