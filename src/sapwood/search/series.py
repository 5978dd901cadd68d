"""A series in time: its trend and seasons, and errors that persist from one row to the next.

A slow swing of the errors is one event, however many rows it lasts, and a term that follows it
explains little. So, as in Whittle's likelihood, errors count for less at the frequencies at which a
plain formula leaves much.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.model import Candidate
from sapwood.search.moves.sums import Tree, filled
from sapwood.search.moves.waves import added_waves, highest_peak

_FEWEST_ROWS, _MOST_ROWS = 100, 20_000
_MOST_PERSISTENCE = 0.97


def as_series(rows: Data) -> Data | None:
    """In order, if the only column is evenly spaced, and is a date or shows seasons."""
    if len(rows.schema.inputs) > 1 or not _FEWEST_ROWS <= len(rows.y) <= _MOST_ROWS:
        return None
    rows = rows.take(np.argsort(rows.X[:, 0], kind="stable"))
    steps = np.diff(time := rows.X[:, 0])
    if steps.min() <= 0 or np.quantile(steps, 0.1) < 0.7 * steps.mean():
        return None
    is_series = rows.schema.inputs[0].elapsed or highest_peak(time[1:], np.diff(rows.y)).surprise
    return rows if is_series else None


@np.errstate(all="ignore")
def seasonal_forms(series: Data) -> list[Tree]:
    """The classical decomposition: a trend of low degree, and the clearest wave's harmonics."""
    name, time = series.names[0], series.X[:, 0]
    origin = round(time[0]) if abs(time[0]) > np.ptp(time) > 1 else 0
    powers = [filled("(t - o)**k", t=[name], o=origin, k=k) for k in (1, 2, 3)]
    stages = (added_waves(series, powers[:degree], [name]) for degree in (1, 2, 3))
    return [nodes for stage in stages for nodes in itertools.islice(stage, 1)]


def _spectrum_of(errors: np.ndarray) -> np.ndarray | None:
    """As white noise plus a first-order autoregression, if there is a sign of the latter."""
    first, second = (errors[lag:] @ errors[:-lag] / (errors @ errors) for lag in (1, 2))
    if not first > 3 / math.sqrt(len(errors)):
        return None
    # White noise lowers both correlations alike, so their ratio is free of it.
    persistence = min(max(second / first, first), _MOST_PERSISTENCE)
    share, cosines = min(first / persistence, 1), np.cos(np.linspace(0, math.pi, len(errors) + 1))
    red = (1 - persistence**2) / (1 + persistence**2 - 2 * persistence * cosines)
    return 1 - share + share * red


@np.errstate(all="ignore")
def with_persistent_errors(
    candidates: Sequence[Candidate], plain: Sequence[Candidate], series: Data
) -> list[Candidate]:
    """All, scored anew. The errors that persist are those of the best `plain` one, if any."""
    candidates = [*plain, *candidates]
    unit = np.abs(series.y).max() / np.sqrt(series.weights)
    errors = np.array([(series.y - one.formula(series.X)) / unit for one in candidates])
    best = errors[np.argmin([one.score for one in plain or candidates])]
    if (spectrum := _spectrum_of(best)) is None:
        return list(candidates)
    # Mirrored, since the transform would take the two ends for neighbours.
    powers = np.abs(np.fft.rfft(np.hstack([errors, errors[:, ::-1]]))) ** 2
    shares = np.nan_to_num((powers / spectrum).sum(axis=1) / powers.sum(axis=1), nan=1.0)
    return [
        replace(one, score=one.score + math.log(share))
        for one, share in zip(candidates, shares, strict=True)
    ]
