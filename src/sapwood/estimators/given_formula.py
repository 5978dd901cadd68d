"""`FormulaRegressor`: the constants of a formula that the user gives."""

from sapwood.estimators.base import FormulaEstimator


class FormulaRegressor(FormulaEstimator):
    """Fits the constants of your own formula, with no search."""
