"""From a user's Python function to an `Expression`, by calling it once on tracers."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from sapwood.operators.catalogue import Operator
from sapwood.operators.expression import (
    COMPARISONS,
    LOGIC,
    MAX_STEPS,
    PRIMITIVES,
    Expression,
    Step,
    Tracer,
    read_step,
)
from sapwood.operators.rewrites import REWRITES

_MAX_ARGUMENTS = 8
_TOO_LONG = f"it takes more than {MAX_STEPS} steps"
_ROW_BY_ROW = "it must treat each row alone: use np.where in place of indexing or loops over rows"


class _Recorded(Tracer):
    """An argument's position, a number's `repr`, or a primitive's name with its operands."""

    def __init__(self, label: int | str, *operands: _Recorded) -> None:
        self.label, self.operands = label, operands
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)
        if self.depth > MAX_STEPS:
            raise ValueError(_TOO_LONG)

    def lift(self, value: Any) -> _Recorded:
        if isinstance(value, _Recorded):
            return value
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise TypeError(f"expected one real number for each row, got {value!r:.60}")
        return _Recorded(repr(float(value)))

    @property
    def is_truth(self) -> bool:
        return self.label in COMPARISONS or self.label in LOGIC

    def as_truth(self) -> _Recorded:
        return self if self.is_truth else _Recorded("not_equal", self, self.lift(0))

    def as_number(self) -> _Recorded:
        return _Recorded("where", self, self.lift(1), self.lift(0)) if self.is_truth else self

    def _apply(self, name: str, arguments: tuple[Any, ...], **options: Any) -> Any:
        if name in REWRITES:
            lifted = (None if value is None else self.lift(value) for value in arguments)
            return REWRITES[name](*lifted, **options)
        if name not in PRIMITIVES:
            known = ", ".join(sorted({*PRIMITIVES, *REWRITES}))
            raise TypeError(f"{name} is not supported. These are: {known}")
        if options or len(arguments) != PRIMITIVES[name]:
            raise TypeError(f"call np.{name} with {PRIMITIVES[name]} argument(s) and no options")
        n_truths = len(arguments) if name in LOGIC else name == "where"
        operands = [
            operand.as_truth() if index < n_truths else operand.as_number()
            for index, operand in enumerate(map(self.lift, arguments))
        ]
        if name == "power" and operands[1].label in ("1.0", "2.0"):
            return operands[0] if operands[1].label == "1.0" else _Recorded("square", operands[0])
        return _Recorded(name, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise TypeError(_ROW_BY_ROW)
        result = self._apply(ufunc.__name__, inputs)
        if "where" in options and "out" in options:
            return np.where(options["where"], result, options["out"][0])
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.lift(self._apply(function.__name__, arguments, **options))

    def astype(self, dtype: Any) -> _Recorded:
        return self.as_number()

    def clip(self, *ends: Any, **options: Any) -> Any:
        return np.clip(self, *ends, **options)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "it gets many rows at once. Use np.where in place of `if`, `& | ~` in place of "
            "`and or not`, and np.maximum in place of `max`"
        )

    def __float__(self) -> NoReturn:
        raise TypeError("it gets many rows at once. Use NumPy, as in np.sin in place of math.sin")

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("its arguments are arrays already: leave out np.array and np.asarray")

    def _refuse_rows(self, *arguments: Any) -> NoReturn:
        raise TypeError(_ROW_BY_ROW)

    __len__ = __iter__ = __getitem__ = __setitem__ = _refuse_rows

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`.{name}` is not supported: use NumPy's functions of one row")


def record(function: Callable[..., Any], n_arguments: int) -> Expression:
    """The steps that lead to the result, equal ones only once."""
    arguments = [_Recorded(position) for position in range(n_arguments)]
    with np.errstate(all="ignore"):
        result = arguments[0].lift(function(*arguments)).as_number()
    if isinstance(result.label, int):
        result = result * 1
    steps: dict[Step, int] = {}
    positions = {id(argument): position for position, argument in enumerate(arguments)}

    def visit(value: _Recorded) -> int:
        if id(value) not in positions:
            step = (value.label, *map(visit, value.operands)) if value.operands else value.label
            positions[id(value)] = steps.setdefault(step, n_arguments + len(steps))  # type: ignore[arg-type]
            if len(steps) > MAX_STEPS:
                raise ValueError(_TOO_LONG)
        return positions[id(value)]

    visit(result)
    return Expression(n_arguments, tuple(steps))


@lru_cache(256)
def steps_of(operator: Operator) -> Expression:
    return record(operator.function, operator.arity)


def count_arguments(function: Callable[..., Any]) -> int:
    """The positional arguments that have no default."""
    if isinstance(function, np.ufunc):
        return function.nin
    return sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in inspect.signature(function).parameters.values()
    )


def trace(function: Callable[..., Any], n_arguments: int, name: str) -> Expression:
    """The function's steps, checked against it on real numbers. `name` is for messages."""
    try:
        expression = record(function, n_arguments)
        _check_agreement(function, expression)
    except Exception as error:  # a user's function may raise anything
        raise ValueError(f"Cannot use {name}: {str(error).rstrip('.')}.") from error
    return expression


def _check_agreement(function: Callable[..., Any], expression: Expression) -> None:
    rng, shape = np.random.default_rng(0), (expression.n_arguments, 300)
    points = rng.normal(size=shape) * rng.choice([0.3, 1, 10], shape)
    with np.errstate(all="ignore"):
        expected, found, _ = np.broadcast_arrays(
            np.asarray(function(*points.copy()), np.float64), expression(*points), points[0]
        )
        agrees = np.isclose(found, expected, rtol=1e-7, atol=1e-9, equal_nan=True)
    if not agrees.all():
        row = agrees.argmin()
        raise ValueError(
            f"at {points[:, row].tolist()} it gives {expected[row]}, but the steps recorded from "
            f"it give {found[row]}. It must depend on its arguments alone: no random numbers, "
            "no state that changes between calls, and no rounding to another type"
        )


def expression_from_data(data: Any) -> Expression:
    """The way back from `Expression.to_data`. It runs nothing but NumPy's primitives."""
    match data:
        case {"n_arguments": int(count), "steps": list(steps)} if (
            0 < count <= _MAX_ARGUMENTS and 0 < len(steps) <= MAX_STEPS
        ):
            try:
                read = tuple(read_step(step, count + i) for i, step in enumerate(steps))
                # Recording it again drops idle steps, and keeps truths apart from numbers.
                return record(Expression(count, read), int(count))
            except (TypeError, ValueError) as error:
                raise ValueError(f"Cannot read a saved function: {error}.") from None
    raise ValueError(f"A saved function needs `n_arguments` and from 1 to {MAX_STEPS} `steps`.")
