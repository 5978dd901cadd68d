"""The `Formula` class."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.formula import evaluation, parsing, printing, tensors
from sapwood.formula.columns import positions_of
from sapwood.formula.postfix import Node, check_tree
from sapwood.operators import Operator, Operators, find_operators
from sapwood.operators.custom import by_name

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
        check_tree(nodes)
        if not all(math.isfinite(node) for node in nodes if isinstance(node, float)):
            raise ValueError("The constants of a formula must be finite.")
        by_name(self.custom_operators)  # namesakes would print alike
        if self.columns is not None:
            object.__setattr__(self, "columns", tuple(self.columns))
            known = positions_of(self.columns)
            if unknown := sorted(name for name in self.variables if name not in known):
                raise ValueError(f"The formula uses {unknown}, which are not among the columns.")

    @classmethod
    def parse(
        cls, text: str, columns: Iterable[str] | None = None, operators: Operators = ()
    ) -> Formula:
        """Read a formula as `str` prints it. The text is never run as code.

        It may call the built-in operators, and any of your own that are among `operators`.
        """
        names = None if columns is None else tuple(columns)
        own = find_operators(operators) if operators else ()
        return cls(parsing.parse(text, names or (), own), names)

    @property
    def size(self) -> int:
        """The number of operators, variables and constants in the printed formula."""
        return len(self.nodes)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The names that the formula uses, in order of appearance."""
        return tuple(dict.fromkeys(node for node in self.nodes if isinstance(node, str)))

    @property
    def custom_operators(self) -> tuple[Operator, ...]:
        """The user's own operators that the formula uses, which `parse` needs to read it back."""
        return tuple(operator for operator in printing.to_define(self.nodes) if operator.is_custom)

    @property
    def definitions(self) -> tuple[str, ...]:
        """What each protected or custom operator in the formula computes, one line each."""
        return tuple(operator.definition for operator in printing.to_define(self.nodes))

    @cached_property
    def _ready_nodes(self) -> tuple[Any, ...]:
        """NumPy would make an array of each constant at every call."""
        return tuple(np.array(node) if isinstance(node, float) else node for node in self.nodes)

    def __call__(self, X: Any) -> np.ndarray:
        """One value for each row of a 2-D array, or of a DataFrame, whose columns go by name."""
        columns, n_rows = evaluation.select(X, self.variables, self.columns)
        return evaluation.evaluate(self._ready_nodes, columns, n_rows)

    def sympy(self) -> sympy.Expr:
        """The formula as a SymPy expression, with protected and custom operators spelled out."""
        from sapwood.formula.symbolic import to_sympy  # SymPy is slow to import

        return to_sympy(self.nodes)

    def latex(self) -> str:
        """LaTeX for maths mode, followed by the definitions of protected and custom operators."""
        definitions = map(printing.latex_definition, printing.to_define(self.nodes))
        return r",\quad ".join([printing.to_latex(self.nodes), *definitions])

    def export(self, to: str, columns: Sequence[str] | None = None) -> str:
        """Text in "python", "numpy", "sympy", "latex", "c" or "excel", which needs no Sapwood.

        `columns` is the order of the inputs, if it is not the formula's own.
        """
        from sapwood.formula.export import export  # it builds on this module

        return export([self], to, columns=columns)

    def torch(self, dtype: str = "float64") -> Callable[[Any], Any]:
        """A differentiable PyTorch function of a 2-D tensor, with one value for each row."""
        return tensors.to_torch(self, dtype)

    def jax(self, dtype: str = "float64") -> Callable[[Any], Any]:
        """The same for JAX, where float64 needs the setting `jax_enable_x64`."""
        return tensors.to_jax(self, dtype)

    def __str__(self) -> str:
        return printing.to_text(self.nodes)

    def __repr__(self) -> str:
        is_plain = all(name == f"x{i}" for i, name in enumerate(self.columns or ()))
        arguments = [repr(str(self)), *[f"columns={self.columns!r}"] * (not is_plain)]
        if names := ", ".join(operator.name for operator in self.custom_operators):
            arguments.append(f"operators=[{names}]")
        return f"Formula.parse({', '.join(arguments)})"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"
