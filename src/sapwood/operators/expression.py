"""A function as plain data: a short list of steps, each a primitive that every tracer knows."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.operators.tracing import PRIMITIVES

MAX_STEPS = 200

# The `repr` of a number, or a primitive's name followed by the positions of its operands.
Step = str | tuple[Any, ...]


@dataclass(frozen=True)
class Expression:
    """Positions count the arguments and then the steps. The last step is the result.

    Make one with `recording.trace` or `recording.expression_from_data`.
    """

    n_arguments: int
    steps: tuple[Step, ...]

    def __call__(self, *arguments: Any) -> Any:
        """The result, for arguments that are numbers, arrays or stand-ins for them."""
        if len(arguments) != self.n_arguments:
            raise TypeError(f"Expected {self.n_arguments} argument(s), got {len(arguments)}.")
        values = list(arguments)
        for step in self.steps:
            if isinstance(step, str):
                values.append(np.float64(step))
            else:
                values.append(getattr(np, step[0])(*(values[i] for i in step[1:])))
        return values[-1]

    @cached_property
    def operands(self) -> tuple[int, ...]:
        """Each position, as often as a step reads it."""
        return tuple(i for step in self.steps if not isinstance(step, str) for i in step[1:])

    def uses(self, argument: int) -> bool:
        return argument in self.operands

    @cached_property
    def fingerprint(self) -> str:
        """The same in every process, and different for every other expression."""
        return hashlib.sha256(repr((self.n_arguments, self.steps)).encode()).hexdigest()[:32]

    def to_data(self) -> dict[str, Any]:
        """For JSON."""
        steps = [step if isinstance(step, str) else list(step) for step in self.steps]
        return {"n_arguments": self.n_arguments, "steps": steps}


def read_step(data: Any, position: int) -> Step:
    """A step from JSON data. It may read only earlier positions."""
    match data:
        case str() if len(data) < 32:
            return repr(float(data))
        case [str(name), *operands] if len(operands) == PRIMITIVES.get(name) and all(
            type(operand) is int and 0 <= operand < position for operand in operands
        ):
            return (name, *operands)
    raise ValueError(f"position {position} is neither a number nor a known step")
