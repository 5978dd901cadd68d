"""`SymbolicFeatures`: the terms of the default search's model, as inputs for another."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sapwood._util.checks import check_choice, check_integer
from sapwood.estimators.base import FormulaEstimator, ShownAsFormulas
from sapwood.estimators.classifier import SymbolicClassifier
from sapwood.estimators.regressor import SymbolicRegressor
from sapwood.formula import Formula
from sapwood.formula.postfix import substitute
from sapwood.learners.base import FORMULAS, check_weights
from sapwood.learners.searching import DEFAULT_OPERATORS
from sapwood.model import Candidate, Generation, Model, Result
from sapwood.operators import Operators, find_operators
from sapwood.priors.constraints import Constraints
from sapwood.search.features import features_of

_SHARE_OF_EFFORT = 0.125  # the next model fits the weights anew, and forgives a rougher search
_ROWS_FOR_SPREADS = 10_000


class SymbolicFeatures(ShownAsFormulas, TransformerMixin, FormulaEstimator):
    """Finds a few readable features which, added up with weights, predict the target.

    They complement each other, since each was kept for what it adds to the rest.

    Parameters
    ----------
    max_features : int
        There are fewer if no more help on new data.
    task : {"auto", "regression", "classification"}
        With "auto", a target of text, of categories or of two values holds classes.
    operators, loss, effort, time_limit, constraints, callback, verbose, n_jobs, random_state
        As in `SymbolicRegressor`. The default effort is an eighth of that one's. `loss` is for a
        numeric target only.

    Attributes
    ----------
    formulas_ : list of Formula
        The features, the most important first. Their texts are the names of the output's columns.
    effects_, fills_ : dict
        As in `SymbolicRegressor`.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    result_ : Result
        All of the above as one object, whose `model` predicts without the estimator.

    Examples
    --------
    >>> import numpy as np
    >>> from sapwood import SymbolicFeatures
    >>> X = np.random.default_rng(0).uniform(1, 3, (100, 3))
    >>> features = SymbolicFeatures(random_state=0).fit(X, 5 * X[:, 0] * X[:, 1] + X[:, 2])
    >>> features.get_feature_names_out().tolist()
    ['x0*x1', 'x2']
    """

    _kind_of_model = "features", "identity"
    formulas_ = FORMULAS

    def __init__(
        self,
        *,
        max_features: int = 10,
        task: str = "auto",
        operators: Operators = DEFAULT_OPERATORS,
        loss: str | Callable[..., Any] = "auto",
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
        kind, own = SymbolicClassifier if has_classes else SymbolicRegressor, self.get_params(False)
        return kind(**{name: own[name] for name in kind._get_param_names() if name in own})

    def check_parameters(self) -> None:
        check_integer("max_features", self.max_features, 1)
        check_choice("task", self.task, ("auto", "regression", "classification"))
        self._model(has_classes=False).check_parameters()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Search for features.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
            Numbers or labels.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts in the loss. Rows with a weight of 0 are left out.
        exposure : array of shape (n_rows,), optional
            As in `SymbolicRegressor`, for a count or an amount.

        Returns
        -------
        self
        """
        self.check_parameters()
        is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        target = pd.Series(self._data(X, y).y).infer_objects()
        has_classes = self.task == "classification"
        if self.task == "auto" and exposure is None:
            has_classes = is_categorical or target.dtype.kind not in "iuf" or target.nunique() == 2
        model = self._model(has_classes)
        if self.effort is not None or self.time_limit is None:
            model.set_params(effort=_SHARE_OF_EFFORT * (self.effort or 1))
        if has_classes:
            target = pd.Series(pd.factorize(target, sort=True)[0]).where(target.notna())
        if has_classes and exposure is not None:
            raise ValueError("exposure is for counts and amounts, not for classes.")
        more = {} if has_classes else {"exposure": exposure}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # about a model that is not kept
                model.fit(X, target, sample_weight, **more)
        finally:  # Ctrl-C goes on up, but the best so far is kept
            if model.__sklearn_is_fitted__():
                self._expose(
                    self._features(model.result_, model.encode(X).to_numpy(), sample_weight)
                )
        for note in self.result_.notes:
            warnings.warn(note, stacklevel=2)
        return self

    def _features(self, found: Result, X: np.ndarray, sample_weight: Any) -> Result:
        if not found.model.variables and len(found.front) > found.choice + 1:
            found = found.choose(found.choice + 1)  # a pipeline needs something to work on
        names = {operator.name for operator in find_operators(self.operators)}
        weighty = np.flatnonzero(check_weights(sample_weight, len(X)))
        X = X[weighty[:: 1 + len(weighty) // _ROWS_FOR_SPREADS]]
        formulas = features_of(found.model.formulas, X, self.max_features, names)
        schema = replace(found.model.schema, classes=None)
        front = [Candidate(Model(schema, tuple(formulas), "features"))]
        return Result(front, 0, found.loss, found.history, notes=found.notes)

    def _attributes(self, result: Result) -> dict[str, Any]:
        return {"notes_": list(result.notes)}

    def transform(self, X: Any) -> np.ndarray:
        """Evaluate `formulas_`. A row where one is undefined is moved into the training ranges.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_formulas)
        """
        values = self._values(X)
        return self.result_.model.outputs(values).T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give each feature's formula.

        Parameters
        ----------
        input_features : sequence of str, optional
            Names for the columns of an array.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        given, model = _check_feature_names_in(self, input_features), self.result_.model
        formulas = list(model.formulas)
        if not model.schema.has_names:
            names = {old: [str(new)] for old, new in zip(model.schema.columns, given, strict=True)}
            formulas = [Formula(tuple(substitute(formula.nodes, names))) for formula in formulas]
        return np.array([str(formula) for formula in formulas], dtype=object)
