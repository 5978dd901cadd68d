"""A constant and a linear model, fitted on the rows and by the loss that a formula was."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sapwood.assessment.linear import logistic, probabilities, ridge
from sapwood.assessment.measures import as_data
from sapwood.assessment.outliers import find_outliers
from sapwood.assessment.rows import Rows
from sapwood.data import Data
from sapwood.learners.base import predicts_classes
from sapwood.losses import Loss

_MOST_STEPS = 30

# By model: a number for each row, or a probability for each row and class.
Predictions = dict[str, np.ndarray]


def predict(model: Any, rows: Rows) -> np.ndarray:
    is_soft = hasattr(model, "predict_proba")
    method = model.predict_proba if is_soft else model.predict
    predicted = np.concatenate([method(rows.take(batch).X) for batch in rows.batches(model)])
    is_hard = predicts_classes(model) and not is_soft
    return 1.0 * (predicted[:, None] == model.classes_) if is_hard else predicted


def predict_by_baselines(model: Any, training: Rows, scored: Rows) -> Predictions:
    """The linear model sees the variables as `model` encodes them, from its training rows alone."""
    # More rows than one batch would hardly move a linear model.
    rows = training.take(slice(None, None, len(training.batches(model))))
    if model.result_.noise:
        rows = rows.take(np.flatnonzero(~find_outliers(model, rows, predict(model, rows))))
    X, y, weights = model.encode(rows.X).to_numpy(), rows.target.to_numpy(), rows.weights
    # Squares of very large or very small numbers would leave float64's range. A column that never
    # varies, such as that of a label found only in held-out rows, is scaled to nothing.
    sizes = np.where(np.ptp(X, axis=0) > 0, np.abs(X).max(axis=0), np.inf)
    X = X / sizes
    centre, spread = X.mean(axis=0), np.where(np.isinf(sizes), 1, X.std(axis=0))
    X -= centre
    X /= spread
    batches = (
        (model.encode(scored.take(batch).X).to_numpy() / sizes - centre) / spread
        for batch in scored.batches(model)
    )
    if not predicts_classes(model):
        return _of_numbers(model.result_.loss, X, y.astype(float), weights, batches)
    schema = model.result_.model.schema
    codes = schema.class_numbers(y)
    shares = np.bincount(schema.class_numbers(training.y.to_numpy()), training.weights)
    constant = np.tile(shares / shares.sum(), (len(scored), 1))
    if not np.ptp(codes):
        return {"linear": constant, "constant": constant}
    present, codes = np.unique(codes, return_inverse=True)
    lines = logistic(X, codes, weights / weights.mean())
    linear = np.zeros_like(constant)
    linear[:, present] = np.concatenate([probabilities(lines, batch) for batch in batches])
    return {"linear": linear, "constant": constant}


def _of_numbers(
    loss: Loss, X: np.ndarray, y: np.ndarray, weights: np.ndarray, batches: Iterable[np.ndarray]
) -> Predictions:
    mean, spread = np.average(y, weights=weights), np.ptp(y) or 1.0
    line, alpha = ridge(X, (y - mean) / spread, weights / weights.mean(), np.logspace(-7, 4, 12))
    if not loss.is_quadratic and np.ptp(y):
        rows = as_data(X, y, weights, loss)
        return _by_loss(loss.scaled_to(rows), rows, alpha, batches)
    linear = mean + spread * np.concatenate([line[0] + batch @ line[1:] for batch in batches])
    return {"linear": linear, "constant": np.full(len(linear), mean)}


@np.errstate(all="ignore")
def _by_loss(loss: Loss, rows: Data, alpha: float, batches: Iterable[Any]) -> Predictions:
    """The best constant, and ridge regression by IRLS from there, with a line search."""

    def values(line: np.ndarray, X: np.ndarray) -> np.ndarray:
        return loss.centre + loss.spread * loss.link.prediction(line[0] + X @ line[1:])

    constant, target = loss.best_constant(rows), loss.standardise(rows.y)
    line = np.r_[loss.link.output(loss.standardise(np.array(constant))), np.zeros(rows.X.shape[1])]
    for _ in range(_MOST_STEPS):
        output = line[0] + rows.X @ line[1:]
        working = np.broadcast_arrays(*loss.linearise(target, output, rows.weights_for_loss))
        weights, residuals = np.nan_to_num(working, posinf=0, neginf=0)
        if not (weights := weights * rows.weights).any():
            break
        aim, _ = ridge(rows.X, output + residuals, weights / weights.mean(), np.array([alpha]))
        step = aim - line
        lines = [line + length * step for length in (0, 0.1, 0.5, 1, 2, 4)]
        losses = np.array([loss.mean(rows, values(one, rows.X)) for one in lines])
        line = lines[losses.argmin()]
        if losses.min() > (1 - 1e-4) * losses[0]:
            break
    linear = np.concatenate([values(line, batch) for batch in batches])
    return {"linear": linear, "constant": np.full(len(linear), constant)}
