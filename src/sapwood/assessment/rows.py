"""`Rows`: a table with its target, and with all else that a fit is told about each row."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.columns import ORIGIN, group_column, identifiers
from sapwood.data.schema import Schema, as_pandas
from sapwood.fitting.given import column_of_experiments
from sapwood.formula import Formula

_MOST_CELLS = 5_000_000


def check_lengths(*parts: Any) -> None:
    """Those that are not None must have as many rows as each other."""
    if len({*(lengths := [len(part) for part in parts if part is not None])}) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """By position, from a table of any kind."""
    if isinstance(X := as_pandas(X), pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return np.asarray(X, object if isinstance(X, list) else None)[rows]


@dataclass(frozen=True)
class Rows:
    """`given` holds any `sample_weight`, `exposure`, `sigma` and `groups`, as `fit` takes them."""

    X: Any
    y: pd.Series
    given: dict[str, pd.Series] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any, y: Any, **given: Any) -> Rows:
        """What is None is left out, and the rest goes by position."""
        given = {name: values for name, values in given.items() if values is not None}
        check_lengths(X, y, *given.values())
        y = y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))
        return cls(X, y, {name: pd.Series(each).set_axis(y.index) for name, each in given.items()})

    def __len__(self) -> int:
        return len(self.y)

    @property
    def target(self) -> pd.Series:
        """What `predict(X)` estimates, under its name: with an exposure, the rate."""
        name = "y" if self.y.name is None else str(self.y.name)
        if (exposure := self.given.get("exposure")) is None:
            return self.y.rename(name)
        return (self.y / exposure.to_numpy()).rename(f"{name}/{exposure.name or 'exposure'}")

    @property
    def weights(self) -> np.ndarray:
        """How much each row's `target` counts."""
        weights = np.ones(len(self))
        for name, power in {"sample_weight": 1, "exposure": 1, "sigma": -2}.items():
            if name in self.given:
                weights *= self.given[name].to_numpy(float) ** power
        return weights

    @property
    def amounts(self) -> dict[str, pd.Series]:
        """All that is given but the groups."""
        return {name: each for name, each in self.given.items() if name != "groups"}

    def take(self, rows: np.ndarray | slice) -> Rows:
        given = {name: values.iloc[rows] for name, values in self.given.items()}
        return Rows(take_rows(self.X, rows), self.y.iloc[rows], given)

    def batches(self, model: Any) -> list[slice]:
        """Parts that a fitted model can encode without a copy of a large table."""
        count = math.ceil(len(self) * len(model.result_.model.schema.variables) / _MOST_CELLS)
        size = math.ceil(len(self) / count)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def keywords(self, model: Any) -> dict[str, pd.Series]:
        """For an estimator's `fit`. Groups go only to one that has a use for them."""
        groups = None if experiments_of(model) else self.given.get("groups")
        takes_groups = "groups" in signature(model.fit).parameters
        has_use = groups is not None and takes_groups and groups.nunique() > 1
        return self.given if has_use else self.amounts


def experiments_of(model: Any) -> str | None:
    """The column by which an estimator's constants differ."""
    by, formula = getattr(model, "by", None), getattr(model, "formula", None)
    return by or (column_of_experiments(Formula.parse(str(formula))) if formula else None)


def without_identifiers(
    X: pd.DataFrame, named: Collection[str] = ()
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The columns as an estimator takes them, and the one that it takes for the groups.

    It might decide otherwise on a part of the rows, so other identifiers become categories.
    """
    counts = identifiers(X, {*named, *X.attrs.get(ORIGIN, {}).get("asked", ())})
    if not counts:
        return X, None
    group = group_column(counts, len(X))
    unused = [name for name, count in counts.items() if name == group or count >= 0.9 * len(X)]
    labels = {name: X[name].astype("category") for name in counts if name not in unused}
    return X.drop(columns=unused).assign(**labels), None if group is None else X[group]


def raw_columns(schema: Schema, X: Any) -> dict[str, pd.Series]:
    """Each input's cells, also from a table that has indicators in the place of text."""
    table = pd.DataFrame(as_pandas(X)).reset_index(drop=True)
    if not (schema.has_names and isinstance(as_pandas(X), pd.DataFrame)):
        is_encoded = table.shape[1] != len(schema.columns)
        table = table.set_axis(list(schema.variables if is_encoded else schema.columns), axis=1)
    columns = {}
    for one in (one for one in schema.inputs if one.variables):
        if one.name in table:
            columns[one.name] = one.read(table[one.name])
        elif one.indicators:
            places = sum(table[name] * one.labels.index(it) for name, it in one.indicators.items())
            columns[one.name] = pd.Series(np.array(one.labels, object)[np.asarray(places, int)])
        else:
            raise ValueError(f"The plots need the column {one.name!r} itself, not its encoding.")
    return columns
