"""What a cell means: a number however it is spelled, a missing value, a date or a label."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.labels import (
    MISSING_WORDS,
    are_labels,
    distinct_texts,
    merged_labels,
    plain,
    tidy,
    unify_labels,
    why_not_labels,
)
from sapwood.tables.raw import ReadOptions, TableError

# These may be labels in a text column, so they are missing values only among numbers.
MISSING_NUMBERS = MISSING_WORDS | {
    "-",
    "--",
    "–",
    "—",
    ".",
    "none",
    "inf",
    "+inf",
    "-inf",
    "infinity",
}
MISSING_NUMBERS |= {"-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

PLAIN = "1"  # the unit of numbers such as 2.2k, whose letters only multiply

_WHOLE = r"\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # the last is Indian
_NUMBER = rf"[+-]?(?:(?:{_WHOLE})(?:{{1}}\d*)?|{{1}}\d+)(?:[eE][+-]?\d+)?"
_SPELLINGS = {
    ".": (re.compile(_NUMBER.format(",", r"\.")), str.maketrans("", "", ", '’")),
    ",": (re.compile(_NUMBER.format(".", ",")), str.maketrans(",", ".", ". '’")),
}
_ACCOUNTING_MINUS = re.compile(r"\( ?([\d.,]+) ?\)|([\d.,]+)-")
# As in 1.5D+03 from Fortran, and 1.5×10^3 or 1.5×10³ from a paper. 1D3 may be a label.
_OTHER_EXPONENT = re.compile(
    r"(?<=[\d.])(?:[dDqQ](?=[+-]\d+$)| ?[x×*·] ?10(?:\^|\*\*|(?=[⁺⁻⁰¹²³⁴-⁹]+$)))|(?<=\.)[dD]"
    r"|(?<=\d)[dD](?=\d+$)(?<!^\d[dD])(?<!^\d\d[dD])"
)
_CURRENCY = (
    r"[A-Z]{0,3}[$¢-¥฿₠-₿＄￥]|Rs\.?|Rp|RM|kr\.?|Fr\.|zł|Kč|AED|ARS|AUD|BDT|BRL|CAD|CHF|CLP|CNY|COP|CZK"
    r"|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB"
    r"|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
# No unit starts like an exponent or a product, as the ends of 1D3 and 2x4 do.
_WITH_UNIT = re.compile(
    rf"([+-]?)({_CURRENCY}|) ?([+-]?[\d.,'’ ]*\d(?:[eE][+-]?\d+)?)(?![dDeEqQ][+-]?\d| ?[xX] ?\d)"
    r" ?((?:[^\W\d]|[%‰°℃$¢-¥฿₠-₿])[^\s,;|]*)?"
)
_IN_BRACKETS = re.compile(rf"({_CURRENCY}|) ?\( ?([^()+-]+?) ?\)(.*)")
_PREFIXES = {"p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "c": -2, "d": -1, "h": 2}
_PREFIXES |= {"k": 3, "M": 6, "G": 9, "T": 12}
# A lone m may be milli, million or metre. Only with money is that clear.
_MULTIPLIERS = {letter: _PREFIXES[letter] for letter in "pnuµμkMGT"} | {"K": 3}
_OF_MONEY = {"k": 3, "K": 3, "m": 6, "M": 6, "mn": 6, "B": 9, "bn": 9}
_SI_UNIT = r"[mgslLNJWVAKFHMSΩΩ]|Pa|Hz|[oO]hms?|mol|bar|eV|Wh|Ah|Bq|Gy|Sv"
# What Pint does not know: the words around units, and their names in other languages.
_UNIT_WORD = re.compile(
    rf"(?:[kMGcdmµμun]?(?:{_SI_UNIT})|[CTdht]|{_CURRENCY})|(?i:per|pro|par|por|of|sq|square|cubic|cu"
    r"|deg[cfk]?|wt|vol|pp[mbt]|pct|pcs|bpm|arb|cfu|o[cf]|units?|unitless|none|ratio|fraction|dollars?|euros?|yrs?"
    r"|thousands?|[mb]illions?|(?:[kc]h?ilo|mi[lck]+r?[io]|[cz]ent[ií])?(?:m[eè]te?r|gram|lite?r|se[ckg][ou]nd|minut|stund"
    r"|heur|hora|gra[du]|degré|p[eor]+[cz]ent|amp[eè]r|volt)[aeimnos]{0,3}"
    r"|[кмс]?[мгслнвач]|мин|[кМ]?(?:Па|Вт|Дж|Гц)|[千毫厘]?[米克秒升度])"
)


@lru_cache(maxsize=4096)
def readings(text: str) -> dict[str, float]:
    """Return the number that text spells under each decimal mark for which it spells one."""
    text, n_exponents = _OTHER_EXPONENT.subn("e", text)
    if not text.isascii():
        if not n_exponents and re.search("[⁰¹²³⁴-⁹]", text):  # Normalising would read 10³ as 103.
            return {}
        text = plain(text)
    if negative := _ACCOUNTING_MINUS.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    found = {}
    for mark, (pattern, to_python) in _SPELLINGS.items():
        is_indian = mark == "," and text.count(",") > 1
        if pattern.fullmatch(text) and not text.endswith(",") and not is_indian:
            found[mark] = float(text.translate(to_python))
    return found


def is_ambiguous(text: str) -> bool:
    """Whether the decimal mark changes the number, as in 1,234."""
    return len(set(readings(text).values())) > 1


def split_unit(text: str) -> tuple[str, str]:
    """Split '12 kg' or '$12' into number and unit. Other text comes back with no unit."""
    if readings(text):
        return text, ""
    negative = _IN_BRACKETS.fullmatch(text)
    signed = "-" + "".join(negative.groups()) if negative else text.replace("−", "-")
    if (match := _WITH_UNIT.fullmatch(signed)) and readings(match[1] + match[3]):
        return match[1] + match[3], match[2] + (match[4] or "")
    return text, ""


def is_unit(text: str) -> bool:
    """Whether text, such as 'kg', '[s]' or 'mol per litre', names a unit."""
    if is_number(text):
        return False
    if re.fullmatch(rf"[\[(].*[\])]|.*[/%‰°℃^²³].*|\w+ per .+|-|a\.u\.|{_CURRENCY}", text):
        return True
    words = re.findall(r"[^\W\d_]+", text)
    is_each = all(_UNIT_WORD.fullmatch(word) or _is_known_to_pint(word) for word in words)
    return bool(words) and (is_each or _is_known_to_pint("".join(words)))  # as in mm Hg


def _is_known_to_pint(word: str) -> bool:
    from pint import get_application_registry  # slow, and needed for few files

    parse = get_application_registry().parse_unit_name
    # Nearly every letter is some unit, but it is far more often the name of a column.
    return 1 < len(word) < 30 and bool(parse(word) or (len(word) > 2 and parse(word.lower())))


@lru_cache(maxsize=256)
def _multiples(unit: str) -> dict[str, int]:
    """The units of which this is a multiple, with the power of ten: V and -3 for mV."""
    money = re.fullmatch(rf"({_CURRENCY}|)({'|'.join(_OF_MONEY)})({_CURRENCY}|)", unit)
    if money and bool(money[1]) != bool(money[3]) and not re.fullmatch(_CURRENCY, unit):
        return {money[1] or money[3]: _OF_MONEY[money[2]]}
    found = {} if unit == "k" else {unit: 0}
    if unit in _MULTIPLIERS:
        found[PLAIN] = _MULTIPLIERS[unit]
    if unit[:1] in _PREFIXES and re.fullmatch(rf"(?:{_SI_UNIT})(?:/.+)?", unit[1:]):
        found[unit[1:]] = _PREFIXES[unit[0]]
    return found


def _power_of_ten(unit: str, wanted: str) -> int | None:
    """What turns a number in one unit into the wanted one, or None if that is not certain."""
    if unit == wanted:
        return 0
    if not unit:  # 470 beside 2 kHz may be in Hz, and beside 2K in kelvin.
        return 0 if re.fullmatch(f"{PLAIN}|{_CURRENCY}", wanted) else None
    if not wanted:
        return 3 if unit == "k" else None
    own, theirs = _multiples(unit), _multiples(wanted)
    return next((own[base] - theirs[base] for base in own if base in theirs), None)


def _column_unit(n_rows: Counter[str], fitted: str, column: pd.Series) -> str:
    """The unit to read a column in, given how many of its rows have each unit, or none."""
    units = [unit for unit in n_rows if unit]
    if not units:
        return ""
    if fitted and any(_power_of_ten(unit, fitted) is not None for unit in units):
        return fitted
    bases = [base for base in _multiples(units[0]) if all(base in _multiples(u) for u in units)]
    commonest = max(units, key=lambda unit: n_rows[unit])
    if bases and (len(units) > 1 or units[0] not in bases):
        return bases[0]
    if len(units) == 1:
        is_usual = n_rows[commonest] > n_rows.total() / 2 or re.fullmatch(_CURRENCY, commonest)
        return commonest if is_usual else ""
    # 1st and 2nd are labels, but among measurements a cell in another unit is a mistake.
    are_measured = len(units) < 20 and why_not_labels(column) and all(map(is_unit, units))
    return commonest if are_measured else ""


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
    """How one table writes its numbers and its missing values."""

    missing: tuple[str, ...]
    stated_mark: str | None
    usual_mark: str | None  # for a column that does not show its own
    sentinels: tuple[float, ...]

    @classmethod
    def of(cls, head: pd.DataFrame, options: ReadOptions, mark: str | None) -> Spelling:
        if not mark:
            typed = head.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
            mark = decimal_mark(cell for cell in typed if isinstance(cell, str))
        found = filter(None, (readings(tidy(word)) for word in options.missing))
        sentinels = tuple(number.get(mark or ".", max(number.values())) for number in found)
        return cls(options.missing, options.decimal, mark, sentinels)

    def with_mark(self, mark: str | None) -> Spelling:
        return replace(self, usual_mark=mark or self.usual_mark)

    def finite(self, column: pd.Series) -> np.ndarray:
        """Return numbers as float64, with NaN in the place of infinities and sentinels."""
        values = column.to_numpy(float, na_value=np.nan)
        absent = np.isinf(values)
        for sentinel in self.sentinels:
            absent |= values == sentinel
        return np.where(absent, np.nan, values) if absent.any() else values

    def parse(
        self,
        column: pd.Series,
        *,
        as_numbers: bool = False,
        unit: str | None = None,
        fitted: str = "",
        notes: list[str] | None = None,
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

        filled = {
            code: text for code, text in texts.items() if text.casefold() not in MISSING_NUMBERS
        }
        if {text.lower() for text in filled.values()} <= {"true", "false"}:
            truths = {code: text.lower() == "true" for code, text in filled.items()}
            return spread(truths, "boolean"), no_strays, ""
        split = {code: split_unit(text) for code, text in filled.items()}
        if unit is None:
            n_rows = Counter[str]()
            for code, (_, own) in split.items():
                n_rows[own] += counts[code]
            unit = _column_unit(n_rows, fitted, column)
        powers = {own: _power_of_ten(own, unit) for own in {own for _, own in split.values()}}
        numbers = {
            code: text
            for code, (text, own) in split.items()
            if powers[own] is not None or (not own and readings(text).get(".") == 0)  # in any unit
        }
        # A workbook's numbers are stored as such, and no decimal mark applies to them.
        values = {
            code: cell
            for code, cell in enumerate(distinct)
            if type(cell) in (int, float) and code in numbers
        }
        typed = {
            code: text for code, text in numbers.items() if code not in values and readings(text)
        }
        words = filled.keys() - values.keys() - typed.keys()
        unread = [code for code in words if not (unit and split[code][1])]
        if not as_numbers and are_labels(unread, filled, counts):
            if notes is not None:
                notes += merged_labels(column.name, texts, counts)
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
            power = -2 if unit == "%" else powers[split[code][1]]
            values[code] = float(Decimal(repr(value)).scaleb(power)) if power else value
        return spread(values, "float64"), column[np.isin(codes, list(words))].map(tidy), unit
