"""What all estimators share: checking data, seeding, and following a search."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sapwood.estimators.progress import show_progress
from sapwood.formula import Formula
from sapwood.kernels.interrupts import plain_interrupts
from sapwood.learning import Generation
from sapwood.learning.checks import check_integer
from sapwood.search.problem import Rows


class FormulaEstimator(BaseEstimator):
    callback: Callable[[Generation], Any] | None
    verbose: bool
    n_jobs: int | None
    random_state: Any
    formula_: Formula

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "formula_")

    def check_parameters(self) -> None:
        """Raise a ValueError for any that is wrong whatever the data. `fit` calls this first."""
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function or None, not {self.callback!r}.")
        if self.n_jobs is not None:
            check_integer("n_jobs", self.n_jobs, -1024)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for all.")

    def _check_rows(self, X: Any, y: Any, *, first: bool, numeric: bool) -> Rows:
        if first:  # a fit that fails from here on must not leave a formula for other columns
            self.__dict__.pop("formula_", None)
        X, y = validate_data(
            self, X, y, reset=first, dtype=np.float64, ensure_min_samples=2 if first else 1
        )
        if numeric:
            try:
                y = y.astype(np.float64, copy=False)
            except ValueError as error:
                raise ValueError(f"A regressor needs numbers as its target: {error}") from None
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
        return Rows(X, y)

    def _check_validation_rows(self, X_val: Any, y_val: Any, *, numeric: bool) -> Rows | None:
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("Give both X_val and y_val, or neither.")
        return self._check_rows(X_val, y_val, first=False, numeric=numeric)

    def _check_new_rows(self, X: Any) -> np.ndarray:
        # scikit-learn's checks take longer than most formulas, so a clean array goes straight in.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.forc and X.size
        if is_plain and hasattr(self, "formula_") and not hasattr(self, "feature_names_in_"):
            cells = X.ravel("K")
            if X.shape[1:] == (self.n_features_in_,) and math.isfinite(np.vdot(cells, cells)):
                return X
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _columns(self) -> tuple[str, ...]:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return tuple(map(str, names))

    def _generator(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.Generator):
            return np.random.default_rng(self.random_state.integers(2**63))
        if isinstance(self.random_state, int | np.integer):
            check_integer("random_state", self.random_state, 0)
            return np.random.default_rng(self.random_state)
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _follow(self, search: Iterable[Generation], share: Callable[[Generation], float]) -> None:
        """Run a search to its end, or until the callback says stop. `share` is how far it is."""
        with plain_interrupts(), show_progress(share, enabled=bool(self.verbose)) as show:
            for generation in search:
                show(generation)
                if self.callback is not None and self.callback(generation):
                    break


def check_relative(loss: str, *tables: Rows | None) -> None:
    if loss == "relative" and not all(rows.y.all() for rows in tables if rows):
        raise ValueError("loss='relative' divides by the target, which has zeros.")
