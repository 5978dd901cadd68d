"""A system's trajectory from a start, by SciPy's solvers, in a bounded number of steps."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import LSODA

from sapwood.formula import Node
from sapwood.formula.evaluation import apply


class Drive(NamedTuple):
    """The inputs as a function of time. A longer step could miss a change in them."""

    at: Callable[[float], Sequence[float]] = lambda time: ()
    longest_step: float = np.inf


class Solver(NamedTuple):
    method: Any = LSODA
    tolerance: float = 1e-10
    most_steps: int = 500_000


def integrate(
    rates: Sequence[Sequence[Node]],
    names: Sequence[str],
    start: np.ndarray,
    times: np.ndarray,
    spans: Sequence[float] | np.ndarray,
    drive: Drive = Drive(),  # noqa: B008 (immutable)
    solver: Solver = Solver(),  # noqa: B008
) -> np.ndarray:
    """By (time, state), with NaN from where it blows up, is undefined or runs out of steps.

    `names` are the states and then the inputs. `spans` give the size of each state.
    """

    def slopes(elapsed: float, states: np.ndarray) -> np.ndarray:
        variables = dict(zip(names, (*states, *drive.at(times[0] + elapsed)), strict=True))
        found = np.array([apply(rate, variables) for rate in rates])
        if not np.isfinite(found).all():
            raise FloatingPointError
        return found

    result, done = np.full((len(times), len(rates)), np.nan), 1
    result[0], elapsed = start, times - times[0]
    distances, least = np.abs(elapsed), 1e-4 * solver.tolerance * np.array(spans)
    limits = {"rtol": solver.tolerance, "atol": least, "max_step": drive.longest_step}
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
        suppress(FloatingPointError),
    ):
        stepper = solver.method(slopes, 0.0, start, elapsed[-1], **limits)
        for _ in range(solver.most_steps):
            if done == len(times) or stepper.step() or stepper.t == stepper.t_old:
                break
            if (reached := distances.searchsorted(abs(stepper.t), "right")) > done:
                result[done:reached] = stepper.dense_output()(elapsed[done:reached]).T
                done = reached
    return result
