"""Operators and losses, each defined once, as a NumPy function."""

from sapwood.operators.catalogue import OPERATORS, PROTECTED, Operator, Precedence
from sapwood.operators.custom import Operators, find_operators, operator, operator_from_data
from sapwood.operators.custom_loss import CustomLoss, find_loss, loss, loss_from_data
from sapwood.operators.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Loss

__all__ = [
    "CLASSIFICATION_LOSSES",
    "OPERATORS",
    "PROTECTED",
    "REGRESSION_LOSSES",
    "CustomLoss",
    "Loss",
    "Operator",
    "Operators",
    "Precedence",
    "find_loss",
    "find_operators",
    "loss",
    "loss_from_data",
    "operator",
    "operator_from_data",
]
