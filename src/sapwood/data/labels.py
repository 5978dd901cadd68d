"""Text in a table: which cells are missing, which are one label, and which columns hold labels."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

MOST_CATEGORIES = 12  # that become indicators
MOST_LABELS = 100_000
MISSING_WORDS = {"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>"}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
MONTH_AND_YEAR = rf"(?i)^({_MONTH})(?:[-/ ]| ?')(\d\d)$"  # as a spreadsheet shows Jan-23
QUARTER = r"^(?:([12]\d{3})[- ]?Q([1-4])|Q([1-4])[-/ ]?([12]\d{3}))$"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?:\d\d"
    rf"|\d\d?(st|nd|rd|th)?[-/ .]*{_MONTH}[-/ ,]*\d\d|{_MONTH}[-/ ]\d\d?(st|nd|rd|th)?[-/ ,]+\d\d"
    rf"|[a-z]{{3,9}},? (\d\d? {_MONTH}|{_MONTH} \d\d?,?) \d{{4}}|[01]\d/[12]\d{{3}}$"
    rf"|[12]\d{{3}}-[01]\d$|{_MONTH}[-/ ,]+\d{{4}}$|[12]\d{{3}}[-/ ]{_MONTH}([-/ ]\d|$)"
    rf"|{QUARTER}",
    re.IGNORECASE,
)
_ERROR = r"sd|se|sem|sigma|σ|err(or)?|st(an)?d(ard)?[ _.-]*(dev(iation)?|ev|err(or)?)?"
_NUMBERED = "subject|patient|participant|person|respondent|customer|user|household|animal"
# These alone may name a quantity or a label.
_OTHERS = "student|school|client|employee|account|member|policy|store|site|hospital|firm|farm"
_IDENTIFIER = re.compile(
    rf"(?i:(.*[ _.-])?id|id[ _.-].*|({_NUMBERED})[ _.-]?(#|id|no\.?|nr|num|number|code)?"
    rf"|({_OTHERS})[ _.-]?(#|id|no\.?|nr|number)|mrn|(p|uu?|u?subj|pat)id|subj)|.*[a-z]I[dD]"
)
_POSTCODE = re.compile(r"(?i)(.*[ _.-])?(zip5?|plz|fips|(zip|post|postal|fips)[ _.-]?code)")


def tidy(cell: object) -> str:
    """Return a cell's text with one spelling of spaces and accents, or '' for an empty cell."""
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")


def distinct_texts(
    column: pd.Series, missing: Collection[str] = ()
) -> tuple[np.ndarray, pd.Index, dict[int, str]]:
    """Return each row's code, the distinct cells, and the text of each code not missing."""
    codes, distinct = pd.factorize(column)
    words = MISSING_WORDS.union(tidy(word).casefold() for word in missing)
    texts = {
        code: text
        for code, text in enumerate(map(tidy, distinct))
        if text.casefold() not in words or text == "Na"  # Sodium is a label.
    }
    return codes, distinct, texts


def are_labels(words: Collection[int], filled: Collection[int], counts: np.ndarray) -> bool:
    """Whether the words, among the codes of all filled cells, are too many to be strays."""
    n_words, n_cells = counts[list(words)].sum(), counts[list(filled)].sum()
    is_a_level = len(filled) <= MOST_CATEGORIES and n_words >= max(n_cells / 20, 10)  # as 3+ may be
    return bool(is_a_level or (n_words > n_cells / 2 and len(words) >= len(filled) / 2))


def label_key(label: str) -> str:
    """What 'Steel', 'steel.' and 'STEEL' share, or 4, 04 and 4.0, but not the codes Aa and AA."""
    text = plain(label).removesuffix(".")
    if whole := re.fullmatch(r"(-?)0*(\d+)(\.0)?", text):
        return whole[1] + whole[2]
    is_word = len(text) > 2 or text.lower() in ("no", "ok")
    is_plain = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return text.lower() if is_word and is_plain else text or label


def unify_labels(labels: dict[int, str], counts: np.ndarray) -> dict[int, str]:
    """Spell each label the commonest way."""
    rarest_first = sorted(labels, key=lambda code: (counts[code], labels[code]))
    commonest = {label_key(labels[code]): labels[code] for code in rarest_first}
    return {code: commonest[label_key(label)] for code, label in labels.items()}


def merged_labels(name: object, labels: dict[int, str], counts: np.ndarray) -> list[str]:
    """A note on the spellings that `unify_labels` changes, if there are any."""
    unified = unify_labels(labels, counts)
    pairs = sorted(
        {(text, unified[code]) for code, text in labels.items() if text != unified[code]}
    )
    some = ", ".join(f"{text!r} as {label!r}" for text, label in pairs[:3])
    more = f", and {len(pairs) - 3:,} more alike" * (len(pairs) > 3)
    return [f"Read {some} in {name!r}{more}. Rename a label to keep it apart."] * bool(pairs)


def _is_season(text: str) -> bool:
    """Such as 2011-12, which may also be a December."""
    years = re.fullmatch(r"[12]\d(\d\d)-(\d\d)", text)
    return bool(years and (int(years[1]) + 1) % 100 == int(years[2]))


def holds_dates(column: pd.Series) -> bool:
    """By its first cells. Jan-23 is a month of 2023, unless the numbers are a month's days."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return True
    cells = [tidy(cell) for cell in column.dropna().head(100)]
    cells = [cell for cell in cells if cell.casefold() not in MISSING_WORDS]
    if sum(bool(re.match(MONTH_AND_YEAR, cell)) for cell in cells) > len(cells) / 2:
        texts = pd.Series(column.unique(), dtype="string").str.strip()
        numbers = texts.str.extract(MONTH_AND_YEAR)[1].dropna().astype(int)
        return not (numbers.between(1, 31).all() and np.ptp(numbers) >= 27)
    if all(map(_is_season, cells)) and all(map(_is_season, map(tidy, column.dropna().unique()))):
        return False
    return sum(bool(_DATE.match(cell)) for cell in cells) > len(cells) / 2


def names_an_identifier(name: object) -> bool:
    return bool(_IDENTIFIER.fullmatch(str(name)))


def is_identifier(column: pd.Series) -> bool:
    """By its name, since values alone never tell: a sorted whole number may be a dose or a year."""
    return names_an_identifier(column.name) and _is_whole(column)


def _is_whole(column: pd.Series) -> bool:
    return column.dtype.kind not in "bf" or bool((column.dropna() % 1 == 0).all())


def postcodes(table: pd.DataFrame) -> set[str]:
    """The columns whose names say that their numbers are places."""
    named = (name for name in table if _POSTCODE.fullmatch(str(name)))
    return {name for name in named if _is_whole(table[name])}


def error_bars(table: pd.DataFrame, target: str | None, spread: float) -> set[str]:
    """The columns named like error bars, and as small as those of a target with this spread."""
    own = rf"(?:y|{re.escape(target or 'y')})"
    pattern = re.compile(rf"(?i)({own}[ _.-]?)?(?:{_ERROR})([ _.-]?{own})?")
    named = (name for name in table if pattern.fullmatch(name) and name != "Se")  # selenium
    return {
        name
        for name in named
        if table.shape[1] > 1 and table[name].dtype.kind in "iuf"
        if table[name].min() >= 0 < table[name].median() < spread
    }


def is_free_text(column: pd.Series, n_labels: int) -> bool:
    """Whether too few labels repeat for anything to be learnt from them."""
    return n_labels > min(MOST_LABELS, column.count() / 2)


def why_not_labels(column: pd.Series, n_labels: int | None = None) -> str | None:
    """Give `n_labels` if the column spells a label in several ways."""
    if holds_dates(column):
        return "it holds dates or times"
    n_labels = n_labels or column.nunique()
    if MOST_CATEGORIES >= n_labels > column.count() / 2 and column.count() < len(column) / 2:
        return f"it is filled in only {column.count()} of {len(column):,} rows"
    if n_labels > min(MOST_CATEGORIES, column.count() / 2):
        values = f"{n_labels:,} different value{'s' * (n_labels != 1)}"
        return f"it holds free text or identifiers ({values})"
    return None
