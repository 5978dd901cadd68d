"""A table as finite numbers alone: indicators in the place of text, and no incomplete rows."""

import numpy as np
import pandas as pd

from sapwood.data.inputs import Input
from sapwood.tables.names import counted, listed
from sapwood.tables.raw import TableError


def as_numbers(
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


def keep_rows(frame: pd.DataFrame, keep: pd.Series, why: str, notes: list[str]) -> pd.DataFrame:
    if not keep.any():
        raise TableError(f"No row is left: all have {why}.")
    if keep.all():
        return frame
    lost = counted(int((~keep).sum()), "row")
    notes.append(f"Left out {lost} with {why}, starting at row {keep.idxmin()}.")
    return frame[keep]


def without_missing(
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
        frame = keep_rows(frame, is_whole, f"a missing value in {listed(list(missing))}", notes)
    left_out = incomplete - set(missing)
    return frame, [name for name in used if name not in left_out]


def _differ_in_case(labels: pd.Series) -> list[str]:
    """Such as Co and CO, which may be two things or a slip."""
    return sorted(labels[labels.str.casefold().duplicated(keep=False)])
