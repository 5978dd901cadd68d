"""Random numbers for kernels: SplitMix64, whose whole state is an array of one integer.

Bootstrap replicates of an error rate are drawn from it too, without a pass over the rows.
"""

import math

import numpy as np

from sapwood.kernels.compiling import helper, kernel

_GUIDE_CELLS = 1024


def new_stream(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@helper
def random_bits(stream: np.ndarray) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def uniform(stream: np.ndarray) -> float:
    """From 0 up to, but never, 1."""
    return float(np.int64(random_bits(stream) >> np.uint64(11))) * 2.0**-53


@helper
def below(stream: np.ndarray, bound: int) -> int:
    """From 0 to `bound - 1`."""
    return math.trunc(uniform(stream) * bound)


@helper
def sign(stream: np.ndarray) -> int:
    return 2 * below(stream, 2) - 1


@helper
def log_uniform(stream: np.ndarray, low: float, high: float) -> float:
    return low * math.exp(uniform(stream) * math.log(high / low))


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
        end = min(math.ceil(cumulative[count]), _GUIDE_CELLS)
        for index in range(cell, end):
            guide[np.uint64(index)] = count
        cell = end
    cumulative[-1] = _GUIDE_CELLS


@helper
def _deviation(
    cumulative: np.ndarray, guide: np.ndarray, n_draws: int, stream: np.ndarray
) -> float:
    total = squares = 0
    bits = np.uint64(0)
    for number in range(n_draws):
        bits = bits >> np.uint64(32) if number & 1 else random_bits(stream)
        draw = np.int64(bits & np.uint64(2**32 - 1))
        count = guide[np.uint64(draw // (2**32 // _GUIDE_CELLS))]
        share = draw * (_GUIDE_CELLS / 2**32)
        while cumulative[np.uint64(count)] <= share:
            count += 1
        total += count
        squares += count * count
    return math.sqrt((squares - total * total / n_draws) / (n_draws - 1))


@kernel
def error_rate_spread(
    rates: np.ndarray, n_rows: int, n_replicates: int, stream: np.ndarray
) -> np.ndarray:
    """For each error rate, its standard deviation over fresh replicates of the rows.

    A replicate's count of errors is exactly binomial. Equal rates share one table of that.
    """
    first_with = np.full(n_rows + 1, -1, np.int32)
    next_alike = np.empty(len(rates), np.int32)
    for individual in range(len(rates)):
        errors = int(rates[individual] * n_rows + 0.5)
        next_alike[individual], first_with[errors] = first_with[errors], individual

    spread = np.zeros(len(rates))
    space = np.empty(2 * int(3.5 * math.sqrt(n_rows) + 4) + 1)
    guide = np.empty(_GUIDE_CELLS, np.int32)
    for errors in range(1, n_rows):
        individual = first_with[errors]
        if individual >= 0:
            middle = int(6 * math.sqrt(errors * (1 - errors / n_rows)) + 4)
            cumulative = space[: 2 * middle + 1]
            _tabulate(errors, n_rows, cumulative, guide)
            while individual >= 0:
                spread[individual] = _deviation(cumulative, guide, n_replicates, stream) / n_rows
                individual = next_alike[individual]
    return spread
