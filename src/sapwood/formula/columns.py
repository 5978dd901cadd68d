"""Finding a column by its name."""

from collections.abc import Mapping, Sequence
from typing import Any

_latest: tuple[Sequence[str], Mapping[str, int]] = ((), {})


def positions_of(columns: Sequence[str]) -> Mapping[str, int]:
    """Each name's first position.

    A fit makes a formula or more for each column, all with one tuple of names. That is known
    again by its identity, since even hashing it each time would be quadratic in the columns.
    """
    global _latest
    known, positions = _latest
    if columns is not known:
        positions = dict(zip(reversed(columns), reversed(range(len(columns))), strict=True))
        _latest = tuple(columns), positions
    return positions


def names_of(table: Any) -> list[Any] | None:
    """List the names of a frame's columns.

    Parameters
    ----------
    table : object
        A pandas, Polars or Arrow frame, or an array.

    Returns
    -------
    list or None
        The names in order, or None for an array.
    """
    if not hasattr(table, "columns"):
        return None
    # Arrow's `columns` are the cells themselves.
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)
