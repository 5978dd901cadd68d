"""Methods: named estimators, built from presets, import paths and plain parameters."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from sapwood.estimators import (
    METHODS,
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicRegressor,
)
from sapwood.estimators.base import FormulaEstimator
from sapwood.gp.layers import Layered
from sapwood.studies.problems import Task


@dataclasses.dataclass(frozen=True)
class Method:
    """An estimator with parameters, under a name.

    Parameters
    ----------
    name : str
        Its name in the results.
    estimator : estimator or str, optional
        An unfitted estimator, the import path of its class, or a preset: "symbolic", "gp", "gpll",
        "bs", "bsr" or "bsrt", which all suit both regression and classes. By default, the preset
        called `name`.
    params : mapping, optional
        Parameters to set on the estimator.
    """

    name: str
    estimator: Any = None
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def build(self, task: Task) -> Any:
        """Make the estimator, and check its parameters.

        Parameters
        ----------
        task : {"regression", "classification"}
            What it must be able to do.

        Returns
        -------
        estimator
            A new, unfitted estimator with no `random_state`.
        """
        try:
            return self._build(task)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError) as error:
            # Other libraries check parameters only in `fit`, and stumble over bad ones before.
            raise ValueError(f"the estimator cannot take these parameters: {error}") from error

    def _build(self, task: Task) -> Any:
        source = self.name if self.estimator is None else self.estimator
        if not isinstance(source, str):
            estimator = clone(source)
        elif "." in source:
            estimator = _construct(source, self.params)
        elif source == "symbolic":
            estimator = SymbolicClassifier() if task == "classification" else SymbolicRegressor()
        elif source in METHODS:
            kind = GeneticClassifier if task == "classification" else GeneticRegressor
            estimator = kind(**METHODS[source])
        else:
            hint = "; for another estimator, give the import path of its class"
            raise ValueError(
                f"{unknown('preset', source, ['symbolic', *METHODS])}".rstrip("?") + hint
            )
        _set_params(estimator, self.params)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise ValueError(f"{type(estimator).__name__} has no fit and predict methods")
        if isinstance(estimator, FormulaEstimator):
            estimator.check_parameters()
        if (is_regressor if task == "classification" else is_classifier)(estimator):
            raise ValueError(f"{type(estimator).__name__} cannot be used for {task}")
        return seeded(estimator, None)


def unknown(what: str, name: str, known: Collection[str]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest ones."""
    near = get_close_matches(name, known)
    hint = f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}"
    return ValueError(f"unknown {what} {name!r}; {hint}")


def seeded(estimator: Any, seed: int | None) -> Any:
    """A copy with every `random_state`, nested ones too, set to the seed."""
    names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    return clone(estimator).set_params(**dict.fromkeys(names, seed))


def _construct(path: str, params: Mapping[str, Any]) -> Any:
    module, _, name = path.rpartition(".")
    parts = path.split(".")
    refusal = ValueError(f"{path!r} is not a scikit-learn estimator class")
    # Importing runs a module. Those that act when imported hold no estimators.
    if parts[0] in sys.stdlib_module_names or any(
        not part.isidentifier() or part.startswith("__") for part in parts
    ):
        raise refusal
    try:
        kind = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise ValueError(f"cannot import {path!r}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise refusal
    required = {
        key: _from_plain(key, params[key], None)
        for key, parameter in inspect.signature(kind).parameters.items()
        if parameter.default is parameter.empty and key in params
    }
    try:
        return kind(**required)
    except TypeError as error:
        raise ValueError(str(error)) from error


def _set_params(estimator: Any, params: Mapping[str, Any]) -> None:
    # Outer parameters first: they decide which nested ones exist.
    for key in sorted(params, key=lambda key: key.count("__")):
        current, value = estimator.get_params(), params[key]
        if key.startswith("sampling__"):
            key, value = "sampling", {key.removeprefix("sampling__"): value}
        if key not in current:
            raise unknown(f"parameter of {type(estimator).__name__}", key, current)
        estimator.set_params(**{key: _from_plain(key, value, current[key])})


def _from_plain(key: str, value: Any, current: Any) -> Any:
    """Turn the values that TOML can hold into those that estimators take."""
    key = key.split("__")[-1]
    if isinstance(value, str) and value == "None":
        return None
    if key == "memory" and isinstance(value, str):
        raise ValueError("memory is not allowed: it would load pickles from that folder")
    if isinstance(value, list):
        items = [_from_plain("", item, None) for item in value]
        return tuple(items) if isinstance(current, tuple) else items
    if isinstance(value, dict) and key == "sampling":
        fields = [field.name for field in dataclasses.fields(Layered)]
        for name in value.keys() - fields:
            raise unknown("sampling parameter", name, fields)
        return dataclasses.replace(current if isinstance(current, Layered) else Layered(), **value)
    if isinstance(value, dict) and isinstance(value.get("estimator"), str):
        params = value.get("params", {})
        if value.keys() - {"estimator", "params"} or not isinstance(params, dict):
            raise ValueError('write a nested estimator as { estimator = "...", params = {...} }')
        estimator = _construct(value["estimator"], params)
        _set_params(estimator, params)
        return estimator
    return value
