"""Stand-ins for arrays, which turn a NumPy function into something other than numbers."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("bitwise_and", "bitwise_or", "invert")
_NUMERIC = (
    "add subtract multiply divide power negative square sqrt exp expm1 log log1p sin cos tan tanh "
    "arcsin arccos arctan absolute floor minimum maximum"
)
# The NumPy functions that every tracer and every export knows, with their numbers of operands.
PRIMITIVES: dict[str, int] = {
    name: getattr(np, name).nin for name in (*_NUMERIC.split(), *COMPARISONS, *LOGIC)
} | {"where": 3}


class Tracer(NDArrayOperatorsMixin):
    """Sends arithmetic, NumPy's ufuncs and `np.where` to the rule of the same name."""

    rules: ClassVar[dict[str, Callable[..., Any]]]
    holds_others: ClassVar[bool] = False  # such a stand-in takes any other kind for a number

    def lift(self, value: Any) -> Any:
        """A plain number as a stand-in of this kind; a stand-in as it is."""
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
