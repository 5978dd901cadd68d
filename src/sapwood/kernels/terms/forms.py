"""The shapes that a gene can take: an operator, with a place for at most one constant.

Every form can absorb a change in the scale of its arguments, so that a model found on rescaled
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

# A gene has one constant, so a user's operator of two arguments scales the second by this form.
SCALE = records.FLIP + 1


@dataclass(frozen=True)
class Form:
    """`pattern` is a formula in the arguments `a` and `b` and the constant `c`."""

    name: str
    pattern: tuple[Node, ...]
    constant: int = records.NO_CONSTANT
    odds: int = 2  # how often it is tried, beside the other forms of its arity
    cost: float = 2.0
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


def _form(name: str, text: str, constant: int = records.NO_CONSTANT, **traits: Any) -> Form:
    return Form(name, Formula.parse(text).nodes, constant, **traits)


_FIXED = (
    _form("variable", "c"),
    _form("intercept", "c", records.AS_LEVEL, cost=0),
    _form("sum", "a + c*b", records.AS_WEIGHT, odds=4, cost=2),
    _form("shift", "a + c", records.AS_SHIFT, odds=0, cost=2),
    _form("flip", "c - a", records.AS_CEILING, odds=0, cost=2),
)
_SPECIAL = {
    "add": (),
    "sub": (),
    "neg": (),
    "mul": (_form("mul", "a*b", odds=6, cost=1),),
    "div": (
        _form("div", "a/b", odds=4, cost=1.5),
        _form("inverse", "1/a", absorbed_size=2),
    ),
    "square": (_form("square", "square(a)", extra_size=1),),
    "sqrt": (_form("sqrt", "sqrt(a)"),),
    "abs": (_form("abs", "abs(a)"),),
    "log": (_form("log", "log(a)", extra_size=2, absorbed_size=2),),
    "pow": (_form("pow", "a**c", records.AS_EXPONENT, cost=3),),
    "sin": (_form("sin", "sin(c*a)", records.AS_RATE, odds=1, cost=7),),
    "asin": (_form("asin", "asin(c*a)", records.AS_UNIT, odds=1, cost=8),),
    "cos": (_form("cos", "cos(c*a)", records.AS_RATE, odds=1, cost=7),),
} | {
    name: (
        _form(f"{name}_level", f"{name}(a, c)", records.AS_LEVEL, odds=1, cost=7),
        _form(f"{name}_pair", f"{name}(a, c*b)", records.AS_RATIO, odds=1, cost=7),
    )
    for name in ("min", "max")
}


# Its two nodes count with the operator above it. Anywhere else, a weight absorbs them.
_SCALE = _form("scale", "c*a", records.AS_RATE, odds=0, extra_size=-2)
_MOST_DRAWS = records.PROBLEM["draws"].shape[1]


def form_name(operator: Operator) -> str:
    """A user's operator may be called `shift`, as a form is."""
    return f"custom {operator.name}" if operator.is_custom else operator.name


def _general_form(operator: Operator) -> Form:
    scaled, name = Formula.parse("c*a").nodes, form_name(operator)
    if operator.arity == 2:
        return Form(name, (*scaled, "b", operator), records.AS_RATE, cost=4, extra_size=2)
    with np.errstate(all="ignore"):
        near, *far = np.isfinite(operator(np.array([0.5, -3.0, 3.0])))
    kind = records.AS_UNIT if operator.is_custom and near and not any(far) else records.AS_RATE
    return Form(name, (*scaled, operator), kind, cost=4)


def forms_for(operators: Sequence[Operator]) -> tuple[Form, ...]:
    forms = [*_FIXED, *[_SCALE] * any(op.is_custom and op.arity == 2 for op in operators)]
    for op in operators:
        forms += _SPECIAL[op.name] if op.name in _SPECIAL else [_general_form(op)]
    draws = max(sum(form.odds for form in forms if form.arity == arity) for arity in (1, 2))
    if len(forms) > records.MAX_FORMS or draws > _MOST_DRAWS:
        raise ValueError(
            f"operators: these {len(operators)} are too many for the default search. "
            "There is always room for 16 of your own."
        )
    return tuple(forms)


def _bodies(form: Form) -> dict[str, Callable[..., None]]:
    def forward(c: Any, out: Any, a: Any, b: Any) -> None:
        out[:] = form.function(a, b, c)

    def backward(c: Any, adjoint: Any, a: Any, b: Any, of_b: Any, of_c: Any) -> None:
        """Passes the model's derivative by this gene's value on to its arguments and constant."""
        by_a, by_b, by_c = partials(form.function, a, b, c)
        if form.constant:
            of_c[:] = adjoint * by_c
        if form.arity == 2:
            of_b[:] = adjoint * by_b
        if form.arity:
            adjoint[:] = adjoint * by_a

    def bounds(c: Any, low: Any, high: Any, a: Any, a_high: Any, b: Any, b_high: Any) -> None:
        result = form.function(Interval(a, a_high), Interval(b, b_high), Interval(c, c))
        low[:], high[:] = result.low, result.high

    return {"forward": forward, "backward": backward, "bounds": bounds}


def describe(forms: Sequence[Form], table: np.ndarray) -> None:
    """Fill in the kernels' table of forms, compiling their loops."""
    for form, entry in zip(forms, table, strict=False):
        entry["arity"], entry["constant"], entry["cost"] = form.arity, form.constant, form.cost
        entry["size"] = len(form.pattern) - form.arity + form.extra_size
        entry["size_as_term"] = entry["size"] - form.absorbed_size
        entry["saved_by_shift"] = form.extra_size if form.name == "log" else 0
        plain = all(not isinstance(n, Operator) or n.name in ("add", "mul") for n in form.pattern)
        entry["effort"] = 1 if plain else 7 if form.name == "pow" else 2.5
        for kind, body in _bodies(form).items():
            entry[kind] = compile_loop(f"{kind}_{form.key}", body, np.float32).address
