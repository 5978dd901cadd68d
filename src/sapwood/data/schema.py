"""`Schema`: the columns that a model was fitted on, their names, and how they are encoded."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sapwood.data.columns import ORIGIN, read_columns
from sapwood.data.encodings import Encoding, Lookup, Missing, Number
from sapwood.data.inputs import Input

_MOST_FRACTIONAL_CLASSES = 12  # such as doses; more of them are a quantity


@dataclass(frozen=True)
class Schema:
    """What a model knows of its training table.

    Attributes
    ----------
    inputs : tuple of Input
        The columns. Each gives any number of variables.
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
    groups : str or None
        The column that identifies groups of rows, and gives no variable.
    notes : tuple of str
        What the user should know of how the columns were taken. They are not saved.
    """

    inputs: tuple[Input, ...]
    target: str | None = None
    missing: tuple[str, ...] = ()
    headerless_width: int | None = None
    columns: tuple[str, ...] = ()
    has_names: bool = True
    classes: np.ndarray | None = field(default=None, compare=False)
    groups: str | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        names = [name for one in self.inputs for name in {one.name, *one.variables}]
        if not self.is_plain and (twice := [name for name, n in Counter(names).items() if n > 1]):
            raise ValueError(f"{twice[0]!r} names a column and a label. Rename one.")

    @cached_property
    def encodings(self) -> Mapping[str, Encoding]:
        return {name: encoding for one in self.inputs for name, encoding in one.encodings.items()}

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(name for one in self.inputs for name in one.variables)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the variables are just the columns."""
        return self.variables == tuple(one.name for one in self.inputs)

    @cached_property
    def fitted(self) -> tuple[str, ...]:
        """The variables with values that are fitted: lookups, and numbers that were missing."""
        return tuple(
            name
            for name, one in self.encodings.items()
            if type(one) is Lookup or (isinstance(one, Number) and one.was_missing)
        )

    @cached_property
    def lookups(self) -> tuple[str, ...]:
        return tuple(name for name, one in self.encodings.items() if type(one) is Lookup)

    @cached_property
    def missing_marks(self) -> tuple[str, ...]:
        return tuple(name for name, one in self.encodings.items() if type(one) is Missing)

    @cached_property
    def factors(self) -> frozenset[str]:
        """The variables that are no quantities."""
        return frozenset(name for name, e in self.encodings.items() if not isinstance(e, Number))

    @cached_property
    def ranges(self) -> np.ndarray:
        """By (low or high, variable)."""
        ends = [one.range_of(e) for one in self.inputs for e in one.encodings.values()]
        return np.reshape(ends, (-1, 2)).T

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        has_names: bool,
        target: Any = None,
        classes: np.ndarray | None = None,
        named: Collection[str] = (),
        prefers_indicators: bool = False,
        spread: float = 0.0,
    ) -> Schema:
        """For the table that an estimator is fitted on. Its settings use those `named`.

        `spread` is that of a numeric target, by which a column of its error bars is known.
        """
        origin, target = table.attrs.get(ORIGIN, {}), None if target is None else str(target)
        inputs, groups, notes = read_columns(
            table, target, classes, {*named, *origin.get("asked", ())}, prefers_indicators, spread
        )
        file = tuple(origin.get("missing", ())), origin.get("headerless_width")
        return cls(inputs, target, *file, tuple(table.columns), has_names, classes, groups, notes)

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

    def with_encodings(self, changed: Mapping[str, Encoding]) -> Schema:
        columns = {encoding.column for encoding in changed.values()}
        inputs = (i.with_encodings(changed) if i.name in columns else i for i in self.inputs)
        return replace(self, inputs=tuple(inputs))

    def widened(self, values: np.ndarray) -> Schema:
        """With ranges that also cover these further training rows."""
        columns = dict(zip(self.variables, values.T, strict=True))

        def widen(one: Input) -> Input:
            if one.labels or not one.variables:
                return one
            column = columns[one.variables[0]]
            low, high = column.min(initial=one.low), column.max(initial=one.high)
            return replace(one, low=float(low), high=float(high))

        return replace(self, inputs=tuple(map(widen, self.inputs)))

    def encode(
        self, table: pd.DataFrame, used: Collection[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values of the `used` variables, with 0 for the rest; and the codes of `Data`.

        `table` has the columns in order, or else the variables themselves.
        """
        if self.missing:
            numbers = pd.to_numeric(pd.Series(self.missing), "coerce").dropna().tolist()
            table = table.mask(table.isin([*self.missing, *numbers]))
        codes = np.full((len(table), len(self.fitted)), -1, np.int32, order="F")
        if tuple(table) == self.variables and not self.fitted and (table.dtypes == "float64").all():
            values = table.to_numpy()  # with no copy
            with np.errstate(all="ignore"):
                if np.isfinite(values.sum()):
                    return values, codes
        values = np.zeros((len(table), len(self.variables)), order="F")
        places = {name: at for at, name in enumerate(self.variables)}
        of_codes = {name: at for at, name in enumerate(self.fitted)}
        for name, encoding, cells in self._sources(table, places if used is None else used):
            if name in of_codes and isinstance(encoding, Lookup):
                codes[:, of_codes[name]] = found = encoding.positions(cells)
                values[:, places[name]] = encoding.at(found)
                continue
            if name in of_codes:
                codes[:, of_codes[name]] = cells.notna().to_numpy() * -1
            values[:, places[name]] = column = encoding(cells)
            if not (is_finite := np.isfinite(column)).all():
                at = int(is_finite.argmin())
                fault = "infinity" if np.isinf(column[at]) else repr(cells.iloc[at])
                lack = " The model was not trained for that." * bool(np.isnan(column[at]))
                raise ValueError(
                    f"Column {encoding.column!r} has {fault} in row {table.index[at]}.{lack}"
                )
        return values, codes

    def _sources(
        self, table: pd.DataFrame, used: Collection[str]
    ) -> Iterator[tuple[str, Encoding, pd.Series]]:
        given = dict(table.items())
        for one in self.inputs:
            names = [name for name in one.variables if name in used]
            raw = [name for name in names if name == one.name or name not in given]
            cells = one.prepared(given[one.name]) if raw else None
            for name in names:
                if name in raw:
                    yield name, one.encodings[name], cells
                else:
                    share = getattr(one.encodings[name], "default", np.nan)
                    yield name, Number(name, share), given[name]


def find_classes(y: np.ndarray) -> np.ndarray:
    if pd.isna(y).any():
        raise ValueError("The target has missing values. Leave those rows out.")
    classes = np.asarray(pd.factorize(y, sort=True)[1], y.dtype)
    is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
    if is_fractional and len(classes) > min(_MOST_FRACTIONAL_CLASSES, len(y) / 2):
        raise ValueError("Unknown label type: the target is continuous, so use a regressor.")
    if len(classes) == 1:
        raise ValueError(f"The target has only one class, {classes.tolist()[0]!r}.")
    return classes


def as_pandas(data: Any) -> Any:
    """Convert another library's frame or series, such as Polars' or Arrow's, or a dict, to pandas.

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
    if type(data) is dict:  # a sparse matrix may be a subclass
        return pd.DataFrame(data)
    found = nw.from_native(data, pass_through=True, allow_series=True)
    if found is data and hasattr(data, "__arrow_c_stream__"):  # such as a batch of records
        found = nw.from_arrow(data, backend="pyarrow")
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else data
