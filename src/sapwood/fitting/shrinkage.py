"""Shrinking a lookup's values towards their common one, by as much as the data asks for.

Each label's value has a normal prior, whose mean and variance are those that make the labels' own
estimates likeliest (empirical Bayes). That is the random effect of a mixed model.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from sapwood.data import Data
from sapwood.data.encodings import Lookup

_COST_OF_A_VARIANCE = 1.5  # nats
_ALIKE = 0.4  # the rise in chi-square for which two labels may share a value
_ROUNDING = 0.25  # standard errors


class Table(NamedTuple):
    """A lookup's `values`, and how each row's error, over its noise, changes with its own."""

    codes: np.ndarray  # negative for a row that has none of them
    slopes: np.ndarray
    values: np.ndarray
    ranks: np.ndarray | None = None  # if the labels have an order
    prior: tuple[float, float] | None = None  # a mean and a variance, if they are known
    must_vary: bool = False  # the user requires it, even if the labels seem to be alike


class Posterior(NamedTuple):
    """`precisions` are the data's for each value, and `means` and `variance` are the prior's."""

    values: np.ndarray
    precisions: np.ndarray
    means: np.ndarray
    variance: float
    charge: float  # the nats that it seems to gain on its own rows, but would not on others

    @property
    def default(self) -> float:
        return float(np.average(self.means, weights=self.precisions + 1e-300))

    @property
    def errors(self) -> np.ndarray:
        """Those of the values."""
        return np.sqrt(1 / (self.precisions + 1 / max(self.variance, self.values.var(), 1e-300)))


def table_of(rows: Data, name: str, slopes: np.ndarray, required: Collection[str] = ()) -> Table:
    """For one of the schema's `fitted` variables. There may be several slopes for each row."""
    one: Any = rows.schema.encodings[name]
    codes, n_copies = rows.codes_of(name), len(slopes) // len(rows.y)
    if not isinstance(one, Lookup):  # a missing number is like others, until the target differs
        known = rows.columns[name][codes < 0]
        prior = (float(np.median(known)), float(np.var(known))) if len(known) else (one.fill, 0.0)
        return Table(np.tile(codes, n_copies), slopes, np.array([one.fill]), prior=prior)
    if rows.groups is not None:  # a label that only one group has tells nothing of new groups
        n_groups = pd.Series(rows.groups).groupby(codes).transform("nunique").to_numpy()
        codes = np.where(n_groups > 1, codes, -1)
    ranks = None
    if one.is_ordered:
        count = len(one.labels) - (one.labels[-1] is None)
        ranks = np.pad(np.arange(count) - (count - 1) / 2, (0, len(one.labels) - count))
    return Table(
        np.tile(codes, n_copies), slopes, np.array(one.values), ranks, None, name in required
    )


def _sums(table: Table, values: np.ndarray) -> np.ndarray:
    return np.bincount(table.codes.clip(-1) + 1, values, len(table.values) + 1)[1:]


def _prior(table: Table, errors: np.ndarray) -> Posterior:
    precisions = _sums(table, table.slopes**2) + 1e-200
    if table.prior:
        return Posterior(table.values, precisions, np.array(table.prior[:1]), table.prior[1], 0.0)
    own = table.values + _sums(table, table.slopes * errors) / precisions
    # Labels in order lie around a line, and others around a level.
    basis = np.ones((len(own), 1))
    if table.ranks is not None:
        basis = np.column_stack([basis, table.ranks])

    def fit(variance: float) -> tuple[float, float, np.ndarray]:
        weights = precisions / (1 + variance * precisions)
        roots = np.sqrt(weights / weights.max())
        means = basis @ np.linalg.lstsq(basis * roots[:, None], own * roots)[0]
        length = weights @ (own - means) ** 2 + np.log1p(variance * precisions).sum()
        return length / 2 + _COST_OF_A_VARIANCE * bool(variance), variance, means

    level = np.average(own, weights=precisions)
    spread = np.average((own - level) ** 2, weights=precisions)
    variances = spread * 2.0 ** np.arange(-1 if table.must_vary else -9, 4)
    fits = map(fit, variances if table.must_vary else [0, *variances])
    length, variance, means = min(fits, key=lambda f: f[0])
    shrunk = means - level + (own - means) * (1 - 1 / (1 + variance * precisions))
    # A formula gives the values a weight of its own, which undoes their shrinkage.
    seeming = (precisions * shrunk) @ (own - level)
    seeming *= seeming / (precisions @ shrunk**2 + 1e-300) / 2
    gain = precisions @ (own - level) ** 2 / 2 - length
    return Posterior(table.values, precisions, means, variance, max(seeming - gain, 0))


def solve(
    dense: np.ndarray,
    tables: Sequence[Table],
    errors: np.ndarray,
    ridge: np.ndarray | float = 0.0,
    coefficients: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, list[Posterior]]:
    """The step in the `coefficients` of `dense`, and the tables' values, that fit the errors."""
    priors, n_dense = [_prior(table, errors) for table in tables], dense.shape[1]
    blocks = [scipy.sparse.csr_array((len(errors), 0))]
    for table, prior in zip(tables, priors, strict=True):
        rows = np.flatnonzero(table.codes >= 0)
        shape = len(errors), len(table.values)
        block = scipy.sparse.csr_array((table.slopes[rows], (rows, table.codes[rows])), shape)
        errors = errors - block @ (prior.means - table.values)
        blocks.append(block * math.sqrt(prior.variance))
    design = scipy.sparse.hstack(blocks, "csr")
    lengths = np.linalg.norm(dense, axis=0) + 1e-300
    pull = np.pad(ridge * coefficients / lengths, (0, design.shape[1]))
    dense, ridge = dense / lengths, ridge / lengths / lengths + 1e-13
    inverse = np.linalg.inv(dense.T @ dense + np.diag(ridge))
    diagonal = np.concatenate([[], *(1 + one.variance * one.precisions for one in priors)])
    penalties, transposed = np.append(ridge, np.ones(len(diagonal))), design.T

    def products(values: np.ndarray) -> np.ndarray:
        return np.append(values @ dense, transposed @ values)

    shape = len(penalties), len(penalties)
    normal = scipy.sparse.linalg.LinearOperator(
        shape,
        lambda x: products(dense @ x[:n_dense] + design @ x[n_dense:]) + penalties * x,
        dtype=float,
    )
    blockwise = scipy.sparse.linalg.LinearOperator(
        shape, lambda x: np.append(inverse @ x[:n_dense], x[n_dense:] / diagonal), dtype=float
    )
    found = scipy.sparse.linalg.cg(
        normal, products(errors) - pull, rtol=1e-9, maxiter=40, M=blockwise
    )[0]
    parts = np.split(found, np.cumsum([n_dense, *(len(table.values) for table in tables)]))
    return parts[0] / lengths, [
        one._replace(values=one.means + math.sqrt(one.variance) * part)
        for one, part in zip(priors, parts[1:], strict=False)
    ]


def rising(values: np.ndarray, precisions: np.ndarray, lookup: Lookup) -> np.ndarray:
    """The nearest values that never fall in the labels' order. A missing label is left be."""
    count = len(values) - (lookup.labels[-1] is None)
    weights = precisions[:count] + 1e-9 * precisions.max()
    return np.append(
        scipy.optimize.isotonic_regression(values[:count], weights=weights).x, values[count:]
    )


def shortest(value: float, slack: float) -> float:
    """The number with the fewest digits that is no further from the value."""
    if abs(value) <= slack:
        return 0.0
    shorter = (float(f"{value:.{digits}e}") for digits in range(16))
    return next((one for one in shorter if abs(one - value) <= slack), value)


def merged(lookup: Lookup, errors: np.ndarray, must_vary: bool = False) -> Lookup:
    """Rounded, with one value for neighbours that the data cannot tell apart, given these errors.

    The default joins them as a label that cannot be moved, so that rare labels take its value.
    """
    values = np.array([*lookup.values, lookup.default])
    errors = np.minimum(errors, np.ptp(lookup.values) / 8) if must_vary else errors
    errors = np.maximum(errors, 1e-10 * np.abs(values).max() + 1e-300)
    default = shortest(lookup.default, _ROUNDING * errors.min())
    values[:-1][np.abs(values[:-1] - default) < math.sqrt(_ALIKE) * errors] = default
    order = np.argsort(np.append(lookup.values, default), kind="stable")
    values[-1], precisions = default, np.append(errors.min() / errors, 1e6) ** 2
    runs: list[tuple[float, float, list[int]]] = []  # each one's mean, precision and members
    # The default comes before its equals, or they could join the run below it.
    for at in np.lexsort((-precisions, values)).tolist():
        mean, precision, members = runs[-1] if runs else (0.0, 0.0, [])
        share = precisions[at] / (precision + precisions[at])
        if runs and ((values[at] - mean) / errors.min()) ** 2 * precision * share < _ALIKE:
            members.append(at)
            runs[-1] = mean + share * (values[at] - mean), precision + precisions[at], members
        else:
            runs.append((values[at], precisions[at], [at]))
    for mean, precision, members in runs:
        slack = _ROUNDING * errors.min() / math.sqrt(precision)
        values[members] = default if len(errors) in members else shortest(mean, slack)
    if lookup.is_ordered:  # it may have a trend, so no two labels may swap
        values[order] = np.maximum.accumulate(values[order])
    return replace(lookup, values=tuple(values[:-1].tolist()), default=default)
