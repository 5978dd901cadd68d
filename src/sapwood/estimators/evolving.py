"""What the two estimators of classic GP share: fitting, resuming and predicting."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from sapwood.data import Data
from sapwood.estimators.base import FormulaEstimator
from sapwood.fitting.effects import first_encodings
from sapwood.gp.layers import Layered
from sapwood.gp.leaders import staged_outputs
from sapwood.gp.options import check_settings, resolve
from sapwood.gp.rows import with_weights
from sapwood.gp.run import evolve
from sapwood.learners.base import FORMULA, File, check_weights
from sapwood.losses import find_loss
from sapwood.model import Result
from sapwood.model.checkpoint import saver

LAYERED = Layered()


class GeneticEstimator(FormulaEstimator):
    formula_ = FORMULA
    _prefers_indicators = True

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
            self.sampling: Layered | None = dataclasses.replace(self.sampling or LAYERED, **changes)
        return self

    def check_parameters(self) -> None:
        super().check_parameters()
        check_settings(self, self._kind_of_model[0])

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        y_val: Any = None,
        *,
        X_val: Any = None,
        checkpoint: File | None = None,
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
        checkpoint : str or path-like, optional
            Where a long or stopped run saves the model, from which it can `resume`.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val, checkpoint, None)

    def resume(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        y_val: Any = None,
        *,
        X_val: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Go on with a stopped run. Within one release, the result is an unbroken run's.

        Parameters
        ----------
        X, y, sample_weight, y_val, X_val, checkpoint
            What `fit` was given.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val, checkpoint, self._stopped_search())

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        checkpoint: File | None,
        stopped: Result | None,
    ) -> Self:
        if X_val is None and y_val is not None and np.ndim(sample_weight) == 2:
            X_val, sample_weight = sample_weight, None
        self._check_fit(checkpoint)
        train, validation = self._rows(X, y, sample_weight, X_val, y_val, stopped)
        options = resolve(self, self._kind_of_model[0], train)
        save = saver(self._write_checkpoint, checkpoint, stopped)

        def keep(result: Result) -> None:
            self._expose(result)
            save(result)

        seeds: Any = self._generator().bit_generator.seed_seq
        evolve(
            train,
            validation,
            options,
            int(seeds.entropy),
            follow=self._follow,
            keep=keep,
            keeps_often=checkpoint is not None,
            stopped=stopped,
            n_jobs=self.n_jobs,
        )
        return self

    def _rows(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, stopped: Result | None
    ) -> tuple[Data, Data | None]:
        """The training rows and any validation rows, weighted, encoded and checked."""
        train = given = self._data(X, y, stopped.model.schema if stopped else None)
        validation = self._validation(X_val, y_val, train.schema)
        train, loss = self._with_targets(train), find_loss(self.loss, self._kind_of_model[0])
        if sample_weight is not None:
            train = with_weights(train, check_weights(sample_weight, len(train.y)), loss)
        encodings = first_encodings(given, loss)
        train = train.with_encodings(encodings)
        validation = validation and validation.with_encodings(encodings)
        validation = validation and self._with_targets(validation)
        for rows in filter(None, (train, validation)):
            loss.check(rows._replace(given_weights=rows.weights))
        return train, validation

    def _with_targets(self, data: Data) -> Data:
        return data

    def _attributes(self, result: Result) -> dict[str, Any]:
        return {"best_generation_": result.best_generation}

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
        values = self._values(X)
        return self.result_.model.predict(values)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """For each row of `history_`, the predictions of that generation's best tree.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Yields
        ------
        ndarray of shape (n_rows,)
        """
        values, classes = self._all_values(X), self.result_.model.schema.classes
        for outputs in staged_outputs(self.result_.leaders, values):
            yield outputs if classes is None else classes[(outputs > 0).astype(np.intp)]
