"""What `SymbolicClassifier` does."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.data import Data
from sapwood.fitting.intervals import Intervals, wald_intervals
from sapwood.learners.base import FORMULAS, File, check_weights
from sapwood.learners.searching import DEFAULT_OPERATORS, SearchLearner, as_table
from sapwood.losses.classification import Deviance
from sapwood.model import Generation, Result
from sapwood.model.model import class_scores, log_probabilities
from sapwood.operators import Operators
from sapwood.priors.constraints import Constraints
from sapwood.priors.criterion import Criterion

MOST_CLASSES = 500
_FEWEST_CASES = 20


class ClassificationLearner(SearchLearner):
    _estimator = "SymbolicClassifier"
    _kind_of_model = "classification", "logit"
    formulas_ = FORMULAS
    class_weight: Any

    def __init__(
        self,
        *,
        operators: Operators = DEFAULT_OPERATORS,
        max_size: int = 160,
        effort: float | None = None,
        time_limit: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        constraints: Constraints | None = None,
        n_islands: int = 8,
        callback: Callable[[Generation], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def check_parameters(self) -> None:
        super().check_parameters()
        given = self.class_weight
        if not isinstance(given, Mapping | None) and not (
            type(given) is str and given == "balanced"
        ):
            raise ValueError(f"class_weight must be 'balanced', a dict or None, not {given!r}.")

    def _attributes(self, result: Result) -> dict[str, Any]:
        formulas = [list(one.model.formulas) for one in result.front]
        return {
            "front_": as_table(result.front, formulas=formulas),
            "choice_": result.choice,
            "notes_": list(result.notes),
        }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Search for formulas.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            It may have missing values, and a frame may have labels and dates.
        y : array of shape (n_rows,)
            Labels of any kind.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts in the loss. Rows with a weight of 0 are left out.
        X_val, y_val : optional
            Rows that choose from the front.
        groups : array of shape (n_rows,), optional
            Models are judged by how they do on a group that is left out. A repeated identifier
            among the columns is the default.
        checkpoint : str or path-like, optional
            Where a long or stopped search saves the model, from which it can `resume`.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val, groups, checkpoint, None)

    def resume(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: File | None = None,
    ) -> Self:
        """Go on with a stopped search. Within one release, the result is an unbroken run's.

        Parameters
        ----------
        X, y, sample_weight, X_val, y_val, groups, checkpoint
            What `fit` was given.

        Returns
        -------
        self
        """
        return self._fit(
            X, y, sample_weight, X_val, y_val, groups, checkpoint, self._stopped_search()
        )

    def _fit(self, X: Any, y: Any, sample_weight: Any, *rest: Any) -> Self:
        X_val, y_val, groups, checkpoint, stopped = rest
        more = {"stopped": stopped, "started": time.monotonic()}
        self._check_fit(checkpoint)
        data, more["validation"] = self._rows(X, y, X_val, y_val, groups, stopped)
        if (n_classes := data.y.max() + 1) > MOST_CLASSES:
            raise ValueError(
                f"The target has {n_classes:,} classes, and the limit is {MOST_CLASSES}. "
                "If it is a quantity, use a regressor."
            )
        # Classes' log losses differ far less than squared errors do.
        criterion = Criterion(rows_for_obscurity=1500)
        options = replace(self._options(data.schema, Deviance()), criterion=criterion)
        if options.constraints.shape.has_more_than_trends:
            raise ValueError(
                "constraints: bounds, convex, concave, through and levels_off are for a number."
            )
        if options.constraints.shape.monotonic and n_classes > 2:
            raise ValueError(f"constraints: a trend needs two classes, and there are {n_classes}.")
        return self._search(data, sample_weight, options, checkpoint, **more)

    def _weighted(self, data: Data, sample_weight: Any) -> Data:
        weights = check_weights(sample_weight, len(data.y))
        cases = data.cases_in_a_row(weights)
        if self.class_weight == "balanced":
            weights = weights / np.maximum(np.bincount(data.y, weights), 1e-300)[data.y]
        elif self.class_weight is not None:
            given = dict(self.class_weight)
            factors = np.array(
                [given.pop(label, 1) for label in np.asarray(data.schema.classes).tolist()], float
            )
            if given and len(self.class_weight) - len(given) < len(factors):
                raise ValueError(f"class_weight names {next(iter(given))!r}, which is no class.")
            if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
                raise ValueError("class_weight must be finite, and not negative, nor all zero.")
            weights = weights * factors[data.y]
        data = data.weighted(weights)
        counts, totals = np.bincount(data.y), np.bincount(data.y, data.weights)
        if np.count_nonzero(counts) == 1:
            raise ValueError("Only one class has any weight.")
        # However light a class is made, its rows are evidence.
        least = np.minimum(counts / 2, _FEWEST_CASES) / np.maximum(totals, 1e-6)
        return data._replace(cases=max(cases, float(least.max())))

    def _outputs(self, X: Any) -> np.ndarray:
        values = self._values(X)
        return self.result_.model.outputs(values)

    def decision_function(self, X: Any) -> np.ndarray:
        """Evaluate `formulas_`. A row where one is undefined is moved into the training ranges.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,) for two classes, and otherwise (n_rows, n_classes)
        """
        outputs = self._outputs(X)
        return outputs[0] if len(outputs) == 1 else outputs.T

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logarithm of each class's probability.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return log_probabilities(class_scores(self._outputs(X))).T

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's probability.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Give the likeliest class.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        values = self._values(X)
        return self.result_.model.predict(values)

    def intervals(self, X: Any, y: Any, sample_weight: Any = None) -> Intervals:
        """Give intervals for the constants. This assumes that the form is right.

        Parameters
        ----------
        X, y
            The rows of the fit. Others are refused.
        sample_weight : array of shape (n_rows,), optional
            The fit's weights, which only a loaded model needs to be given again.

        Returns
        -------
        Intervals
            Its `constants()` gives a table.
        """
        data = self._training_data(X, y, sample_weight)
        return wald_intervals(self.result_.model, data)
