"""Writing a simplified expression back out as nodes, as a person would."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sapwood.formula.algebra import Base, Call, Product, Sum
from sapwood.formula.columns import positions_of
from sapwood.formula.numbers import as_exact
from sapwood.formula.postfix import MAX_ALGEBRA_NODES, Node
from sapwood.operators import OPERATORS

_ADD, _SUB, _MUL, _DIV, _POW, _NEG, _SQRT = (
    OPERATORS[name] for name in ("add", "sub", "mul", "div", "pow", "neg", "sqrt")
)
_MOST_REPEATS = 16


@dataclass(frozen=True)
class Writer:
    """Variables go in the order of `columns`. With `spells`, exact numbers are spelled out.

    Powers and quotients are written with `operators` only: without pow, x**1.5 is x*sqrt(x).
    With `gathers`, terms that share a weight have it once, as in a*(1 - exp(-x)).
    """

    columns: Sequence[str] = ()
    operators: Collection[str] = tuple(OPERATORS)
    spells: bool = False
    gathers: bool = False

    def __call__(self, expression: Sum) -> list[Node]:
        terms = self.terms(expression)
        if len(terms) == 1:
            return self._term(*_sign_inside(*terms[0]))
        terms.insert(0, terms.pop(_first_positive(terms)))
        return self.total(terms)

    def terms(self, expression: Sum) -> list[tuple[Product, float]]:
        """In the order of the columns, and then the constant."""
        terms = sorted(expression.terms, key=lambda term: self._order(term[0]))
        if expression.constant or not terms:
            terms.append(((), expression.constant))
        sizes = [abs(weight) for _, weight in terms if self.gathers]
        for size in sorted({size for size in sizes if size != 1 and sizes.count(size) > 1}):
            alike = tuple((p, weight / size) for p, weight in terms if abs(weight) == size)
            if not as_exact(size) or any(isinstance(b, Call) for p, _ in alike for b, _ in p):
                others = [term for term in terms if abs(term[1]) != size]
                sign = max(weight for _, weight in alike)
                terms = [(((Sum(alike).times(sign), 1.0),), sign * size), *others]
        return terms

    def total(self, terms: Sequence[tuple[Product, float]]) -> list[Node]:
        """In this order, unless that would cost a minus sign of its own."""
        rest = list(terms)
        nodes = self._term(*rest.pop(_first_positive(rest) if rest[0][1] == -1 else 0))
        for product, weight in rest:
            nodes += [*self._term(product, abs(weight)), _ADD if weight > 0 else _SUB]
        return nodes

    def _order(self, product: Product) -> list[tuple[int, int]]:
        return sorted(self._base_order(base) for base, _ in product)

    def _base_order(self, base: Base) -> tuple[int, int]:
        if isinstance(base, str):
            return 0, positions_of(self.columns).get(base, len(self.columns))
        return (1 if isinstance(base, Sum) else 2), 0

    def _term(self, product: Product, weight: float) -> list[Node]:
        ordered = sorted(product, key=lambda factor: self._base_order(factor[0]))
        above, below = self._factors(ordered)
        over, under = self._spelled(abs(weight))
        above, below = [*over, *above] or [[1.0]], [*under, *below]
        if weight < 0:
            first = above[0][-1]
            above[0] = [-first] if isinstance(first, float) else [*above[0], _NEG]
        return _chain(above) + ([*_chain(below), _DIV] if below else [])

    def _spelled(self, number: float) -> tuple[list[list[Node]], list[list[Node]]]:
        """A positive number as factors above and below the fraction bar."""
        exact = as_exact(number)
        number = exact.value if exact else number
        is_short = exact and exact.numerator > 1 and float(f"{number:.3g}") == number
        needs = (
            {"div", *["sqrt"] * exact.is_root, *["pow"] * (abs(exact.pi_power) > 1)}
            if exact
            else ()
        )
        if not exact or not self.spells or is_short or any(n not in self.operators for n in needs):
            return [[number]] * (number != 1), []
        pi: list[Node] = [math.pi] if abs(exact.pi_power) == 1 else [math.pi, 2.0, _POW]
        over: list[list[Node]] = [[float(exact.numerator)]] if exact.numerator > 1 else []
        under: list[list[Node]] = [[float(exact.denominator)]] if exact.denominator > 1 else []
        if exact.pi_power:
            (over if exact.pi_power > 0 else under).append(pi)
        if not exact.is_root:
            return over, under
        if not over:
            return [], [[*_chain(under), _SQRT]]
        return [[*_chain(over), *([*_chain(under), _DIV] if under else []), _SQRT]], []

    def _factors(
        self, product: Sequence[tuple[Base, float]]
    ) -> tuple[list[list[Node]], list[list[Node]]]:
        """The factors above and below the fraction bar. Those of one exponent share it."""
        above: list[list[Node]] = []
        below: list[list[Node]] = []
        divides = "div" in self.operators
        for size in dict.fromkeys(abs(e) if divides else e for _, e in product):
            up = [self._base(base) for base, exponent in product if exponent == size]
            down = [self._base(base) for base, exponent in product if divides and exponent == -size]
            if size == 1:
                above += up
                below += down
            else:
                base = [*_chain(up), *_chain(down), _DIV] if up and down else _chain(up or down)
                (above if up else below).extend(self._power(base, size))
        return above, below

    def _power(self, base: list[Node], exponent: float) -> list[list[Node]]:
        """As one or more factors."""
        has, whole = self.operators, max(0, math.floor(exponent))
        if exponent == 0.5 and "sqrt" in has:
            return [[*base, _SQRT]]
        if "pow" in has or ("square" in has and exponent == whole > 1):
            return [[*base, *self._exponent(exponent), _POW]]
        if len(base) > MAX_ALGEBRA_NODES:  # nested powers would repeat it exponentially often
            raise ValueError("The formula is too long to write out without powers.")
        if exponent == whole <= _MOST_REPEATS:
            return [base] * whole
        if 0 < exponent <= _MOST_REPEATS and (64 * exponent).is_integer() and "sqrt" in has:
            return [base] * whole + [[*_chain(self._power(base, 2 * (exponent - whole))), _SQRT]]
        if exponent != whole and "exp" in has and "log" in has:
            return [[exponent, *base, OPERATORS["log"], _MUL, OPERATORS["exp"]]]
        return [[*base, exponent, _POW]]

    def _exponent(self, size: float) -> list[Node]:
        exact = as_exact(size)
        is_thirds = exact and exact.denominator % 3 == 0
        return (
            self._term((), size)
            if is_thirds
            else [math.copysign(exact.value, size) if exact else size]
        )

    def _base(self, base: Base) -> list[Node]:
        if isinstance(base, Call):
            return [*(node for a in base.arguments for node in self._argument(a)), base.operator]
        return [base] if isinstance(base, str) else self(base)

    def _argument(self, argument: Sum) -> list[Node]:
        """A function of c*(x - d) shows where it acts, and needs fewer digits than c*x - e."""
        if len(argument.terms) == 1 and argument.constant and abs(argument.terms[0][1]) != 1:
            weight, product = argument.factored()
            return self._term(product, weight)
        return self(argument)


def _first_positive(terms: Sequence[tuple[Product, float]]) -> int:
    return next((index for index, (_, weight) in enumerate(terms) if weight > 0), 0)


def _sign_inside(product: Product, weight: float) -> tuple[Product, float]:
    """-a*(x - y) as a*(y - x)."""
    for index, (base, exponent) in enumerate(product if weight < 0 else ()):
        if isinstance(base, Sum) and exponent % 2 == 1 and base.has_a_minus:
            return (*product[:index], (base.times(-1), exponent), *product[index + 1 :]), -weight
    return product, weight


def _chain(factors: list[list[Node]]) -> list[Node]:
    return factors[0] + [node for factor in factors[1:] for node in (*factor, _MUL)]
