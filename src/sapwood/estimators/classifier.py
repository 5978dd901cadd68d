"""`SymbolicClassifier`: the default search for classes, as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sapwood.estimators.labels import AnyLabels, find_classes, number_labels
from sapwood.estimators.notebooks import ShownAsFormulas
from sapwood.estimators.samples import cases_in_a_row, check_weights, training_sample
from sapwood.estimators.searching import DEFAULT_OPERATORS, File, Job, SearchEstimator
from sapwood.formula import Formula
from sapwood.learning import Constraints, Generation
from sapwood.learning.class_intervals import ClassIntervals
from sapwood.learning.history import to_frame
from sapwood.learning.objective import Sample
from sapwood.learning.softmax import log_probabilities
from sapwood.models.outputs import class_scores, finite_values
from sapwood.operators import Operators, find_operators
from sapwood.operators.losses import deviance
from sapwood.search.classes.front import conclude, seconds_to_conclude
from sapwood.search.classes.search import ClassSearch
from sapwood.search.core.budget import Budget
from sapwood.search.core.epochs import nothing_found
from sapwood.search.core.settings import Settings
from sapwood.search.core.workers import Workers
from sapwood.search.rows import Rows

MOST_CLASSES = 500
_FEWEST_CASES = 20
_NEVER = -1e6  # the score of a class whose rows have no weight


class SymbolicClassifier(ShownAsFormulas, AnyLabels, SearchEstimator):
    """Finds small formulas for the log-odds of any number of classes.

    Parameters
    ----------
    operators : str or sequence
        Names, symbols or functions. Weights and constants always come with `+`, `-` and `*`.
    max_size : int
        The most nodes that each printed formula may have, up to 200.
    effort : float or None
        The work to do, as a multiple of the default: a few seconds on 1,000 rows.
    time_limit : float or None
        Seconds, compilation aside. Alone it means "use this long"; with `effort`, "at most".
    class_weight : "balanced", dict or None
    constraints : Constraints or None
        Of these, excluded columns and forbidden nestings.
    n_islands : int
        Independent walks, and so the most threads or workers that one fit can use.
    callback : callable or None
        Called with a `Generation` after each epoch. Returning True stops the search.
    verbose : bool
    n_jobs : int or None
        Threads, or the workers of a joblib backend if one is set. They never change the result.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_ : ndarray
    formulas_ : list of Formula
        For two classes, the log-odds of `classes_[1]`. Otherwise a score for each class: the
        difference of two is their log-odds.
    front_ : DataFrame
        Models by rising total size: `size`, `train_loss`, `estimated_loss`, `formulas`.
    choice_ : int
        The row of `front_` that is `formulas_`.
    notes_ : list of str
        What `fit` warned about.
    history_ : DataFrame
        One row for each epoch.
    """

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: File | None = None
    ) -> Self:
        """Search for formulas.

        A long or stopped search saves the model at `checkpoint`, from which it can `resume`.
        """
        return self._fit(partial(self._prepare, X, y, sample_weight, True), checkpoint)

    def resume(
        self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: File | None = None
    ) -> Self:
        """Go on with a stopped search, given the same data. The result is an unbroken run's."""
        progress = self._stopped_search()
        return self._fit(partial(self._prepare, X, y, sample_weight, False), checkpoint, progress)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, is_first: bool, rng: np.random.Generator
    ) -> Job:
        rows = self._check_rows(X, y, first=is_first, numeric=False)
        if is_first:
            self.classes_ = find_classes(rows.y)
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"The target has {len(self.classes_):,} classes, and the limit is {MOST_CLASSES}. "
                "If it is a quantity, use a regressor."
            )
        train = self._sample(rows, sample_weight)
        self._present, labels = np.unique(train.y, return_inverse=True)
        if len(self._present) == 1:
            raise ValueError("Only one class has any weight.")
        operators = find_operators(self.operators)
        shape = self._shape(self.constraints)
        if shape.required or shape.trends:
            raise ValueError(
                "constraints: for classes, only excluded columns and forbidden nestings apply."
            )
        settings = Settings(operators, deviance, int(self.max_size), int(self.n_islands), shape)
        return Job(settings, train._replace(y=labels))

    def _sample(self, rows: Rows, sample_weight: Any) -> Sample:
        labels = number_labels(rows.y, self.classes_)
        weights = check_weights(sample_weight, len(labels))
        numbered = Rows(rows.X, labels)
        cases = cases_in_a_row(numbered, weights)
        if self.class_weight == "balanced":
            weights = weights / np.maximum(np.bincount(labels, weights), 1e-300)[labels]
        elif self.class_weight is not None:
            given = dict(self.class_weight)  # type: ignore[arg-type]
            factors = np.array([given.pop(label, 1) for label in self.classes_.tolist()], float)
            if given and len(self.class_weight) - len(given) < len(factors):
                raise ValueError(f"class_weight names {next(iter(given))!r}, which is no class.")
            if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
                raise ValueError("class_weight must be finite, and not negative, nor all zero.")
            weights = weights * factors[labels]
        sample, _ = training_sample(numbered, weights, None, self._columns())
        # However light a class is made, its rows are evidence.
        counts, totals = np.bincount(sample.y), np.bincount(sample.y, sample.weights)
        least = np.minimum(counts / 2, _FEWEST_CASES) / np.maximum(totals, 1e-6)
        return sample._replace(cases=max(cases, float(least.max())))

    def _seconds_to_conclude(self, time_limit: float, train: Sample) -> float:
        return seconds_to_conclude(time_limit, train)

    def _search(self, job: Job, budget: Budget, workers: Workers, rng: np.random.Generator) -> Any:
        return ClassSearch(job.settings, job.train, budget, workers, rng)

    def _conclude(self, search: Any, job: Job, rng: np.random.Generator, hurried: bool) -> None:
        members, choice = conclude(search, rng, hurried)
        rows = []
        for member in members:
            formulas = self._for_every_class(member.formulas)
            size = sum(formula.size for formula in formulas)
            rows.append((size, member.train_loss, member.estimated_loss, formulas))
        self.front_ = pd.DataFrame(
            rows, columns=["size", "train_loss", "estimated_loss", "formulas"]
        )
        self.history_ = to_frame(search.history)
        self._choose(choice)
        is_constant = not any(formula.variables for formula in self.formulas_)
        self.notes_ = [nothing_found(self.max_size, "the classes' shares")] * is_constant

    def _for_every_class(self, formulas: list[Formula]) -> list[Formula]:
        if len(self._present) == len(self.classes_):
            return formulas
        scores = [Formula((0.0,), self._columns())] * (len(formulas) == 1) + formulas
        found = dict(zip(self._present.tolist(), scores, strict=True))
        never = Formula((_NEVER,), self._columns())
        return [found.get(label, never) for label in range(len(self.classes_))]

    def _choose(self, row: int) -> None:
        self.choice_, self.formulas_ = row, list(self.front_["formulas"].iloc[row])

    def _scores(self, X: Any) -> np.ndarray:
        X = self._check_new_rows(X)
        return class_scores(finite_values(self.formulas_, X, self._schema))

    def decision_function(self, X: Any) -> np.ndarray:
        """The values of `formulas_`; where one is undefined, those of the nearest row in range."""
        scores = self._scores(X)
        return scores[1] if len(scores) == 2 else scores.T

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_probabilities(self._scores(X)).T

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=0)]

    def intervals(self, X: Any, y: Any, sample_weight: Any = None) -> ClassIntervals:
        """Intervals for the constants, from the training data, if the form is right."""
        check_is_fitted(self)
        sample = self._sample(self._check_rows(X, y, first=False, numeric=False), sample_weight)
        return ClassIntervals.of(self.formulas_, self.classes_, sample)
