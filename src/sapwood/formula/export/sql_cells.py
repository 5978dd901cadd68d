"""SQL that makes a variable of a cell. Engines share no date functions, so dates go as text."""

import math
from collections.abc import Callable

from sapwood.formula.export.sources import Source, first_short_year, missing_words

_MARKS = "('-', '/', '.')"
_DIGITS = "'0123456789'"
# DuckDB reads a file's column of these words as truth values.
_TRUTHS = {"yes": "true", "no": "false", "t": "true", "f": "false"}
_TRUTHS |= {"true": "1", "false": "0"}  # and SQLite keeps truth values as numbers
# From seconds since 1970. Counted from 1 March of the year 0, no date is negative.
_DAYS = "(FLOOR({0}/86400) + 719468)"
_DAY_OF_YEAR = f"FLOOR(MOD(4*FLOOR(MOD(4*{_DAYS} + 3, 146097)/4) + 3, 1461)/4)"
_PLACES = {
    "month": f"MOD(FLOOR((5*{_DAY_OF_YEAR} + 2)/153) + 2, 12)",
    "weekday": f"MOD({_DAYS} + 2, 7)",
    "hour": "MOD(FLOOR({0}/3600) + 24*719468, 24)",
}

Step = Callable[[str], str]  # gives a name to a value


def quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


def literal(value: float) -> str:
    """With an exponent, or an engine may take it for an integer or a decimal of limited digits."""
    if math.isnan(value):
        return "CAST(NULL AS DOUBLE PRECISION)"
    text = repr(value).removesuffix(".0")
    return text if "e" in text else text + "e0"


def _double(text: str) -> str:
    return f"CAST({text} AS DOUBLE PRECISION)"


def _lookup(source: Source, text: str, step: Step) -> str:
    text = step(f"COALESCE(REPLACE(REPLACE({text}, '   ', ' '), '  ', ' '), '')")
    case = f"CASE WHEN {text} LIKE '%_.' THEN SUBSTR({text}, 1, LENGTH({text}) - 1)"
    if source.has_numerals:
        case += f"\n  WHEN {text} LIKE '0%' AND LTRIM({text}, {_DIGITS}) = ''"
        case += f" THEN COALESCE(NULLIF(LTRIM({text}, '0'), ''), '0')"
    text = step(f"{case} ELSE {text} END")
    spellings, rows = source.spellings(), dict[float, list[str]]()
    if len(source.labels) <= 2:
        truths = {_TRUTHS.get(k.lower()): v for k, v in source.labels.items() if source.differs(v)}
        spellings = {word: value for word, value in truths.items() if word} | spellings
    for label, value in spellings.items():
        rows.setdefault(value, []).append(quoted(label))
    cases = [f"\n  WHEN {text} IN ({', '.join(k)}) THEN {literal(v)}" for v, k in rows.items()]
    default = literal(source.default)
    return f"CASE{''.join(cases)}\n  ELSE {default} END" if cases else default


def _year_first(text: str, day_first: bool, step: Step) -> str:
    """From 1/2/20 3:04 to 2020-02-01 03:04. Other text stays as it is."""
    for before, mark in ((0, 2), (3, 5)):
        is_short = f"SUBSTR({text}, {mark}, 1) IN {_MARKS}"
        is_short += f" AND SUBSTR({text}, 3, 1) IN {_MARKS}" * bool(before)
        padded = f"SUBSTR({text}, 1, {before}) || '0' || SUBSTR({text}, {before + 1})"
        text = step(f"CASE WHEN {is_short} THEN {padded} ELSE {text} END")
    month, day = (f"SUBSTR({text}, {start}, 2)" for start in ((4, 1) if day_first else (1, 4)))
    rest, (century, year) = f"'-' || {month} || '-' || {day}", divmod(first_short_year(), 100)
    short = (
        f"CASE WHEN SUBSTR({text}, 7, 2) < '{year:02}' THEN '{century + 1}' ELSE '{century}' END"
    )
    return step(
        f"CASE WHEN SUBSTR({text}, 3, 1) NOT IN {_MARKS} THEN {text}"
        f"\n  WHEN SUBSTR({text}, 9, 1) IN ('', ' ')"
        f"\n  THEN {short} || SUBSTR({text}, 7, 2) || {rest} || SUBSTR({text}, 9)"
        f"\n  ELSE SUBSTR({text}, 7, 4) || {rest} || SUBSTR({text}, 11) END"
    )


def _seconds(text: str, day_first: bool | None, step: Step) -> str:
    """From 1970 in UTC, or NULL for text that is no date."""
    text = text if day_first is None else _year_first(text, day_first, step)
    iso = step(
        f"CASE WHEN SUBSTR({text}, 3, 1) = ':' THEN '1970-01-01 ' || {text}"
        f"\n  WHEN SUBSTR({text}, 2, 1) = ':' THEN '1970-01-01 0' || {text}"
        f"\n  WHEN LENGTH({text}) - LENGTH(LTRIM({text}, {_DIGITS})) = 8"
        f"\n  THEN SUBSTR({text}, 1, 4) || '-' || SUBSTR({text}, 5, 2)"
        f" || '-' || SUBSTR({text}, 7, 2)"
        f"\n  WHEN SUBSTR({text}, 5, 1) NOT IN {_MARKS} THEN NULL"
        f"\n  WHEN SUBSTR({text}, 6, 2) NOT BETWEEN '01' AND '12' THEN NULL"
        f"\n  WHEN LENGTH({text}) = 7 THEN {text} || '-01'"
        f"\n  WHEN SUBSTR({text}, 13, 1) = ':'"
        f" THEN SUBSTR({text}, 1, 11) || '0' || SUBSTR({text}, 12)"
        f"\n  WHEN SUBSTR({text}, 8, 1) IN {_MARKS} THEN {text} END"
    )

    def part(text: str, start: object, length: object) -> str:
        return _double(f"'0' || SUBSTR({text}, {start}, {length})")

    # A year that starts in March ends with its leap day.
    months = step(f"12*{part(iso, 1, 4)} + {part(iso, 6, 2)} - 3")
    tail = step(f"REPLACE(REPLACE(RTRIM(SUBSTR({iso}, 17), ' APMUTCZ'), ':', ''), ' ', '')")
    zone, hour = f"INSTR(REPLACE({tail}, '-', '+') || '+', '+')", part(iso, 12, 2)
    is_count = f"LENGTH({text}) - LENGTH(LTRIM({text}, {_DIGITS})) = 5"  # of days, in a spreadsheet
    return step(
        f"CASE WHEN {is_count} AND SUBSTR({text}, 1, 1) BETWEEN '2' AND '5'"
        f"\n  THEN 86400*({_double(text)} - 25569)"
        f"\n  ELSE 86400*(365*FLOOR({months}/12) + FLOOR({months}/48) - FLOOR({months}/1200)"
        f" + FLOOR({months}/4800)"
        f"\n    + FLOOR((153*MOD({months}, 12) + 2)/5) + {part(iso, 9, 2)} - 719469)"
        f"\n  + 3600*CASE WHEN {iso} LIKE '%M' THEN MOD({hour}, 12) ELSE {hour} END"
        f"\n  + CASE WHEN {iso} LIKE '%PM' THEN 43200 ELSE 0 END"
        f"\n  + 60*{part(iso, 15, 2)} + {part(tail, 1, f'{zone} - 1')}"
        f"\n  - CASE WHEN {tail} LIKE '%-%' THEN -60 ELSE 60 END"
        f"\n    *(60*{part(tail, f'{zone} + 1', 2)} + {part(tail, f'{zone} + 3', 2)}) END"
    )


def encode(source: Source, cell: str, step: Step) -> str:
    """A column of numbers may be one of text, as after SQLite's import of a file."""
    if source.kind == "plain":
        return _double(cell)
    text = f"TRIM(CAST({cell} AS VARCHAR))"
    if source.kind == "label":
        return _lookup(source, text, step)
    is_there = f"LOWER({text}) NOT IN ({', '.join(map(quoted, missing_words()))})"
    if_missing = literal(source.missing)
    if source.is_number:
        value = _double(cell) if source.kind == "number" else literal(0.0)
        if source.kind == "number":  # SQLite would read TRUE as 0, and 2,235 as 2
            value = f"CASE WHEN LTRIM({text}, '0123456789+-.eE') = '' THEN {value}"
            value += (
                f"\n    WHEN LOWER({text}) = 'true' THEN 1 WHEN LOWER({text}) = 'false' THEN 0 END"
            )
        return f"CASE WHEN {is_there}\n  THEN {value} ELSE {if_missing} END"
    text = step(f"CASE WHEN {is_there}\n  THEN UPPER({text}) END")
    seconds = _seconds(text, source.day_first, step)
    if source.kind == "elapsed":
        value = f"({seconds} - {literal(source.origin)})/{literal(source.unit)}"
    else:
        cases = (f"\n  WHEN {k} THEN {literal(v)}" for k, v in enumerate(source.labels.values()))
        value = f"CASE {_PLACES[source.kind].format(seconds)}{''.join(cases)} END"
    return f"CASE WHEN {text} IS NULL THEN {if_missing} ELSE {value} END"
