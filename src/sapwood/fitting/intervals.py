"""Intervals for a model's constants and predictions, if its form is right."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sapwood._util.checks import check_number
from sapwood.data import Data
from sapwood.data.outliers import jumps
from sapwood.fitting.constants import Fit, fit_constants, identifiable_constants, linearise
from sapwood.fitting.correlation import Correlation
from sapwood.fitting.softmax import information, scores_of
from sapwood.formula import Formula
from sapwood.formula.evaluation import apply, select
from sapwood.formula.ones import unweighted_terms, with_ones
from sapwood.losses import LOG, Loss
from sapwood.losses.noise import Noise
from sapwood.losses.regression import Squared
from sapwood.model.model import Model, log_probabilities

MOST_ROWS_TO_REFIT = 2000  # with more, errors fall as the root of the number of rows
_MOST_ROWS = 100_000
_MOST_ROWS_OF_CLASSES = 20_000
_BLOCK_CELLS = 50_000
_SIDES = np.array([[-1], [1], [-1], [1]])


@dataclass(frozen=True)
class Intervals:
    """The uncertainty of a model's constants that comes from the noise in the data.

    It assumes that the form is right, and makes no allowance for its having been picked among many.

    Attributes
    ----------
    formulas : sequence of Formula
        The model's, with any uncertain weights of 1 written out.
    positions : sequence of list of int
        For each formula, where its fitted constants are among its nodes.
    names : list of str
        Those of a template's constants, and otherwise `c1`, `c2`, ...
    table : DataFrame
        `value` and `standard_error`, after `class` for a classifier.
    """

    formulas: Sequence[Formula]
    positions: Sequence[list[int]]
    names: list[str]
    table: pd.DataFrame

    def __repr__(self) -> str:
        return repr(self.constants())

    def _ends(self, level: float) -> tuple[Any, Any]:
        half = scipy.stats.norm.ppf((1 + level) / 2) * self.table["standard_error"]
        return self.table["value"] - half, self.table["value"] + half

    def constants(self, level: float = 0.95) -> pd.DataFrame:
        """Give each fitted constant, in the order printed, with its standard error and interval.

        Parameters
        ----------
        level : float, default=0.95

        Returns
        -------
        DataFrame
            The columns of `table`, and then `low` and `high`.
        """
        check_number("level", level, 0, 1, exclusive=True)
        (low, high), values = self._ends(level), self.table["value"]
        # A snapped or shrunk constant is not the best fit, but the data allows it too.
        return self.table.assign(low=np.minimum(low, values), high=np.maximum(high, values))


@dataclass(frozen=True, repr=False)
class CurveIntervals(Intervals):
    """A regressor's, which also bound its predictions.

    Attributes
    ----------
    correlation : Correlation
        That of the errors, for which the intervals are widened.
    never_negative : bool
        Whether the target cannot be below 0.
    """

    correlation: Correlation = field(default=Correlation(), kw_only=True)
    never_negative: bool = field(default=False, kw_only=True)

    def widening(self, level: float) -> float:
        """The factor on the constants' and the true curve's intervals, for correlated errors."""
        return self.correlation.widening(level, self.degrees_of_freedom)

    @property
    def degrees_of_freedom(self) -> float:
        """The rows, less the constants."""
        raise NotImplementedError

    def deviations(self, X: Any) -> np.ndarray:
        """A root of the true curve's covariance on these rows, by (row, independent cause)."""
        raise NotImplementedError

    def scatter(self, prediction: np.ndarray) -> np.ndarray:
        """The standard deviation of a new observation about the true curve."""
        raise NotImplementedError

    def _bands(self, X: Any, prediction: np.ndarray, level: float) -> np.ndarray:
        """By (end, row), in the order of `predict`, as if the errors were independent."""
        raise NotImplementedError

    def _drift(self, X: Any, level: float) -> Any:
        formula, name = self.formulas[0], self.correlation.variable
        if name not in formula.variables:
            return 0.0
        times = select(X, [name], formula.columns, formula.encodings)[0][name]
        return self.correlation.beyond(times, level)

    @np.errstate(all="ignore")
    def predict(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Give intervals for new rows and for the true curve.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            Labels, dates and missing values are taken as they are. Lookups count as known.
        level : float, default=0.95

        Returns
        -------
        DataFrame
            `prediction`; `low` and `high`, which bound a new observation; and `mean_low` and
            `mean_high`, which bound the true curve.
        """
        check_number("level", level, 0, 1, exclusive=True)
        prediction = self.formulas[0](X)
        ends = self._bands(X, prediction, level)
        if self.correlation.order:
            of_new, of_curve = np.split(ends - prediction, 2)
            more = (
                np.square(of_curve) * (self.widening(level) ** 2 - 1) + self._drift(X, level) ** 2
            )
            ends = prediction + np.sqrt(np.vstack([of_new**2 + more, of_curve**2 + more])) * _SIDES
        if self.never_negative:
            ends = np.where(prediction >= 0, np.maximum(ends, 0), ends)
        columns = dict(zip(("low", "high", "mean_low", "mean_high"), ends, strict=True))
        return pd.DataFrame(
            {"prediction": prediction} | columns, X.index if hasattr(X, "iloc") else None
        )


@dataclass(frozen=True, repr=False)
class BootstrapIntervals(CurveIntervals):
    """From the constants as refitted on each of many replicates of the data."""

    replicates: np.ndarray  # (replicate, constant)
    errors: np.ndarray  # a new one for each replicate, over the noise's scale
    freedom: int
    noise: Noise

    @property
    def degrees_of_freedom(self) -> float:
        return self.freedom

    def _quantiles(self, level: float) -> tuple[float, float]:
        """Widened as Student's t widens a normal interval: the noise level is only estimated."""
        tail = float(scipy.stats.norm.cdf(scipy.stats.t.ppf((1 - level) / 2, self.freedom)))
        return tail, 1 - tail

    def _ends(self, level: float) -> tuple[Any, Any]:
        ends = _quantiles_of_rows(self.replicates.T, self._quantiles(level))
        low, high = ends + (ends - ends.mean(axis=0)) * (self.widening(level) - 1)
        return low, high

    def _replicated(self, X: Any) -> tuple[Callable[[slice], Any], int]:
        """What gives the curves by (row, replicate) for some rows, and the number of rows."""
        formula = self.formulas[0]
        variables, n_rows = select(X, formula.variables, formula.columns, formula.encodings)
        # Each constant becomes a row of replicates, and each variable a column.
        nodes: list[Any] = list(formula.nodes)
        for position, values in zip(self.positions[0], self.replicates.T.copy(), strict=True):
            nodes[position] = values
        return lambda rows: apply(nodes, {n: x[rows, None] for n, x in variables.items()}), n_rows

    def _curves(self, X: Any) -> Iterator[np.ndarray]:
        (curves, n_rows), count = self._replicated(X), len(self.errors)
        for start in range(0, n_rows or 1, block_rows := 1 + _BLOCK_CELLS // count):
            stop = min(start + block_rows, n_rows)
            yield np.broadcast_to(curves(slice(start, stop)), (stop - start, count))

    def deviations(self, X: Any) -> np.ndarray:
        curves = np.vstack(list(self._curves(X)))
        return (curves - curves.mean(axis=1, keepdims=True)) / np.sqrt(curves.shape[1])

    def scatter(self, prediction: np.ndarray) -> np.ndarray:
        return self.errors.std() * self.noise.scale(prediction)

    def _bands(self, X: Any, prediction: np.ndarray, level: float) -> np.ndarray:
        quantiles, blocks = self._quantiles(level), []
        for curves in self._curves(X):
            new = curves + self.errors * self.noise.scale(curves)
            blocks.append(np.vstack([_quantiles_of_rows(one, quantiles) for one in (new, curves)]))
        return np.hstack(blocks)


def _quantiles_of_rows(values: np.ndarray, quantiles: tuple[float, float]) -> np.ndarray:
    """As `np.quantile` by Weibull's method, which takes ten times as long as a sort."""
    ordered, count = np.sort(values), values.shape[1]
    shares, below = np.modf(np.clip(np.array(quantiles) * (count + 1) - 1, 0, count - 1))
    low, high = (ordered[:, np.minimum(below.astype(int) + step, count - 1)] for step in (0, 1))
    return np.where(np.isnan(ordered[:, -1:]), np.nan, low + shares * (high - low)).T


def bootstrap(
    formula: Formula,
    data: Data,
    loss: Loss,
    n_replicates: int,
    rng: np.random.Generator,
    named: Mapping[str, float] = {},
) -> BootstrapIntervals:
    """The wild bootstrap: each row's own error, times a random factor, goes on the fitted curve.

    So noise that varies from row to row is allowed for, and no replicate loses a row that it needs.
    `named` holds a template's constants, which were measured even if they look exact.
    """
    used, given = [data.names.index(name) for name in formula.variables], formula
    never_negative = loss.link is LOG or data.y.min() >= 0
    data = data.with_columns(np.asfortranarray(data.X[:, used]), formula.variables)
    order, share = rng.permutation(len(data.y)), min(_MOST_ROWS / len(data.y), 1)
    if share < 1:
        data, order = data.take(order[:_MOST_ROWS]), np.arange(_MOST_ROWS)
    formula, free = with_uncertain_ones(
        formula, data.take(order[:MOST_ROWS_TO_REFIT]), loss, named.values()
    )
    n_rows, freedom = len(data.y), len(data.y) - len(free)
    if freedom < 2:
        raise ValueError(f"Intervals for {len(free)} constants need at least {len(free) + 2} rows.")
    fit = fit_constants(formula.nodes, free, data, loss)
    if not np.isfinite(fit.loss):
        raise ValueError("The formula is undefined on some of these rows.")
    curve = Formula(tuple(fit.nodes), data.names)(data.X)
    # A fit shrinks the errors, most where a row has much sway over it.
    leverages = fit.leverages() if free and loss.is_quadratic else len(free) / n_rows
    stretch = 1 / np.sqrt(1 - np.minimum(leverages, 0.99))
    errors = (data.y - curve) * stretch

    if not free:
        replicates = np.empty((n_replicates, 0))
    elif n_rows > MOST_ROWS_TO_REFIT and loss.is_quadratic:
        influence = fit.inverse_curvature() @ fit.jacobian.T * fit.errors * stretch
        # A sum of normal factors is normal, so a draw for each constant does for all the rows.
        root = np.linalg.qr(influence.T, mode="r")
        replicates = fit.values + rng.standard_normal((n_replicates, len(free))) @ root
    else:
        rows = np.sort(order[:MOST_ROWS_TO_REFIT])
        shifts = _refits(fit, data.take(rows), errors[rows], loss, n_replicates, rng)
        replicates = fit.values + shifts * np.sqrt(len(rows) / n_rows)

    some = order[:MOST_ROWS_TO_REFIT]
    noise = Noise.of(data.take(some)._replace(weights=np.ones(len(some))), curve[some])[0]
    new = new_errors(errors / noise.scale(curve), n_replicates, rng)
    values: list[Any] = [formula.nodes[position] for position in free]
    if share < 1:
        replicates = values + (replicates - fit.values) * np.sqrt(share)
    table = pd.DataFrame({"value": values, "standard_error": replicates.std(axis=0, ddof=1)})
    formulas, names = (
        [Formula(formula.nodes, given.columns, given.encodings)],
        _names(values, named),
    )
    return BootstrapIntervals(
        formulas,
        [free],
        names,
        table,
        replicates,
        new,
        freedom,
        noise,
        never_negative=never_negative,
    )


def _names(values: Sequence[float], named: Mapping[str, float]) -> list[str]:
    """A template's constants come in the order printed, which tells equal ones apart."""
    left, names = dict(named), []
    for number, value in enumerate(values, start=1):
        names.append(next((name for name in left if left[name] == value), f"c{number}"))
        left.pop(names[-1], None)
    return names


def _refits(
    fit: Fit,
    rows: Data,
    errors: np.ndarray,
    loss: Loss,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """How far the constants move in each replicate of these rows."""
    if not loss.is_symmetric:
        fit = fit_constants(fit.nodes, fit.free, rows, loss)
    curve = Formula(tuple(fit.nodes), rows.names)(rows.X)
    values, n_steps = [], 15 if loss.is_quadratic else 6
    for _ in range(count):
        if not loss.is_symmetric:  # as a quantile's is not, so no error may change its sign
            replicate = rows._replace(weights=rows.weights * rng.exponential(size=len(curve)))
        else:
            factors = rng.standard_normal(len(curve))
            factors = factors if loss.is_quadratic else np.sign(factors)
            replicate = rows._replace(y=curve + errors * factors)
        values.append(fit_constants(fit.nodes, fit.free, replicate, loss, n_steps).values)
    return np.array(values) - fit.values


def with_uncertain_ones(
    formula: Formula, data: Data, loss: Loss, fitted: Collection[float]
) -> tuple[Formula, list[int]]:
    """A weight that was snapped to 1 is no more certain than any other, so it is written out."""
    spans = unweighted_terms(formula.nodes)[::-1]
    nodes, ones = with_ones(formula.nodes, spans)
    free = identifiable_constants(nodes, data, loss, ones, fitted)
    spans = [span for span, one in zip(spans, ones, strict=True) if one in free]
    nodes, ones = with_ones(formula.nodes, spans)
    free = identifiable_constants(nodes, data, loss, ones, fitted)
    return Formula(tuple(nodes), formula.columns), free


def new_errors(errors: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly spread over the observed errors, and blurred so as to reach past the largest."""
    blur = min(0.9, 2 / np.sqrt(len(errors)))
    evenly = rng.permutation(
        np.quantile(errors, (np.arange(count) + 0.5) / count, method="inverted_cdf")
    )
    distances, edges = jumps(errors)
    spread = errors[distances < edges.min(initial=np.inf)].std()  # an outlier would widen them all
    return np.sqrt(1 - blur**2) * evenly + blur * spread * rng.standard_normal(count)


def wald_intervals(model: Model, data: Data) -> Intervals:
    """A classifier's, from the curvature of the likelihood.

    Resampling would not do: where classes are separable, every resample agrees, although the data
    says almost nothing about how steep the boundary is.
    """
    formulas = model.formulas
    some = data.take(np.random.default_rng(0).permutation(len(data.y))[:_MOST_ROWS_OF_CLASSES])
    scores, plain = scores_of(formulas, some.X), some._replace(weights=np.ones(len(some.y)))
    fits = {}
    for label, formula in enumerate(formulas, start=len(formulas) == 1):
        # One class is what the others are measured against, and one may have had no weight.
        is_fitted = formula.nodes != (0.0,) and label in data.y
        free = identifiable_constants(formula.nodes, plain, Squared()) if is_fitted else []
        fits[label] = linearise(formula.nodes, free, plain, Squared())
    labels = np.array([label for label, fit in fits.items() for _ in fit.free], int)
    values, errors = [value for fit in fits.values() for value in fit.values], np.empty(0)
    if values:
        slopes = np.vstack([fit.jacobian.T for fit in fits.values()])
        lengths = np.abs(slopes).max(axis=1)
        weights = some.weights * data.effective_size * data.cases / len(some.y)
        probabilities = np.exp(log_probabilities(scores))
        sizes, vectors = np.linalg.eigh(
            information(slopes / lengths[:, None], labels, probabilities, weights)
        )
        errors = np.sqrt(vectors**2 @ (1 / np.maximum(sizes, 1e-15 * sizes[-1]))) / lengths
    table = {"class": np.asarray(model.schema.classes)[labels], "value": values}
    positions = [fit.free for fit in fits.values()]
    frame = pd.DataFrame(table | {"standard_error": errors})
    return Intervals(formulas, positions, _names(values, {}), frame)
