"""Bootstrap replicates of an error rate, drawn without a pass over the rows."""

import math

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.randomness import uniform

_GUIDE_CELLS = 256


@helper
def _tabulate(errors: int, n_rows: int, cumulative: np.ndarray, guide: np.ndarray) -> None:
    """Binomial(n_rows, errors/n_rows) near its mode, with a guide to where each draw falls."""
    middle = len(cumulative) // 2
    odds = errors / (n_rows - errors)
    cumulative[middle] = up = down = 1.0
    for step in range(middle):
        up *= odds * max(0, n_rows - errors - step) / (errors + step + 1)
        down *= max(0, errors - step) / (odds * (n_rows - errors + step + 1))
        cumulative[middle + step + 1], cumulative[middle - step - 1] = up, down
    for count in range(1, len(cumulative)):
        cumulative[count] += cumulative[count - 1]
    cell, scale = 0, _GUIDE_CELLS / cumulative[-1]
    for count in range(len(cumulative)):
        cumulative[count] *= scale
        while cell < min(cumulative[count], _GUIDE_CELLS):
            guide[cell] = count
            cell += 1
    cumulative[-1] = _GUIDE_CELLS


@kernel
def error_rate_spread(
    errors: np.ndarray, order: np.ndarray, n_rows: int, n_replicates: int, stream: np.ndarray
) -> np.ndarray:
    """For each count of errors, the standard deviation of the error rate over fresh replicates.

    A replicate's count is exactly binomial. `order` sorts `errors`, so equal counts share a table.
    """
    spread = np.zeros(len(errors))
    space = np.empty(2 * int(3.5 * math.sqrt(n_rows) + 8) + 1)
    guide = np.empty(_GUIDE_CELLS, np.int64)
    tabulated = middle = 0
    for individual in order:
        count = errors[individual]
        if count == 0 or count == n_rows:
            continue
        if count != tabulated:
            middle = int(6.5 * math.sqrt(count * (1 - count / n_rows)) + 8)
            _tabulate(count, n_rows, space[: 2 * middle + 1], guide)
            tabulated = count
        total = squares = 0
        for _ in range(n_replicates):
            draw = uniform(stream) * _GUIDE_CELLS
            position = guide[np.uint64(draw)]
            position += space[np.uint64(position)] <= draw  # usually enough, and needs no branch
            while space[np.uint64(position)] <= draw:
                position += 1
            total += position - middle
            squares += (position - middle) ** 2
        variance = (squares - total * total / n_replicates) / (n_replicates - 1)
        spread[individual] = math.sqrt(variance) / n_rows
    return spread
