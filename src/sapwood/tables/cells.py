"""What a cell means: a number however it is spelled, a gap, a date or a label."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from sapwood.models.labels import GAPS, are_labels, distinct_texts, plain, tidy, unify_labels
from sapwood.tables.options import ReadOptions, TableError

# These may be labels in a text column, so they are gaps only among numbers.
NUMERIC_GAPS = GAPS | {"-", "--", "–", "—", ".", "none", "inf", "+inf", "-inf", "infinity"}
NUMERIC_GAPS |= {"-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+)(?:{1}\d*)?|{1}\d+)(?:[eE][+-]?\d+)?"
_SPELLINGS = {
    ".": (re.compile(_NUMBER.format(",", r"\.")), str.maketrans("", "", ", '’")),
    ",": (re.compile(_NUMBER.format(".", ",")), str.maketrans(",", ".", ". '’")),
}
_ACCOUNTING_MINUS = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_WITH_UNIT = re.compile(
    r"([+-]?)([$€£¥]?) ?([+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?) ?((?:[^\W\d]|[%‰°℃$€£¥])[^\s,;|]*)?"
)


@lru_cache(maxsize=4096)
def readings(text: str) -> dict[str, float]:
    """Return the number that text spells under each decimal mark for which it spells one."""
    if not text.isascii():
        if re.search("[⁰¹²³⁴-⁹]", text):  # Normalising would read 10³ as 103.
            return {}
        text = plain(text)
    if negative := _ACCOUNTING_MINUS.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    return {
        mark: float(text.translate(to_python))
        for mark, (pattern, to_python) in _SPELLINGS.items()
        if pattern.fullmatch(text) and not text.endswith(",")
    }


def is_ambiguous(text: str) -> bool:
    """Whether the decimal mark changes the number, as in 1,234."""
    return len(set(readings(text).values())) > 1


def split_unit(text: str) -> tuple[str, str]:
    """Split '12 kg' or '$12' into number and unit. Other text comes back with no unit."""
    match = None if readings(text) else _WITH_UNIT.fullmatch(text.replace("−", "-"))
    if match and readings(match[3]):
        return match[1] + match[3], match[2] + (match[4] or "")
    return text, ""


def is_number(text: str) -> bool:
    return bool(readings(split_unit(text)[0]))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the mark that the unambiguous numbers agree on, if there is one."""
    marks = {mark for found in map(readings, texts) if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None


def _is_long_free_text(column: pd.Series) -> bool:
    """Such as time stamps: too many to tidy, and of no use."""
    sample = column.iloc[:: len(column) // 500 + 1].map(tidy)
    return len(column) > 10_000 and sample.nunique() > 400 and not any(map(is_number, sample))


@dataclass(frozen=True)
class Spelling:
    """How one table writes its numbers and its gaps."""

    missing: tuple[str, ...]
    stated_mark: str | None
    usual_mark: str | None  # for a column that does not show its own
    sentinels: tuple[float, ...]

    @classmethod
    def of(cls, head: pd.DataFrame, options: ReadOptions, mark: str | None) -> "Spelling":
        if not mark:
            typed = head.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
            mark = decimal_mark(cell for cell in typed if isinstance(cell, str))
        found = filter(None, (readings(tidy(word)) for word in options.missing))
        sentinels = tuple(number.get(mark or ".", max(number.values())) for number in found)
        return cls(options.missing, options.decimal, mark, sentinels)

    def with_mark(self, mark: str | None) -> "Spelling":
        return replace(self, usual_mark=mark or self.usual_mark)

    def finite(self, column: pd.Series) -> np.ndarray:
        """Return numbers as float64, with gaps in the place of infinities and sentinels."""
        values = column.to_numpy(float, na_value=np.nan)
        absent = np.isinf(values)
        for sentinel in self.sentinels:
            absent |= values == sentinel
        return np.where(absent, np.nan, values) if absent.any() else values

    def parse(
        self, column: pd.Series, *, as_numbers: bool = False, unit: str | None = None
    ) -> tuple[pd.Series, pd.Series, str]:
        """A column as numbers, truth values or labels; its stray words by row; and its unit."""
        no_strays = column.iloc[:0]
        if not as_numbers and _is_long_free_text(column):
            return column, no_strays, ""

        codes, distinct, texts = distinct_texts(column, self.missing)
        counts = np.bincount(codes + 1)[1:]

        def spread(values: dict[int, Any], dtype: str) -> pd.Series:
            by_code = pd.Series(values, dtype=dtype).reindex(range(len(distinct) + 1))
            return pd.Series(by_code.array.take(codes), column.index, name=column.name)

        def rows_in(group: Iterable[int]) -> int:
            return int(counts[list(group)].sum())

        filled = {code: text for code, text in texts.items() if text.casefold() not in NUMERIC_GAPS}
        if {text.lower() for text in filled.values()} <= {"true", "false"}:
            truths = {code: text.lower() == "true" for code, text in filled.items()}
            return spread(truths, "boolean"), no_strays, ""
        units = {code: own for code, text in filled.items() if (own := split_unit(text)[1])}
        if unit is None:
            is_shared = len(set(units.values())) == 1 and rows_in(units) > rows_in(filled) / 2
            unit = next(iter(units.values())) if is_shared else ""
        filled |= {code: split_unit(filled[code])[0] for code in units if units[code] == unit}
        # A workbook's numbers are stored as such, and no decimal mark applies to them.
        values = {code: cell for code, cell in enumerate(distinct) if type(cell) in (int, float)}
        typed = {
            code: text for code, text in filled.items() if code not in values and readings(text)
        }
        words = filled.keys() - values.keys() - typed.keys()
        if not as_numbers and are_labels(words, filled, counts):
            return spread(unify_labels(texts, counts), "category"), no_strays, ""

        mark = self.stated_mark or decimal_mark(typed.values()) or self.usual_mark
        for code, text in typed.items():
            found = readings(text)
            if mark not in found and is_ambiguous(text):
                raise TableError(
                    f"{text!r} in row {column.index[np.argmax(codes == code)]} of {column.name!r} "
                    f"could be {found['.']:g} or {found[',']:g}. "
                    "Name the decimal mark with --decimal."
                )
            if mark not in found and self.stated_mark:
                words.add(code)
                continue
            value = found.get(mark or "", max(found.values()))
            # Spreadsheets store 50% as 0.5, and their CSV must give the same numbers.
            values[code] = float(f"{value / 100:.15g}") if unit == "%" else value
        return spread(values, "float64"), column[np.isin(codes, list(words))].map(tidy), unit
