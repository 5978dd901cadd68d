"""What both regressors share when a model's constants have names, and may differ by experiment."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sapwood._util.checks import check_integer
from sapwood.data import Data
from sapwood.data.encodings import Number, find_labels
from sapwood.data.schema import as_pandas
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.estimates import Estimates, Experiments
from sapwood.fitting.fitted_forms import estimates_in, with_estimates
from sapwood.fitting.form_intervals import ClassicalIntervals
from sapwood.fitting.intervals import CurveIntervals
from sapwood.fitting.new_experiments import with_experiments
from sapwood.kernels.threads import one_blas_thread
from sapwood.learners.base import check_weights
from sapwood.learners.inference import Inference, correlation_in
from sapwood.losses.regression import Squared
from sapwood.model import Result


def weights_of(sample_weight: Any, sigma: Any, n_rows: int) -> np.ndarray:
    """Known error bars become weights of 1 over their squares."""
    weights = check_weights(sample_weight, n_rows)
    if sigma is None:
        return weights
    if np.shape(sigma) not in ((), (n_rows,)):
        raise ValueError(f"sigma must be one number, or one for each of the {n_rows} rows.")
    bars = pd.to_numeric(np.ravel(sigma), errors="coerce").astype(float)
    if not (is_good := (bars > 1e-150) & (bars < 1e150)).all():
        row = int(is_good.argmin())
        where = f" at position {row}" * bool(np.ndim(sigma))
        raise ValueError(f"sigma must be a positive number, but is {np.ravel(sigma)[row]}{where}.")
    return weights / bars**2


def experiments_in(X: Any, by: str | None) -> Experiments:
    if by is None:
        return Experiments()
    if not isinstance(X, pd.DataFrame) or by not in X:
        raise ValueError(f"by names {by!r}, so X must be a DataFrame with that column.")
    return Experiments.of(X[by])


def _conditions(X: Any, experiments: Experiments, columns: Iterable[str]) -> dict[str, list[Any]]:
    """For columns that have one value in each experiment, such as its dose, those values."""
    if experiments.by is None:
        return {}
    groups = X.groupby(experiments.find(X[experiments.by]))
    return {
        name: groups[name].first().tolist()
        for name in columns
        if name in X and (groups[name].nunique() == 1).all()
    }


class NamedConstants(Inference):
    _estimates: Estimates | None = None
    _sample_weight = np.empty(0)  # the last fit's, with its sigma

    def _expose(self, result: Result) -> None:
        every = estimates_in(result)
        self._estimates = found = every[result.choice] if every else None
        super()._expose(result)
        if found is not None:
            self.form_, self.constants_ = found.form.formula, self._classical().constants()
            self.covariance_, self.degrees_of_freedom_ = found.covariance(), found.freedom
            self.chi_square_, self.aicc_ = found.chi_square, found.aicc
            self.shared_ = [name for name in found.form.names if name not in found.form.varying]

    def _classical(self) -> ClassicalIntervals:
        assert self._estimates is not None
        formula, correlation = self.result_.chosen.formula, correlation_in(self.result_)
        return ClassicalIntervals.of(self._estimates, formula, correlation)

    def _values(self, X: Any, used: Collection[str] | None = None) -> np.ndarray:
        values, found = super()._values(X, used), self._estimates
        if found and found.form.varying and np.isnan(values).any():
            found.experiments.find(as_pandas(X)[found.experiments.by])
        return values

    def _labels_of(self, column: str) -> list[Any]:
        if self._estimates and self._estimates.experiments.by == column:
            return list(self._estimates.experiments.labels)
        return super()._labels_of(column)

    def _known_conditions(self) -> pd.DataFrame:
        if not (self._estimates and (known := self.result_.details["conditions"])):
            return super()._known_conditions()
        experiments = self._estimates.experiments
        return pd.DataFrame({experiments.by: experiments.labels, **known})

    def _measured(
        self, X: Any, data: Data, weights: np.ndarray, inputs: Sequence[str], of: Experiments
    ) -> Data:
        """The rows that have a weight and all inputs, in order, with experiments as groups."""
        table, is_kept = self._table(X, data.schema), weights > 0
        for one in map(data.schema.encodings.__getitem__, inputs):
            is_modelled = f"missing[{one.column}]" in inputs
            if isinstance(one, Number) and one.column in table and not is_modelled:
                is_kept &= ~np.isnan(one.read(table[one.column]))
        if not is_kept.any():
            raise ValueError("Every row lacks an input of the formula, or has no weight.")
        groups = of.find(table[of.by]) if of.by else data.groups
        return data._replace(weights=weights, groups=groups).take(is_kept, normalise=False)

    def _keep(
        self, result: Result, X: Any, needed: Sequence[str], rows: Data, weights: np.ndarray
    ) -> Self:
        """End a fit on these of the weighted rows, which have all the `needed` inputs."""
        n_lacking = np.count_nonzero(weights) - len(rows.y)
        notes = [f"Rows that lack an input are left out: {n_lacking:,} of them."] * bool(n_lacking)
        experiments = estimates_in(result)[0].experiments
        columns = [
            i.name for i in result.model.inputs if not i.elapsed and i.name != experiments.by
        ]
        conditions = _conditions(X, experiments, columns)
        details = {**result.details, "needed": list(needed), "conditions": conditions}
        self._expose(replace(result, notes=[*notes, *result.notes], details=details))
        self._sample_weight = weights if (weights != 1).any() else np.empty(0)
        for note in self.result_.notes:
            warnings.warn(note, stacklevel=3)
        return self

    def _intervals_of_form(
        self, X: Any, y: Any, weights: Sequence[Any], n_replicates: int | None
    ) -> CurveIntervals:
        """`weights` are the user's `sample_weight` and `sigma`."""
        classical = self._classical()
        if n_replicates is None:
            return classical
        check_integer("n_replicates", n_replicates, 20, 1_000_000)
        if X is None or y is None:
            raise ValueError("The bootstrap needs X and y: the rows of the fit.")
        found, data = classical.estimates, self._data(X, y, self.result_.model.schema)
        given = weights_of(*weights, n_rows=len(data.y))  # type: ignore[misc]
        if all(one is None for one in weights) and len(self._sample_weight) == len(data.y):
            given = self._sample_weight
        data = self._measured(
            as_pandas(X), data, given, self.result_.details["needed"], found.experiments
        )
        squares = data.weights @ (data.y - self.result_.model.predict(data.X)) ** 2
        slack = 1e-6 * squares + 1e-24 * data.weights @ data.y**2
        if len(data.y) != found.n_rows or abs(squares - found.chi_square) > slack:
            raise ValueError(
                "These are not the rows and weights that the model was fitted on. Give those, "
                "with sample_weight or sigma if the model was loaded from a file."
            )
        data = data.take(slice(None))
        blocks = Blocks(found.form, data, Squared().scaled_to(data))
        with one_blas_thread():
            return classical.bootstrap(blocks, n_replicates, self._generator())

    def add_experiments(
        self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None
    ) -> Self:
        """Fit the constants of new experiments, after a fit with `by`. All else stays as it is.

        One row is enough: where the rows say little, the constants stay near the known
        experiments', and their errors show it.

        Parameters
        ----------
        X : DataFrame of shape (n_rows, n_columns)
            Rows of experiments that the model does not have yet.
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            On the scale of the fit's. Without it or `sigma`, the noise is as in the fit.
        sigma : float or array of shape (n_rows,), optional
            Known error bars.

        Returns
        -------
        self
        """
        self._check_fitted()
        result, found, X = self.result_, self._estimates, as_pandas(X)
        if found is None or found.experiments.by is None:
            raise ValueError("add_experiments is for a model that was fitted with by.")
        new = experiments_in(X, found.experiments.by)
        places = find_labels(pd.Series(new.texts), found.experiments.texts)
        if (places >= 0).any():
            raise ValueError(
                f"The model already has {new.by} {new.texts[places.argmax()]}. To use more of its "
                "rows, fit again on all rows."
            )
        data = self._data(X, y, result.model.schema)
        weights = weights_of(sample_weight, sigma, len(data.y))
        if sigma is None:
            weights = weights * found.precision(data.y, is_weighted=sample_weight is not None)
        rows = self._measured(X, data, weights, result.details["needed"], new)
        rng = self._generator()
        more = [with_experiments(one, new.labels, rows, rng) for one in estimates_in(result)]
        known = result.details["conditions"]
        conditions = {name: known[name] + own for name, own in _conditions(X, new, known).items()}
        result = replace(result, details={**result.details, "conditions": conditions})
        self._expose(with_estimates(result, more))
        return self
