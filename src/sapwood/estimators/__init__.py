"""The scikit-learn estimators."""

from sapwood.estimators.genetic import METHODS, GeneticClassifier, GeneticRegressor

__all__ = ["METHODS", "GeneticClassifier", "GeneticRegressor"]
