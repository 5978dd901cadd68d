"""Which columns of a training table a fit uses, and which variables each of them gets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.inputs import Input, Unusable, number_inputs, read_input, with_variables
from sapwood.data.labels import (
    MOST_CATEGORIES,
    error_bars,
    is_identifier,
    names_an_identifier,
    postcodes,
)

_MOST_INDICATORS = 16  # beside lookups, so that a label can also act alone
_MOST_CLASSES_WITH_LOOKUPS = 8
_UNIQUE = 0.9  # the share of different values from which an identifier is that of rows
_FEWEST_GROUPS = 8  # fewer are better fitted as labels
# The key in pandas' `attrs` under which `load_dataset` says how it read the file.
ORIGIN = "sapwood"


def read_columns(
    table: pd.DataFrame,
    target: str | None,
    classes: np.ndarray | None,
    named: set[str],
    prefers_indicators: bool,
    spread: float,
) -> tuple[tuple[Input, ...], str | None, tuple[str, ...]]:
    """The `inputs`, `groups` and `notes` of `Schema.of`, which explains the arguments."""
    tails, counts = [""], identifiers(table)
    if classes is not None and len(classes) > 2:
        tails = [f": {label}" for label in classes.tolist()[:_MOST_CLASSES_WITH_LOOKUPS]]
    of_rows = {name for name in counts if counts[name] >= _UNIQUE * table[name].count()}
    groups = group_column({n: counts[n] for n in counts if n not in named | of_rows}, len(table))
    reasons = dict.fromkeys(of_rows - named, "it identifies rows")
    reasons |= {groups: "it identifies groups of rows, which are kept together"} if groups else {}
    for name in error_bars(table, target, spread) - named:
        reasons[name] = "it seems to hold the target's error bars, which `sigma` takes"
    as_labels = (counts.keys() - of_rows) | postcodes(table)
    inputs = list(_read_inputs(table, as_labels, reasons, tails))
    inputs = list(_with_variables(inputs, table, named, tails, prefers_indicators))
    notes = [
        f"{one.name!r} is not used in the formula: {reasons.get(one.name, 'it is empty')}."
        for one in inputs
        if not one.variables
    ]
    if len(notes) == len(inputs):
        raise ValueError(" ".join(["No column can be used.", *notes]))
    notes += [note for one in inputs for note in one.notes]
    for name, labels in table.attrs.get(ORIGIN, {}).get("labels", {}).items():
        _regroup(inputs, Input(name, tuple(labels)), table)
    return tuple(inputs), groups, tuple(notes)


def identifiers(table: pd.DataFrame, named: Collection[str] = ()) -> dict[str, int]:
    """The number of different values in each column that identifies rows, or groups of them."""
    return {
        name: table[name].nunique()
        for name in table
        if table.shape[1] > 1 and name not in named and names_an_identifier(name)
        if is_identifier(table[name]) and not isinstance(table[name].dtype, pd.CategoricalDtype)
    }


def group_column(counts: Mapping[str, int], n_rows: int) -> str | None:
    """Of `identifiers`, the one that repeats and has the most values."""
    repeated = [
        name for name, count in counts.items() if _FEWEST_GROUPS <= count < _UNIQUE * n_rows
    ]
    return max(repeated, key=counts.__getitem__, default=None)


def has_other_than_numbers(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and any(d.kind not in "biufc" for d in table.dtypes)


def _read_inputs(
    table: pd.DataFrame, as_labels: Collection[str], reasons: dict[str, str], tails: Sequence[str]
) -> Iterator[Input]:
    """`reasons` say why some columns are left out, and get any further ones."""
    origin, numbers = table.attrs.get(ORIGIN, {}), dict[str, Input]()
    if not has_other_than_numbers(table):  # a wide table would take long, a column at a time
        found = number_inputs(
            list(table), table.to_numpy(float, na_value=np.nan), origin.get("units", {})
        )
        numbers = {one.name: one for one in found if one.name not in as_labels}
    for name in table:
        try:
            if name not in reasons:
                yield numbers.get(name) or read_input(
                    name, table[name], name in as_labels, origin, tails
                )
                continue
        except Unusable as reason:
            reasons[name] = str(reason)
        yield Input(name, given={})


def _with_variables(
    inputs: Sequence[Input],
    table: pd.DataFrame,
    named: Collection[str],
    tails: Sequence[str],
    prefers_indicators: bool,
) -> Iterator[Input]:
    """Labels get indicators where those are few, and lookups wherever one would not do."""
    few = [len(one.labels) for one in inputs if 2 < len(one.labels) <= MOST_CATEGORIES + 1]
    is_narrow = prefers_indicators or sum(few) <= _MOST_INDICATORS
    for one in inputs:
        count = len(one.labels)
        has_all = count <= 2 or (is_narrow and count <= MOST_CATEGORIES + 1 and not one.is_ordered)
        lookups = () if has_all and (prefers_indicators or count <= 2) else tails
        indicators = None if has_all else named
        yield with_variables(one, table[one.name], indicators, lookups) if count else one


def _regroup(inputs: list[Input], text: Input, table: pd.DataFrame) -> None:
    """Put a text column in the place of its indicators, if they are all there and untouched."""
    names = [one.name for one in inputs]
    start = names.index(text.variables[0]) if text.variables[0] in names else 0
    span = slice(start, start + len(text.variables))
    are_binary = all(
        {one.low, one.high} <= {0, 1} and len(one.variables) == 1 for one in inputs[span]
    )
    if tuple(names[span]) == text.variables and are_binary and text.name not in names:
        shares = table[names[span]].mean().tolist()
        shares = shares * 2 if len(text.labels) == 2 else shares
        inputs[span] = [replace(text, given=text.all_indicators(shares))]
