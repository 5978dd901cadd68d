"""What makes a learner an estimator: scikit-learn's interface, and its checks of any input."""

from typing import Any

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

from sapwood.data import Schema
from sapwood.data.columns import has_other_than_numbers
from sapwood.learners.base import Learner
from sapwood.model import Result


class FormulaEstimator(BaseEstimator, Learner):
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _legacy_state(self) -> np.random.RandomState:
        return check_random_state(self.random_state)

    def _target(self, y: Any, n_rows: int) -> np.ndarray:
        if y is None:
            validate_data(self, y=y, skip_check_array=True)  # which words the error
        return check_X_y(np.zeros((n_rows, 1)), y, estimator=self)[1]

    def _table(self, X: Any, schema: Schema | None) -> pd.DataFrame:
        """Checked, and under the schema's names. It may hold the variables, as `encode` gives."""
        X = _with_labels(X, schema)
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


def _with_labels(X: Any, schema: Schema | None) -> Any:
    """An array or a list of rows becomes a frame if it has labels or dates in it."""
    kind = X.dtype.kind if isinstance(X, np.ndarray) else "O" if isinstance(X, list) else ""
    if kind not in ("O", "U") or (cells := np.asarray(X, object)).ndim != 2:
        return X
    try:
        numbers = cells.astype(float)
    except TypeError, ValueError:
        if not all(map(pd.api.types.is_scalar, cells.flat)):
            return X
    else:
        # Rows to predict may happen to hold only labels that look like numbers.
        is_raw = schema and not schema.has_names and numbers.shape[1] == len(schema.columns)
        if not is_raw:
            return X
    return pd.DataFrame(cells).infer_objects()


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
