"""A system's states: the measured columns, any velocities that go with them, and their units."""

from collections.abc import Mapping, Sequence

import numpy as np

from sapwood.data import Schema
from sapwood.data.inputs import Input
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.trajectories import Trajectories
from sapwood.priors.units import Units

_CLEAR_TURN = 0.1  # of the range
_STANDARD_DEVIATIONS_OF_A_TURN = 4


def grid_for(data: Trajectories, order: int | str) -> tuple[Grid, list[str]]:
    """The grid, and a note if it is of the second order unasked."""
    grid = Grid.of(data)
    is_implied = order == "auto" and len(grid.names) == 1 and _turns_back(grid)
    if order != 2 and not is_implied:
        return grid, []
    names = [f"{name}_dot" for name in grid.states]
    if taken := set(names) & {data.time, *grid.names}:
        raise ValueError(f"{taken.pop()!r} is the name for a velocity. Rename it, or use order 1.")
    note = (
        f"{grid.states[0]!r} turns back, which no first-order equation in it alone can do. So the "
        f"system is of the second order, with the velocity {names[0]!r} as a further state."
    )
    return grid.with_velocities(names), [note] * is_implied


def _turns_back(grid: Grid) -> bool:
    """Whether any trajectory both rises and falls by more than its noise could."""
    for nodes in grid.trajectories:
        course, noise = (one[nodes][grid.is_measured[nodes]] for one in (grid.smooth, grid.noise))
        rise = np.max(course - np.minimum.accumulate(course))
        fall = np.max(np.maximum.accumulate(course) - course)
        # Sparse samples make the noise seem larger than it is.
        least = min(_STANDARD_DEVIATIONS_OF_A_TURN * noise.max(), 0.5 * grid.spans[0])
        if min(rise, fall) > max(least, _CLEAR_TURN * grid.spans[0]):
            return True
    return False


def schema_of(grid: Grid) -> Schema:
    points = np.hstack([np.where(grid.is_measured, grid.measured, grid.smooth), grid.drives])
    ends = zip(grid.names, points.min(axis=0).tolist(), points.max(axis=0).tolist(), strict=True)
    return Schema(tuple(Input(name, (), low, high) for name, low, high in ends), columns=grid.names)


def units_of_rate(
    units: Units,
    time: str,
    states: Sequence[str],
    inputs: Sequence[str],
    n_velocities: int,
    state: int,
) -> Units:
    """With the rate as the target. The user's own target is the unit of time."""
    measured = states[: len(states) - n_velocities]
    columns = [*measured, *(name for name in inputs if name != time)]
    if not isinstance(given := units.columns, Mapping):
        if isinstance(given, str) or len(given) != len(columns):
            raise ValueError(f"units: give one for each of {columns}.")
        given = dict(zip(columns, given, strict=True))
    given = {time: units.target, **given}
    if missing := [name for name in measured if name not in given]:
        raise ValueError(f'units: none is given for {missing}. Use "" for a pure number.')

    def rate_of(name: str) -> str:
        return f"({given[name] or 1})/({given[time] or 1})"

    given |= dict(zip(states[len(measured) :], map(rate_of, measured), strict=False))
    others = {name: unit for name, unit in given.items() if name != time or time in inputs}
    return Units(others, rate_of(states[state]), units.constants_carry_units)
