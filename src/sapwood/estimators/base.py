"""What all estimators share: checking data, seeding, and following a search."""

import math
from collections.abc import Callable, Collection, Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from sapwood.estimators.knowledge import constraints_on_variables, units_of_variables
from sapwood.estimators.progress import show_progress
from sapwood.estimators.saving import save
from sapwood.formula import Formula
from sapwood.kernels.threads import plain_interrupts
from sapwood.learning import Constraints, Generation, Units
from sapwood.learning.checks import check_integer
from sapwood.learning.constraints import Shape
from sapwood.learning.units import Dimensions
from sapwood.models.inputs import Schema, as_pandas, has_other_than_numbers
from sapwood.operators import Operators, find_operators
from sapwood.search.rows import Rows

MOST_ROWS = 100_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 2_000_000_000


class FormulaEstimator(BaseEstimator):
    callback: Callable[[Generation], Any] | None
    operators: Operators
    verbose: bool
    n_jobs: int | None
    random_state: Any
    formula_: Formula
    _schema: Schema

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "formula_") or hasattr(self, "formulas_")

    def check_parameters(self) -> None:
        """Raise a ValueError for any that is wrong whatever the data. `fit` calls this first."""
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function or None, not {self.callback!r}.")
        if self.n_jobs is not None:
            check_integer("n_jobs", self.n_jobs, -1024)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for all.")

    def save(self, path: str | PathLike[str], *, missing: Iterable[object] = ()) -> None:
        """Write the fitted model as JSON, for `sapwood.load` and `sapwood predict`.

        `missing` names values, such as -200, that `sapwood predict` is to take for gaps.
        """
        check_is_fitted(self)
        save(self, path, missing)

    def encode(self, X: Any) -> pd.DataFrame:
        """`X` as the formulas see it: numbers under their variables' names, indicators for text."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self._check_new_rows(X), index, list(self._columns()))

    def _check_rows(self, X: Any, y: Any, *, first: bool, numeric: bool) -> Rows:
        _check_size(X)
        X, y = as_pandas(X), as_pandas(y)
        if first:
            X, y = self._check_first_rows(X, y)
        elif self._schema.has_text or has_other_than_numbers(X):
            X, y = check_X_y(self._encoded(X, self._columns()), y, dtype=np.float64, estimator=self)
        else:
            X, y = validate_data(self, X, y, reset=False, dtype=np.float64)
        if numeric:
            try:
                y = y.astype(np.float64, copy=False)
            except ValueError as error:
                raise ValueError(f"A regressor needs numbers as its target: {error}") from None
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
        return Rows(X, y)

    def _check_first_rows(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        # A fit that fails from here on must not leave a formula for other columns.
        for name in ("formula_", "formulas_"):
            self.__dict__.pop(name, None)
        checks = {"dtype": np.float64, "ensure_min_samples": 2}
        if has_other_than_numbers(X):
            validate_data(self, X, y, skip_check_array=True)
            schema = Schema.of(X, self._input_names())
            values, targets = check_X_y(schema.encode(X, ()), y, estimator=self, **checks)
        else:
            values, targets = validate_data(self, X, y, **checks)
            schema = Schema.of(X, self._input_names())
        target = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
        self._schema = schema.trained_on(values, X, target)
        return values, targets

    def _check_validation_rows(self, X_val: Any, y_val: Any, *, numeric: bool) -> Rows | None:
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("Give both X_val and y_val, or neither.")
        return self._check_rows(X_val, y_val, first=False, numeric=numeric)

    def _check_new_rows(self, X: Any) -> np.ndarray:
        # scikit-learn's checks take longer than most formulas, so a clean array goes straight in.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.forc and X.size
        if is_plain and self.__sklearn_is_fitted__() and not hasattr(self, "feature_names_in_"):
            cells = X.ravel("K")
            width = len(self._schema.variables)
            if X.shape[1:] == (width,) and math.isfinite(np.vdot(cells, cells)):
                return X
        check_is_fitted(self)
        X = as_pandas(X)
        if self._schema.has_text or has_other_than_numbers(X):
            used = {name for formula in self._formulas() for name in formula.variables}
            return check_array(
                self._encoded(X, used), dtype=np.float64, estimator=self, input_name="X"
            )
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _encoded(self, X: Any, used: Collection[str]) -> Any:
        """Text as indicators. A table that already has the formulas' variables passes as it is."""
        schema, is_frame = self._schema, isinstance(X, pd.DataFrame)
        names = [one.name for one in schema.inputs]
        if is_frame and list(X.columns) == names:
            return schema.encode(X, used)
        if is_frame and tuple(X.columns) == schema.variables:
            return X
        if is_frame:
            validate_data(self, X, reset=False, skip_check_array=True)
            if X.shape[1] == len(names):
                return schema.encode(X, used)
        elif np.shape(X)[1:] == (len(schema.variables),) and np.asarray(X).dtype.kind in "biuf":
            # Numbers that are labels would be taken for indicators.
            labels = pd.Series([label for one in schema.inputs for label in one.labels])
            if len(names) != len(schema.variables) or pd.to_numeric(labels, "coerce").isna().all():
                return X
        raise ValueError(f"The model has text columns, so it needs a DataFrame of {names}.")

    def _input_names(self) -> tuple[str, ...]:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return tuple(map(str, names))

    def _columns(self) -> tuple[str, ...]:
        """The variables that a formula may use."""
        return self._schema.variables

    def _shape(self, constraints: Constraints | None) -> Shape:
        constraints = constraints_on_variables(constraints, self._schema, self._input_names())
        return Shape.of(constraints, self._columns(), find_operators(self.operators))

    def _dimensions_of(self, units: Units | None, shape: Shape) -> Dimensions | None:
        if units is None:
            return None
        units = units_of_variables(units, self._schema, self._input_names())
        return Dimensions.of(units, shape.names, shape.excluded)

    def _formulas(self) -> list[Formula]:
        return list(self.formulas_) if hasattr(self, "formulas_") else [self.formula_]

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


def _check_size(X: Any) -> None:
    """Goes by the shape alone: a view or a mapped file may be far larger than the memory."""
    match getattr(X, "shape", None):
        case (n_rows, n_columns) if (
            n_rows > MOST_ROWS or n_columns > MOST_COLUMNS or n_rows * n_columns > MOST_CELLS
        ):
            raise ValueError(
                f"X has {n_rows:,} rows and {n_columns:,} columns. A fit takes at most "
                f"{MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells."
            )


def check_relative(loss: str, *tables: Rows | None) -> None:
    if loss == "relative" and not all(rows.y.all() for rows in tables if rows):
        raise ValueError("loss='relative' divides by the target, which has zeros.")
