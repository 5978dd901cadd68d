"""From a table to the features and target of a fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd

from sapwood.data.inputs import Input
from sapwood.data.labels import holds_dates, tidy, why_not_labels
from sapwood.data.schema import ORIGIN
from sapwood.tables.cells import is_number, split_unit
from sapwood.tables.names import counted, find_columns, find_name, listed
from sapwood.tables.raw import DEFAULT_OPTIONS, HEAD_ROWS, ReadOptions, TableError
from sapwood.tables.table import read_table

_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*)|.*[a-z]I[dD]")
# These also name real quantities, so they count only above the numbers 1, 2, 3, ...
_COUNTER = re.compile(r"(?i)#|index|idx|(row|record|obs|sample)([ _]?(no\.?|number))?|n[or]\.?")


@dataclass(frozen=True)
class Dataset:
    """Finite float64 features and a target, both indexed by row number in the file.

    Attributes
    ----------
    X : DataFrame
        The features. Its `attrs` tell an estimator how the file was read, so that the saved
        model can read new files in the same way.
    y : Series
        The target, as float64 or text. Its `attrs` keep the spelling of truth values.
    notes : list of str
        What was read, used and left out, and why.
    indicators : dict
        For each 0/1 column of `X`, the text column and the label that it stands for. The label
        is None where it marks that column's missing values.
    """

    X: pd.DataFrame
    y: pd.Series
    notes: list[str]
    indicators: dict[str, tuple[str, str | None]]


def load_dataset(
    path: str | PathLike[str],
    target: str | int,
    *,
    features: Sequence[str | int] | None = None,
    ignore: Sequence[str | int] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Dataset:
    """Read a file for fitting. Columns are given by name in any case, or by position from 1.

    Parameters
    ----------
    path : str or path-like
        The file. Its ending tells the format, and any compression.
    target : str or int
        The column to predict.
    features : sequence of str or int, optional
        The columns to predict from. By default, all that can be used.
    ignore : sequence of str or int
        Columns to leave out.
    options : ReadOptions
        What to assume where the file could be read in two ways.

    Returns
    -------
    Dataset
        The rows that have no missing values, with notes on all that was left out.
    """
    table = read_table(path, options)
    frame, notes, names = table.frame, list(table.notes), list(table.frame.columns)
    try:
        target = find_name(target, names, "column", "--target")
    except TableError as error:
        row = re.search(r"names in (row (?!1\b)\d+)", notes[0])
        doubt = row and f"The names were read from {row[1]}. If it holds units, delete it."
        raise TableError(f"{error} {doubt or ''}") from None
    ignored = find_columns(ignore, names, "--ignore")
    asked = find_columns(features or (), names, "--features")
    if target in asked + ignored:
        raise TableError(f"The target {target!r} cannot be in --features or --ignore too.")
    if ignored:
        notes.append(f"Left out {listed(ignored)}, as asked.")
    unwanted = {target, *ignored}
    candidates = [name for name in dict.fromkeys(asked or names) if name not in unwanted]

    if target in table.problems:
        raise TableError(
            table.problems[target].replace(", or --ignore the column", ", or remove it")
        )
    frame = _keep_rows(frame, frame[target].notna(), f"no value for {target!r}", notes)
    if frame[target].dtype != float and holds_dates(frame[target]):
        raise TableError(f"The target {target!r} holds dates or times. Choose another --target.")
    used = _usable(frame, candidates, table.problems, notes, are_asked=bool(asked))
    frame, used = _without_missing(frame, used, notes, keep_columns=bool(asked))
    if not used:
        raise TableError(f"No column is left to predict {target!r} from. {' '.join(notes)}")

    columns, texts = _as_numbers(frame, used, notes)
    y = frame[target] if frame[target].dtype == float else frame[target].astype(object)
    notes += _sentinel_warnings(columns | ({target: y.to_numpy()} if y.dtype == float else {}))
    notes.append(f"Using {counted(len(frame), 'row')} to predict {target!r} from {listed(used)}.")
    X = pd.DataFrame(columns, frame.index, copy=False)
    X.attrs[ORIGIN] = {
        "labels": {text.name: text.labels for text in texts},
        "units": table.units,
        "missing": options.missing,
        "headerless_width": None if table.has_header else len(names),
    }
    if target in table.truths:
        y.attrs[ORIGIN] = {"truths": table.truths[target]}
    indicators = {name: (t.name, label) for t in texts for name, label in t.indicators.items()}
    return Dataset(X, y, notes, indicators)


def _usable(
    frame: pd.DataFrame,
    candidates: list[str],
    problems: dict[str, str],
    notes: list[str],
    *,
    are_asked: bool,
) -> list[str]:
    used = []
    for name in candidates:
        column = frame[name]
        reason = _why_unusable(column, name in problems)
        if reason and are_asked:
            raise TableError(f"--features: {name!r} cannot be used, because {reason}.")
        if not (reason or are_asked) and len(candidates) > 1 and _is_identifier(column):
            reason = "it identifies rows (--features can bring it back)"
        if reason:
            notes.append(f"Left out {name!r}: {reason}.")
        elif name in problems:
            raise TableError(problems[name])
        else:
            used.append(name)
    return used


def _as_numbers(
    frame: pd.DataFrame, used: list[str], notes: list[str]
) -> tuple[dict[str, np.ndarray], list[Input]]:
    """The columns, with indicators in the place of text, and the labels of each such text."""
    columns, texts = {}, []
    for name in used:
        column = frame[name]
        if column.dtype == float:
            columns[name] = column.to_numpy()
            continue
        distinct = pd.Series(column.unique())
        text = Input.of_labels(name, distinct.dropna(), distinct.hasnans)
        if taken := [indicator for indicator in text.variables if indicator in frame]:
            raise TableError(f"{taken[0]!r} names a column and a label. Rename one.")
        columns |= {variable: encoding(column) for variable, encoding in text.encodings.items()}
        texts.append(text)
        notes.append(f"Turned {name!r} into 0/1 indicators: {listed(list(text.variables))}.")
        if twins := _differ_in_case(distinct.dropna()):
            notes.append(f"{listed(twins)} count as different labels. If not, spell them alike.")
    return columns, texts


def _keep_rows(frame: pd.DataFrame, keep: pd.Series, why: str, notes: list[str]) -> pd.DataFrame:
    if not keep.any():
        raise TableError(f"No row is left: all have {why}.")
    if keep.all():
        return frame
    lost = counted(int((~keep).sum()), "row")
    notes.append(f"Left out {lost} with {why}, starting at row {keep.idxmin()}.")
    return frame[keep]


def _why_unusable(column: pd.Series, has_stray_words: bool) -> str | None:
    if pd.isna(column.values).all() and not has_stray_words:
        return "it is empty"
    if column.dtype == float:
        # A spreadsheet counts days from 1900, and shows the count when a format is lost.
        is_named = {"date", "datum", "fecha"} & {*re.split("[ _.-]", column.name.lower())}
        is_day_count = is_named and column.dropna().between(2e4, 6e4).all()
        return "it holds dates or times" if is_day_count else None
    if not (reason := why_not_labels(column)):
        return "it has the same text in every row" if (column == column.iloc[0]).all() else None
    cells = list(map(tidy, column.head(HEAD_ROWS).dropna()))
    if cells and all(re.match(r"-?\d+ days?,? \+?\d+:", cell) for cell in cells):
        return "it holds durations, which need converting to numbers"
    units = sorted({split_unit(cell)[1] for cell in cells} - {""})
    if len(units) > 1 and all(map(is_number, cells)):
        return f"its numbers have different units or endings ({listed(units, 4)})"
    return reason


def _is_identifier(column: pd.Series) -> bool:
    """Values alone never tell: a sorted whole number may be a dose, a year or a time."""
    name = str(column.name)
    if column.dtype != float or not (_IDENTIFIER.fullmatch(name) or _COUNTER.fullmatch(name)):
        return False
    values = column.dropna()
    if _COUNTER.fullmatch(name):
        return bool(values.is_unique and values.isin(range(2 * len(values))).all())
    return bool((values % 1 == 0).all() and values.nunique() >= 0.9 * len(values))


def _without_missing(
    frame: pd.DataFrame, used: list[str], notes: list[str], *, keep_columns: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Leave out incomplete rows, but first the emptiest columns while that would cost most rows."""
    numeric = ((name, frame[name].to_numpy()) for name in used if frame[name].dtype == float)
    missing = {name: rows for name, values in numeric if (rows := np.isnan(values)).any()}
    incomplete = set(missing)
    in_row = sum(missing.values(), np.zeros(len(frame), np.int16))
    for name in sorted(missing, key=lambda name: -missing[name].sum()):
        if keep_columns or np.count_nonzero(in_row) <= len(frame) / 2:
            break
        count = counted(int(missing[name].sum()), "missing value")
        notes.append(f"Left out {name!r}: with its {count}, most rows would be lost.")
        in_row -= missing.pop(name)
    if missing:
        is_whole = pd.Series(in_row == 0, frame.index)
        frame = _keep_rows(frame, is_whole, f"a missing value in {listed(list(missing))}", notes)
    left_out = incomplete - set(missing)
    return frame, [name for name in used if name not in left_out]


def _differ_in_case(labels: pd.Series) -> list[str]:
    """Such as Co and CO, which may be two things or a slip."""
    return sorted(labels[labels.str.casefold().duplicated(keep=False)])


def _sentinel_warnings(columns: dict[str, np.ndarray]) -> list[str]:
    """Point out a value far beyond all others that repeats, as -200 may, or is all nines."""
    suspects: dict[float, list[str]] = {}
    for name, values in columns.items():
        for end in (values.min(), values.max()):
            is_nines = bool(re.fullmatch("-?9{3,}", f"{end:.0f}"))
            if end % 1 == 0 and (end <= -99 or is_nines):
                repeats = np.count_nonzero(values == end)
                is_apart = repeats == np.count_nonzero(values / end > 0.5) < len(values)
                if is_apart and (is_nines or repeats > 1):
                    suspects.setdefault(end, []).append(name)
    return [
        f"{value:.0f} lies far {'below' if value < 0 else 'above'} the other values of "
        f"{listed(names)}. If it marks missing values, add --missing {value:.0f}."
        for value, names in suspects.items()
    ]
