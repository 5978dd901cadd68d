"""What a regression search tells of its formula afterwards: intervals, units and stability."""

from dataclasses import replace
from typing import Any

import pandas as pd

from sapwood._util.checks import check_integer
from sapwood.fitting.intervals import CurveIntervals, bootstrap
from sapwood.fitting.residuals import (
    as_sigma_says,
    as_the_noise_weighs,
    correlation_in_rows,
)
from sapwood.kernels.threads import one_blas_thread
from sapwood.learners.base import check_weights
from sapwood.learners.by_experiment import ByExperiment
from sapwood.learners.named_constants import weights_of
from sapwood.priors.units import Dimensions
from sapwood.search.stability import Stability, stability


class Uncertainty(ByExperiment):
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
        self._check_fitted()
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
        self._check_fitted()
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
        self._check_fitted()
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
