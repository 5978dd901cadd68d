"""An estimator's parameters as JSON data, and back."""

import dataclasses
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from sapwood.formula import Formula
from sapwood.learning import Constraints, Layered, Overfitting, OverfittingSize, SizePlateau, Units
from sapwood.models.model import parse
from sapwood.operators import Operator, find_operators, loss, loss_from_data, operator_from_data

_RECORDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (Constraints, Layered, Overfitting, OverfittingSize, SizePlateau, Units)
}


class _NotData(Exception):
    """A function or a live object, which no file can hold without running code."""


def parameters_to_data(
    parameters: Mapping[str, Any], left_out: list[str], prefix: str = ""
) -> dict[str, Any]:
    """Those that are not data are named in `left_out`, and come back as their defaults."""
    data = {}
    for name, value in parameters.items():
        try:
            if type(value) in _RECORDS.values():
                fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
                inner = parameters_to_data(fields, left_out, f"{prefix}{name}.")
                data[name] = {type(value).__name__: inner}
            elif name == "operators" and not isinstance(value, str):
                # A plain function is kept as the operator that it was traced to.
                given = [op if isinstance(op, str) else find_operators([op])[0] for op in value]
                data[name] = _to_data(tuple(given) if isinstance(value, tuple) else given)
            elif name == "loss" and callable(value):
                data[name] = {"Loss": loss(value).to_data()}
            else:
                data[name] = _to_data(value)
        except _NotData:
            left_out.append(prefix + name)
    return data


def _to_data(value: Any) -> Any:
    """Whatever JSON has no form for becomes `{kind: content}`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Formula):
        return {"Formula": [str(value), value.columns, _to_data(list(value.custom_operators))]}
    if isinstance(value, Operator):
        return {"Operator": value.to_data()}
    if isinstance(value, Mapping):
        return {"dict": [[_to_data(key), _to_data(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": list(map(_to_data, value))}
    if isinstance(value, Set):
        return list(map(_to_data, sorted(value, key=str)))
    if isinstance(value, list | range | np.ndarray | pd.Index | pd.Series):
        return list(map(_to_data, value))
    raise _NotData


def parameters_from_data(data: dict[str, Any]) -> dict[str, Any]:
    return {name: _from_data(value) for name, value in data.items()}


def _from_data(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_from_data, data))
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind == "Formula":
        text, columns, operators = content
        return parse(text, columns, _from_data(operators))
    if kind == "Loss":
        return loss_from_data(content)
    if kind == "Operator":
        return operator_from_data(content)
    if kind == "dict":
        return dict(map(_from_data, content))
    if kind == "tuple":
        return tuple(map(_from_data, content))
    return _RECORDS[kind](**parameters_from_data(content))
