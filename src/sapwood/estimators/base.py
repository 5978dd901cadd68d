"""What all estimators share: checking data, seeding, following a search, and showing its result."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_X_y,
    column_or_1d,
    validate_data,
)

from sapwood._util.checks import check_integer
from sapwood.data import Data, Schema
from sapwood.data.encodings import Lookup, Number
from sapwood.data.schema import as_pandas, find_classes, has_other_than_numbers
from sapwood.estimators.progress import show_progress
from sapwood.estimators.saving import save
from sapwood.formula import Formula
from sapwood.kernels.threads import plain_interrupts
from sapwood.model import Candidate, Generation, Result
from sapwood.operators import Operators

MOST_ROWS = 100_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 2_000_000_000


class FormulaEstimator(BaseEstimator):
    callback: Callable[[Generation], Any] | None
    operators: Operators
    verbose: bool
    n_jobs: int | None
    random_state: Any
    result_: Result
    _kind_of_model: ClassVar[tuple[str, str]]  # its task and its link
    _prefers_indicators: ClassVar[bool] = False  # to lookups, where a column has few labels

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _attributes(self, result: Result) -> dict[str, Any]:
        """The fitted attributes that only this kind of estimator has."""
        raise NotImplementedError

    def _expose(self, result: Result) -> None:
        schema = result.model.schema
        self.result_, self.history_, self.n_features_in_ = (
            result,
            result.history,
            len(schema.columns),
        )
        if schema.has_names:
            self.feature_names_in_ = np.array(schema.columns, dtype=object)
        if schema.classes is not None:
            self.classes_ = schema.classes
        used = result.model.variables
        encodings = {name: one for name, one in schema.encodings.items() if name in used}
        self.effects_ = {n: e.table() for n, e in encodings.items() if type(e) is Lookup}
        self.fills_ = {n: e.fill for n, e in encodings.items() if isinstance(e, Number)}
        self.__dict__.update(self._attributes(result))

    def check_parameters(self) -> None:
        """Check the parameters without any data. `fit` calls this first.

        Raises
        ------
        ValueError
            If one is wrong whatever the data.
        """
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function or None, not {self.callback!r}.")
        if self.n_jobs is not None:
            check_integer("n_jobs", self.n_jobs, -1024)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for all.")

    def save(self, path: str | PathLike[str], *, missing: Iterable[object] = ()) -> None:
        """Write the fitted model as JSON, for `sapwood.load` and `sapwood predict`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced in one step.
        missing : sequence, optional
            Values, such as -200, that `sapwood predict` is to take as missing.
        """
        check_is_fitted(self)
        save(self, path, missing)

    def encode(self, X: Any) -> pd.DataFrame:
        """Give `X` as the formulas see it.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        DataFrame
            Numbers under their variables' names, with lookups and indicators in the place of text,
            and with nothing missing.
        """
        values, index = self._all_values(X), X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, list(self.result_.model.schema.variables))

    def _named(self) -> Collection[str]:
        """The columns and variables that the parameters name, which must be there."""
        return ()

    def _data(self, X: Any, y: Any, schema: Schema | None = None) -> Data:
        """Unweighted rows: those of a new fit, or else further ones of a table with this schema."""
        _check_size(X)
        X, y, task = as_pandas(X), as_pandas(y), self._kind_of_model[0]
        if (
            schema is None
        ):  # A fit that fails from here on must not leave a formula for other columns.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            validate_data(self, X, y, skip_check_array=True)
        table = self._table(X, schema)
        target = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
        _, y = check_X_y(np.zeros((len(table), 1)), y, estimator=self)
        if task == "regression":
            try:
                y = y.astype(np.float64, copy=False)
            except ValueError as error:
                raise ValueError(f"A regressor needs numbers as its target: {error}") from None
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
        schema = schema or Schema.of(
            table,
            hasattr(self, "feature_names_in_"),
            target,
            find_classes(y) if task == "classification" else None,
            self._named(),
            self._prefers_indicators,
            spread=np.abs(y - y.mean()).mean() * 1.25 if task == "regression" else 0.0,
        )
        y = schema.class_numbers(y) if task == "classification" else y
        values, codes = schema.encode(table)
        groups = group_numbers(table[schema.groups], len(y)) if schema.groups in table else None
        labels = table.index.to_numpy()
        return Data(values, y, np.ones(len(y)), schema, groups, labels=labels, codes=codes)

    def _table(self, X: Any, schema: Schema | None) -> pd.DataFrame:
        """Checked, and under the schema's names. It may hold the variables, as `encode` gives."""
        is_frame = isinstance(X, pd.DataFrame)
        checks: dict[str, Any] = {"ensure_min_samples": 1 if schema else 2}
        if schema and is_frame and not schema.is_plain:
            layouts = schema.variables, tuple(one.name for one in schema.inputs)
            if tuple(X.columns) in layouts:
                return X
        if not has_other_than_numbers(X):
            has_text = schema and any(one.labels or one.elapsed for one in schema.inputs)
            if has_text and not is_frame and schema:
                return _as_variables(X, schema)
            checks |= {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
            values = check_array(X, estimator=self, input_name="X", **checks)
            table = X if is_frame else pd.DataFrame(values, copy=False)
        else:
            check_array(np.zeros((len(table := X), 1)), estimator=self, **checks)
        validate_data(self, X if is_frame else values, reset=schema is None, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(table.shape[1])])
        return table.set_axis(list(names), axis=1)

    def _validation(self, X_val: Any, y_val: Any, schema: Schema) -> Data | None:
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        return None if X_val is None else self._data(X_val, y_val, schema)

    def _values(self, X: Any, used: Collection[str] | None = None) -> np.ndarray:
        """New rows, by (row, variable). Only the model's variables are sure to be filled in."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model, schema = self.result_.model, self.result_.model.schema
        # scikit-learn's checks take longer than most formulas, so a clean array goes straight in.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.forc and X.size
        if is_plain and not schema.has_names and X.shape[1:] == (len(schema.columns),):
            cells = X.ravel("K")
            if schema.is_plain and math.isfinite(np.vdot(cells, cells)):
                return X
        table = self._table(as_pandas(X), schema)
        return schema.encode(table, model.variables if used is None else used)[0]

    def _all_values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._values(X, set(self.result_.model.schema.variables))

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


def _set_formulas(estimator: FormulaEstimator, formulas: Iterable[Formula]) -> None:
    result, front = estimator.result_, list(estimator.result_.front)
    front[result.choice] = Candidate(result.model.with_formulas(formulas))
    estimator._expose(replace(result, front=front))


# These are read from the result, so that they always are what predicts.
FORMULA = property(
    lambda self: self.result_.chosen.formula, lambda self, f: _set_formulas(self, [f])
)
FORMULAS = property(lambda self: list(self.result_.model.formulas), _set_formulas)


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


def _as_variables(X: Any, schema: Schema) -> pd.DataFrame:
    """An array, for a model with text columns."""
    names, labels = schema.columns, pd.Series([label for i in schema.inputs for label in i.labels])
    # Numbers that are labels would be taken for indicators.
    is_clear = (
        len(schema.inputs) != len(schema.variables) or pd.to_numeric(labels, "coerce").isna().all()
    )
    if (
        np.shape(X)[1:] == (len(schema.variables),)
        and np.asarray(X).dtype.kind in "biuf"
        and is_clear
    ):
        return pd.DataFrame(np.asarray(X, float), columns=list(schema.variables))
    raise ValueError(f"The model has text columns, so it needs a DataFrame of {list(names)}.")


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
    codes = pd.factorize(np.asarray(groups))[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # each on its own


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have one value for each of the {n_rows} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return weights


class AnyLabels(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy. Unlike scikit-learn's own, it takes labels of any kind.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
            The share of rows whose class is predicted.
        """
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        labels = column_or_1d(np.asarray(y, object if predicted.dtype == object else None))
        return float(np.average(predicted == labels, weights=sample_weight))


class ShownAsFormulas:
    """Notebooks show a fitted model as its formulas. It goes before scikit-learn's bases."""

    result_: Result

    @property
    def _repr_html_(self) -> Any:
        if hasattr(self, "result_"):
            raise AttributeError("_repr_html_")  # a notebook would prefer the diagram to the maths
        return super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "result_"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        formulas = self.result_.model.formulas
        return {
            "text/plain": "\n".join([repr(self), *map(str, formulas), *self.result_.model.legend]),
            "text/latex": "\n\n".join(formula._repr_latex_() for formula in formulas),
        }
