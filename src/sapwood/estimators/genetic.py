"""Classic tree GP as scikit-learn estimators."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin, is_regressor

from sapwood.estimators.base import FormulaEstimator, check_relative
from sapwood.estimators.labels import AnyLabels, find_classes, number_labels
from sapwood.estimators.samples import check_weights
from sapwood.formula import Formula
from sapwood.kernels.threads import Threads, count_threads
from sapwood.kernels.trees.forest import Evaluator
from sapwood.kernels.trees.graph import MAX_DEPTH
from sapwood.kernels.trees.variation import Rules
from sapwood.learning import Generation, Layered
from sapwood.learning.bootstrap import FITNESS_KINDS
from sapwood.learning.checks import check_choice, check_integer, check_number
from sapwood.learning.history import to_frame
from sapwood.learning.layers import shuffled, split_off
from sapwood.operators import (
    CLASSIFICATION_LOSSES,
    PROTECTED,
    REGRESSION_LOSSES,
    Loss,
    Operators,
    find_loss,
    find_operators,
)
from sapwood.operators.custom_loss import check_on_rows, takes_weights
from sapwood.search.classic import ClassicSearch, Settings, WeightedRows
from sapwood.search.rows import Rows

_LAYERED = Layered()
_MOST_INITIAL_NODES = 150_000_000
_MOST_COPIES = 5  # the mean of whole weights, up to which their rows are written out

# The two papers' methods by name, as parameters of either estimator.
METHODS: dict[str, dict[str, Any]] = {
    "gp": {"sampling": None, "fitness": "error"},
    "gpll": {"sampling": _LAYERED, "fitness": "error"},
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
        "absolute", "squared" or "relative" to regress; "zero_one", "hinge" or "log" to classify.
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


class _Genetic(FormulaEstimator):
    _losses: ClassVar[dict[str, Loss]]

    def set_params(self, **parameters: Any) -> Self:
        """As in scikit-learn. `sampling__patience` and the like make a new `Layered`.

        Parameters
        ----------
        **parameters
            New values, by name.

        Returns
        -------
        self
        """
        prefix = "sampling__"
        nested = {k: parameters.pop(k) for k in list(parameters) if k.startswith(prefix)}
        super().set_params(**parameters)
        if nested:
            changes = {name.removeprefix(prefix): value for name, value in nested.items()}
            self.sampling: Layered | None = dataclasses.replace(
                self.sampling or _LAYERED, **changes
            )
        return self

    def check_parameters(self) -> None:
        super().check_parameters()
        check_integer("population_size", self.population_size, 2, 1_000_000)
        check_integer("n_generations", self.n_generations, 0)
        check_integer("tournament_size", self.tournament_size, 1, 1000)
        check_integer("n_elites", self.n_elites, 0, self.population_size - 1)
        check_number("crossover_probability", self.crossover_probability, 0, 1)
        check_number("mutation_probability", self.mutation_probability, 0, 1)
        if self.crossover_probability + self.mutation_probability > 1 + 1e-9:
            raise ValueError("crossover_probability and mutation_probability add up to over 1.")
        check_integer("max_depth", self.max_depth, 1, MAX_DEPTH)
        low, high = _pair("init_depth", self.init_depth)
        check_integer("The low end of init_depth", low, 0, 15)
        check_integer("The high end of init_depth", high, low, 15)
        if self.population_size * 2 ** (min(high, self.max_depth) + 1) > _MOST_INITIAL_NODES:
            raise ValueError("The first population is too large: lower init_depth.")
        if self.constants is not None:
            low, high = _pair("constants", self.constants)
            check_number("The low end of constants", low, -1e30, 1e30)
            check_number("The high end of constants", high, low, 1e30)
        find_operators(self.operators)
        find_loss(self.loss, self._losses)
        check_choice("fitness", self.fitness, FITNESS_KINDS)
        check_integer("n_replicates", self.n_replicates, 2, 100_000)
        if not isinstance(self.sampling, Layered | None):
            raise ValueError(f"sampling must be Layered(...) or None, not {self.sampling!r}.")

    def _settings(self, train: WeightedRows) -> Settings:
        operators = tuple(
            dict.fromkeys(PROTECTED.get(op.name, op) for op in find_operators(self.operators))
        )
        # A constant column would stand in for a number, and mislead on rows where it differs.
        variables = np.flatnonzero(train.X.min(axis=0) < train.X.max(axis=0))
        low, high = map(float, (-1, 1) if self.constants is None else self.constants)
        span = high - low or abs(high) or 1
        rules = Rules(
            arities=np.array([operator.arity for operator in operators], np.int64),
            variables=variables.astype(np.int64),
            has_constants=self.constants is not None or not len(variables),
            constant_low=low,
            constant_high=high,
            constant_scale=10.0 ** max(0, 4 - math.floor(math.log10(max(span, 1e-290)))),
            max_depth=int(self.max_depth),
            tournament_size=int(self.tournament_size),
            crossover_probability=float(self.crossover_probability),
            mutation_probability=float(self.mutation_probability),
        )
        shallowest, deepest = (int(min(depth, self.max_depth)) for depth in self.init_depth)
        return Settings(
            operators=operators,
            loss=find_loss(self.loss, self._losses),
            rules=rules,
            population_size=int(self.population_size),
            n_generations=int(self.n_generations),
            n_elites=int(self.n_elites),
            init_depth=(shallowest, deepest),
            fitness=self.fitness,
            n_replicates=self.n_replicates,
            sampling=self.sampling,
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, y_val: Any = None, *, X_val: Any = None
    ) -> Self:
        """Evolve a formula. With layers and no validation rows, some are split off from `X`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
            Numbers to regress, or two labels to classify.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts in the loss. Rows with a weight of 0 are left out.
        y_val, X_val : optional
            Validation rows, each with a weight of 1. Without `sample_weight`, they may also be
            given by position, as `fit(X, y, X_val, y_val)`.

        Returns
        -------
        self
        """
        if X_val is None and y_val is not None and np.ndim(sample_weight) == 2:
            X_val, sample_weight = sample_weight, None
        self.check_parameters()
        numeric = is_regressor(self)
        train = WeightedRows(*self._check_rows(X, y, first=True, numeric=numeric))
        if sample_weight is not None:
            train = self._weighted(train, check_weights(sample_weight, len(train.y)))
        given = self._check_validation_rows(X_val, y_val, numeric=numeric)
        return self._fit(train, WeightedRows(*given) if given else None)

    @abstractmethod
    def _fit(self, train: WeightedRows, validation: WeightedRows | None) -> Self: ...

    def _weighted(self, rows: WeightedRows, weights: np.ndarray) -> WeightedRows:
        """Small whole weights become copies, so that layers and replicates count them too."""
        kept = np.flatnonzero(weights)
        if len(kept) < 2:
            raise ValueError("sample_weight must be above 0 for at least two rows.")
        are_counts = weights[kept].mean() <= _MOST_COPIES and not (weights % 1).any()
        if are_counts and not takes_weights(find_loss(self.loss, self._losses)):
            return rows.take(np.repeat(kept, weights[kept].astype(np.intp)))
        return rows._replace(weights=weights).take(kept)

    def _evolve(self, train: WeightedRows, validation: WeightedRows | None, stratify: bool) -> Self:
        # Apart, so that runs with and without layers start from the same population.
        sampling_rng, search_rng = self._generator().spawn(2)
        settings = self._settings(train)
        weights = 1.0 if train.weights is None else train.weights
        check_on_rows(settings.loss, train.y, train.y.mean(), weights, must_hit=not stratify)
        if self.sampling is not None:
            train = _sorted_if_repeated(train)
            order = shuffled(len(train.y), sampling_rng, train.y if stratify else None)
            if validation is None:
                order, held_out = split_off(order, self.sampling.validation_fraction)
                validation = train.take(held_out)
                settings = dataclasses.replace(settings, needs_finite_validation=True)
            train = train.take(order)

        with Threads(count_threads(self.n_jobs)) as threads:
            search = ClassicSearch(
                settings, train, validation, self._columns(), search_rng, threads
            )
            try:
                self._follow(search, lambda now: now.generation / max(1, settings.n_generations))
            finally:  # Ctrl-C goes on up, but the best so far is kept
                if search.best is not None:
                    self.formula_ = search.formula(search.best.tree)
                    self.best_generation_ = search.best.generation
                    self.history_ = to_frame(search.history)
                    self._champions, self._operators = search.champions, settings.operators
        return self

    def _from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def predict(self, X: Any) -> np.ndarray:
        """Predict with `formula_`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
            Numbers for the regressor, and labels for the classifier.
        """
        X = self._check_new_rows(X)
        return self._from_outputs(self.formula_(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """For each row of `history_`, the predictions of that generation's best tree.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Yields
        ------
        ndarray of shape (n_rows,)
        """
        evaluator = Evaluator(self._check_new_rows(X), self._operators, np.float64)
        previous = None
        for tree in self._champions:
            if tree is not previous:
                predictions, previous = self._from_outputs(evaluator.outputs(tree)[0]), tree
            yield predictions


def _sorted_if_repeated(rows: WeightedRows) -> WeightedRows:
    """Repeated rows must get the layers that whole weights get, in whichever order those came."""
    alike = np.flatnonzero(rows.y[1:] == rows.y[:-1])
    for column in rows.X.T:
        alike = alike[column[alike] == column[alike + 1]]
    return rows.take(np.lexsort((rows.y, *rows.X.T))) if len(alike) else rows


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair (low, high), not {value!r}.")
    return value[0], value[1]


class GeneticRegressor(RegressorMixin, _Genetic):
    __doc__ = (
        "Tree GP for regression, by default with the GPLL paper's settings."
        + _SHARED_DOC
        + _REGRESSOR_DOC
    )
    _losses = REGRESSION_LOSSES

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
        loss: str | Loss = "absolute",
        fitness: str = "error",
        n_replicates: int = 10,
        sampling: Layered | None = _LAYERED,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit(self, train: WeightedRows, validation: WeightedRows | None) -> Self:
        check_relative(self.loss, *(Rows(rows.X, rows.y) for rows in (train, validation) if rows))
        self._evolve(train, validation, stratify=False)
        if train.y.min() == train.y.max():  # trees with no constants could only approach it
            self.formula_ = Formula((train.y[0],), self._columns())
        return self


class GeneticClassifier(AnyLabels, _Genetic):
    __doc__ = (
        "Tree GP for two classes: `classes_[1]` where the formula is above 0."
        + _SHARED_DOC
        + _CLASSIFIER_DOC
    )
    _losses = CLASSIFICATION_LOSSES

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
        loss: str | Loss = "zero_one",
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

    def _fit(self, train: WeightedRows, validation: WeightedRows | None) -> Self:
        self.classes_ = find_classes(train.y)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. The target has {len(self.classes_)} "
                "classes; wrap the estimator in OneVsRestClassifier."
            )
        signed = self._signed(validation) if validation else None
        return self._evolve(self._signed(train), signed, stratify=True)

    def _signed(self, rows: WeightedRows) -> WeightedRows:
        return rows._replace(y=2.0 * number_labels(rows.y, self.classes_) - 1)

    def _from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes_[(outputs > 0).astype(np.intp)]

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
        X = self._check_new_rows(X)
        return self.formula_(X)
