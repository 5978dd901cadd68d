"""C source that makes a variable of a number, or of the text of a label or a date."""

from collections.abc import Callable

from sapwood.formula.export.sources import MONTHS, Source, first_short_year, missing_words

_TIDY = """\
#include <ctype.h>
#include <string.h>

// Copies a cell without its spare spaces, and gives its length, or `size` if it does not fit.
static size_t tidy(const char *cell, char *text, size_t size) {
    size_t n = 0, after = 0;  // where the last space was
    for (const char *c = cell ? cell : ""; *c; c++) {
        if (strchr(" \\t\\n\\r", *c) || (!strncmp(c, "\\302\\240", 2) && c++)) {
            after = n;
            continue;
        }
        if (n + 2 >= size) return size;
        if (n && n == after) text[n++] = ' ';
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

// What a date's own clock shows, in seconds from 1970, and its offset from UTC. Each may be NaN.
typedef struct { double clock, offset; } Date;

// Adds text such as " 3:04 PM" or "T15:04:05.5+02:00" to a count of days.
static Date with_time(double days, const char *text) {
    int hour = 0, minute = 0, second = 0, hours = 0, minutes = 0;
    double fraction = 0, weight = 0.1;
    text += strspn(text, " ,T");
    const char *point = strchr(text, '.'), *zone = strpbrk(text, "+-");
    if (*text && strcmp(text, ".0") && sscanf(text, "%2d:%2d:%2d", &hour, &minute, &second) < 2
        && sscanf(text, "%2d%2d%2d", &hour, &minute, &second) < 1) days = NAN;
    for (; point && isdigit((unsigned char)*++point); weight /= 10)
        fraction += weight*(*point - '0');
    if (strstr(text, "AM") || strstr(text, "PM")) hour = hour%12 + (strstr(text, "PM") ? 12 : 0);
    if (zone && sscanf(zone + 1, "%2d:%2d", &hours, &minutes) < 2)
        sscanf(zone + 1, "%2d%2d", &hours, &minutes);
    const double offset = (zone && *zone == '-' ? -60 : 60)*(60*hours + minutes);
    return (Date){86400*days + 3600*hour + 60*minute + second + fraction,
                  zone || strpbrk(text, "ZUG") ? offset : NAN};
}

// `day_first` is -1 if 01/02/2020 is no date.
static Date read_date(const char *cell, int day_first) {
    const Date none = {NAN, NAN};
    char text[80];
    if (tidy(cell, text, sizeof text) == sizeof text) return none;
    for (char *c = text; *c; c++) *c = (char)toupper((unsigned char)*c);
    const size_t digits = strspn(text, "0123456789");
    if (text[digits] == ':') return with_time(0, text);
    if (digits == 5 && *text > '1' && *text < '6')  // a spreadsheet's count of days
        return with_time(strtod(text, NULL) - 25569, "");
    static const char *const names[] = {MONTHS};
    int named = 12, n[4] = {1, 1, 1, 0}, length[3] = {0, 0, 0};
    while (named && !strstr(text, names[named - 1])) named--;
    char *quarter = strchr(text, 'Q');
    if (quarter && quarter[1] >= '1' && quarter[1] <= '4') {
        named = 3*(quarter[1] - '1') + 1;
        quarter[1] = 'Q';
    }
    const char *rest = text;
    for (int k = 0; k < (named ? 2 : 3); k++) {
        if (named) rest += strcspn(rest, "0123456789");
        else if (k && *rest && strchr("-/.", *rest)) rest++;
        const int most = digits == 8 && k ? 2 : 4;  // as in 20240131
        for (; length[k] < most && isdigit((unsigned char)*rest); length[k]++)
            n[k] = (length[k] ? 10*n[k] : 0) + *rest++ - '0';
    }
    n[3] = named;
    int y = 2, m = day_first > 0, d = day_first < 1;  // places among the numbers
    if (named) y = length[0] < 4 && length[1], m = 3, d = !y;
    else if (length[0] == 4 || length[1] == 4) y = length[0] < 4, m = !y, d = 2;
    else if (day_first < 0) return none;
    if (length[y] != 2 && length[y] != 4) return none;
    if (!(named || length[m]) || n[m] < 1 || n[m] > 12 || n[d] < 1 || n[d] > 31) return none;
    // A year that starts in March ends with its leap day.
    const long year = (length[y] == 4 ? n[y] : FIRST + (n[y] + 100 - FIRST%100)%100) - (n[m] < 3);
    const long days = 365*year + year/4 - year/100 + year/400 + (153*((n[m] + 9)%12) + 2)/5 + n[d];
    return with_time((double)(days - 719469), rest);
}
"""
_UTC = """\
static double in_utc(Date date) { return date.clock - (isnan(date.offset) ? 0 : date.offset); }
"""
_IN_ZONE = """\
// A time zone is each offset from UTC after the time from which it holds, the latest first.
static double in_zone(Date date, const double *zone) {
    if (isnan(date.clock - date.offset)) return date.clock;
    while (date.clock - date.offset < zone[0]) zone += 2;
    return date.clock - date.offset + zone[1];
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
    value, *definitions = _of_date(source, table, cell, literal)
    dates = _DATES.replace("WORDS", ", ".join(map(string, missing_words())))
    dates = dates.replace("MONTHS", ", ".join(map(string, MONTHS.split())))
    dates = dates.replace("FIRST", str(first_short_year()))
    return [f"is_missing({cell}) ? {if_missing} : {value}", _TIDY, dates, *definitions]


def _of_date(source: Source, table: str, cell: str, literal: Callable[[float], str]) -> list[str]:
    date = f"read_date({cell}, {-1 if source.day_first is None else int(source.day_first)})"
    if source.kind == "elapsed":
        return [f"(in_utc({date}) - {source.origin!r})/{source.unit!r}", _UTC]
    length, start, place = _PARTS[source.kind]
    rows = [f"    {number!r},  // {label}\n" for label, number in source.labels.items()]
    definitions = [
        _CALENDAR.format(part=source.kind, length=length, start=start, place=place),
        f"static const double {table}[] = {{\n{''.join(rows)}}};\n",
    ]
    seconds = f"{date}.clock"
    if changes := source.offsets():
        rows = [f"    {literal(since)}, {literal(ahead)},\n" for since, ahead in changes[::-1]]
        definitions += [_IN_ZONE, f"static const double {table}_zone[] = {{\n{''.join(rows)}}};\n"]
        seconds = f"in_zone({date}, {table}_zone)"
    return [f"by_{source.kind}({seconds}, {table})", *definitions]
