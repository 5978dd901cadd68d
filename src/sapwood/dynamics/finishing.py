"""From a fitted system to one that a person would write, and the uncertainty of its constants."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.dynamics.collocation import Linearised, Rate, System, Whitened
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.refitting import Fitted, refit
from sapwood.fitting.constants import Fit, identifiable_constants, inexact_constants
from sapwood.fitting.snapping import roundings, snaps
from sapwood.formula import Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.numbers import as_exact
from sapwood.formula.ones import without_ones
from sapwood.losses.regression import Squared

_COST_OF_A_SNAP = 4.5  # nats, or three standard errors
_COST_OF_ROUNDING = 0.5


def finished(fitted: Fitted, prior: Prior) -> tuple[Rate, ...]:
    """With exact numbers where the data cannot tell the difference, and the others rounded."""
    system = _snapped(fitted, prior).system
    writer = replace(prior.writer, spells=True)
    rates = [tuple(writer(Simplifier()(rate))) for rate in system.rates]
    white = _around(fitted, System(tuple(rates), tuple(tuple(inexact_constants(r)) for r in rates)))
    for nodes in roundings(_as_fit(white), white.linear.grid.freedom):
        short = System.fixed(_split(nodes, rates))
        harm = (_around(fitted, short).chi_square - white.gaps @ white.gaps) / 2
        if harm < _COST_OF_ROUNDING * _doubt(white) and prior.allows_all(short):
            return tuple(tuple(without_ones(rate)) for rate in short.rates)
    return tuple(rates)


def uncertainty(fitted: Fitted, rates: Sequence[Rate]) -> dict[str, Any]:
    """As plain data: the positions of each rate's constants, and their covariance.

    That includes how far they are from the likeliest, if they were snapped or fitted to retrace.
    """
    linear = fitted.white.linear
    rows = Data.of(linear.at_nodes, linear.rates[:, 0], linear.grid.names)
    free = [identifiable_constants(rate, rows, Squared()) if rate != (0,) else [] for rate in rates]
    white = _around(fitted, System(tuple(rates), tuple(map(tuple, free))))
    fit, covariance = _as_fit(white), np.outer(white.step, white.step)
    freedom = max(linear.grid.freedom - len(fit.free), 1)
    if fit.free:
        covariance += fit.inverse_curvature() * (fit.errors @ fit.errors) / freedom
    return {"positions": free, "covariance": covariance.tolist(), "freedom": freedom}


def _around(fitted: Fitted, system: System) -> Whitened:
    return Whitened(Linearised(fitted.white.linear.grid, system, fitted.states), fitted.noise)


def _doubt(white: Whitened) -> float:
    """How many times larger the constants' variance is for the steps' own error.

    That error does not average out as noise does. It matters only for nearly exact data.
    """
    grid = white.linear.grid
    return 1 + float(np.square(white.whiten(grid.truncation[grid.left])).sum()) / 4


def _as_fit(white: Whitened) -> Fit:
    """All the rates end to end, with errors in shares of the states' ranges."""
    grid, (rates, free) = white.linear.grid, white.linear.system
    starts = itertools.accumulate(map(len, rates), initial=0)
    positions = [start + at for start, own in zip(starts, free, strict=False) for at in own]
    scale = np.mean(grid.noise * np.maximum(*white.noise) / grid.spans)
    error = (
        scale
        * np.sqrt(_doubt(white))
        * np.sqrt(max(white.chi_square, grid.freedom - len(positions), 1) / len(white.gaps))
    )
    nodes = list(itertools.chain(*rates))
    return Fit(nodes, positions, scale**2, np.full(len(white.gaps), error), scale * white.jacobian)


def _split(nodes: Sequence[Node], like: Sequence[Rate]) -> tuple[Rate, ...]:
    rest = iter(nodes)
    return tuple(tuple(itertools.islice(rest, len(rate))) for rate in like)


def _is_plain(value: Any) -> bool:
    """Rates hold no π or roots, so a match with one is a coincidence."""
    exact = as_exact(value)
    return not exact or not (exact.pi_power or exact.is_root)


def _snapped(fitted: Fitted, prior: Prior) -> Fitted:
    grid, (rates, free) = fitted.white.linear.grid, fitted.system
    every = snaps(_as_fit(fitted.white), grid.freedom, in_user_units=True)
    steps = list(itertools.takewhile(lambda step: _is_plain(step.nodes[step.position]), every))
    starts = list(itertools.accumulate(map(len, rates), initial=0))
    for count in dict.fromkeys((len(steps), (len(steps) + 1) // 2)) if steps else ():
        fixed = {step.position for step in steps[:count]}
        left = (
            tuple(at for at in own if starts[k] + at not in fixed) for k, own in enumerate(free)
        )
        system = System(_split(steps[count - 1].nodes, rates), tuple(left))
        trial = refit(grid, system, fitted.states, fitted.noise)
        if (
            trial
            and trial.cost < fitted.cost + _COST_OF_A_SNAP * count * _doubt(fitted.white)
            and prior.allows_all(trial.system)
        ):
            return trial
    return fitted
