"""Primitives: what a node can be. Each is an operator, with a place for at most one constant.

Every primitive can absorb a change in the scale of its arguments, so that a model found on rescaled
columns is just as small in the user's own units.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply
from sapwood.kernels.loops import compile_loop
from sapwood.kernels.terms import records
from sapwood.operators import Operator
from sapwood.operators.derivatives import partials
from sapwood.operators.intervals import Interval
from sapwood.priors.criterion import kind_of, may_be_flat

# A node has one constant, so a user's operator of two arguments scales the second by this.
SCALE = records.FLIP + 1


@dataclass(frozen=True)
class Primitive:
    """`pattern` is a formula in the arguments `a` and `b` and the constant `c`."""

    name: str
    pattern: tuple[Node, ...]
    constant: int = records.NO_CONSTANT
    odds: int = 2  # how often it is tried, beside the other primitives of its arity
    extra_size: int = 0
    absorbed_size: int = 0

    @property
    def arity(self) -> int:
        return len({"a", "b"} & {node for node in self.pattern if isinstance(node, str)})

    @property
    def has_a_corner(self) -> bool:
        return self.name.startswith(("min_", "max_"))

    @property
    def key(self) -> str:
        """Names its compiled loops. Users' operators may share a name, but not a fingerprint."""
        last = self.pattern[-1]
        return (isinstance(last, Operator) and last.fingerprint) or self.name

    def function(self, a: Any, b: Any, c: Any) -> Any:
        return apply(self.pattern, {"a": a, "b": b, "c": c})


def _primitive(
    name: str, text: str, constant: int = records.NO_CONSTANT, **traits: Any
) -> Primitive:
    return Primitive(name, Formula.parse(text).nodes, constant, **traits)


_FIXED = (
    _primitive("variable", "c"),
    _primitive("intercept", "c", records.AS_LEVEL),
    _primitive("sum", "a + c*b", records.AS_WEIGHT, odds=4),
    _primitive("shift", "a + c", records.AS_SHIFT, odds=0),
    _primitive("flip", "c - a", records.AS_CEILING, odds=0),
)
_SPECIAL = {
    "add": (),
    "sub": (),
    "neg": (),
    "mul": (_primitive("mul", "a*b", odds=6),),
    "div": (
        _primitive("div", "a/b", odds=4),
        _primitive("inverse", "1/a", absorbed_size=2),
    ),
    "square": (_primitive("square", "square(a)", extra_size=1),),
    "sqrt": (_primitive("sqrt", "sqrt(a)"),),
    "abs": (_primitive("abs", "abs(a)"),),
    "log": (_primitive("log", "log(a)", extra_size=2, absorbed_size=2),),
    "pow": (_primitive("pow", "a**c", records.AS_EXPONENT),),
    "sin": (_primitive("sin", "sin(c*a)", records.AS_RATE, odds=1),),
    "asin": (_primitive("asin", "asin(c*a)", records.AS_UNIT, odds=1),),
    "cos": (_primitive("cos", "cos(c*a)", records.AS_RATE, odds=1),),
} | {
    name: (
        _primitive(f"{name}_level", f"{name}(a, c)", records.AS_LEVEL, odds=1),
        _primitive(f"{name}_pair", f"{name}(a, c*b)", records.AS_RATIO, odds=1),
    )
    for name in ("min", "max")
}


# Its two nodes count with the operator above it. Anywhere else, a weight absorbs them.
_SCALE = _primitive("scale", "c*a", records.AS_RATE, odds=0, extra_size=-2)
_MOST_DRAWS = records.PROBLEM["draws"].shape[1]


def primitive_name(operator: Operator) -> str:
    """A user's operator may be called `shift`, as a primitive is."""
    return f"custom {operator.name}" if operator.is_custom else operator.name


def _general(operator: Operator) -> Primitive:
    scaled, name = Formula.parse("c*a").nodes, primitive_name(operator)
    if operator.arity == 2:
        return Primitive(name, (*scaled, "b", operator), records.AS_RATE, extra_size=2)
    with np.errstate(all="ignore"):
        near, *far = np.isfinite(operator(np.array([0.5, -3.0, 3.0])))
    kind = records.AS_UNIT if operator.is_custom and near and not any(far) else records.AS_RATE
    return Primitive(name, (*scaled, operator), kind)


def primitives_for(operators: Sequence[Operator]) -> tuple[Primitive, ...]:
    primitives = [*_FIXED, *[_SCALE] * any(op.is_custom and op.arity == 2 for op in operators)]
    for op in operators:
        primitives += _SPECIAL[op.name] if op.name in _SPECIAL else [_general(op)]
    draws = max(
        sum(primitive.odds for primitive in primitives if primitive.arity == arity)
        for arity in (1, 2)
    )
    if len(primitives) > records.MAX_PRIMITIVES or draws > _MOST_DRAWS:
        raise ValueError(
            f"operators: these {len(operators)} are too many for the default search. "
            "There is always room for 16 that are your own or special functions."
        )
    return tuple(primitives)


def _bodies(primitive: Primitive) -> dict[str, Callable[..., None]]:
    def forward(c: Any, out: Any, a: Any, b: Any) -> None:
        out[:] = primitive.function(a, b, c)

    def backward(c: Any, adjoint: Any, a: Any, b: Any, of_b: Any, of_c: Any) -> None:
        """Passes the model's derivative by this node's value on to its arguments and constant."""
        by_a, by_b, by_c = partials(primitive.function, a, b, c)
        if primitive.constant:
            of_c[:] = adjoint * by_c
        if primitive.arity == 2:
            of_b[:] = adjoint * by_b
        if primitive.arity:
            adjoint[:] = adjoint * by_a

    def bounds(c: Any, low: Any, high: Any, a: Any, a_high: Any, b: Any, b_high: Any) -> None:
        result = primitive.function(Interval(a, a_high), Interval(b, b_high), Interval(c, c))
        low[:], high[:] = result.low, result.high

    return {"forward": forward, "backward": backward, "bounds": bounds}


def describe(primitives: Sequence[Primitive], table: np.ndarray) -> None:
    """Fill in the kernels' table of primitives, compiling their loops."""
    for primitive, entry in zip(primitives, table, strict=False):
        entry["arity"], entry["constant"] = primitive.arity, primitive.constant
        entry["kind"] = max(map(kind_of, primitive.pattern))
        entry["bends"] = entry["kind"] & records.WAVE or primitive.name in ("tanh", "erf")
        entry["may_be_flat"] = any(may_be_flat(node) for node in primitive.pattern)
        is_linear = primitive in _FIXED or primitive.name in ("mul", "scale")
        entry["n_linear"] = primitive.arity if is_linear else primitive.name == "div"
        entry["deepens"] = primitive not in (*_FIXED, _SCALE)
        entry["size"] = len(primitive.pattern) - primitive.arity + primitive.extra_size
        entry["size_as_term"] = entry["size"] - primitive.absorbed_size
        entry["saved_by_shift"] = primitive.extra_size if primitive.name == "log" else 0
        plain = all(
            not isinstance(n, Operator) or n.name in ("add", "mul") for n in primitive.pattern
        )
        entry["effort"] = 1 if plain else 7 if primitive.name == "pow" else 2.5
        for kind, body in _bodies(primitive).items():
            entry[kind] = compile_loop(f"{kind}_{primitive.key}", body, np.float32).address
