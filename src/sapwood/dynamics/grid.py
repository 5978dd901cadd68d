"""`Grid`: the times at which a system's states are estimated, and what is known at each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import Akima1DInterpolator, make_interp_spline
from scipy.ndimage import maximum_filter1d

from sapwood.dynamics.smoothing import differences, noise_of, smoothed, spikes
from sapwood.dynamics.trajectories import FEWEST_IN_A_TRAJECTORY, Trajectories, slices

_FEWEST_NODES = 160
_FEWEST_STEPS_IN_A_TRAJECTORY = 12
_WIDEST_SWING = 1.5  # of a spline, as a multiple of its points' range
_TRUNCATION = 10 / 720  # Simpson's rule's error, with room for its adding up over the steps


@dataclass(frozen=True)
class Grid:
    """Arrays by node, or by (node, state or input). Long steps are divided by unmeasured nodes."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    n_velocities: int  # the last states, which are the rates of the first
    spans: tuple[float, ...]  # each state's range
    times: np.ndarray
    pieces: np.ndarray
    measured: np.ndarray  # or NaN
    noise: np.ndarray  # a first estimate of its standard deviation
    smooth: np.ndarray
    slopes: np.ndarray
    truncation: np.ndarray  # of the step from this node
    drives: np.ndarray
    halfway_drives: np.ndarray
    drive_errors: np.ndarray

    @classmethod
    def of(cls, data: Trajectories) -> Grid:
        """Spikes count as not measured."""
        times, pieces, places = _nodes(data)
        measured = np.full((len(times), len(data.states)), np.nan)
        measured[places] = data.values
        described = [_describe(times, pieces, column) for column in measured.T]
        measured, noise, smooth, slopes = np.transpose(described, (1, 2, 0))
        drives = np.zeros((3, len(times), len(data.inputs)))
        for rows, nodes in zip(data.rows, slices(pieces), strict=True) if data.inputs else ():
            drives[:, nodes] = _drives(data.times[rows], data.drives[rows], times[nodes])
        spans: tuple[float, ...] = tuple(np.nanmax(measured, axis=0) - np.nanmin(measured, axis=0))
        known = measured, noise, smooth, slopes, _truncation(times, pieces, smooth)
        return cls(data.states, data.inputs, 0, spans, times, pieces, *known, *drives)

    def with_velocities(self, names: Sequence[str]) -> Grid:
        """With each state's rate as a further state, which was never measured."""
        accelerations = [
            _curves(self.times, self.pieces, one, np.isfinite(one))[1] for one in self.slopes.T
        ]
        spans = np.abs(self.slopes).max(axis=0)
        smooth = np.hstack([self.smooth, self.slopes])
        return replace(
            self,
            states=(*self.states, *names),
            n_velocities=len(names),
            spans=(*self.spans, *spans),
            measured=np.hstack([self.measured, self.measured * np.nan]),
            noise=np.hstack([self.noise, self.noise * spans / self.spans]),
            smooth=smooth,
            slopes=np.column_stack([self.slopes, *accelerations]),
            truncation=_truncation(self.times, self.pieces, smooth),
        )

    def take(self, stretches: Sequence[slice]) -> Grid:
        """Each stretch of nodes becomes a trajectory."""
        nodes = [np.arange(one.start, one.stop) for one in stretches]
        arrays = (field.name for field in fields(self) if field.type is np.ndarray)
        taken = {name: getattr(self, name)[np.concatenate(nodes)] for name in arrays}
        taken["pieces"] = np.repeat(np.arange(len(nodes)), list(map(len, nodes)))
        return replace(self, **taken)

    @property
    def names(self) -> tuple[str, ...]:
        return self.states + self.inputs

    @property
    def unknown(self) -> range:
        """The states whose rates are to be found."""
        return range(self.n_velocities, len(self.states))

    @cached_property
    def trajectories(self) -> list[slice]:
        return slices(self.pieces)

    @cached_property
    def left(self) -> np.ndarray:
        """The node at which each step begins."""
        return np.flatnonzero(np.diff(self.pieces) == 0)

    @cached_property
    def steps(self) -> np.ndarray:
        return np.diff(self.times)[self.left, None]

    @cached_property
    def way(self) -> np.ndarray:
        """How far the smoothed states have travelled at each node, in ranges."""
        moves = np.linalg.norm(np.diff(self.smooth / self.spans, axis=0), axis=1)
        return np.append(0, np.cumsum(moves * (np.diff(self.pieces) == 0)))

    @cached_property
    def is_measured(self) -> np.ndarray:
        return np.isfinite(self.measured)

    @cached_property
    def n_rows(self) -> int:
        return int(self.is_measured.any(axis=1).sum())

    @cached_property
    def freedom(self) -> int:
        """The measurements, less those that the trajectories' starts take."""
        return max(int(self.is_measured.sum()) - len(self.trajectories) * len(self.states), 1)


def _nodes(data: Trajectories) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their times and trajectories, and the node of each row."""
    steps = np.append(np.diff(data.times) * (np.diff(data.pieces) == 0), 0)
    lengths = np.bincount(data.pieces, steps)[data.pieces]
    usual = steps.sum() / max(len(steps), _FEWEST_NODES)
    longest = np.minimum(usual, lengths / _FEWEST_STEPS_IN_A_TRAJECTORY)
    counts = np.maximum(np.round(steps / longest), 1).astype(np.intp)
    places, rows = np.cumsum(counts) - counts, np.repeat(np.arange(len(steps)), counts)
    shares = (np.arange(len(rows)) - places[rows]) / counts[rows]
    return data.times[rows] + shares * steps[rows], data.pieces[rows], places


def _describe(times: np.ndarray, pieces: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """One state without its spikes; its noise; its course; and its slope."""
    values, at = values.copy(), np.isfinite(values)
    scaled = times / np.median(np.diff(times)[np.diff(pieces) == 0])
    is_spike = spikes(values[at], pieces[at], noise_of(scaled[at], values[at], pieces[at]))
    is_spike &= np.bincount(pieces[at], ~is_spike)[pieces[at]] >= FEWEST_IN_A_TRAJECTORY
    if np.ptp(values[at][~is_spike]):
        values[np.flatnonzero(at)[is_spike]] = np.nan
    at, course = np.isfinite(values), values.copy()
    noise = noise_of(scaled[at], values[at], pieces[at])
    course[at] = smoothed(scaled[at], values[at], pieces[at], noise)
    everywhere = np.interp(np.arange(len(at)), np.flatnonzero(at), noise)
    return [values, everywhere, *_curves(times, pieces, course, at)]


def _curves(
    times: np.ndarray, pieces: np.ndarray, values: np.ndarray, is_known: np.ndarray
) -> np.ndarray:
    """A spline through the known values, and its slope. Beyond them it is level."""
    curves = np.zeros((2, len(times)))
    for nodes in slices(pieces):
        t, y = times[nodes][is_known[nodes]], values[nodes][is_known[nodes]]
        steps = np.diff(t)  # a high degree would swing wide in a gap
        is_dense = len(t) > 30 and steps.max() < 4 * np.median(steps)
        spline = make_interp_spline(t, y, 5 if is_dense else min(3, len(t) - 1))
        if np.ptp(spline(within := times[nodes].clip(t[0], t[-1]))) > _WIDEST_SWING * np.ptp(y):
            spline = make_interp_spline(t, y, 1)
        curves[:, nodes] = spline(within), spline(within, 1)
    return curves


def _truncation(times: np.ndarray, pieces: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    errors = np.zeros_like(smooth)
    for nodes in slices(pieces):
        t = (times[nodes] - times[nodes][0]) / np.ptp(times[nodes])
        fifth = np.abs(differences(t, pieces[nodes], 5) @ smooth[nodes])
        near = maximum_filter1d(np.pad(fifth, ((2, 3), (0, 0)), "edge"), 3, axis=0)
        errors[nodes] = _TRUNCATION * near * np.append(np.diff(t), 0)[:, None] ** 5
    return errors


def interpolator(times: np.ndarray, drives: np.ndarray) -> Akima1DInterpolator:
    """Inputs between their samples: smooth where they are, and with no overshoot at a step."""
    return Akima1DInterpolator(times, drives, method="makima", extrapolate=True)


def _drives(given: np.ndarray, drives: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The inputs at the nodes, halfway to the next, and how far off their mean may be."""
    curve, padded = interpolator(given, drives), np.pad(drives, ((1, 1), (0, 0)), "edge")
    slopes = np.diff(padded, axis=0) / np.pad(np.diff(given), 1, "edge")[:, None]
    slopes[[0, -1]] = slopes[[1, -2]]
    errors = np.abs(np.diff(slopes, 2, axis=0)) * np.diff(given)[:, None] / 4
    rows = (given.searchsorted(times, "right") - 1).clip(0, len(errors) - 1)
    return [curve(times), curve(times + np.append(np.diff(times), 0) / 2), errors[rows]]
