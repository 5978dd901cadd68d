"""A new experiment's constants, from its own rows and from how the known experiments differ.

The known ones give a prior: Student's t, on the logarithm of any constant that keeps its sign.
So a few rows give constants near the usual ones. Rows that are enough get their least squares.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.blocks import Blocks, FormFit
from sapwood.fitting.constants import damped_step, levenberg_marquardt
from sapwood.fitting.estimates import Estimates, Experiments
from sapwood.losses.regression import Squared

_N_STARTS = 4
_ROWS_FOR_A_CONSTANT = 2  # with fewer, an experiment is never fitted alone
_VAGUE = 4  # nor if its errors would be this many times the spread of the known ones
_MOST_FREEDOM = 8  # however many experiments are known, the next may be unlike them


class Prior(NamedTuple):
    """How the constants that vary are spread among the experiments."""

    signs: np.ndarray  # 0 for a constant that has both
    centre: np.ndarray
    whitening: np.ndarray
    freedom: float

    @classmethod
    def of(cls, known: np.ndarray) -> Prior:
        """From their values, by (experiment, constant)."""
        signs, (count, width) = np.trunc(np.sign(known).mean(axis=0)), known.shape
        points = np.where(signs, np.log(np.abs(known)), known)
        scatter = np.cov(points.T).reshape(width, width) if count > 1 else np.eye(width)
        # Few experiments say little of how the constants go together.
        trust, floor = count / (count + width + 1), np.square(1e-3 * np.where(signs, 1, known[0]))
        scatter = trust * scatter + np.diag((1 - trust) * scatter.diagonal() + floor + 1e-300)
        whitening = np.linalg.inv(np.linalg.cholesky(scatter * (1 + 1 / count)))
        return cls(signs, points.mean(axis=0), whitening, np.clip(count - 1, 1, _MOST_FREEDOM))

    def values(self, point: np.ndarray) -> np.ndarray:
        return np.where(self.signs, self.signs * np.exp(point), point)

    def point(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.signs, np.log(np.abs(values)), values)


def _posterior(
    estimates: Estimates, prior: Prior, rows: Data, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest constants, and the root of their covariance. Weights are 1 over variances."""
    varies, form = estimates.form.varies, estimates.form
    blocks, count = Blocks(replace(form, varying=()), rows, Squared()), varies.sum()

    def constants(point: np.ndarray) -> np.ndarray:
        values = estimates.values[:1].copy()
        values[0, varies] = prior.values(point)
        return values.clip(*form.limits)

    def at(point: np.ndarray, whitening: np.ndarray = prior.whitening) -> FormFit:
        fit, distance = blocks.linearise(constants(point)), whitening @ (prior.centre - point)
        weight = np.sqrt((prior.freedom + count) / (prior.freedom + distance @ distance))
        surprise = (prior.freedom + count) * np.log1p(distance @ distance / prior.freedom)
        slopes = fit.jacobian[:, varies] * np.where(prior.signs, fit.values[0, varies], 1)
        jacobian = np.vstack([slopes, weight * whitening])
        loss = np.fmin(fit.errors @ fit.errors + surprise, np.inf)
        return FormFit(point, loss, np.append(fit.errors, weight * distance), jacobian)

    def descend(first: FormFit, whitening: np.ndarray = prior.whitening) -> FormFit:
        return levenberg_marquardt(
            at(first.values, whitening),
            lambda fit, damping: damped_step(fit.jacobian, fit.errors, damping),
            lambda fit, step: at(prior.point(constants(fit.values + step)[0, varies]), whitening),
            n_steps=100,
            tolerance=1e-10,
        )

    known = map(prior.point, rng.permutation(estimates.values)[:30, varies])
    firsts = [at(prior.centre), *sorted(map(at, known), key=lambda fit: fit.loss)[:_N_STARTS]]
    best = min(map(descend, firsts), key=lambda fit: fit.loss)
    if not np.isfinite(best.loss):
        raise ValueError("The formula is undefined on some of these rows.")
    if len(rows.y) >= _ROWS_FOR_A_CONSTANT * count:
        alone = descend(best, 1e-6 * prior.whitening)
        errors = prior.whitening @ np.linalg.inv(np.linalg.qr(alone.jacobian, mode="r"))
        best = alone if np.linalg.norm(errors, 2) < _VAGUE else best
    values, root = constants(best.values), estimates.roots[0].copy()
    own = np.linalg.inv(np.linalg.qr(best.jacobian, mode="r"))
    own *= np.where(prior.signs, values[0, varies], 1)[:, None]
    jacobian = blocks.linearise(values).jacobian
    root[varies] = -own @ own.T @ jacobian[:, varies].T @ jacobian[:, ~varies] @ root[~varies]
    root[np.ix_(varies, varies)] = own
    return values[0], root


@np.errstate(all="ignore")
def with_experiments(
    estimates: Estimates, labels: Sequence[Any], data: Data, rng: np.random.Generator
) -> Estimates:
    """The groups of `data` count these new `labels`, and its weights are 1 over variances."""
    known, found = estimates.experiments, [(estimates.values[0], estimates.roots[0])] * len(labels)
    if estimates.form.varying:
        own, is_sound = estimates.values[:, estimates.form.varies], ~estimates.is_open.any(axis=1)
        prior = Prior.of(own[is_sound] if is_sound.sum() > 1 else own)
        parts = (
            data.take(np.asarray(data.groups) == code, normalise=False)
            for code in range(len(labels))
        )
        found = [_posterior(estimates, prior, rows, rng) for rows in parts]
    values, roots = zip(*found, strict=True)
    is_open = np.tile(estimates.is_open[0] & ~estimates.form.varies, (len(labels), 1))
    return replace(
        estimates,
        experiments=Experiments(known.by, [*known.labels, *labels]),
        values=np.vstack([estimates.values, *values]),
        roots=np.concatenate([estimates.roots, roots]),
        is_open=np.vstack([estimates.is_open, is_open]),
    )
