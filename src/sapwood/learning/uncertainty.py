"""Bootstrap intervals for a formula's constants and predictions, if its form is right."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sapwood.formula import Formula
from sapwood.formula.evaluation import apply, select
from sapwood.formula.ones import unweighted_terms, with_ones
from sapwood.learning.checks import check_number
from sapwood.learning.constants import Fit, fit_constants, identifiable_constants
from sapwood.learning.objective import Objective, Sample
from sapwood.learning.wild_rows import gaps
from sapwood.operators.losses import ScaledLoss, relative, squared

_MOST_ROWS_TO_REFIT = 2000  # with more, errors fall as the root of the number of rows
_BLOCK_CELLS = 50_000


@dataclass(frozen=True)
class Intervals:
    """A formula's constants, refitted on each of many replicates of the data.

    The intervals cover the noise in the data. They assume that the formula has the right form, and
    make no allowance for its having been picked among many.
    """

    formula: Formula  # with any uncertain weights of 1 written out
    positions: list[int]
    replicates: np.ndarray  # (replicate, constant)
    noise: np.ndarray  # one new error for each replicate
    freedom: int
    noise_is_relative: bool

    def _quantiles(self, level: float) -> tuple[float, float]:
        """Widened as Student's t widens a normal interval: the noise level is only estimated."""
        check_number("level", level, 0, 1, exclusive=True)
        tail = float(stats.norm.cdf(stats.t.ppf((1 - level) / 2, self.freedom)))
        return tail, 1 - tail

    def constants(self, level: float = 0.95) -> pd.DataFrame:
        """Each fitted constant in the order printed, with its standard error and its interval."""
        low, high = np.quantile(self.replicates, self._quantiles(level), axis=0, method="weibull")
        values = [self.formula.nodes[position] for position in self.positions]
        errors = self.replicates.std(axis=0, ddof=1)
        return pd.DataFrame({"value": values, "standard_error": errors, "low": low, "high": high})

    def predict(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """`low` and `high` bound a new observation; `mean_low` and `mean_high`, the true curve."""
        quantiles, formula = self._quantiles(level), self.formula
        variables, n_rows = select(X, formula.variables, formula.columns)
        # Each constant becomes a row of replicates, and each variable a column.
        nodes: list[Any] = list(formula.nodes)
        for position, values in zip(self.positions, self.replicates.T.copy(), strict=True):
            nodes[position] = values
        ends, block_rows = np.empty((4, n_rows)), 1 + _BLOCK_CELLS // len(self.noise)
        with np.errstate(all="ignore"):
            for start in range(0, n_rows, block_rows):
                rows = slice(start, min(start + block_rows, n_rows))
                curves = np.empty((rows.stop - start, len(self.noise)))
                curves[:] = apply(nodes, {name: x[rows, None] for name, x in variables.items()})
                noise = self.noise * (np.abs(curves) if self.noise_is_relative else 1)
                ends[:2, rows] = _quantiles_of_rows(curves + noise, quantiles)
                ends[2:, rows] = _quantiles_of_rows(curves, quantiles)
        prediction = formula(X)
        columns = dict(zip(("low", "high", "mean_low", "mean_high"), ends, strict=True))
        return pd.DataFrame(
            {"prediction": prediction} | columns, X.index if hasattr(X, "iloc") else None
        )


def _quantiles_of_rows(values: np.ndarray, quantiles: tuple[float, float]) -> np.ndarray:
    """As `np.quantile` by Weibull's method, which takes ten times as long as a sort."""
    ordered, count = np.sort(values), values.shape[1]
    shares, below = np.modf(np.clip(np.array(quantiles) * (count + 1) - 1, 0, count - 1))
    low, high = (ordered[:, np.minimum(below.astype(int) + step, count - 1)] for step in (0, 1))
    return np.where(np.isnan(ordered[:, -1:]), np.nan, low + shares * (high - low)).T


def bootstrap(
    formula: Formula,
    sample: Sample,
    objective: Objective,
    n_replicates: int,
    rng: np.random.Generator,
    fitted: Collection[float] = (),
) -> Intervals:
    """The wild bootstrap: each row's own error, times a random factor, goes on the fitted curve.

    So noise that varies from row to row is allowed for, and no replicate loses a row that it needs.
    `fitted` holds values that were measured, even if they look exact.
    """
    used = [sample.names.index(name) for name in formula.variables]
    sample = sample._replace(X=np.asfortranarray(sample.X[:, used]), names=formula.variables)
    order = rng.permutation(len(sample.y))
    formula, free = _with_uncertain_ones(
        formula, sample.take(order[:_MOST_ROWS_TO_REFIT]), objective, fitted
    )
    n_rows, freedom = len(sample.y), len(sample.y) - len(free)
    if freedom < 2:
        raise ValueError(f"Intervals for {len(free)} constants need at least {len(free) + 2} rows.")
    fit = fit_constants(formula.nodes, free, sample, objective)
    if not np.isfinite(fit.loss):
        raise ValueError("The formula is undefined on some of these rows.")
    curve = Formula(tuple(fit.nodes), sample.names)(sample.X)
    # A fit shrinks the errors, most where a row has much sway over it.
    leverages = fit.leverages() if free and objective.loss is squared else len(free) / n_rows
    stretch = 1 / np.sqrt(1 - np.minimum(leverages, 0.99))
    errors = (sample.y - curve) * stretch

    if not free:
        replicates = np.empty((n_replicates, 0))
    elif n_rows > _MOST_ROWS_TO_REFIT and objective.loss is squared:
        influence = fit.inverse_curvature() @ fit.jacobian.T * fit.errors * stretch
        # A sum of normal factors is normal, so a draw for each constant does for all the rows.
        root = np.linalg.qr(influence.T, mode="r")
        replicates = fit.values + rng.standard_normal((n_replicates, len(free))) @ root
    else:
        rows = np.sort(order[:_MOST_ROWS_TO_REFIT])
        shifts = _refits(fit, sample.take(rows), errors[rows], objective, n_replicates, rng)
        replicates = fit.values + shifts * np.sqrt(len(rows) / n_rows)

    is_relative = objective.loss is relative
    noise = _new_errors(errors / np.abs(curve) if is_relative else errors, n_replicates, rng)
    return Intervals(formula, free, replicates, noise, freedom, is_relative)


def _refits(
    fit: Fit,
    rows: Sample,
    errors: np.ndarray,
    objective: Objective,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """How far the constants move in each replicate of these rows."""
    is_own = isinstance(objective.loss, ScaledLoss)
    if is_own:
        fit = fit_constants(fit.nodes, fit.free, rows, objective)
    curve = Formula(tuple(fit.nodes), rows.names)(rows.X)
    values, n_steps = [], 15 if objective.loss is squared else 6
    for _ in range(count):
        if is_own:  # it may be lopsided, as a quantile's is, so no error may change its sign
            replicate = rows._replace(weights=rows.weights * rng.exponential(size=len(curve)))
        else:
            factors = rng.standard_normal(len(curve))
            factors = factors if objective.loss is squared else np.sign(factors)
            replicate = rows._replace(y=curve + errors * factors)
        values.append(fit_constants(fit.nodes, fit.free, replicate, objective, n_steps).values)
    return np.array(values) - fit.values


def _with_uncertain_ones(
    formula: Formula, sample: Sample, objective: Objective, fitted: Collection[float]
) -> tuple[Formula, list[int]]:
    """A weight that was snapped to 1 is no more certain than any other, so it is written out."""
    spans = unweighted_terms(formula.nodes)[::-1]
    nodes, ones = with_ones(formula.nodes, spans)
    free = identifiable_constants(nodes, sample, objective, ones, fitted)
    spans = [span for span, one in zip(spans, ones, strict=True) if one in free]
    nodes, ones = with_ones(formula.nodes, spans)
    free = identifiable_constants(nodes, sample, objective, ones, fitted)
    return Formula(tuple(nodes), formula.columns), free


def _new_errors(errors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly spread over the observed errors, and blurred so as to reach past the largest."""
    blur = min(0.9, 2 / np.sqrt(len(errors)))
    evenly = rng.permutation(
        np.quantile(errors, (np.arange(count) + 0.5) / count, method="inverted_cdf")
    )
    distances, edges = gaps(errors)
    spread = errors[distances < edges.min(initial=np.inf)].std()  # a wild one would widen them all
    return np.sqrt(1 - blur**2) * evenly + blur * spread * rng.standard_normal(count)
