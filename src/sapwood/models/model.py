"""The part of a model file that predictions and exports need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from typing import Any

from sapwood.formula import Formula
from sapwood.models.document import blaming, check, read_document
from sapwood.models.inputs import MOST_DECLARED_CATEGORIES, Input, Schema
from sapwood.operators import Operator, operator_from_data

TASKS = {
    "GeneticClassifier": "classes",
    "GeneticRegressor": "numbers",
    "SymbolicClassifier": "classes",
    "SymbolicFeatures": "features",
    "SymbolicRegressor": "numbers",
}
_MOST_OPERATORS = 200
_SHAPE = {
    "estimator": str,
    "target": str | None,
    "formulas": list[str],
    "classes": list[str | float | bool] | None,
    "inputs": [{"name": str}],
    "operators": [dict],
    "missing": list[str],
    "headerless_width": int | None,
    "choice": int | None,
    "front": [{"formulas": list[str]}],
}


@dataclass(frozen=True)
class Model:
    estimator: str
    schema: Schema
    formulas: tuple[Formula, ...]
    classes: list[Any] | None
    operators: tuple[Operator, ...]  # the user's own, in any formula of the file

    def __post_init__(self) -> None:
        n_classes, count = len(self.classes or ()), len(self.formulas)
        fits = {
            "numbers": count == 1 and self.classes is None,
            "features": self.classes is None,
            "classes": n_classes > 1 and count == (1 if n_classes == 2 else n_classes),
        }
        if not fits[self.task] or len(set(self.classes or ())) != n_classes:
            raise ValueError(f"a {self.estimator} cannot have these formulas and classes")

    @property
    def task(self) -> str:
        return TASKS[self.estimator]

    @classmethod
    def read(cls, path: str | PathLike[str], member: int | None = None) -> "Model":
        """The saved choice, or another row of the front. Each feature counts as a member."""
        document = read_document(path)
        with blaming(path):
            model = cls.from_data(document)
        if member is None:
            return model
        if model.task == "features":
            members = [[text] for text in document["formulas"]]
        else:
            members = [row["formulas"] for row in document["front"] or [document]]
        if not -len(members) <= member < len(members):
            raise ValueError(f"--member {member}: {path} has members 0 to {len(members) - 1}.")
        with blaming(path):
            return cls.from_data(document | {"formulas": members[member]})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Model":
        check(data, _SHAPE)
        inputs = tuple(map(_input_from_data, data["inputs"]))
        schema = Schema(inputs, data["target"], tuple(data["missing"]), data["headerless_width"])
        if len(set(schema.variables)) != len(schema.variables) or not inputs:
            raise ValueError("inputs should name each column once")
        if len(data["operators"]) > _MOST_OPERATORS:
            raise ValueError(f"a model may have at most {_MOST_OPERATORS} operators of its own")
        operators = tuple(map(operator_from_data, data["operators"]))
        formulas = tuple(parse(text, schema.variables, operators) for text in data["formulas"])
        return cls(data["estimator"], schema, formulas, data["classes"], operators)

    def to_data(self) -> dict[str, Any]:
        return {
            "written_by": version("sapwood"),
            "estimator": self.estimator,
            "target": self.schema.target,
            "formulas": list(map(str, self.formulas)),
            "classes": self.classes,
            "inputs": list(map(_input_to_data, self.schema.inputs)),
            "operators": [operator.to_data() for operator in self.operators],
            "missing": self.schema.missing,
            "headerless_width": self.schema.headerless_width,
        }

    @property
    def variables_in_use(self) -> set[str]:
        return {name for formula in self.formulas for name in formula.variables}

    @property
    def inputs_in_use(self) -> list[Input]:
        used = self.variables_in_use
        return [one for one in self.schema.inputs if used.intersection(one.variables)]


def parse(text: str, columns: Iterable[str] | None, operators: Sequence[Operator]) -> Formula:
    # The columns are attached afterwards: as printed, a bare pi is never a column.
    return Formula(
        Formula.parse(text, None, operators).nodes, None if columns is None else tuple(columns)
    )


def _input_to_data(one: Input) -> dict[str, Any]:
    if one.labels:
        return {"name": one.name, "labels": one.labels}
    data = {"name": one.name, "low": one.low, "high": one.high}
    return data | {"unit": one.unit} if one.unit else data


def _input_from_data(data: dict[str, Any]) -> Input:
    if "labels" in data:
        check(data, {"labels": list[str | None]}, data["name"])
        if not 0 < len(data["labels"]) <= MOST_DECLARED_CATEGORIES + 1:  # one may be the gap
            raise ValueError(f"{data['name']!r} should have 1 to {MOST_DECLARED_CATEGORIES} labels")
        return Input(data["name"], tuple(data["labels"]))
    data = {"unit": ""} | data
    check(data, {"low": float, "high": float, "unit": str}, data["name"])
    if not data["low"] <= data["high"]:
        raise ValueError(f"the range of {data['name']!r} is empty")
    return Input(data["name"], (), float(data["low"]), float(data["high"]), data["unit"])
