"""Outliers: a few rows whose targets lie far beyond all others, for no reason in their columns."""

import math

import numpy as np

from sapwood.data.data import Data

_JUMP = 3  # times as far from the median as the next value
_FAR = 10  # times as far as the typical one
_MOST_OUTLIERS = 0.2
_NEIGHBOURS = 5
_CHANCE = 0.003  # that scattered rows seem to belong together
_MOST_SKIPPED = 30
_FEWEST_ROWS_TO_SKIP_ANY = 20


def jumps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances from the median, as multiples of the typical one, and the first past each jump."""
    distances = np.abs(values - np.median(values))
    uneven = distances[distances > 0]  # many targets may be 0
    if len(uneven) < 5:
        return distances, np.empty(0)
    typical, edge = np.quantile(uneven, [0.5, 1 - _MOST_OUTLIERS], method="lower")
    with np.errstate(over="ignore"):
        distances, far = distances / typical, np.sort(uneven[uneven >= edge]) / typical
    return distances, far[1:][(far[1:] / _JUMP > far[:-1]) & (far[1:] > _FAR)]


def belong_together(X: np.ndarray, is_far: np.ndarray) -> bool:
    """Whether these rows stand out in one column, or are often each other's neighbours."""
    far, others = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    far, others = far[:: 1 + len(far) // 200], others[:: 1 + len(others) // 2000]
    Z = X[np.append(far, others)]
    Z = Z / np.maximum(np.abs(Z).max(axis=0), 1e-300)  # so that squares cannot overflow
    Z = (Z - Z.mean(axis=0)) / np.maximum(Z.std(axis=0), 1e-12)
    if np.max(Z[: len(far)].sum(axis=0) ** 2) / len(far) > 2 * math.log(Z.shape[1] / _CHANCE):
        return True
    distances = np.array([np.square(Z - row).sum(axis=1) for row in Z[: len(far)]])
    np.fill_diagonal(distances, np.inf)
    # From the far end, so that rows with equal columns do not count as outlying neighbours first.
    nearest = np.argsort(distances[:, ::-1], kind="stable")[:, : min(_NEIGHBOURS, len(Z) - 1)]
    hits = int(np.sum(nearest >= len(others)))
    n, p = nearest.size, (len(far) - 1) / (len(Z) - 1)
    # The binomial tail. SciPy's takes longer to import than a small fit takes.
    return 1 - sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(hits)) < _CHANCE


def outlyingness(data: Data) -> np.ndarray:
    """For an outlier, how many times the typical distance it lies from the median; else 1."""
    distances, edges = jumps(data.y)
    for edge in edges:
        if not belong_together(data.X, distances >= edge):
            return np.where(distances < edge, 1.0, distances)
    return np.ones(len(distances))


def down_weighted(data: Data) -> Data:
    """With less weight on outliers, for a robust loss.

    Such a loss keeps them from pulling the constants. But formulas are compared by the ratio of
    their losses, and beside a target that is a thousand times too large, all of them look alike.
    Any cost that it kept would also reward a spike to reach it, so it keeps next to none.
    """
    if (excess := outlyingness(data)).max() == 1:
        return data
    weights = data.weights / excess.clip(1, 1e100) ** 2
    return data._replace(weights=weights / weights.mean())


def without_outliers(data: Data) -> Data:
    """Without a few outliers, each of which would get a spike under the squared loss."""
    if len(data.y) < _FEWEST_ROWS_TO_SKIP_ANY:
        return data
    is_outlier = outlyingness(data) > 1
    return data.take(~is_outlier) if 0 < is_outlier.sum() <= _MOST_SKIPPED else data


def beyond_a_jump(sizes: np.ndarray, factor: float = _JUMP) -> np.ndarray:
    """Whether each is among a few far larger than the rest. Fewer values need a larger jump."""
    ordered = np.sort(sizes[sizes > 0])
    if len(ordered) < 6:
        return np.zeros(len(sizes), bool)
    far = ordered[-1 - int(_MOST_OUTLIERS * len(ordered)) :]
    factor *= max(1, (30 / len(ordered)) ** 2)
    edges = far[1:][(far[1:] > factor * far[:-1]) & (far[1:] > _FAR * ordered[len(ordered) // 2])]
    return sizes >= edges.min(initial=np.inf)


def has_a_stray_cell(data: Data) -> np.ndarray:
    """Whether each row has a cell, such as -9999, far beyond its column, but an ordinary target."""
    is_stray, step = np.zeros(len(data.y), bool), 1 + len(data.y) // 1000
    low, middle, high = np.quantile(
        data.X[::step], [_MOST_OUTLIERS, 0.5, 1 - _MOST_OUTLIERS], axis=0
    )
    ends = np.abs(data.schema.ranges - middle).max(axis=0)
    # A label's effect may well lie far from the others, as that of December does in a shop.
    is_number = [name not in data.schema.factors for name in data.schema.variables]
    for at in np.flatnonzero((high > low) & (ends > _FAR * (high - low)) & is_number):
        is_stray |= beyond_a_jump(np.abs(data.X[:, at] - middle[at]), _FAR)
    if not is_stray.any() or is_stray.mean() > _MOST_OUTLIERS:
        return np.zeros_like(is_stray)
    others = data.y[~is_stray]
    return is_stray & (np.abs(data.y - np.median(others)) <= np.ptp(others))
