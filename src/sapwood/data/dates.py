"""Reading dates and times, and taking them apart."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from sapwood.data.labels import MISSING_WORDS, tidy

SECONDS = {"years": 365.2425 * 86400, "days": 86400.0, "hours": 3600.0, "seconds": 1.0}
CALENDAR = {
    "month": tuple("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()),  # noqa: SIM905
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)(?:\D|$)"
_DAY_COUNT = r"[2-5]\d{4}(?:\.\d*)?"  # as a spreadsheet shows a date whose format is lost
_TIME_OF_DAY = r"\d\d?:\d\d"


class AmbiguousDates(ValueError):
    """Nothing in a column tells whether the day or the month comes first."""


def _texts(cells: pd.Series, missing: Collection[str]) -> tuple[np.ndarray, pd.Series, int]:
    """Each row's code, the text of each code that is not missing, and the number of codes."""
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


def read_dates(
    cells: pd.Series, day_first: bool | None = None, missing: Collection[str] = ()
) -> np.ndarray:
    """As datetime64, in UTC if they have a time zone. What is no date becomes NaT.

    A time of day alone falls on the first day of 1970.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        return _in_utc(cells)
    codes, texts, count = _texts(cells, missing)
    if day_first is None:
        day_first = bool(day_comes_first(cells, missing))
    texts = texts.mask(texts.str.match(_TIME_OF_DAY), "1970-01-01 " + texts)
    found = np.full(count + 1, np.datetime64("NaT", "us"))
    if len(days := pd.to_numeric(texts[texts.str.fullmatch(_DAY_COUNT)])):
        found[days.index] = _in_utc(
            pd.to_datetime(days.astype(float), unit="D", origin="1899-12-30")
        )
    with warnings.catch_warnings(action="ignore"):
        # From the quickest reading to the most forgiving: the first cell's spelling, then any.
        for spelling in ("ISO8601", None, "mixed"):
            if len(left := texts[np.isnat(found[texts.index])]):
                if spelling is None and not left.str.match(_DAY_AND_MONTH).all():
                    continue
                options = {"dayfirst": day_first and spelling != "ISO8601", "format": spelling}
                found[left.index] = _in_utc(pd.to_datetime(left, "coerce", utc=True, **options))
    return found[codes]


def _in_utc(dates: pd.Series) -> np.ndarray:
    return (
        pd.DatetimeIndex(pd.to_datetime(dates, utc=True))
        .tz_convert(None)
        .to_numpy("datetime64[us]")
    )


def calendar_part(dates: np.ndarray, part: str) -> np.ndarray:
    """Each date's position among the labels of `CALENDAR[part]`, or -1 if it is missing."""
    unit, offset = {"month": ("M", 0), "weekday": ("D", 3), "hour": ("h", 0)}[part]
    counts = dates.astype(f"datetime64[{unit}]").astype(np.int64) + offset
    return np.where(np.isnat(dates), -1, counts % len(CALENDAR[part]))
