"""A Piecewise that leaves nested conditions alone: SymPy's own multiplies them out, for hours."""

from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair


class _Case(ExprCondPair):
    def __new__(cls, value: sympy.Expr, condition: Any) -> _Case:
        return sympy.Tuple.__new__(cls, value, condition)


class Piecewise(sympy.Piecewise):
    def __new__(cls, *cases: Any, **options: Any) -> sympy.Expr:
        possible = [_Case(value, when) for value, when in cases if when is not sympy.false]
        if possible[0].cond is sympy.true:
            return possible[0].expr
        return sympy.Basic.__new__(cls, *possible)

    def _eval_power(self, exponent: sympy.Expr) -> None:
        """SymPy would take 1/x into the cases, and make complex infinity of one that is 0."""
