"""A formula's values and derivatives on a table, in NumPy."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.formula.columns import names_of, positions_of
from sapwood.formula.postfix import Node
from sapwood.operators import Operator
from sapwood.operators.derivatives import Dual

_BLOCK_ROWS = 16_384  # intermediate results stay in the processor's cache
POSITION = re.compile(r"x(0|[1-9][0-9]{0,8})")


def select(
    X: Any,
    variables: Sequence[str],
    columns: Sequence[str] | None,
    encodings: Mapping[str, Any] = {},
) -> tuple[dict[str, np.ndarray], int]:
    """Each variable's values, and the number of rows. `X` holds those or their raw columns."""

    def values(name: str, source: str, cells: Any) -> np.ndarray:
        if name in encodings and encodings[name].column == source:
            return encodings[name](cells)
        return np.asarray(cells, dtype=np.float64)

    if (labels := names_of(X)) is not None:
        sources = {
            name: encodings[name].column if name in encodings and name not in labels else name
            for name in variables
        }
        if not (
            missing := [name for name in dict.fromkeys(sources.values()) if name not in labels]
        ):
            if repeated := [name for name in sources.values() if labels.count(name) > 1]:
                raise ValueError(f"The table has several columns named {repeated[0]!r}.")
            return {name: values(name, at, X[at]) for name, at in sources.items()}, len(X)
        if not all(POSITION.fullmatch(name) for name in sources.values()) or any(
            POSITION.fullmatch(str(label)) for label in labels
        ):
            raise ValueError(f"The table lacks the columns {missing}.")

    X, raw = np.asarray(X, dtype=np.float64), variables
    if encodings and X.shape[1:] != (len(encodings),):
        raw, columns = [encodings[name].column for name in variables], raw_columns(encodings)
    places = zip(variables, raw, locate(X, raw, columns), strict=True)
    return {name: values(name, source, X[:, k]) for name, source, k in places}, len(X)


def raw_columns(encodings: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(encoding.column for encoding in encodings.values()))


def locate(X: Any, variables: Sequence[str], columns: Sequence[str] | None) -> list[int]:
    """The position of each variable among the columns of an array or a tensor."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2-D table of rows and columns, got {X.ndim} dimensions. "
            "For a single column, use X.reshape(-1, 1)."
        )
    if columns is None:
        return [_position(name, X.shape[1]) for name in variables]
    if X.shape[1] != len(columns):
        raise ValueError(f"Expected {len(columns)} columns, got {X.shape[1]}.")
    return list(map(positions_of(columns).__getitem__, variables))


def _position(name: str, width: int) -> int:
    if not POSITION.fullmatch(name):
        raise ValueError(
            f"An array has no column named {name!r}: pass a DataFrame, or give `columns` to "
            "Formula.parse."
        )
    if int(name[1:]) >= width:
        raise ValueError(f"The formula uses {name}, but the array has only {width} columns.")
    return int(name[1:])


@np.errstate(all="ignore")
def evaluate(nodes: Sequence[Any], columns: dict[str, np.ndarray], n_rows: int) -> np.ndarray:
    result = np.empty(n_rows)
    if n_rows <= _BLOCK_ROWS:
        result[:] = apply(nodes, columns)
        return result
    for start in range(0, n_rows, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        result[rows] = apply(nodes, {name: column[rows] for name, column in columns.items()})
    return result


def apply(nodes: Sequence[Any], variables: Mapping[str, Any]) -> Any:
    """The tree's value, for variables that are arrays, or tracers for them.

    This is `fold` written out, since it is on the path of every prediction.
    """
    stack: list[Any] = []
    for node in nodes:
        kind = type(node)
        if kind is Operator:
            last = stack.pop()
            stack.append(
                node.function(last) if node.arity == 1 else node.function(stack.pop(), last)
            )
        elif kind is str:
            stack.append(variables[node])
        else:  # a NumPy scalar overflows to infinity where a Python float would raise
            stack.append(np.float64(node) if kind is float else node)
    return stack[0]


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
