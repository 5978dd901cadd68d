"""How far a system's simulated trajectories are from the measurements, seen or held out."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.integrate import RK45

from sapwood.data.splitting import split_off
from sapwood.dynamics.collocation import Noise, Rate, System
from sapwood.dynamics.grid import Grid, interpolator
from sapwood.dynamics.refitting import refit
from sapwood.dynamics.simulation import Drive, Solver, integrate

_HELD_OUT_TIME = 0.2
_HELD_OUT_TRAJECTORIES = 0.25
_FEWEST_TO_HOLD_ONE_OUT = 4
_LEAD_IN = 0.15  # of a held-out trajectory, which gives the state that its forecast starts from
_HORIZON = 6.0  # ranges that the states travel, or about two cycles, before a forecast starts anew
_MEMORY = 150  # nodes before a forecast, which give the state that it starts from
_BLOWN_UP = 100.0  # ranges away from the data
_STEPS_FOR_A_NODE = 5  # an explicit solver needs more only if the system is stiff


class Split(NamedTuple):
    """Stretches of nodes. The first node of a held-out one is the last that is known."""

    train: list[slice]
    held_out: list[slice]
    in_words: str

    @classmethod
    def of(cls, grid: Grid, rng: np.random.Generator) -> Split:
        """A quarter of the trajectories, or of fewer than four the end of each."""

        def node_at(nodes: slice, share: float) -> int:
            rows = nodes.start + np.flatnonzero(grid.is_measured[nodes].any(axis=1))
            rows = rows if len(rows) > 2 else np.arange(nodes.start, nodes.stop)
            return int(rows[np.clip(int(share * len(rows)), 1, len(rows) - 2)])

        whole = grid.trajectories
        if len(whole) < _FEWEST_TO_HOLD_ONE_OUT:
            cuts = [(one, node_at(one, 1 - _HELD_OUT_TIME)) for one in whole]
            train = [slice(one.start, cut + 1) for one, cut in cuts]
            held_out = [slice(cut, one.stop) for one, cut in cuts]
            return cls(train, held_out, "the last fifth of the time")
        kept, left = map(sorted, split_off(rng.permutation(len(whole)), _HELD_OUT_TRAJECTORIES))
        held_out = [slice(node_at(whole[at], _LEAD_IN), whole[at].stop) for at in left]
        return cls([whole[at] for at in kept], held_out, "a quarter of the trajectories")


def short_stretches(grid: Grid, stretches: Sequence[slice]) -> list[slice]:
    """Cut so short that a chaotic system can be followed. Each begins where the last ended."""
    pieces = []
    for nodes in stretches:
        way = grid.way[nodes] - grid.way[nodes.start]
        count = max(round(way[-1] / _HORIZON), 1)
        cuts = way.searchsorted(way[-1] * np.arange(count) / count)
        edges = nodes.start + np.union1d(cuts, len(way) - 1)
        pieces += [slice(int(a), int(b) + 1) for a, b in itertools.pairwise(edges)]
    return pieces


def simulated(
    grid: Grid, rates: Sequence[Rate], stretches: Sequence[slice], starts: np.ndarray
) -> np.ndarray:
    """By (node, state), after each stretch's start. Infinite where it failed, and NaN elsewhere."""
    result = np.full(grid.smooth.shape, np.nan)
    for nodes, start in zip(stretches, starts, strict=True):
        times, drive = grid.times[nodes], Drive()
        if grid.inputs:
            drive = Drive(interpolator(times, grid.drives[nodes]), 2 * np.diff(times).mean())
        solver = Solver(RK45, 1e-6, 200 + _STEPS_FOR_A_NODE * len(times))
        found = integrate(rates, grid.names, start, times, grid.spans, drive, solver)
        is_near = np.abs(found - grid.smooth[nodes]) < _BLOWN_UP * np.array(grid.spans)
        result[nodes][1:] = np.where(is_near, found, np.inf)[1:]
    return result


def is_sound(grid: Grid, rates: Sequence[Rate], states: np.ndarray) -> bool:
    """Whether it neither blows up nor is stiff, from each trajectory's start to its end."""
    starts = states[[one.start for one in grid.trajectories]]
    return not np.isinf(simulated(grid, rates, grid.trajectories, starts)).any()


def retracing_error(grid: Grid, rates: Sequence[Rate], states: np.ndarray) -> float:
    """That of short stretches, each simulated from the fitted `states`."""
    stretches = short_stretches(grid, grid.trajectories)
    starts = states[[one.start for one in stretches]]
    return unexplained(grid, simulated(grid, rates, stretches, starts))


def forecast(grid: Grid, split: Split, rates: Sequence[Rate], noise: Noise) -> np.ndarray:
    """The held-out nodes, simulated from states that only earlier measurements tell."""
    stretches = short_stretches(grid, split.held_out)
    firsts = [grid.trajectories[grid.pieces[one.start]].start for one in stretches]
    past = grid.take(
        [
            slice(max(first, one.start - _MEMORY), one.start + 1)
            for first, one in zip(firsts, stretches, strict=True)
        ]
    )
    fitted = refit(past, System.fixed(rates), past.smooth, noise)
    ends = [one.stop - 1 for one in past.trajectories]
    return simulated(grid, rates, stretches, (fitted.states if fitted else past.smooth)[ends])


def squared_errors(grid: Grid, simulation: np.ndarray) -> np.ndarray:
    """The mean for each measured state, where there is a simulation. NaN if there is none."""
    errors = np.square(simulation - grid.measured)[:, : len(grid.states) - grid.n_velocities]
    with np.errstate(invalid="ignore"):
        return np.nansum(errors, axis=0) / (~np.isnan(errors)).sum(axis=0)


def variances(grid: Grid) -> np.ndarray:
    return np.nanvar(grid.measured[:, : len(grid.states) - grid.n_velocities], axis=0)


def unexplained(grid: Grid, simulation: np.ndarray) -> float:
    """The mean of the states' squared errors, each over the state's variance in all the data."""
    shares = squared_errors(grid, simulation) / variances(grid)
    return float(np.nanmean(shares)) if not np.isnan(shares).all() else np.nan
