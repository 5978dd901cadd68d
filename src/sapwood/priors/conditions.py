"""A user's limits on a formula's shape, as linear inequalities in its values at many points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.formula.domain import Box

_MOST_CONDITIONS = 30_000
_MOST_CELLS = 3_000_000
_ROWS_FOR_A_POINT = 16  # that leaves some columns open
_EXACTLY = 1e-8  # of the target's span
_LEVEL = 0.01  # the share of that span by which a formula that has levelled off may yet move
_FAR, _FARTHEST = 1e4, 1e8  # times a column's range
_WIDEST_SWING = 10.0  # spans, on the way there


class Conditions(NamedTuple):
    """For each, the sum of `factors` times a formula's values at its `points` is at least `least`.

    Any prefix is a fair sample. `anchors` are the rows that a formula must pass through.
    """

    points: np.ndarray  # (3, condition, column)
    factors: np.ndarray  # (3, condition)
    least: np.ndarray
    anchors: tuple[np.ndarray, np.ndarray]
    margin: float = 0.0  # that is too small to matter

    def slack(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Negative or NaN for each that is broken by more than rounding."""
        with np.errstate(all="ignore"):
            terms = self.factors * [function(points) for points in self.points]
            return terms.sum(axis=0) + 1e-12 * np.abs(terms).sum(axis=0) - self.least

    def take(self, rows: Any) -> Conditions:
        points, factors = self.points[:, rows], self.factors[:, rows]
        return self._replace(points=points, factors=factors, least=self.least[rows])

    @property
    def inequalities(self) -> Conditions:
        """Without those at the anchors, which come last."""
        return self.take(slice(len(self.least) - 2 * len(self.anchors[1])))


@dataclass(frozen=True)
class Shape:
    """The limits, by variable. Each sign is 1 for rising or convex, and otherwise -1."""

    monotonic: Mapping[str, int]
    curvature: Mapping[str, int]
    levels_off: Sequence[str]
    bounds: tuple[float, float]
    through: Sequence[tuple[Mapping[str, float], float]]

    @property
    def variables(self) -> set[str]:
        return {*self.monotonic, *self.curvature, *self.levels_off}

    @property
    def has_more_than_trends(self) -> bool:
        return bool(
            self.curvature or self.levels_off or self.through or np.isfinite(self.bounds).any()
        )

    def conditions(self, box: Box, rows: np.ndarray, span: float = 1.0) -> Conditions | None:
        """In a box around these rows, for a target with this span."""
        if not (self.monotonic or self.has_more_than_trends):
            return None
        count = len(self.variables) + 1
        count = min(_MOST_CONDITIONS, _MOST_CELLS // len(box) + 1000) // count
        sampler = _Sampler(box, rows, count)
        parts = [_padded(*part) for part in self._inequalities(sampler, span)]
        X, y = sampler.anchors(self.through)
        exact = [_padded([X], [sign], sign * y - _EXACTLY * span) for sign in (1, -1)]
        points, factors, least = (
            np.concatenate(each, axis=-1) for each in zip(*parts, *exact, strict=True)
        )
        n_mixed = len(least) - 2 * len(y)
        order = np.append(sampler.rng.permutation(n_mixed), np.arange(n_mixed, len(least)))
        whole = Conditions(points.transpose(0, 2, 1), factors, least, (X, y), _EXACTLY * span / 10)
        return whole.take(order)

    def _inequalities(self, sampler: _Sampler, span: float) -> Iterator[tuple[list, list, Any]]:
        for name, sign in self.monotonic.items():
            yield sampler.steps(name, 2, (-2.5, -1)), [-sign, sign], 0.0
        for name, sign in self.curvature.items():
            yield sampler.steps(name, 3, (-1.7, -0.3)), [sign, -2 * sign, sign], 0.0
        for name in self.levels_off:
            near = sampler.points()
            spread = sampler.rng.uniform(1, 2, len(near))  # or a wave could be tuned to pass
            far, farthest = (
                sampler.beyond(near, name, times * spread) for times in (_FAR, _FARTHEST)
            )
            between = sampler.beyond(near, name, _FAR ** sampler.rng.uniform(-0.25, 1, len(near)))
            for sign in (1, -1):
                yield [far[::4], farthest[::4]], [sign, -sign], -_LEVEL * span
                yield [near[::4], between[::4]], [sign, -sign], -_WIDEST_SWING * span
        for sign, bound in zip((1, -1), self.bounds, strict=True):
            if np.isfinite(bound):
                yield [sampler.points(reach=1.0)], [sign], sign * bound


def _padded(points: list[np.ndarray], factors: list[float], least: Any) -> tuple[np.ndarray, ...]:
    """With three points for each condition, and the conditions along the last axis."""
    count = len(points[0])
    three = np.array([*points, *points, *points][:3]).transpose(0, 2, 1)
    return three, np.repeat([[*factors, 0, 0][:3]], count, axis=0).T, np.full(count, least, float)


class _Sampler:
    def __init__(self, box: Box, rows: np.ndarray, count: int) -> None:
        self.rng, self._names, self._rows, self._count = (
            np.random.default_rng(0),
            list(box),
            rows,
            count,
        )
        self._low, self._high = np.array(list(box.values())).T

    def points(self, reach: float = 0.0) -> np.ndarray:
        """Limits fail first at faces and corners, and matter most near the data.

        Some lie up to `reach` times the box's width outside it, on the same side of 0.
        """
        low, high, shape = self._low, self._high, (self._count, len(self._low))
        points = self.rng.uniform(-0.2, 1.2, shape).clip(0, 1) * (high - low) + low
        points[::3] = self._rows[self.rng.integers(len(self._rows), size=len(points[::3]))]
        outside = points[1::3] + reach * (2 * points[1::3] - low - high)
        points[1::3] = outside.clip(
            np.where(low >= 0, low, -np.inf), np.where(high <= 0, high, np.inf)
        )
        return points

    def steps(self, name: str, count: int, decades: tuple[float, float]) -> list[np.ndarray]:
        """Points in the box that lie evenly along one column."""
        at, points = self._names.index(name), self.points()
        step = (self._high - self._low)[at] * 10 ** self.rng.uniform(*decades, len(points))
        points[:, at] = np.minimum(points[:, at], self._high[at] - (count - 1) * step)
        return [points + np.outer(k * step, np.arange(points.shape[1]) == at) for k in range(count)]

    def beyond(self, points: np.ndarray, name: str, times: Any) -> np.ndarray:
        at, moved = self._names.index(name), points.copy()
        moved[:, at] = self._high[at] + times * (self._high - self._low)[at]
        return moved

    def anchors(
        self, through: Sequence[tuple[Mapping[str, float], float]]
    ) -> tuple[np.ndarray, np.ndarray]:
        X = self._rows[self.rng.integers(len(self._rows), size=_ROWS_FOR_A_POINT * len(through))]
        for turn, (point, _) in enumerate(through):
            X[turn :: len(through), list(map(self._names.index, point))] = list(point.values())
        return X, np.tile(np.array([value for _, value in through], float), _ROWS_FOR_A_POINT)
