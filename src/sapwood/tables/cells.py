"""What a cell means: a number however it is spelled, a gap, a date or a label."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from sapwood.tables.options import TableError

GAPS = {"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>"}
# These may be labels in a text column, so they are gaps only among numbers.
NUMERIC_GAPS = GAPS | {"-", "--", "–", "—", ".", "none", "inf", "+inf", "-inf", "infinity"}
NUMERIC_GAPS |= {"-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+)(?:{1}\d*)?|{1}\d+)(?:[eE][+-]?\d+)?"
_SPELLINGS = {
    ".": (re.compile(_NUMBER.format(",", r"\.")), str.maketrans("", "", ", '’")),
    ",": (re.compile(_NUMBER.format(".", ",")), str.maketrans(",", ".", ". '’")),
}
_ACCOUNTING_MINUS = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_WITH_UNIT = re.compile(r"([+-]?)([$€£¥]?) ?([+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?) ?([^\d\s.,:-]\S*)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?:\d\d|\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH} \d\d?,? \d\d",
    re.IGNORECASE,
)


def tidy(cell: object) -> str:
    """Return a cell's text with one spelling of spaces and accents, or '' for an empty cell."""
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")


@lru_cache(maxsize=4096)
def readings(text: str) -> dict[str, float]:
    """Return the number that text spells under each decimal mark for which it spells one."""
    if not text.isascii():
        if re.search("[⁰¹²³⁴-⁹]", text):  # Normalising would read 10³ as 103.
            return {}
        text = _plain(text)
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


def is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the mark that the unambiguous numbers agree on, if there is one."""
    marks = {mark for found in map(readings, texts) if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None


def parse_column(
    column: pd.Series, missing: set[str], stated_mark: str | None, table_mark: str | None
) -> tuple[pd.Series, pd.Series, str]:
    """Return a column as numbers or else as labels, its stray words by row, and its unit."""
    stored = column.map(lambda cell: type(cell) in (int, float)).astype(bool) & column.notna()
    texts = column[~stored].astype(object).map(tidy).astype(object)
    folded = texts.str.casefold()
    texts = texts[~folded.isin(GAPS | missing)]
    filled = texts[~folded[texts.index].isin(NUMERIC_GAPS)]
    if set(folded[filled.index]) <= {"true", "false"} and len(filled) and not stored.any():
        return folded.map({"true": 1.0, "false": 0.0}).astype(float), filled[:0], ""

    spelled = {text: split_unit(text) for text in filled.unique()}
    units = {unit for _, unit in spelled.values() if unit}
    with_unit = filled.isin([text for text, (_, unit) in spelled.items() if unit])
    unit = units.pop() if len(units) == 1 and with_unit.sum() > len(filled) / 2 else ""
    digits = {text: parts[0] if unit else text for text, parts in spelled.items()}
    words = filled[~filled.isin([text for text in digits if readings(digits[text])])]
    number_count = stored.sum() + len(filled) - len(words)
    distinct_numbers = column[stored].nunique() + len(digits) - words.nunique()
    if number_count < len(words) and distinct_numbers <= words.nunique():
        labels = pd.concat([texts, column[stored].map(tidy)])
        return _unify_case(labels).reindex(column.index), words[:0], ""

    mark = stated_mark or decimal_mark(digits.values()) or table_mark
    values = {}
    for text, number in digits.items():
        found = readings(number)
        if mark in found:
            values[text] = found[mark]
        elif is_ambiguous(number):
            raise TableError(
                f"{text!r} in row {(filled == text).idxmax()} of column {column.name!r} could be "
                f"{found['.']:g} or {found[',']:g}. Name the decimal mark with --decimal."
            )
        elif found and not stated_mark:
            values[text] = next(iter(found.values()))
    if unit == "%":  # As a spreadsheet stores them, so that its CSV gives the same numbers.
        values = {text: float(f"{value / 100:.15g}") for text, value in values.items()}
    numbers = pd.Series(np.nan, index=column.index)
    numbers[stored] = column[stored].astype(float)
    numbers[filled.index] = filled.map(values).astype(float)
    return numbers, filled[~filled.isin(values)], unit


def _unify_case(labels: pd.Series) -> pd.Series:
    """Spell 'Steel', 'steel' and 'STEEL' the commonest way, but keep codes such as Aa and AA."""
    spellings: dict[str, list[str]] = {}
    for label in labels.value_counts().sort_index().sort_values(kind="stable").index:
        spellings.setdefault(label.lower(), []).append(label)
    commonest = {
        label: group[-1]
        for word, group in spellings.items()
        if len(group) > 1 and (len(word) > 2 or word in ("no", "ok"))
        if set(group) <= {word, word.upper(), word.title(), word.capitalize()}
        for label in group
    }
    return labels.map(lambda label: commonest.get(label, label)).astype(object)
