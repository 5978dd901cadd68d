"""The record of a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields

import pandas as pd

from sapwood.formula import Formula


@dataclass(slots=True)
class Generation:
    """One scoring of the population: a row of `history_`, as callbacks and stopping rules see it.

    The losses and `formula` are those of the best individual on the layer's training rows.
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
        return self.write_formula()


COLUMNS = tuple(column.name for column in fields(Generation) if column.repr)


def to_frame(history: Sequence[Generation]) -> pd.DataFrame:
    return pd.DataFrame({name: [getattr(row, name) for row in history] for name in COLUMNS})
