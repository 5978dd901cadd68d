"""A fitted estimator from a model file."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sapwood.estimators.parameters import parameters_from_data
from sapwood.formula import Formula
from sapwood.formula.postfix import fold
from sapwood.kernels.trees import graph
from sapwood.kernels.trees.forest import Forest
from sapwood.models.document import blaming, check, read_document
from sapwood.models.model import Model, parse
from sapwood.operators import OPERATORS, Operator

_SHAPE = {
    "class_type": str | None,
    "feature_names": list[str] | None,
    "n_features": int,
    "parameters": dict,
    "parameters_left_out": list[str],
    "notes": list[str] | None,
    "history": dict,
    "leaders": [{"generations": int, "formulas": list[str]}],
}
_MEMBER = {"size": int, "train_loss": float, "estimated_loss": float}
_CLASS_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefdOU"}
_ONLY_FOR_ONE_RUN = ("callback", "random_state")


def load(path: str | PathLike[str]) -> Any:
    """The fitted estimator that `save` wrote. Nothing in the file is run as code."""
    data = read_document(path)
    with blaming(path):
        estimator = _restore(data)
    if lost := [name for name in data["parameters_left_out"] if name not in _ONLY_FOR_ONE_RUN]:
        message = f"{', '.join(lost)} could not be saved, so a new fit will use the default."
        warnings.warn(message, stacklevel=2)
    return estimator


def _restore(data: dict[str, Any]) -> Any:
    model = Model.from_data(data)
    check(data, _SHAPE)
    kind = getattr(import_module("sapwood.estimators"), model.estimator)
    estimator = kind(**parameters_from_data(data["parameters"]))
    estimator.check_parameters()
    schema = estimator._schema = model.schema
    read = cache(lambda text: parse(text, schema.variables, model.operators))
    is_single = model.estimator not in ("SymbolicClassifier", "SymbolicFeatures")

    def formulas(texts: list[str]) -> Any:
        found = dataclasses.replace(model, formulas=tuple(map(read, texts))).formulas
        return found[0] if is_single else list(found)

    names, estimator.n_features_in_ = data["feature_names"], data["n_features"]
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    given = (tuple(one.name for one in schema.inputs), schema.variables)
    if data["n_features"] not in map(len, given) or estimator._input_names() not in given:
        raise ValueError("feature_names and n_features do not match the inputs")
    if model.classes is not None:
        if data["class_type"] not in _CLASS_TYPES:
            raise ValueError("class_type is unknown")
        estimator.classes_ = np.array(model.classes, dtype=data["class_type"])
    setattr(estimator, "formula_" if is_single else "formulas_", formulas(data["formulas"]))
    check(data["history"], dict.fromkeys(data["history"], list[float | None]), "history")
    estimator.history_ = pd.DataFrame(
        {name: [np.nan if v is None else v for v in row] for name, row in data["history"].items()}
    )
    runs = [(formulas(run["formulas"]), run["generations"]) for run in data["leaders"]]
    if runs and (sum(n for _, n in runs) != len(estimator.history_) or min(n for _, n in runs) < 1):
        raise ValueError("leaders do not match the history")

    if model.estimator.startswith("Genetic"):
        check(data, {"best_generation": int})
        estimator.best_generation_ = data["best_generation"]
        nodes = (node for formula, _ in runs for node in formula.nodes)
        operators = tuple(
            dict.fromkeys([OPERATORS["add"], *(n for n in nodes if isinstance(n, Operator))])
        )
        trees = [(_tree(formula, operators), count) for formula, count in runs]
        estimator._champions = [tree for tree, count in trees for _ in range(count)]
        estimator._operators = operators
        return estimator

    check(data, {"notes": list[str], "progress": dict | None})
    estimator.notes_, estimator._progress = data["notes"], data["progress"]
    estimator._leaders = [leader for leader, count in runs for _ in range(count)]
    if model.task == "features":
        if data["output"] not in (None, "default", "pandas", "polars"):
            raise ValueError("output is unknown")
        estimator.set_output(transform=data["output"])
    else:
        check(data, {"front": [_MEMBER], "choice": int})
        if data["front"][data["choice"]]["formulas"] != data["formulas"]:
            raise ValueError("formulas differ from the front's choice")
        column = "formula" if is_single else "formulas"
        estimator.front_ = _table(data["front"], [*_MEMBER, column], formulas)
        estimator.choice_ = data["choice"] % len(data["front"])
    if model.estimator == "SymbolicRegressor":
        _restore_prior_knowledge(estimator, data, formulas)
    return estimator


def _restore_prior_knowledge(estimator: Any, data: dict[str, Any], formulas: Callable) -> None:
    template = _MEMBER | {"formulas": list[str], "template": str, "constants": dict}
    check(data, {"front": [{"undefined_where": list[str]}], "templates": [template]})
    estimator._gaps = [member["undefined_where"] for member in data["front"]]
    estimator.undefined_where_ = estimator._gaps[estimator.choice_]
    columns = [*_MEMBER, "formula", "template", "constants"]
    estimator.templates_ = _table(data["templates"], columns, formulas)
    estimator._dimensions = estimator.units and estimator._dimensions_of(
        estimator.units, estimator._shape(estimator.constraints)
    )


def _table(rows: list[dict[str, Any]], columns: list[str], formulas: Callable) -> pd.DataFrame:
    cells = [
        [formulas(row["formulas"]) if name.startswith("formula") else row[name] for name in columns]
        for row in rows
    ]
    return pd.DataFrame(cells, columns=columns)


def _tree(formula: Formula, operators: Sequence[Operator]) -> Forest:
    """The inverse of `Forest.formula`."""
    nodes, free = graph.new_store(formula.size + 1), iter(range(1, formula.size + 1))

    def put(code: int, value: float, left: int = graph.NOTHING, right: int = graph.NOTHING) -> int:
        a, b, at = nodes[left], nodes[right], next(free)
        size, leaves = 1 + a["size"] + b["size"], max(1, a["leaves"] + b["leaves"])
        nodes[at] = (code, left, right, size, leaves, 1 + max(a["depth"], b["depth"]), value)
        return at

    def leaf(node: str | float) -> int:
        if isinstance(node, str):
            return put(graph.VARIABLE, (formula.columns or ()).index(node))
        return put(graph.CONSTANT, node)

    root = fold(
        formula.nodes, leaf, lambda op, at: put(graph.FIRST_OPERATOR + operators.index(op), 0, *at)
    )
    if nodes[root]["depth"] > graph.MAX_DEPTH:
        raise ValueError(f"a tree is deeper than {graph.MAX_DEPTH}")
    return Forest.collect(nodes, np.array([root], np.int32))
