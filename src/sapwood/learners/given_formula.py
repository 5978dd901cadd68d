"""What `FormulaRegressor` does."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.data import Data
from sapwood.data.schema import as_pandas
from sapwood.fitting import given
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.estimates import Experiments
from sapwood.fitting.fitted_forms import FittedForm, result_of
from sapwood.fitting.forms import Form
from sapwood.fitting.intervals import CurveIntervals
from sapwood.fitting.templates import fit_form
from sapwood.formula import Formula
from sapwood.kernels.threads import one_blas_thread
from sapwood.learners.named_constants import NamedConstants, experiments_in, weights_of
from sapwood.losses.regression import Squared
from sapwood.model import Result


class FormulaLearner(NamedConstants):
    _estimator = "FormulaRegressor"
    _kind_of_model = "regression", "identity"
    callback, n_jobs = None, None
    formula: str | Formula
    bounds: Any
    guess: Any
    by: str | None
    shared: Sequence[str]

    def __init__(
        self,
        formula: str | Formula,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        guess: Mapping[str, float] | None = None,
        by: str | None = None,
        *,
        shared: Sequence[str] = (),
        random_state: Any = 0,
    ) -> None:
        self._store(locals())

    @property
    def formula_(self) -> Formula:
        return self.result_.chosen.formula

    def check_parameters(self) -> None:
        self._given()
        given.read_guess(self.guess, given.read_bounds(self.bounds))
        if not isinstance(self.by, str | None):
            raise ValueError(f"by must be a column's name or None, not {self.by!r}.")
        if not isinstance(self.shared, Collection):
            raise ValueError(f"shared must be a list of constants' names, not {self.shared!r}.")

    def _given(self) -> Formula:
        if not isinstance(self.formula, str | Formula):
            raise ValueError(f'formula must be text such as "a*x/(b + x)", not {self.formula!r}.')
        return Formula.parse(self.formula) if isinstance(self.formula, str) else self.formula

    def _by(self) -> str | None:
        return self.by or given.column_of_experiments(self._given())

    def _named(self) -> Collection[str]:
        return {*self._given().variables, *filter(None, [self._by()])}

    def _attributes(self, result: Result) -> dict[str, Any]:
        return {"notes_": list(result.notes)}

    def _form(self, data: Data) -> tuple[Form, dict[str, float]]:
        shared = [self.shared] if isinstance(self.shared, str) else self.shared
        form, numbers = given.read_form(self._given(), data, self._by(), shared)
        bounds = given.read_bounds(self.bounds)
        guess = given.read_guess(self.guess, bounds)
        given.check_names(form, bounds=bounds, guess=guess, shared=shared)
        return replace(form, bounds=bounds), numbers | guess

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None) -> Self:
        """Fit the constants. Rows that lack one of the formula's inputs are left out.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Each row's precision, up to a factor that the fit estimates.
        sigma : float or array of shape (n_rows,), optional
            Known error bars, as standard deviations. The constants' errors then come from them,
            and not from the scatter about the curve.

        Returns
        -------
        self
        """
        self.check_parameters()
        experiments = experiments_in(X := as_pandas(X), self._by())
        data = self._data(X, y)
        table = self._table(X, data.schema)
        schema = given.with_encodings_of(self._given(), data.schema, table, experiments.by)
        data = data if schema == data.schema else self._data(X, y, schema)
        (form, guess), weights = self._form(data), weights_of(sample_weight, sigma, len(data.y))
        for name in (name for name in form.inputs if np.array_equal(data.columns[name], sigma)):
            raise ValueError(
                f"The formula's {name} is the column of error bars. Rename one of them."
            )
        rows = self._measured(X, data, weights, form.inputs, experiments)
        _check_rows(form, rows, experiments)
        even = rows.take(slice(None))
        blocks = Blocks(form, even, Squared().scaled_to(even))
        with one_blas_thread():
            fits = [FittedForm(blocks, fit_form(blocks, self._generator(), guess).values)]
            result = result_of(fits, 0, experiments, rows.weights.mean(), sigma is not None)
        notes = [*result.notes, *given.notes_on_lookups(form, schema)]
        return self._keep(replace(result, notes=notes), X, form.inputs, rows, weights)

    def predict(self, X: Any) -> np.ndarray:
        """Predict with `formula_`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            With `by`, each row's experiment must be one that the model knows.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        values = self._values(X)
        return self.result_.model.predict(values)

    def intervals(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        sigma: Any = None,
        bootstrap: bool = False,
        n_replicates: int = 400,
    ) -> CurveIntervals:
        """Give intervals for the constants and the predictions, if the formula is right.

        Parameters
        ----------
        X, y : optional
            The rows of the fit, which only the bootstrap needs.
        sample_weight, sigma : optional
            Those of the fit, which only a loaded model's bootstrap needs to be given again.
        bootstrap : bool, default=False
            Refit on resampled errors, which allows for uneven noise and for skewed intervals.
            Otherwise the intervals are the classical ones, from `covariance_`.
        n_replicates : int, default=400
            For the bootstrap.

        Returns
        -------
        CurveIntervals
            Its `constants(level)` and `predict(X, level)` give tables.
        """
        self._check_fitted()
        count = n_replicates if bootstrap else None
        return self._intervals_of_form(X, y, (sample_weight, sigma), count)


def _check_rows(form: Form, rows: Data, experiments: Experiments) -> None:
    n_own, count = len(form.varying), len(experiments.labels)
    if n_own and (is_short := np.bincount(np.asarray(rows.groups), minlength=count) < n_own).any():
        raise ValueError(
            f"There are fewer rows than the {n_own} constants of an experiment"
            f"{experiments.among(is_short)}. Share some constants, or leave such experiments out "
            "and fit them afterwards with add_experiments."
        )
    if len(rows.y) < (total := len(form.names) + n_own * (count - 1)):
        raise ValueError(f"There are {total} constants to fit, but only {len(rows.y)} rows.")
