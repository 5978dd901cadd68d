"""Letting a lookup's table take over the weight and the shift that a formula gives it."""

from collections.abc import Mapping

from sapwood.formula.algebra import Base, Call, Product, Sum

Line = tuple[float, float]  # the new table is the old one times the first, plus the second


def absorbed(expression: Sum, defaults: Mapping[str, float], lines: dict[str, Line]) -> Sum:
    """The expression in the new tables, whose `lines` are filled in. Each name occurs once.

    A term is 0 for an unseen label, if an intercept makes up for that. Of several factors, the
    last has the weight, and the others are 1 for an unseen label.
    """
    terms, constant = [], expression.constant
    for product, weight in expression.terms:
        factors = [(_base(base, defaults, lines), exponent) for base, exponent in product]
        names = [base for base, _ in factors if isinstance(base, str) and base in defaults]
        for name in names:
            scale, shift = lines.get(name, (1.0, 0.0))
            default = scale * defaults[name] + shift
            factor = weight if name == names[-1] else 1 / (default or 1)
            lines[name], weight = (scale * factor, shift * factor), weight / factor
            if len(factors) == 1 and expression.constant:
                lines[name] = scale * factor, (shift - default) * factor
                constant += default * factor
        terms.append((tuple(factors), weight))
    return Sum(tuple(terms), constant)


def _base(base: Base, defaults: Mapping[str, float], lines: dict[str, Line]) -> Base:
    if isinstance(base, Call):
        return Call(base.operator, tuple(absorbed(a, defaults, lines) for a in base.arguments))
    if isinstance(base, str):
        return base
    if len(base.terms) == 1 and (name := _alone(base.terms[0][0])) in defaults:
        lines[name] = base.terms[0][1], base.constant
        return name
    return absorbed(base, defaults, lines)


def _alone(product: Product) -> str:
    base = product[0][0]
    return base if len(product) == 1 and isinstance(base, str) else ""
