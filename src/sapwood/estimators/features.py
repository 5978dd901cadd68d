"""`SymbolicFeatures`: the terms of the default search's model, as inputs for another."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sapwood.estimators.base import FormulaEstimator
from sapwood.estimators.classifier import SymbolicClassifier
from sapwood.estimators.knowledge import constraints_on_variables
from sapwood.estimators.notebooks import ShownAsFormulas
from sapwood.estimators.samples import check_weights
from sapwood.estimators.searching import DEFAULT_OPERATORS
from sapwood.estimators.symbolic import SymbolicRegressor
from sapwood.formula import Formula
from sapwood.formula.postfix import substitute
from sapwood.learning import Constraints, Generation
from sapwood.learning.checks import check_choice, check_integer
from sapwood.learning.features import features_of
from sapwood.models.outputs import finite_values
from sapwood.operators import Operators, find_operators

_SHARE_OF_EFFORT = 0.125  # the next model fits the weights anew, and forgives a rougher search
_ROWS_FOR_SPREADS = 10_000
_OWN = ("max_features", "task")


class SymbolicFeatures(ShownAsFormulas, TransformerMixin, FormulaEstimator):
    """Finds a few readable features which, added up with weights, predict the target.

    They complement each other, since each was kept for what it adds to the rest.

    Parameters
    ----------
    max_features : int
        There are fewer if no more help on new data.
    task : {"auto", "regression", "classification"}
        With "auto", a target of text, of categories or of two values holds classes.
    operators, effort, time_limit, constraints, callback, verbose, n_jobs, random_state
        As in `SymbolicRegressor`. The default effort is an eighth of that one's.

    Attributes
    ----------
    formulas_ : list of Formula
        The features, the most important first. Their texts are the names of the output's columns.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    """

    def __init__(
        self,
        *,
        max_features: int = 10,
        task: str = "auto",
        operators: Operators = DEFAULT_OPERATORS,
        effort: float | None = None,
        time_limit: float | None = None,
        constraints: Constraints | None = None,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _model(self, has_classes: bool) -> SymbolicRegressor | SymbolicClassifier:
        shared = {k: v for k, v in self.get_params(deep=False).items() if k not in _OWN}
        return (SymbolicClassifier if has_classes else SymbolicRegressor)(**shared)

    def check_parameters(self) -> None:
        check_integer("max_features", self.max_features, 1)
        check_choice("task", self.task, ("auto", "regression", "classification"))
        self._model(has_classes=False).check_parameters()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.check_parameters()
        is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        rows = self._check_rows(X, y, first=True, numeric=False)
        target = pd.Series(rows.y).infer_objects()
        has_classes = self.task == "classification"
        if self.task == "auto":
            has_classes = is_categorical or target.dtype.kind not in "iuf" or target.nunique() == 2
        constraints = constraints_on_variables(self.constraints, self._schema, self._input_names())
        model = self._model(has_classes).set_params(constraints=constraints)
        if self.effort is not None or self.time_limit is None:
            model.set_params(effort=_SHARE_OF_EFFORT * (self.effort or 1))
        if has_classes:
            target = pd.Series(pd.factorize(target, sort=True)[0]).where(target.notna())
        table = pd.DataFrame(rows.X, columns=self._columns(), copy=False)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # about a model that is not kept
                model.fit(table, target, sample_weight)
        finally:  # Ctrl-C goes on up, but the best so far is kept
            if model.__sklearn_is_fitted__():
                self._take_features(model, rows.X, sample_weight)
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def _take_features(
        self, model: SymbolicRegressor | SymbolicClassifier, X: np.ndarray, sample_weight: Any
    ) -> None:
        self.notes_, self.history_ = list(model.notes_), model.history_
        if (
            not any(f.variables for f in model._formulas())
            and len(model.front_) > model.choice_ + 1
        ):
            model.choose(model.choice_ + 1)  # a pipeline needs something to work on
        names = {operator.name for operator in find_operators(self.operators)}
        weighty = np.flatnonzero(check_weights(sample_weight, len(X)))
        X = X[weighty[:: 1 + len(weighty) // _ROWS_FOR_SPREADS]]
        self.formulas_ = features_of(model._formulas(), X, self.max_features, names)

    def transform(self, X: Any) -> np.ndarray:
        """The values of `formulas_`; where one is undefined, those of the nearest row in range."""
        X = self._check_new_rows(X)
        return finite_values(self.formulas_, X, self._schema).T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each feature's formula. `input_features` names the columns of an array."""
        check_is_fitted(self)
        given = _check_feature_names_in(self, input_features)
        formulas = self.formulas_
        if not hasattr(self, "feature_names_in_"):
            names = {old: [str(new)] for old, new in zip(self._columns(), given, strict=True)}
            formulas = [Formula(tuple(substitute(formula.nodes, names))) for formula in formulas]
        return np.array([str(formula) for formula in formulas], dtype=object)
