"""Sapwood turns a table of data into a small formula that holds on new data."""

import importlib as _importlib
from typing import TYPE_CHECKING

__all__ = [
    "Constraints",
    "Formula",
    "FormulaRegressor",
    "Generation",
    "GeneticClassifier",
    "GeneticRegressor",
    "Layered",
    "Overfitting",
    "OverfittingSize",
    "SizePlateau",
    "SymbolicClassifier",
    "SymbolicFeatures",
    "SymbolicODE",
    "SymbolicRegressor",
    "Units",
    "load",
    "loss",
    "operator",
]

if TYPE_CHECKING:
    from sapwood.estimators import (
        FormulaRegressor,
        GeneticClassifier,
        GeneticRegressor,
        SymbolicClassifier,
        SymbolicFeatures,
        SymbolicODE,
        SymbolicRegressor,
        load,
    )
    from sapwood.formula import Formula
    from sapwood.gp.layers import Layered, Overfitting, OverfittingSize, SizePlateau
    from sapwood.losses import loss
    from sapwood.model import Generation
    from sapwood.operators import operator
    from sapwood.priors.constraints import Constraints
    from sapwood.priors.units import Units

    __version__: str
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        """Names load on first use, the lightest package first: a Formula never imports Numba."""
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version("sapwood")
        if name in __all__:
            homes = "operators formula losses model priors.constraints priors.units gp.layers"
            for home in [*homes.split(), "estimators"]:
                if hasattr(module := _importlib.import_module(f"sapwood.{home}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
