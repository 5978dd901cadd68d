"""`SymbolicRegressor`: the default search as a scikit-learn estimator."""

from sklearn.base import RegressorMixin

from sapwood.estimators.base import FormulaEstimator, ShownAsFormulas
from sapwood.learners.regressor import RegressionLearner


class SymbolicRegressor(ShownAsFormulas, RegressorMixin, FormulaEstimator, RegressionLearner):
    """Finds a small formula that holds on new data.

    Parameters
    ----------
    operators : str or sequence
        Names, symbols or functions. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that a printed formula may have, up to 200.
    loss : str or function
        "auto" is least squares, weighted for the noise that it infers, and without outliers. The
        others are "squared", "absolute", "huber", "relative" and "quantile"; and, for counts and
        amounts, "poisson", "gamma" and "tweedie". A function gives each row's cost: see
        `sapwood.loss`.
    quantile : float
        For the quantile loss, the share of targets that lie below the prediction.
    tweedie_power : float
        For Tweedie's loss, the power of the mean that the variance follows, between 1 and 2.
    effort : float or None
        The work to do, as a multiple of the default: a few seconds on 1,000 rows.
    time_limit : float or None
        Seconds, compilation aside. Alone it means "use this long"; with `effort`, "at most".
    units : Units or None
    constraints : Constraints or None
    start : str, Formula or None
        A formula to improve on. The result is no worse.
    template : str, sequence of str or None
        Formulas whose names, other than columns, are constants to fit. They join the front.
        One may instead call unknown functions, as in "m*f(p) + g(q)". Those are then searched for,
        and every member of the front has that structure.
    by : str or None
        The column that tells experiments apart. The search is then for one form, by least squares,
        whose constants differ between experiments unless the data says that they are equal.
    n_islands : int
        Independent annealing chains, and so the most threads or workers that one fit can use.
    warm_start : bool
        Go on from the front of the last fit.
    callback : callable or None
        Called with a `Generation` after each epoch. Returning True stops the search.
    verbose : bool
    n_jobs : int or None
        Threads, or the workers of a joblib backend if one is set. They never change the result.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    formula_ : Formula
    front_ : DataFrame
        Formulas that trade size for loss: `size`, `train_loss`, `estimated_loss`, `formula`.
    choice_ : int
        The row of `front_` that is `formula_`.
    undefined_where_ : list of str
        Conditions near the data under which `formula_` is undefined. Usually there are none.
    templates_ : DataFrame
        Each template's fit.
    functions_ : dict of Formula
        Each unknown function of the template, as it is in `formula_`.
    noise_ : str
        A sentence on the errors, if `loss="auto"`.
    description_ : str
        If `formula_` is a standard curve, its name and what its constants mean.
    alternatives_ : DataFrame
        Formulas of other forms that the data cannot tell from the search's choice.
    effects_ : dict of Series
        Each lookup's values, by label. `formula_.legend` prints them, with that of any other label.
    fills_ : dict
        What stands for a missing value, in each column of numbers that is in use.
    form_, constants_, shared_, covariance_, chi_square_, degrees_of_freedom_, aicc_
        With `by`, as for `FormulaRegressor`.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    result_ : Result
        All of the above as one object, whose `model` predicts without the estimator.

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import SymbolicRegressor
    >>> X = np.random.default_rng(0).uniform(1, 3, (100, 2))
    >>> model = SymbolicRegressor(random_state=0).fit(X, 3 * X[:, 0] / X[:, 1])
    >>> print(model.formula_)
    3*x0/x1
    """
