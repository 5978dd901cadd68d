"""A model's score beside those of two simple ones, and what to make of it."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sapwood.assessment.holdout import Split
from sapwood.estimators.labels import number_labels
from sapwood.models import outputs

MEASURES = {"r2": "R²", "rmse": "typical error", "accuracy": "accuracy", "log_loss": "log loss"}
_MOST_CELLS = 5_000_000  # more rows would hardly move a linear model
_LEAST_GAIN = 0.01
_CLEAR = 2  # standard errors
_EXACT = 1e-12


class _Score(NamedTuple):
    measures: dict[str, float]
    costs: np.ndarray  # of each row: its squared error over the variance, or 1 for a wrong class
    surprises: np.ndarray | None = None  # of each row: its log loss


class Assessment(NamedTuple):
    """`scores` holds the measures of the "formula", the "linear" model and the "constant" one."""

    scores: dict[str, dict[str, float]]
    n_rows: int
    is_held_out: bool
    verdict: list[str]
    method: str = ""
    predictions: pd.DataFrame | None = None

    @property
    def measure(self) -> str:
        return next(iter(self.scores["formula"]))

    @property
    def score(self) -> float:
        return self.scores["formula"][self.measure]

    @property
    def rows(self) -> str:
        count = f"{self.n_rows:,}"
        return f"{count} held-out rows" if self.is_held_out else f"the {count} training rows"

    @property
    def headline(self) -> str:
        name = MEASURES[self.measure].capitalize()
        return f"{name} on {self.rows}: {_text(self.measure, self.score)}"

    def table(self) -> list[list[str]]:
        """The header, and a row for each model."""
        names, measures = _names(self.measure == "accuracy"), list(self.scores["formula"])
        return [["", *(MEASURES[measure] for measure in measures)]] + [
            [names[model], *(_text(measure, values[measure]) for measure in measures)]
            for model, values in self.scores.items()
        ]


class Baselines:
    """A constant and a linear model, fitted on the rows that `model` was."""

    @threadpool_limits.wrap(limits=1)  # on a busy machine, threads mostly wait for each other
    def __init__(self, model: Any, split: Split) -> None:
        self._X, self._is_held_out = split.scored[0], split.is_held_out
        self._y, y = np.ravel(split.scored[1]), np.ravel(split.y)
        scored = model._check_new_rows(self._X)  # unlike `encode`, it makes no copy
        step = math.ceil(len(y) * scored.shape[1] / _MOST_CELLS)
        X = model._check_new_rows(split.X[::step])
        self._classes = model.classes_ if is_classifier(model) else None
        if self._classes is None:
            self._y, y = self._y.astype(float), y.astype(float)
            mean, spread = y.mean(), np.ptp(y) or 1.0
            mode = "svd" if len(X) > 4 * X.shape[1] else "auto"  # the quicker way to one result
            ridge = RidgeCV(np.logspace(-7, 4, 12), gcv_mode=mode)
            (values,) = _linear_values(ridge, X, (y[::step] - mean) / spread, scored)
            linear = self._of_numbers(mean + spread * values)
            constant = self._of_numbers(np.full(len(scored), mean))
        else:
            codes = number_labels(y, self._classes)
            shares = np.bincount(codes, minlength=len(self._classes)) / len(y)
            logistic, found = LogisticRegression(max_iter=300), np.zeros((len(scored), len(shares)))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                values = _linear_values(logistic, X, codes[::step], scored)
            found[:, logistic.classes_] = outputs.chances(values).T
            linear = self._of_chances(found)
            constant = self._of_chances(np.tile(shares, (len(scored), 1)))
        self._rivals = {"linear": linear, "constant": constant}

    def assess(self, model: Any) -> Assessment:
        if self._classes is None:
            own = self._of_numbers(model.predict(self._X))
        elif hasattr(model, "predict_proba"):
            own = self._of_chances(model.predict_proba(self._X))
        else:
            is_wrong = model.predict(self._X) != self._y
            own = _Score({"accuracy": 1 - is_wrong.mean()}, is_wrong.astype(float))
        verdict = self._verdict(own)
        if not self._is_held_out:
            verdict.append(
                "No rows were held out, so this is only how well it fits the rows that it was "
                "made from. Expect less on new data."
            )
        scores = {name: score.measures for name, score in ({"formula": own} | self._rivals).items()}
        if not self._is_held_out:
            method = "The score is on the rows that the formula was fitted to."
            return Assessment(scores, len(self._y), False, verdict, method)
        predictions = pd.DataFrame({"observed": self._y, "predicted": model.predict(self._X)})
        if hasattr(model, "predict_proba"):
            predictions[[f"probability_{c}" for c in model.classes_]] = model.predict_proba(self._X)
        method = "The score is on rows that the search never saw."
        return Assessment(scores, len(self._y), True, verdict, method, predictions)

    def _of_numbers(self, predicted: np.ndarray) -> _Score:
        spread = np.ptp(self._y)
        unit = spread or 1.0
        with np.errstate(all="ignore"):
            squares = np.square((predicted - self._y) / unit)
            costs = squares / (np.var(self._y / unit) if spread else math.nan)
            return _Score({"r2": 1 - costs.mean(), "rmse": unit * np.sqrt(squares.mean())}, costs)

    def _of_chances(self, chances: np.ndarray) -> _Score:
        is_true = self._y[:, None] == self._classes
        is_right = is_true[np.arange(len(chances)), chances.argmax(axis=1)]
        surprises = -np.log(np.maximum((chances * is_true).sum(axis=1), 1e-15))
        measures = {"accuracy": is_right.mean(), "log_loss": surprises.mean()}
        return _Score(measures, 1.0 - is_right, surprises)

    def _verdict(self, own: _Score) -> list[str]:
        if self._classes is None and not np.ptp(self._y):
            return ["There is no R², since the target is the same on all of these rows."]
        if n_undefined := np.sum(~np.isfinite(own.costs)):
            return [f"There is no score: the formula is undefined on {n_undefined} of these rows."]
        for key in ("constant", "linear"):
            rival, name = self._rivals[key], _names(self._classes is not None)[key]
            if not (gain := _gain(own.costs, rival.costs)):
                if own.surprises is not None and _gain(own.surprises, rival.surprises) > _CLEAR:
                    name += " at picking the class, though its probabilities are better"
                return [f"The formula is no better than {name}."]
            if gain < _CLEAR:
                return [f"The formula is not clearly better than {name}: the gap may be chance."]
        return []


def _linear_values(linear: Any, X: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Fit on standardised columns, and give the values by (output, row of `scored`)."""
    # Squares of very large or very small numbers would leave float64's range.
    sizes = np.maximum(np.abs(X).max(axis=0), 1e-300)
    scaler = StandardScaler(copy=False)
    linear.fit(scaler.fit_transform(X / sizes), y)
    # Scaling the weights spares copies of the whole table.
    weights = np.atleast_2d(linear.coef_) / scaler.scale_
    return (weights / sizes) @ scored.T + (linear.intercept_ - weights @ scaler.mean_)[:, None]


def _gain(costs: np.ndarray, rival: Any) -> float:
    """The fall in cost, in standard errors. It is 0 if too small to matter."""
    gains = rival - costs
    if gains.mean() <= _LEAST_GAIN * rival.mean() + _EXACT:
        return 0.0
    return gains.mean() * math.sqrt(len(gains)) / max(gains.std(), _EXACT)


def _names(has_classes: bool) -> dict[str, str]:
    constant = "guessing the commonest class" if has_classes else "guessing the mean"
    return {"formula": "this formula", "linear": "a linear model", "constant": constant}


def _text(measure: str, value: float) -> str:
    if not math.isfinite(value):
        return "none"
    return f"{value:.4g}" if measure == "rmse" or abs(value) > 100 else f"{value:z.4f}"
