"""SQL that makes a variable of a cell. Engines share no date functions, so dates go as text."""

import itertools
import math
from collections.abc import Callable

from sapwood.formula.export.sources import MONTHS, Source, first_short_year, missing_words

_BETWEEN = "'ABCDEFGHIJKLMNOPQRSTUVWXYZ ,./-'''"  # the numbers of a date
_BLANKS = "\t\n\r\xa0"  # The engines share no function that makes a character.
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
    for blanks in (*_BLANKS, *(" " * count for count in (5, 3, 2, 2))):
        text = f"REPLACE({text}, '{blanks}', ' ')"
    text = step(f"COALESCE(TRIM({text}), '')")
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


def _leading_digits(text: str) -> str:
    return f"LENGTH({text}) - LENGTH(LTRIM({text}, {_DIGITS}))"


def _number(digits: str) -> str:
    return _double(f"'0' || {digits}")


def _date_fields(text: str, day_first: bool | None, step: Step) -> list[str]:
    """The year, month and day as text, and what follows them. The year of no date is NULL."""
    other = text
    for quarter, month in enumerate(MONTHS.split()[::3], 1):
        other = f"REPLACE({other}, 'Q{quarter}', '{month}')"
    text = step(
        f"CASE WHEN LTRIM({text}, {_DIGITS}) LIKE ':%' THEN '1970-01-01 ' || {text}"
        f"\n  WHEN {_leading_digits(text)} = 8"
        f"\n  THEN SUBSTR({text}, 1, 4) || '-' || SUBSTR({text}, 5, 2) || '-' || SUBSTR({text}, 7)"
        f"\n  ELSE {other} END"
    )
    months = (f"\n  WHEN {text} LIKE '%{m}%' THEN '{k}'" for k, m in enumerate(MONTHS.split(), 1))
    named, rests, rest = step(f"CASE{''.join(months)} END"), [text], text
    for _ in range(3):
        rests.append(step(rest := f"LTRIM(LTRIM({rest}, {_BETWEEN}), {_DIGITS})"))
    a, b, c = (
        step(f"LTRIM(SUBSTR({whole}, 1, LENGTH({whole}) - LENGTH({rest})), {_BETWEEN})")
        for whole, rest in itertools.pairwise(rests)
    )
    short = ("NULL", a, b) if day_first is None else (c, b, a) if day_first else (c, a, b)
    layouts = {
        f"{named} IS NOT NULL AND ({b} = '' OR LENGTH({a}) = 4)": (a, named, b, rests[2]),
        f"{named} IS NOT NULL": (b, named, a, rests[2]),
        f"LENGTH(LTRIM({text}, '0123456789-/.')) > LENGTH({rests[3]})": ("NULL", a, b, c),
        f"LENGTH({a}) = 4": (a, b, c, rests[3]),
        f"LENGTH({b}) = 4": (b, a, "''", rests[2]),
        f"{text} IS NOT NULL": (*short, rests[3]),
    }
    cases = [[f"\n  WHEN {when} THEN {one}" for one in then] for when, then in layouts.items()]
    return [step(f"CASE{''.join(field)} END") for field in zip(*cases, strict=True)]


def _days(year: str, month: str, day: str, step: Step) -> str:
    """From 1970."""
    first, day = first_short_year(), _number(f"COALESCE(NULLIF({day}, ''), '1')")
    # A year that starts in March ends with its leap day.
    months = step(
        f"CASE WHEN {_number(month)} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31"
        f"\n  THEN 12*CASE LENGTH({year}) WHEN 4 THEN {_number(year)}"
        f"\n    WHEN 2 THEN {first} + MOD({_number(year)} + {-first % 100}, 100) END"
        f"\n  + {_number(month)} - 3 END"
    )
    return (
        f"365*FLOOR({months}/12) + FLOOR({months}/48) - FLOOR({months}/1200) + FLOOR({months}/4800)"
        f"\n    + FLOOR((153*MOD({months}, 12) + 2)/5) + {day} - 719469"
    )


def _time(text: str, step: Step) -> tuple[str, str]:
    """For text such as ' 3:04 PM +01:00': the seconds from midnight, and those of any offset."""
    bare = f"LTRIM(COALESCE(NULLIF({text}, '.0'), ''), ' ,T')"
    for old, new in {"UTC": "Z", "GMT": "Z", "AM": "", "PM": "", " ": ""}.items():
        bare = f"REPLACE({bare}, '{old}', '{new}')"
    bare = step(f"REPLACE(REPLACE(REPLACE({bare}, 'Z+', '+'), 'Z-', '-'), 'Z', '+')")
    time = step(  # as 030405.6+0100
        f"CASE WHEN {bare} = '' THEN ''"
        f"\n  WHEN LTRIM({bare}, '0123456789:.+-') = '' AND {_leading_digits(bare)} > 0"
        f"\n  THEN CASE WHEN {_leading_digits(bare)} = 1 THEN '0' ELSE '' END"
        f" || REPLACE({bare}, ':', '') END"
    )
    sign = f"INSTR(REPLACE({time}, '-', '+') || '+', '+')"
    clock, zone = step(f"SUBSTR({time}, 1, {sign} - 1)"), step(f"SUBSTR({time}, {sign})")
    hour = _number(f"SUBSTR({clock}, 1, 2)")
    return (
        f"3600*CASE WHEN {text} LIKE '%AM%' THEN MOD({hour}, 12)"
        f"\n    WHEN {text} LIKE '%PM%' THEN MOD({hour}, 12) + 12 ELSE {hour} END"
        f"\n  + 60*{_number(f'SUBSTR({clock}, 3, 2)')} + {_number(f'SUBSTR({clock}, 5)')}",
        f"CASE SUBSTR({zone}, 1, 1) WHEN '-' THEN -60 WHEN '+' THEN 60 END"
        f"\n  *(60*{_number(f'SUBSTR({zone}, 2, 2)')} + {_number(f'SUBSTR({zone}, 4, 2)')})",
    )


def _seconds(source: Source, text: str, step: Step) -> str:
    """From 1970, in UTC for an elapsed time and in the source's zone for a part of a date."""
    year, month, day, rest = _date_fields(text, source.day_first, step)
    time, offset = _time(rest, step)
    is_count = f"{_leading_digits(text)} = 5 AND LTRIM({text}, '0123456789.') = ''"
    clock = step(  # A spreadsheet counts days.
        f"CASE WHEN {is_count} AND SUBSTR({text}, 1, 1) BETWEEN '2' AND '5'"
        f"\n  THEN 86400*({_double(text)} - 25569)"
        f"\n  ELSE 86400*({_days(year, month, day, step)})\n  + {time} END"
    )
    if source.kind == "elapsed":
        return f"{clock} - COALESCE({step(offset)}, 0)"
    if not (changes := source.offsets()):
        return clock
    utc = step(f"{clock} - {step(offset)}")
    cases = [
        f"\n    WHEN {utc} >= {start:.0f} THEN {literal(ahead)}" for start, ahead in changes[:0:-1]
    ]
    ahead = literal(changes[0][1])
    ahead = f"CASE{''.join(cases)} ELSE {ahead} END" if cases else ahead
    return step(f"CASE WHEN {utc} IS NULL THEN {clock} ELSE {utc} + {ahead} END")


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
    seconds = _seconds(source, text, step)
    if source.kind == "elapsed":
        value = f"({seconds} - {literal(source.origin)})/{literal(source.unit)}"
    else:
        cases = (f"\n  WHEN {k} THEN {literal(v)}" for k, v in enumerate(source.labels.values()))
        value = f"CASE {_PLACES[source.kind].format(seconds)}{''.join(cases)} END"
    return f"CASE WHEN {text} IS NULL THEN {if_missing} ELSE {value} END"
