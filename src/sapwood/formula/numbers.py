"""Numbers that have a short exact spelling: fractions, multiples of π and their square roots."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

# Below 0 in degrees Celsius, Fahrenheit and Réaumur. Like π, they are defined and never fitted.
ABSOLUTE_ZEROS = (273.15, 459.67, 218.52)


class Exact(NamedTuple):
    """`numerator/denominator * π**pi_power`, or the square root of that."""

    numerator: int
    denominator: int
    pi_power: int = 0
    is_root: bool = False

    @property
    def value(self) -> float:
        number = self.numerator / self.denominator * math.pi**self.pi_power
        return math.sqrt(number) if self.is_root else number

    @property
    def complexity(self) -> int:
        """About how many numbers are as simple as this one."""
        spelling = (1, 4, 16)[abs(self.pi_power)] * (8 if self.is_root else 1)
        return self.numerator * self.denominator * spelling


@cache
def exact_numbers() -> tuple[list[Exact], np.ndarray, np.ndarray]:
    """The positive ones in order, with their values and their complexities."""
    simplest: dict[float, Exact] = {}
    small = range(1, 33)
    for spec in itertools.product(small, small, (0, 1, -1, 2, -2), (False, True)):
        number = Exact(*spec)
        if number.complexity <= 600:
            key = round(number.value, 12)
            if key not in simplest or number.complexity < simplest[key].complexity:
                simplest[key] = number
    numbers = [simplest[key] for key in sorted(simplest)]
    return numbers, np.array([n.value for n in numbers]), np.array([n.complexity for n in numbers])


def as_exact(value: float) -> Exact | None:
    """The spelling of `abs(value)`, if it has one."""
    numbers, values, _ = exact_numbers()
    index = int(values.searchsorted(abs(value) * (1 - 1e-14)))
    found = index < len(numbers) and values[index] <= abs(value) * (1 + 1e-14)
    return numbers[index] if found else None
