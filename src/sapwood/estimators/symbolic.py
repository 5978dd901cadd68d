"""`SymbolicRegressor`: the default search as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from sapwood.estimators.base import check_relative
from sapwood.estimators.knowledge import constraints_on_variables, units_of_variables
from sapwood.estimators.notebooks import ShownAsFormulas
from sapwood.estimators.samples import check_weights, split_for_validation, training_sample
from sapwood.estimators.searching import DEFAULT_OPERATORS, File, Job, SearchEstimator
from sapwood.formula import Formula
from sapwood.kernels.threads import one_blas_thread
from sapwood.learning import Generation
from sapwood.learning.checks import check_integer
from sapwood.learning.constraints import Constraints
from sapwood.learning.history import to_frame
from sapwood.learning.objective import Objective, Sample
from sapwood.learning.stability import Stability, summarise
from sapwood.learning.templates import read_template
from sapwood.learning.uncertainty import Intervals, bootstrap
from sapwood.learning.units import Units
from sapwood.operators import (
    PROTECTED,
    REGRESSION_LOSSES,
    CustomLoss,
    Loss,
    Operators,
    find_loss,
    find_operators,
)
from sapwood.operators.losses import huber
from sapwood.search.core.budget import Budget
from sapwood.search.core.settings import Settings
from sapwood.search.core.workers import Workers
from sapwood.search.numbers.front import conclude, seconds_to_conclude
from sapwood.search.numbers.members import Member
from sapwood.search.numbers.search import SymbolicSearch

LOSSES = REGRESSION_LOSSES | {"huber": huber}
_RESAMPLED_SHARE = 0.75


class SymbolicRegressor(ShownAsFormulas, RegressorMixin, SearchEstimator):
    """Finds a small formula that holds on new data.

    Parameters
    ----------
    operators : str or sequence
        Names, symbols or functions. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that a printed formula may have, up to 200.
    loss : {"squared", "absolute", "huber", "relative"} or function
        A function gives each row's cost: see `sapwood.loss`.
    effort : float or None
        The work to do, as a multiple of the default: a few seconds on 1,000 rows.
    time_limit : float or None
        Seconds, compilation aside. Alone it means "use this long"; with `effort`, "at most".
    units : Units or None
    constraints : Constraints or None
    start : str, Formula or None
        A formula to improve on. The result is no worse.
    template : str, sequence of str or None
        Formulas whose names, other than columns, are constants to fit. They compete for the front.
    n_islands : int
        Independent walks, and so the most threads or workers that one fit can use.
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
        The best formula of each size: `size`, `train_loss`, `estimated_loss`, `formula`.
    choice_ : int
        The row of `front_` that is `formula_`.
    undefined_where_ : list of str
        Conditions near the data under which `formula_` is undefined. Usually there are none.
    templates_ : DataFrame
        Each template's fit, whether or not it made the front.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    """

    def __init__(
        self,
        *,
        operators: Operators = DEFAULT_OPERATORS,
        max_size: int = 80,
        loss: str | Loss = "squared",
        effort: float | None = None,
        time_limit: float | None = None,
        units: Units | None = None,
        constraints: Constraints | None = None,
        start: str | Formula | None = None,
        template: str | Sequence[str] | None = None,
        n_islands: int = 8,
        warm_start: bool = False,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def check_parameters(self) -> None:
        super().check_parameters()
        find_loss(self.loss, LOSSES)
        if not isinstance(self.units, Units | None):
            raise ValueError(f"units must be Units(...) or None, not {self.units!r}.")

    def _settings(self, seeds: Sequence[Formula]) -> Settings:
        names = self._columns()
        operators, loss = find_operators(self.operators), find_loss(self.loss, LOSSES)
        if isinstance(loss, CustomLoss) and self.units and not self.units.constants_carry_units:
            raise ValueError(
                "With units the search divides the target by some columns, which a loss of your "
                "own would not survive. Use a built-in loss, or let constants carry units."
            )
        shape = self._shape(self.constraints)
        self._dimensions = self._dimensions_of(self.units, shape)
        start = None if self.start is None else self._parse(self.start)
        is_single = isinstance(self.template, str | Formula)
        templates = [
            read_template(t, names, operators)
            for t in ([self.template] if is_single else self.template or [])
        ]
        for formula in filter(None, [start, *templates]):
            if protected := [op.definition for op in PROTECTED.values() if op in formula.nodes]:
                raise ValueError(f"Protected operators are for classic GP: {protected[0]}.")
        return Settings(
            operators=operators,
            loss=loss,
            max_size=int(self.max_size),
            n_islands=int(self.n_islands),
            shape=shape,
            dimensions=None
            if self.units and self.units.constants_carry_units
            else self._dimensions,
            start=start,
            templates=templates,
            seeds=seeds,
            offsets=self._dimensions.offsets if self._dimensions else {},
        )

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Search for a formula.

        With `X_val` and `y_val`, those rows choose among the front. With `groups`, a quarter of
        the groups is held out to choose, and then joins in the fit of the final constants. A
        long or stopped search saves the model at `checkpoint`, from which it can `resume`.
        """
        goes_on = self.warm_start and self.__sklearn_is_fitted__()
        seeds = list(self.front_["formula"]) if goes_on else []
        data = X, y, sample_weight, X_val, y_val, groups
        return self._fit(partial(self._prepare, data, seeds, not goes_on), checkpoint)

    def resume(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Go on with a stopped search, given the same data. The result is an unbroken run's."""
        progress = self._stopped_search()
        seeds = [self._parse(text) for text in progress.get("earlier_front", ())]
        data = X, y, sample_weight, X_val, y_val, groups
        return self._fit(partial(self._prepare, data, seeds, False), checkpoint, progress)

    def _parse(self, text: str | Formula) -> Formula:
        return Formula.parse(str(text), self._columns(), find_operators(self.operators))

    def _prepare(
        self, data: tuple, seeds: Sequence[Formula], is_first: bool, rng: np.random.Generator
    ) -> Job:
        X, y, sample_weight, X_val, y_val, groups = data
        rows = self._check_rows(X, y, first=is_first, numeric=True)
        if not is_first:
            self._schema = self._schema.widened(rows.X)
        given = self._check_validation_rows(X_val, y_val, numeric=True)
        check_relative(self.loss, rows, given)
        settings, names = self._settings(seeds), self._columns()
        everything, groups = training_sample(rows, sample_weight, groups, names, settings.loss)
        return Job(settings, *split_for_validation(everything, given, groups, settings.loss, rng))

    def _seconds_to_conclude(self, time_limit: float, train: Sample) -> float:
        return seconds_to_conclude(time_limit, len(train.y))

    def _search(self, job: Job, budget: Budget, workers: Workers, rng: np.random.Generator) -> Any:
        held_out = job.validation.rows if job.validation else None
        return SymbolicSearch(job.settings, job.train, held_out, budget, workers, rng)

    def _conclude(self, search: Any, job: Job, rng: np.random.Generator, hurried: bool) -> None:
        front = conclude(search, job.validation, rng, hurried)

        def table(members: Sequence[Member]) -> pd.DataFrame:
            in_units = search.objective.in_user_units
            rows = [
                (m.formula.size, in_units(m.train_loss), in_units(m.estimated_loss), m.formula)
                for m in members
            ]
            return pd.DataFrame(rows, columns=["size", "train_loss", "estimated_loss", "formula"])

        self.history_, self.front_ = to_frame(search.history), table(front.members)
        self.templates_ = table([member for _, member in front.templates]).assign(
            template=[str(fitted.template) for fitted, _ in front.templates],
            constants=[fitted.constants for fitted, _ in front.templates],
        )
        self._leaders = [generation.formula for generation in search.history]
        self._gaps = [member.gaps for member in front.members]
        self._choose(front.choice)
        self.notes_ = front.notes

    def _choose(self, row: int) -> None:
        self.choice_, self.undefined_where_ = row, self._gaps[row]
        self.formula_ = self.front_["formula"].iloc[row]

    def predict(self, X: Any) -> np.ndarray:
        X = self._check_new_rows(X)
        return self.formula_(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """For each row of `history_`, the predictions of the formula that then led."""
        X = self._check_new_rows(X)
        return (formula(X) for formula in self._leaders)

    def intervals(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_replicates: int = 400
    ) -> Intervals:
        """Bootstrap intervals from the training data. They assume that the form is right."""
        check_is_fitted(self)
        check_integer("n_replicates", n_replicates, 20, 1_000_000)
        rows = self._check_rows(X, y, first=False, numeric=True)
        check_relative(self.loss, rows)
        loss = find_loss(self.loss, LOSSES)
        sample, _ = training_sample(rows, sample_weight, None, self._columns(), loss)
        objective = Objective.of(loss, sample)
        matching = self.templates_["constants"][self.templates_["formula"] == self.formula_]
        fitted = [value for constants in matching for value in constants.values()]
        with one_blas_thread():
            rng = self._generator()
            return bootstrap(self.formula_, sample, objective, n_replicates, rng, fitted)

    def units_of_constants(self) -> pd.DataFrame:
        """The units of each constant of `formula_` that has any, made of the columns' own."""
        check_is_fitted(self)
        if not self._dimensions:
            raise ValueError("The model was fitted without units.")
        found = self._dimensions.of_constants(self.formula_)
        return pd.DataFrame(found, columns=["value", "units"])

    def stability(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_resamples: int = 20
    ) -> Stability:
        """Search again on random three-quarters of the rows, with the same budget each time."""
        check_is_fitted(self)
        check_integer("n_resamples", n_resamples, 2, 100_000)
        rows = self._check_rows(X, y, first=False, numeric=True)
        # Indicators are made once: a resample may lack a label.
        table, known = (
            pd.DataFrame(rows.X, columns=self._columns()),
            (self._schema, self._input_names()),
        )
        template = clone(self).set_params(
            verbose=False,
            callback=None,
            n_jobs=None,
            constraints=constraints_on_variables(self.constraints, *known),
            units=self.units and units_of_variables(self.units, *known),
        )
        data = table, rows.y, check_weights(sample_weight, len(table))
        rng, tasks = self._generator(), []
        for _ in range(n_resamples):
            some = rng.permutation(len(table))[: max(2, round(_RESAMPLED_SHARE * len(table)))]
            model = clone(template).set_params(random_state=int(rng.integers(2**31)))
            tasks.append(joblib.delayed(_formula_of)(model, data, some))
        return summarise(joblib.Parallel(self.n_jobs)(tasks), self._columns())


def _formula_of(model: SymbolicRegressor, arguments: tuple, rows: np.ndarray) -> Formula:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return model.fit(*(_safe_indexing(a, rows) for a in arguments)).formula_
