"""Which rows each of the scoring searches sees, and which it is scored on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.assessment.holdout import HELD_OUT, folds
from sapwood.assessment.rows import Rows
from sapwood.assessment.settings import replicates
from sapwood.data.dates import read_dates
from sapwood.data.labels import holds_dates

_MANY_GROUPS = 2000  # a quarter of these gives a steady score
_FEW_GROUPS = 40  # a quarter of fewer tells next to nothing
_MANY_ROWS = 50_000  # each further fold would cost more to lay out than to search
_MOST_ROWS = 100_000  # to search, and to score: more would cost time, and hardly move the score
_FEWEST_TIMES = 5
_IN_ORDER = 0.99  # as a rank correlation, since a log has a few late entries
_PERIODS = 12


class Plan(NamedTuple):
    """A way to score a search.

    Attributes
    ----------
    folds : list of (ndarray, ndarray)
        The positions of each search's rows, and of those that it is scored on.
    blocks : ndarray
        A number for each row. Only rows with different ones are independent evidence.
    unseen : str
        What the searches never saw, in words.
    """

    folds: list[tuple[np.ndarray, np.ndarray]]
    blocks: np.ndarray
    unseen: str

    @classmethod
    def of(
        cls,
        rows: Rows,
        groups: pd.Series | None,
        time: pd.Series | None,
        classes: pd.Series | None,
        seed: int,
        can_share: bool,
        settings: np.ndarray | None = None,
    ) -> Plan:
        """Each search sees all `classes`, which may be experiments too.

        `can_share` says whether several searches can share one's budget. `settings` are the rows'
        `replicates`, if those are known.
        """
        has_classes, labels = classes is not None, rows.y if classes is None else classes
        parts, unseen = [np.ones(len(rows), bool)], "the scored rows"
        if groups is not None:
            blocks = pd.factorize(groups, use_na_sentinel=False)[0]
            unseen += f" or any other of the same {_name(groups, 'group')}"
        elif time is None:
            blocks = replicates(rows.X, classes) if settings is None else settings
            unseen += " or their replicates" * bool(blocks.max() + 1 < len(rows))
        if groups is not None or time is None:
            is_quick = can_share and len(rows) < _MANY_ROWS
            only_one = blocks.max() + 1 >= (_MANY_GROUPS if is_quick else _FEW_GROUPS)
            parts = folds(labels, blocks, has_classes, seed, only_one)
        pairs = [(~part, part) for part in parts]
        if time is not None:
            is_later, periods, start = _later(time)
            is_known = labels.isin(labels[~is_later].unique()).to_numpy() | (not has_classes)
            pairs = [
                (~is_later & (a | (groups is None)), is_later & is_known & b) for a, b in pairs
            ]
            blocks = periods if groups is None else blocks
            unseen += f". Those are the latest by {_name(time, 'time')}, from {start} on"
        positions = [(_thinned(a), _thinned(b)) for a, b in pairs if b.any()]
        if not positions or min(len(train) for train, _ in positions) < 2:
            what = "times" if time is not None else "rows" if groups is None else "groups"
            raise ValueError(f"The table has too few {what} to hold any out.")
        return cls(positions, blocks, unseen)


def _thinned(is_chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(is_chosen)
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])


def _name(column: pd.Series, otherwise: str) -> str:
    return otherwise if column.name is None else repr(column.name)


def _later(time: pd.Series) -> tuple[np.ndarray, np.ndarray, Any]:
    """About a quarter of the rows; periods, since neighbours share their errors; and the start."""
    ranks, times = pd.factorize(_as_times(time), sort=True)
    if len(times) < 2:
        raise ValueError("The table has too few times to hold any out.")
    earlier = np.cumsum(np.bincount(ranks + 1))[:-1] / len(ranks)  # a row with no time is early
    first = 1 + int(np.abs(earlier[1:] - (1 - HELD_OUT)).argmin())
    from_the_end = len(ranks) - pd.Series(ranks).rank(method="first").to_numpy(int)
    periods = from_the_end * _PERIODS // np.count_nonzero(ranks >= first)
    start = str(times[first]).removesuffix(" 00:00:00").removesuffix(".0")
    return ranks >= first, periods, start


def _as_times(column: pd.Series) -> pd.Series:
    return pd.Series(read_dates(column)) if _is_date(column) else column


def _is_date(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or (column.dtype.kind not in "biuf" and holds_dates(column))


def time_column(X: pd.DataFrame) -> pd.Series | None:
    """The first column of dates by which the rows are sorted, either way."""
    for _, column in X.items():
        if _is_date(column):
            ranks = _as_times(column).iloc[:: 1 + len(column) // 5000].dropna().rank(method="dense")
            # Many rows may share a date, so the ranks are compared with their own sorted copy.
            if ranks.nunique() >= _FEWEST_TIMES:
                ordered = np.sort(ranks)
                if np.corrcoef([ranks, ordered, ordered[::-1]])[0, 1:].max() > _IN_ORDER:
                    return column
    return None
