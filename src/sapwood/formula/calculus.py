"""A formula's derivatives by its constants and its variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.formula.postfix import Node, fold
from sapwood.operators.derivatives import Dual


def derivatives(
    nodes: Sequence[Node], by: Sequence[int], columns: Mapping[str, np.ndarray], n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The formula's values, and a column of derivatives by each of the leaves at positions `by`."""
    leaves: list[Any] = [
        columns[node]
        if isinstance(node, str)
        else np.float64(node)
        if isinstance(node, float)
        else node
        for node in nodes
    ]
    for key, position in enumerate(by):
        leaves[position] = Dual(leaves[position], {key: 1.0})
    values, slopes = np.empty(n_rows), np.zeros((len(by), n_rows))
    with np.errstate(all="ignore"):
        result = fold(leaves, lambda leaf: leaf, lambda op, arguments: op.function(*arguments))
    values[:] = result.value if by else result
    for key, slope in result.slopes.items() if by else ():
        slopes[key] = slope
    return values, slopes.T
