"""The scikit-learn estimators."""

from sapwood.estimators.classifier import SymbolicClassifier
from sapwood.estimators.features import SymbolicFeatures
from sapwood.estimators.genetic import METHODS, GeneticClassifier, GeneticRegressor
from sapwood.estimators.given_formula import FormulaRegressor
from sapwood.estimators.loading import load
from sapwood.estimators.ode import SymbolicODE
from sapwood.estimators.regressor import SymbolicRegressor

__all__ = [
    "METHODS",
    "FormulaRegressor",
    "GeneticClassifier",
    "GeneticRegressor",
    "SymbolicClassifier",
    "SymbolicFeatures",
    "SymbolicODE",
    "SymbolicRegressor",
    "load",
]
