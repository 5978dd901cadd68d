"""What the selection sees of a long record, and what the default search sees of that."""

import math
from dataclasses import replace

import numpy as np

from sapwood.data import Data, Schema
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.trajectories import FEWEST_POINTS, Trajectories

MOST_NODES = 1500
_NODES_FOR_A_RANGE = 30  # enough to follow the states while they cross their range once
_FEWEST_KEPT = 40  # of a state's values in a trajectory
_LONGEST_STRETCH = 400
_MOST_SLOPES = 160


def working_grid(data: Trajectories, whole: Grid) -> Grid:
    """A dense record is thinned. Of one that is still long, stretches are taken."""
    grid, n_nodes = whole, len(whole.times)
    stride = int(
        min(math.ceil(n_nodes / MOST_NODES), n_nodes / (_NODES_FOR_A_RANGE * whole.way[-1] + 1))
    )
    if stride > 1:
        grid = Grid.of(_thinned(data, stride))
        if whole.n_velocities:
            grid = grid.with_velocities(whole.states[-whole.n_velocities :])
    if len(grid.times) <= 1.5 * MOST_NODES:
        return grid
    stretches = [
        slice(int(part[0]), int(part[-1]) + 1)
        for nodes in grid.trajectories
        for part in np.array_split(
            np.arange(nodes.start, nodes.stop),
            math.ceil((nodes.stop - nodes.start) / _LONGEST_STRETCH),
        )
    ]
    count = math.ceil(len(stretches) * MOST_NODES / len(grid.times))
    return grid.take(
        [stretches[at] for at in np.linspace(0, len(stretches) - 1, count).astype(int)]
    )


def _thinned(data: Trajectories, stride: int) -> Trajectories:
    """Each state keeps a share of its own values, since they may be measured at different times."""
    is_kept = np.zeros(len(data.times), bool)
    for rows in data.rows:
        for column in data.values[rows].T:
            known = np.flatnonzero(np.isfinite(column))
            is_kept[rows][known[:: np.clip(len(known) // _FEWEST_KEPT, 1, stride)]] = True
    arrays = ("times", "values", "drives", "pieces")
    return replace(data, **{name: getattr(data, name)[is_kept] for name in arrays})


def slopes_of(grid: Grid, state: int, schema: Schema) -> Data:
    """Smoothed states and one slope: half spread over time, and half over the way travelled."""
    progress = grid.way / (grid.way[-1] or 1) + np.linspace(0, 1, len(grid.times))
    count = min(_MOST_SLOPES, max(2 * grid.n_rows, 40))
    nodes = np.unique(progress.searchsorted((np.arange(count) + 0.5) / count * progress[-1]))
    before, after = (np.cumsum(grid.is_measured[::way], axis=0)[::way] > 0 for way in (1, -1))
    is_known = (before & after)[nodes, : len(grid.states) - grid.n_velocities].all(axis=1)
    nodes = nodes[is_known] if is_known.sum() >= FEWEST_POINTS else nodes
    points = np.hstack([grid.smooth, grid.drives])[nodes]
    return Data(points, grid.slopes[nodes, state], np.ones(len(nodes)), schema)
