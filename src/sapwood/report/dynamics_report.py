"""One self-contained page about a system of differential equations."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from sapwood._util.files import replacing
from sapwood.dynamics.intervals import SystemIntervals
from sapwood.dynamics.states import grid_for
from sapwood.dynamics.system import Dynamics, Rates
from sapwood.dynamics.trajectories import Trajectories
from sapwood.report.dynamics_plots import courses_of, plot_phases, plot_state
from sapwood.report.mathml import LINES, to_mathml
from sapwood.report.pages import inline_svg, render_page


def write_dynamics_report(
    model: Any, frame: Any, path: str | PathLike[str], *, notes: Sequence[str] = ()
) -> None:
    """Write a page with a system, its trajectories, its phase plane, its scores and its front.

    Parameters
    ----------
    model : SymbolicODE
        Fitted or loaded.
    frame : DataFrame
        The table that it was fitted on.
    path : str or path-like
        The HTML file, which is replaced in one step.
    notes : sequence of str, optional
        What to say of how the table was read.
    """
    result = model.result_
    system = Dynamics.of(result)
    data = Trajectories.of(frame, system.time, system.details["by"], system.inputs)
    if (data.states, data.labels) != (system.measured, system.details["trajectories"]):
        raise ValueError("This is not the table that the model was fitted on.")
    grid, _ = grid_for(data, 2 if system.details["n_velocities"] else 1)
    courses = list(courses_of(system, grid))
    page = render_page(
        "dynamics.html",
        title=f"Differential equations for {', '.join(system.measured)}",
        lines=LINES,
        equations=to_mathml(system.equations),
        system=system,
        n_rows=len(data.times),
        n_trajectories=len(data.labels),
        n_shown=len(courses),
        warnings=result.notes,
        notes=notes,
        states=[
            inline_svg(plot_state(system, courses, at), f"{name} over time")
            for at, name in enumerate(system.measured)
        ],
        phases=[inline_svg(figure, words) for words, figure in plot_phases(system, courses)],
        constants=SystemIntervals.of(system).constants(),
        front=[(one, Rates(system.states, one.model.formulas)) for one in result.front],
        choice=result.choice,
        alternatives=[Rates(system.states, one.model.formulas) for one in result.alternatives],
    )
    with replacing(path) as file:
        file.write(page.encode())
