"""`Model`: formulas, and all else that a prediction needs."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from sapwood.data.inputs import Input
from sapwood.data.schema import Schema
from sapwood.formula import Formula
from sapwood.model.document import blaming, check, decode, encode, read_document
from sapwood.model.inputs import input_from_dict, input_to_dict
from sapwood.operators import Operator, operator_from_data

_MOST_OPERATORS = 200
_LINKS = {"classification": ["logit", "sign"]}
_CLASS_TYPES = {np.dtype(code).name: code for code in "?bhiqBHIQefdOU"}
_SHAPE = {
    "task": str,
    "link": str,
    "target": str | None,
    "formulas": list[str],
    "classes": list[str | float | bool] | None,
    "class_type": str | None,
    "inputs": [{"name": str}],
    "feature_names": list[str] | None,
    "n_features": int,
    "operators": [dict],
    "missing": list[str],
    "headerless_width": int | None,
    "groups": str | None,
}


@dataclass(frozen=True)
class Model:
    """Formulas over a table's variables. It knows nothing of how they were found.

    Its methods take `values`: an array by (row, variable), as an estimator's `encode` gives.

    Attributes
    ----------
    schema : Schema
    formulas : tuple of Formula
        One for a number, or for the score of the second of two classes; or else one for each class
        or feature, or for the rate of each state.
    task : {"regression", "classification", "features", "dynamics"}
    link : {"identity", "logit", "sign"}
        With "logit", the difference of two classes' scores is their log-odds. With "sign", the
        model gives no probabilities.
    """

    schema: Schema
    formulas: tuple[Formula, ...]
    task: str = "regression"
    link: str = "identity"

    def __post_init__(self) -> None:
        n_classes, count = len(self.labels), len(self.formulas)
        fits = {
            "regression": count == 1 and not n_classes,
            "features": not n_classes,
            "dynamics": count > 0 and not n_classes,
            "classification": n_classes > 1 and count == (1 if n_classes == 2 else n_classes),
        }
        if not fits[self.task] or self.link not in _LINKS.get(self.task, ["identity"]):
            raise ValueError(f"a model for {self.task} cannot have these formulas and classes")
        encodings, variables = self.schema.encodings, self.schema.variables
        formulas = (
            one if one.encodings is encodings else Formula(one.nodes, variables, encodings)
            for one in self.formulas
        )
        object.__setattr__(self, "formulas", tuple(formulas))

    @property
    def labels(self) -> list[Any]:
        """The classes as plain values, if there are any."""
        classes = () if self.schema.classes is None else self.schema.classes
        return [label.item() if isinstance(label, np.generic) else label for label in classes]

    @property
    def size(self) -> int:
        """The number of nodes in all formulas."""
        return sum(formula.size for formula in self.formulas)

    @property
    def variables(self) -> set[str]:
        """Those that any formula uses."""
        return {name for formula in self.formulas for name in formula.variables}

    @property
    def inputs(self) -> list[Input]:
        """The columns that any formula uses."""
        used = self.variables
        return [one for one in self.schema.inputs if used.intersection(one.variables)]

    @property
    def legend(self) -> list[str]:
        """Lines to print beneath the formulas, as in `Formula.legend`."""
        used, encodings = self.variables, self.schema.encodings.items()
        return [line for name, one in encodings if name in used for line in one.legend(name)]

    @property
    def has_probabilities(self) -> bool:
        """Whether `probabilities` applies."""
        return self.link == "logit"

    @property
    def clips_undefined_rows(self) -> bool:
        """Whether a row where a formula is undefined is first moved into the training ranges."""
        return self.has_probabilities or self.task == "features"

    def outputs(self, values: np.ndarray) -> np.ndarray:
        """The formulas' values, by (formula, row)."""
        outputs = np.array([formula(values) for formula in self.formulas])
        if self.clips_undefined_rows and (is_undefined := ~np.isfinite(outputs).all(axis=0)).any():
            nearest = values[is_undefined].clip(*self.schema.ranges)
            outputs[:, is_undefined] = [formula(nearest) for formula in self.formulas]
        return outputs

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Each row's number or class."""
        if self.schema.classes is None:
            return self.formulas[0](values)
        return self.schema.classes[best_classes(self.outputs(values))]

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """By (row, class)."""
        return np.exp(log_probabilities(class_scores(self.outputs(values)))).T

    def equations(self, target: str) -> list[tuple[str, Formula]]:
        """Each formula, after the name of what it gives."""
        if len(self.formulas) == 1:
            return [("score" if self.labels else target, self.formulas[0])]
        return [(f"score({c})", f) for c, f in zip(self.labels, self.formulas, strict=True)]

    def how_to_read(self, target: str) -> str:
        """For classes, a sentence on what the scores mean."""
        if len(labels := self.labels) == 2:
            return f"{target} is {labels[1]} where the score is above 0, and otherwise {labels[0]}:"
        return f"{target} is the class with the highest score:" * bool(labels)

    def __str__(self) -> str:
        names = [f"{label}: " for label in self.labels] if len(self.labels) > 2 else []
        return "; ".join("".join([*names[i : i + 1], str(f)]) for i, f in enumerate(self.formulas))

    def with_formulas(self, formulas: Iterable[Formula]) -> Model:
        """The same kind of model, over the same table."""
        return dataclasses.replace(self, formulas=tuple(formulas))

    def differences(self, other: Model) -> dict[str, Any]:
        """The fields that another member of its front adds to its formulas, in a model file."""
        pairs = zip(other.schema.inputs, self.schema.inputs, strict=True)
        own = [
            input_to_dict(theirs) for theirs, mine in pairs if theirs is not mine and theirs != mine
        ]
        return {"inputs": own} if own else {}

    @classmethod
    def of_member(cls, document: dict[str, Any], member: dict[str, Any]) -> Model:
        """From a model file, and a row of its front."""
        check(member := {"inputs": []} | member, {"inputs": [{"name": str}]}, "front")
        own = {one["name"]: one for one in member["inputs"]}
        inputs = [own.get(one["name"], one) for one in document["inputs"]]
        return cls.from_dict(document | {"formulas": member["formulas"], "inputs": inputs})

    @classmethod
    def read(cls, path: str | PathLike[str], member: int | None = None) -> Model:
        """A file's choice, or another row of its front. Each feature counts as a member."""
        document = read_document(path)
        with blaming(path):
            model = cls.from_dict(document)
            check(document, {"front": [{"formulas": list[str]}]})
        members = document["front"]
        if model.task == "features":
            members = [{"formulas": [text]} for text in document["formulas"]]
        if member is None:
            return model
        if not -len(members) <= member < len(members):
            raise ValueError(f"--member {member}: {path} has members 0 to {len(members) - 1}.")
        with blaming(path):
            return cls.of_member(document, members[member])

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Model:
        """The way back from `to_dict`."""
        data = decode({name: document[name] for name in _SHAPE.keys() & document})
        check(data, _SHAPE)
        inputs, names = tuple(map(input_from_dict, data["inputs"])), data["feature_names"]
        classes = data["classes"]
        if classes is not None:
            if len(set(classes)) != len(classes):
                raise ValueError("classes should name each class once")
            classes = np.array(classes, _CLASS_TYPES[data["class_type"]])
        count = min(data["n_features"], sum(len(one.labels) or 1 for one in inputs))
        columns = tuple(names or (f"x{i}" for i in range(count)))
        file = tuple(data["missing"]), data["headerless_width"]
        schema = Schema(
            inputs, data["target"], *file, columns, bool(names), classes, data["groups"]
        )
        if len(set(schema.variables)) != len(schema.variables) or not inputs:
            raise ValueError("inputs should name each column once")
        spelt_out = [[one.name] if one.name in columns else one.variables for one in inputs]
        if list(columns) != [name for names in spelt_out for name in names]:
            raise ValueError("feature_names and n_features do not match the inputs")
        operators = own_operators(data)
        formulas = tuple(parse(text, schema.variables, operators) for text in data["formulas"])
        return cls(schema, formulas, data["task"], data["link"])

    def to_dict(self) -> dict[str, Any]:
        """The model's fields of a model file, as JSON data."""
        schema, classes, labels = self.schema, self.schema.classes, self.labels
        is_plain = all(isinstance(label, str | int | float) for label in labels)
        if classes is not None and (classes.dtype.kind in "mM" or not is_plain):
            raise ValueError("Only classes that are text, numbers or truth values can be saved.")
        own = dict.fromkeys(op for formula in self.formulas for op in formula.custom_operators)
        fields = {
            "task": self.task,
            "link": self.link,
            "target": schema.target,
            "formulas": list(map(str, self.formulas)),
            "classes": labels or None,
            "class_type": None if classes is None else np.dtype(classes.dtype.char).name,
            "inputs": list(map(input_to_dict, schema.inputs)),
            "feature_names": list(schema.columns) if schema.has_names else None,
            "n_features": len(schema.columns),
            "operators": [operator.to_data() for operator in own],
            "missing": list(schema.missing),
            "headerless_width": schema.headerless_width,
            "groups": schema.groups,
        }
        return encode(fields)


def class_scores(outputs: np.ndarray) -> np.ndarray:
    """By (class, row). A lone formula is the second class's score, against 0 for the first."""
    return np.vstack([np.zeros_like(outputs), outputs]) if len(outputs) == 1 else outputs


def best_classes(outputs: np.ndarray) -> np.ndarray:
    return (outputs[0] > 0).astype(np.intp) if len(outputs) == 1 else outputs.argmax(axis=0)


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """From scores by (class, row)."""
    shifted = scores - scores.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


def own_operators(document: dict[str, Any]) -> tuple[Operator, ...]:
    if len(document["operators"]) > _MOST_OPERATORS:
        raise ValueError(f"a model may have at most {_MOST_OPERATORS} operators of its own")
    return tuple(map(operator_from_data, document["operators"]))


def parse(text: str, columns: Iterable[str] | None, operators: Sequence[Operator]) -> Formula:
    # The columns are attached afterwards: as printed, a bare pi is never a column.
    nodes = Formula.parse(text, None, operators).nodes
    return Formula(nodes, None if columns is None else tuple(columns))
