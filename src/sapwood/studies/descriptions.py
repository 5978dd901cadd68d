"""Descriptions of methods and problems, which a study stores to tell when they have changed."""

import dataclasses
import json
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import joblib
import numpy as np

from sapwood.estimators.base import FormulaEstimator
from sapwood.losses import CustomLoss, loss
from sapwood.operators import Operator, find_operators


def describe(value: Any) -> Any:
    """JSON that is the same in every process, and differs when the value does."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(describe, value), key=repr)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, type):
        return ".".join([value.__module__.split(".")[0], value.__qualname__])
    if isinstance(value, Operator | CustomLoss):
        return describe(value.to_data())
    if hasattr(value, "get_params"):
        return {"class": describe(type(value)), **describe(_traced_params(value))}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": describe(type(value)), **describe(fields)}
    if isinstance(value, CodeType):
        return [value.co_code.hex(), describe(value.co_consts), describe(value.co_names)]
    if isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        captured = [item for item in captured if item is not value]
        body = describe(
            [value.__code__, value.__defaults__, value.__kwdefaults__, captured, _globals_of(value)]
        )
        return f"{value.__qualname__} {joblib.hash(repr(body))}"
    return f"{type(value).__qualname__} {joblib.hash(value)}"


def _traced_params(estimator: Any) -> dict[str, Any]:
    """A user's operator or loss counts by what it computes, wherever its code and values are."""
    params = estimator.get_params(deep=False)
    if isinstance(estimator, FormulaEstimator):
        if not isinstance(given := params["operators"], str) and any(map(callable, given)):
            params["operators"] = find_operators(given)
        if callable(params.get("loss")):
            params["loss"] = loss(params["loss"])
    return params


def _globals_of(function: FunctionType) -> dict[str, Any]:
    """The plain values and the code that a function reaches through its module's names."""
    found: dict[str, Any] = {}
    waiting = [function.__code__]
    while waiting:
        code = waiting.pop()
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in sorted((set(code.co_names) & function.__globals__.keys()) - found.keys()):
            value = function.__globals__[name]
            if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
                found[name] = [value.__code__, value.__defaults__]
                waiting.append(value.__code__)
            elif isinstance(
                value, int | float | str | tuple | list | dict | set | np.ndarray | np.generic
            ):
                found[name] = value
    return found


def differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    """What has changed between two descriptions, in words."""
    changes = []
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            changes.append(differences(before, after, f"{prefix}{key}."))
        # Compared as text: NaN must equal itself, and max_features=1 must differ from 1.0.
        elif (was := json.dumps(before)) != (now := json.dumps(after)):
            changes.append(f"{prefix}{key} was {was:.40}, is {now:.40}")
    return "; ".join(filter(None, changes))
