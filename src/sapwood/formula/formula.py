"""The `Formula` class."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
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

    from sapwood.data.encodings import Encoding


@dataclass(frozen=True, repr=False)
class Formula:
    """An immutable formula, evaluated in float64. Make one with `Formula.parse` or an estimator.

    Parameters
    ----------
    nodes : tuple
        Operators, variable names and constants, each operator after its arguments.
    columns : tuple of str, optional
        The names of an array's columns, in order. Without them, they are `x0`, `x1`, ...
    encodings : mapping, optional
        How each of those comes from a column of the user's table. A fitted model gives them.

    Examples
    --------
    >>> formula = Formula.parse("2*x0 + x1")
    >>> formula([[1, 2], [3, 4]]).tolist()
    [4.0, 10.0]
    """

    nodes: tuple[Node, ...]
    columns: tuple[str, ...] | None = field(default=None, compare=False)
    encodings: Mapping[str, Encoding] = field(default_factory=dict, compare=False)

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

        Parameters
        ----------
        text : str
            The formula. A name that is no identifier goes in backticks.
        columns : iterable of str, optional
            The names of an array's columns, in order.
        operators : iterable of Operator or callable, optional
            Your own operators that the text may call, beside the built-in ones.

        Returns
        -------
        Formula
            The formula, with its nodes as they were written.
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

    @property
    def legend(self) -> tuple[str, ...]:
        """Lines to print beneath it: each lookup's table, and what stands for a missing value."""
        used = (name for name in self.variables if name in self.encodings)
        return tuple(line for name in used for line in self.encodings[name].legend(name))

    @cached_property
    def _ready_nodes(self) -> tuple[Any, ...]:
        """NumPy would make an array of each constant at every call."""
        return tuple(np.array(node) if isinstance(node, float) else node for node in self.nodes)

    def __call__(self, X: Any) -> np.ndarray:
        """Evaluate the formula on each row of a table.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            A frame's columns go by name, and an array's by position. A fitted model's formula
            takes labels, dates and missing values as they are.

        Returns
        -------
        ndarray of shape (n_rows,)
            The values, with NaN or infinity where the formula is undefined.
        """
        columns, n_rows = evaluation.select(X, self.variables, self.columns, self.encodings)
        return evaluation.evaluate(self._ready_nodes, columns, n_rows)

    def sympy(self) -> sympy.Expr:
        """Convert to SymPy, with protected and custom operators spelled out.

        Returns
        -------
        sympy.Expr
            An expression with a symbol for each variable.
        """
        from sapwood.formula.symbolic import to_sympy  # SymPy is slow to import

        return to_sympy(self.nodes)

    def latex(self) -> str:
        """Write the formula in LaTeX.

        Returns
        -------
        str
            Text for maths mode, followed by the definitions of protected and custom operators.
        """
        definitions = map(printing.latex_definition, printing.to_define(self.nodes))
        return r",\quad ".join([printing.to_latex(self.nodes), *definitions])

    def export(self, to: str, columns: Sequence[str] | None = None, *, table: str = "data") -> str:
        """Write the formula as source text that needs no Sapwood.

        Parameters
        ----------
        to : {"python", "numpy", "sympy", "latex", "c", "excel", "sql"}
            The language.
        columns : sequence of str, optional
            The order of the inputs, if it is not the formula's own.
        table : str, default="data"
            For "sql", the table to select from. A full stop separates it from its schema.

        Returns
        -------
        str
            The source, or for "excel" the formulas and the cells to paste them into.
        """
        from sapwood.formula.export import export  # it builds on this module

        return export([self], to, columns=columns, table=table)

    def torch(self, dtype: str = "float64") -> Callable[[Any], Any]:
        """Make a differentiable PyTorch function.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            The precision to compute in.

        Returns
        -------
        callable
            Takes a 2-D tensor, or a frame whose columns go by name, and gives a value for each row.
        """
        return tensors.to_torch(self, dtype)

    def jax(self, dtype: str = "float64") -> Callable[[Any], Any]:
        """Make a differentiable JAX function.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            The precision to compute in. "float64" needs the setting `jax_enable_x64`.

        Returns
        -------
        callable
            Takes a 2-D tensor, or a frame whose columns go by name, and gives a value for each row.
        """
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
