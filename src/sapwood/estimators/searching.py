"""What the estimators of the default search share: their options, their front, and checkpoints."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sapwood._util.checks import check_integer, check_number
from sapwood.data import Data, Schema
from sapwood.estimators.base import FormulaEstimator
from sapwood.losses import Loss
from sapwood.model import Candidate, Result
from sapwood.operators import PROTECTED, find_operators
from sapwood.priors.constraints import Constraints, ResolvedConstraints
from sapwood.search.options import Options
from sapwood.search.run import search

DEFAULT_OPERATORS = "+ - * / square sqrt pow exp log sin cos tanh asin min max"
LARGEST_SIZE = 200

File = str | PathLike[str]


class SearchEstimator(FormulaEstimator):
    operators: Any
    max_size: int
    effort: float | None
    time_limit: float | None
    constraints: Constraints | None
    n_islands: int
    _sample_weight = np.empty(0)  # the last fit's, if it had any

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

    def _options(self, schema: Schema, loss: Loss) -> Options:
        operators = find_operators(self.operators)
        constraints = ResolvedConstraints.of(self.constraints, schema, operators)
        sizes, budget = (int(self.max_size), int(self.n_islands)), (self.effort, self.time_limit)
        return Options(operators, loss, *sizes, constraints, *budget, self.n_jobs)

    def _stopped_search(self) -> Result:
        check_is_fitted(self)
        if self.result_.progress is None:
            raise ValueError("There is nothing to resume: this model's search ran to its end.")
        return self.result_

    def _check_fit(self, checkpoint: File | None) -> None:
        self.check_parameters()
        if not isinstance(checkpoint, str | PathLike | None):
            raise ValueError(f"checkpoint must be a file's path or None, not {checkpoint!r}.")
        if checkpoint is not None and not Path(checkpoint).expanduser().parent.is_dir():
            raise ValueError(f"checkpoint: there is no folder {Path(checkpoint).parent}.")

    def _search(
        self, data: Data, sample_weight: Any, options: Options, checkpoint: File | None, **more: Any
    ) -> Self:
        was_stopped = bool(more["stopped"])  # if so, the checkpoint is out of date

        def keep(result: Result) -> None:
            nonlocal was_stopped
            self._expose(result)
            self._sample_weight = np.array(
                () if sample_weight is None else sample_weight, float
            ).ravel()
            if checkpoint is not None and (was_stopped := was_stopped or bool(result.progress)):
                try:
                    self.save(checkpoint)
                except (OSError, ValueError) as error:  # no reason to lose the search as well
                    warnings.warn(f"No checkpoint was written: {error}", stacklevel=2)

        more |= {"follow": self._follow, "keep": keep, "keeps_often": checkpoint is not None}
        keep(search(self._weighted(data, sample_weight), options, self._generator(), **more))
        for note in self.result_.notes:
            warnings.warn(note, stacklevel=4)
        return self

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        """The rows of the fit, with its weights unless others are given."""
        check_is_fitted(self)
        data, weights = self._data(X, y, self.result_.model.schema), sample_weight
        if weights is None and len(self._sample_weight) == len(data.y):
            weights = self._sample_weight
        data, moments = self._weighted(data, weights), self.result_.moments
        if moments is not None and not np.allclose(data.moments(), moments, 1e-6, 1e-9):
            raise ValueError(
                "These are not the rows and weights that the model was fitted on. Give those, "
                "with sample_weight if the model was loaded from a file, or fit it on these."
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
        check_is_fitted(self)
        self._expose(self.result_.choose(row))
        return self


def as_table(candidates: Sequence[Candidate], **more: Sequence[Any]) -> pd.DataFrame:
    names = ["size", "train_loss", "estimated_loss"]
    return pd.DataFrame({name: [getattr(one, name) for one in candidates] for name in names} | more)
