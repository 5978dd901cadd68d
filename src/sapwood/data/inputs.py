"""`Input`: one column of a table, and the variables that a formula can make of it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.dates import (
    CALENDAR,
    SECONDS,
    AmbiguousDates,
    Dates,
    calendar_part,
    day_comes_first,
    parse_dates,
    zone_of,
)
from sapwood.data.encodings import (
    Elapsed,
    Encoding,
    Indicator,
    Lookup,
    Missing,
    Number,
    find_labels,
    is_number,
    read_numbers,
    short,
)
from sapwood.data.labels import (
    MOST_LABELS,
    are_labels,
    distinct_texts,
    holds_dates,
    is_free_text,
    merged_labels,
    unify_labels,
)

# In days. A part's effect can be told from a trend only if its cycle comes round again.
_SHORTEST_SPANS = {"month": 450, "weekday": 14, "hour": 2}
_ORIGINS = {"years": "Y", "days": "D", "hours": "D", "seconds": "m"}


class Unusable(ValueError):
    """A column gives no variable. The message says why."""


@dataclass(frozen=True)
class Input:
    """Numbers or dates with their training range, or text with its labels.

    Attributes
    ----------
    labels : tuple
        None is a missing one.
    low, high : float
        For dates, in the unit of their `Elapsed`.
    unit : str
        Written in the cells, as in "12 kg".
    is_ordered : bool
        Whether the labels have an order.
    given : mapping or None
        The `encodings`, unless they are just the number or the indicators.
    notes : tuple of str
        What the user should know of how it was read. They are not saved.
    """

    name: str
    labels: tuple[str | None, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    is_ordered: bool = False
    given: Mapping[str, Encoding] | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of_labels(cls, name: str, labels: Iterable[str], has_missing: bool) -> Input:
        return cls(name, (*sorted(set(labels)), *[None] * has_missing))

    @cached_property
    def encodings(self) -> Mapping[str, Encoding]:
        """By the variable's name, with the one that best stands for the column first."""
        if self.given is not None:
            return self.given
        return self.all_indicators() if self.labels else {self.name: Number(self.name)}

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.encodings)

    @property
    def indicators(self) -> dict[str, str | None]:
        """Each 0/1 variable's label."""
        found = ((name, one) for name, one in self.encodings.items() if type(one) is Indicator)
        return {name: one.labels[one.values.index(1)] for name, one in found}

    @property
    def elapsed(self) -> Elapsed | None:
        """If it holds dates, the time that `low` and `high` are in."""
        first = next(iter(self.encodings.values()), None)
        return first if isinstance(first, Elapsed) else None

    def all_indicators(self, shares: Sequence[float] = ()) -> dict[str, Encoding]:
        """Of two labels, one indicator says it all."""
        return {
            f"{self.name}={label or '?'}": Indicator(
                self.name,
                self.labels,
                tuple(float(other == label) for other in self.labels),
                float(f"{shares[at]:.2g}") if len(shares) else math.nan,
            )
            for at, label in list(enumerate(self.labels))[len(self.labels) == 2 :]
        }

    def range_of(self, encoding: Encoding) -> tuple[float, float]:
        if isinstance(encoding, Number):
            return self.low, self.high
        if type(encoding) is Lookup:
            values = [*encoding.values, encoding.default]
            return np.nanmin(values), np.nanmax(values)
        return 0.0, 1.0

    def with_encodings(self, changed: Mapping[str, Encoding]) -> Input:
        return replace(
            self, given={name: changed.get(name, e) for name, e in self.encodings.items()}
        )

    def read(self, cells: pd.Series) -> pd.Series:
        """As labels, numbers, or what each date's own clock shows. A stray word is an error."""
        if self.labels:
            return cells.astype("category") if len(self.encodings) > 1 else cells
        if self.elapsed:
            return pd.Series(_dates(cells, self.elapsed.day_first).clock, name=self.name)
        return pd.Series(read_numbers(self.name, cells), name=self.name, copy=False)

    def prepared(self, cells: pd.Series) -> pd.Series:
        """In the type that its encodings take fastest. Dates keep their time zones."""
        if not self.elapsed:
            return self.read(cells)
        if cells.dtype.kind == "M":
            return cells
        return pd.Series(_dates(cells, self.elapsed.day_first).cells(), name=self.name)


def number_inputs(
    names: Sequence[str], values: np.ndarray, units: Mapping[str, str] = {}
) -> list[Input]:
    """For columns of numbers, all at once. An empty one has no variables."""
    ends = np.fmin.reduce(values).tolist(), np.fmax.reduce(values).tolist()
    inputs = []
    for name, low, high, fill, has_gaps in zip(
        names, *ends, medians(values), np.isnan(values.min(axis=0)).tolist(), strict=True
    ):
        given: dict[str, Encoding] = {
            name: Number(name, low if math.isnan(fill) else fill, has_gaps)
        }
        given |= {f"missing[{name}]": Missing(name)} if has_gaps else {}
        is_empty = math.isnan(low)
        inputs.append(
            Input(name, given={})
            if is_empty
            else Input(name, (), low, high, units.get(name, ""), given=given)
        )
    return inputs


def medians(values: np.ndarray) -> list[float]:
    """Of each column's known values, with few digits. They stay within its range."""
    some = np.sort(values[:: 1 + len(values) // 2000], axis=0)
    places = np.outer([0.25, 0.5, 0.75], (~np.isnan(some)).sum(axis=0) - 1).astype(int)
    return [
        min(max(round(middle, 2 - math.floor(math.log10(high - low))), low), high)
        if 0 < high - low < math.inf
        else middle
        for low, middle, high in np.take_along_axis(some, places, 0).T.tolist()
    ]


def _dates(cells: pd.Series, day_first: bool | None) -> Dates:
    try:
        dates = parse_dates(cells, day_first)
    except AmbiguousDates as error:
        advice = "Convert it with pandas.to_datetime(..., dayfirst=True), or dayfirst=False."
        raise AmbiguousDates(f"{error} {advice}") from None
    if unread := list(distinct_texts(cells[np.isnat(dates.clock)].astype("string"))[2].values()):
        raise ValueError(
            f"Column {cells.name!r} holds dates, but also {unread[0]!r}. If these are labels, "
            "give it the dtype 'category'."
        )
    return dates


def _calendar_parts(clock: np.ndarray) -> list[str]:
    """Those whose effect these dates could show."""
    days = np.sort(pd.unique(clock.astype("datetime64[D]").astype(np.int64)))
    span = np.ptp(clock) / np.timedelta64(1, "D")
    parts = [part for part in CALENDAR if span >= _SHORTEST_SPANS[part]]
    if not days.any():  # times of day alone
        parts = ["hour"]
    elif "weekday" in parts and np.diff(days).min() >= 28:  # each stands for a month or more
        parts.remove("weekday")
    return [part for part in parts if np.ptp(calendar_part(clock, part))]


def _date_input(name: str, cells: pd.Series, day_first: bool | None, tails: Sequence[str]) -> Input:
    parsed = _dates(cells, day_first)
    dates, zone = parsed.utc, zone_of(cells, parsed)
    day_first = day_comes_first(cells) if day_first is None else day_first
    if not len(present := dates[~np.isnat(dates)]):
        return Input(name, given={})
    seconds = np.ptp(present) / np.timedelta64(1, "s")
    unit = next((unit for unit, length in SECONDS.items() if seconds >= 2 * length), "seconds")
    start = np.nanmin(parsed.clock).astype(f"datetime64[{_ORIGINS[unit]}]")
    origin = np.datetime_as_string(start, "s").removesuffix("T00:00:00")
    time = Elapsed(name, math.nan, len(present) < len(dates), origin, unit, day_first)
    elapsed = time.read(pd.Series(present))
    given: dict[str, Encoding] = {
        f"{unit}[{name}]": replace(time, fill=medians(elapsed[:, None])[0])
    }
    for part in _calendar_parts(parsed.clock[~np.isnat(dates)]):
        labels = CALENDAR[part]
        blank = Lookup(name, labels, (0.0,) * len(labels), 0.0, part, day_first, zone=zone)
        given |= {f"effect[{part} of {name}{tail}]": blank for tail in tails}
    return Input(name, (), float(elapsed.min()), float(elapsed.max()), given=given)


def read_input(
    name: str, cells: pd.Series, is_label: bool, origin: Mapping[str, Any], tails: Sequence[str]
) -> Input:
    """From its training cells. Labels have no variables yet, and a lookup's values are all 0.

    There is a lookup for each of the `tails` of its name. `origin` says how a file was read.
    """
    is_declared, unit = isinstance(cells.dtype, pd.CategoricalDtype), origin.get("units", {})
    if cells.dtype.kind == "m":
        raise ValueError(f"Column {name!r} holds durations. Turn them into numbers.")
    if cells.dtype.kind in "biufc" and not is_label:
        return number_inputs([name], read_numbers(name, cells)[:, None], unit)[0]
    if cells.dtype.kind == "f":  # pandas makes floats of whole numbers if one is missing
        cells = cells.astype("category").cat.rename_categories(lambda one: short(float(one)))
    try:
        if cells.dtype.kind == "M" or (not (is_declared or is_label) and holds_dates(cells)):
            return _date_input(name, cells, origin.get("day_first", {}).get(name), tails)
        codes, distinct, texts = distinct_texts(cells)
    except TypeError:
        raise ValueError(f"Column {name!r} holds neither numbers nor text. Drop it.") from None
    counts, is_label = np.bincount(codes + 1)[1:], is_label or is_declared
    words = (code for code in texts if not is_number(distinct[code]))
    if not (is_label or are_labels(list(words), texts, counts)):
        return number_inputs([name], read_numbers(name, cells)[:, None])[0]
    labels = unify_labels(texts, counts)
    count, has_missing = len(set(labels.values())), counts[list(texts)].sum() < len(cells)
    if count > MOST_LABELS or (not is_label and is_free_text(cells, count) and count > 2):
        raise Unusable(f"it holds free text or identifiers ({count:,} different values)")
    if not count:
        return Input(name, given={})
    one = Input.of_labels(name, labels.values(), bool(has_missing))
    if is_declared and cells.cat.ordered:
        declared = distinct_texts(cells.cat.categories.to_series())[2].values()
        one = Input(name, (*dict.fromkeys(declared), *[None] * int(has_missing)), is_ordered=True)
    return replace(one, notes=tuple(merged_labels(name, texts, counts)))


def with_variables(
    one: Input, cells: pd.Series, indicators: Collection[str] | None, tails: Sequence[str]
) -> Input:
    """Labels with a lookup for each of the `tails`, and with these `indicators`, or all of them."""
    blank = Lookup(one.name, one.labels, (0.0,) * len(one.labels), 0.0, is_ordered=one.is_ordered)
    given: dict[str, Encoding] = {f"effect[{one.name}{tail}]": blank for tail in tails}
    if indicators is None or any(name.startswith(f"{one.name}=") for name in indicators):
        shares = np.bincount(find_labels(cells, one.labels), minlength=len(one.labels)) / len(cells)
        every = one.all_indicators(shares.tolist())
        given |= {name: every[name] for name in every if indicators is None or name in indicators}
    return replace(one, given=given)
