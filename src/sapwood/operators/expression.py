"""The primitives that operators are made of, tracers of them, and functions as lists of them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

MAX_STEPS = 200

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("bitwise_and", "bitwise_or", "invert")
_NUMERIC = (
    "add subtract multiply divide power negative square sqrt exp expm1 log log1p sin cos tan tanh "
    "arcsin arccos arctan absolute floor minimum maximum sinh cosh log10"
)
SPECIAL = ("erf", "erfc", "gamma", "gammaln")  # of scipy.special
# The functions that every tracer and every export knows, with their numbers of operands.
PRIMITIVES: dict[str, int] = (
    {name: getattr(np, name).nin for name in (*_NUMERIC.split(), *COMPARISONS, *LOGIC)}
    | dict.fromkeys(SPECIAL, 1)
    | {"where": 3}
)


class Tracer(NDArrayOperatorsMixin):
    """Takes an array's place, and sends each NumPy function to the rule of the same name."""

    rules: ClassVar[dict[str, Callable[..., Any]]]
    holds_others: ClassVar[bool] = False  # such a tracer takes any other kind for a number

    def lift(self, value: Any) -> Any:
        """A plain number as a tracer of this kind; a tracer as it is."""
        raise NotImplementedError

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if not self.holds_others and any(getattr(a, "holds_others", False) for a in arguments):
            return NotImplemented
        if name not in self.rules:
            raise TypeError(f"np.{name} cannot be part of an operator.")
        return self.rules[name](*map(self.lift, arguments))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._apply(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self._apply(function.__name__, arguments)

    def __bool__(self) -> bool:
        raise TypeError("An operator works on many rows at once: use np.where in place of `if`.")


@dataclass(frozen=True)
class _Special:
    """A function of scipy.special, which is slow to import, and which a tracer does not need."""

    __name__: str

    def __call__(self, a: Any) -> Any:
        if isinstance(a, Tracer):
            return a._apply(self.__name__, (a,))
        return getattr(import_module("scipy.special"), self.__name__)(a)


def primitive(name: str) -> Callable[..., Any]:
    """The function of this name, for numbers, arrays and tracers."""
    return _Special(name) if name in SPECIAL else getattr(np, name)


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
        """The result, for arguments that are numbers, arrays or tracers for them."""
        if len(arguments) != self.n_arguments:
            raise TypeError(f"Expected {self.n_arguments} argument(s), got {len(arguments)}.")
        values = list(arguments)
        for step in self.steps:
            if isinstance(step, str):
                values.append(np.float64(step))
            else:
                values.append(primitive(step[0])(*(values[i] for i in step[1:])))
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
