"""Of the equal ways to write a simplified expression, the one that a scientist would pick."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sapwood.formula import Node
from sapwood.formula.algebra import Base, Call, Product, Sum, over_common_denominators
from sapwood.formula.numbers import as_exact
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS

Term = tuple[Product, float]
_DIV, _EXP, _LOG, _POW = (OPERATORS[name] for name in ("div", "exp", "log", "pow"))
_EXTRA_NODES = 2  # that a better denominator may cost
_EXTREME = math.log(3e4)  # past this, a weight only undoes a scale
_STEEPEST_IN_LAWS = 5


@dataclass(frozen=True)
class Conventions:
    """`evaluate` gives values on the rows. The round values that are brought in as references,
    like the 1990 of `exp(0.08*(year - 1990))`, are added to `references`."""

    writer: Writer
    evaluate: Callable[[list[Node]], np.ndarray]
    references: set[float]

    @np.errstate(all="ignore")
    def __call__(self, expression: Sum, rewrites: bool = True) -> list[Node]:
        """Without `rewrites`, only the order of the terms changes, which costs no node."""
        expression = self._sum(expression, is_inner=False) if rewrites else expression
        terms = self.writer.terms(expression)
        if sum(bool(product) for product, _ in terms) < 2 or all(
            abs(w) == 1 for p, w in terms if p
        ):
            return self.writer(expression)
        spreads = np.array([self._spread(term) for term in terms])
        ranks = np.log(spreads.max() / spreads)
        if all(as_exact(weight) for _, weight in terms):  # a law's like terms keep their order
            ranks = np.floor(ranks)
        return self.writer.total([terms[i] for i in np.argsort(ranks, kind="stable")])

    def _values(self, product: Product, weight: float = 1.0) -> np.ndarray:
        return self.evaluate(self.writer.total([(product, weight)]))

    def _spread(self, term: Term) -> float:
        return float(self._values(*term).std()) if term[0] else 0.0

    def _sum(self, a: Sum, is_inner: bool = True, is_pure: bool = False) -> Sum:
        """The terms of a pure number, such as an exponent or `1 + u`, are pure numbers too."""
        is_pure, terms = is_inner and (is_pure or abs(a.constant) == 1), []
        for term in a.terms:
            product, weight = self._with_plain_denominators(term)
            # Here a fitted origin or scale can do the work of both the weight and the reference.
            may_absorb, factors = is_inner and len(product) == 1, []
            for base, exponent in product:
                base = self._base(base, exponent)
                if isinstance(base, Call) and base.operator == _EXP and exponent == 1:
                    base, weight = self._shifted(base, weight, may_absorb)
                base, exponent, weight = self._rescaled(base, exponent, weight, may_absorb, is_pure)
                factors.append((base, exponent))
            terms.append((tuple(factors), weight))
        return Sum(tuple(terms), a.constant)

    def _base(self, base: Base, exponent: float) -> Base:
        if isinstance(base, Call) and base.operator == _LOG:
            return Call(_LOG, (_constant_first(self._sum(base.arguments[0]), 1),))
        if isinstance(base, Call):
            sums = (self._sum(a, is_pure=base.operator == _EXP) for a in base.arguments)
            return Call(base.operator, tuple(sums))
        return base if isinstance(base, str) else _constant_first(self._sum(base), exponent)

    def _with_plain_denominators(self, term: Term) -> Term:
        """`V/(K/S + 1)` as `V*S/(K + S)`, and `c/(exp(u) + d)` as `a/(1 + b*exp(u))`."""
        if any(isinstance(b, Sum) and e < 0 and e % 1 == 0 and _has_bar(b) for b, e in term[0]):
            term = self._if_cheap(over_common_denominators(*term), term)
        for index, (base, exponent) in enumerate(term[0]):
            if isinstance(base, Sum) and base.constant and _looks_pure(base, exponent):
                (product, weight), size = term, abs(base.constant)
                factor = Sum(base.times(1 / size).terms, base.constant / size), exponent
                product = (*product[:index], factor, *product[index + 1 :])
                term = self._if_cheap((product, weight * size**exponent), term)
        return term

    def _if_cheap(self, new: Term, old: Term) -> Term:
        after, before = (self.writer.total([term]) for term in (new, old))
        is_cheap = len(after) <= len(before) + _EXTRA_NODES
        return new if is_cheap and _n_numbers(after) <= _n_numbers(before) else old

    def _shifted(self, base: Call, weight: float, may_absorb: bool) -> tuple[Base, float]:
        """`1e-69*exp(0.08*year)` as `3.1*exp(0.08*(year - 1990))`."""
        (power,), size = base.arguments, math.log(abs(weight))
        # The weight of an exponential of 1/T is a limit, as in Arrhenius's law.
        rising = [term for term in power.terms if all(e > 0 for _, e in term[0])]
        if not (rising and size and (power.constant or abs(size) > _EXTREME)):
            return base, weight
        part, rate = max(rising, key=lambda term: abs(np.mean(self._values(*term))))
        origin = _round_middle(self._values(part))
        left = size + power.constant + rate * origin
        if may_absorb and abs(left) < _EXTREME:
            origin, left = origin - left / rate, 0
        elif abs(left) < abs(size) + abs(power.constant) - _EXTREME:
            self.references.update((origin, -origin))
        else:
            return base, weight
        shifted = ((Sum(((part, 1.0),), -origin), 1.0),)
        terms = tuple((shifted if p == part else p, w) for p, w in power.terms)
        return Call(_EXP, (Sum(terms),)), math.copysign(math.exp(left), weight)

    def _rescaled(
        self, base: Base, exponent: float, weight: float, may_absorb: bool, is_pure: bool
    ) -> tuple[Base, float, float]:
        """`1e-58*x**9.3` as `0.52*(x/1700000)**9.3`. A law's constant and powers stay."""
        size, is_measured = math.log(abs(weight)), _is_measured(exponent)
        is_fitted_sum = isinstance(base, Sum) and exponent > 1 and _is_fitted(base)
        is_empirical = is_measured or is_fitted_sum or abs(exponent) > _STEEPEST_IN_LAWS
        has_scale = abs(size) > _EXTREME or (is_pure and is_measured and size)
        if not (has_scale and is_empirical and "div" in self.writer.operators):
            return base, exponent, weight
        scale = _round_middle(np.abs(self._values(((base, 1.0),))))
        left = size + exponent * np.log(scale)
        if may_absorb and abs(left / exponent) < _EXTREME / 2:
            scale, left = scale * math.exp(-left / exponent), 0
        elif abs(left) < abs(size) - _EXTREME:
            self.references.add(scale)
        else:
            return base, exponent, weight
        ratio = Sum(((((base, 1.0),), 1.0),)), Sum((), scale)
        ratio = ratio if exponent > 0 else ratio[::-1]
        return Call(_DIV, ratio), abs(exponent), math.copysign(math.exp(left), weight)


def _round_middle(values: np.ndarray) -> float:
    """The median, with just enough digits to lie among the values."""
    middle = float(np.median(values))
    step = min(abs(middle), np.ptp(values)) or abs(middle) or 1
    return round(middle, -math.floor(math.log10(step)))


def _constant_first(a: Sum, exponent: float) -> Sum:
    """As in `1 + u`, and in the denominator `K + S`."""
    leads = a.constant == 1 or (exponent < 0 < a.constant and len(a.terms) == 1)
    return Sum((((), a.constant), *a.terms)) if leads else a


def _has_bar(a: Sum) -> bool:
    """Whether a term is a fraction, other than a ratio of powers: `(v/c)**2`, `u*v/c**2`."""
    exponents = ({e for _, e in product} for product, _ in a.terms)
    return any(min(own) == -1 or max(own) < 0 for own in exponents)


def _looks_pure(a: Sum, exponent: float) -> bool:
    """Whether a denominator, or a raised pair, has a function or a measured power: a number."""
    return (exponent < 0 or (exponent != 1 and len(a.terms) == 1)) and any(
        (isinstance(b, Call) and b.operator.name not in ("log", "abs", "min", "max"))
        or _is_measured(e)
        for product, _ in a.terms
        for b, e in product
    )


def _is_measured(exponent: float) -> bool:
    """Unlike the halves, thirds and quarters of laws."""
    return round(12 * exponent, 9) % 1 != 0


def _is_fitted(a: Sum) -> bool:
    return not all(as_exact(n) for n in (a.constant, *(w for _, w in a.terms)) if n)


def _n_numbers(nodes: list[Node]) -> int:
    """Exact exponents and ones aside."""
    return sum(
        isinstance(node, float) and abs(node) != 1 and (after != _POW or _is_measured(node))
        for node, after in zip(nodes, [*nodes[1:], None], strict=True)
    )
