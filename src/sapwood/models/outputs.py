"""From formulas' values to answers: a class must be named, and a next model be fed."""

from collections.abc import Sequence

import numpy as np

from sapwood.formula import Formula
from sapwood.models.inputs import Schema


def finite_values(formulas: Sequence[Formula], X: np.ndarray, schema: Schema) -> np.ndarray:
    """By (formula, row). A row where any is undefined is first moved into the training ranges."""
    values = np.array([formula(X) for formula in formulas])
    if (is_undefined := ~np.isfinite(values).all(axis=0)).any():
        ends = np.array([(one.low, one.high) for one in schema.inputs for _ in one.variables])
        nearest = X[is_undefined].clip(*ends.T)
        values[:, is_undefined] = [formula(nearest) for formula in formulas]
    return values


def class_scores(values: np.ndarray) -> np.ndarray:
    """By (class, row). A lone formula is the second class's score, against 0 for the first."""
    return np.vstack([np.zeros_like(values), values]) if len(values) == 1 else values


def chances(values: np.ndarray) -> np.ndarray:
    """By (class, row)."""
    scores = class_scores(values)
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)
