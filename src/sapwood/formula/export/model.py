"""What is exported: formulas, the order of their inputs, and any classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.formula import Formula
from sapwood.formula.evaluation import POSITION
from sapwood.operators.custom import by_name


@dataclass(frozen=True)
class Model:
    """With two classes and one formula, the score of the first class is 0."""

    formulas: tuple[Formula, ...]
    classes: tuple[Any, ...]  # empty for a number
    target: str | None
    columns: tuple[str, ...] | None  # None for x0, x1, ... of an array of any width
    positions: dict[str, int]  # of the columns in use, in order
    has_features: bool

    @classmethod
    def of(
        cls,
        formulas: Sequence[Formula],
        classes: Sequence[Any] | None,
        target: str | None,
        columns: Sequence[str] | None,
        features: bool,
    ) -> "Model":
        labels = tuple(map(_plain, () if classes is None else classes))
        if features and (labels or not formulas):
            raise ValueError("Features are one or more formulas, with no classes.")
        is_lone = len(formulas) == 1 and len(labels) in (0, 2)
        if not (features or is_lone or len(formulas) == len(labels) > 1):
            raise ValueError(f"{len(formulas)} formulas make no model of {len(labels)} classes.")
        by_name(operator for formula in formulas for operator in formula.custom_operators)
        used = dict.fromkeys(name for formula in formulas for name in formula.variables)
        columns = formulas[0].columns if columns is None else tuple(map(str, columns))
        if columns is None and all(map(POSITION.fullmatch, used)):
            positions = {name: int(name[1:]) for name in sorted(used, key=lambda x: int(x[1:]))}
        else:
            columns = tuple(used) if columns is None else columns
            pairs = [(name, position) for position, name in enumerate(columns) if name in used]
            positions = dict(pairs)
            if not len(pairs) == len(positions) == len(used):
                unclear = next(name for name in used if columns.count(name) != 1)
                raise ValueError(f"The model uses {unclear!r}, which must be a column just once.")
        name = None if target is None else str(target)
        return cls(tuple(formulas), labels, name, columns, positions, features)

    @property
    def several(self) -> str | None:
        """The name of the function that gives all of `scores`, unless there is just a number."""
        return "scores" if self.classes else "transform" if self.has_features else None

    @property
    def scores(self) -> tuple[Formula, ...]:
        """One for each class, so that a softmax gives the probabilities. Or just the formulas."""
        return (Formula((0.0,)),) * (len(self.classes) > len(self.formulas)) + self.formulas

    @property
    def title(self) -> str:
        """One line of ASCII, which is safe in a comment."""
        subject = "" if self.target is None else f" of {self.target!a}"
        return f"{'Features' if self.has_features else 'A model'}{subject}, exported by Sapwood."


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if type(label) in (int, float, bool) else str(label)
