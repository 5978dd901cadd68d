"""Simplification: gather constants, like terms and like factors.

An expression is held as a sum of weighted products of powers. The result equals the formula
wherever the formula is defined.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from sapwood.formula.numbers import as_exact
from sapwood.formula.postfix import MAX_TERMS, Node, check_for_algebra, fold
from sapwood.operators import OPERATORS, Operator
from sapwood.operators.expression import Expression
from sapwood.operators.symmetry import degree, parity

_ODD = ("sin", "tan", "tanh", "asin", "atan", "sinh", "erf")
_LARGEST_FACTORED_EXPONENT = 12  # exp(x + d) becomes exp(d)*exp(x) only while both stay moderate


@dataclass(frozen=True)
class Call:
    operator: Operator
    arguments: tuple[Sum, ...]


@dataclass(frozen=True, eq=False)
class Sum:
    """`constant` plus weighted products. A product is a tuple of (base, exponent)."""

    terms: tuple[tuple[Product, float], ...] = ()
    constant: float = 0.0

    def __post_init__(self) -> None:
        if len(self.terms) > MAX_TERMS or (self.terms and len(self.terms[0][0]) > MAX_TERMS):
            raise ValueError(f"To be simplified, a sum or product may have {MAX_TERMS} terms.")

    @cached_property
    def _key(self) -> tuple[frozenset, float]:
        return frozenset((frozenset(p), weight) for p, weight in self.terms), self.constant

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self._key == other._key

    def __add__(self, other: Sum) -> Sum:
        merged: dict[frozenset, tuple[Product, float]] = {}
        for product, weight in self.terms + other.terms:
            first, earlier = merged.get(frozenset(product), (product, 0.0))
            merged[frozenset(product)] = first, _cancelling_sum(earlier, weight)
        terms = tuple(term for term in merged.values() if term[1])
        return Sum(terms, _cancelling_sum(self.constant, other.constant))

    @property
    def has_a_minus(self) -> bool:
        return self.constant < 0 or any(weight < 0 for _, weight in self.terms)

    def times(self, factor: float) -> Sum:
        terms = tuple((p, _tidy(weight * factor)) for p, weight in self.terms if factor)
        return Sum(terms, self.constant * factor + 0.0)

    def factored(self, keep_sign: bool = False) -> tuple[float, Product]:
        """As a weight times a product. With `keep_sign`, the weight is positive."""
        if not self.terms:
            return self.constant, ()
        product, weight = self.terms[0]
        if len(self.terms) == 1 and not self.constant and (weight > 0 or not keep_sign):
            return weight, product
        weight = abs(weight) if keep_sign else weight
        return weight, ((self.times(1 / weight), 1.0),)


Base = str | Call | Sum
Product = tuple[tuple[Base, float], ...]


def _cancelling_sum(a: float, b: float) -> float:
    return 0.0 if abs(a + b) < 1e-15 * abs(a) else a + b


def _tidy(weight: float) -> float:
    """A weight that rounding moved off 1 would cost two nodes."""
    return math.copysign(1, weight) if abs(abs(weight) - 1) < 1e-15 else weight


def _product(weight: float, factors: Iterable[tuple[Base, float]]) -> Sum:
    exponents: dict[Base, float] = {}
    for base, exponent in factors:
        exponents[base] = _cancelling_sum(exponents.get(base, 0.0), exponent)
    product = tuple((base, exponent) for base, exponent in exponents.items() if exponent)
    if not product or not weight:
        return Sum((), weight)
    if len(product) == 1 and isinstance(product[0][0], Sum) and product[0][1] == 1:
        return product[0][0].times(weight)
    return Sum(((product, _tidy(weight)),))


def _multiply(a: Sum, b: Sum) -> Sum:
    if not a.terms or not b.terms:
        return b.times(a.constant) if b.terms else a.times(b.constant)
    (a_weight, a_product), (b_weight, b_product) = a.factored(), b.factored()
    return _product(a_weight * b_weight, a_product + b_product)


def _call(operator: Operator, *arguments: Sum) -> Sum:
    return _product(1.0, [(Call(operator, arguments), 1.0)])


def _weights_out(function: Expression, arguments: list[Sum]) -> tuple[float, list[Sum]]:
    """hypot(-2*x, 4*y) as 2*hypot(x, 2*y), as far as a user's function allows."""
    total = 1.0
    for chosen in [(0,)] if len(arguments) == 1 else [(0, 1), (0,), (1,)]:
        weight = next((arguments[i].terms[0][1] for i in chosen if arguments[i].terms), 1.0)
        laws = (abs(weight), degree(function, chosen)), (np.sign(weight), parity(function, chosen))
        for factor, power in laws:
            if power is not None:
                total *= float(factor) ** power
                inverse = 1 / float(factor)
                arguments = [
                    a.times(inverse) if i in chosen else a for i, a in enumerate(arguments)
                ]
    return total, arguments


def _with_common_factor_out(a: Sum) -> Sum:
    """a*x + a*y/z as a*(x*z + y)/z."""
    powers = [dict(product) for product, _ in a.terms] + [{}] * bool(a.constant)
    lowest = {
        base: min(p.get(base, 0.0) for p in powers) for base in (b for p in powers for b in p)
    }
    common = tuple(
        (base, exponent) for base, exponent in lowest.items() if exponent and as_exact(exponent)
    )
    if len(powers) < 2 or not common:
        return a
    weight, rest = _distributed(_product(1.0, [(b, -e) for b, e in common]), a).factored(True)
    return _product(weight, common + rest)


def over_common_denominators(product: Product, weight: float) -> tuple[Product, float]:
    """A term with no fraction left in the sums that it has whole powers of."""
    factors: list[tuple[Base, float]] = []
    for base, exponent in product:
        parts: Product = ((base, 1.0),)
        if isinstance(base, Sum) and exponent.is_integer():
            # The constant goes first, so that the S which it becomes in K + S has no weight.
            ordered = Sum((((), base.constant), *base.terms)) if base.constant else base
            if (cleared := _with_common_factor_out(ordered)) is not ordered:
                scale, parts = cleared.factored()
                weight *= scale**exponent
        factors += [(b, e * exponent) for b, e in parts]
    return _product(weight, factors).factored()[::-1]


def _distributed(single: Sum, a: Sum) -> Sum:
    """A single term times each term of `a`."""
    parts = [Sum((term,)) for term in a.terms] + [Sum((), a.constant)]
    return sum((_multiply(single, part) for part in parts), Sum())


class Simplifier:
    """`positive` names the variables that are known never to be negative.

    `shape` is "keep", "factor" to take common factors and denominators out of sums, or "expand"
    to multiply single terms into them.
    """

    def __init__(self, positive: Collection[str] = (), shape: str = "keep") -> None:
        self._positive, self._shape = positive, shape

    def __call__(self, nodes: Sequence[Node]) -> Sum:
        def leaf(node: str | float) -> Sum:
            return _product(1.0, [(node, 1.0)]) if isinstance(node, str) else Sum((), node)

        check_for_algebra(nodes, "simplification")
        with np.errstate(all="ignore"):
            return self._shaped(fold(nodes, leaf, self._apply))

    def _shaped(self, a: Sum) -> Sum:
        return _with_common_factor_out(a) if self._shape == "factor" else a

    def _times(self, a: Sum, b: Sum) -> Sum:
        for single, other in ((a, b), (b, a)) if self._shape == "expand" else ():
            if len(single.terms) == 1 and not single.constant:
                return _distributed(single, other)
        return _multiply(self._shaped(a), self._shaped(b))

    def _apply(self, operator: Operator, arguments: list[Sum]) -> Sum:
        a, b = arguments[0], arguments[-1]
        if not a.terms and not b.terms:
            return Sum((), float(operator.function(*(np.float64(x.constant) for x in arguments))))
        match operator.name:
            case "add":
                return a + b
            case "sub":
                return a + b.times(-1)
            case "neg":
                return a.times(-1)
            case "mul":
                return self._times(a, b)
            case "div":
                return self._times(a, self._power(b, -1.0))
            case "square":
                return self._power(a, 2.0)
            case "sqrt":
                return self._power(a, 0.5)
            case "pow" if not b.terms:
                return self._power(a, b.constant)
            case "exp":
                return self._exp(a)
            case "log":
                weight, product = a.factored(keep_sign=True)
                return self._log(product) + Sum((), math.log(weight))
            case "abs":
                weight, product = a.factored()
                return _call(operator, _product(1.0, product)).times(abs(weight))
            case "min" | "max":
                weight, _ = (a if a.terms else b).factored(keep_sign=True)
                return _call(operator, a.times(1 / weight), b.times(1 / weight)).times(weight)
            case name if name in ("cos", "cosh", *_ODD) and not operator.is_custom:
                sign = math.copysign(1, a.terms[0][1])
                return _call(operator, a.times(sign)).times(sign if name in _ODD else 1)
        if isinstance(operator.function, Expression):
            weight, arguments = _weights_out(operator.function, arguments)
            return _call(operator, *arguments).times(weight)
        return _call(operator, *arguments)

    def _is_positive(self, base: Base) -> bool:
        if isinstance(base, Sum):
            return base.constant >= 0 and all(
                weight > 0 and all(e % 2 == 0 or self._is_positive(b) for b, e in product)
                for product, weight in base.terms
            )
        if isinstance(base, Call):
            return base.operator.name in ("exp", "abs")
        return base in self._positive

    def _power(self, a: Sum, exponent: float) -> Sum:
        if math.isnan(exponent):
            raise ValueError("An exponent is undefined.")
        whole = exponent.is_integer()
        weight, product = (self._shaped(a) if as_exact(exponent) else a).factored(
            keep_sign=not whole
        )
        # A fractional power passes to the factors only if none can be negative.
        doubtful = [e for base, e in product if e % 1 == 0 and not self._is_positive(base)]
        may_be_negative = len(doubtful) > 1 or any(e % 2 == 0 for e in doubtful)
        # A measured exponent stays one number, or rounding could spoil a dimensionless product.
        if not whole and (may_be_negative or (len(product) > 1 and not as_exact(exponent))):
            product = ((_product(1.0, product), 1.0),)
        weight = float(np.float64(weight) ** exponent)
        powers = (self._raise(base, e * exponent) for base, e in product)
        return reduce(_multiply, powers, Sum((), weight))

    def _raise(self, base: Base, exponent: float) -> Sum:
        if isinstance(base, Call) and base.operator.name == "exp":
            return _call(base.operator, base.arguments[0].times(exponent))
        return _product(1.0, [(base, exponent)])

    def _exp(self, a: Sum) -> Sum:
        """Logarithms and a moderate constant come out as factors."""
        moderate = abs(a.constant) < _LARGEST_FACTORED_EXPONENT
        factors, rest = [Sum((), math.exp(a.constant) if moderate else 1.0)], []
        for product, weight in a.terms:
            base, exponent = product[0]
            if (
                len(product) == exponent == 1
                and isinstance(base, Call)
                and base.operator.name == "log"
            ):
                factors.append(self._power(base.arguments[0], weight))
            else:
                rest.append((product, weight))
        left_over = Sum(tuple(rest), 0.0 if moderate else a.constant)
        if rest:
            factors.append(_call(OPERATORS["exp"], left_over))
        elif not moderate:
            factors.append(Sum((), float(np.exp(a.constant))))
        return reduce(_multiply, factors)

    def _log(self, product: Product) -> Sum:
        base, exponent = product[0]
        if len(product) == 1 and isinstance(base, Call) and base.operator.name == "exp":
            return base.arguments[0].times(exponent)
        if len(product) == 1 and exponent != 1 and (exponent % 2 or self._is_positive(base)):
            return self._log(((base, 1.0),)).times(exponent)
        return _call(OPERATORS["log"], _product(1.0, product))
