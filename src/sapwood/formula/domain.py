"""Where a formula may be undefined, by interval arithmetic."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sapwood.formula.postfix import Node, fold
from sapwood.formula.printing import to_text
from sapwood.operators import Operator
from sapwood.operators.intervals import Interval

Box = Mapping[str, tuple[float, float]]

_MOST_BOXES = 2048
_MOST_SPLITS = 4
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


class _Part(NamedTuple):
    interval: Interval
    nodes: list[Node]
    split: list[str]  # the variables along which boxes were split to bound it


def bounds(nodes: Sequence[Node], box: Box) -> tuple[float, float]:
    whole = _evaluate(nodes, box)
    return float(whole.low), float(whole.high)


@np.errstate(all="ignore")
def _evaluate(nodes: Sequence[Node], box: Mapping[str, Any]) -> Interval:
    return fold(nodes, partial(_interval, box), lambda op, arguments: op.function(*arguments))


def _interval(box: Mapping[str, Any], leaf: str | float) -> Interval:
    return Interval(
        *np.array(box[leaf] if isinstance(leaf, str) else (leaf, leaf), dtype=np.float64)
    )


@np.errstate(all="ignore")
def singularities(nodes: Sequence[Node], box: Box) -> list[str]:
    """Conditions, such as "1 - x < 0", that may hold in the box and leave the formula undefined."""
    found = []

    def branch(operator: Operator, parts: list[_Part]) -> _Part:
        result = operator.function(*(part.interval for part in parts))
        own = [*(node for part in parts for node in part.nodes), operator]
        split = [name for part in parts for name in part.split]
        if _is_finite(result) or not all(_is_finite(part.interval) for part in parts):
            return _Part(result, own, split)
        counts = Counter(parts[1].nodes if operator.name == "div" else own)
        split += [name for name, count in counts.items() if isinstance(name, str) and count > 1]
        narrower = _by_splitting(own, box, list(dict.fromkeys(split))) if split else None
        if narrower is not None:
            return _Part(narrower, own, split)
        texts = [to_text(part.nodes) for part in parts]
        whole = f"{operator.name}({', '.join(texts)}) overflows"
        found.append(_UNDEFINED_WHEN.get(operator.name, "{whole}").format(*texts, whole=whole))
        return _Part(result, own, split)

    fold(nodes, lambda leaf: _Part(_interval(box, leaf), [leaf], []), branch)
    return list(dict.fromkeys(found))


def _by_splitting(nodes: Sequence[Node], box: Box, names: Sequence[str]) -> Interval | None:
    """Finite bounds, if splitting the boxes in doubt along these variables gives any.

    Intervals widen where a variable repeats, as in x**2 - x + 1, but less so on small boxes.
    """
    boxes = {name: np.array(box[name], float)[:, None] for name in nodes if isinstance(name, str)}
    low, high = np.inf, -np.inf
    for _ in range(_MOST_SPLITS):
        if (count := int((_MOST_BOXES / boxes[names[0]].shape[1]) ** (1 / len(names)))) < 2:
            break
        for name in names:
            edges = np.linspace(boxes[name][0], boxes[name][1], count + 1, axis=1)
            boxes = {other: ends.repeat(count, axis=1) for other, ends in boxes.items()}
            boxes[name] = np.array([edges[:, :-1].ravel(), edges[:, 1:].ravel()])
        is_sound = _is_finite(found := _evaluate(nodes, boxes))
        low = found.low.min(where=is_sound, initial=low)
        high = found.high.max(where=is_sound, initial=high)
        if is_sound.all():
            return Interval(low, high)
        boxes = {name: ends[:, ~is_sound] for name, ends in boxes.items()}
    return None


def _is_finite(interval: Interval) -> Any:
    return (-np.inf < interval.low) & (interval.low <= interval.high) & (interval.high < np.inf)
