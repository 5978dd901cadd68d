"""`Schema`: the columns that a model was fitted on, their names, and how they are encoded."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sapwood.data.labels import (
    are_labels,
    distinct_texts,
    label_key,
    unify_labels,
    why_not_labels,
)

UNSEEN, MISSING = -1, -2
MOST_DECLARED_CATEGORIES = 200
_MOST_FRACTIONAL_CLASSES = 12  # such as doses; more of them are a quantity
# The key in pandas' `attrs` under which `load_dataset` says how it read the file.
ORIGIN = "sapwood"


@dataclass(frozen=True)
class Input:
    """Numbers with their training range, or text with its labels, where None is a missing one."""

    name: str
    labels: tuple[str | None, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""  # written in the cells, as in "12 kg"

    @classmethod
    def of_labels(cls, name: str, labels: Iterable[str], has_missing: bool) -> "Input":
        return cls(name, (*sorted(set(labels)), *[None] * has_missing))

    @property
    def indicators(self) -> dict[str, str | None]:
        """Each 0/1 variable's label. Of two labels, one indicator says it all."""
        shown = self.labels[len(self.labels) == 2 :]
        return {f"{self.name}={label or '?'}": label for label in shown}

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.indicators) or (self.name,)

    def find_labels(self, column: pd.Series, missing: Collection[str] = ()) -> np.ndarray:
        """Each cell's position among the labels, or else `UNSEEN` or `MISSING`."""
        known = {label and label_key(label): at for at, label in enumerate(self.labels)}
        codes, distinct, texts = distinct_texts(column, missing)
        found = np.full(len(distinct) + 1, known.get(None, MISSING))
        found[list(texts)] = [known.get(label_key(text), UNSEEN) for text in texts.values()]
        return found[codes]

    def indicate(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: (positions == self.labels.index(label)).astype(float)
            for name, label in self.indicators.items()
        }


@dataclass(frozen=True)
class Schema:
    """What a model knows of its training table.

    Attributes
    ----------
    inputs : tuple of Input
        The columns. Each gives one variable, or a 0/1 variable for each of its labels.
    target : str or None
    missing : tuple of str
        Further cells that stand for missing values.
    headerless_width : int or None
        The number of columns in a file with no header.
    columns : tuple of str
        The columns as `fit` got them, which positions refer to. Text may already have been encoded.
    has_names : bool
        Whether those names are the user's, and not `x0`, `x1`, ...
    classes : ndarray or None
        The target's labels, in order.
    """

    inputs: tuple[Input, ...]
    target: str | None = None
    missing: tuple[str, ...] = ()
    headerless_width: int | None = None
    columns: tuple[str, ...] = ()
    has_names: bool = True
    classes: np.ndarray | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        names = [*self.variables, *(one.name for one in self.inputs if one.labels)]
        if self.has_text and (twice := [name for name, n in Counter(names).items() if n > 1]):
            raise ValueError(f"{twice[0]!r} names a column and a label. Rename one.")

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(name for one in self.inputs for name in one.variables)

    @cached_property
    def has_text(self) -> bool:
        return any(one.labels for one in self.inputs)

    @cached_property
    def ranges(self) -> np.ndarray:
        """By (low or high, variable)."""
        ends = ((0.0, 1.0) if one.labels else (one.low, one.high) for one in self.inputs)
        return np.repeat(list(ends), [len(one.variables) for one in self.inputs], axis=0).T

    @classmethod
    def of(cls, table: Any, names: Sequence[str] | None) -> "Schema":
        """For the table that an estimator is fitted on. Only a DataFrame can hold text."""
        columns = tuple(f"x{i}" for i in range(table.shape[1])) if names is None else tuple(names)
        inputs = tuple(map(Input, columns))
        if has_other_than_numbers(table):
            inputs = tuple(_input(name, table.iloc[:, at]) for at, name in enumerate(columns))
        return cls(inputs, columns=columns, has_names=names is not None)

    def variables_of(self, column: Any, owner: str) -> tuple[str, ...]:
        """The variables that a user means by a name or a position. `owner` starts any error."""
        if isinstance(column, Integral) and 0 <= int(column) < len(self.columns):
            column = self.columns[int(column)]
        if isinstance(column, str) and column in self._meanings:
            return self._meanings[column]
        raise ValueError(f"{owner} names {column!r}, which is not a column.")

    @cached_property
    def _meanings(self) -> dict[str, tuple[str, ...]]:
        of_inputs = {one.name: one.variables for one in self.inputs}
        return {name: (name,) for name in self.variables} | of_inputs

    def class_numbers(self, y: np.ndarray) -> np.ndarray:
        """Each label's position among the classes."""
        numbers = pd.Index(self.classes).get_indexer(y)
        if (numbers < 0).any():
            label = y.tolist()[numbers.argmin()]
            raise ValueError(f"The class {label!r} is not in the training data.")
        return numbers

    def with_classes(self, y: np.ndarray) -> "Schema":
        if pd.isna(y).any():
            raise ValueError("The target has missing values. Leave those rows out.")
        classes = np.asarray(pd.factorize(y, sort=True)[1], y.dtype)
        is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
        if is_fractional and len(classes) > min(_MOST_FRACTIONAL_CLASSES, len(y) / 2):
            raise ValueError("Unknown label type: the target is continuous, so use a regressor.")
        if len(classes) == 1:
            raise ValueError(f"The target has only one class, {classes.tolist()[0]!r}.")
        return replace(self, classes=classes)

    def trained_on(self, values: np.ndarray, table: Any, target: Any) -> "Schema":
        """With the range of each variable's `values`, and whatever is known of the table's file."""
        origin = table.attrs.get(ORIGIN, {}) if isinstance(table, pd.DataFrame) else {}
        ends = zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True)
        ranges, units = dict(zip(self.variables, ends, strict=True)), origin.get("units", {})
        inputs = [
            one if one.labels else Input(one.name, (), *ranges[one.name], units.get(one.name, ""))
            for one in self.inputs
        ]
        for name, labels in origin.get("labels", {}).items():
            _regroup(inputs, Input(name, tuple(labels)))
        return replace(
            self,
            inputs=tuple(inputs),
            target=None if target is None else str(target),
            missing=tuple(origin.get("missing", ())),
            headerless_width=origin.get("headerless_width"),
        )

    def widened(self, values: np.ndarray) -> "Schema":
        """With ranges that also cover these further training rows."""
        columns = dict(zip(self.variables, values.T, strict=True))

        def widen(one: Input) -> Input:
            column = columns[one.name]
            low, high = column.min(initial=one.low), column.max(initial=one.high)
            return replace(one, low=float(low), high=float(high))

        return replace(self, inputs=tuple(i if i.labels else widen(i) for i in self.inputs))

    def encode(self, table: pd.DataFrame, used: Collection[str]) -> np.ndarray:
        """The variables' values. A new label is an error only if it bears on a `used` variable."""
        values: list[np.ndarray] = []
        for one, (_, column) in zip(self.inputs, table.items(), strict=True):
            if not one.labels:
                values.append(_numbers(one.name, column))
                continue
            found = one.find_labels(column)
            if (found < 0).any() and any(name in used for name in one.variables):
                at = int(np.argmax(found < 0))
                raise ValueError(
                    f"Column {one.name!r} has {column.iloc[at]!r} in row {column.index[at]}, which "
                    f"was not in the training data. Its labels are {list(one.labels)}."
                )
            values += one.indicate(found).values()
        return np.array(values).T


def as_pandas(data: Any) -> Any:
    """Convert another library's frame or series, such as Polars' or Arrow's, to pandas.

    Parameters
    ----------
    data : object
        Anything given as `X` or `y`.

    Returns
    -------
    object
        A DataFrame or Series with the same names and categories, or else `data` itself.
    """
    if isinstance(data, np.ndarray | pd.DataFrame | pd.Series):
        return data
    found = nw.from_native(data, pass_through=True, allow_series=True)
    if found is data and hasattr(data, "__arrow_c_stream__"):  # such as a batch of records
        found = nw.from_arrow(data, backend="pyarrow")
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else data


def has_other_than_numbers(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and any(d.kind not in "biufc" for d in table.dtypes)


def _input(name: str, column: pd.Series) -> Input:
    if column.dtype.kind in "biuf":
        return Input(name)
    if column.dtype.kind in "mM":
        raise _unusable(name, "it holds dates or times")
    try:
        codes, distinct, texts = distinct_texts(column)
    except (TypeError, ValueError):
        raise _unusable(name, "it holds neither numbers nor text") from None
    counts = np.bincount(codes + 1)[1:]
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    words = [] if is_declared else [code for code in texts if not _is_number(distinct[code])]
    if not is_declared and not are_labels(words, texts, counts):
        return Input(name)  # `encode` points out any stray word
    labels = set(unify_labels(texts, counts).values())
    if is_declared and len(labels) > MOST_DECLARED_CATEGORIES:
        raise _unusable(name, f"it has more than {MOST_DECLARED_CATEGORIES} categories")
    if not is_declared and (reason := why_not_labels(column, len(labels))):
        raise _unusable(name, reason)
    return Input.of_labels(name, labels, bool(counts[list(texts)].sum() < len(column)))


def _unusable(name: str, reason: str) -> ValueError:
    return ValueError(
        f"Column {name!r} cannot be used, because {reason}. Drop it, turn it into numbers, or, "
        "if these are labels, give it the dtype 'category'."
    )


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return cell is pd.NA or cell is None
    return True


def _numbers(name: str, column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise ValueError(f"Column {name!r} should hold real numbers, not {column.dtype}.")
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        row, cell = next((row, cell) for row, cell in column.items() if not _is_number(cell))
        raise ValueError(f"Column {name!r} holds numbers, but row {row} has {cell!r}.") from None


def _regroup(inputs: list[Input], text: Input) -> None:
    """Put a text column in the place of its indicators, if they are all there and untouched."""
    names = [one.name for one in inputs]
    start = names.index(text.variables[0]) if text.variables[0] in names else 0
    span = slice(start, start + len(text.variables))
    are_binary = all({one.low, one.high} <= {0, 1} for one in inputs[span])
    if tuple(names[span]) == text.variables and are_binary and text.name not in names:
        inputs[span] = [text]
