"""The measures of one model's predictions."""

import math
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.losses import IDENTITY, Loss

MEASURES = {
    "d2": "deviance explained",
    "r2": "R²",
    "rmse": "typical error",
    "accuracy": "accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
}


class Score(NamedTuple):
    """`costs` are each row's weighted share of what the model is judged by."""

    measures: dict[str, float]
    costs: np.ndarray


def as_data(X: np.ndarray, y: np.ndarray, weights: np.ndarray, loss: Loss) -> Data:
    """With the weights where this loss looks for them."""
    data = Data.of(X, y, ())
    if loss.takes_weights:
        return data._replace(given_weights=weights)
    return data._replace(weights=weights / weights.mean())


@np.errstate(all="ignore")
def of_numbers(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, loss: Loss) -> Score:
    spread, shares = np.ptp(y), weights / weights.mean()
    unit = spread or 1.0
    squares = shares * np.square((predicted - y) / unit)
    variance = np.mean(shares * np.square(y / unit - np.mean(shares * y / unit)))
    costs = squares / (variance if spread else math.nan)
    measures = {"r2": 1 - costs.mean(), "rmse": unit * np.sqrt(squares.mean())}
    if spread and not loss.is_quadratic:
        loss = loss.scaled_to(rows := as_data(np.empty((len(y), 0)), y, weights, loss))
        costs = loss.costs(rows, predicted)
        measures["loss"] = loss.in_user_units(costs.mean())
        if loss.link is not IDENTITY or loss.name == "quantile":
            null = np.float64(loss.mean(rows, np.full(len(y), loss.best_constant(rows))))
            measures = {"d2": 1 - costs.mean() / null} | measures
    return Score(measures, costs)


def of_classes(
    is_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, by_log_loss: bool
) -> Score:
    """Both tables are by (row, class). Without `by_log_loss`, only the picked class counts."""
    shares = weights / weights.mean()
    is_right = is_true[np.arange(len(probabilities)), probabilities.argmax(axis=1)]
    measures: dict[str, Any] = {"accuracy": np.mean(shares * is_right)}
    if not by_log_loss:
        return Score(measures, shares * ~is_right)
    if is_true.shape[1] == 2:
        is_defined = is_true.any(axis=0).all() and np.isfinite(probabilities).all()
        measures["auc"] = _auc(is_true, probabilities[:, 1], shares) if is_defined else math.nan
    costs = -shares * np.log(np.maximum((probabilities * is_true).sum(axis=1), 1e-15))
    return Score(measures | {"log_loss": costs.mean()}, costs)


@np.errstate(invalid="ignore")
def _auc(is_true: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a row of the second class outranks one of the first. A tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    first, second = (np.bincount(ranks, weights * is_class) for is_class in is_true.T)
    return float(second @ (np.cumsum(first) - first / 2) / (first.sum() * second.sum()))


def model_names(measures: dict[str, float]) -> dict[str, str]:
    constant = "the best constant" if "loss" in measures else "guessing the mean"
    constant = "guessing the commonest class" if "accuracy" in measures else constant
    return {"formula": "this formula", "linear": "a linear model", "constant": constant}


def rounded(value: float, digits: int) -> str:
    """To so many significant digits. Rounding first gives 8930 for 8.93e+03."""
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 7)}g}"


def as_text(measure: str, value: float) -> str:
    if not math.isfinite(value):
        return "none"
    return rounded(value, 4) if measure in ("rmse", "loss") or abs(value) > 100 else f"{value:z.4f}"
