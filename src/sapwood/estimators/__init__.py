"""The scikit-learn estimators."""

from sapwood.estimators.classifier import SymbolicClassifier
from sapwood.estimators.features import SymbolicFeatures
from sapwood.estimators.genetic import METHODS, GeneticClassifier, GeneticRegressor
from sapwood.estimators.regressor import SymbolicRegressor
from sapwood.estimators.saving import load

__all__ = [
    "METHODS",
    "GeneticClassifier",
    "GeneticRegressor",
    "SymbolicClassifier",
    "SymbolicFeatures",
    "SymbolicRegressor",
    "load",
]
