"""Python source that makes a variable of a cell, or of a column of them."""

import inspect
import math

from sapwood.formula.export.sources import MONTHS, Source, first_short_year, missing_words

_IS_MISSING = """\
def is_missing(cell):
    text = str(cell).strip()
    words = {words}
    return cell is None or text == "NaT" or (text.lower() in words and text != "Na")
"""
_NUMBER = """\
def number(cell, if_missing):
    truths = {"true": 1, "false": 0}
    return if_missing if is_missing(cell) else float(truths.get(str(cell).strip().lower(), cell))
"""
_MISSING = """\
def missing(cell):
    return float(is_missing(cell))
"""
_LOOKUP = """\
def lookup(cell, table, default):
    text = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    return table.get(None if is_missing(cell) else label_key(text), default)
"""
_READ_DATE = r"""import datetime
import re
def read_date(cell, day_first):
    # With `day_first` True or False, text such as 01/02/2020 is a date too.
    text = re.sub(r"^(?=\d\d?:)", "1970-01-01 ", str(cell).strip().upper())
    if re.fullmatch(r"[2-5]\d{4}(\.\d*)?", text):  # a spreadsheet's count of days
        return datetime.datetime(1899, 12, 30) + datetime.timedelta(float(text))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0$)?", r"\1-\2-\3", text)
    months = "MONTHS".split()
    text = re.sub("Q([1-4])", lambda quarter: months[3*int(quarter[1]) - 3], text)
    names = [k for k, name in enumerate(months, 1) if name in text]
    day = r"\D*(\d+)(?:\D+(\d+)|\D*)()" if names else r"(\d+)[-/.](\d+)(?:[-/.](\d+))?"
    time = r"(?:[T, ]+(\d\d?)(?::?(\d\d)(?::?([\d.]+))?)? ?([AP]M)?)?"
    match = re.fullmatch(day + time + r" ?(Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?", text)
    a, b, c, hour, minute, second, half, utc, sign, *zone = match.groups("") if match else [""]*11
    if names:
        year, month, day = (a, names[0], b) if len(a) == 4 or not b else (b, names[0], a)
    elif len(a) == 4 or len(b) == 4:
        year, month, day = (a, b, c) if len(a) == 4 else (b, a, c)
    else:
        year, month, day = (c, b, a) if day_first else (c*(day_first is not None), a, b)
    if len(year) not in (2, 4):
        raise ValueError(f"Cannot read the date {cell!r}. Write it as YYYY-MM-DD.")
    year = int(year) if len(year) == 4 else FIRST + (int(year) - FIRST) % 100
    hour = int(hour) % 12 + 12*(half == "PM") if half else int(hour or 0)
    hours, minutes = (int(sign + (part or "0")) for part in zone)
    own = datetime.timezone(datetime.timedelta(hours=hours, minutes=minutes))
    date = datetime.datetime(year, int(month), int(day or 1), tzinfo=own if utc or sign else None)
    return date + datetime.timedelta(0, 3600*hour + 60*int(minute or 0) + float(second or 0))
"""
_ELAPSED = """\
def elapsed(cell, day_first, origin, unit, if_missing):
    # `origin` is in seconds from 1970, and `unit` in seconds.
    if is_missing(cell):
        return if_missing
    date = read_date(cell, day_first)
    return (date.replace(tzinfo=date.tzinfo or datetime.timezone.utc).timestamp() - origin)/unit
"""
_CALENDAR = """\
def by_{part}(cell, day_first, zone, table, if_missing):
    if is_missing(cell):
        return if_missing
    date = read_date(cell, day_first)
    return table[(date.astimezone(zone) if zone and date.tzinfo else date).{place}]
"""
_PLACES = {"month": "month - 1", "weekday": "weekday()", "hour": "hour"}
_EACH = """\
import functools
def each(function, cells, *settings):
    once = functools.cache(lambda text: function(text, *settings))
    cells = cells.to_pylist() if hasattr(cells, "to_pylist") else cells
    return np.fromiter((once(None if c is None else str(c)) for c in cells), np.float64)
"""
_NUMBERS = """\
def numbers(cells, if_missing):
    try:
        values = np.asarray(cells, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array([number(cell, np.nan) for cell in np.asarray(cells)])
    return np.where(np.isnan(values), if_missing, values)
"""


def _literal(value: float) -> str:
    return 'float("nan")' if math.isnan(value) else repr(value)


def _label_table(source: Source, name: str) -> list[str]:
    from sapwood.data.labels import label_key, plain  # it needs pandas

    values = {label_key(label): value for label, value in source.labels.items()}
    rows = [*values.items(), (None, source.missing)]
    table = "".join(f"    {key!a}: {value!r},\n" for key, value in rows if source.differs(value))
    matching = "\n\n".join(map(inspect.getsource, (plain, label_key)))
    matching = matching.encode("ascii", "backslashreplace").decode()
    return [f"import re\nimport unicodedata\n{matching}", _LOOKUP, f"{name} = {{\n{table}}}\n"]


def _call(source: Source, name: str) -> tuple[str, list[str], list[str]]:
    """A function of a cell, its further arguments, and the definitions that it needs."""
    table, if_missing = f"TABLE_{name}", _literal(source.missing)
    dates = _READ_DATE.replace("FIRST", str(first_short_year())).replace("MONTHS", MONTHS)
    match source.kind:
        case "number":
            return "number", [if_missing], [_NUMBER]
        case "missing":
            return "missing", [], [_MISSING]
        case "label":
            return "lookup", [table, _literal(source.default)], _label_table(source, table)
        case "elapsed":
            settings = map(repr, (source.day_first, source.origin, source.unit))
            return "elapsed", [*settings, if_missing], [dates, _ELAPSED]
    function = _CALENDAR.format(part=source.kind, place=_PLACES[source.kind])
    rows = "".join(f"    {value!r},  # {label}\n" for label, value in source.labels.items())
    definitions = [dates, function, f"{table} = [\n{rows}]\n"]
    zone, changes = "None", source.offsets()
    if len(changes) == 1:
        zone = f"datetime.timezone(datetime.timedelta(seconds={changes[0][1]}))"
    elif changes:
        zone, definitions = (
            f"zoneinfo.ZoneInfo({source.zone!a})",
            ["import zoneinfo\n", *definitions],
        )
    return f"by_{source.kind}", [repr(source.day_first), zone, table, if_missing], definitions


def encode_cell(source: Source, name: str) -> list[str]:
    cell = f"row[{source.column!a}]"
    if source.kind == "plain":
        return [f"float({cell})"]
    function, settings, definitions = _call(source, name)
    is_missing = _IS_MISSING.format(words=missing_words())
    return [f"{function}({', '.join([cell, *settings])})", is_missing, *definitions]


def encode_column(source: Source, name: str) -> list[str]:
    cells = f"X[{source.column!a}]"
    if source.kind == "plain":
        return [f"np.asarray({cells}, dtype=np.float64)"]
    is_missing = _IS_MISSING.format(words=missing_words())
    if source.is_number:
        is_number = source.kind == "number"
        values = f"numbers({cells}, {_literal(source.missing) if is_number else 'np.nan'})"
        return [values if is_number else f"1.0*np.isnan({values})", is_missing, _NUMBER, _NUMBERS]
    function, settings, definitions = _call(source, name)
    value = f"each({', '.join([function, cells, *settings])})"
    if source.indicator:  # a table from `encode` has it ready
        ready = encode_column(Source(source.indicator), name)[0]
        value = f"(\n    {ready} if {source.indicator!a} in X\n    else {value}\n)"
    return [value, is_missing, _EACH, *definitions]
