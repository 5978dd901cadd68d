"""One search for a system of differential equations, from `Trajectories` to a `Result`."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sapwood.data import Schema
from sapwood.dynamics.collocation import Rate
from sapwood.dynamics.front import Front, Member
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.refitting import has_process_noise
from sapwood.dynamics.sampling import slopes_of, working_grid
from sapwood.dynamics.scoring import (
    Split,
    forecast,
    is_sound,
    short_stretches,
    squared_errors,
    variances,
)
from sapwood.dynamics.selection import Selection
from sapwood.dynamics.trajectories import Trajectories
from sapwood.kernels.threads import one_blas_thread
from sapwood.model import Generation, Result
from sapwood.search.loop import NoFormula
from sapwood.search.options import Options
from sapwood.search.run import Follow, search

_EFFORT_OF_ALL_SEARCHES = 1.5
_LEAST_EFFORT_OF_A_SEARCH = 0.5
# The shares of a time limit by which the searches, the two selections and the front are done.
_DEADLINES = (0.4, 0.55, 0.75, 0.9)
_POOR_FORECAST = 0.5  # R²
_STRAYING = 0.1  # the share of the variance left, beyond which process noise is worth a note


def discover(
    data: Trajectories,
    whole: Grid,
    schema: Schema,
    options: Mapping[int, Options],
    rng: np.random.Generator,
    follow: Follow,
) -> Result:
    """`options` are those for each state whose rate is to be found. All have the same budget.

    The score is that of the system which is found without the held-out measurements. The
    selection then goes on with all of them.
    """
    first = next(iter(options.values()))
    first.prepare_kernels()
    started, limit = time.monotonic(), first.time_limit or math.inf
    deadlines = [started + share * limit for share in _DEADLINES]
    effort = first.effort or (math.inf if first.time_limit else 1.0)
    with one_blas_thread(), np.errstate(all="ignore"):
        grid = working_grid(data, whole)
        split, prior = Split.of(grid, rng), Prior(grid, options)
        train = grid.take(split.train)
        found, history = _search_slopes(train, schema, options, rng, follow, deadlines[0])
        blind = Selection(train, prior, found, 0.4 * effort, deadlines[1])
        blind.run([])
        selection = Selection(grid, prior, found, 0.6 * effort, deadlines[2])
        selection.run([one.fitted.system for one in blind.ranked()[:1]])
        score = _held_out(blind, grid, split)
        front = Front(selection, split, whole, schema)
        members, choice, alternatives = front.members(lambda: time.monotonic() > deadlines[3])
    details = {
        "time": data.time,
        "by": data.by,
        "states": list(grid.states),
        "inputs": list(grid.inputs),
        "n_velocities": grid.n_velocities,
        "clock": data.clock and asdict(data.clock),
        "trajectories": data.labels,
        "held_out": score,
        "members": [one.details for one in members],
    }
    return replace(
        Result.of([one.candidate for one in members], choice, first.loss, history),
        notes=[*_notes(data, whole, members[choice], score), *_hint(first, members[choice])],
        alternatives=[one.candidate for one in alternatives],
        details=details,
    )


def _search_slopes(
    grid: Grid,
    schema: Schema,
    options: Mapping[int, Options],
    rng: np.random.Generator,
    follow: Follow,
    deadline: float,
) -> tuple[dict[int, list[Rate]], list[Generation]]:
    """For each rate, the search's choice and then its front; and all the epochs."""
    found, history = {}, list[Generation]()
    share = max(_EFFORT_OF_ALL_SEARCHES / len(options), _LEAST_EFFORT_OF_A_SEARCH)
    for done, (state, own) in enumerate(options.items()):
        seconds = own.time_limit and max(deadline - time.monotonic(), 0.01) / (len(options) - done)
        effort = None if seconds and not own.effort else share * (own.effort or 1)
        rows, own = slopes_of(grid, state, schema), replace(own, effort=effort, time_limit=seconds)
        try:
            result = search(rows, own, rng, follow=follow)
        except NoFormula as error:
            raise NoFormula(f"For the rate of {grid.states[state]!r}: {error}") from None
        found[state] = [one.formula.nodes for one in (result.chosen, *result.front)]
        history += [
            replace(one, generation=len(history) + one.generation) for one in result.generations()
        ]
    return found, history


def _held_out(blind: Selection, grid: Grid, split: Split) -> dict[str, Any]:
    """For each measured state, the error of the forecast, and of staying where it began."""
    leaders = (one.fitted for one in blind.ranked()[:4])
    leader = next(
        (one for one in leaders if is_sound(blind.grid, one.system.rates, one.states)), None
    )
    still = np.full(grid.smooth.shape, np.nan)
    for nodes in short_stretches(grid, split.held_out):
        still[nodes][1:] = grid.smooth[nodes.start]
    ahead = forecast(grid, split, leader.system.rates, leader.noise) if leader else still + np.inf
    errors = squared_errors(grid, ahead)
    return {
        "in_words": split.in_words,
        "r2": (1 - errors / variances(grid)).tolist(),
        "rms_error": np.sqrt(errors).tolist(),
        "rms_of_no_change": np.sqrt(squared_errors(grid, still)).tolist(),
    }


def _notes(
    data: Trajectories, whole: Grid, chosen: Member, score: Mapping[str, Any]
) -> Iterator[str]:
    n_measured, candidate = len(data.states), chosen.candidate
    if count := int(np.isfinite(data.values).sum() - whole.is_measured.sum()):
        yield f"Left out {count} of the values, which are far from their neighbours in time."
    are_constant = not any(one.variables for one in candidate.model.formulas[whole.n_velocities :])
    if are_constant and candidate.train_loss > _STRAYING:
        yield "Nothing was found: no system follows the measurements better than constant rates."
        return
    if poor := _names(data.states, np.array(score["r2"][:n_measured]) < _POOR_FORECAST):
        yield f"The forecast of {poor} was poor on {score['in_words']}, so do not rely on it."
    drifts = has_process_noise(chosen.fitted)
    if candidate.train_loss > _STRAYING and (straying := _names(whole.states, drifts)):
        yield (
            f"The system leaves part of the change in {straying} unexplained, beyond the noise of "
            "measurement. An input, a state or a term may be missing."
        )
    if candidate.undefined_where:
        yield f"The system is undefined where {' or '.join(candidate.undefined_where)}."


def _hint(options: Options, chosen: Member) -> Iterator[str]:
    if options.dimensions and chosen.candidate.train_loss > _STRAYING:
        yield "Every constant is a pure number. For rate constants, let constants carry units."


def _names(names: Sequence[str], is_meant: np.ndarray) -> str:
    return ", ".join(repr(name) for name, meant in zip(names, is_meant, strict=True) if meant)
