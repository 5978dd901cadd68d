"""Operators and losses, each defined once, as a NumPy function."""

from sapwood.operators.catalogue import OPERATORS, PROTECTED, find_operators
from sapwood.operators.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Loss
from sapwood.operators.operator import Operator, Precedence

__all__ = [
    "CLASSIFICATION_LOSSES",
    "OPERATORS",
    "PROTECTED",
    "REGRESSION_LOSSES",
    "Loss",
    "Operator",
    "Precedence",
    "find_operators",
]
