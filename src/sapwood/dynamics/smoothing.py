"""A first look at one measured state, with no model: its noise, its outliers and its course."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, sparse
from scipy.ndimage import uniform_filter1d

FINEST = 1e-7  # the least noise, as a share of a state's range
_FLOORS = (
    1.0,
    0.3,
    0.1,
    0.03,
    0.01,
    1e-3,
    1e-4,
    1e-5,
)  # of noise in proportion, as shares of the largest
_GAIN_FOR_PROPORTION = 4.0  # nats
_FREEDOM = 4  # of Student's t, so that fast stretches do not pass for noise
_STANDARD_DEVIATIONS_OF_A_SPIKE = 6


def differences(times: np.ndarray, pieces: np.ndarray, order: int) -> sparse.csr_array:
    """Each row estimates a derivative from `order + 1` neighbours in one trajectory."""
    firsts = np.flatnonzero(pieces[: len(pieces) - order] == pieces[order:])
    places = firsts[:, None] + np.arange(order + 1)
    gaps = times[places][:, :, None] - times[places][:, None, :] + np.eye(order + 1)
    weights = math.factorial(order) / gaps.prod(axis=2)
    starts = np.arange(len(firsts) + 1) * (order + 1)
    return sparse.csr_array((weights.ravel(), places.ravel(), starts), (len(firsts), len(times)))


def _highest_order(pieces: np.ndarray, wanted: int) -> int:
    return int(np.clip(np.median(np.bincount(pieces)[pieces]) // 2, 2, wanted))


def _neighbours(values: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """By row, the two values before it and the two after, with NaN beyond its trajectory."""
    around, owners = (
        sliding_window_view(np.pad(one.astype(float), 2, constant_values=np.nan), 5)
        for one in (values, pieces)
    )
    return np.where(owners == pieces[:, None], around, np.nan)[:, [0, 1, 3, 4]]


def noise_of(times: np.ndarray, values: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Each value's standard deviation: the same for all, or in proportion above a floor.

    High differences leave only noise, unless the samples are sparse. So this is an upper bound.
    """
    rough = differences(times, pieces, _highest_order(pieces, 5))
    errors, least = rough @ values, FINEST * np.ptp(values)
    levels = np.sqrt(np.nanmean(_neighbours(values, pieces) ** 2, axis=1))
    fits = []
    for floor in (math.inf, *_FLOORS):
        shape = np.hypot(1, levels / (floor * levels.max()))
        spreads = np.sqrt(rough.power(2) @ shape**2)
        # Values far below the floor may have no noise to speak of, and must not set the scale.
        ratios, is_above = np.abs(errors / spreads), rough.power(2) @ (shape**2 - 2) > 0
        typical = max(np.median(ratios), np.median(ratios[is_above]) if is_above.sum() > 20 else 0)
        scale = max(1.4826 * typical, least / shape.max())
        tails = np.log1p((errors / (scale * spreads)) ** 2 / _FREEDOM) * (_FREEDOM + 1) / 2
        # Neighbouring differences share their values, so each tells about half as much.
        cost = np.sum(np.log(scale * spreads) + tails) / 2
        fits.append((cost + _GAIN_FOR_PROPORTION * (floor < math.inf), scale * shape))
    return np.maximum(min(fits, key=lambda fit: fit[0])[1], least)


def spikes(values: np.ndarray, pieces: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Whether each value is far from its neighbours on both sides, which agree."""
    near = _neighbours(values, pieces)
    is_inside = np.isfinite(near[:, 1:3]).all(axis=1)
    spread = np.nanmax(near, axis=1) - np.nanmin(near, axis=1)
    steps = uniform_filter1d(spread, 15) / 2
    allowed = _STANDARD_DEVIATIONS_OF_A_SPIKE * noise + 2 * np.maximum(spread, steps)
    return is_inside & (np.abs(values - np.nanmedian(near, axis=1)) > allowed)


def smoothed(
    times: np.ndarray, values: np.ndarray, pieces: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """A Whittaker smoother of the likeliest stiffness, which gives way where the state is fast."""
    order = _highest_order(pieces, 3)
    rough = differences(times, pieces, order)
    errors, of_noise = rough @ values, (rough * noise**2) @ rough.T
    bands = np.array(
        [np.pad(of_noise.diagonal(k), (0, k)) for k in range(order + 1) if k < len(errors)]
    )
    bands[0] *= 1 + 1e-13

    def attempt(variances: np.ndarray) -> tuple[float, np.ndarray]:
        factor = linalg.cholesky_banded(np.vstack([bands[0] + variances, bands[1:]]), lower=True)
        pulls = linalg.cho_solve_banded((factor, True), errors)
        return errors @ pulls / 2 + np.log(factor[0]).sum(), pulls

    shape, result = np.ones(len(errors)), values
    for _ in range(3):
        least, most = 1e-11 * np.median(bands[0] / shape), 10 * np.mean(errors**2 / shape)
        levels = np.geomspace(least, max(most, least), 24)
        pulls = min((attempt(level * shape) for level in levels), key=lambda one: one[0])[1]
        result = values - noise**2 * (rough.T @ pulls)
        local = uniform_filter1d((rough @ result) ** 2, 15).clip(0)
        shape = (local / (local.mean() or 1.0) + 1e-6) ** 0.75
    return result
