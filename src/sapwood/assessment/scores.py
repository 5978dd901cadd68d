"""A model's score beside those of two simple ones, and what to make of it."""

import math
import threading
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import permutation_test
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from sapwood.assessment.holdout import Split, as_labels, folds, replicates, split_at
from sapwood.data import Data
from sapwood.estimators import SymbolicRegressor
from sapwood.kernels.threads import Threads, count_threads
from sapwood.losses import Loss

MEASURES = {"r2": "R²", "rmse": "typical error", "accuracy": "accuracy", "log_loss": "log loss"}
_MOST_CELLS = 5_000_000  # more rows would hardly move a linear model
_MANY_GROUPS = 2000  # a quarter of these gives a steady score
_FEW_GROUPS = 40  # a quarter of fewer tells next to nothing
_SECONDS_FOR_FOLDS = 1.0
_FEWEST_REPLICATES = 1.5  # rows for each setting, on average
_NODE_COST = 1.5  # in log-likelihood: about what a search gains by chance with one more
_LEAST_GAIN = 0.01
_SIGNIFICANCE = 0.05
_MOST_PAIRS = 128
_EXACT = 1e-12
_MOST_STEPS = 30

# By model: a number for each row, or a probability for each row and class.
_Predictions = dict[str, np.ndarray]


class _Score(NamedTuple):
    measures: dict[str, float]
    costs: (
        np.ndarray
    )  # of each row: its loss in units of about a constant's, or 1 for a wrong class
    log_losses: np.ndarray | None = None  # of each row


class Assessment(NamedTuple):
    """A formula's score beside those of a linear and a constant model.

    Parameters
    ----------
    scores : dict
        The measures of the "formula", the "linear" model and the "constant" one.
    n_rows : int
        The number of rows that were scored.
    is_held_out : bool
        False if those are training rows.
    verdict : list of str
        Any reasons to doubt the formula.
    method : str
        A sentence that says where the score comes from.
    predictions : DataFrame or None
        For each held-out row, `observed`, `predicted` and any probability of each class.
    loss_label : str
        What the measure "loss" is, if a regression was fitted by another than the squared loss.
    """

    scores: dict[str, dict[str, float]]
    n_rows: int
    is_held_out: bool
    verdict: list[str]
    method: str = ""
    predictions: pd.DataFrame | None = None
    loss_label: str = ""

    @property
    def measure(self) -> str:
        """Either "r2" or "accuracy"."""
        return next(iter(self.scores["formula"]))

    @property
    def score(self) -> float:
        """The formula's R² or accuracy."""
        return self.scores["formula"][self.measure]

    @property
    def rows(self) -> str:
        """The scored rows, in words."""
        count = f"{self.n_rows:,}"
        return f"{count} held-out rows" if self.is_held_out else f"the {count} training rows"

    @property
    def headline(self) -> str:
        """The score, in one line."""
        name = MEASURES[self.measure].capitalize()
        return f"{name} on {self.rows}: {_text(self.measure, self.score)}"

    def table(self) -> list[list[str]]:
        """Lay the scores out for printing.

        Returns
        -------
        list of list of str
            The header, and a row for each model.
        """
        names, measures = _names(self.scores["formula"]), list(self.scores["formula"])
        return [["", *(MEASURES.get(measure, self.loss_label) for measure in measures)]] + [
            [names[model], *(_text(measure, values[measure]) for measure in measures)]
            for model, values in self.scores.items()
        ]


def assess(model: Any, X: pd.DataFrame, y: pd.Series, *, seed: int = 0) -> Assessment:
    """Score a model's settings by searches that never see the rows that they are scored on.

    This is the score of `sapwood fit`. It comes from cross-validation, or from one held-out
    quarter if the table is large or the time short. The searches share the model's `effort` and
    `time_limit`, so together they take about as long as one fit.

    Parameters
    ----------
    model : estimator
        Either regressor or either classifier. It need not be fitted, and is left as it is.
    X : DataFrame
    y : Series
    seed : int
        Picks the folds.

    Returns
    -------
    Assessment

    Raises
    ------
    ValueError
        If a search fails, as when a fold leaves too few rows.
    """
    X, y, has_classes = pd.DataFrame(X), pd.Series(y), is_classifier(model)
    y = as_labels(y) if has_classes else y
    classes = np.unique(y) if has_classes else None
    groups = replicates(X, y if has_classes else None)
    has_effort, n_groups = hasattr(model, "effort"), int(groups.max()) + 1
    # Classic GP has no budget to share out among folds.
    can_share = has_effort and (model.time_limit or math.inf) >= _SECONDS_FOR_FOLDS
    only_one = n_groups >= (_MANY_GROUPS if can_share else _FEW_GROUPS)
    parts = folds(X, y, groups, has_classes, seed, only_one)
    if not parts or min(np.sum(~part) for part in parts) < 2:
        raise ValueError("The table has too few rows to hold any out.")

    n_threads, cancelled = count_threads(model.n_jobs), threading.Event()
    at_once = min(n_threads, len(parts))
    searcher = clone(model).set_params(
        verbose=False, n_jobs=math.ceil(n_threads / at_once), callback=lambda _: cancelled.is_set()
    )
    if has_effort and (model.effort or not model.time_limit):
        searcher.set_params(effort=(model.effort or 1) / max(len(parts), 2))
    if has_effort and model.time_limit:
        searcher.set_params(time_limit=model.time_limit / math.ceil(len(parts) / at_once))

    def predict(part: np.ndarray) -> tuple[_Predictions, Any]:
        split = split_at(X, y, np.flatnonzero(~part), np.flatnonzero(part))
        fitted = clone(searcher).fit(split.X, split.y)
        allow_for_replicates(fitted, groups[~part])
        return {"formula": _predict(fitted, split.X_test)} | _rivals(fitted, split), fitted

    # Both settings hold for the whole process, so they are made outside the threads.
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with quiet, threadpool_limits(1), Threads(at_once) as threads:
        found, models = zip(*threads.map(predict, parts, cancelled.set), strict=True)
    rows = np.concatenate([np.flatnonzero(part) for part in parts])
    order = np.argsort(rows)
    pooled = {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}
    method = _method(len(y), len(parts), has_effort, n_groups < len(y))
    return _assessment(models[0], y.iloc[rows[order]], pooled, classes, groups[rows[order]], method)


def allow_for_replicates(model: Any, groups: np.ndarray) -> None:
    """Choose again from a regressor's front if its formula has more nodes than there are settings.

    The search takes each row for new evidence, so it follows any scatter that replicates share.
    The new choice is by penalised likelihood, with each setting as one observation. A template
    and a fit with `start` are left alone.

    Parameters
    ----------
    model : estimator
        A fitted one. If its choice changes, its `notes_` say so.
    groups : ndarray
        The `replicates` of its training rows.
    """
    if not isinstance(model, SymbolicRegressor) or not isinstance(model.loss, str) or model.start:
        return
    count, front = len(np.unique(groups)), model.front_[: model.choice_ + 1]
    is_template = (model.templates_["formula"] == model.formula_).any()
    if model.formula_.size <= count or len(groups) < _FEWEST_REPLICATES * count or is_template:
        return
    # Nodes beyond one for each setting count twice, since they could fit any scatter.
    nodes = np.maximum(front["size"], 2 * front["size"] - count)
    with np.errstate(divide="ignore"):
        misfit = count * np.log(model.result_.loss.as_error(front["train_loss"]))
    best = int(np.argmin(misfit + _NODE_COST * nodes))
    if best != model.choice_:
        note = (
            f"The {len(groups):,} rows are replicates of {count} settings, which are too few to "
            "support the front's larger formulas, whatever their expected error."
        )
        model.result_ = replace(model.result_, notes=[*model.result_.notes, note])
        model.choose(best)


def _method(n_rows: int, n_folds: int, is_shorter: bool, has_replicates: bool) -> str:
    kind = "shorter" if is_shorter else "separate"
    folded = f"{n_folds}-fold cross-validation, by {kind} searches"
    return (
        f"The formula was fitted to all {n_rows:,} rows, and the score comes from "
        f"{folded if n_folds > 1 else 'a separate search'} that never saw the scored rows"
        f"{' or their replicates' * has_replicates}."
    )


class Baselines:
    """A constant and a linear model, fitted on the rows that `model` was.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier.
    split : Split
        Its training rows, and any rows that it never saw.
    """

    def __init__(self, model: Any, split: Split) -> None:
        # On a busy machine, threads mostly wait for each other.
        with warnings.catch_warnings(action="ignore", category=UserWarning), threadpool_limits(1):
            self._split, self._rivals = split, _rivals(model, split)

    def assess(self, model: Any) -> Assessment:
        """Score a model on the held-out rows, or on the training rows if there are none.

        Parameters
        ----------
        model : estimator
            The model that the baselines were made for, or another member of its front.

        Returns
        -------
        Assessment
        """
        X, y = self._split.scored
        y = pd.Series(np.ravel(y), y.index if isinstance(y, pd.Series) else None)
        found = {"formula": _predict(model, X)} | self._rivals
        method = "The score is on rows that the search never saw."
        classes = getattr(model, "classes_", None)
        assessment = _assessment(model, y, found, classes, np.arange(len(y)), method)
        if self._split.is_held_out:
            return assessment
        warning = (
            "No rows were held out, so this is only how well it fits the rows that it was made "
            "from. Expect less on new data."
        )
        return assessment._replace(
            is_held_out=False,
            verdict=[*assessment.verdict, warning],
            method=f"The formula was fitted to all {len(y):,} rows.",
            predictions=None,
        )


def _predict(model: Any, X: Any) -> np.ndarray:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    predicted = model.predict(X)
    return 1.0 * (predicted[:, None] == model.classes_) if is_classifier(model) else predicted


def _rivals(model: Any, split: Split) -> _Predictions:
    """Fit the linear and the constant model to the training rows, and predict the scored ones."""
    y, scored = np.ravel(split.y), split.scored[0]
    width = model.encode(split.X[:1]).shape[1]
    step = math.ceil(len(y) * width / _MOST_CELLS)
    X = model.encode(split.X[::step]).to_numpy()
    # Squares of very large or very small numbers would leave float64's range. A column that never
    # varies, such as that of a label found only in held-out rows, is scaled to nothing.
    sizes = np.where(np.ptp(X, axis=0) > 0, np.abs(X).max(axis=0), np.inf)
    scaler = StandardScaler(copy=False)
    X = scaler.fit_transform(X / sizes)
    batches = (
        (model.encode(scored[rows]).to_numpy() / sizes - scaler.mean_) / scaler.scale_
        for rows in gen_batches(len(scored), math.ceil(_MOST_CELLS / width))
    )
    if is_classifier(model):
        codes = model.result_.model.schema.class_numbers(y)
        shares = np.bincount(codes, minlength=len(model.classes_)) / len(y)
        constant = np.tile(shares, (len(scored), 1))
        if not np.ptp(codes[::step]):
            return {"linear": constant, "constant": constant}
        logistic = LogisticRegression(max_iter=300).fit(X, codes[::step])
        linear = np.zeros_like(constant)
        linear[:, logistic.classes_] = np.concatenate(list(map(logistic.predict_proba, batches)))
        return {"linear": linear, "constant": constant}
    y = y.astype(float)
    mean, spread = y.mean(), np.ptp(y) or 1.0
    mode = "svd" if len(X) > 4 * width else "auto"  # the quicker way to one result
    ridge = RidgeCV(np.logspace(-7, 4, 12), gcv_mode=mode).fit(X, (y[::step] - mean) / spread)
    if not model.result_.loss.is_quadratic and np.ptp(y[::step]):
        rows = Data.of(X, y[::step], ())
        return _rivals_by_loss(model.result_.loss.scaled_to(rows), rows, ridge.alpha_, batches)
    linear = mean + spread * np.concatenate(list(map(ridge.predict, batches)))
    return {"linear": linear, "constant": np.full(len(scored), mean)}


@np.errstate(all="ignore")
def _rivals_by_loss(loss: Loss, rows: Data, alpha: float, batches: Iterable[Any]) -> _Predictions:
    """The best constant, and ridge regression by IRLS from there, with a line search."""

    def predict(line: np.ndarray, X: np.ndarray) -> np.ndarray:
        return loss.centre + loss.spread * loss.link.prediction(line[0] + X @ line[1:])

    constant, target = loss.best_constant(rows), loss.standardise(rows.y)
    line = np.r_[loss.link.output(loss.standardise(np.array(constant))), np.zeros(rows.X.shape[1])]
    for _ in range(_MOST_STEPS):
        output = line[0] + rows.X @ line[1:]
        weights, residuals = np.nan_to_num(loss.linearise(target, output, 1.0), posinf=0, neginf=0)
        if not weights.any():
            break
        ridge = Ridge(alpha).fit(rows.X, output + residuals, weights / weights.mean())
        step = np.r_[ridge.intercept_, ridge.coef_] - line
        lines = [line + length * step for length in (0, 0.1, 0.5, 1, 2, 4)]
        losses = np.array([loss.mean(rows, predict(one, rows.X)) for one in lines])
        line = lines[losses.argmin()]
        if losses.min() > (1 - 1e-4) * losses[0]:
            break
    linear = np.concatenate([predict(line, batch) for batch in batches])
    return {"linear": linear, "constant": np.full(len(linear), constant)}


def _assessment(
    model: Any, y: pd.Series, found: _Predictions, classes: Any, groups: np.ndarray, method: str
) -> Assessment:
    own, table, loss = found["formula"], y.to_frame("observed"), model.result_.loss
    if classes is None:
        scores = {name: _of_numbers(y.to_numpy(float), each, loss) for name, each in found.items()}
        table["predicted"] = own
    else:
        is_true = y.to_numpy()[:, None] == classes
        scores = {name: _of_probabilities(is_true, each) for name, each in found.items()}
        table["predicted"] = classes[own.argmax(axis=1)]
        if hasattr(model, "predict_proba"):
            names = [f"probability_{label}" for label in classes]
            table = pd.concat([table, pd.DataFrame(own, y.index, names)], axis=1)
        else:
            accuracy = {"accuracy": scores["formula"].measures["accuracy"]}
            scores["formula"] = _Score(accuracy, scores["formula"].costs)
    if classes is None and y.min() == y.max():
        verdict = ["There is no R², since the target is the same on all of these rows."]
    else:
        verdict = _verdict(scores, groups, _names(scores["formula"].measures))
    measures = {name: score.measures for name, score in scores.items()}
    return Assessment(measures, len(y), True, verdict, method, table, loss.label)


def _of_numbers(y: np.ndarray, predicted: np.ndarray, loss: Loss) -> _Score:
    spread = np.ptp(y)
    unit = spread or 1.0
    with np.errstate(all="ignore"):
        squares = np.square((predicted - y) / unit)
        costs = squares / (np.var(y / unit) if spread else math.nan)
        measures = {"r2": 1 - costs.mean(), "rmse": unit * np.sqrt(squares.mean())}
        if spread and not loss.is_quadratic:
            loss = loss.scaled_to(rows := Data.of(np.empty((len(y), 0)), y, ()))
            costs = loss.costs(rows, predicted)
            measures["loss"] = loss.in_user_units(costs.mean())
    return _Score(measures, costs)


def _of_probabilities(is_true: np.ndarray, probabilities: np.ndarray) -> _Score:
    is_right = is_true[np.arange(len(probabilities)), probabilities.argmax(axis=1)]
    log_losses = -np.log(np.maximum((probabilities * is_true).sum(axis=1), 1e-15))
    measures = {"accuracy": is_right.mean(), "log_loss": log_losses.mean()}
    return _Score(measures, 1.0 - is_right, log_losses)


def _verdict(scores: dict[str, _Score], groups: np.ndarray, names: dict[str, str]) -> list[str]:
    own = scores["formula"]
    if n_undefined := np.sum(~np.isfinite(own.costs)):
        what = "loss" if math.isfinite(own.measures.get("r2", math.nan)) else "prediction"
        return [f"There is no score: the {what} is undefined on {n_undefined} of the rows."]
    for key in ("constant", "linear"):
        rival, name = scores[key], names[key]
        if not _is_lower(own.costs, rival.costs):
            if own.log_losses is not None and _is_clear(own.log_losses, rival.log_losses, groups):
                name += " at picking the class, though its probabilities are better"
            return [f"The formula is no better than {name}."]
        if not _is_clear(own.costs, rival.costs, groups):
            return [f"The formula is not clearly better than {name}: the difference may be chance."]
    return []


def _is_lower(costs: np.ndarray, rival: Any) -> bool:
    return costs.mean() < (1 - _LEAST_GAIN) * rival.mean() - _EXACT


def _is_clear(costs: np.ndarray, rival: Any, groups: np.ndarray) -> bool:
    """A paired permutation test, which swaps the two models' costs on whole groups of rows.

    Unlike a t-test, it does not count a gain against the formula for being large on a few rows.
    """
    if not _is_lower(costs, rival):
        return False
    if np.isinf(rival).any():  # its prediction is outside the loss's domain
        return True
    gains = np.bincount(groups, rival - costs)
    gains = gains[gains != 0]
    # Sums of independent groups are still independent, and they keep a long table's test quick.
    gains = np.bincount(np.arange(len(gains)) % _MOST_PAIRS, gains, minlength=2)
    options = {"permutation_type": "samples", "alternative": "greater", "batch": 100, "rng": 0}
    test = permutation_test((gains,), np.sum, n_resamples=1999, **options)
    return test.pvalue <= _SIGNIFICANCE


def _names(measures: dict[str, float]) -> dict[str, str]:
    constant = "the best constant" if "loss" in measures else "guessing the mean"
    constant = "guessing the commonest class" if "accuracy" in measures else constant
    return {"formula": "this formula", "linear": "a linear model", "constant": constant}


def _text(measure: str, value: float) -> str:
    if not math.isfinite(value):
        return "none"
    return f"{value:.4g}" if measure in ("rmse", "loss") or abs(value) > 100 else f"{value:z.4f}"
