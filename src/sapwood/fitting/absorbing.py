"""Letting a lookup's table take over the weight and the shift that a formula gives it."""

from collections.abc import Mapping

import numpy as np

from sapwood.data.encodings import Lookup
from sapwood.formula.algebra import Base, Call, Product, Sum

_FLAT = 0.5  # the range of a factor's values, over their size

Line = tuple[float, float]  # the new table is the old one times the first, plus the second


def absorbed(expression: Sum, lookups: Mapping[str, Lookup], lines: dict[str, Line]) -> Sum:
    """The expression in the new tables, whose `lines` are filled in. Each name occurs once.

    A term is 0 for an unseen label, if an intercept makes up for that. Of several factors, the
    last has the weight, unless it hardly varies. The others are 1 for an unseen label.
    """
    terms, constant = [], expression.constant
    for product, weight in expression.terms:
        factors = [(_base(base, lookups, lines), exponent) for base, exponent in product]
        names = [base for base, _ in factors if isinstance(base, str) and base in lookups]
        for name in names:
            scale, shift = lines.get(name, (1.0, 0.0))
            default = scale * lookups[name].default + shift
            is_flat = abs(scale) * np.ptp(lookups[name].values) < _FLAT * abs(default)
            keeps_weight = name == names[-1] and (len(factors) == 1 or not is_flat)
            factor = weight if keeps_weight else 1 / (default or 1)
            lines[name], weight = (scale * factor, shift * factor), weight / factor
            if len(factors) == 1 and expression.constant:
                lines[name] = scale * factor, (shift - default) * factor
                constant += default * factor
        terms.append((tuple(factors), weight))
    return Sum(tuple(terms), constant)


def _base(base: Base, lookups: Mapping[str, Lookup], lines: dict[str, Line]) -> Base:
    if isinstance(base, Call):
        return Call(base.operator, tuple(absorbed(a, lookups, lines) for a in base.arguments))
    if isinstance(base, str):
        return base
    if len(base.terms) == 1 and (name := _alone(base.terms[0][0])) in lookups:
        lines[name] = base.terms[0][1], base.constant
        return name
    return absorbed(base, lookups, lines)


def _alone(product: Product) -> str:
    base = product[0][0]
    return base if len(product) == 1 and isinstance(base, str) else ""
