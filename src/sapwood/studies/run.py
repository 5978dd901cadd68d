"""One run: a method fitted to one seed's data, and measured."""

import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from sapwood.estimators import SymbolicClassifier
from sapwood.estimators.base import FormulaEstimator
from sapwood.kernels.threads import plain_interrupts
from sapwood.studies.descriptions import describe
from sapwood.studies.methods import seeded
from sapwood.studies.problems import LoadedProblem, RunData, Subset

# Scoring every generation on a large test set would cost more than the search.
CURVE_ROWS = 1000
HISTORY_COLUMNS = ["generation", "layer", "mean_size", "best_size"]

_warmed_up: set[str] = set()


class Metric(NamedTuple):
    """An error that studies report. scikit-learn's refuse the infinite predictions of a pole."""

    label: str
    compute: Callable[[np.ndarray, np.ndarray], float]

    def __call__(self, y: np.ndarray, predicted: np.ndarray) -> float:
        """The error; infinite if any prediction is not a number."""
        with np.errstate(all="ignore"):
            error = float(self.compute(y, np.reshape(np.asarray(predicted), y.shape)))
        return np.inf if np.isnan(error) else error


def _mean_square(y: np.ndarray, predicted: np.ndarray) -> float:
    return np.square(np.subtract(y, predicted, dtype=float)).mean()


METRICS = {
    "mae": Metric("mean absolute error", lambda y, p: abs(np.subtract(y, p, dtype=float)).mean()),
    "mse": Metric("mean squared error", _mean_square),
    "rmse": Metric("root mean squared error", lambda y, p: np.sqrt(_mean_square(y, p))),
    "nrmse": Metric(
        "root mean squared error over the target's standard deviation",
        lambda y, p: np.sqrt(_mean_square(y, p) / y.var()),
    ),
}
ERROR_RATE = Metric("share of rows misclassified", lambda y, p: np.mean(y != p))


def metric_for(task: str, regression_metric: str) -> Metric:
    return ERROR_RATE if task == "classification" else METRICS[regression_metric]


class RunKey(NamedTuple):
    problem: str
    method: str
    seed: int


class Outcome(NamedTuple):
    """What a run measured, or why it failed. What an estimator does not tell is None."""

    train_error: float | None = None
    test_error: float | None = None
    size: int | None = None
    best_generation: int | None = None
    row_evaluations: int | None = None
    seconds: float | None = None
    formula: str | None = None
    naive_error: float | None = None
    curves: np.ndarray | None = None
    failure: str | None = None


def run_once(
    key: RunKey, problem: LoadedProblem, estimator: Any, metric: str
) -> tuple[RunKey, Outcome]:
    try:
        error = metric_for(problem.task, metric)
        # One thread, so that neither times nor sums depend on how the runs are spread.
        with _thread_pools(type(estimator).__module__).limit(limits=1), plain_interrupts():
            sample = problem.sample(key.seed)
            outcome = _fit_and_measure(seeded(estimator, key.seed), sample, error)
        guess = np.full(len(sample.test.y), _naive_guess(sample.train.y, problem.task))
        return key, outcome._replace(naive_error=error(sample.test.y, guess))
    except (Exception, SystemExit) as failure:
        text = f"{type(failure).__name__}: {failure}"
        summary = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return key, Outcome(failure=f"{summary}\n\n{traceback.format_exc()}")


@cache
def _thread_pools(module: str) -> ThreadpoolController:
    """Finding the pools is slow, and only another estimator's module can have loaded more."""
    return ThreadpoolController()


def _naive_guess(y: np.ndarray, task: str) -> Any:
    return pd.Series(y).mode().iloc[0] if task == "classification" else y.mean()


def _fit_and_measure(model: Any, sample: RunData, error: Metric) -> Outcome:
    is_ours = any(kind.__module__.startswith("sapwood.") for kind in type(model).__mro__)

    def features(rows: Subset) -> Any:
        # Ours put the names in their formulas. Peers reject some names, or read-only arrays.
        return rows.X if is_ours else rows.X.to_numpy(copy=True)

    validation = {}
    if is_ours and sample.validation is not None and has_fit_parameter(model, "X_val"):
        validation = {"X_val": sample.validation.X, "y_val": sample.validation.y}
    if is_ours:
        _warm_up(model, sample.train, validation)

    X, y = features(sample.train), sample.train.y.copy()
    start = time.perf_counter()
    model.fit(X, y, **validation)
    seconds = time.perf_counter() - start

    history = getattr(model, "history_", None)
    if not isinstance(history, pd.DataFrame) or history.empty:
        history = pd.DataFrame()
    formula, size = _formula_and_size(model)
    best_generation = getattr(model, "best_generation_", None)
    work = history.get("row_evaluations")
    return Outcome(
        train_error=error(sample.train.y, model.predict(features(sample.train))),
        test_error=error(sample.test.y, model.predict(features(sample.test))),
        size=None if size is None else int(size),
        best_generation=None if best_generation is None else int(best_generation),
        row_evaluations=None if work is None else int(work.iloc[-1]),
        seconds=seconds,
        formula=formula,
        curves=_curves(model, history, sample, error) if "generation" in history else None,
    )


def _warm_up(model: Any, train: Subset, validation: dict[str, Any]) -> None:
    """Keep compiling and loading kernels out of the time of a process's first run."""
    if not isinstance(model, FormulaEstimator):
        return
    kernels = repr([*map(describe(model).get, ("class", "operators", "loss"))])
    if kernels not in _warmed_up:
        clone(model).set_params(callback=lambda now: now.generation > 1).fit(*train, **validation)
        _warmed_up.add(kernels)


def _formula_and_size(model: Any) -> tuple[str | None, int | None]:
    if hasattr(model, "formula_"):
        return str(model.formula_), getattr(model.formula_, "size", None)
    if isinstance(model, SymbolicClassifier):
        texts = [str(formula) for formula in model.formulas_]
        if len(texts) > 1:
            labels = model.classes_.tolist()
            texts = [f"score({label!r}) = {t}" for label, t in zip(labels, texts, strict=True)]
        return "; ".join(texts), sum(formula.size for formula in model.formulas_)
    if hasattr(model, "_program"):  # gplearn
        return str(model._program), model._program.length_
    if hasattr(model, "get_model_string"):  # pyoperon
        return model.get_model_string(model.model_, 8), model.stats_["model_complexity"]
    return None, None


def _curves(model: Any, history: pd.DataFrame, sample: RunData, error: Metric) -> np.ndarray:
    """A record for each generation: the history, and the errors of the best on training."""
    names = [*HISTORY_COLUMNS, "train_error", "test_error"]
    curves = np.full(len(history), np.nan, dtype=[(name, "<f8") for name in names])
    for name in history.columns.intersection(HISTORY_COLUMNS):
        curves[name] = history[name]
    if hasattr(model, "staged_predict"):
        train, test = _at_most(sample.train, CURVE_ROWS), _at_most(sample.test, CURVE_ROWS)
        cut = len(train.y)
        errors, previous = [], None
        for predicted in model.staged_predict(pd.concat([train.X, test.X])):
            if predicted is not previous:
                latest = error(train.y, predicted[:cut]), error(test.y, predicted[cut:])
            errors.append(latest)
            previous = predicted
        curves["train_error"], curves["test_error"] = np.transpose(errors)
    # A generation that ends a layer is scored twice; keep its scores in the new layer.
    return curves[np.append(np.diff(curves["generation"]) != 0, True)]


def _at_most(rows: Subset, count: int) -> Subset:
    if len(rows.y) <= count:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows.y), count, replace=False)
    return Subset(rows.X.iloc[chosen], rows.y[chosen])
