"""Taking fitted formulas apart into features for another model."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from sapwood.formula import Formula
from sapwood.formula.algebra import Simplifier, Sum
from sapwood.formula.writing import Writer

_HANDY_SPREADS = 0.3, 1000  # a ridge or a network needs no scaler for these


def features_of(
    formulas: Sequence[Formula], X: np.ndarray, most: int, operators: Collection[str]
) -> list[Formula]:
    """The terms, by how much they move the formulas. If there are too many, the least important
    stay together as their weighted sum, so that nothing is lost."""
    names = formulas[0].columns or ()
    write = Writer(names, operators)

    def spread(expression: Sum) -> float:
        values = Formula(tuple(write(expression)), names)(X)
        largest = float(np.abs(values).max()) or 1.0  # so that squares cannot overflow
        return float(np.std(values / largest)) * largest

    def handy(expression: Sum) -> Sum:
        size = spread(expression) or 1.0
        is_handy = _HANDY_SPREADS[0] < size < _HANDY_SPREADS[1]
        return expression.times(1.0 if is_handy else 10.0 ** -math.floor(math.log10(size)))

    sums = [Simplifier()(formula.nodes) for formula in formulas]
    importance: dict[Sum, float] = {}
    for product, weight in (term for expression in sums for term in expression.terms):
        term = Sum(((product, 1.0),))
        importance[term] = importance.get(term, 0.0) + abs(weight) * spread(term)
    terms = sorted(importance, key=lambda term: -importance[term])
    rests: list[Sum] = []
    for n_alone in range(min(most, len(terms)), -1, -1):
        alone = terms[:n_alone]
        rests = [Sum(tuple(t for t in s.terms if Sum(((t[0], 1.0),)) not in alone)) for s in sums]
        rests = sorted(dict.fromkeys(r for r in rests if r.terms), key=lambda rest: -spread(rest))
        if n_alone + len(rests) <= most:
            break
    features = [handy(term) for term in alone] + [handy(rest) for rest in rests]
    # Taking a term apart multiplies its constants, which leaves noise in their last digits.
    return [
        Formula(
            tuple(
                float(f"{n:.14g}") if type(n) is float and abs(n) != math.pi else n
                for n in write(f)
            ),
            names,
        )
        for f in features[:most] or [Sum((), 1.0)]
    ]
