"""Levenberg–Marquardt for a form's constants, solved by blocks where experiments have their own.

Values are by (experiment, constant), and a shared constant is the same in each row of them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from sapwood.data import Data
from sapwood.fitting.constants import best_stretch, damped_step, levenberg_marquardt
from sapwood.fitting.forms import Form
from sapwood.losses import Loss


class FormFit(NamedTuple):
    """Weighted errors, and their derivatives by the constants of each row's own experiment."""

    values: np.ndarray
    loss: float
    errors: np.ndarray
    jacobian: np.ndarray


@dataclass(frozen=True)
class Blocks:
    """If any of the form's constants vary, the groups of `data` are the experiments, from 0."""

    form: Form
    data: Data
    loss: Loss

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's experiment."""
        return (
            np.asarray(self.data.groups) if self.form.varying else np.zeros(len(self.data.y), int)
        )

    @cached_property
    def experiments(self) -> list[np.ndarray]:
        """The rows of each."""
        return np.split(
            np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum()[:-1]
        )

    @cached_property
    def _members(self) -> Any:
        rows = np.arange(len(self.codes))
        return scipy.sparse.csr_array((np.ones(len(rows)), (self.codes, rows)))

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Over the rows of each experiment."""
        sums = self._members @ terms.reshape(len(terms), -1)
        return sums.reshape(len(sums), *terms.shape[1:])

    def _leaves(self, values: np.ndarray) -> np.ndarray:
        return values[self.codes].T if self.form.varying else values[0]

    @np.errstate(all="ignore")
    def curve(self, values: np.ndarray) -> np.ndarray:
        return self.form.curve(self._leaves(values), self.data.columns)

    def loss_at(self, values: np.ndarray) -> float:
        return self.loss.mean(self.data, self.curve(values))

    @np.errstate(all="ignore")
    def linearise(self, values: np.ndarray) -> FormFit:
        data, every = self.data, np.ones(values.shape[1], bool)
        curve, slopes = self.form.slopes(self._leaves(values), data.columns, every)
        roots = self.loss.root_weights(data, curve)
        jacobian = np.nan_to_num((slopes * roots).T, posinf=0, neginf=0)
        return FormFit(values, self.loss.mean(data, curve), roots * (data.y - curve), jacobian)

    def step(self, fit: FormFit, damping: float) -> tuple[np.ndarray, float]:
        """Each experiment's own constants are eliminated, which leaves a small shared problem."""
        varies, jacobian = self.form.varies, fit.jacobian
        is_held = np.zeros(fit.values.shape, bool)
        if self.form.bounds:
            pull = self.sums(jacobian * fit.errors[:, None])
            is_held = self.form.is_held(fit.values, np.where(varies, pull, pull.sum(axis=0)))
            jacobian = jacobian * ~is_held[self.codes]
        if not varies.any():
            step, gain = damped_step(jacobian, fit.errors, damping)
            return step * ~is_held, gain
        lengths = self.sums(np.abs(jacobian[:, varies])).clip(1e-300)
        own = jacobian[:, varies] / lengths[self.codes]
        rest = np.column_stack([jacobian[:, ~varies], fit.errors])
        gram, right = (self.sums(own[:, :, None] * part[:, None]) for part in (own, rest))
        ridge = gram.diagonal(0, 1, 2) * (1e-14 + damping * ~self.form.is_linear[varies]) + 1e-30
        explained = np.linalg.solve(gram + ridge[:, None] * np.eye(varies.sum()), right)
        left = rest - np.einsum("np,nps->ns", own, explained[self.codes])
        left = np.vstack([left, *(np.sqrt(ridge)[..., None] * explained)])
        shared, gain = damped_step(left[:, :-1], left[:, -1], damping)
        step = np.empty(fit.values.shape)
        step[:, ~varies], step[:, varies] = shared, explained @ np.append(-shared, 1) / lengths
        return step * ~is_held, gain + np.vdot(explained[..., -1], right[..., -1])

    def _after(self, fit: FormFit, step: np.ndarray) -> FormFit:
        """The linear constants then catch up, so that a step can follow a curved valley."""

        def moved(stretch: float) -> np.ndarray:
            return (fit.values + stretch * step).clip(*self.form.limits)

        stretch = 1.0 if self.loss.is_quadratic else best_stretch(lambda s: self.loss_at(moved(s)))
        new = self.linearise(moved(stretch))
        if new.loss < fit.loss or not (np.isfinite(new.loss) and self.form.is_linear.any()):
            return new
        linear = self.step(new._replace(jacobian=new.jacobian * self.form.is_linear), 0)[0]
        return self.linearise((new.values + linear * self.form.is_linear).clip(*self.form.limits))

    def fit(self, values: np.ndarray, n_steps: int = 200, tolerance: float = 1e-15) -> FormFit:
        first = self.linearise(values)
        return levenberg_marquardt(first, self.step, self._after, n_steps, tolerance)

    def rounded(self, values: np.ndarray, share: float) -> np.ndarray:
        """To as few digits as add no more than this share to the loss."""
        allowed = self.loss_at(values) * (1 + share) + 1e-30
        for digits in range(1, 17):
            short = np.reshape([float(f"{v:.{digits}e}") for v in values.flat], values.shape)
            if self.loss_at(short := short.clip(*self.form.limits)) <= allowed:
                break
        return short
