"""Solving a formula for one input, with an interval from where its band meets the value."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sapwood.fitting.intervals import CurveIntervals

_N_POINTS = 200
_N_HALVINGS = 44


def _grid(low: float, high: float) -> np.ndarray:
    """Evenly spaced, and also by factors, since doses span many decades."""
    by_factors = np.geomspace(max(low, 1e-12 * high), high, _N_POINTS) if low >= 0 else [low]
    return np.union1d(np.linspace(low, high, _N_POINTS), by_factors)


def _edge(holds: Callable[[np.ndarray], np.ndarray], yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """By bisection, between points where a condition holds and points where it does not."""
    for _ in range(_N_HALVINGS):
        middle = (yes + no) / 2
        does = holds(middle)
        yes, no = np.where(does, middle, yes), np.where(does, no, middle)
    return yes


@np.errstate(all="ignore")
def solve_for(
    intervals: CurveIntervals,
    variable: str,
    rows: pd.DataFrame,
    targets: np.ndarray,
    known: tuple[float, float],
    level: float,
    observed: bool,
) -> pd.DataFrame:
    """Each solution's `value`, `low` and `high`, indexed by the position of its row.

    They are sought in the `known` range. Failing that, they are the first beyond it on either
    side, unless a pole comes before. An end of an interval that is never reached is infinite.
    """
    beyond = (known[1] - known[0] or abs(known[1]) or 1.0) * np.geomspace(1e-3, 1e3, _N_POINTS)
    grid = np.concatenate([_grid(*known), known[0] - beyond, known[1] + beyond])
    grid = np.union1d(grid, _grid(0, known[0]) if known[0] > 0 else [])
    grid = grid[np.append(True, np.diff(grid) > 1e-13 * np.abs(grid[1:]))]

    def table(cases: np.ndarray, x: np.ndarray) -> pd.DataFrame:
        return rows.iloc[cases].assign(**{variable: x})

    def miss(cases: np.ndarray, x: np.ndarray) -> np.ndarray:
        return intervals.formulas[0](table(cases, x)) - targets[cases]

    def is_in_band(cases: np.ndarray, x: np.ndarray) -> np.ndarray:
        ends = ["low", "high"] if observed else ["mean_low", "mean_high"]
        low, high = intervals.predict(table(cases, x), level)[ends].to_numpy().T
        return (low <= targets[cases]) & (targets[cases] <= high)

    every = np.repeat(np.arange(len(rows)), len(grid)), np.tile(grid, len(rows))
    misses = miss(*every).reshape(len(rows), -1)
    signs = np.sign(misses)
    is_crossing = (signs[:, :-1] * signs[:, 1:] <= 0) & (signs[:, 1:] != 0)
    cases, at = np.nonzero(is_crossing)
    roots = _edge(lambda x: miss(cases, x) * signs[cases, at + 1] <= 0, grid[at], grid[at + 1])
    # The sign also changes across a pole.
    is_root = np.abs(miss(cases, roots)) <= 1e-3 * np.abs(misses[cases, at + 1])
    is_root |= np.abs(miss(cases, roots)) <= 1e-9 * np.abs(targets[cases])
    is_known = is_root & (known[0] <= roots) & (roots <= known[1])
    is_above, is_below, is_new = roots > known[1], roots < known[0], np.diff(cases) != 0
    is_first = is_above & np.append(True, is_new | ~is_above[:-1])[: len(cases)]
    is_first |= is_below & np.append(is_new | ~is_below[1:], True)[: len(cases)]
    is_kept = is_known | (is_root & is_first & ~np.isin(cases, cases[is_known]))
    cases, roots = cases[is_kept], roots[is_kept]

    is_outside, found = ~is_in_band(*every).reshape(misses.shape)[cases], {"value": roots}
    for name, side in (("low", -1), ("high", 1)):
        distances = np.where(is_outside, side * (grid - roots[:, None]), -1)
        nearest = np.where(distances > 0, distances, np.inf).argmin(axis=1)
        ends = _edge(lambda x: is_in_band(cases, x), roots, grid[nearest])
        found[name] = np.where((distances > 0).any(axis=1), ends, side * np.inf)
    return pd.DataFrame(found, cases)
