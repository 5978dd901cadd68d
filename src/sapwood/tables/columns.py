"""Which of a file's columns a fit can use, and as what: numbers, labels or dates."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sapwood.data.dates import AmbiguousDates, day_comes_first, parse_dates
from sapwood.data.encodings import UNSEEN, find_labels, short
from sapwood.data.labels import (
    distinct_texts,
    holds_dates,
    is_free_text,
    is_identifier,
    label_key,
    tidy,
    why_not_labels,
)
from sapwood.tables.cells import is_number, split_unit
from sapwood.tables.names import counted, listed
from sapwood.tables.raw import HEAD_ROWS, ReadOptions, TableError

# These also name real quantities, so they count only above the numbers 1, 2, 3, ...
_COUNTER = re.compile(r"(?i)#|index|idx|(row|record|obs|sample)([ _]?(no\.?|number))?|n[or]\.?")
# A spreadsheet counts days from 1900, and shows the count when a format is lost.
_DAY_COUNTS = 2e4, 6e4
_COMPACT_DATES = 1900_01_01, 2099_12_31
_NOT_DATES = "If these are no dates but labels, use --categorical."


def why_unusable(column: pd.Series, has_stray_words: bool, encode: bool) -> str | None:
    """With `encode`, text has to become a few indicators, and dates are of no use."""
    if pd.isna(column.values).all() and not has_stray_words:
        return "it is empty"
    if has_dates(column):
        return "it holds dates or times" if encode else None
    if column.dtype == float:
        return None
    reason = why_not_labels(column, count := column.nunique())
    if not reason:
        return "it has the same text in every row" if count == 1 and not column.hasnans else None
    cells = list(map(tidy, column.head(HEAD_ROWS).dropna()))
    if cells and all(re.match(r"-?\d+ days?,? \+?\d+:", cell) for cell in cells):
        return "it holds durations, which need converting to numbers"
    units = sorted({split_unit(cell)[1] for cell in cells} - {""})
    is_unusable = encode or is_free_text(column, count)
    if is_unusable and len(units) > 1 and all(map(is_number, cells)):
        return f"its numbers have different units or endings ({listed(units, 4)})"
    return reason if is_unusable else None


def numbers_the_rows(column: pd.Series) -> bool:
    """Values alone never tell: a sorted whole number may be a dose, a year or a time."""
    if column.dtype == float and _COUNTER.fullmatch(str(column.name)):
        values = column.dropna()
        return bool(values.is_unique and values.isin(range(2 * len(values))).all())
    return is_identifier(column) and column.nunique() >= 0.9 * column.count()


def has_dates(column: pd.Series) -> bool:
    if column.dtype != float:
        return holds_dates(column)
    if not {"date", "datum", "fecha"} & {*re.split("[ _.-]", str(column.name).lower())}:
        return False
    return any(column.dropna().between(*ends).all() for ends in (_DAY_COUNTS, _COMPACT_DATES))


def as_dates(column: pd.Series, options: ReadOptions) -> tuple[pd.Series, bool | None]:
    """The dates, as ISO text if they have time zones, and whether the day is spelled first."""
    column = as_categories(column, ()) if column.dtype == float else column
    day_first = _day_first(column, options)
    dates = pd.Series(parse_dates(column, bool(day_first), options.missing).cells(), column.index)
    unread = column[dates.isna()]
    codes, _, words = distinct_texts(unread, options.missing)
    if len(strays := unread[np.isin(codes, list(words))]):
        raise TableError(
            f"Column {column.name!r} holds dates, but row {strays.index[0]} has "
            f"{strays.iloc[0]!r} ({counted(len(strays), 'such cell')} in all). "
            f"Correct it, name it with --missing, or --ignore the column. {_NOT_DATES}"
        )
    return dates, day_first


def _day_first(column: pd.Series, options: ReadOptions) -> bool | None:
    """What the column itself shows goes before the option."""
    try:
        shown = day_comes_first(column, options.missing)
    except AmbiguousDates as error:
        if options.day_first is None:
            advice = f"Say which: --day-first or --month-first. {_NOT_DATES}"
            raise TableError(f"{error} {advice}") from None
        return options.day_first
    except ValueError as error:
        raise TableError(f"{error} {_NOT_DATES}") from None
    return options.day_first if shown is None else shown


def as_categories(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """Numbers become labels too. Each pass over categories is far quicker than over text."""
    labels = column.astype("category").cat.remove_unused_categories()
    if column.dtype == float:
        return labels.cat.rename_categories(short)
    return labels.cat.remove_categories(labels.cat.categories.intersection(list(missing)))


def as_ordered(column: pd.Series, labels: Sequence[str], missing: Sequence[str]) -> pd.Series:
    """`labels` go from the lowest to the highest, and must hold all that the column has."""
    labels = list(map(tidy, labels))
    if "" in labels or not 1 < len({*map(label_key, labels)}) == len(labels):
        raise TableError(f"--order: name each label of {column.name!r} once, from low to high.")
    codes = find_labels(column, labels, missing)
    if len(lacking := column[codes == UNSEEN].unique()):
        raise TableError(f"--order: {column.name!r} also has {listed(lacking.tolist())}.")
    ordered = pd.Categorical.from_codes(codes.clip(-1), labels, ordered=True)
    return pd.Series(ordered, column.index, name=column.name)


def sentinel_warnings(frame: pd.DataFrame) -> list[str]:
    """Point out a value far beyond all others that repeats, as -200 may, or is all nines."""
    suspects: dict[float, list[str]] = {}
    for name, column in frame.select_dtypes(float).items():
        values = column.to_numpy()
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            is_nines = bool(re.fullmatch("-?9{3,}", f"{end:.0f}"))
            if end % 1 == 0 and (end <= -99 or is_nines):
                repeats = np.count_nonzero(values == end)
                is_apart = repeats == np.count_nonzero(values / end > 0.5) < column.count()
                if is_apart and (is_nines or repeats > 1):
                    suspects.setdefault(end, []).append(name)
    return [
        f"{value:.0f} lies far {'below' if value < 0 else 'above'} the other values of "
        f"{listed(names)}. If it marks missing values, add --missing {value:.0f}."
        for value, names in suspects.items()
    ]
