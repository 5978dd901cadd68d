"""Encodings: how a variable of a formula is computed from a column as the user has it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.dates import CALENDAR, SECONDS, calendar_part, parse_dates, read_dates
from sapwood.data.labels import distinct_texts, label_key

UNSEEN, MISSING = -1, -2
_MOST_COMMON_LABELS = 8  # that a legend lists, although they have the default


@dataclass(frozen=True)
class Number:
    """The column's own number, or `fill` where it is missing.

    `fill` was fitted if training rows lacked the number. Otherwise it is their median.
    """

    column: str
    fill: float = math.nan
    was_missing: bool = False

    def read(self, cells: Any) -> np.ndarray:
        """With NaN for what is missing."""
        return read_numbers(self.column, cells)

    def __call__(self, cells: Any) -> np.ndarray:
        values = self.read(cells)
        is_missing = np.isnan(values)
        return np.where(is_missing, self.fill, values) if is_missing.any() else values

    def legend(self, name: str) -> list[str]:
        """Lines that tell a reader what the variable is, unless its name does."""
        return [f"a missing {name} counts as {short(self.fill)}"] * self.was_missing


@dataclass(frozen=True)
class Elapsed(Number):
    """The time from `origin`, an ISO date, in a `unit` of `dates.SECONDS`."""

    origin: str = "1970-01-01"
    unit: str = "days"
    day_first: bool | None = None

    def read(self, cells: Any) -> np.ndarray:
        elapsed = read_dates(as_series(self.column, cells), self.day_first)
        elapsed = elapsed - np.datetime64(self.origin, "us")
        return elapsed / np.timedelta64(1, "s") / SECONDS[self.unit]

    def legend(self, name: str) -> list[str]:
        since = f"{name} is the time in {self.unit} from {self.origin} to {self.column}"
        return [since, *super().legend(name)]


@dataclass(frozen=True)
class Missing:
    """1 where a column of numbers has none, and otherwise 0."""

    column: str

    def __call__(self, cells: Any) -> np.ndarray:
        return 1.0 * np.isnan(read_numbers(self.column, cells))

    def legend(self, name: str) -> list[str]:
        return [f"{name} is 1 where {self.column} is missing, and otherwise 0"]


@dataclass(frozen=True)
class Lookup:
    """The value of the row's label, where None is a missing one. Any other label gets `default`.

    With a `part` of `dates.CALENDAR`, the column holds dates, and the labels are that part's,
    by the clocks of the `zone` that the training dates were in.
    `charge` is what a search pays for its use: the nats for each row that it has merely memorised.
    """

    column: str
    labels: tuple[str | None, ...]
    values: tuple[float, ...]
    default: float = math.nan
    part: str = ""
    day_first: bool | None = None
    is_ordered: bool = False
    charge: float = field(default=0.0, compare=False)
    zone: str = ""

    def positions(self, cells: Any) -> np.ndarray:
        """Each row's place among the labels, or a negative number."""
        cells = as_series(self.column, cells)
        if not self.part:
            return find_labels(cells, self.labels)
        places = find_labels(pd.Series([*CALENDAR[self.part], None]), self.labels)
        clock = parse_dates(cells, self.day_first).in_zone(self.zone)
        return places[calendar_part(clock, self.part)]

    def at(self, positions: np.ndarray) -> np.ndarray:
        return np.array([*self.values, self.default, self.default])[positions]

    def __call__(self, cells: Any) -> np.ndarray:
        return self.at(self.positions(cells))

    def table(self) -> pd.Series:
        """The values, by label."""
        return pd.Series(self.values, pd.Index(self.labels, object, name=self.column), float)

    def legend(self, name: str) -> list[str]:
        rows: dict[float, list[str]] = {}
        for label, value in zip(self.labels, self.values, strict=True):
            rows.setdefault(value, []).append("(missing)" if label is None else label)
        if not (self.part or self.is_ordered or math.isnan(self.default)):
            rows = dict(sorted(rows.items(), key=lambda row: (row[0] == self.default, -row[0])))
        if not (self.part or math.isnan(self.default)):
            common = rows.get(self.default, [])
            rows[self.default] = [*common * (len(common) <= _MOST_COMMON_LABELS), "any other"]
        width = max(len(short(value)) for value in rows)
        return [f"{name}{f', in {self.zone} time,' * bool(self.zone)} is"] + [
            f"  {short(value):>{width}}  for {', '.join(labels)}" for value, labels in rows.items()
        ]


@dataclass(frozen=True)
class Indicator(Lookup):
    """1 for one label and 0 for the others. `default` is that label's share of the rows."""

    def legend(self, name: str) -> list[str]:
        is_of_missing = (None, 1) in zip(self.labels, self.values, strict=True)
        return Missing(self.column).legend(name) * is_of_missing


Encoding = Number | Missing | Lookup
ENCODINGS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Number, Elapsed, Missing, Lookup, Indicator)
}


def short(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def as_series(name: str, cells: Any) -> pd.Series:
    """Also from a column of Polars or Arrow."""
    if isinstance(cells, pd.Series):
        return cells
    return pd.Series(cells.to_pandas() if hasattr(cells, "to_pandas") else cells, name=name)


def find_labels(
    cells: pd.Series, labels: Sequence[str | None], missing: Collection[str] = ()
) -> np.ndarray:
    """Each cell's position among the labels, or else `UNSEEN` or `MISSING`."""
    known = {label and label_key(label): at for at, label in enumerate(labels)}
    codes, distinct, texts = distinct_texts(cells, missing)
    found = np.full(len(distinct) + 1, known.get(None, MISSING), np.int32)
    found[list(texts)] = [known.get(label_key(text), UNSEEN) for text in texts.values()]
    return found[codes]


def is_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return cell is pd.NA or cell is None
    return True


def read_numbers(name: str, cells: Any) -> np.ndarray:
    if type(cells) is np.ndarray and cells.dtype == np.float64:
        return cells
    cells = as_series(name, cells)
    if cells.dtype.kind in "mMc":
        raise ValueError(f"Column {name!r} should hold real numbers, not {cells.dtype}.")
    try:
        return cells.to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        codes, distinct, texts = distinct_texts(cells)
    if words := [code for code in texts if not is_number(distinct[code])]:
        row, cell = cells.index[np.argmax(codes == words[0])], distinct[words[0]]
        raise ValueError(f"Column {name!r} holds numbers, but row {row} has {cell!r}.")
    numbers = [float(distinct[code]) if code in texts else np.nan for code in range(len(distinct))]
    return np.array([*numbers, np.nan])[codes]
