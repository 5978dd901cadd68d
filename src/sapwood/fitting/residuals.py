"""What the errors around a search's choice say: of their correlation, and of known error bars."""

from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.data.outliers import has_a_stray_cell
from sapwood.fitting.constants import inexact_constants
from sapwood.fitting.correlation import Correlation, correlation_around
from sapwood.fitting.estimates import notes_on_sigma
from sapwood.model import Result

_MOST_ROWS = 100_000


def as_the_noise_weighs(result: Result, data: Data) -> Data:
    """Without outliers, if the search inferred the noise."""
    if not result.noise:
        return data
    data = data.take(~has_a_stray_cell(data))
    precisions, _, is_outlier = result.noise.weigh(data, result.chosen.formula(data.X))
    return data._replace(weights=data.weights * precisions).take(~is_outlier)


def correlation_in_rows(result: Result, data: Data, weights: np.ndarray) -> Correlation:
    """The rows are in the user's order. Of a long table, evenly spaced ones stand for the rest."""
    step = 1 + np.count_nonzero(weights) // _MOST_ROWS
    data = data._replace(weights=weights).take(np.flatnonzero(weights)[::step])
    found = correlation_around(
        result.chosen.formula, as_the_noise_weighs(result, data), result.loss
    )
    return found._replace(inflation=found.inflation * step) if found.order else found


def _chi_square(result: Result, data: Data, weights: np.ndarray) -> tuple[float, int]:
    """Also its degrees of freedom."""
    formula, n_rows = result.chosen.formula, int(np.count_nonzero(weights))
    chi_square = float(np.nansum(weights * (data.y - formula(data.X)) ** 2))
    return chi_square, max(n_rows - len(inexact_constants(formula.nodes)), 1)


def as_sigma_says(result: Result, data: Data, rows: Data, weights: np.ndarray) -> Data:
    """`data` with errors as large as known error bars say. The `weights` of `rows` give those."""
    if "has_sigma" not in result.details:
        return data
    (chi_square, freedom), curve = _chi_square(result, rows, weights), result.chosen.formula(data.X)
    return data._replace(y=curve + (data.y - curve) * np.sqrt(freedom / (chi_square or freedom)))


def reviewed(result: Result, data: Data, weights: np.ndarray, has_sigma: bool) -> Result:
    notes = [*result.notes, *correlation_in_rows(result, data, weights).notes()]
    if not has_sigma:
        return replace(result, notes=notes)
    chi_square, freedom = _chi_square(result, data, weights)
    return replace(
        result,
        notes=[*notes, *notes_on_sigma(chi_square, freedom)],
        noise_in_words=f"Chi-square is {chi_square:.4g}, for {freedom:,} degrees of freedom.",
        details={**result.details, "has_sigma": True},
    )
