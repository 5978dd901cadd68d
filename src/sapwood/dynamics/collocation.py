"""How well a system's trajectories can follow the measurements.

This is multiple shooting with a node at every sample. The states at all nodes are unknown, and a
Hermite–Simpson step joins each to the next. The gap that a step leaves is due to measurement
noise and to process noise, so the gaps have a banded covariance, and fitting is generalised least
squares. No noise is differentiated, and no system, however stiff or chaotic, takes longer.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sapwood.dynamics.grid import Grid
from sapwood.formula import Node
from sapwood.formula.evaluation import derivatives

Rate = tuple[Node, ...]
_LOOSE = 1e3  # an unmeasured state's standard deviation, as a multiple of the largest noise


class Undefined(ArithmeticError):
    """The system has no finite rate somewhere on the trajectories."""


class System(NamedTuple):
    """A rate for each state, and the positions in each of the constants to be fitted."""

    rates: tuple[Rate, ...]
    free: tuple[tuple[int, ...], ...]

    @classmethod
    def fixed(cls, rates: Sequence[Rate]) -> System:
        return cls(tuple(rates), ((),) * len(rates))

    @classmethod
    def still(cls, grid: Grid) -> System:
        """Every rate that is to be found is 0."""
        velocities = grid.states[len(grid.states) - grid.n_velocities :]
        return cls.fixed([*((name,) for name in velocities), *[(0.0,)] * len(grid.unknown)])

    @property
    def values(self) -> np.ndarray:
        return np.array([r[at] for r, free in zip(*self, strict=True) for at in free], float)

    @property
    def owners(self) -> np.ndarray:
        """The state in whose rate each constant is."""
        return np.repeat(np.arange(len(self.free)), list(map(len, self.free)))

    def with_values(self, values: np.ndarray) -> System:
        rates, new = [list(rate) for rate in self.rates], iter(values.tolist())
        for rate, free in zip(rates, self.free, strict=True):
            for at in free:
                rate[at] = next(new)
        return System(tuple(map(tuple, rates)), self.free)

    def with_rate(self, state: int, rate: Sequence[Node], free: Sequence[int]) -> System:
        return System(
            (*self.rates[:state], tuple(rate), *self.rates[state + 1 :]),
            (*self.free[:state], tuple(free), *self.free[state + 1 :]),
        )


class Noise(NamedTuple):
    """For each state, as multiples of the grid's first estimate of its noise.

    Process noise stands for all that a system leaves out. It is that of a step of the mean length.
    """

    measurement: np.ndarray
    process: np.ndarray


class Linearised:
    """The gaps between nodes, as linear functions of the states and of the free constants."""

    def __init__(self, grid: Grid, system: System, states: np.ndarray) -> None:
        self.grid, self.system, self.states = grid, system, states
        left, right, h, n = grid.left, grid.left + 1, grid.steps, len(grid.states)
        self.at_nodes = np.hstack([states, grid.drives])
        self.rates, by_variables, by_constants = self._evaluate(self.at_nodes)
        halfway = (states[left] + states[right]) / 2 + h / 8 * (
            self.rates[left] - self.rates[right]
        )
        self.halfway = np.hstack([halfway, grid.halfway_drives[left]])
        self.halfway_rates, by_halfway, halfway_by_constants = self._evaluate(self.halfway)
        gaps = states[right] - states[left]
        gaps -= h / 6 * (self.rates[left] + 4 * self.halfway_rates + self.rates[right])

        h, one = h[:, :, None], np.eye(n)
        self._inner = inner = h * by_halfway[:, :, :n]
        before, after = h * by_variables[left, :, :n], h * by_variables[right, :, :n]
        self.by_left = -one - before / 6 - inner / 3 - inner @ before / 12
        self.by_right = one - after / 6 - inner / 3 + inner @ after / 12
        self.errors = np.where(grid.is_measured, grid.measured - states, 0)
        moved = (
            self.by_left @ self.errors[left, :, None] + self.by_right @ self.errors[right, :, None]
        )
        self.gaps = gaps + moved[:, :, 0]  # as they would be at the measured values
        self.by_constants = self.effects(system.owners, by_constants, halfway_by_constants)
        of_inputs = np.square(h * by_halfway[:, :, n:] * grid.drive_errors[left, None]).sum(axis=2)
        self.least_variances = grid.truncation[left] ** 2 + of_inputs

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rates, and their derivatives by the variables and by the constants."""
        names, n = self.grid.names, len(points)
        columns = dict(zip(names, np.ascontiguousarray(points.T), strict=True))
        rates = np.empty((n, len(self.grid.states)))
        by_variables, by_constants = np.zeros((*rates.shape, len(names))), []
        for state, (rate, free) in enumerate(zip(*self.system, strict=True)):
            leaves = {at: node for at, node in enumerate(rate) if isinstance(node, str)}
            rates[:, state], slopes = derivatives(rate, [*free, *leaves], columns, n)
            by_constants.append(slopes[:, : len(free)])
            for name, slope in zip(leaves.values(), slopes.T[len(free) :], strict=True):
                by_variables[:, state, names.index(name)] += slope
        if not math.isfinite(rates.sum() + by_variables.sum()):
            raise Undefined
        return rates, by_variables, np.hstack(by_constants)

    def effects(self, owners: np.ndarray, at_nodes: np.ndarray, halfway: np.ndarray) -> np.ndarray:
        """By (step, state, term), how the gaps change if a term is added to its owner's rate."""
        h, before, after = self.grid.steps, at_nodes[self.grid.left], at_nodes[self.grid.left + 1]
        effects = self._inner[:, :, owners] * (h / 12 * (after - before))[:, None, :]
        effects[:, owners, np.arange(len(owners))] -= h / 6 * (before + 4 * halfway + after)
        return effects

    @cached_property
    def transposes(self) -> list[np.ndarray]:
        """Of `by_left` and `by_right`, laid out for fast products."""
        return [np.ascontiguousarray(one.mT) for one in (self.by_left, self.by_right)]

    @cached_property
    def log_volume(self) -> float:
        """The Jacobian from states to gaps, which makes their density that of the measurements."""
        return float(np.linalg.slogdet(self.by_right)[1].sum())


class Whitened:
    """The same under some noise, transformed so that the gaps are independent, with variance 1."""

    def __init__(self, linear: Linearised, noise: Noise) -> None:
        self.linear, self.noise, grid = linear, noise, linear.grid
        largest = np.max(grid.noise.max(axis=0) * np.maximum(*noise) / grid.spans)
        loose = np.multiply(grid.spans, min(_LOOSE * largest, 3))
        self._variances = np.where(grid.is_measured, grid.noise * noise.measurement, loose) ** 2
        process = (grid.noise[grid.left] * noise.process) ** 2 * grid.steps / grid.steps.mean()
        self._factor, failure = lapack.dpbtrf(self._bands(process), lower=True)
        if failure or not np.isfinite(self._factor[0]).all():
            raise Undefined
        both = self.whiten(np.dstack([linear.gaps, linear.by_constants]))
        if not np.isfinite(both).all():
            raise Undefined
        self.gaps, self.jacobian = both[:, 0], both[:, 1:]
        # Constants that the data hardly tell apart may move by about their own size, and no more.
        damping = np.diag(1 / np.abs(linear.system.values).clip(1e-100))
        self.step = -solve(
            np.vstack([self.jacobian, damping]), np.pad(self.gaps, (0, len(damping)))
        )
        self.remainder = self.gaps + self.jacobian @ self.step
        unmeasured = (~grid.is_measured).sum(axis=0) @ np.log(loose)
        self._log_spread = np.log(self._factor[0]).sum() - linear.log_volume - unmeasured

    def _bands(self, process: np.ndarray) -> np.ndarray:
        """The gaps' covariance, in LAPACK's storage. Neighbouring steps share a node."""
        linear, left = self.linear, self.linear.grid.left
        n_steps, n = linear.gaps.shape
        first = linear.by_left * self._variances[left, None]
        second = linear.by_right * self._variances[left + 1, None]
        by_left, by_right = linear.transposes
        blocks = np.zeros((n_steps, 3 * n, n))
        blocks[:, :n] = first @ by_left + second @ by_right
        blocks[:-1, n : 2 * n] = first[1:] @ by_right[:-1] * (np.diff(left) == 1)[:, None, None]
        columns = np.arange(n)[:, None]
        bands = blocks[:, columns + np.arange(2 * n), columns]
        bands[:, :, 0] = bands[:, :, 0] * (1 + 1e-13) + process + linear.least_variances
        return bands.reshape(n_steps * n, 2 * n).T

    def whiten(self, effects: np.ndarray) -> np.ndarray:
        return lapack.dtbtrs(self._factor, effects.reshape(self._factor.shape[1], -1), uplo="L")[0]

    @property
    def chi_square(self) -> float:
        return float(self.remainder @ self.remainder)

    def cost(self, chi_square: float | None = None, is_noise_known: bool = False) -> float:
        """The negative log-likelihood. Noise that is not known may be larger than was thought."""
        n = self.linear.grid.freedom
        ratio = (self.chi_square if chi_square is None else chi_square) / n
        return self._log_spread + n / 2 * (
            ratio if is_noise_known or ratio < 1 else 1 + math.log(ratio)
        )

    def move(self) -> np.ndarray:
        """To the likeliest states, once the constants have taken their `step`."""
        linear, left = self.linear, self.linear.grid.left
        pulls = lapack.dtbtrs(self._factor, self.remainder[:, None], uplo="L", trans="T")[0]
        pulls, total = pulls.reshape(len(left), 1, -1), np.zeros_like(linear.states)
        total[left] += (pulls @ linear.by_left)[:, 0]
        total[left + 1] += (pulls @ linear.by_right)[:, 0]
        return linear.errors - self._variances * total


def solve(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares, whatever the columns' units."""
    lengths = np.abs(columns).max(axis=0) + 1e-300
    return np.linalg.lstsq(columns / lengths, target, rcond=1e-10)[0] / lengths
