"""A fitted estimator to a model file."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sapwood.estimators.parameters import parameters_to_data
from sapwood.formula import Formula
from sapwood.models.document import MOST_BYTES, write_document
from sapwood.models.model import TASKS, Model
from sapwood.operators import Operator


def save(estimator: Any, path: str | PathLike[str], missing: Iterable[object]) -> None:
    # A subclass is kept as the estimator that it extends.
    kind: Any = next(base for base in type(estimator).__mro__ if base.__name__ in TASKS)
    estimator.check_parameters()
    schema, classes = estimator._schema, getattr(estimator, "classes_", None)
    words = map(str, missing if np.iterable(missing) and type(missing) is not str else [missing])
    schema = dataclasses.replace(schema, missing=tuple(dict.fromkeys([*schema.missing, *words])))
    own: dict[Operator, None] = {}

    def texts(formulas: Formula | Sequence[Formula]) -> list[str]:
        formulas = [formulas] if isinstance(formulas, Formula) else formulas
        own.update(
            (operator, None) for formula in formulas for operator in formula.custom_operators
        )
        return list(map(str, formulas))

    left_out: list[str] = []
    parameters = {name: getattr(estimator, name) for name in kind._get_param_names()}
    names, history = getattr(estimator, "feature_names_in_", None), estimator.history_
    fields = {
        "choice": getattr(estimator, "choice_", None),
        "front": _front_to_data(estimator, texts),
        "notes": getattr(estimator, "notes_", None),
        "parameters": parameters_to_data(parameters, left_out),
        "parameters_left_out": left_out,
        "class_type": None if classes is None else np.dtype(classes.dtype.char).name,
        "n_features": estimator.n_features_in_,
        "feature_names": None if names is None else list(names),
        "history": history.astype(object).where(history.notna(), None).to_dict("list"),
        "leaders": _leaders_to_data(estimator, texts),
    }
    if kind.__name__.startswith("Genetic"):
        fields["best_generation"] = estimator.best_generation_
    if hasattr(estimator, "templates_"):
        fields["templates"] = _rows_to_data(estimator.templates_, texts)
    if kind.__name__ == "SymbolicFeatures":
        fields["output"] = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    fields["progress"] = getattr(estimator, "_progress", None)
    formulas = tuple(estimator._formulas())
    texts(formulas)
    model = Model(kind.__name__, schema, formulas, _labels(classes), tuple(own))
    write_document(path, model.to_data() | fields)


def _labels(classes: np.ndarray | None) -> list[Any] | None:
    if classes is None:
        return None
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if classes.dtype.kind in "mM" or not all(isinstance(x, str | int | float) for x in labels):
        raise ValueError("Only classes that are text, numbers or truth values can be saved.")
    return labels


def _rows_to_data(table: pd.DataFrame, texts: Callable) -> list[dict[str, Any]]:
    rows = table.rename(columns={"formula": "formulas"}).to_dict("records")
    return [row | {"formulas": texts(row["formulas"])} for row in rows]


def _front_to_data(estimator: Any, texts: Callable) -> list[dict[str, Any]]:
    rows = _rows_to_data(estimator.front_, texts) if hasattr(estimator, "front_") else []
    for row, gaps in zip(rows, getattr(estimator, "_gaps", ()), strict=False):
        row["undefined_where"] = gaps
    return rows


def _leaders_to_data(estimator: Any, texts: Callable) -> list[dict[str, Any]]:
    """Each run of generations that one formula led, or none if they would swell the file."""
    trees = getattr(estimator, "_champions", None)
    runs: list[dict[str, Any]] = []
    n_bytes = 0
    for _, group in groupby(trees or getattr(estimator, "_leaders", ()), id):
        leader, *later = group
        written = texts(
            leader.formula(estimator._operators, estimator._columns()) if trees else leader
        )
        if not runs or runs[-1]["formulas"] != written:
            runs.append({"generations": 0, "formulas": written})
            n_bytes += len(ascii(written))
        runs[-1]["generations"] += 1 + len(later)
        if n_bytes > MOST_BYTES // 4:
            return []
    return runs
