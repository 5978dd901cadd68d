"""Operators, each defined once, as a NumPy function."""

from sapwood.operators.catalogue import OPERATORS, PROTECTED, Operator, Precedence
from sapwood.operators.custom import Operators, find_operators, operator, operator_from_data

__all__ = [
    "OPERATORS",
    "PROTECTED",
    "Operator",
    "Operators",
    "Precedence",
    "find_operators",
    "operator",
    "operator_from_data",
]
