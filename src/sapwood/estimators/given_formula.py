"""`FormulaRegressor`: the constants of a formula that the user gives."""

from typing import Any

from sklearn.base import RegressorMixin

from sapwood.estimators.base import FormulaEstimator, ShownAsFormulas
from sapwood.learners.given_formula import FormulaLearner


class FormulaRegressor(ShownAsFormulas, RegressorMixin, FormulaEstimator, FormulaLearner):
    """Fits the constants of your own formula by least squares, with no search and no first guess.

    Parameters
    ----------
    formula : str or Formula
        Names that are not columns are the constants. If it has none, as in a formula that a search
        found, its numbers are refitted as `c1`, `c2`, ... An array's columns are `x0`, `x1`, ...,
        or just `x` if there is one.
    bounds : dict or None
        A constant's lowest and highest value, such as `{"k": (0, None)}`.
    guess : dict or None
        A start for any of the constants. Others are tried too, and win only if they fit better.
    by : str or None
        The column that tells experiments apart. Each then has its own constants.
    shared : sequence of str
        With `by`, the constants that all experiments have in common. Or write the others as
        `a[Subject]` in the formula.
    random_state : int, Generator, RandomState or None
        For the starts and the bootstrap.

    Attributes
    ----------
    formula_ : Formula
        With the fitted numbers. A constant that differs between experiments is a lookup in it.
    form_ : Formula
        With the constants' names.
    constants_ : DataFrame
        `value`, `standard_error`, and the `low` and `high` of a 95% interval, by name. With `by`,
        the index is (name, experiment). An error is infinite if other values fit just as well.
    covariance_ : DataFrame
        With the same index, and a column for each name: within each experiment, if there are any.
    shared_ : list of str
        The constants that have one value for all rows.
    chi_square_ : float
        The sum of squared errors, each times its weight and over its `sigma` squared.
    degrees_of_freedom_ : int
    aicc_ : float
        Akaike's criterion, corrected for few rows. Of fits to the same rows, the lowest is best.
    notes_ : list of str
        What `fit` warned about, such as constants that cannot be told apart.
    result_ : Result

    Examples
    --------
    >>> import pandas as pd
    >>> from sapwood import FormulaRegressor
    >>> X = pd.DataFrame({"S": [0.5, 1, 2, 4, 8, 16]})
    >>> model = FormulaRegressor("Vmax*S/(Km + S)").fit(X, [2.1, 3.2, 5.1, 6.6, 8.1, 8.8])
    >>> model.constants_["value"].round(1).to_dict()
    {'Vmax': 10.0, 'Km': 2.0}
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # it is as good as the formula
        return tags
