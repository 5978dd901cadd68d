"""Where a formula may be undefined, by interval arithmetic."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from sapwood.formula.postfix import Node, fold
from sapwood.formula.printing import to_text
from sapwood.operators import Operator
from sapwood.operators.intervals import Interval

Box = Mapping[str, tuple[float, float]]

_UNDEFINED_WHEN = {
    "div": "{1} = 0",
    "sqrt": "{0} < 0",
    "log": "{0} <= 0",
    "log10": "{0} <= 0",
    "gamma": "{0} <= 0",
    "lgamma": "{0} <= 0",
    "pow": "{0} <= 0",
    "asin": "abs({0}) > 1",
    "acos": "abs({0}) > 1",
    "tan": "cos({0}) = 0",
}


def bounds(nodes: Sequence[Node], box: Box) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        whole = fold(nodes, partial(_interval, box), lambda op, arguments: op.function(*arguments))
    return float(whole.low), float(whole.high)


def _interval(box: Box, leaf: str | float) -> Interval:
    return Interval(
        *np.array(box[leaf] if isinstance(leaf, str) else (leaf, leaf), dtype=np.float64)
    )


def singularities(nodes: Sequence[Node], box: Box) -> list[str]:
    """Conditions, such as "1 - x < 0", that may hold in the box and leave the formula undefined."""
    found = []

    def leaf(node: str | float) -> tuple[Interval, list[Node]]:
        return _interval(box, node), [node]

    def branch(
        operator: Operator, arguments: list[tuple[Interval, list[Node]]]
    ) -> tuple[Interval, list[Node]]:
        result = operator.function(*(interval for interval, _ in arguments))
        if not _is_finite(result) and all(_is_finite(interval) for interval, _ in arguments):
            texts = [to_text(argument) for _, argument in arguments]
            whole = f"{operator.name}({', '.join(texts)}) overflows"
            found.append(_UNDEFINED_WHEN.get(operator.name, "{whole}").format(*texts, whole=whole))
        return result, [*(node for _, argument in arguments for node in argument), operator]

    with np.errstate(all="ignore"):
        fold(nodes, leaf, branch)
    return list(dict.fromkeys(found))


def _is_finite(interval: Interval) -> bool:
    return bool(-np.inf < interval.low <= interval.high < np.inf)
