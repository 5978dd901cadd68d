"""What `SymbolicRegressor` does."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.fitting.residuals import (
    reviewed,
)
from sapwood.formula import Formula
from sapwood.learners.base import FORMULA, File, check_weights
from sapwood.learners.named_constants import weights_of
from sapwood.learners.searching import (
    DEFAULT_OPERATORS,
    as_rates,
    as_table,
    check_exposure,
)
from sapwood.learners.uncertainty import Uncertainty
from sapwood.model import Generation, Result
from sapwood.operators import Operators
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Units
from sapwood.search.structure_front import functions_of


class RegressionLearner(Uncertainty):
    _estimator = "SymbolicRegressor"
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
        earlier = self.result_ if self.warm_start and hasattr(self, "result_") else None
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
