"""From a user's formula, bounds and guesses to a `Form`, with a clear error for each mistake."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data import Data, Schema
from sapwood.data.dates import SECONDS
from sapwood.data.encodings import Lookup, Number
from sapwood.data.inputs import Input
from sapwood.fitting.constants import inexact_constants
from sapwood.fitting.forms import Form
from sapwood.fitting.intervals import with_uncertain_ones
from sapwood.fitting.templates import read_template
from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import POSITION
from sapwood.formula.postfix import substitute
from sapwood.losses.regression import Squared

_SUBSCRIPT = re.compile(r"(\w+)\[(.+)\]", re.DOTALL)
_OF_ENCODINGS = ("effect", "missing", *SECONDS)


def read_bounds(bounds: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(bounds, Mapping | None):
        raise ValueError(f'bounds must be a dict such as {{"k": (0, None)}}, not {bounds!r}.')
    found = {}
    for name, pair in (bounds or {}).items():
        is_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not is_pair or not all(isinstance(end, Real | None) for end in pair):
            raise ValueError(f"bounds for {name} must be two numbers or None, not {pair!r}.")
        low, high = (
            far if end is None else float(end)
            for end, far in zip(pair, (-math.inf, math.inf), strict=True)
        )
        if not low < high:
            hint = " To fix a constant, write its number in the formula." * (low == high)
            raise ValueError(f"bounds for {name}: {low:g} must be below {high:g}.{hint}")
        found[name] = low, high
    return found


def read_guess(guess: Any, bounds: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    if not isinstance(guess, Mapping | pd.Series | None):
        raise ValueError(f'guess must be a dict such as {{"k": 0.1}}, not {guess!r}.')
    for name, value in (found := {} if guess is None else dict(guess)).items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"guess for {name} must be a finite number, not {value!r}.")
        if name in bounds and not bounds[name][0] <= float(value) <= bounds[name][1]:
            raise ValueError(f"guess for {name} is {value}, which is outside its bounds.")
    return found


def column_of_experiments(formula: Formula) -> str | None:
    """The `Subject` of a constant written as `a[Subject]`."""
    found = filter(None, map(_SUBSCRIPT.fullmatch, formula.variables))
    return next((match[2] for match in found if match[1] not in _OF_ENCODINGS), None)


def with_encodings_of(
    formula: Formula, schema: Schema, table: pd.DataFrame, by: str | None
) -> Schema:
    """A found formula keeps its own lookups, origin of time and stand-ins for missing values."""
    used = [formula.encodings[name] for name in formula.variables if name in formula.encodings]
    if lacking := [one.column for one in used if one.column not in table]:
        raise ValueError(f"The formula uses the column {lacking[0]!r}, which the table lacks.")
    columns = {one.column for one in used if type(one) is not Number or one.was_missing} - {by}

    def adopted(new: Input) -> Input:
        given = {name: one for name, one in formula.encodings.items() if one.column == new.name}
        first: Any = next(iter(given.values()))
        if isinstance(first, Lookup):
            return Input(new.name, first.labels, given=given)
        values = first(table[new.name])
        return Input(new.name, (), float(values.min()), float(values.max()), given=given)

    inputs = (adopted(one) if one.name in columns else one for one in schema.inputs)
    return replace(schema, inputs=tuple(inputs))


def read_form(
    formula: Formula, data: Data, by: str | None, shared: Collection[str]
) -> tuple[Form, dict[str, float]]:
    """Also the first guesses that a found formula has in it."""
    schema, guess = data.schema, dict[str, float]()
    matches = filter(None, map(_SUBSCRIPT.fullmatch, formula.variables))
    own = {match[0]: match[1] for match in matches if match[2] == by}
    columns = [name for name in data.names if schema.encodings[name].column != by]
    renamed = dict(own)
    if not schema.has_names and columns == ["x0"] and "x0" not in formula.variables:
        renamed["x"] = "x0"
    named = [n for n in formula.variables if n not in (*columns, *renamed)]
    for name in formula.variables:
        _check_name(name, formula, schema, by, is_constant=name in named)
    if twice := set(own.values()) & {*named, *columns}:
        raise ValueError(f"{min(twice)}[{by}] needs another name, since {min(twice)} is in use.")
    nodes = substitute(formula.nodes, {old: [new] for old, new in renamed.items()})
    if not named and own.keys() <= formula.encodings.keys():
        lookups: Any = formula.encodings
        guess = {name: float(np.median(lookups[old].values)) for old, name in own.items()}
        nodes = with_names_for_numbers(nodes, data, guess)
    form = Form.of(read_template(Formula(tuple(nodes)), columns, what="formula"), columns)
    varying = own.values() if own else form.names if by else ()
    if shared and by is None:
        raise ValueError("shared names constants that experiments have in common, so it needs by.")
    return replace(form, varying=[name for name in varying if name not in shared]), guess


def _check_name(
    name: str, formula: Formula, schema: Schema, by: str | None, is_constant: bool
) -> None:
    match, inputs = _SUBSCRIPT.fullmatch(name), {one.name: one for one in schema.inputs}
    is_position = POSITION.fullmatch(name) and not schema.has_names
    alike = [one for one in inputs if one.casefold() == name.casefold() and len(name) > 1]
    if name == by:
        fault = "tells the experiments apart. To use its numbers too, copy the column"
    elif is_constant and name in inputs:
        usable = ", ".join(v for v in inputs[name].variables if v not in schema.lookups)
        fault = "is a column with no numbers" + f". Use {usable}" * bool(usable)
    elif is_constant and alike:
        fault = f"is not a column. Did you mean the column {alike[0]!r}? If not, rename it"
    elif is_constant and name == schema.target:
        fault = "is the target. Give only the right-hand side, in the other columns"
    elif is_constant and (formula.encodings or not name.isidentifier() or is_position):
        fault = "is not a column"
    elif name in schema.lookups and name not in formula.encodings and match and match[2] != by:
        fault = "has no values. For a constant with a value for each label, give by"
    else:
        return
    raise ValueError(f"The formula uses {name!r}, which {fault}.")


def with_names_for_numbers(nodes: list[Node], data: Data, guess: dict[str, float]) -> list[Node]:
    """`c1`, `c2`, ... as in a found formula's intervals. Their values are added to `guess`."""
    free = inexact_constants(nodes)
    if not guess:
        formula, free = with_uncertain_ones(Formula(tuple(nodes)), data, Squared(), ())
        nodes = list(formula.nodes)
    taken = {*data.names, *guess}
    names = (name for count in itertools.count(1) if (name := f"c{count}") not in taken)
    for position, name in zip(free, names, strict=False):
        guess[name], nodes[position] = float(str(nodes[position])), name
    return nodes


def check_names(form: Form, **settings: Collection[str]) -> None:
    for setting, names in settings.items():
        for name in (name for name in names if name not in form.names):
            raise ValueError(
                f"{setting} names {name!r}, but the constants are {', '.join(form.names)}."
            )


def notes_on_lookups(form: Form, schema: Schema) -> list[str]:
    return [
        f"{name} keeps the values that it came with. To fit one for each label, give by."
        for name in form.inputs
        if name in schema.lookups
    ]
