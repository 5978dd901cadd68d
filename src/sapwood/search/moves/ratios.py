"""Polynomials and their ratios, by linearised least squares: y = P/Q where y*Q - P = 0."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.formula.evaluation import apply, evaluate
from sapwood.search.moves.sums import (
    Tree,
    filled,
    graded_exponents,
    monomial,
    monomial_values,
    sparse_fit,
    triangle_of,
    variables,
    weighted_sum,
)

_HIGHEST_DEGREE = 12
_MOST_MONOMIALS = 256
_SPARE_ROWS = 40
_MOST_TERMS = 24
_GAP = 300.0  # by which a true relation's error is below that of any approximation before it
_ROUNDING = 2e-14
_HIGHEST_NOISY_DEGREE = 4


class Polynomial(NamedTuple):
    features: Sequence[Tree]
    exponents: np.ndarray  # by (term, feature)
    weights: np.ndarray

    def common_factor(self) -> Tree:
        return monomial(self.features, self.exponents.min(axis=0))

    def rest(self) -> Tree:
        """What is left without the common factor."""
        features, exponents, weights = self._replace(
            exponents=self.exponents - self.exponents.min(axis=0)
        ).centred()
        # The first term's weight is the one that is taken out of the brackets.
        sizes = np.where(exponents.any(axis=1), np.abs(np.log(np.abs(weights))), np.inf)
        order = np.argsort(exponents.sum(axis=1), kind="stable")
        lowest, highest = order[np.isfinite(sizes[order]).argmax()], order[-1]
        order = order[::-1] if sizes[highest] < sizes[lowest] - 1e-6 else order
        return weighted_sum((monomial(features, one) for one in exponents[order]), weights[order])

    def centred(self) -> Polynomial:
        """In powers of x - c wherever that saves two terms or more, as it does for (x - 3)**4."""
        for place in range(len(self.features)):
            terms = dict(zip(map(tuple, self.exponents.tolist()), self.weights, strict=True))
            top = max(terms, key=lambda exponents: exponents[place])
            if (degree := top[place]) > 1 and (below := _with(top, place, degree - 1)) in terms:
                other = self._shifted(place, -terms[below] / terms[top] / degree)
                self = other if len(other.weights) + 2 <= len(terms) else self
        return self

    def _shifted(self, place: int, centre: float) -> Polynomial:
        parts = defaultdict[tuple[int, ...], list[float]](list)
        for exponents, weight in zip(self.exponents.tolist(), self.weights, strict=True):
            for k in range((n := exponents[place]) + 1):
                parts[_with(exponents, place, k)] += [weight * math.comb(n, k) * centre ** (n - k)]
        kept = {e: sum(p) for e, p in parts.items() if abs(sum(p)) > 1e-8 * np.abs(p).max()}
        features = list(self.features)
        features[place] = filled("x - c", x=features[place], c=centre)
        return Polynomial(features, np.array(list(kept)), np.array(list(kept.values())))

    def nodes(self) -> Tree:
        return filled("a*b", a=self.common_factor(), b=self.rest())


def _with(exponents: Sequence[int], place: int, exponent: int) -> tuple[int, ...]:
    return (*exponents[:place], exponent, *exponents[place + 1 :])


class Ratio(NamedTuple):
    above: Polynomial
    below: Polynomial

    def nodes(self) -> Tree:
        return filled("p/q", p=self.above.nodes(), q=self.below.nodes())


def exact_ratio(
    features: Sequence[Tree], columns: Mapping[str, np.ndarray], target: np.ndarray
) -> Ratio | None:
    """The one of lowest degree that the target equals, if there is one.

    The monomials, each also times the target, are put in order of degree. In their QR
    decomposition, the diagonal plunges at the first that is a combination of those before it.
    """
    count = min((len(target) - min(_SPARE_ROWS, len(target) // 3)) // 2, _MOST_MONOMIALS)
    target = target[: 2 * count + _SPARE_ROWS]
    values = np.array([apply(feature, columns)[: len(target)] for feature in features])
    highest = tuple(min(len(np.unique(one)) - 1, _HIGHEST_DEGREE) for one in values)
    exponents = graded_exponents(highest, count, _HIGHEST_DEGREE)
    scales, unit = np.abs(values).mean(axis=1), np.abs(target).mean()
    matrix = np.repeat(monomial_values(values / scales[:, None], exponents), 2, axis=1)
    matrix[:, 1::2] *= -target[:, None] / unit
    if not np.isfinite(matrix).all():
        return None
    matrix, lengths = _equilibrated(matrix)
    diagonal = np.abs(np.diag(triangle_of(matrix)))
    least_before = np.minimum.accumulate(diagonal)[:-1]
    gaps = least_before / np.maximum(diagonal[1:], _ROUNDING / 10)
    if not len(plunges := 1 + np.flatnonzero(gaps > _GAP)):
        return None
    last = plunges[-1]
    if len(exact := np.flatnonzero(diagonal < _ROUNDING)) and gaps[exact[0] - 1] > _GAP / 30:
        last = exact[0]
    kept, weights = sparse_fit(matrix[:, :last], -matrix[:, last])
    kept = np.append(kept, last)
    own = exponents[kept // 2]
    weights = np.append(weights, 1) / lengths[kept] / np.prod(scales**own, axis=1)
    is_below = kept % 2 == 1
    if len(kept) > _MOST_TERMS or is_below.all() or not is_below.any():
        return None
    weights /= weights[is_below][-1]
    return Ratio(
        Polynomial(features, own[~is_below], weights[~is_below] * unit),
        Polynomial(features, own[is_below], weights[is_below]),
    )


def _equilibrated(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With rows and columns of like lengths, so that a few huge rows do not hide the others."""
    squares, by_row = np.square(matrix), np.ones(len(matrix))
    for _ in range(4):
        by_row = 1 / (squares @ (1 / (by_row @ squares + 1e-300)))
    lengths = np.sqrt(by_row @ squares + 1e-300)
    return matrix * np.sqrt(by_row)[:, None] / lengths, lengths


def ratios(data: Data, features: Sequence[Tree]) -> Iterator[Tree]:
    if ratio := exact_ratio(features, data.columns, data.y):
        yield ratio.nodes()


def roots_of_ratios(data: Data, features: Sequence[Tree]) -> Iterator[Tree]:
    """The root may cover only one side of the bar: the other is then a square, with a sign."""
    columns, n_rows = data.columns, len(data.y)
    if not (square := exact_ratio(features, columns, data.y**2)):
        return
    found = [filled("s*sqrt(r)", s=np.sign(np.median(data.y)), r=square.nodes())]
    found *= bool(data.y.min() * data.y.max() >= 0)
    for side, pattern in ((square.below, "r/sqrt(p)"), (square.above, "r*sqrt(p)")):
        odd = side._replace(exponents=side.exponents - side.exponents.min(axis=0) // 2 * 2).nodes()
        radicand = filled("s*p", s=np.sign(np.median(evaluate(odd, columns, n_rows))), p=odd)
        root = evaluate(filled(pattern, r=1, p=radicand), columns, n_rows)
        if rest := exact_ratio(features, columns, data.y / root):
            found.append(filled(pattern, r=rest.nodes(), p=radicand))
    yield from sorted(found, key=len)[:1]


def features_with_angles(data: Data) -> Iterator[list[Tree]]:
    """The columns, with a sine or cosine in the place of one that may be an angle, or of two."""
    names = [name for name, values in data.columns.items() if _may_be_an_angle(values)]
    changes = [([a], filled(f, a=[a])) for f in ("cos(a)", "sin(a)") for a in names]
    pairs = itertools.combinations(names, 2)
    changes += [([a, b], filled("cos(a - b)", a=[a], b=[b])) for a, b in pairs]
    changes.sort(key=lambda change: -min(np.ptp(data.columns[name]) for name in change[0]))
    for replaced, feature in changes:
        yield [*variables(name for name in data.names if name not in replaced), feature]


def _may_be_an_angle(values: np.ndarray) -> bool:
    """In radians, and about evenly spread."""
    span = np.ptp(values)
    return bool(span > 1 and np.abs(values).max() < 4.1 * math.pi and values.std() > span / 3.7)


def rational_curves(data: Data) -> Iterator[Tree]:
    """The ratio in one column that describes noisy rows most briefly, of those with no pole."""
    (x,), name, n_rows = data.X.T, data.names[0], len(data.y)
    scale, unit = np.abs(x).max(), np.abs(data.y).max()
    powers = np.vander(x / scale, _HIGHEST_NOISY_DEGREE + 1, increasing=True)
    found = []
    for p, q in itertools.product(range(_HIGHEST_NOISY_DEGREE + 1), repeat=2):
        if 3 * (p + q + 1) <= len(np.unique(x)):
            error, above, below = _reweighted_ratio(powers, p, q, data.y / unit, data.weights)
            length = n_rows * math.log(error + 1e-24) + (p + q) * (6 + n_rows / 3)
            found.append((length, unit * above, below))
    for _, *sides in sorted(found, key=lambda one: one[0])[:1]:
        terms = [filled("(x/s)**k", x=[name], s=scale, k=k) for k in range(powers.shape[1])]
        over, under = (weighted_sum(terms[: len(side)], side) for side in sides)
        yield filled("p/q", p=over, q=under)


def _reweighted_ratio(
    powers: np.ndarray, p: int, q: int, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Sanathanan and Koerner's iteration: dividing by the last Q undoes the bias."""
    matrix = np.hstack([powers[:, : p + 1], -y[:, None] * powers[:, 1 : q + 1]])
    divisor = np.ones(len(y))
    for _ in range(4 if q else 1):
        roots = np.sqrt(weights) / (np.abs(divisor) + 1e-12)
        solution = np.linalg.lstsq(matrix * roots[:, None], y * roots)[0]
        above, below = solution[: p + 1], np.append(1, solution[p + 1 :])
        divisor = powers[:, : q + 1] @ below
    if divisor.min() <= 0 <= divisor.max():
        return math.inf, above, below
    return float(np.mean(weights * (y - powers[:, : p + 1] @ above / divisor) ** 2)), above, below
