"""`Result`: what a search returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from sapwood._util.checks import check_integer
from sapwood.formula import Formula
from sapwood.losses import Loss, loss_from_data
from sapwood.losses.noise import Noise
from sapwood.model.document import MOST_BYTES, check, decode, encode
from sapwood.model.model import Model, own_operators, parse
from sapwood.operators import Operator

_CANDIDATE = {
    "formulas": list[str],
    "train_loss": float,
    "estimated_loss": float,
    "undefined_where": list[str],
    "origin": str,
    "template": str | None,
    "constants": dict,
    "description": str,
}
_SHAPE = {
    "front": [_CANDIDATE],
    "choice": int,
    "templates": [_CANDIDATE],
    "alternatives": [_CANDIDATE],
    "noise": list[float] | None,
    "noise_in_words": str,
    "notes": list[str],
    "history": dict,
    "leaders": [{"generations": int, "formulas": list[str]}],
    "best_generation": int | None,
    "moments": list[float] | None,
    "details": dict,
}


@dataclass(slots=True)
class Generation:
    """One scoring of the population: a row of `history_`, as callbacks and stopping rules see it.

    Attributes
    ----------
    generation, layer, rows : int
        The generation from 0, the layer from 1, and the number of training rows in that layer.
    train_loss, validation_loss : float
        Those of the best individual on the layer's training rows. Without validation rows, the
        second is NaN.
    overfitting : float
        The measure of Hien, Hoai and McKay. Above 0 means overfitting.
    mean_size : float
    best_size : int
    row_evaluations : int
        Nodes times rows, summed over the run so far.
    seconds : float
    """

    generation: int
    layer: int
    rows: int
    train_loss: float
    validation_loss: float
    overfitting: float
    mean_size: float
    best_size: int
    row_evaluations: int
    seconds: float
    write_formula: Callable[[], Formula] = field(repr=False, compare=False)

    @property
    def formula(self) -> Formula:
        """The best individual on the layer's training rows."""
        return self.write_formula()


HISTORY_COLUMNS = tuple(column.name for column in fields(Generation) if column.repr)


@dataclass(frozen=True)
class Candidate:
    """A model that competes for the front.

    Attributes
    ----------
    model : Model
    train_loss, estimated_loss : float
        On the training rows, and as expected on new ones.
    undefined_where : sequence of str
        Conditions near the data under which it is undefined.
    origin : str
        "search", "enumeration", "standard curve", "constant", "linear", "start", "refitted start"
        or "template".
    template : str or None
        What it was fitted from, if it is a template's.
    constants : mapping
        A template's constants, by name.
    description : str
        For a standard curve, its name and what its constants mean.
    score : float
        By the search's criterion, where the lowest is best. It is not saved.
    """

    model: Model
    train_loss: float = math.nan
    estimated_loss: float = math.nan
    undefined_where: Sequence[str] = ()
    origin: str = "search"
    template: str | None = None
    constants: Mapping[str, float] = field(default_factory=dict)
    description: str = ""
    score: float = field(default=math.nan, compare=False)

    @property
    def size(self) -> int:
        """The number of nodes in all its formulas."""
        return self.model.size

    @property
    def formula(self) -> Formula:
        """The first of its formulas, which for a number is the only one."""
        return self.model.formulas[0]


@dataclass(frozen=True, eq=False)
class Result:
    """A front of candidates, the choice among them, and the record of the search.

    Attributes
    ----------
    front : sequence of Candidate
        By rising size and falling loss. Classic GP and features have only one.
    choice : int
    loss : Loss
    history : DataFrame
        One row for each generation.
    leaders : sequence of callable
        For each of those rows, what writes the formula that then led. It may be empty.
    notes : sequence of str
        What the user should know about the choice.
    templates : sequence of Candidate
        Each template's fit, whether or not it made the front.
    alternatives : sequence of Candidate
        Formulas of other forms that the data cannot tell from the choice.
    noise : Noise or None
        If it was inferred, that by which the rows were weighted.
    noise_in_words : str
        How the errors spread around the search's choice.
    best_generation : int or None
        For classic GP, the generation in which the model first led.
    moments : list of float or None
        Those of the training data, by which it is known again.
    progress : dict or None
        The state of a stopped search, as JSON data.
    details : mapping
        What only one kind of estimator keeps, as numbers, text, lists and dicts.
    """

    front: Sequence[Candidate]
    choice: int
    loss: Loss
    history: pd.DataFrame
    leaders: Sequence[Callable[[], Formula]] = ()
    notes: Sequence[str] = ()
    templates: Sequence[Candidate] = ()
    alternatives: Sequence[Candidate] = ()
    noise: Noise | None = None
    noise_in_words: str = ""
    best_generation: int | None = None
    moments: list[float] | None = None
    progress: dict[str, Any] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, front: Sequence[Candidate], choice: int, loss: Loss, history: Sequence[Generation]
    ) -> Result:
        """With the history and the leaders of these generations."""
        table = {name: [getattr(row, name) for row in history] for name in HISTORY_COLUMNS}
        return cls(front, choice, loss, pd.DataFrame(table), [row.write_formula for row in history])

    @property
    def chosen(self) -> Candidate:
        """The front's row `choice`."""
        return self.front[self.choice]

    @property
    def model(self) -> Model:
        """The chosen candidate's."""
        return self.front[self.choice].model

    @property
    def has_front(self) -> bool:
        """Whether the search ranked candidates of several sizes."""
        return self.best_generation is None and self.model.task != "features"

    def choose(self, row: int) -> Result:
        """With another row of the front as the choice."""
        check_integer("row", row, -len(self.front), len(self.front) - 1)
        row = int(row) % len(self.front)
        return self if row == self.choice else replace(self, choice=row, alternatives=())

    def generations(self) -> list[Generation]:
        """The history as records."""
        leaders = self.leaders or [Written(self.chosen.formula)] * len(self.history)
        rows: Any = self.history[list(HISTORY_COLUMNS)].itertuples(index=False)
        return [Generation(*row + (one,)) for row, one in zip(rows, leaders, strict=True)]  # noqa: RUF005

    def to_dict(self) -> dict[str, Any]:
        """The result's fields of a model file, as JSON data."""
        own: dict[Operator, None] = {}

        def texts(*formulas: Formula) -> list[str]:
            own.update((op, None) for formula in formulas for op in formula.custom_operators)
            return list(map(str, formulas))

        def row(one: Candidate) -> dict[str, Any]:
            rest = {name: getattr(one, name) for name in list(_CANDIDATE)[1:]}
            rest["undefined_where"] = list(one.undefined_where)
            rest |= self.model.differences(one.model)
            return {"size": one.size, "formulas": texts(*one.model.formulas)} | rest

        runs: list[dict[str, Any]] = []
        n_bytes = 0
        for leader, group in groupby(self.leaders):
            written = texts(leader())
            if not runs or runs[-1]["formulas"] != written:
                runs.append({"generations": 0, "formulas": written})
                n_bytes += len(ascii(written))
            runs[-1]["generations"] += len(list(group))
            if n_bytes > MOST_BYTES // 4:  # they would swell the file
                runs = []
                break
        data = {
            "front": list(map(row, self.front)),
            "choice": self.choice,
            "templates": list(map(row, self.templates)),
            "alternatives": list(map(row, self.alternatives)),
            "noise": self.noise and [self.noise.power, self.noise.floor],
            "noise_in_words": self.noise_in_words,
            "notes": list(self.notes),
            "loss": self.loss.to_data(),
            "history": self.history.astype(object)
            .where(self.history.notna(), None)
            .to_dict("list"),
            "leaders": runs,
            "best_generation": self.best_generation,
            "moments": self.moments,
            "details": self.details,
            "operators": [operator.to_data() for operator in own],
        }
        return self.model.to_dict() | encode(data) | {"progress": self.progress}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Result:
        """The way back from `to_dict`."""
        model = Model.from_dict(document)
        data = decode({name: document[name] for name in _SHAPE.keys() & document})
        check(data, _SHAPE)
        check(document, {"progress": dict | None})
        check(data["history"], dict.fromkeys(HISTORY_COLUMNS, list[float | None]), "history")
        operators = own_operators(document)
        read = cache(partial(parse, columns=model.schema.variables, operators=operators))

        def candidate(row: dict[str, Any]) -> Candidate:
            rest = (row[name] for name in list(_CANDIDATE)[1:])
            if "inputs" in row:
                return Candidate(Model.of_member(document, row), *rest)
            return Candidate(model.with_formulas(map(read, row["formulas"])), *rest)

        columns = data["history"].items()
        history = pd.DataFrame({n: [np.nan if v is None else v for v in c] for n, c in columns})
        counts = [run["generations"] for run in data["leaders"]]
        if counts and (sum(counts) != len(history) or min(counts) < 1):
            raise ValueError("leaders do not match the history")
        leaders = [Written(read(*run["formulas"])) for run in data["leaders"]]
        result = cls(
            front=list(map(candidate, data["front"])),
            choice=0,
            loss=loss_from_data(document["loss"]),
            history=history,
            leaders=[one for one, n in zip(leaders, counts, strict=True) for _ in range(n)],
            templates=list(map(candidate, data["templates"])),
            alternatives=list(map(candidate, data["alternatives"])),
            noise=data["noise"] and Noise(*data["noise"]),
            progress=document["progress"],
            **{
                name: data[name]
                for name in ("notes", "noise_in_words", "best_generation", "moments", "details")
            },
        ).choose(data["choice"])
        if result.model.formulas != model.formulas:
            raise ValueError("formulas differ from the front's choice")
        return result


@dataclass(frozen=True)
class Written:
    """A leader that needs no writing out."""

    formula: Formula

    def __call__(self) -> Formula:
        return self.formula
