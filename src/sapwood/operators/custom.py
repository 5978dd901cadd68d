"""Users' own operators."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, overload

import numpy as np

from sapwood.operators.catalogue import INFIX, NAME, OPERATORS, UNRESERVED, Operator
from sapwood.operators.codegen import definition
from sapwood.operators.expression import Expression
from sapwood.operators.recording import count_arguments, expression_from_data, trace

# Names or symbols, operators, and functions to make operators of; or names in one string.
Operators = str | Iterable[str | Callable[..., Any]]

_LONGEST_NAME = 60
_LONGEST_LATEX = 200


@overload
def operator(
    function: Callable[..., Any], name: str | None = None, latex: str = ""
) -> Operator: ...
@overload
def operator(
    *, name: str | None = None, latex: str = ""
) -> Callable[[Callable[..., Any]], Operator]: ...
def operator(
    function: Callable[..., Any] | None = None, name: str | None = None, latex: str = ""
) -> Any:
    r"""Make an operator of a NumPy function of one or two arguments. Also works as a decorator.

    The function's steps are recorded now, and it is never called again.

    Parameters
    ----------
    function : callable, optional
        Computes each row's value from its arguments alone.
    name : str, optional
        How it prints. By default, the function's own name.
    latex : str, optional
        Its symbol, such as `\sigma`, or a pattern with `#1` and `#2` for its arguments.

    Returns
    -------
    Operator or callable
        The operator, to list in `operators`. Without `function`, a decorator that makes one.

    Examples
    --------
    >>> operator(lambda a: a * a * a, name="cube").definition
    'cube(a) = a*a*a'
    """
    if function is None:
        return partial(operator, name=name, latex=latex)
    if not callable(function):
        raise ValueError(f"An operator is made from a function, not from {function!r}.")
    if isinstance(function, Operator):
        name, arity = name or function.name, function.arity
    else:
        name, arity = name or getattr(function, "__name__", ""), count_arguments(function)
    _check_head(name, arity)
    return _from_expression(name, trace(function, arity, name), latex)


def operator_from_data(data: Any) -> Operator:
    """The way back from `Operator.to_data`. No code is run."""
    match data:
        case str() if data in OPERATORS:
            return OPERATORS[data]
        case {"name": str(name), "latex": str(latex), "expression": steps}:
            expression = expression_from_data(steps)
            _check_head(name, expression.n_arguments)
            return _from_expression(name, expression, latex)
    raise ValueError("A saved operator is a built-in name, or has a name, latex and an expression.")


def _check_head(name: Any, arity: int) -> None:
    if not (isinstance(name, str) and len(name) <= _LONGEST_NAME and NAME.fullmatch(name)):
        raise ValueError(
            f"An operator's name must be an identifier of at most {_LONGEST_NAME} characters, not "
            f"{name!r:.80}. Give one with sapwood.operator(function, name=...)."
        )
    if name in OPERATORS and name not in UNRESERVED:
        raise ValueError(
            f"{name} is a built-in operator: list it as {name!r}, or give yours another name."
        )
    if arity not in (1, 2):
        raise ValueError(
            f"An operator takes one or two arguments, but {name} takes {arity}. "
            "Give any others default values."
        )


def _from_expression(name: str, expression: Expression, latex: str) -> Operator:
    arity = expression.n_arguments
    for position in range(arity):
        if not expression.uses(position):
            raise ValueError(
                f"The result of {name} does not depend on its argument {position + 1}. "
                "Return a value computed from each argument."
            )
    return Operator(
        name,
        arity,
        expression,
        _latex_template(latex, arity),
        definition=definition(name, "ab"[:arity], expression),
        fingerprint=expression.fingerprint,
    )


def _latex_template(latex: Any, arity: int) -> str:
    places = ["#1", "#2"][:arity]
    if isinstance(latex, str) and latex and "#" not in latex and "{0}" not in latex:
        latex += rf"\left({', '.join(places)}\right)"
    if latex != "" and not (
        isinstance(latex, str)
        and len(latex) <= _LONGEST_LATEX
        and latex.isprintable()
        and sorted(re.findall("#.?", latex)) == places
    ):
        raise ValueError(
            rf"latex must be a short symbol, such as r'\sigma', or a pattern with "
            f"{' and '.join(places)} once each, not {latex!r:.80}."
        )
    return latex.replace("{", "{{").replace("}", "}}").replace("#1", "{0}").replace("#2", "{1}")


def find_operators(given: Operators) -> tuple[Operator, ...]:
    """The built-in operators in the order of the catalogue, and then the user's own by name."""
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    if not isinstance(given, Iterable):
        raise ValueError(f"operators must be a list or a string of names, not {given!r}.")
    found = by_name(map(_find, given))
    if not found:
        raise ValueError("operators is empty: give at least one, such as '+'.")
    # A set has no order of its own, and the same seed must give the same formula.
    return tuple(found[name] for name in OPERATORS | dict(sorted(found.items())) if name in found)


def by_name(operators: Iterable[Operator]) -> dict[str, Operator]:
    found: dict[str, Operator] = {}
    for each in operators:
        if (first := found.setdefault(each.name, each)) is not each and first != each:
            raise ValueError(f"Two different operators are named {each.name}: rename one.")
    return found


def _find(given: Any) -> Operator:
    known = OPERATORS | INFIX
    if isinstance(given, Operator):
        return given
    if callable(given):
        name = given.__name__ if isinstance(given, np.ufunc) else None
        same = (op for op in known.values() if op.function is given or op.function.__name__ == name)
        return next(same, None) or operator(given)
    if not isinstance(given, str) or given not in known:
        raise ValueError(
            f"Unknown operator {given!r}. Choose from: {' '.join(known)}. "
            "Give an operator of your own as itself, not by name."
        )
    return known[given]
