"""What the estimators of the default search share: their options, their front, and checkpoints."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from sapwood._util.checks import check_integer, check_number
from sapwood.data import Data, Schema
from sapwood.learners.base import File, Learner, check_weights, group_numbers
from sapwood.losses import Loss
from sapwood.model import Candidate, Result
from sapwood.model.checkpoint import has_moments, saver
from sapwood.operators import PROTECTED, find_operators
from sapwood.priors.constraints import Constraints, ResolvedConstraints
from sapwood.search.options import Options
from sapwood.search.run import search

DEFAULT_OPERATORS = "+ - * / square sqrt pow exp log sin cos tanh asin min max"
LARGEST_SIZE = 200


class SearchLearner(Learner):
    operators: Any
    max_size: int
    effort: float | None
    time_limit: float | None
    constraints: Constraints | None
    n_islands: int
    _sample_weight = np.empty(0)  # the last fit's, if it had any
    _exposure = np.empty(0)

    def _weighted(self, data: Data, sample_weight: Any) -> Data:
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        if protected := set(find_operators(self.operators)) & set(PROTECTED.values()):
            raise ValueError(
                f"operators: {min(op.name for op in protected)} is for classic GP. This search "
                "keeps poles out by interval arithmetic, so use the plain operator."
            )
        check_integer("max_size", self.max_size, 1, LARGEST_SIZE)
        for name in ("effort", "time_limit"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, exclusive=True)
        check_integer("n_islands", self.n_islands, 1, 4096)
        if not isinstance(self.constraints, Constraints | None):
            raise ValueError(
                f"constraints must be Constraints(...) or None, not {self.constraints!r}."
            )

    def _named(self) -> set[str]:
        return (self.constraints or Constraints()).names()

    def _rows(
        self, X: Any, y: Any, X_val: Any, y_val: Any, groups: Any, earlier: Result | None
    ) -> tuple[Data, Data | None]:
        """The training rows with their groups, and any validation rows."""
        data = self._data(X, y, earlier.model.schema if earlier else None)
        if earlier and not earlier.progress:  # a warm start's rows may bring new labels or gaps
            own = self._data(X, y)
            is_alike = own.names == data.names and not own.schema.fitted
            data = data if is_alike else own
        if earlier:
            data = data._replace(schema=data.schema.widened(data.X))
        validation = self._validation(X_val, y_val, data.schema)
        if groups is not None and validation:
            raise ValueError("Give validation rows or groups, not both.")
        if groups is not None:
            data = data._replace(groups=group_numbers(groups, len(data.y)))
        return data, validation

    def _options(self, schema: Schema, loss: Loss) -> Options:
        operators = find_operators(self.operators)
        constraints = ResolvedConstraints.of(self.constraints, schema, operators)
        sizes, budget = (int(self.max_size), int(self.n_islands)), (self.effort, self.time_limit)
        return Options(operators, loss, *sizes, constraints, *budget, self.n_jobs)

    def _search(
        self,
        data: Data,
        sample_weight: Any,
        options: Options,
        checkpoint: File | None,
        exposure: Any = None,
        review: Callable[[Result], Result] = lambda result: result,
        **more: Any,
    ) -> Self:
        save = saver(self._write_checkpoint, checkpoint, more["stopped"])

        def keep(result: Result) -> None:
            self._expose(result)
            self._sample_weight, self._exposure = (
                np.array(() if given is None else given, float).ravel()
                for given in (sample_weight, exposure)
            )
            save(result)

        more |= {"follow": self._follow, "keep": keep, "keeps_often": checkpoint is not None}
        rows = self._weighted(*as_rates(data, sample_weight, exposure))
        keep(review(search(rows, options, self._generator(), **more)))
        for note in self.result_.notes:
            warnings.warn(note, stacklevel=4)
        return self

    def _training_rows(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> tuple[Data, Any]:
        """In the user's order, and the fit's weights and exposures unless others are given."""
        self._check_fitted()
        data, weights = self._data(X, y, self.result_.model.schema), sample_weight
        if exposure is None and len(self._exposure) == len(data.y):
            exposure = self._exposure
        if weights is None and len(self._sample_weight) == len(data.y):
            weights = self._sample_weight
        return as_rates(data, weights, exposure)

    def _training_data(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Data:
        return self._as_fitted(*self._training_rows(X, y, sample_weight, exposure))

    def _as_fitted(self, data: Data, weights: Any) -> Data:
        """Weighted. Any rows but those of the fit are refused."""
        data, moments = self._weighted(data, weights), self.result_.moments
        if moments is not None and not has_moments(data, moments):
            raise ValueError(
                "These are not the rows and weights that the model was fitted on. Give those, "
                "with any sample_weight, sigma and exposure if the model was loaded from a file, "
                "or fit it on these."
            )
        return data

    def choose(self, row: int) -> Self:
        """Make another row of `front_` the model.

        Parameters
        ----------
        row : int
            0 is the smallest formula, and -1 the largest.

        Returns
        -------
        self
        """
        self._check_fitted()
        self._expose(self.result_.choose(row))
        return self


def check_exposure(exposure: Any, n_rows: int) -> np.ndarray:
    values = np.asarray(exposure, float)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"exposure must have one value for each of the {n_rows} rows.")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError("exposure must not be negative, infinite or missing.")
    return np.broadcast_to(values, n_rows)


def as_rates(data: Data, sample_weight: Any, exposure: Any) -> tuple[Data, Any]:
    """The target for each unit of exposure, and weights that grow with the exposure."""
    if exposure is None:
        return data, sample_weight
    exposure = check_exposure(exposure, len(data.y))
    if data.y[exposure == 0].any():
        raise ValueError("A row with an exposure of 0 must have a target of 0.")
    rates = data.y / np.where(exposure > 0, exposure, 1)
    return data._replace(y=rates), exposure * check_weights(sample_weight, len(data.y))


def as_table(candidates: Sequence[Candidate], **more: Sequence[Any]) -> pd.DataFrame:
    names = ["size", "train_loss", "estimated_loss"]
    return pd.DataFrame({name: [getattr(one, name) for one in candidates] for name in names} | more)
