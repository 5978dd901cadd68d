"""Sapwood turns a table of data into a small formula that holds on new data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sapwood.estimators import GeneticClassifier, GeneticRegressor, SymbolicRegressor
    from sapwood.formula import Formula
    from sapwood.learning import (
        Constraints,
        Generation,
        Layered,
        Overfitting,
        OverfittingSize,
        SizePlateau,
        Units,
    )

__all__ = [
    "Constraints",
    "Formula",
    "Generation",
    "GeneticClassifier",
    "GeneticRegressor",
    "Layered",
    "Overfitting",
    "OverfittingSize",
    "SizePlateau",
    "SymbolicRegressor",
    "Units",
]


def __getattr__(name: str) -> Any:
    # Names load on first use, lightest package first, so that a Formula never imports Numba.
    if name == "__version__":
        return import_module("importlib.metadata").version("sapwood")
    if name in __all__:
        for package in ("formula", "learning", "estimators"):
            module = import_module(f"sapwood.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'sapwood' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
