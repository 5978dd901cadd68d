"""Intervals for a form's named constants: the classical ones, and the bootstrap's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from sapwood.fitting.blocks import Blocks
from sapwood.fitting.correlation import Correlation
from sapwood.fitting.estimates import Estimates
from sapwood.fitting.intervals import (
    MOST_ROWS_TO_REFIT,
    BootstrapIntervals,
    CurveIntervals,
    new_errors,
)
from sapwood.formula import Formula
from sapwood.formula.columns import names_of
from sapwood.formula.evaluation import select

_ROWS_FOR_A_LINEAR_FIT = 100  # in each experiment, on average


def _rows(estimates: Estimates, formula: Formula, X: Any) -> tuple[dict[str, Any], np.ndarray]:
    """The form's inputs, and each row's experiment."""
    columns, n_rows = select(X, estimates.form.inputs, formula.columns, formula.encodings)
    if not estimates.form.varying:
        return columns, np.zeros(n_rows, int)
    if (by := estimates.experiments.by) not in (names_of(X) or ()):
        raise ValueError(f"The table lacks the column {by!r}, which tells the experiments apart.")
    return columns, estimates.experiments.find(X[by])


def _within_bounds(estimates: Estimates, low: Any, high: Any) -> tuple[Any, Any]:
    least, most = np.repeat(estimates.form.limits, len(estimates.values), axis=1)
    is_open = estimates.is_open.T.ravel()
    return np.where(is_open, least, low).clip(least), np.where(is_open, most, high).clip(None, most)


@dataclass(frozen=True, repr=False)
class ClassicalIntervals(CurveIntervals):
    """From the constants' covariance, by Student's t and the delta method."""

    estimates: Estimates

    @classmethod
    def of(
        cls, estimates: Estimates, formula: Formula, correlation: Correlation
    ) -> ClassicalIntervals:
        form, experiments = estimates.form, estimates.experiments
        tails = [f"[{text}]" for text in experiments.texts] if experiments.by else [""]
        return cls(
            [formula],
            [[form.formula.nodes.index(name) for name in form.names for _ in tails]],
            [name + tail for name in form.names for tail in tails],
            estimates.table(value=estimates.values, standard_error=estimates.standard_errors),
            estimates,
            correlation=correlation,
            never_negative=estimates.never_negative,
        )

    @property
    def degrees_of_freedom(self) -> float:
        return self.estimates.freedom

    def _multiple(self, level: float) -> float:
        freedom = np.inf if self.estimates.has_sigma else self.estimates.freedom
        return float(scipy.stats.t.ppf((1 + level) / 2, freedom))

    def _ends(self, level: float) -> tuple[Any, Any]:
        half = self._multiple(level) * self.widening(level) * self.table["standard_error"]
        return _within_bounds(
            self.estimates, self.table["value"] - half, self.table["value"] + half
        )

    @np.errstate(all="ignore")
    def _by_cause(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The curve's errors by (row, cause within the row's experiment), and those experiments."""
        estimates, form = self.estimates, self.estimates.form
        columns, codes = _rows(estimates, self.formulas[0], X)
        slopes = form.slopes(estimates.values[codes].T, columns, np.ones(len(form.names), bool))[1]
        if not form.varying:
            return slopes.T @ estimates.roots[0], codes
        return np.einsum("kn,nkc->nc", slopes, estimates.roots[codes]), codes

    def deviations(self, X: Any) -> np.ndarray:
        (errors, codes), varies = self._by_cause(X), self.estimates.form.varies
        own = (errors[:, varies] * (codes == code)[:, None] for code in np.unique(codes))
        return np.hstack([errors[:, ~varies], *own])

    def scatter(self, prediction: np.ndarray) -> np.ndarray:
        return self.estimates.scatter * self.estimates.noise.scale(prediction)

    def _bands(self, X: Any, prediction: np.ndarray, level: float) -> np.ndarray:
        of_curve = np.hypot.reduce(self._by_cause(X)[0], axis=1, initial=0)
        of_new = np.hypot(of_curve, self.scatter(prediction))
        return prediction + self._multiple(level) * np.array([-of_new, of_new, -of_curve, of_curve])

    def bootstrap(self, blocks: Blocks, count: int, rng: np.random.Generator) -> FormBootstrap:
        """The wild bootstrap, on the rows of the fit, as in `intervals.bootstrap`."""
        estimates, data, n_fitted = self.estimates, blocks.data, len(blocks.experiments)
        if estimates.freedom < 2:
            raise ValueError("The bootstrap needs at least two more rows than constants.")
        fit = blocks.linearise(estimates.values[:n_fitted])
        curve = blocks.curve(fit.values)
        sway = np.einsum("nk,nkc->nc", fit.jacobian, estimates.roots[blocks.codes])
        leverages = np.square(sway).sum(axis=1)
        leverages *= estimates.rank / (leverages.sum() or 1)
        errors = (data.y - curve) / np.sqrt(1 - np.minimum(leverages, 0.99))
        if estimates.has_sigma and estimates.chi_square:  # the error bars give their size
            errors *= np.sqrt(estimates.freedom / estimates.chi_square)
        # Experiments that were added later have no rows here, so they keep their own errors.
        causes = rng.standard_normal((count, *estimates.values.shape, 1))
        replicates = estimates.values + (estimates.roots @ causes)[..., 0]
        if len(data.y) > max(MOST_ROWS_TO_REFIT, _ROWS_FOR_A_LINEAR_FIT * n_fitted):
            unit = np.sum(sway**2) / estimates.rank
            pulls = errors * blocks.loss.root_weights(data, curve) / unit
            shifts = _linear_shifts(blocks, sway * pulls[:, None], estimates.roots, count, rng)
            refits: Any = (fit.values + shifts).clip(*estimates.form.limits)
        else:
            rows = (data._replace(y=curve + errors * rng.normal(size=len(curve))) for _ in causes)
            refits = (replace(blocks, data=one).fit(fit.values, 15, 1e-6).values for one in rows)
        for values, found in zip(replicates, refits, strict=True):
            values[:] = np.where(estimates.form.varies, values, found[0])
            values[:n_fitted] = found
        spread = np.where(estimates.is_open, np.inf, replicates.std(axis=0, ddof=1))
        return FormBootstrap(
            self.formulas,
            self.positions,
            self.names,
            estimates.table(value=estimates.values, standard_error=spread),
            replicates.swapaxes(1, 2).reshape(count, -1),
            new_errors(errors / estimates.noise.scale(curve), count, rng),
            estimates.freedom,
            estimates.noise,
            estimates,
            correlation=self.correlation,
            never_negative=self.never_negative,
        )


def _linear_shifts(
    blocks: Blocks, pulls: np.ndarray, roots: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """On many rows a refit is linear in the errors. `pulls` are theirs, by (row, cause).

    A sum of normal factors is normal, so a few draws for each experiment do for all its rows.
    """
    squares, axes = np.linalg.eigh(blocks.sums(pulls[:, :, None] * pulls[:, None]))
    draws = np.sqrt(squares.clip(0)) * rng.standard_normal((count, *squares.shape))
    own = axes @ draws[..., None]
    causes = np.where(blocks.form.varies[:, None], own, own.sum(axis=1, keepdims=True))
    return (roots[: len(axes)] @ causes)[..., 0]


@dataclass(frozen=True, repr=False)
class FormBootstrap(BootstrapIntervals):
    """A named constant may stand in several places, and differ between experiments."""

    estimates: Estimates

    def _ends(self, level: float) -> tuple[Any, Any]:
        return _within_bounds(self.estimates, *super()._ends(level))

    def _replicated(self, X: Any) -> tuple[Callable[[slice], Any], int]:
        columns, codes = _rows(self.estimates, self.formulas[0], X)
        values = self.replicates.T.reshape(*self.estimates.values.T.shape, len(self.replicates))

        def curves(rows: slice) -> Any:
            inputs = {name: column[rows, None] for name, column in columns.items()}
            return self.estimates.form.curve(values[:, codes[rows]], inputs)

        return curves, len(codes)
