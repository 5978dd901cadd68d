"""Sapwood turns a table of data into a small formula that holds on new data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sapwood.estimators import *  # noqa: F403
    from sapwood.formula import *  # noqa: F403
    from sapwood.learning import *  # noqa: F403
    from sapwood.operators import *  # noqa: F403

# Names load on first use, so that a Formula never imports Numba.
_NAMES = {
    "operators": "operator loss",
    "formula": "Formula",
    "learning": "Constraints Generation Layered Overfitting OverfittingSize SizePlateau Units",
    "estimators": "GeneticClassifier GeneticRegressor SymbolicClassifier SymbolicFeatures "
    "SymbolicRegressor load",
}
_PACKAGES = {name: package for package, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_PACKAGES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("sapwood")
    if name in _PACKAGES:
        return getattr(import_module(f"sapwood.{_PACKAGES[name]}"), name)
    raise AttributeError(f"module 'sapwood' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
