"""A fitted learner as a model file: its `Result`, and its parameters."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from sapwood.formula import Formula
from sapwood.gp.layers import STOPPING_RULES, Layered
from sapwood.losses import LOSSES, Loss, loss, loss_from_data
from sapwood.model.document import (
    Tag,
    encode,
    write_document,
)
from sapwood.model.model import parse
from sapwood.operators import Operator, find_operators, operator_from_data
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Units

_RECORDS: list[Any] = [Constraints, Layered, Units, *map(type, STOPPING_RULES.values())]
TAGS = {
    "Formula": Tag(
        Formula,
        lambda f: [str(f), f.columns and list(f.columns), list(f.custom_operators)],
        lambda content: parse(*content),
    ),
    "Loss": Tag(Loss, lambda given: given.to_data(), loss_from_data),
    "Operator": Tag(Operator, Operator.to_data, operator_from_data),
} | {kind.__name__: Tag(kind, vars, lambda given, k=kind: k(**given)) for kind in _RECORDS}  # type: ignore[misc]


def estimator_name(kind: type) -> str:
    """A learner goes by the name of the estimator that is built on it."""
    return vars(kind).get("_estimator", kind.__name__)


def save(estimator: Any, path: str | PathLike[str], missing: Iterable[object]) -> None:
    # A subclass is kept as the estimator that it extends.
    kind: Any = next(base for base in type(estimator).__mro__ if base.__module__[:8] == "sapwood.")
    estimator.check_parameters()
    parameters = {name: getattr(estimator, name) for name in kind._get_param_names()}
    # A user's function or class is kept as what it was traced to.
    if callable(given := parameters.get("loss")):
        parameters["loss"] = loss(given)
    elif given in LOSSES and LOSSES[given]().to_data() != given:
        parameters["loss"] = LOSSES[given]()
    if not isinstance(given := parameters.get("operators", ""), str):
        traced = [op if isinstance(op, str) else find_operators([op])[0] for op in given]
        parameters["operators"] = tuple(traced) if isinstance(given, tuple) else traced
    left_out: list[str] = []
    document = {"estimator": estimator_name(kind)} | estimator.result_.to_dict()
    words = map(str, missing if np.iterable(missing) and type(missing) is not str else [missing])
    document |= {
        "missing": list(dict.fromkeys([*document["missing"], *words])),
        "parameters": _encoded(parameters, left_out),
        "parameters_left_out": left_out,
        "output": getattr(estimator, "_sklearn_output_config", {}).get("transform"),
    }
    write_document(path, document)


def _encoded(values: Mapping[str, Any], left_out: list[str], prefix: str = "") -> dict[str, Any]:
    """Those that are not data are named in `left_out`, and come back as their defaults."""
    data = {}
    for name, value in values.items():
        try:
            data[name] = encode(value, TAGS)
        except TypeError:
            if type(value) in _RECORDS:
                inner = _encoded(vars(value), left_out, f"{prefix}{name}.")
                data[name] = {f"${type(value).__name__}": inner}
            else:
                left_out.append(prefix + name)
    return data
