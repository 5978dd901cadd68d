"""The record that defines an operator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class Precedence(IntEnum):
    """How tightly printed text binds, as in Python."""

    SUM = 1
    PRODUCT = 2
    SIGN = 3
    POWER = 4
    ATOM = 5


@dataclass(frozen=True)
class Operator:
    """An operator: its name, what it computes and how it prints.

    `function` is the only statement of what it computes. Called on arrays it gives values; called
    on the stand-ins of `tracing` it gives vector machine code and SymPy expressions.
    """

    name: str
    arity: int
    function: Callable[..., Any] = field(compare=False, repr=False)
    latex: str = field(default="", repr=False)  # with {0} and {1} for the arguments
    symbol: str = field(default="", repr=False)  # without one, it prints as a call
    precedence: Precedence = field(default=Precedence.ATOM, repr=False)
    definition: str = field(
        default="", repr=False
    )  # for names that no reader can be assumed to know
