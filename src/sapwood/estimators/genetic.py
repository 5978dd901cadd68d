"""The two estimators of classic tree GP: their parameters and their defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from sapwood.data import Data
from sapwood.estimators.base import AnyLabels
from sapwood.estimators.evolving import LAYERED, GeneticEstimator
from sapwood.gp.bootstrap import FITNESS_KINDS
from sapwood.gp.layers import Layered
from sapwood.model import Generation
from sapwood.operators import Operators

# The two papers' methods by name, as parameters of either estimator.
METHODS: dict[str, dict[str, Any]] = {
    "gp": {"sampling": None, "fitness": "error"},
    "gpll": {"sampling": LAYERED, "fitness": "error"},
    **{kind: {"sampling": None, "fitness": kind} for kind in FITNESS_KINDS[1:]},
}

_SHARED_DOC = """

    Parameters
    ----------
    population_size : int
        The number of trees in each generation.
    n_generations : int
        Generation 0 is the random one; this many more are bred.
    tournament_size : int
        The number of trees that compete to be each parent.
    crossover_probability, mutation_probability : float
        The shares of children made by subtree crossover and subtree mutation. The rest are copies.
    n_elites : int
        The number of fittest trees that pass unchanged into the next generation.
    init_depth : (int, int)
        The range of depths for ramped half-and-half. A lone variable has depth 0.
    max_depth : int
        A child that is deeper is replaced by its parent.
    operators : str or sequence of str
        Names or symbols. `/`, `log` and `sqrt` become their protected forms.
    constants : (float, float) or None
        The range of random constants, or None for none.
    loss : str or function
        Any loss of `SymbolicRegressor` to regress; "zero_one", "hinge" or "log" to classify.
        A function gives each row's cost: see `sapwood.loss`.
    fitness : {"error", "bs", "bsr", "bsrt"}
        The loss itself, the loss times its bootstrap standard error, or a random control of that.
    n_replicates : int
        Bootstrap replicates for each individual in each generation.
    sampling : Layered or None
        Train on a growing sample of the rows, or with None on all of them from the start.
    callback : callable or None
        Called with each `Generation`. Returning True stops the run.
    verbose : bool
        Show the progress of the run.
    n_jobs : int or None
        Threads. They never change the result.
    random_state : int, Generator, RandomState or None
        The same integer gives the same formula.

    Attributes
    ----------
    formula_ : Formula
        The best of the run on the training rows of the last layer reached.
    best_generation_ : int
        The generation in which it first led the population.
    history_ : DataFrame
        One row each time the population was scored.
    result_ : Result
        All of the above as one object, whose `model` predicts without the estimator.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
"""

_REGRESSOR_DOC = """
    See Also
    --------
    SymbolicRegressor : The default search, which finds better formulas.

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import GeneticRegressor
    >>> X = np.random.default_rng(0).uniform(1, 2, (50, 2))
    >>> model = GeneticRegressor(n_generations=10, random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> model.predict([[3, 4]])
    array([12.])
    """

_CLASSIFIER_DOC = """\
    classes_ : ndarray of shape (2,)
        The labels, in order.

    See Also
    --------
    SymbolicClassifier : The default search, for any number of classes.

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import GeneticClassifier
    >>> X = np.random.default_rng(0).uniform(1, 2, (50, 2))
    >>> y = np.where(X[:, 0] > X[:, 1], "wide", "tall")
    >>> model = GeneticClassifier(n_generations=10, random_state=0).fit(X, y)
    >>> model.predict([[2, 1], [1, 2]]).tolist()
    ['wide', 'tall']
    """


class GeneticRegressor(RegressorMixin, GeneticEstimator):
    __doc__ = (
        "Tree GP for regression, by default with the GPLL paper's settings."
        + _SHARED_DOC
        + _REGRESSOR_DOC
    )
    _kind_of_model = "regression", "identity"

    def __init__(
        self,
        *,
        population_size: int = 500,
        n_generations: int = 150,
        tournament_size: int = 3,
        crossover_probability: float = 0.9,
        mutation_probability: float = 0.05,
        n_elites: int = 1,
        init_depth: tuple[int, int] = (2, 6),
        max_depth: int = 15,
        operators: Operators = ("+", "-", "*", "/", "sin", "cos", "exp", "log"),
        constants: tuple[float, float] | None = None,
        loss: str | Callable[..., Any] = "absolute",
        fitness: str = "error",
        n_replicates: int = 10,
        sampling: Layered | None = LAYERED,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())


class GeneticClassifier(AnyLabels, GeneticEstimator):
    __doc__ = (
        "Tree GP for two classes: `classes_[1]` where the formula is above 0."
        + _SHARED_DOC
        + _CLASSIFIER_DOC
    )
    _kind_of_model = "classification", "sign"

    def __init__(
        self,
        *,
        population_size: int = 500,
        n_generations: int = 200,
        tournament_size: int = 5,
        crossover_probability: float = 0.8,
        mutation_probability: float = 0.2,
        n_elites: int = 1,
        init_depth: tuple[int, int] = (2, 6),
        max_depth: int = 17,
        operators: Operators = ("+", "-", "*", "/"),
        constants: tuple[float, float] | None = (-5.0, 5.0),
        loss: str | Callable[..., Any] = "zero_one",
        fitness: str = "bs",
        n_replicates: int = 2,
        sampling: Layered | None = None,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _with_targets(self, data: Data) -> Data:
        if data.y.max() > 1:
            raise ValueError(
                f"Only binary classification is supported. The target has {data.y.max() + 1} "
                "classes; wrap the estimator in OneVsRestClassifier."
            )
        return data._replace(y=2.0 * data.y - 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """The formula's value.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
            Above 0 where the prediction is `classes_[1]`.
        """
        values = self._values(X)
        return self.result_.model.outputs(values)[0]
