"""Telling data from the other rows that people put in a table."""

import re

import numpy as np
import pandas as pd

from sapwood.models.labels import tidy
from sapwood.tables.cells import is_number
from sapwood.tables.names import listed
from sapwood.tables.raw import RawTable

_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|means?|averages?|avg|median|std|sd|min|max):?")


def data_rows(raw: RawTable, notes: list[str]) -> pd.DataFrame:
    """Leave out empty rows, comments, repeated headers, and totals or remarks at the foot."""
    frame, header = raw.cells, [name for name in raw.names or [] if name]
    # Only a row with no number can be one of the first three kinds, and such rows are few.
    doubtful = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        if column.dtype.kind in "biuf":
            doubtful &= column.isna().to_numpy()
        if not doubtful.any():
            break
    empty, other = [], []
    rest = frame[doubtful].to_numpy() if doubtful.any() else []
    for row, values in zip(frame.index[doubtful], rest, strict=True):
        texts = [text for text in map(tidy, values) if text]
        if not texts:
            empty.append(row)
        elif _is_comment(texts, raw.separator) or texts == header:
            other.append(row)
    if empty or other:
        frame = frame.drop(index=empty + other)
    while len(frame) > 2 and _is_footer(frame):
        other.append(frame.index[-1])
        frame = frame.iloc[:-1]
    if other:
        rows = listed(sorted(map(int, other)), 10)
        notes.append(f"Left out totals, remarks or repeated headers in row {rows}.")
    return frame


def _is_comment(texts: list[str], separator: str | None) -> bool:
    """Beside cells with numbers, "# 1" or "#ff0000" is a label."""
    has_numbers = separator != " " and any(map(is_number, texts[1:]))
    return bool(re.match(r"#( |$|[a-z])", texts[0])) and not has_numbers


def _is_footer(frame: pd.DataFrame) -> bool:
    texts = {place: text for place, cell in frame.iloc[-1].items() if (text := tidy(cell))}
    place, label = next(iter(texts.items()), (0, ""))
    is_remark = len(texts) == 1 < frame.shape[1] and not is_number(label)
    # Max is also a name, so it counts only below another summary.
    is_summary = _SUMMARY.fullmatch(label) and (
        label.lower() not in ("min", "max", "sd", "std")
        or _SUMMARY.fullmatch(tidy(frame[place].iloc[-2]))
    )
    # A label that the rows above use too is a category.
    return bool(is_remark or is_summary) and (frame[place] == frame[place].iloc[-1]).sum() == 1
