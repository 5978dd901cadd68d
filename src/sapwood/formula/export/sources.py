"""`Source`: a variable's encoding as plain data, for each language to spell out."""

import datetime
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

_CASES = (str, str.lower, str.upper, str.title, str.capitalize)
MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Source:
    """How a variable comes from a cell of the user's table.

    Attributes
    ----------
    column : str
    kind : str
        "plain" is a number that has no encoding. The last three are lookups of a date's part.
    missing : float
        The value for a missing cell. NaN means no prediction.
    default : float
        The value for a label that is not among `labels`.
    labels : mapping
        The value of each label, or of each month, weekday or hour in order.
    origin, unit : float
        Of an elapsed time: the seconds from 1970 to its start, and in its unit.
    day_first : bool or None
        None if no date may be spelled as 01/02/2020.
    zone : str
        The time zone whose clocks give a date's part, or "local" or nothing for the date's own.
    indicator : str
        The variable's name, if it is an indicator.
    """

    column: str
    kind: Literal["plain", "number", "missing", "label", "elapsed", "month", "weekday", "hour"] = (
        "plain"
    )
    missing: float = math.nan
    default: float = math.nan
    labels: Mapping[str, float] = field(default_factory=dict)
    origin: float = 0.0
    unit: float = 1.0
    day_first: bool | None = None
    zone: str = ""
    indicator: str = ""

    @property
    def is_number(self) -> bool:
        """Whether its column holds numbers."""
        return self.kind in ("plain", "number", "missing")

    @property
    def may_be_unknown(self) -> bool:
        """Whether some cells give it no value."""
        unseen = self.default if self.kind == "label" else 0.0
        return self.kind != "plain" and math.isnan(self.missing + unseen)

    @property
    def has_numerals(self) -> bool:
        """Whether any label may be written with leading zeros."""
        return any(label[:1].isdigit() for label in self.labels)

    def offsets(self) -> list[tuple[float, float]]:
        """Those of `zone_offsets`, or none if a date is read by its own clock."""
        from sapwood.data.dates import LOCAL, zone_offsets

        return [] if self.zone in ("", LOCAL) else zone_offsets(self.zone)

    def differs(self, value: float) -> bool:
        """Whether a table has to list this value."""
        return not (value == self.default or math.isnan(value))

    def spellings(self) -> dict[str, float]:
        """For a language that compares text exactly: each way to write a label, and its value.

        A cell is first to lose its spare spaces, any full stop at its end, and the leading zeros
        of a whole number. A missing one is "".
        """
        from sapwood.data.labels import MISSING_WORDS, label_key, plain

        words = [case(word) for word in sorted(MISSING_WORDS) for case in _CASES] + ["NaN"]
        found = {word: self.missing for word in words if word != "Na"}  # Sodium is a label.
        for label, value in self.labels.items():
            key = label_key(label)
            for text in (label, plain(label), unicodedata.normalize("NFD", label), key, key + ".0"):
                for spelt in (case(text) for case in _CASES):
                    if label_key(spelt) == key:
                        found.setdefault(spelt.removesuffix(".") or spelt, value)
        return {text: value for text, value in found.items() if self.differs(value)}


def source_of(name: str, encoding: Any) -> Source:
    # These need pandas, which a formula with no encodings does not.
    from sapwood.data.dates import SECONDS
    from sapwood.data.encodings import Elapsed, Indicator, Missing, Number

    column = encoding.column
    if isinstance(encoding, Missing):
        return Source(column, "missing", 1.0)
    if isinstance(encoding, Elapsed):
        origin = (datetime.datetime.fromisoformat(encoding.origin) - _EPOCH).total_seconds()
        unit, day_first = SECONDS[encoding.unit], encoding.day_first
        return Source(
            column, "elapsed", float(encoding.fill), origin=origin, unit=unit, day_first=day_first
        )
    if isinstance(encoding, Number):
        return Source(column, "number", float(encoding.fill))
    labels, default = (
        dict(zip(encoding.labels, map(float, encoding.values), strict=True)),
        float(encoding.default),
    )
    missing = labels.pop(None, default)
    source = Source(column, encoding.part or "label", missing, default, labels)
    indicator = name * isinstance(encoding, Indicator)
    return replace(source, day_first=encoding.day_first, zone=encoding.zone, indicator=indicator)


def missing_words() -> tuple[str, ...]:
    """In lower case."""
    from sapwood.data.labels import MISSING_WORDS

    return tuple(sorted(MISSING_WORDS))


def first_short_year() -> int:
    """A year of two digits is one of the hundred from this one on, as pandas reads it today."""
    return datetime.date.today().year - 50
