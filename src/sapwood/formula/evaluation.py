"""A formula's values on a table, in NumPy."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.formula.postfix import Node, fold

_BLOCK_ROWS = 8192  # intermediate results stay in the processor's cache
_POSITION = re.compile(r"x(0|[1-9][0-9]{0,8})")


def select(
    X: Any, variables: Sequence[str], columns: Sequence[str] | None
) -> tuple[dict[str, np.ndarray], int]:
    """The column of `X` for each variable, and the number of rows."""
    if hasattr(X, "columns"):
        labels = list(X.columns)
        missing = [name for name in variables if name not in labels]
        if not missing:
            if repeated := [name for name in variables if labels.count(name) > 1]:
                raise ValueError(f"The table has several columns named {repeated[0]!r}.")
            return {name: np.asarray(X[name], dtype=np.float64) for name in variables}, len(X)
        if not all(_POSITION.fullmatch(name) for name in columns or variables) or any(
            _POSITION.fullmatch(str(label)) for label in labels
        ):
            raise ValueError(f"The table lacks the columns {missing}.")

    X = np.asarray(X, dtype=np.float64)
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2-D table of rows and columns, got {X.ndim} dimensions. "
            "For a single column, use X.reshape(-1, 1)."
        )
    if columns is not None and X.shape[1] != len(columns):
        raise ValueError(f"Expected {len(columns)} columns, got {X.shape[1]}.")
    return {name: X[:, _position(name, columns, X.shape[1])] for name in variables}, len(X)


def _position(name: str, columns: Sequence[str] | None, width: int) -> int:
    if columns is not None:
        return columns.index(name)
    if not _POSITION.fullmatch(name):
        raise ValueError(
            f"An array has no column named {name!r}: pass a DataFrame, or give `columns` to "
            "Formula.parse."
        )
    if int(name[1:]) >= width:
        raise ValueError(f"The formula uses {name}, but the array has only {width} columns.")
    return int(name[1:])


def evaluate(nodes: Sequence[Node], columns: dict[str, np.ndarray], n_rows: int) -> np.ndarray:
    result = np.empty(n_rows)
    with np.errstate(all="ignore"):
        for start in range(0, n_rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = {name: np.ascontiguousarray(column[rows]) for name, column in columns.items()}
            result[rows] = _evaluate_block(nodes, block)
    return result


def _evaluate_block(nodes: Sequence[Node], block: dict[str, np.ndarray]) -> Any:
    def leaf(node: str | float) -> Any:
        # A NumPy scalar overflows to infinity where a Python float would raise.
        return block[node] if isinstance(node, str) else np.float64(node)

    return fold(nodes, leaf, lambda operator, arguments: operator.function(*arguments))
