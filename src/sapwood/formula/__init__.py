"""Formulas: the models that Sapwood returns. They need NumPy only."""

from sapwood.formula.formula import Formula
from sapwood.formula.postfix import Node

__all__ = ["Formula", "Node"]
