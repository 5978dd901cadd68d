"""Reading dates and times, and taking them apart."""

import datetime
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sapwood.data.labels import MISSING_WORDS, MONTH_AND_YEAR, QUARTER, tidy

SECONDS = {"years": 365.2425 * 86400, "days": 86400.0, "hours": 3600.0, "seconds": 1.0}
CALENDAR = {
    "month": tuple("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()),  # noqa: SIM905
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
LOCAL = "local"  # in the place of a time zone, where each date has its own offset from UTC
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)(?:\D|$)"
_DAY_COUNT = r"[2-5]\d{4}(?:\.\d*)?"  # as a spreadsheet shows a date whose format is lost
_TIME_OF_DAY = r"\d\d?:\d\d"
_ZONED = r"(?i)^(.*[:T]\d+(?:[.,]\d+)?(?: ?[AP]M)?) ?(?:UTC|GMT)??(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"


class AmbiguousDates(ValueError):
    """Nothing in a column tells whether the day or the month comes first."""


@dataclass(frozen=True)
class Dates:
    """What each cell's own clock shows, or NaT; and its minutes ahead of UTC, or NaN if unsaid."""

    clock: np.ndarray
    offsets: np.ndarray

    @property
    def has_offsets(self) -> bool:
        return not np.isnan(self.offsets).all()

    @property
    def utc(self) -> np.ndarray:
        """A date that has no offset is taken to be in UTC."""
        if not self.has_offsets:
            return self.clock
        return self.clock - (6e7 * np.nan_to_num(self.offsets)).astype("timedelta64[us]")

    def in_zone(self, zone: str) -> np.ndarray:
        """What that zone's clocks show. A date that has no offset is taken to be there."""
        if zone in ("", LOCAL) or not self.has_offsets:
            return self.clock
        moved = pd.DatetimeIndex(self.utc, tz="UTC").tz_convert(zone).tz_localize(None)
        return np.where(np.isnan(self.offsets), self.clock, moved)

    def cells(self) -> np.ndarray:
        """As datetime64, or as ISO text if there are offsets to keep."""
        if not self.has_offsets:
            return self.clock
        codes, offsets = pd.factorize(self.offsets)
        ends = [f"{'-+'[m >= 0]}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}" for m in offsets.tolist()]
        texts = np.datetime_as_string(self.clock).astype(object)
        return (
            pd.Series(texts + np.array([*ends, ""], object)[codes])
            .mask(np.isnat(self.clock))
            .to_numpy()
        )


def _texts(cells: pd.Series, missing: Collection[str]) -> tuple[np.ndarray, pd.Series, int]:
    """Each row's code, the text of each code that is not missing, and the number of codes."""
    if cells.dtype == object and any(hasattr(cell, "tzinfo") for cell in cells.dropna()[:1]):
        cells = cells.astype("string")  # or one instant on two clocks would be one cell
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(np.asarray(distinct, object)).astype("string").str.strip()
    words = MISSING_WORDS.union(tidy(word).casefold() for word in missing)
    return codes, texts[~texts.str.lower().isin(words)], len(distinct)


def day_comes_first(cells: pd.Series, missing: Collection[str] = ()) -> bool | None:
    """As a column of dates such as 13/01/2020 settles it, or None if it spells none that way."""
    if cells.dtype.kind == "M":
        return None
    texts = _texts(cells, missing)[1]
    pairs = texts[texts.str.match(_DAY_AND_MONTH)].str.extract(_DAY_AND_MONTH).dropna().astype(int)
    days_first, days_second = (pairs.index[pairs[place] > 12] for place in (0, 1))
    if len(days_first) and len(days_second):
        both = f"{texts[days_first[0]]!r} and {texts[days_second[0]]!r}"
        raise ValueError(f"Column {cells.name!r} has both {both}. Spell its dates in one way.")
    if len(days_first) or len(days_second):
        return bool(len(days_first))
    if len(unclear := pairs.index[pairs[0] != pairs[1]]):
        raise AmbiguousDates(
            f"Column {cells.name!r} does not show whether the day or the month comes first in "
            f"{texts[unclear[0]]!r}."
        )
    return None


def parse_dates(
    cells: pd.Series, day_first: bool | None = None, missing: Collection[str] = ()
) -> Dates:
    """What is no date becomes NaT. A time of day alone falls on the first day of 1970."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        if (typed := pd.DatetimeIndex(cells)).tz is None:
            return Dates(_in_utc(typed), np.broadcast_to(np.nan, len(cells)))
        clock = _in_utc(typed.tz_localize(None))
        return Dates(clock, (clock - _in_utc(typed)) / np.timedelta64(1, "m"))
    codes, texts, count = _texts(cells, missing)
    if day_first is None:
        day_first = bool(day_comes_first(cells, missing))
    clock, offsets = np.full(count + 1, np.datetime64("NaT", "us")), np.full(count + 1, np.nan)
    if len(zoned := texts[texts.str.match(_ZONED)]):
        zones = zoned.str.replace(_ZONED, r"\2", regex=True)
        offsets[zones.index] = zones.map({zone: _minutes(zone) for zone in zones.unique()})
        texts = texts.str.replace(_ZONED, r"\1", regex=True)
    clock[texts.index] = _parse(texts.reset_index(drop=True), day_first)
    return Dates(clock[codes], offsets[codes])


def read_dates(
    cells: pd.Series, day_first: bool | None = None, missing: Collection[str] = ()
) -> np.ndarray:
    """As datetime64, in UTC if they have a time zone."""
    return parse_dates(cells, day_first, missing).utc


def _minutes(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0") if zone[0] in "+-" else "0000"
    return (60 * int(digits[:2]) + int(digits[2:])) * (-1 if zone[0] == "-" else 1)


def _parse(texts: pd.Series, day_first: bool) -> np.ndarray:
    texts = texts.mask(texts.str.match(_TIME_OF_DAY), "1970-01-01 " + texts)
    texts = texts.str.replace(MONTH_AND_YEAR, r"1 \1 \2", regex=True)
    texts = texts.str.replace(f"(?i){QUARTER}", r"\1\4Q\2\3", regex=True)
    found = np.full(len(texts), np.datetime64("NaT", "us"))
    if len(days := pd.to_numeric(texts[texts.str.fullmatch(_DAY_COUNT)])):
        found[days.index] = _in_utc(
            pd.to_datetime(days.astype(float), unit="D", origin="1899-12-30")
        )
    with warnings.catch_warnings(action="ignore"):
        # From the quickest reading to the most forgiving: the first cell's spelling, then any.
        for spelling in ("ISO8601", None, "mixed"):
            if len(left := texts[np.isnat(found)]):
                if spelling is None and not left.str.match(_DAY_AND_MONTH).all():
                    continue
                options = {"dayfirst": day_first and spelling != "ISO8601", "format": spelling}
                found[left.index] = _in_utc(pd.to_datetime(left, "coerce", utc=True, **options))
    return found


def _in_utc(dates: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    index = pd.DatetimeIndex(dates)
    return (index if index.tz is None else index.tz_convert(None)).to_numpy("datetime64[us]")


def zone_of(cells: pd.Series, dates: Dates) -> str:
    """The name of a column's time zone, `LOCAL` if it has only offsets, or else nothing."""
    zone = pd.DatetimeIndex(cells[:0]).tz if cells.dtype.kind == "M" else None
    if isinstance(zone, ZoneInfo | datetime.timezone) or getattr(zone, "zone", None):  # or pytz's
        return str(zone)
    if not dates.has_offsets:
        return ""
    return LOCAL if np.nan_to_num(dates.offsets).any() else "UTC"


def calendar_part(dates: np.ndarray, part: str) -> np.ndarray:
    """Each date's position among the labels of `CALENDAR[part]`, or -1 if it is missing."""
    unit, offset = {"month": ("M", 0), "weekday": ("D", 3), "hour": ("h", 0)}[part]
    counts = dates.astype(f"datetime64[{unit}]").astype(np.int64) + offset
    return np.where(np.isnat(dates), -1, counts % len(CALENDAR[part]))


def zone_offsets(zone: str) -> list[tuple[float, float]]:
    """For a language with no time zones: each offset from UTC, after the time from which it holds.

    Both are in seconds, and times count from 1970. An offset that changes is NaN outside
    1970 to 2069.
    """

    def at(seconds: np.ndarray) -> np.ndarray:
        clock = pd.to_datetime(seconds.ravel(), unit="s", utc=True).tz_convert(zone)
        return clock.tz_localize(None).as_unit("s").asi8.reshape(seconds.shape) - seconds

    days = 86400 * np.arange(36526)
    offsets = at(days)
    if type(pd.Timestamp(0, tz=zone).tz) is datetime.timezone:
        return [(-np.inf, float(offsets[0]))]
    minutes = days[:-1][np.diff(offsets) != 0, None] + 60 * np.arange(1441)
    starts = np.append(0, minutes[:, 1:][np.diff(at(minutes)) != 0])
    changes = zip(starts.astype(float).tolist(), at(starts).astype(float).tolist(), strict=True)
    return [(-np.inf, np.nan), *changes, (float(days[-1]), np.nan)]


def check_zone(zone: str) -> None:
    try:
        pd.Timestamp(0, tz=None if zone in ("", LOCAL) else zone)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{zone!r} is no known time zone") from None
