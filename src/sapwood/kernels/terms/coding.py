"""Between the kernels' genes and the nodes of a formula."""

from collections.abc import Mapping, Sequence

import numpy as np

from sapwood.formula import Node
from sapwood.formula.algebra import Base, Call, Product, Sum
from sapwood.formula.postfix import substitute
from sapwood.kernels.terms import records
from sapwood.kernels.terms.forms import Form, form_name

Genes = list[tuple[int, int, int, float]]  # form, span, column, constant
Weighted = tuple[float, Genes]


def decode(
    tree: np.ndarray, forms: Sequence[Form], columns: Sequence[Sequence[Node]]
) -> list[Node]:
    """The tree's formula, with `columns[i]` in the place of each variable."""
    stack: list[Sequence[Node]] = []
    for code, _, column, constant in tree["genes"][: tree["length"]].tolist():
        if code == records.VARIABLE:
            stack.append(columns[column])
            continue
        form = forms[code]
        parts = {name: stack.pop() for name in reversed("ab"[: form.arity])}
        stack.append(substitute(form.pattern, parts | {"c": [constant]}))
    return list(stack[0])


class Encoder:
    """Genes for a simplified expression. A subtree comes with the weight that it still needs."""

    def __init__(self, forms: Sequence[Form], columns: Mapping[str, int]) -> None:
        self._codes = {form.name: code for code, form in enumerate(forms)}
        self._columns = columns

    def __call__(self, expression: Sum) -> np.ndarray | None:
        """An array of one model, or None if the search's forms cannot express it."""
        try:
            genes = self._gene("intercept", expression.constant)
            for product, weight in expression.terms:
                factor, term = self._product(product)
                genes = self._gene("sum", weight * factor, genes, term)
        except (LookupError, ArithmeticError):
            return None
        constants = np.array([gene[3] for gene in genes])
        if len(genes) > records.MAX_GENES or not (np.abs(constants) < 1e30).all():
            return None
        trees = np.zeros(1, records.TREE)
        trees["length"], trees["genes"][0, : len(genes)] = len(genes), genes
        return trees

    def _gene(self, form: str, constant: float, *arguments: Genes) -> Genes:
        below = [gene for argument in arguments for gene in argument]
        return [*below, (self._codes[form], len(below) + 1, 0, constant)]

    def _sum(self, expression: Sum) -> Weighted:
        """The weight is positive wherever the genes can carry the sign."""
        if not expression.terms:
            raise LookupError("No gene takes a bare number as its argument.")
        terms = []
        for product, weight in expression.terms:
            factor, genes = self._product(product)
            terms.append((weight * factor, genes))
        (lead, genes), *others = sorted(terms, key=lambda term: term[0] < 0)
        for weight, term in others:
            genes = self._gene("sum", weight / lead, genes, term)
        if expression.constant:
            shift = "shift" if lead > 0 else "flip"
            return abs(lead), self._gene(shift, expression.constant / abs(lead), genes)
        return lead, genes

    def _positive(self, weight: float, genes: Genes) -> Weighted:
        return (weight, genes) if weight > 0 else (-weight, self._gene("flip", 0.0, genes))

    def _product(self, product: Product) -> Weighted:
        total = 1.0
        genes: Genes = []
        for base, exponent in sorted(product, key=lambda factor: factor[1] < 0):
            weight, factor = self._power(*self._base(base), abs(exponent))
            total *= weight if exponent > 0 else 1 / weight
            if genes:
                genes = self._gene("mul" if exponent > 0 else "div", 0.0, genes, factor)
            else:
                genes = factor if exponent > 0 else self._gene("inverse", 0.0, factor)
        return total, genes

    def _power(self, weight: float, genes: Genes, exponent: float) -> Weighted:
        if exponent == 1:
            return weight, genes
        if exponent in (2, 4) and "square" in self._codes:
            return self._power(weight**2, self._gene("square", 0.0, genes), exponent / 2)
        if exponent in (2, 3, 4, 5) and len(genes) == 1:
            lower_weight, lower = self._power(weight, genes, exponent - 1)
            return weight * lower_weight, self._gene("mul", 0.0, lower, genes)
        if exponent % 1:
            weight, genes = self._positive(weight, genes)
        form = "sqrt" if exponent == 0.5 and "sqrt" in self._codes else "pow"
        return weight**exponent, self._gene(form, exponent, genes)

    def _base(self, base: Base) -> Weighted:
        if isinstance(base, str):
            return 1.0, [(records.VARIABLE, 1, self._columns[base], 0.0)]
        return self._call(base) if isinstance(base, Call) else self._sum(base)

    def _call(self, call: Call) -> Weighted:
        name = form_name(call.operator)
        if call.operator.is_custom and call.operator.arity == 2:
            (weight, genes), last = map(self._sum, call.arguments)
            return 1.0, self._gene(name, weight, genes, self._gene("scale", *last))
        first, *rest = sorted(call.arguments, key=lambda argument: not argument.terms)
        weight, genes = self._sum(first)
        if name == "abs":
            return abs(weight), self._gene(name, 0.0, genes)
        if name not in ("log", "min", "max") and not rest:
            return 1.0, self._gene(name, weight, genes)
        weight, genes = self._positive(weight, genes)
        if name == "log":
            logarithm = self._gene(name, 0.0, genes)
            return 1.0, logarithm if weight == 1 else self._gene("shift", np.log(weight), logarithm)
        if not rest[0].terms:
            return weight, self._gene(f"{name}_level", rest[0].constant / weight, genes)
        other_weight, other = self._sum(rest[0])
        return weight, self._gene(f"{name}_pair", other_weight / weight, genes, other)
