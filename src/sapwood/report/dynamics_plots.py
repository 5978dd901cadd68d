"""Plots of a system of differential equations, beside the measurements."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sapwood.dynamics.grid import Grid
from sapwood.dynamics.simulation import Solver
from sapwood.dynamics.system import Dynamics
from sapwood.report.figures import (
    GREY,
    add_dots,
    add_legend,
    finished,
    labelled,
    limits,
    line_style,
    shortened,
)

MOST_TRAJECTORIES = 6
_MOST_DOTS = 600
_POINTS_ON_A_LINE = 1500
_MOST_PLANES = 3


class Course(NamedTuple):
    """One trajectory. Velocities were not measured, so theirs are the smoothed slopes."""

    label: str | None
    colour: str
    times: np.ndarray
    measured: np.ndarray
    slopes: np.ndarray
    fine_times: np.ndarray
    simulated: np.ndarray


def courses_of(system: Dynamics, grid: Grid) -> Iterator[Course]:
    """The first few, each simulated from its fitted start."""
    shown = grid.trajectories[:MOST_TRAJECTORIES]
    for at, nodes in enumerate(shown):
        times, n = grid.times[nodes], len(system.measured)
        inputs = dict(zip(grid.inputs, grid.drives[nodes].T, strict=True)) | {system.time: times}
        fine = np.linspace(times[0], times[-1], _POINTS_ON_A_LINE)
        start, formulas = system.member["starts"][at], [system.model.formulas]
        simulated = system.integrate(formulas, start, fine, inputs, Solver(tolerance=1e-8))[0]
        rows = nodes.start + np.flatnonzero(grid.is_measured[nodes].any(axis=1))
        rows = rows[:: 1 + len(rows) * len(shown) // _MOST_DOTS]
        measured = np.hstack([grid.measured[rows, :n], grid.smooth[rows, n:]])
        label, colour = system.details["trajectories"][at], line_style(at + 1)[0]
        yield Course(label, colour, grid.times[rows], measured, grid.slopes[rows], fine, simulated)


def plot_state(system: Dynamics, courses: Sequence[Course], state: int) -> Figure:
    name, clock = system.states[state], system.clock
    time = f"{clock.unit} from {clock.origin}" if clock else system.time
    ax, lines = labelled(None, shortened(name, 30), time, name), []
    for one in courses:
        add_dots(ax, one.times, one.measured[:, state], one.colour)
        lines += ax.plot(one.fine_times, one.simulated[:, state], color=_dark(one), linewidth=1.1)
    ax.set_ylim(_limits(courses, state))
    if len(courses) > 1 and not state:
        add_legend(ax, lines, [shortened(one.label, 16) for one in courses], ncols=2)
    return finished(ax)


def _dark(course: Course) -> str:
    """A lone trajectory's line must stand out from its many dots."""
    return line_style(0)[0] if course.label is None else course.colour


def _limits(courses: Sequence[Course], state: int) -> tuple[float, float]:
    """A simulation that strays must not flatten the measurements."""
    measured = np.concatenate([one.measured[:, state] for one in courses])
    simulated = np.concatenate([one.simulated[:, state] for one in courses])
    low, high = limits(measured)
    return limits(np.append(measured, simulated.clip(1.5 * low - high / 2, 1.5 * high - low / 2)))


def plot_phases(system: Dynamics, courses: Sequence[Course]) -> Iterator[tuple[str, Figure]]:
    """Pairs of states against each other; or a lone state's rate against it."""
    if len(system.states) == 1:
        yield f"The rate of {system.states[0]} against it", _plot_rate(system, courses)
    pairs = sorted(itertools.combinations(range(len(system.states)), 2), key=max)
    if n := system.details["n_velocities"]:
        pairs = [(at, n + at) for at in range(n)]
    for x, y in pairs[:_MOST_PLANES]:
        ax = labelled(None, "Phase plane", system.states[x], system.states[y])
        ends = _limits(courses, x), _limits(courses, y)
        if len(system.states) == 2 and system.model.variables <= set(system.states):
            across, up = np.meshgrid(*(np.linspace(*pair, 30) for pair in ends))
            flow = _rates(system, across.ravel(), up.ravel()).reshape(2, *across.shape)
            style = {"color": "#c4c4c4", "linewidth": 0.5, "arrowsize": 0.7, "density": 0.7}
            ax.streamplot(across, up, *np.ma.masked_invalid(flow), **style)
        for one in courses:
            add_dots(ax, one.measured[:, x], one.measured[:, y], one.colour)
            ax.plot(one.simulated[:, x], one.simulated[:, y], color=_dark(one), linewidth=0.9)
        ax.set(xlim=ends[0], ylim=ends[1])
        yield f"{system.states[y]} against {system.states[x]}", finished(ax)


def _rates(system: Dynamics, *states: np.ndarray) -> np.ndarray:
    idle = [np.zeros_like(states[0])] * len(system.inputs)
    return system.model.outputs(np.column_stack([*states, *idle]))


def _plot_rate(system: Dynamics, courses: Sequence[Course]) -> Figure:
    ax = labelled(None, "Phase line", system.states[0], system.equations[0][0])
    ax.axhline(0, color=GREY, linewidth=0.8)
    for one in courses:
        add_dots(ax, one.measured[:, 0], one.slopes[:, 0], one.colour)
    if system.model.variables <= set(system.states):
        values = np.concatenate([one.measured[:, 0] for one in courses])
        x = np.linspace(np.nanmin(values), np.nanmax(values), 200)
        ax.plot(x, _rates(system, x)[0], color=line_style(0)[0], linewidth=1.1)
    return finished(ax)
