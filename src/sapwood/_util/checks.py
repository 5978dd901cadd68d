"""Checks of settings, with messages that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, exclusive: bool = False
) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (low < number < high if exclusive else low <= number <= high and number < math.inf):
        words = ("above", "below") if exclusive else ("of at least", "at most")
        upper = f" and {words[1]} {high}" if high < math.inf else ""
        raise ValueError(f"{name} must be a number {words[0]} {low}{upper}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
