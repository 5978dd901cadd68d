"""Where to measure next: where the plausible curves disagree most, compared with the noise."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.dates import SECONDS
from sapwood.data.inputs import Input
from sapwood.fitting.intervals import CurveIntervals
from sapwood.model import Candidate, Result

_N_SETTINGS = 2000


def rivals_of(result: Result, n_rows: float) -> list[tuple[Candidate, float]]:
    """Other formulas, each with its odds against the choice by their estimated losses."""
    chosen, found = result.chosen, []
    for one in (*result.front, *result.alternatives):
        ratio = (one.estimated_loss + 1e-300) / (chosen.estimated_loss + 1e-300)
        odds = 1.0 if one in result.alternatives else max(ratio, 1) ** (-n_rows / 2)
        found += [(one, odds)] * bool(odds > 0.01 and one is not chosen)
    return found


def settings_within(
    inputs: Sequence[Input], rng: np.random.Generator, n_copies: int
) -> pd.DataFrame:
    """Rows within the training ranges, ends included: a grid, or a sample of one if it is large.

    There are fewer if each is to be tried in `n_copies` experiments.
    """
    n_labelled = n_copies * np.prod([len(one.labels) for one in inputs if one.labels], dtype=float)
    n_numbers = sum(not one.labels for one in inputs)
    count = int(np.clip((_N_SETTINGS / n_labelled) ** (1 / max(n_numbers, 1)) / 2, 5, 100))
    levels: dict[str, Any] = {}
    for one in inputs:
        if one.labels:
            levels[one.name] = np.array(one.labels, object)
            continue
        values = np.linspace(one.low, one.high, count + 1)
        if one.elapsed:
            seconds = (values * SECONDS[one.elapsed.unit]).astype("timedelta64[s]")
            levels[one.name] = np.datetime64(one.elapsed.origin) + seconds
            continue
        if one.low >= 0 and one.high > 0:  # doses span many decades
            values = np.append(values, np.geomspace(one.low or one.high / 1000, one.high, count))
        digits = 3 + int(np.log10(1 + max(-one.low, one.high) / (one.high - one.low or 1)))
        levels[one.name] = np.unique([float(f"{v:.{digits}g}") for v in values]).clip(
            one.low, one.high
        )
    if (
        np.prod(list(map(len, levels.values())), dtype=float)
        <= (most := 8 + _N_SETTINGS // n_copies) * 2
    ):
        return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    return pd.DataFrame({name: rng.choice(own, most) for name, own in levels.items()})


@np.errstate(all="ignore")
def most_telling(
    intervals: CurveIntervals,
    rivals: Sequence[tuple[Candidate, float]],
    settings: pd.DataFrame,
    count: int,
) -> pd.DataFrame:
    """Each is chosen as if those before it had been measured, so that they do not all coincide."""
    prediction, total = intervals.formulas[0](settings), 1 + sum(odds for _, odds in rivals)
    others = [(one.formula(settings) - prediction) * np.sqrt(odds / total) for one, odds in rivals]
    own = intervals.deviations(settings) * np.sqrt(intervals.correlation.inflation)
    deviations = np.nan_to_num(np.column_stack([own, *others]), posinf=0, neginf=0)
    spread, scatter = np.linalg.norm(deviations, axis=1), intervals.scatter(prediction)
    noise = np.fmax(scatter, 1e-6 * spread.max() + 1e-300)
    deviations = deviations / noise[:, None] * np.isfinite(prediction)[:, None]
    chosen = []
    for _ in range(count):
        chosen.append(int(np.square(deviations).sum(axis=1).argmax()))
        best = deviations[chosen[-1]]
        root = np.sqrt(1 + best @ best)
        deviations = deviations - np.outer(deviations @ best, best) / (root * (root + 1))
    return settings.iloc[chosen].assign(prediction=prediction[chosen], spread=spread[chosen])
