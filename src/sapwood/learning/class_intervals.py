"""Intervals for the constants of a classifier's formulas, if their form is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sapwood.formula import Formula
from sapwood.learning.checks import check_number
from sapwood.learning.constants import identifiable_constants, linearise
from sapwood.learning.objective import Objective, Sample
from sapwood.learning.softmax import information, log_probabilities, scores_of
from sapwood.operators.losses import squared

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class ClassIntervals:
    """From the curvature of the likelihood.

    Resampling would not do: where classes are separable, every resample agrees, although the data
    says almost nothing about how steep the boundary is.
    """

    table: pd.DataFrame

    @classmethod
    def of(cls, formulas: Sequence[Formula], classes: np.ndarray, rows: Sample) -> "ClassIntervals":
        some = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:_MOST_ROWS])
        scores = scores_of(formulas, some.X)
        if not np.isfinite(scores).all():
            raise ValueError("The formulas are undefined on some of these rows.")
        plain, objective = some._replace(weights=np.ones(len(some.y))), Objective(squared, 0, 1)
        found: list[tuple[int, Any, np.ndarray]] = []
        for label, formula in enumerate(formulas, start=len(formulas) == 1):
            # One class is what the others are measured against, and one may have had no weight.
            if formula.nodes != (0.0,) and label in rows.y:
                free = identifiable_constants(formula.nodes, plain, objective)
                fit = linearise(formula.nodes, free, plain, objective)
                found += zip([label] * len(free), fit.values, fit.jacobian.T, strict=True)
        labels = np.array([label for label, _, _ in found], int)
        errors = np.empty(0)
        if found:
            slopes = np.array([slope for _, _, slope in found])
            lengths = np.abs(slopes).max(axis=1)
            weights = some.weights * rows.effective_rows * rows.cases / len(some.y)
            probabilities = np.exp(log_probabilities(scores))
            values, vectors = np.linalg.eigh(
                information(slopes / lengths[:, None], labels, probabilities, weights)
            )
            errors = np.sqrt(vectors**2 @ (1 / np.maximum(values, 1e-15 * values[-1]))) / lengths
        table = {"value": [value for _, value, _ in found], "standard_error": errors}
        return cls(pd.DataFrame({"class": classes[labels]} | table))

    def constants(self, level: float = 0.95) -> pd.DataFrame:
        """Each fitted constant in the order printed, with its standard error and its interval."""
        check_number("level", level, 0, 1, exclusive=True)
        reach = stats.norm.ppf((1 + level) / 2) * self.table["standard_error"]
        return self.table.assign(low=self.table["value"] - reach, high=self.table["value"] + reach)
