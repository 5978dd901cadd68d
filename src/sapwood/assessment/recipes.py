"""Python that repeats a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import sapwood


def call(name: str, *arguments: Any, **keywords: Any) -> str:
    parts = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items())]
    if sum(map(len, parts)) < 60:
        return f"{name}({', '.join(parts)})"
    return f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + ")"


def changed_settings(model: Any) -> Mapping[str, Any]:
    """The parameters that are not at their defaults, and that bear on the result."""
    defaults = type(model)().get_params(deep=False)
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in ("verbose", "n_jobs", "callback") and repr(value) != repr(defaults[name])
    }


def python_for(model: Any, imports: Sequence[str] = (), reading: Sequence[str] = ()) -> str:
    """`reading` is the lines that make `X` and `y`."""
    settings = changed_settings(model)
    kinds = {type(value).__name__ for value in [model, *settings.values()]}
    own = f"from sapwood import {', '.join(sorted(kinds & set(sapwood.__all__)))}"
    fitting = [f"model = {call(type(model).__name__, **settings)}", "model.fit(X, y)"]
    return "\n".join([own, *imports, "", *reading, *fitting])
