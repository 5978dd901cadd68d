"""Weights of 1: a formula does not write them, but they have errors, and may have units."""

from collections.abc import Sequence
from typing import NamedTuple

from sapwood.formula.postfix import Node, fold
from sapwood.operators import OPERATORS, Operator

Span = tuple[int, int]  # the first and last node of a subtree
_PASS_WEIGHTS_ON = ("mul", "div", "neg", "pow", "sqrt", "square", "abs")


class _Subtree(NamedTuple):
    span: Span
    has_weights: bool


def unweighted_terms(nodes: Sequence[Node]) -> list[Span]:
    """The terms, and the arguments of functions, that have no number of their own in front."""
    spans: list[Span] = []
    positions = iter(range(len(nodes)))

    def leaf(node: str | float) -> _Subtree:
        position = next(positions)
        return _Subtree((position, position), isinstance(node, float))

    def branch(operator: Operator, parts: list[_Subtree]) -> _Subtree:
        span = parts[0].span[0], next(positions)
        if operator.name in _PASS_WEIGHTS_ON:
            factors = parts if operator.name in ("mul", "div", "neg") else ()
            is_sum = [nodes[p.span[1]] in (OPERATORS["add"], OPERATORS["sub"]) for p in factors]
            return _Subtree(
                span, any(p.has_weights and not s for p, s in zip(factors, is_sum, strict=True))
            )
        if operator.name != "log":  # there, a weight would be a new constant term
            spans.extend(part.span for part in parts if not part.has_weights)
        return _Subtree(span, operator.name in ("add", "sub"))

    whole = fold(nodes, leaf, branch)
    return spans if whole.has_weights else [*spans, whole.span]


def with_ones(nodes: Sequence[Node], spans: Sequence[Span]) -> tuple[list[Node], list[int]]:
    """The formula with `1*` before these subtrees, and the position of each such 1."""
    written: list[Node] = []
    positions = {}
    for index, node in enumerate(nodes):
        for span in sorted((s for s in spans if s[0] == index), reverse=True):
            positions[span] = len(written)
            written.append(1.0)
        written += [node, *(OPERATORS["mul"] for span in spans if span[1] == index)]
    return written, [positions[span] for span in spans]


def without_ones(nodes: Sequence[Node]) -> list[Node]:
    """The formula without the weights and exponents that were rounded to 1.

    Rounding may also have taken a small constant across 0, which would leave `+ (-0.1)`.
    """

    def branch(operator: Operator, parts: list[list[Node]]) -> list[Node]:
        match operator.name, *parts:
            case ("mul", [1.0], rest) | ("pow" | "div", rest, [1.0]):
                return list(rest)
            case "mul", [-1.0], rest:
                return [*rest, OPERATORS["neg"]]
            case "add" | "sub" as name, rest, [float(number)] if number < 0:
                return [*rest, -number, OPERATORS["sub" if name == "add" else "add"]]
        return [*(node for part in parts for node in part), operator]

    return fold(nodes, lambda leaf: [leaf], branch)
