"""`Schema`: the columns that a model was fitted on, their names, and how they are encoded."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sapwood.data.encodings import Encoding, Lookup, Missing, Number
from sapwood.data.inputs import Input, Unusable, number_inputs, read_input, with_variables
from sapwood.data.labels import MOST_CATEGORIES, error_bars, is_identifier, names_an_identifier

_MOST_FRACTIONAL_CLASSES = 12  # such as doses; more of them are a quantity
_MOST_INDICATORS = 16  # beside lookups, so that a label can also act alone
_MOST_CLASSES_WITH_LOOKUPS = 8
_UNIQUE = 0.9  # the share of different values from which an identifier is that of rows
_FEWEST_GROUPS = 8  # fewer are better fitted as labels
# The key in pandas' `attrs` under which `load_dataset` says how it read the file.
ORIGIN = "sapwood"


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
        origin, names = table.attrs.get(ORIGIN, {}), tuple(table.columns)
        named, tails = {*named, *origin.get("asked", ())}, [""]
        if classes is not None and len(classes) > 2:
            tails = [f": {label}" for label in classes.tolist()[:_MOST_CLASSES_WITH_LOOKUPS]]
        target, counts = None if target is None else str(target), identifiers(table)
        of_rows = {name for name in counts if counts[name] >= _UNIQUE * table[name].count()}
        groups = group_column(
            {n: counts[n] for n in counts if n not in {*named, *of_rows}}, len(table)
        )
        reasons = dict.fromkeys(of_rows - named, "it identifies rows")
        reasons |= (
            {groups: "it identifies groups of rows, which are kept together"} if groups else {}
        )
        for name in error_bars(table, target, spread) - named:
            reasons[name] = "it seems to hold the target's error bars, which `sigma` takes"
        inputs = list(_read_inputs(table, counts.keys() - of_rows, reasons, tails))
        inputs = list(_with_variables(inputs, table, named, tails, prefers_indicators))
        notes = [
            f"{one.name!r} is not used in the formula: {reasons.get(one.name, 'it is empty')}."
            for one in inputs
            if not one.variables
        ]
        if len(notes) == len(inputs):
            raise ValueError(" ".join(["No column can be used.", *notes]))
        notes += [note for one in inputs for note in one.notes]
        for name, labels in origin.get("labels", {}).items():
            _regroup(inputs, Input(name, tuple(labels)), table)
        file = tuple(origin.get("missing", ())), origin.get("headerless_width")
        return cls(tuple(inputs), target, *file, names, has_names, classes, groups, tuple(notes))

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


def identifiers(table: pd.DataFrame, named: Collection[str] = ()) -> dict[str, int]:
    """The number of different values in each column that identifies rows, or groups of them."""
    return {
        name: table[name].nunique()
        for name in table
        if table.shape[1] > 1 and name not in named and names_an_identifier(name)
        if is_identifier(table[name]) and not isinstance(table[name].dtype, pd.CategoricalDtype)
    }


def group_column(counts: Mapping[str, int], n_rows: int) -> str | None:
    """Of `identifiers`, the one that repeats and has the most values."""
    repeated = [
        name for name, count in counts.items() if _FEWEST_GROUPS <= count < _UNIQUE * n_rows
    ]
    return max(repeated, key=counts.__getitem__, default=None)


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


def _read_inputs(
    table: pd.DataFrame, as_labels: Collection[str], reasons: dict[str, str], tails: Sequence[str]
) -> Iterator[Input]:
    """`reasons` say why some columns are left out, and get any further ones."""
    origin, numbers = table.attrs.get(ORIGIN, {}), dict[str, Input]()
    if not has_other_than_numbers(table):  # a wide table would take long, a column at a time
        found = number_inputs(
            list(table), table.to_numpy(float, na_value=np.nan), origin.get("units", {})
        )
        numbers = {one.name: one for one in found if one.name not in as_labels}
    for name in table:
        try:
            if name not in reasons:
                yield numbers.get(name) or read_input(
                    name, table[name], name in as_labels, origin, tails
                )
                continue
        except Unusable as reason:
            reasons[name] = str(reason)
        yield Input(name, given={})


def _with_variables(
    inputs: Sequence[Input],
    table: pd.DataFrame,
    named: Collection[str],
    tails: Sequence[str],
    prefers_indicators: bool,
) -> Iterator[Input]:
    """Labels get indicators where those are few, and lookups wherever one would not do."""
    few = [len(one.labels) for one in inputs if 2 < len(one.labels) <= MOST_CATEGORIES + 1]
    is_narrow = prefers_indicators or sum(few) <= _MOST_INDICATORS
    for one in inputs:
        count = len(one.labels)
        has_all = count <= 2 or (is_narrow and count <= MOST_CATEGORIES + 1 and not one.is_ordered)
        lookups = () if has_all and (prefers_indicators or count <= 2) else tails
        indicators = None if has_all else named
        yield with_variables(one, table[one.name], indicators, lookups) if count else one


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


def has_other_than_numbers(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and any(d.kind not in "biufc" for d in table.dtypes)


def _regroup(inputs: list[Input], text: Input, table: pd.DataFrame) -> None:
    """Put a text column in the place of its indicators, if they are all there and untouched."""
    names = [one.name for one in inputs]
    start = names.index(text.variables[0]) if text.variables[0] in names else 0
    span = slice(start, start + len(text.variables))
    are_binary = all(
        {one.low, one.high} <= {0, 1} and len(one.variables) == 1 for one in inputs[span]
    )
    if tuple(names[span]) == text.variables and are_binary and text.name not in names:
        shares = table[names[span]].mean().tolist()
        shares = shares * 2 if len(text.labels) == 2 else shares
        inputs[span] = [replace(text, given=text.all_indicators(shares))]
