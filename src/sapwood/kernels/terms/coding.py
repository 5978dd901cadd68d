"""Between the kernels' nodes and the nodes of a formula."""

from collections.abc import Mapping, Sequence

import numpy as np

from sapwood.formula import Node
from sapwood.formula.algebra import Base, Call, Product, Sum
from sapwood.formula.postfix import substitute
from sapwood.kernels.terms import records
from sapwood.kernels.terms.primitives import Primitive, primitive_name

Nodes = list[tuple[int, int, int, float]]  # primitive, span, column, constant
Weighted = tuple[float, Nodes]


def decode(
    tree: np.ndarray, primitives: Sequence[Primitive], columns: Sequence[Sequence[Node]]
) -> list[Node]:
    """The tree's formula, with `columns[i]` in the place of each variable."""
    stack: list[Sequence[Node]] = []
    for code, _, column, constant in tree["nodes"][: tree["length"]].tolist():
        if code == records.VARIABLE:
            stack.append(columns[column])
            continue
        primitive = primitives[code]
        parts = {name: stack.pop() for name in reversed("ab"[: primitive.arity])}
        stack.append(substitute(primitive.pattern, parts | {"c": [constant]}))
    return list(stack[0])


class Encoder:
    """Nodes for a simplified expression. A subtree comes with the weight that it still needs."""

    def __init__(self, primitives: Sequence[Primitive], columns: Mapping[str, int]) -> None:
        self._codes = {primitive.name: code for code, primitive in enumerate(primitives)}
        self._columns = columns

    def __call__(self, expression: Sum) -> np.ndarray | None:
        """An array of one model, or None if the search's primitives cannot express it."""
        try:
            nodes = self._node("intercept", expression.constant)
            for product, weight in expression.terms:
                factor, term = self._product(product)
                nodes = self._node("sum", weight * factor, nodes, term)
        except LookupError, ArithmeticError:
            return None
        constants = np.array([node[3] for node in nodes])
        if len(nodes) > records.MAX_NODES or not (np.abs(constants) < 1e30).all():
            return None
        trees = np.zeros(1, records.TREE)
        trees["length"], trees["nodes"][0, : len(nodes)] = len(nodes), nodes
        return trees

    def _node(self, primitive: str, constant: float, *arguments: Nodes) -> Nodes:
        below = [node for argument in arguments for node in argument]
        return [*below, (self._codes[primitive], len(below) + 1, 0, constant)]

    def _sum(self, expression: Sum) -> Weighted:
        """The weight is positive wherever the nodes can carry the sign."""
        if not expression.terms:
            raise LookupError("No node takes a bare number as its argument.")
        terms = []
        for product, weight in expression.terms:
            factor, nodes = self._product(product)
            terms.append((weight * factor, nodes))
        (lead, nodes), *others = sorted(terms, key=lambda term: term[0] < 0)
        for weight, term in others:
            nodes = self._node("sum", weight / lead, nodes, term)
        if expression.constant:
            shift = "shift" if lead > 0 else "flip"
            return abs(lead), self._node(shift, expression.constant / abs(lead), nodes)
        return lead, nodes

    def _positive(self, weight: float, nodes: Nodes) -> Weighted:
        return (weight, nodes) if weight > 0 else (-weight, self._node("flip", 0.0, nodes))

    def _product(self, product: Product) -> Weighted:
        total = 1.0
        nodes: Nodes = []
        for base, exponent in sorted(product, key=lambda factor: factor[1] < 0):
            weight, factor = self._power(*self._base(base), abs(exponent))
            total *= weight if exponent > 0 else 1 / weight
            if nodes:
                nodes = self._node("mul" if exponent > 0 else "div", 0.0, nodes, factor)
            else:
                nodes = factor if exponent > 0 else self._node("inverse", 0.0, factor)
        return total, nodes

    def _power(self, weight: float, nodes: Nodes, exponent: float) -> Weighted:
        if exponent == 1:
            return weight, nodes
        if exponent in (2, 4) and "square" in self._codes:
            return self._power(weight**2, self._node("square", 0.0, nodes), exponent / 2)
        if exponent in (2, 3, 4, 5) and len(nodes) == 1:
            lower_weight, lower = self._power(weight, nodes, exponent - 1)
            return weight * lower_weight, self._node("mul", 0.0, lower, nodes)
        if exponent % 1:
            weight, nodes = self._positive(weight, nodes)
        primitive = "sqrt" if exponent == 0.5 and "sqrt" in self._codes else "pow"
        return weight**exponent, self._node(primitive, exponent, nodes)

    def _base(self, base: Base) -> Weighted:
        if isinstance(base, str):
            return 1.0, [(records.VARIABLE, 1, self._columns[base], 0.0)]
        return self._call(base) if isinstance(base, Call) else self._sum(base)

    def _call(self, call: Call) -> Weighted:
        name = primitive_name(call.operator)
        if call.operator.is_custom and call.operator.arity == 2:
            (weight, nodes), last = map(self._sum, call.arguments)
            return 1.0, self._node(name, weight, nodes, self._node("scale", *last))
        first, *rest = sorted(call.arguments, key=lambda argument: not argument.terms)
        weight, nodes = self._sum(first)
        if name == "abs":
            return abs(weight), self._node(name, 0.0, nodes)
        if name not in ("log", "min", "max") and not rest:
            return 1.0, self._node(name, weight, nodes)
        weight, nodes = self._positive(weight, nodes)
        if name == "log":
            logarithm = self._node(name, 0.0, nodes)
            return 1.0, logarithm if weight == 1 else self._node("shift", np.log(weight), logarithm)
        if not rest[0].terms:
            return weight, self._node(f"{name}_level", rest[0].constant / weight, nodes)
        other_weight, other = self._sum(rest[0])
        return weight, self._node(f"{name}_pair", other_weight / weight, nodes, other)
