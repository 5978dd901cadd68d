"""From the arguments of `fit` to the rows that the default search works on."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from sapwood.learning.layers import split_off
from sapwood.learning.objective import Sample
from sapwood.learning.wild_rows import tempered
from sapwood.operators import CustomLoss, Loss
from sapwood.operators.custom_loss import check_on_rows
from sapwood.search.numbers.members import Validation
from sapwood.search.rows import Rows

_MOST_CELLS_TO_SORT = 50_000
_MOST_COPIES = 4
_HELD_OUT_GROUPS = 0.25


def training_sample(
    rows: Rows, sample_weight: Any, groups: Any, names: tuple[str, ...], loss: Loss | None = None
) -> tuple[Sample, np.ndarray | None]:
    """The rows that have any weight, and the number of each one's group."""
    n_rows = len(rows.y)
    weights = check_weights(sample_weight, n_rows)
    if groups is not None:
        if np.shape(groups) != (n_rows,):
            raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
        groups = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0][weights > 0]
    if not weights.all():
        rows, weights = rows.take(np.flatnonzero(weights)), weights[weights > 0]
    if isinstance(loss, CustomLoss):
        check_on_rows(loss, rows.y, rows.y.mean(), weights)
        if loss.takes_weights:  # what they mean is then for the loss to say
            return Sample(*rows, np.ones(len(weights)), names, weights), groups
    if groups is None and rows.X.size <= _MOST_CELLS_TO_SORT:
        rows, weights = _without_copies(rows, weights)
    weights = weights / weights.max()
    return Sample(rows.X, rows.y, weights / weights.mean(), names), groups


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have one value for each of the {n_rows} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return weights


def _without_copies(rows: Rows, weights: np.ndarray) -> tuple[Rows, np.ndarray]:
    """A copy of a row is no new evidence, so it becomes weight."""
    order = np.lexsort((rows.y, *rows.X.T))
    rows, weights = rows.take(order), weights[order]
    firsts = _firsts_of_copies(rows)
    if firsts is None:
        return rows, weights
    return rows.take(firsts), np.add.reduceat(weights, firsts)


def _firsts_of_copies(ordered: Rows) -> np.ndarray | None:
    """None where repeats are real measurements: if equal inputs also come with different
    targets, or if the columns have so few values that rows must repeat."""
    is_new = np.append(True, (ordered.X[1:] != ordered.X[:-1]).any(axis=1))
    if (np.diff(ordered.y)[~is_new[1:]] != 0).any():
        return None
    firsts = np.flatnonzero(is_new)
    most_values = max(len(np.unique(column)) for column in ordered.X[firsts].T)
    if len(firsts) < len(is_new) / _MOST_COPIES or most_values < max(8, 0.8 * len(firsts)):
        return None
    return firsts


def cases_in_a_row(rows: Rows, weights: np.ndarray) -> float:
    """Whole weights count cases wherever the same rows, written out, would be real repeats."""
    if (weights % 1).any() or weights.max() == 1 or rows.X.size > _MOST_CELLS_TO_SORT:
        return 1.0
    rows, weights = rows.take(np.flatnonzero(weights)), weights[weights > 0]
    are_real = _firsts_of_copies(rows.take(np.lexsort((rows.y, *rows.X.T)))) is None
    return float(weights.mean()) if are_real else 1.0


def split_for_validation(
    sample: Sample,
    given: Rows | None,
    groups: np.ndarray | None,
    loss: Loss,
    rng: np.random.Generator,
) -> tuple[Sample, Validation | None]:
    """The rows to search on, and any rows that choose among the front."""
    if given and groups is not None:
        raise ValueError("Give validation rows or groups, not both.")
    if given:
        n_rows = len(given.y)
        rows = Sample(*given, np.ones(n_rows), sample.names)
        return sample, Validation(rows, tempered(rows, loss), np.arange(n_rows))
    if groups is None:
        return sample, None
    labels = np.unique(groups)
    if len(labels) < 2:
        raise ValueError("groups must have at least two different values.")
    held_out = np.isin(groups, split_off(rng.permutation(labels), _HELD_OUT_GROUPS)[1])
    rows = sample.take(held_out)
    return sample.take(~held_out), Validation(rows, tempered(rows, loss), groups[held_out], sample)
