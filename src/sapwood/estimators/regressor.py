"""`SymbolicRegressor`: the default search as a scikit-learn estimator."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sapwood._util.checks import check_integer
from sapwood.estimators.base import FORMULA, ShownAsFormulas, check_weights
from sapwood.estimators.by_experiment import ByExperiment
from sapwood.estimators.named_constants import weights_of
from sapwood.estimators.searching import (
    DEFAULT_OPERATORS,
    File,
    as_rates,
    as_table,
    check_exposure,
)
from sapwood.fitting.intervals import CurveIntervals, bootstrap
from sapwood.fitting.residuals import (
    as_sigma_says,
    as_the_noise_weighs,
    correlation_in_rows,
    reviewed,
)
from sapwood.formula import Formula
from sapwood.kernels.threads import one_blas_thread
from sapwood.model import Generation, Result
from sapwood.operators import Operators
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Dimensions, Units
from sapwood.search.stability import Stability, stability
from sapwood.search.structure_front import functions_of


class SymbolicRegressor(ShownAsFormulas, RegressorMixin, ByExperiment):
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

    _kind_of_model = "regression", "identity"
    formula_ = FORMULA

    def __init__(
        self,
        *,
        operators: Operators = DEFAULT_OPERATORS,
        max_size: int = 80,
        loss: str | Callable[..., Any] = "auto",
        quantile: float = 0.5,
        tweedie_power: float = 1.5,
        effort: float | None = None,
        time_limit: float | None = None,
        units: Units | None = None,
        constraints: Constraints | None = None,
        start: str | Formula | None = None,
        template: str | Sequence[str] | None = None,
        by: str | None = None,
        n_islands: int = 8,
        warm_start: bool = False,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _attributes(self, result: Result) -> dict[str, Any]:
        names = ("formula", "template", "constants")
        of_templates = {name: [getattr(one, name) for one in result.templates] for name in names}
        return {
            "front_": as_table(result.front, formula=[one.formula for one in result.front]),
            "noise_": result.noise_in_words,
            "alternatives_": as_table(
                result.alternatives, formula=[one.formula for one in result.alternatives]
            ),
            "description_": result.chosen.description,
            "functions_": functions_of(result),
            "choice_": result.choice,
            "undefined_where_": list(result.chosen.undefined_where),
            "templates_": as_table(result.templates, **of_templates),
            "notes_": list(result.notes),
        }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        exposure: Any = None,
        sigma: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Search for a formula.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            It may have missing values, and a frame may have labels and dates.
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            How much each row counts in the loss. Rows with a weight of 0 are left out.
        X_val, y_val : optional
            Rows that choose from the front.
        groups : array of shape (n_rows,), optional
            A quarter of the groups is held out to choose from the front, and then joins in the
            fit of the final constants. A repeated identifier among the columns is the default.
        exposure : array of shape (n_rows,), optional
            The time or size over which each row's target was gathered. The formula is the rate.
        sigma : float or array of shape (n_rows,), optional
            Known error bars, as standard deviations. Rows then count by 1 over their squares, in
            the place of any inferred noise, and `noise_` gives chi-square.
        checkpoint : str or path-like, optional
            Where a long or stopped search saves the model, from which it can `resume`.

        Returns
        -------
        self
        """
        earlier = self.result_ if self.warm_start and self.__sklearn_is_fitted__() else None
        return self._fit(
            X, y, sample_weight, X_val, y_val, groups, exposure, sigma, checkpoint, earlier, None
        )

    def resume(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        exposure: Any = None,
        sigma: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Go on with a stopped search. Within one release, the result is an unbroken run's.

        Parameters
        ----------
        X, y, sample_weight, X_val, y_val, groups, exposure, sigma, checkpoint
            What `fit` was given.

        Returns
        -------
        self
        """
        stopped = self._stopped_search()
        return self._fit(
            X, y, sample_weight, X_val, y_val, groups, exposure, sigma, checkpoint, stopped, stopped
        )

    def _fit(self, X: Any, y: Any, sample_weight: Any, *rest: Any) -> Self:
        X_val, y_val, groups, exposure, sigma, checkpoint, earlier, stopped = rest
        more = {"stopped": stopped, "started": time.monotonic(), "exposure": exposure}
        self._check_fit(checkpoint)
        if (has_sigma := sigma is not None) and not (
            self._loss().is_quadratic and exposure is None
        ):
            raise ValueError("sigma is for least squares, with no other loss and no exposure.")
        if self.by is not None:
            others = {
                "X_val": X_val,
                "groups": groups,
                "exposure": exposure,
                "checkpoint": checkpoint,
            }
            return self._fit_experiments(X, y, sample_weight, sigma, others)
        data, validation = self._rows(X, y, X_val, y_val, groups, earlier)
        models = (one.model for one in (earlier.front if earlier else ()))
        seeds = [replace(m, schema=data.schema) for m in models if m.variables <= {*data.names}]
        options = replace(self._options_for(data.schema, has_sigma), seeds=seeds)
        more["task"] = self._task(data.schema, options, earlier)
        if validation and exposure is not None:
            raise ValueError("With an exposure, give groups rather than validation rows.")
        if validation:
            options.loss.check(validation)
        weights = weights_of(sample_weight, sigma, len(data.y)) if has_sigma else sample_weight

        def review(result: Result) -> Result:
            rates, given = as_rates(data, weights, exposure)
            rates = rates.with_encodings(
                {n: result.model.schema.encodings[n] for n in data.schema.fitted}
            )
            return reviewed(result, rates, check_weights(given, len(data.y)), has_sigma)

        return self._search(
            data, weights, options, checkpoint, review=review, validation=validation, **more
        )

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """Predict with `formula_`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
        exposure : array of shape (n_rows,), optional
            Multiplies each prediction. Without it, a model that was fitted with one gives the rate.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        values = self._values(X)
        rates = self.result_.model.predict(values)
        return rates if exposure is None else rates * check_exposure(exposure, len(rates))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """For each row of `history_`, predict with the formula that then led.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        iterator of ndarray of shape (n_rows,)
        """
        values = self._all_values(X)
        return (leader()(values) for leader in self.result_.leaders)

    def intervals(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        sigma: Any = None,
        n_replicates: int = 400,
    ) -> CurveIntervals:
        """Bootstrap the constants and the predictions. This assumes that the form is right.

        Parameters
        ----------
        X, y
            The rows of the fit. Others are refused. With `by` they may be left out, which gives
            the classical intervals of `constants_`.
        sample_weight, exposure, sigma : array of shape (n_rows,), optional
            Those of the fit, which only a loaded model needs to be given again.
        n_replicates : int, default=400

        Returns
        -------
        CurveIntervals
            Its `constants()` and `predict(X)` give tables.
        """
        check_is_fitted(self)
        if self._estimates:
            count = None if X is None else n_replicates
            return self._intervals_of_form(X, y, (sample_weight, sigma), count)
        if X is None or y is None:
            raise ValueError("Intervals need X and y: the rows that the model was fitted on.")
        check_integer("n_replicates", n_replicates, 20, 1_000_000)
        result, formula = self.result_, self.result_.chosen.formula
        given = sample_weight if sigma is None else weights_of(sample_weight, sigma, len(y))
        rows, weights = self._training_rows(X, y, given, exposure)
        data = as_the_noise_weighs(result, self._as_fitted(rows, weights))
        weights = check_weights(weights, len(rows.y))
        data = as_sigma_says(result, data, rows, weights)
        loss, rng = result.loss.scaled_to(data), self._generator()
        named = result.chosen.constants
        with one_blas_thread():
            correlation = correlation_in_rows(result, rows, weights)
            found = bootstrap(formula, data, loss, n_replicates, rng, named)
        never_negative = found.never_negative or rows.y.min() >= 0
        return replace(found, correlation=correlation, never_negative=never_negative)

    def units_of_constants(self) -> pd.DataFrame:
        """Give the units of each constant of `formula_` that has any, made of the columns' own.

        Returns
        -------
        DataFrame
            `value` and `units`, in the order printed.
        """
        check_is_fitted(self)
        if not self.units:
            raise ValueError("The model was fitted without units.")
        schema = self.result_.model.schema
        excluded = self._options_for(schema).constraints.excluded
        found = Dimensions.of(self.units, schema, excluded).of_constants(
            self.result_.chosen.formula
        )
        return pd.DataFrame(found, columns=["value", "units"])

    def stability(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_resamples: int = 20
    ) -> Stability:
        """Search again on random three-quarters of the rows, with the same budget each time.

        Parameters
        ----------
        X, y
        sample_weight : array of shape (n_rows,), optional
            After a weighted fit, the default is its weights, and the rows must then be its own.
        n_resamples : int, default=20

        Returns
        -------
        Stability
            How often each column and each form came back.
        """
        check_is_fitted(self)
        if self._estimates:
            raise ValueError("stability is not for a search with by.")
        check_integer("n_resamples", n_resamples, 2, 100_000)
        if len(self._exposure) or (sample_weight is None and len(self._sample_weight) > 1):
            data = self._training_data(X, y, sample_weight)
        else:
            data = self._weighted(self._data(X, y, self.result_.model.schema), sample_weight)
        options = self._options_for(data.schema, "has_sigma" in self.result_.details)
        return stability(
            data, options, n_resamples, self._generator(), self._task(data.schema, options)
        )
