"""Waves as a person writes them: with a small phase, and a year as the period of the seasons."""

import math
from collections.abc import Collection, Mapping, Sequence

from sapwood.formula import Node
from sapwood.formula.algebra import Simplifier, Sum
from sapwood.formula.postfix import fold
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS, Operator

_SIN, _COS, _NEG = (OPERATORS[name] for name in ("sin", "cos", "neg"))
_SLIP = 0.3  # radians over the whole range, within which a wave keeps time with the calendar


def with_plain_waves(
    nodes: Sequence[Node], operators: Collection[str], times: Mapping[str, tuple[float, float]]
) -> list[Node]:
    """A wave in one of the `times`, whose ranges are given, may get whole cycles in each unit."""
    step = 1 if {"sin", "cos"} <= set(operators) else 2  # in quarter turns

    def branch(operator: Operator, arguments: list[list[Node]]) -> list[Node]:
        if operator not in (_SIN, _COS):
            return [*(node for argument in arguments for node in argument), operator]
        angle = _in_time_with_the_calendar(Simplifier()(arguments[0]), times)
        turns = step * round(angle.constant / (step * math.pi / 2))
        inner = Writer()(Sum(angle.terms, angle.constant - turns * math.pi / 2))
        turns += operator == _COS
        return [*inner, _COS if turns % 2 else _SIN, *[_NEG] * (turns % 4 >= 2)]

    return fold(nodes, lambda leaf: [leaf], branch)


def _in_time_with_the_calendar(angle: Sum, times: Mapping[str, tuple[float, float]]) -> Sum:
    match angle.terms:
        case [([(str(name), 1.0)] as product, rate)] if name in times:
            low, high = times[name]
            whole = math.tau * round(rate / math.tau)
            if whole and abs(rate - whole) * (high - low) < _SLIP * abs(whole) / math.tau:
                constant = angle.constant + (rate - whole) * (low + high) / 2
                return Sum(((tuple(product), whole),), constant)
    return angle
