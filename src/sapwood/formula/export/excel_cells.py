"""Spreadsheet formulas that make a variable of a cell."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from sapwood.formula.export.sources import Source, first_short_year, missing_words

LONGEST_STRING = 255  # Excel's own limit
_TABLE_CHARACTERS = 7000  # of a formula, to leave room for the rest of it
# Dates before 1900 are no dates to a spreadsheet, but the calendar repeats after 2,000 years.
_CYCLE = 730485
_PLACES = {
    "month": f"MONTH(INT(ROUND({{0}},9))+{_CYCLE})",
    "weekday": f"WEEKDAY(INT(ROUND({{0}},9))+{_CYCLE},2)",
    "hour": "MOD(INT(ROUND(24*{0},7)),24)+1",
}

Literal = Callable[[float], str]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def label(label: Any) -> str:
    if not isinstance(label, str) or label.lower() in ("true", "false"):  # as a sheet opens them
        return str(label).upper()
    pieces: list[str] = []
    for is_printable, characters in itertools.groupby(label, str.isprintable):
        if is_printable:
            pieces += map(_quoted, re.findall(f".{{1,{LONGEST_STRING // 2}}}", "".join(characters)))
        else:
            pieces += [f"{'' if c.isascii() else 'UNI'}CHAR({ord(c)})" for c in characters]
    return "&".join(pieces) or '""'


def number(source: Source, cell: str, literal: Literal) -> str:
    """A blank cell would count as 0, so it is made a division by 0."""
    if source.kind == "plain":
        return cell
    value = f'{cell}/({cell}<>"")'
    if source.kind == "missing":
        return f"IF(ISERROR({value}),1,0)"
    return f"IFERROR({value},{literal(source.missing)})"


def tidy_label(source: Source, cell: str) -> str:
    text = cell
    for blank in ("CHAR(9)", "CHAR(10)", "CHAR(13)", "UNICHAR(160)"):
        text = f'SUBSTITUTE({text},{blank}," ")'
    text = f"TRIM({text})"
    tidy = f'LEFT({text},LEN({text})-AND(RIGHT({text})=".",LEN({text})>1))'
    if source.has_numerals:
        is_whole = f'IFERROR(TEXT(VALUE({text}),REPT("0",LEN({text})))={text},FALSE)'
        tidy = f'IF({is_whole},TEXT(VALUE({text}),"0"),{tidy})'
    return f'IFERROR({tidy},"")'


def lookups(source: Source, cell: str, literal: Literal) -> Iterator[str]:
    """For each part of the table, a formula that gives an error for a label that is not in it."""
    parts: list[list[tuple[str, str]]] = []
    length = _TABLE_CHARACTERS
    for text, value in source.spellings().items():
        row = _quoted(text), literal(value)
        length += (size := len(",".join(row)) + 1)
        if length > _TABLE_CHARACTERS:
            parts, length = [*parts, []], size
        parts[-1].append(row)
    for part in parts:
        labels, values = map(",".join, zip(*part, strict=True))
        yield f"LOOKUP(2,1/EXACT({cell},{{{labels}}}),{{{values}}})"


def _replaced(text: str, **changes: str) -> str:
    for old, new in changes.items():
        text = f'SUBSTITUTE({text},"{old}","{new}")'
    return text


def date_text(cell: str) -> str:
    """As "DAY TIME", or nothing for a missing date or one that is a number already."""
    text = _replaced(f"UPPER(TRIM({cell}))", UTC="Z", GMT="Z", T=" ", Z="+00")
    text = _replaced(text, **{"+00+": "+", "+00-": "-"})
    words = ",".join(map(_quoted, missing_words()))
    compact = f'LEFT({cell},4)&"-"&MID({cell},5,2)&"-"&MID({cell},7,2)'  # as 20240131
    has_none = f"OR(ISNUMBER({cell}),OR(TRIM({cell})={{{words}}}))"
    day = f'IF(IFERROR(FIND(":",{text}),9)<4,"1970-01-01 ","")'
    spelled = f'IF({has_none},"",IFERROR({_quarter(f"UPPER({cell})")},{day}&{text}))'
    return f'IFERROR(IF(IFERROR({cell}+0,0)>1E7,{compact},{spelled}),"")'


def _quarter(text: str) -> str:
    """The year and first month of such as 2024Q3, and otherwise an error."""
    number = f'MID({text},FIND("Q",{text})+1,1)'
    year = _replaced(f'SUBSTITUTE({text},"Q"&{number},"")', **{"-": "", "/": ""})
    return f'TRIM({year})&"-"&(3*{number}-2)'


def _time(text: str) -> tuple[str, str]:
    """The text after the day, and the place in it of an offset's sign."""
    time = f'MID({text},FIND(" ",{text}&" ")+1,40)'
    return time, f'FIND("+",SUBSTITUTE({time},"-","+")&"+")'


def utc_offset(text: str) -> str:
    """In days, or nothing if the date has none."""
    time, sign = _time(text)
    zone = f'VALUE(LEFT(SUBSTITUTE(MID({time},{sign}+1,9),":","")&"0000",4))'
    offset = f'IF(MID({time},{sign},1)="-",-1,1)*({zone}-40*INT({zone}/100))/1440'
    return f'IF({sign}>LEN({time}),"",{offset})'


def in_zone(source: Source, serial: str, offset: str, literal: Literal) -> str:
    """The date in UTC for an elapsed time, and in the source's zone for a part of a date."""
    moved, changes = f"{serial}-{offset}", source.offsets()
    if len(changes) == 1:
        moved += f"+{literal(changes[0][1])}/86400"
    elif changes:  # Before the first of these, LOOKUP gives an error.
        starts, offsets = (
            ",".join(map(literal, each)) for each in zip(*changes[1:-1], strict=True)
        )
        seconds = f"ROUND(({moved}-DATE(1970,1,1))*86400,3)"
        ahead = f"LOOKUP({seconds},{{{starts}}},{{{offsets}}})/86400"
        moved += f"+IF({seconds}<{literal(changes[-1][0])},{ahead},NA())"
    return f'IF({offset}="",{serial},{moved})'


def serial_number(cell: str, text: str, day_first: bool | None) -> str:
    """What the date's own clock shows, as a sheet counts days; or nothing for a missing one."""
    cut = f'FIND(" ",{text}&" ")'
    day = _replaced(f"LEFT({text},{cut}-1)", **{"/": "-", ".": "-"})
    spread = f'SUBSTITUTE({day}&"-1","-",REPT(" ",20))'
    a, b, c = (f"VALUE(TRIM(MID({spread},{start},20)))" for start in (1, 21, 41))

    def date(year: str, month: str, day: str) -> str:
        return f"IF(OR({month}>12,{day}>31),NA(),DATE({year}+2000,{month},{day})-{_CYCLE})"

    other, first = "NA()", first_short_year()
    if day_first is not None:
        year = f"IF({c}<100,{first}+MOD({c}-{first},100),{c})"
        other = date(year, b, a) if day_first else date(year, a, b)
    time, sign = _time(text)
    clock = f'IF({time}="",0,TIMEVALUE(TRIM(LEFT({time},{sign}-1))))'
    number = f"{cell}+IF({cell}<1,DATE(1970,1,1),0)"  # less than 1 is a time of day alone
    from_text = f"IF({a}>31,{date(a, b, c)},{other})+{clock}"
    return f'IF({text}<>"",{from_text},IF(ISNUMBER({cell}),{number},""))'


def of_date(source: Source, serial: str, literal: Literal) -> str:
    if source.kind == "elapsed":
        seconds = f"({serial}-DATE(1970,1,1))*86400"
        value = f"({seconds}-{literal(source.origin)})/{literal(source.unit)}"
    else:
        values = ",".join(map(literal, source.labels.values()))
        value = f"CHOOSE({_PLACES[source.kind].format(serial)},{values})"
    return f'IF({serial}="",{literal(source.missing)},{value})'
