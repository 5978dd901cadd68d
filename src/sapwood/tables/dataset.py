"""From a table to the features and target of a fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import pandas as pd

from sapwood.data.columns import ORIGIN, group_column, identifiers
from sapwood.data.labels import is_identifier
from sapwood.tables.columns import (
    as_categories,
    as_dates,
    as_ordered,
    has_dates,
    numbers_the_rows,
    sentinel_warnings,
    why_unusable,
)
from sapwood.tables.encoding import as_numbers, without_missing
from sapwood.tables.names import counted, find_columns, find_name, listed
from sapwood.tables.raw import DEFAULT_OPTIONS, ReadOptions, TableError
from sapwood.tables.roles import find_roles, role_columns, rows_to_fit
from sapwood.tables.table import Table, read_table


@dataclass(frozen=True)
class Dataset:
    """Features and a target, both indexed by row number in the file.

    Attributes
    ----------
    X : DataFrame
        The features: finite float64, unless `encode=False`. Its `attrs` tell an estimator how the
        file was read, so that the saved model can read new files in the same way.
    y : Series
        The target, as float64 or text. Its `attrs` keep the spelling of truth values.
    notes : list of str
        What was read, used and left out, and why.
    indicators : dict
        For each 0/1 column of `X`, the text column and the label that it stands for. The label
        is None where it marks that column's missing values.
    roles : dict of Series
        The column for each of the `roles` that were asked for.
    unused : list of str
        The file's other columns, but for those that were to be ignored.
    """

    X: pd.DataFrame
    y: pd.Series
    notes: list[str]
    indicators: dict[str, tuple[str, str | None]]
    roles: dict[str, pd.Series] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)


def load_dataset(
    path: str | PathLike[str],
    target: str | int,
    *,
    features: Sequence[str | int] | None = None,
    ignore: Sequence[str | int] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
    encode: bool = True,
    roles: Mapping[str, str | int] | None = None,
    categorical: Sequence[str | int] = (),
    order: Mapping[str, Sequence[str]] | None = None,
) -> Dataset:
    """Read a file for fitting. Columns are given by name in any case, or by position from 1.

    Parameters
    ----------
    path : str or path-like
        The file. Its ending tells the format, and any compression.
    target : str or int
        The column to predict.
    features : sequence of str or int, optional
        The columns to predict from. By default, all that can be used.
    ignore : sequence of str or int
        Columns to leave out.
    options : ReadOptions
        What to assume where the file could be read in two ways.
    encode : bool
        Whether `X` is to hold only finite numbers, which costs the rows with a missing one. If
        false, as for `sapwood fit`, labels stay labels, dates are dates, and gaps are NaN.
    roles : mapping, optional
        A column for any of "group", "time", "weight", "exposure", "sigma" and "by". Only those
        of "time" and "by" are features too.
    categorical : sequence of str or int
        Columns whose numbers are labels, such as postcodes.
    order : mapping, optional
        For a column of ordered labels, those labels from the lowest to the highest.

    Returns
    -------
    Dataset
        With notes on all that was left out.
    """
    table = read_table(path, options)
    notes, names = list(table.notes), list(table.frame.columns)
    target = _find_target(target, table)
    of_roles = find_roles(roles or {}, names, target)
    ignored = find_columns(ignore, names, "--ignore")
    asked = find_columns(features or (), names, "--features")
    if target in asked + ignored:
        raise TableError(f"The target {target!r} cannot be in --features or --ignore too.")
    if ignored:
        notes.append(f"Left out {listed(ignored)}, as asked.")
    frame = rows_to_fit(table, target, of_roles, notes)

    by = [name for role, name in of_roles.items() if role == "by"]
    declared = _declared(frame, target, [*categorical, *by], order or {}, options)
    unwanted = {target, *ignored, *(n for role, n in of_roles.items() if role != "time")} - {*by}
    candidates = [name for name in dict.fromkeys([*(asked or names), *by]) if name not in unwanted]
    used = _usable(frame, candidates, declared, table.problems, notes, bool(asked), encode)
    for name, column in declared.items():
        frame[name] = column
    if encode:
        frame, used = without_missing(frame, used, notes, keep_columns=bool(asked))
    if not used:
        raise TableError(f"No column is left to predict {target!r} from. {' '.join(notes)}")

    origin: dict[str, Any] = {"units": table.units, "missing": options.missing, "asked": asked}
    origin["headerless_width"] = None if table.has_header else len(names)
    if encode:
        columns, texts = as_numbers(frame, used, notes)
        origin["labels"] = {text.name: text.labels for text in texts}
    else:
        texts, has_groups = [], "group" in of_roles
        columns, origin["day_first"] = _as_they_are(frame[used], declared, options, has_groups)
        for name in table.zones.keys() & columns.keys() - declared.keys():
            columns[name] = pd.to_datetime(columns[name], utc=True).dt.tz_convert(table.zones[name])
    X = pd.DataFrame(columns, frame.index, copy=False)
    y = frame[target] if frame[target].dtype == float else frame[target].astype(object)
    notes += sentinel_warnings(X.assign(**{target: y}))
    groups = group_column(identifiers(X, asked), len(X))  # the fit will say so
    unused = [name for name in names if name not in unwanted and name not in used]
    used = [name for name in used if name != groups]
    notes.append(f"Using {counted(len(frame), 'row')} to predict {target!r} from {listed(used)}.")
    X.attrs[ORIGIN] = origin
    if target in table.truths:
        y.attrs[ORIGIN] = {"truths": table.truths[target]}
    indicators = {name: (t.name, label) for t in texts for name, label in t.indicators.items()}
    return Dataset(X, y, notes, indicators, role_columns(frame, of_roles, options), unused)


def _find_target(target: str | int, table: Table) -> str:
    try:
        return find_name(target, list(table.frame.columns), "column", "--target")
    except TableError as error:
        row = re.search(r"names in (row (?!1\b)\d+)", table.notes[0])
        doubt = row and f"The names were read from {row[1]}. If it holds units, delete it."
        raise TableError(f"{error} {doubt or ''}") from None


def _declared(
    frame: pd.DataFrame,
    target: str,
    categorical: Sequence[str | int],
    order: Mapping[str, Sequence[str]],
    options: ReadOptions,
) -> dict[str, pd.Series]:
    """The columns that the user says are labels."""
    names = list(frame.columns)
    found = {
        name: as_categories(frame[name], options.missing)
        for name in find_columns(categorical, names, "--categorical")
    }
    for wanted, labels in order.items():
        name = find_name(wanted, names, "column", "--order")
        found[name] = as_ordered(frame[name], labels, options.missing)
    if target in found:
        raise TableError(f"The target {target!r} cannot be in --categorical or --order.")
    return found


def _usable(
    frame: pd.DataFrame,
    candidates: list[str],
    declared: Mapping[str, pd.Series],
    problems: dict[str, str],
    notes: list[str],
    are_asked: bool,
    encode: bool,
) -> list[str]:
    used = []
    for name in candidates:
        column, is_open = frame[name], name not in declared
        reason = is_open and why_unusable(column, name in problems, encode)
        if reason and are_asked:
            raise TableError(f"--features: {name!r} cannot be used, because {reason}.")
        if (
            is_open
            and not (reason or are_asked)
            and len(candidates) > 1
            and numbers_the_rows(column)
        ):
            reason = "it identifies rows (--features can bring it back)"
        if reason:
            notes.append(f"Left out {name!r}: {reason}.")
        elif name in problems:
            raise TableError(problems[name])
        else:
            used.append(name)
    return used


def _as_they_are(
    frame: pd.DataFrame, declared: Mapping[str, pd.Series], options: ReadOptions, has_groups: bool
) -> tuple[dict[str, Any], dict[str, bool]]:
    """Numbers, dates and categories, and whether each column of dates has the day first.

    An estimator takes an identifier for the groups, unless it is a category.
    """
    columns, day_first = dict(frame.items()), dict[str, bool]()
    for name, column in frame.drop(columns=list(declared), errors="ignore").items():
        if has_dates(column):
            columns[name], is_day_first = as_dates(column, options)
            day_first |= {} if is_day_first is None else {name: is_day_first}
        elif is_identifier(column) and not has_groups:
            columns[name] = column if column.dtype == float else column.astype("string")
        elif column.dtype != float or is_identifier(column):
            columns[name] = as_categories(column, options.missing)
    return columns, day_first
