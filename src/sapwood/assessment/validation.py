"""`assess`: a score from searches that never see the rows that they are scored on."""

import copy
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sapwood.assessment.baselines import Predictions, predict, predict_by_baselines
from sapwood.assessment.holdout import as_labels
from sapwood.assessment.leaks import leak_warnings
from sapwood.assessment.outliers import find_outliers, has_inputs
from sapwood.assessment.plans import Plan, time_column
from sapwood.assessment.rows import Rows, check_lengths, experiments_of, without_identifiers
from sapwood.assessment.scores import Assessment, compare
from sapwood.assessment.settings import allow_for_replicates, replicates
from sapwood.formula import Formula
from sapwood.kernels.threads import Threads, count_threads
from sapwood.learners.base import predicts_classes

_SECONDS_FOR_FOLDS = 1.0


def assess(
    model: Any,
    X: pd.DataFrame,
    y: pd.Series,
    *,
    seed: int = 0,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    sigma: Any = None,
) -> Assessment:
    """Score a model's settings by searches that never see the rows that they are scored on.

    This is the score of `sapwood fit`. It comes from cross-validation, or from one held-out
    quarter if the table is large or the time short. The searches share the model's `effort` and
    `time_limit`, so together they take about as long as one fit.

    Parameters
    ----------
    model : estimator
        A regressor or a classifier. It need not be fitted, and is left as it is.
    X : DataFrame
    y : Series
    seed : int
        Picks the folds.
    groups : array of shape (n_rows,), optional
        A group's rows stay on one side of every split.
    time : array of shape (n_rows,), optional
        Dates or numbers. The latest quarter of the rows is scored. Without `groups` and `time`,
        a repeated identifier gives the one, and dates that the rows are sorted by give the other.
    sample_weight, exposure, sigma : array of shape (n_rows,), optional
        As for `fit`. They count in the scores and the baselines too.

    Returns
    -------
    Assessment

    Raises
    ------
    ValueError
        If a search fails, as when a fold leaves too few rows.
    """
    X, y, has_classes = pd.DataFrame(X), pd.Series(y), predicts_classes(model)
    by = experiments_of(model)
    X = X.astype({by: "category"}) if by else X  # and so no identifier
    X, identifier = without_identifiers(
        X, Formula.parse(str(getattr(model, "formula", 0))).variables
    )
    groups, time = (None if each is None else pd.Series(each) for each in (groups, time))
    given = {"sample_weight": sample_weight, "exposure": exposure, "sigma": sigma}
    given["groups"] = identifier if groups is None else groups
    rows = Rows.of(X, as_labels(y) if has_classes else y, **given)
    check_lengths(y, time)
    if groups is None and time is None and not by:
        groups, time = identifier, time_column(X)
    # Classic GP has no budget to share out among folds, and a given formula needs none.
    has_effort = hasattr(model, "effort") and (model.time_limit or math.inf) >= _SECONDS_FOR_FOLDS
    labels = rows.y if has_classes else X[by] if by else None
    varying = replace(rows, X=_within(X, by)) if by else rows
    settings = None if has_classes or by else replicates(X)
    can_share = has_effort or hasattr(model, "formula")
    plan = Plan.of(varying, groups, time, labels, seed, can_share, settings)
    classes = np.unique(rows.y) if has_classes else None

    def run(searcher: Any, train: np.ndarray, test: np.ndarray) -> tuple[Predictions, Any]:
        training, scored = rows.take(train), rows.take(test)
        fitted = _clone(searcher).fit(training.X, training.y, **training.keywords(searcher))
        if settings is not None:
            allow_for_replicates(fitted, settings[train])
        found = {"formula": predict(fitted, scored)}
        found |= predict_by_baselines(fitted, training, scored)
        if classes is not None:  # a class may be absent from the rows of one search
            found = {
                name: each @ (fitted.classes_[:, None] == classes) for name, each in found.items()
            }
        return found, fitted

    found, models = zip(*_run_folds(model, plan, run), strict=True)
    positions = np.concatenate([test for _, test in plan.folds])
    order = np.argsort(positions)
    pooled = {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}
    scored, blocks = rows.take(positions[order]), plan.blocks[positions[order]]
    is_outlier = find_outliers(models[0], scored, pooled["formula"])
    if is_outlier.any():  # a row that the other searches fit well shows this one's fault
        typical = np.median([predict(each, scored) for each in models], axis=0)
        is_outlier &= find_outliers(models[0], scored, typical)
    assessment = compare(models[0], scored, pooled, classes, blocks, is_outlier)
    used = min(([one.name for one in each.result_.model.inputs] for each in models), key=len)
    n_rows = int(has_inputs(models[0], rows).sum())
    leaks = leak_warnings(rows, assessment.predictions, used)
    method = " ".join(filter(None, [_method(model, n_rows, plan), assessment.method]))
    return assessment._replace(verdict=[*leaks, *assessment.verdict], method=method)


def _clone(model: Any) -> Any:
    """Unfitted, and with a random generator of its own."""
    settings = model.get_params(deep=False)
    return type(model)(**settings | {"random_state": copy.deepcopy(model.random_state)})


def _within(X: pd.DataFrame, by: str) -> pd.DataFrame:
    """Beside a column that is fixed in each experiment, its rows would all seem replicates."""
    counts = X.groupby(by).nunique().max()
    return X.drop(columns=counts.index[counts < 2])


def _run_folds(model: Any, plan: Plan, run: Callable) -> list[Any]:
    """Call `run` for each fold, with an estimator that has that fold's share of the budget."""
    count, settings, cancelled = len(plan.folds), model.get_params(), threading.Event()
    n_threads = count_threads(settings.get("n_jobs"))
    at_once = min(n_threads, count)
    own: dict[str, Any] = {"verbose": False, "n_jobs": math.ceil(n_threads / at_once)}
    own["callback"] = lambda _: cancelled.is_set()
    if settings.get("effort") or not settings.get("time_limit"):
        # A search on a small sample of a long table gets less, as it would on a table of that size.
        sampled = min(2 * len(plan.folds[0][0]) / len(plan.blocks), 1) if count == 1 else 1
        own["effort"] = (settings.get("effort") or 1) / max(count, 2) * math.sqrt(sampled)
    if settings.get("time_limit"):
        own["time_limit"] = model.time_limit / math.ceil(count / at_once)
    searcher = _clone(model).set_params(**{name: own[name] for name in own.keys() & settings})
    # Both settings hold for the whole process, so they are made outside the threads.
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with quiet, threadpool_limits(1), Threads(at_once) as threads:
        return list(threads.map(lambda fold: run(searcher, *fold), plan.folds, cancelled.set))


def _method(model: Any, n_rows: int, plan: Plan) -> str:
    one, many = ("fit", "fits") if hasattr(model, "formula") else ("search", "searches")
    kind = "shorter" if hasattr(model, "effort") else "separate"
    folded = f"{len(plan.folds)}-fold cross-validation, by {kind} {many}"
    return (
        f"The formula was fitted to all {n_rows:,} rows, and the score comes from "
        f"{folded if len(plan.folds) > 1 else f'a separate {one}'} that never saw {plan.unseen}."
    )
