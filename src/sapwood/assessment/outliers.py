"""The rows that a fit leaves out, which its score does too."""

from typing import Any

import numpy as np

from sapwood.assessment.rows import Rows, raw_columns
from sapwood.data import Data
from sapwood.data.encodings import Number
from sapwood.data.outliers import has_a_stray_cell


def has_inputs(model: Any, rows: Rows) -> np.ndarray:
    """Named constants are fitted only to the rows that have all of the formula's inputs."""
    schema, needed = model.result_.model.schema, model.result_.details.get("needed", ())
    columns = [
        one.column
        for one in map(schema.encodings.get, needed)
        if isinstance(one, Number) and f"missing[{one.column}]" not in needed
    ]
    if not columns:
        return np.ones(len(rows), bool)
    table = raw_columns(schema, rows.X)
    return np.all([table[name].notna() for name in columns], axis=0)


def find_outliers(model: Any, rows: Rows, predicted: np.ndarray) -> np.ndarray:
    """Whether each row has a stray cell, or a target far from its prediction for no reason.

    Only `loss="auto"` has any.
    A prediction that goes wild is the formula's fault, so that row still counts.
    """
    result, found = model.result_, np.zeros(len(rows), bool)
    if not result.noise:
        return found
    y, weights = rows.target.to_numpy(float), rows.weights
    for batch in rows.batches(model):
        X = model.encode(rows.take(batch).X).to_numpy()
        data = Data(X, y[batch], weights[batch], result.model.schema.widened(X))
        is_stray = has_a_stray_cell(data)
        kept = np.flatnonzero(~is_stray & (data.weights > 0))
        data, means = data.take(kept), predicted[batch][kept]
        with np.errstate(all="ignore"):
            is_far = result.noise.weigh(data, means).is_outlier
        others = data.y[~is_far]
        is_tame = np.abs(means - np.median(others)) <= np.ptp(others)
        is_stray[kept] = is_far & is_tame
        found[batch] = is_stray
    return found
