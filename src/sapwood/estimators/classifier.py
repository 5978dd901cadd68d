"""`SymbolicClassifier`: the default search for classes, as a scikit-learn estimator."""

from sapwood.estimators.base import AnyLabels, FormulaEstimator, ShownAsFormulas
from sapwood.learners.classifier import ClassificationLearner


class SymbolicClassifier(ShownAsFormulas, AnyLabels, FormulaEstimator, ClassificationLearner):
    """Finds small formulas for the log-odds of any number of classes.

    Parameters
    ----------
    operators : str or sequence
        Names, symbols or functions. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that each printed formula may have, up to 200.
    effort : float or None
        The work to do, as a multiple of the default: a few seconds on 1,000 rows.
    time_limit : float or None
        Seconds, compilation aside. Alone it means "use this long"; with `effort`, "at most".
    class_weight : "balanced", dict or None
    constraints : Constraints or None
        Trends are those of the second class's probability, so they need two classes.
    n_islands : int
        Independent annealing chains, and so the most threads or workers that one fit can use.
    callback : callable or None
        Called with a `Generation` after each epoch. Returning True stops the search.
    verbose : bool
    n_jobs : int or None
        Threads, or the workers of a joblib backend if one is set. They never change the result.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_ : ndarray
    formulas_ : list of Formula
        For two classes, the log-odds of `classes_[1]`. Otherwise a score for each class: the
        difference of two is their log-odds.
    front_ : DataFrame
        Models by rising total size: `size`, `train_loss`, `estimated_loss`, `formulas`.
    choice_ : int
        The row of `front_` that is `formulas_`.
    effects_ : dict of Series
        Each lookup's values, by label. A formula's `legend` prints them, with the default.
    fills_ : dict
        What stands for a missing value, in each column of numbers that is in use.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    result_ : Result
        All of the above as one object, whose `model` predicts without the estimator.

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import SymbolicClassifier
    >>> X = np.random.default_rng(0).uniform(1, 3, (200, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 4, "large", "small")
    >>> model = SymbolicClassifier(effort=0.2, random_state=0).fit(X, y)
    >>> model.predict([[1.2, 2.0], [2.5, 2.5]]).tolist()
    ['small', 'large']
    """
