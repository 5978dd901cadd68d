"""Random numbers for kernels: SplitMix64, whose whole state is an array of one integer."""

import math

import numpy as np

from sapwood.kernels.compiling import helper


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
