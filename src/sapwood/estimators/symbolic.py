"""`SymbolicRegressor`: the default search as a scikit-learn estimator."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from sapwood.estimators.base import FormulaEstimator, check_relative
from sapwood.estimators.samples import split_for_validation, training_sample
from sapwood.formula import Formula
from sapwood.kernels.threads import Threads, count_threads
from sapwood.learning import Generation
from sapwood.learning.checks import check_choice, check_integer, check_number
from sapwood.learning.constraints import Constraints, Shape
from sapwood.learning.history import to_frame
from sapwood.learning.objective import Objective
from sapwood.learning.stability import Stability, summarise
from sapwood.learning.templates import read_template
from sapwood.learning.uncertainty import Intervals, bootstrap
from sapwood.learning.units import Dimensions, Units
from sapwood.operators import PROTECTED, REGRESSION_LOSSES, find_operators
from sapwood.operators.losses import huber
from sapwood.search.symbolic.budget import Budget, default_work
from sapwood.search.symbolic.front import Front, Member, conclude, seconds_to_conclude
from sapwood.search.symbolic.islands import Workers
from sapwood.search.symbolic.search import SymbolicSearch
from sapwood.search.symbolic.settings import Settings

DEFAULT_OPERATORS = "+ - * / square sqrt pow exp log sin cos tanh asin min max"
LOSSES = REGRESSION_LOSSES | {"huber": huber}
LARGEST_SIZE = 200
_RESAMPLED_SHARE = 0.75


class SymbolicRegressor(RegressorMixin, FormulaEstimator):
    """Finds a small formula that holds on new data.

    Parameters
    ----------
    operators : str or sequence of str
        Names or symbols. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that a printed formula may have, up to 200.
    loss : {"squared", "absolute", "huber", "relative"}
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
        operators: str | Sequence[str] = DEFAULT_OPERATORS,
        max_size: int = 80,
        loss: str = "squared",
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
        if protected := set(find_operators(self.operators)) & set(PROTECTED.values()):
            raise ValueError(
                f"operators: {min(op.name for op in protected)} is for classic GP. This search "
                "keeps poles out by interval arithmetic, so use the plain operator."
            )
        check_integer("max_size", self.max_size, 1, LARGEST_SIZE)
        check_choice("loss", self.loss, LOSSES)
        for name in ("effort", "time_limit"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, exclusive=True)
        check_integer("n_islands", self.n_islands, 1, 4096)
        for name, kind in (("units", Units), ("constraints", Constraints)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise ValueError(f"{name} must be {kind.__name__}(...) or None, not {value!r}.")

    def _settings(self, seeds: Sequence[Formula]) -> Settings:
        names = self._columns()
        shape = Shape.of(self.constraints or Constraints(), names)
        self._dimensions = self.units and Dimensions.of(self.units, names, shape.excluded)
        start = None if self.start is None else Formula.parse(str(self.start), names)
        is_single = isinstance(self.template, str | Formula)
        templates = [
            read_template(t, names) for t in ([self.template] if is_single else self.template or [])
        ]
        for formula in filter(None, [start, *templates]):
            if protected := formula.definitions:
                raise ValueError(f"Protected operators are for classic GP: {protected[0]}.")
        return Settings(
            operators=find_operators(self.operators),
            loss=LOSSES[self.loss],
            max_size=int(self.max_size),
            n_islands=int(self.n_islands),
            shape=shape,
            dimensions=None
            if self.units and self.units.constants_carry_units
            else self._dimensions,
            start=start,
            templates=templates,
            seeds=seeds,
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
    ) -> Self:
        """Search for a formula.

        With `X_val` and `y_val`, those rows choose among the front. With `groups`, a quarter of
        the groups is held out to choose, and then joins in the fit of the final constants.
        """
        started = time.monotonic()
        self.check_parameters()
        goes_on = self.warm_start and self.__sklearn_is_fitted__()
        seeds = list(self.front_["formula"]) if goes_on else []
        rows = self._check_rows(X, y, first=not goes_on, numeric=True)
        given = self._check_validation_rows(X_val, y_val, numeric=True)
        check_relative(self.loss, rows, given)
        rng = self._generator()
        everything, groups = training_sample(rows, sample_weight, groups, self._columns())
        train, validation = split_for_validation(everything, given, groups, rng)

        loading = time.monotonic()
        settings = self._settings(seeds)
        settings.prepare_kernels()
        started += time.monotonic() - loading

        with Threads(count_threads(self.n_jobs)) as threads:
            workers = Workers(threads, self.n_jobs)
            budget = self._budget(len(train.y), started, workers.count)
            held_out = validation.rows if validation else None
            search = SymbolicSearch(settings, train, held_out, budget, workers, rng)
            try:
                self._follow(search, lambda now: budget.progress)
                self._keep(search, conclude(search, validation, rng, hurried=False))
            except KeyboardInterrupt:  # it goes on up, but the best so far is kept
                self._keep(search, conclude(search, validation, rng, hurried=True))
                raise
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def _budget(self, n_rows: int, started: float, n_workers: int) -> Budget:
        work = deadline = None
        if self.effort is not None or self.time_limit is None:
            work = (self.effort or 1) * default_work(n_rows)
        if self.time_limit is not None:
            deadline = started + self.time_limit - seconds_to_conclude(self.time_limit, n_rows)
        return Budget(work, deadline, n_workers)

    def _keep(self, search: SymbolicSearch, front: Front) -> None:
        def table(members: Sequence[Member]) -> pd.DataFrame:
            in_units = search.objective.in_user_units
            rows = [
                (m.formula.size, in_units(m.train_loss), in_units(m.estimated_loss), m.formula)
                for m in members
            ]
            return pd.DataFrame(rows, columns=["size", "train_loss", "estimated_loss", "formula"])

        self.history_, self.front_ = to_frame(search.history), table(front.members)
        self.templates_ = table(front.templates).assign(
            template=[str(fitted.template) for fitted in search.templates],
            constants=[fitted.constants for fitted in search.templates],
        )
        self._leaders = [generation.formula for generation in search.history]
        self._gaps = [member.gaps for member in front.members]
        self._choose(front.choice)
        self.notes_ = front.notes

    def _choose(self, row: int) -> None:
        self.choice_, self.undefined_where_ = row, self._gaps[row]
        self.formula_ = self.front_["formula"].iloc[row]

    def choose(self, row: int) -> Self:
        """Make another row of `front_` the model."""
        check_is_fitted(self)
        check_integer("row", row, -len(self.front_), len(self.front_) - 1)
        self._choose(int(row) % len(self.front_))
        return self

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
        sample, _ = training_sample(rows, sample_weight, None, self._columns())
        objective = Objective.of(LOSSES[self.loss], sample)
        return bootstrap(self.formula_, sample, objective, n_replicates, self._generator())

    def units_of_constants(self) -> pd.DataFrame:
        """The dimensions of each constant of `formula_` that has any, in SI base units."""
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
        n_rows = len(self._check_rows(X, y, first=False, numeric=True).y)
        rng, tasks = self._generator(), []
        for _ in range(n_resamples):
            rows = rng.permutation(n_rows)[: max(2, round(_RESAMPLED_SHARE * n_rows))]
            quiet = {"verbose": False, "callback": None, "n_jobs": None}
            model = clone(self).set_params(random_state=int(rng.integers(2**31)), **quiet)
            tasks.append(joblib.delayed(_formula_of)(model, (X, y, sample_weight), rows))
        return summarise(joblib.Parallel(self.n_jobs)(tasks), self._columns())

    @property
    def _repr_html_(self) -> Any:
        if self.__sklearn_is_fitted__():  # a notebook would prefer the diagram to the maths
            raise AttributeError("_repr_html_")
        return super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Notebooks show a fitted model as its formula."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {
            "text/plain": f"{self!r}\n{self.formula_}",
            "text/latex": self.formula_._repr_latex_(),
        }


def _formula_of(model: SymbolicRegressor, arguments: tuple, rows: np.ndarray) -> Formula:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return model.fit(*(a if a is None else _safe_indexing(a, rows) for a in arguments)).formula_
