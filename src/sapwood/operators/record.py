"""The record that defines an operator."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from sapwood.operators.expression import Expression

NAME = re.compile(r"[^\W\d]\w*")


class Precedence(IntEnum):
    """How tightly printed text binds, as in Python."""

    LOOSEST = -1
    COMPARISON = 0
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
    # For names that no reader can be assumed to know.
    definition: str = field(default="", repr=False)
    # Of a user's operator, whose `function` is an `Expression`: it tells namesakes apart.
    fingerprint: str = field(default="", repr=False)

    @property
    def is_custom(self) -> bool:
        return bool(self.fingerprint)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def to_data(self) -> Any:
        """For JSON: a built-in operator's name, or all that defines a user's own."""
        if not isinstance(self.function, Expression):
            return self.name
        latex = self.latex.format("#1", "#2")
        return {"name": self.name, "latex": latex, "expression": self.function.to_data()}
