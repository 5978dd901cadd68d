"""Formulas' values where a gap will not do: a class must be named, and a next model be fed."""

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
