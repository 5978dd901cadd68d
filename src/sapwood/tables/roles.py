"""Columns with a role in a fit, such as its weights, and the rows that those rule out."""

from collections.abc import Mapping

import pandas as pd

from sapwood.data.labels import holds_dates
from sapwood.tables.columns import as_dates, has_dates
from sapwood.tables.encoding import keep_rows
from sapwood.tables.names import find_name, listed
from sapwood.tables.raw import ReadOptions, TableError
from sapwood.tables.table import Table

ROLES = ("group", "time", "weight", "exposure", "sigma", "by")
_AMOUNTS = ("weight", "exposure", "sigma")


def find_roles(roles: Mapping[str, str | int], names: list[str], target: str) -> dict[str, str]:
    if unknown := [role for role in roles if role not in ROLES]:
        raise TableError(f"{unknown[0]!r} is no role. The roles are {listed(ROLES)}.")
    found = {role: find_name(name, names, "column", f"--{role}") for role, name in roles.items()}
    for role, name in found.items():
        if name == target:
            raise TableError(f"The target {target!r} cannot be --{role} too.")
    return found


def rows_to_fit(
    table: Table, target: str, roles: Mapping[str, str], notes: list[str]
) -> pd.DataFrame:
    """Those with a target, and with any weight, exposure, error bar and experiment."""
    frame, exact = table.frame, [name for role, name in roles.items() if role != "group"]
    for name in [target, *exact]:
        if problem := table.problems.get(name):
            raise TableError(problem.replace(", or --ignore the column", ", or remove it"))
    for name in [target, *(name for role, name in roles.items() if role in (*_AMOUNTS, "by"))]:
        frame = keep_rows(frame, frame[name].notna(), f"no value for {name!r}", notes)
    if frame[target].dtype != float and holds_dates(frame[target]):
        raise TableError(f"The target {target!r} holds dates or times. Choose another --target.")
    for role, name in roles.items():
        if role not in _AMOUNTS:
            continue
        if (column := frame[name]).dtype != float:
            raise TableError(f"--{role} needs numbers, but {name!r} holds text.")
        if (is_wrong := column <= 0 if role == "sigma" else column < 0).any():
            row = is_wrong.idxmax()
            raise TableError(
                f"--{role}: {name!r} should be above 0, but row {row} has {column[row]:g}."
            )
        frame = keep_rows(frame, column > 0, f"0 for {name!r}", notes)
    return frame


def role_columns(
    frame: pd.DataFrame, roles: Mapping[str, str], options: ReadOptions
) -> dict[str, pd.Series]:
    found = {role: frame[name] for role, name in roles.items()}
    if (time := found.get("time")) is not None:
        if has_dates(time):
            found["time"] = as_dates(time, options)[0]
        elif time.dtype != float and not getattr(time.dtype, "ordered", False):
            raise TableError(f"--time: {time.name!r} holds neither dates nor numbers.")
    return found
