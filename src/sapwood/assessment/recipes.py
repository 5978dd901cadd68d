"""Python that repeats a fit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from inspect import signature
from typing import Any

import numpy as np

import sapwood
from sapwood.formula import Formula
from sapwood.learners.saving import estimator_name
from sapwood.operators import Operator
from sapwood.priors.constraints import Constraints


def _source_of(value: Any) -> str:
    """A function goes by its name: the reader has to define it."""
    if type(value) in (list, tuple):
        items = ", ".join(map(_source_of, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Constraints):
        own = {one.name: getattr(value, one.name) for one in fields(value)}
        changed = (f"{name}={v!r}" for name, v in own.items() if v != getattr(Constraints(), name))
        return f"Constraints({', '.join(changed)})"
    if isinstance(value, Formula):
        return repr(str(value))
    if isinstance(value, Operator) and not value.is_custom:
        return repr(value.name)
    name = str(getattr(value, "name", None) or getattr(value, "__name__", ""))
    if isinstance(value, np.ufunc) and getattr(np, name, None) is value:
        return f"np.{name}"
    if callable(value) and name:
        return name if name.isidentifier() else "your_function"
    return repr(value.item() if isinstance(value, np.generic) else value)


def call(name: str, *arguments: Any, **named: Any) -> str:
    """Write a call of a function.

    Parameters
    ----------
    name : str
    *arguments, **named
        The values to pass.

    Returns
    -------
    str
    """
    parts = [
        *map(repr, arguments),
        *(f"{key}={_source_of(value)}" for key, value in named.items()),
    ]
    if sum(map(len, parts)) < 60:
        return f"{name}({', '.join(parts)})"
    return f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + ")"


def keywords(names: Iterable[str]) -> str:
    """The end of a call that passes each of these variables under its own name."""
    return "".join(f", {name}={name}" for name in names)


def _changed_settings(model: Any) -> Mapping[str, Any]:
    """The parameters that are not at their defaults, and that bear on the result."""
    defaults = {name: one.default for name, one in signature(type(model)).parameters.items()}
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in ("verbose", "n_jobs", "callback") and repr(value) != repr(defaults[name])
        if not isinstance(value, np.random.Generator | np.random.RandomState)  # since moved on
    }


def python_for(
    model: Any, imports: Sequence[str] = (), reading: Sequence[str] = (), given: Sequence[str] = ()
) -> str:
    """Write the Python that builds and fits a model.

    Parameters
    ----------
    model : estimator
    imports : sequence of str
        Further import statements.
    reading : sequence of str
        The lines that make `X` and `y`.
    given : sequence of str
        Further keywords of `fit`, each of which is also the name of a variable.

    Returns
    -------
    str
    """
    settings = _changed_settings(model)
    kinds = {estimator_name(type(value)) for value in [model, *settings.values()]}
    own = f"from sapwood import {', '.join(sorted(kinds & set(sapwood.__all__)))}"
    fitting = [
        f"model = {call(estimator_name(type(model)), **settings)}",
        f"model.fit(X, y{keywords(given)})",
    ]
    numpy = ["import numpy as np"] * bool(re.search(r"\bnp\.", fitting[0]))
    return "\n".join([*numpy, own, *imports, "", *reading, *fitting])
