"""A formula's derivatives by its constants and its variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import Node
from sapwood.operators.derivatives import Dual


def derivatives(
    nodes: Sequence[Node], by: Sequence[int], columns: Mapping[str, np.ndarray], n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The formula's values, and a column of derivatives by each of the leaves at positions `by`."""
    leaves: list[Any] = list(nodes)
    values, slopes = np.empty(n_rows), np.zeros((len(by), n_rows))
    with np.errstate(all="ignore"):
        for key, position in enumerate(by):
            leaves[position] = Dual(apply([nodes[position]], columns), {key: 1.0})
        result = apply(leaves, columns)
    values[:] = result.value if by else result
    for key, slope in result.slopes.items() if by else ():
        slopes[key] = slope
    return values, slopes.T
