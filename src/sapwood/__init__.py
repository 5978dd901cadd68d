"""Sapwood turns a table of data into a small formula that holds on new data."""

import importlib as _importlib
from typing import TYPE_CHECKING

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
    "SymbolicClassifier",
    "SymbolicFeatures",
    "SymbolicRegressor",
    "Units",
    "load",
    "loss",
    "operator",
]

if TYPE_CHECKING:
    from sapwood.estimators import (
        GeneticClassifier,
        GeneticRegressor,
        SymbolicClassifier,
        SymbolicFeatures,
        SymbolicRegressor,
        load,
    )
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
    from sapwood.operators import loss, operator

    __version__: str
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        """Names load on first use, the lightest package first: a Formula never imports Numba."""
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version("sapwood")
        if name in __all__:
            for package in ("operators", "formula", "learning", "estimators"):
                module = _importlib.import_module(f"sapwood.{package}")
                if name in module.__all__:
                    return getattr(module, name)
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
