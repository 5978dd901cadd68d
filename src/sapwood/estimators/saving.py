"""A fitted estimator to a model file, and back: its `Result`, and its parameters."""

import warnings
from collections.abc import Iterable, Mapping
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from sapwood.formula import Formula
from sapwood.gp.layers import STOPPING_RULES, Layered
from sapwood.losses import LOSSES, Loss, loss, loss_from_data
from sapwood.model import Result
from sapwood.model.document import (
    Tag,
    blaming,
    check,
    decode,
    encode,
    read_document,
    write_document,
)
from sapwood.model.model import parse
from sapwood.operators import Operator, find_operators, operator_from_data
from sapwood.priors.constraints import Constraints
from sapwood.priors.units import Units

_ONLY_FOR_ONE_RUN = ("callback", "random_state")
_RECORDS: list[Any] = [Constraints, Layered, Units, *map(type, STOPPING_RULES.values())]
_TAGS = {
    "Formula": Tag(
        Formula,
        lambda f: [str(f), f.columns and list(f.columns), list(f.custom_operators)],
        lambda content: parse(*content),
    ),
    "Loss": Tag(Loss, lambda given: given.to_data(), loss_from_data),
    "Operator": Tag(Operator, Operator.to_data, operator_from_data),
} | {kind.__name__: Tag(kind, vars, lambda given, k=kind: k(**given)) for kind in _RECORDS}  # type: ignore[misc]


def _estimators() -> dict[str, Any]:
    return {n: v for n, v in vars(import_module(__package__)).items() if isinstance(v, type)}


def save(estimator: Any, path: str | PathLike[str], missing: Iterable[object]) -> None:
    # A subclass is kept as the estimator that it extends.
    kind: Any = next(base for base in type(estimator).__mro__ if base in _estimators().values())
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
    document = {"estimator": kind.__name__} | estimator.result_.to_dict()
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
            data[name] = encode(value, _TAGS)
        except TypeError:
            if type(value) in _RECORDS:
                inner = _encoded(vars(value), left_out, f"{prefix}{name}.")
                data[name] = {f"${type(value).__name__}": inner}
            else:
                left_out.append(prefix + name)
    return data


def load(path: str | PathLike[str]) -> Any:
    """Read a model file. Nothing in it is run as code.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's `save`, or `sapwood fit`, wrote in this or an earlier release.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, or is no model file.
    """
    document = read_document(path)
    with blaming(path):
        check(document, {"estimator": str, "parameters": dict, "parameters_left_out": list[str]})
        estimator = _estimators()[document["estimator"]](**decode(document["parameters"], _TAGS))
        estimator.check_parameters()
        result = Result.from_dict(document)
        if (result.model.task, result.model.link) != estimator._kind_of_model:
            raise ValueError("task and link do not match the estimator")
        estimator._expose(result)
        if document["output"] not in (None, "default", "pandas", "polars"):
            raise ValueError("output is unknown")
        if document["output"]:
            estimator.set_output(transform=document["output"])
    if lost := [n for n in document["parameters_left_out"] if n not in _ONLY_FOR_ONE_RUN]:
        message = f"{', '.join(lost)} could not be saved, so a new fit will use the default."
        warnings.warn(message, stacklevel=2)
    return estimator
