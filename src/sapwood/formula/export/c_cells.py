"""C source that makes a variable of a number, or of the text of a label or a date."""

from collections.abc import Callable

from sapwood.formula.export.sources import Source, first_short_year, missing_words

_TIDY = """\
#include <ctype.h>
#include <string.h>

// Copies a cell without its spare spaces, and gives its length, or `size` if it does not fit.
static size_t tidy(const char *cell, char *text, size_t size) {
    size_t n = 0;
    for (const char *c = cell ? cell : ""; *c; c++) {
        if (strchr(" \\t\\n\\r", *c)) continue;
        if (n + 2 >= size) return size;
        if (n && strchr(" \\t\\n\\r", c[-1])) text[n++] = ' ';
        text[n++] = *c;
    }
    text[n] = 0;
    return n;
}
"""
_LOOKUP = """\
typedef struct { const char *label; double value; } Entry;

// A table ends with a null label, whose value is that of any other.
static double lookup(const char *cell, const Entry *entry) {
    char text[LONGEST], *start = text;
    size_t n = tidy(cell, text, sizeof text);
    if (n > 1 && n < sizeof text && text[n - 1] == '.') text[n - 1] = 0;
    if (n < sizeof text && !text[strspn(text, "0123456789")])
        while (*start == '0' && start[1]) start++;
    while (entry->label && (n == sizeof text || strcmp(start, entry->label))) entry++;
    return entry->value;
}
"""
_DATES = """\
#include <stdio.h>
#include <stdlib.h>

static int is_missing(const char *cell) {
    static const char *const words[] = {WORDS};
    char text[16];
    if (tidy(cell, text, sizeof text) == sizeof text) return 0;
    for (char *c = text; *c; c++) *c = (char)tolower((unsigned char)*c);
    for (size_t k = 0; k < sizeof words/sizeof *words; k++)
        if (!strcmp(text, words[k])) return 1;
    return 0;
}

// Seconds from midnight in UTC, for text such as " 3:04 PM" or "T15:04:05.5+02:00".
static double read_time(const char *text) {
    int hour = 0, minute = 0, second = 0, hours = 0, minutes = 0;
    double fraction = 0, weight = 0.1;
    const char *point = strchr(text, '.'), *zone = strpbrk(text, "+-");
    if (*text) sscanf(text + 1, "%2d:%2d:%2d", &hour, &minute, &second);
    for (; point && isdigit((unsigned char)*++point); weight /= 10)
        fraction += weight*(*point - '0');
    if (strpbrk(text, "Mm")) hour = hour%12 + (strpbrk(text, "Pp") ? 12 : 0);
    if (zone && sscanf(zone + 1, "%2d:%2d", &hours, &minutes) < 2)
        sscanf(zone + 1, "%2d%2d", &hours, &minutes);
    int offset = (zone && *zone == '-' ? -1 : 1)*(60*hours + minutes);
    return 60.0*(60*hour + minute - offset) + second + fraction;
}

// Seconds from 1970 in UTC, or NaN. `day_first` is -1 if 01/02/2020 is no date.
static double read_date(const char *cell, int day_first) {
    int a, b, c = 1, first = 0, end = 0;
    cell += strspn(cell, " \\t");
    const size_t digits = strspn(cell, "0123456789");
    if (digits == 5 && *cell > '1' && *cell < '6')  // a spreadsheet's count of days
        return 86400*(strtod(cell, NULL) - 25569);
    if (digits == 8) {
        sscanf(cell, "%4d%n%2d%2d%n", &a, &first, &b, &c, &end);
    } else if (sscanf(cell, "%4d%n%*1[-/.]%2d%n%*1[-/.]%4d%n", &a, &first, &b, &end, &c, &end)
               < 2) {
        char time[40];
        snprintf(time, sizeof time, " %s", cell);
        return first && first < 3 && cell[first] == ':' ? read_time(time) : NAN;
    }
    int year = a, month = b, day = c;
    if (first < 4) {
        if (day_first < 0) return NAN;
        year = c < 100 ? FIRST + (c + 100 - FIRST%100)%100 : c;
        month = day_first ? b : a;
        day = day_first ? a : b;
    }
    if (year < 1 || month < 1 || month > 12 || day < 1 || day > 31) return NAN;
    year -= month < 3;  // a year that starts in March ends with its leap day
    long days = 365L*year + year/4 - year/100 + year/400 + (153*((month + 9)%12) + 2)/5 + day;
    return 86400.0*(days - 719469) + read_time(cell + end);
}
"""
_CALENDAR = """\
static double by_{part}(double seconds, const double table[]) {{
    if (isnan(seconds)) return NAN;
    const long long n = (long long)floor(seconds/{length}) + {start};  // from 1 March of the year 0
    return table[{place}];
}}
"""
_PARTS = {
    "month": (86400, 719468, "((5*((4*((4*n + 3)%146097/4) + 3)%1461/4) + 2)/153 + 2)%12"),
    "weekday": (86400, 719468, "(n + 2)%7"),
    "hour": (3600, 719468 * 24, "n%24"),
}


def string(text: object) -> str:
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in str(text).encode()
    )
    return f'"{"".join(characters)}"'


def encode(
    source: Source, name: str, cell: str, literal: Callable[[float], str], longest: int
) -> list[str]:
    """The value and then its definitions. No label has more than `longest` bytes."""
    table, if_missing = f"TABLE_{name}", literal(source.missing)
    match source.kind:
        case "plain":
            return [cell]
        case "number":
            return [cell if source.may_be_unknown else f"isnan({cell}) ? {if_missing} : {cell}"]
        case "missing":
            return [f"isnan({cell}) ? 1.0 : 0.0"]
        case "label":
            rows = [f"    {{{string(k)}, {value!r}}},\n" for k, value in source.spellings().items()]
            rows.append(f"    {{NULL, {literal(source.default)}}},\n")
            entries = f"static const Entry {table}[] = {{\n{''.join(rows)}}};\n"
            lookup = _LOOKUP.replace("LONGEST", str(longest + 32))
            return [f"lookup({cell}, {table})", _TIDY, lookup, entries]
    words = ", ".join(map(string, missing_words()))
    definitions = [_TIDY, _DATES.replace("WORDS", words).replace("FIRST", str(first_short_year()))]
    seconds = f"read_date({cell}, {-1 if source.day_first is None else int(source.day_first)})"
    value = f"({seconds} - {source.origin!r})/{source.unit!r}"
    if source.kind != "elapsed":
        length, start, place = _PARTS[source.kind]
        rows = [f"    {number!r},  // {label}\n" for label, number in source.labels.items()]
        definitions += [
            _CALENDAR.format(part=source.kind, length=length, start=start, place=place),
            f"static const double {table}[] = {{\n{''.join(rows)}}};\n",
        ]
        value = f"by_{source.kind}({seconds}, {table})"
    return [f"is_missing({cell}) ? {if_missing} : {value}", *definitions]
