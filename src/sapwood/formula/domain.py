"""Where a formula may be undefined, by interval arithmetic."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sapwood.formula.postfix import Node, fold
from sapwood.formula.printing import to_text
from sapwood.operators import Operator
from sapwood.operators.intervals import Interval

Box = Mapping[str, tuple[float, float]]

_MOST_BOXES = 1024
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
    if not (found := _singularities(nodes, box)):
        return found
    # Intervals widen where a variable repeats, as in x**2 - x + 1, but less so on small boxes.
    names = list(dict.fromkeys(node for node in nodes if isinstance(node, str)))
    if not 0 < len(names) < min(sum(isinstance(node, str) for node in nodes), 6):
        return found
    count = int(_MOST_BOXES ** (1 / len(names)))
    places = np.indices((count,) * len(names)).reshape(len(names), -1)
    edges = (np.linspace(*box[name], count + 1) for name in names)
    parts = {name: (e[at], e[at + 1]) for name, e, at in zip(names, edges, places, strict=True)}
    return _singularities(nodes, parts)


def _singularities(nodes: Sequence[Node], box: Mapping[str, Any]) -> list[str]:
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
    return bool(
        np.all(
            (-np.inf < interval.low) & (interval.low <= interval.high) & (interval.high < np.inf)
        )
    )
