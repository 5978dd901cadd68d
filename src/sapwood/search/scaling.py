"""The standardised columns that the kernels see, and the way back to the user's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.data import Data
from sapwood.formula import Node
from sapwood.formula.domain import Box
from sapwood.formula.postfix import substitute
from sapwood.kernels.terms.problem import Traits
from sapwood.kernels.terms.records import LOOKUP, TWO_VALUED
from sapwood.operators import OPERATORS
from sapwood.priors.criterion import charges_of, repeats_of

_ADD, _SUB, _MUL, _DIV = (OPERATORS[name] for name in ("add", "sub", "mul", "div"))
_FEW_COLUMNS = 32
_FAR_FROM_ZERO = 20  # ranges; past that, a column's own zero means nothing to a formula


def widened(low: np.ndarray, high: np.ndarray, margin: float, least_share: float) -> np.ndarray:
    """Ranges widened by a share on each side. A side that would cross 0 stops short of it."""
    extra = margin * (high - low)
    below = np.where(low >= 0, np.maximum(low - extra, least_share * low), low - extra)
    above = np.where(high <= 0, np.minimum(high + extra, least_share * high), high + extra)
    return np.array([below, above])


def near_and_far(low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """Where a formula should stay in proportion, and where it should have no pole."""
    return [widened(low, high, 0.1, 0.7), widened(low, high, 1.0, 0.02)]


def probes_of(names: Sequence[str], low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """Each column's values at some points of each of those boxes, many on their faces."""
    shares = np.random.default_rng(0).uniform(-0.3, 1.3, (min(len(names), 64), 200)).clip(0, 1)
    ends = np.transpose(near_and_far(low, high))[..., None]
    return {
        name: a + (b - a) * shares[at % 64]
        for at, (name, (a, b)) in enumerate(zip(names, ends, strict=True))
    }


def promised_box(names: Sequence[str], low: np.ndarray, high: np.ndarray) -> Box:
    """Where a formula is certain to be finite."""
    return dict(zip(names, map(tuple, widened(low, high, 0.1, 0.02).T.tolist()), strict=True))


@dataclass(frozen=True)
class Scaling:
    """z = (x - origin)/scale, for each column that can tell rows apart.

    The origin is 0, or absolute zero, wherever it can be, since products and powers need that.
    """

    positions: np.ndarray
    names: tuple[str, ...]
    origin: np.ndarray
    scale: np.ndarray
    low: np.ndarray  # of z
    high: np.ndarray
    traits: Traits

    @classmethod
    def of(
        cls,
        sample: Data,
        low: np.ndarray,
        high: np.ndarray,
        excluded: Collection[str],
        kept: Collection[str],
        offsets: Mapping[str, float] | None = None,
    ) -> Scaling:
        """`low` and `high` are those of all rows, which the sample may not hold."""
        probe = np.random.default_rng(0).random(len(sample.y))
        fingerprints = (probe[:, None] * sample.X).sum(axis=0)
        first_copies: dict[object, int] = {}
        for position, name in enumerate(sample.names):
            if low[position] < high[position] and name not in excluded:
                key = (
                    name
                    if name in kept
                    else (fingerprints[position], low[position], high[position])
                )
                first_copies.setdefault(key, position)
        positions = np.array(list(first_copies.values()), dtype=np.intp)
        low, high = low[positions], high[positions]
        names = tuple(sample.names[position] for position in positions)
        zero = 0.0 - np.array([(offsets or {}).get(name, 0.0) for name in names])
        is_far = np.maximum(low - zero, zero - high) > _FAR_FROM_ZERO * (high - low)
        origin = np.where(is_far, low + (high - low) / 2, zero)
        largest = np.maximum(high - origin, origin - low)
        typical = np.abs((sample.X[:, positions] - origin) / largest).mean(axis=0)
        scale = largest * np.maximum(typical, 1e-6)
        ends = (np.array([low, high]) - origin) / scale
        some, charges = sample.X[:4000, positions], charges_of(sample.schema)
        marks = {*charges, *sample.schema.missing_marks}
        is_lookup = np.array([name in marks for name in names], bool)
        kinds = np.where(is_lookup, LOOKUP, TWO_VALUED * ((some == low) | (some == high)).all(0))
        relevance = _relevance((some - origin) / scale, sample.y[: len(some)])
        own = np.array([charges.get(name, 0) for name in names])
        traits = Traits(repeats_of(some), own, kinds, relevance)
        return cls(positions, names, origin, scale, ends[0], ends[1], traits)

    def apply(self, X: np.ndarray) -> np.ndarray:
        columns = np.empty((len(self.positions), len(X)), np.float32)
        for start in range(0, len(X), 4096):  # a block at a time, to transpose within the cache
            block = X[start : start + 4096, self.positions]
            columns[:, start : start + 4096] = ((block - self.origin) / self.scale).T
        return columns.T

    def places_of(self, required: Sequence[str]) -> list[int]:
        if constant := set(required) - set(self.names):
            raise ValueError(f"constraints: {sorted(constant)} never vary, so cannot be required.")
        return list(map(self.names.index, required))

    def only(self, columns: np.ndarray) -> Scaling:
        names = tuple(self.names[column] for column in columns)
        origin, scale, low, high = (
            v[columns] for v in (self.origin, self.scale, self.low, self.high)
        )
        traits = Traits(*(values[columns] for values in self.traits))
        return Scaling(self.positions[columns], names, origin, scale, low, high, traits)

    def boxes(self) -> np.ndarray:
        """For the kernels: where models must be finite, with room to spare; near; far."""
        ends = self.low, self.high
        return np.array([widened(*ends, 0.13, 0.01), *near_and_far(*ends)])

    def in_user_units(self) -> list[list[Node]]:
        """Each z, as a formula in its x."""
        parts = zip(self.names, self.origin.tolist(), self.scale.tolist(), strict=True)
        return [[name, origin, _SUB, scale, _DIV] for name, origin, scale in parts]

    def standardised(self, nodes: Sequence[Node]) -> list[Node]:
        """A formula in x as one in z, under the same names."""
        parts = zip(self.names, self.origin.tolist(), self.scale.tolist(), strict=True)
        return substitute(nodes, {x: [x, scale, _MUL, origin, _ADD] for x, origin, scale in parts})


@np.errstate(all="ignore")
def _relevance(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """About the share of the target's ranks that a cubic in each column explains.

    Among few columns, every one is soon tried.
    """
    if X.shape[1] <= _FEW_COLUMNS:
        return np.ones(X.shape[1])
    X, ranks = X[:1000], np.unique(y[:1000], return_inverse=True)[1]
    Z = np.tanh((X - X.mean(axis=0)) / X.std(axis=0) / 2)
    target, total = (ranks - ranks.mean()) / ranks.std(), np.zeros(X.shape[1])
    earlier = [np.full(X.shape, len(X) ** -0.5)]
    for _ in range(3):
        power = Z * earlier[-1]
        power -= sum(other * (other * power).sum(axis=0) for other in earlier[-2:])
        earlier.append(power / (np.linalg.norm(power, axis=0) + 1e-6))
        total += np.nan_to_num(target @ earlier[-1]) ** 2 / len(X)
    return total + 1e-9


def column_ranges(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.min([X.min(axis=0) for X in tables], 0), np.max([X.max(axis=0) for X in tables], 0)
