"""`Structure`: a template with unknown functions, such as m*f(p) + g(q)."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply, derivatives
from sapwood.formula.parsing import parse
from sapwood.formula.postfix import SUBSCRIPTED, fold, substitute
from sapwood.operators import OPERATORS, Operator, Operators, find_operators
from sapwood.operators.catalogue import NAME

MOST_FUNCTIONS = 8
# Any other name is an error, so that no misspelt function is taken for an unknown one.
_UNKNOWN = re.compile(r"[^\W\d_]\d*(_\w+)?")
_BRACKETS = re.compile(rf"`[^`]*`|{SUBSCRIPTED.pattern}|(?:({NAME.pattern})\s*)?(\()|([,)])")

# Each function's formula in its parameters, and each named constant as a formula of one number.
Parts = dict[str, list[Node]]


class Call(NamedTuple):
    function: str
    arguments: tuple[tuple[Node, ...], ...]


class Linearisation(NamedTuple):
    """The template's curve, and for each call its arguments, its values and the slope by those."""

    curve: np.ndarray
    arguments: Mapping[Call, np.ndarray]  # by (row, argument)
    values: Mapping[Call, np.ndarray]
    slopes: Mapping[Call, np.ndarray]


@dataclass(frozen=True)
class Structure:
    """In `outer`, a variable stands in the place of each of the `calls`, and is its key there."""

    text: str
    outer: tuple[Node, ...]
    calls: Mapping[str, Call]
    columns: Collection[str] = ()

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Its columns and its named constants, in order of appearance."""
        return Formula(tuple(self.skeleton)).variables

    @cached_property
    def skeleton(self) -> list[Node]:
        """With the sum of its arguments in the place of each call."""
        sums = {key: _sum(call.arguments) for key, call in self.calls.items()}
        return substitute(self.outer, sums)

    @cached_property
    def constants(self) -> list[str]:
        return [name for name in self.variables if name not in self.columns]

    @cached_property
    def parameters(self) -> dict[str, tuple[str, ...]]:
        """For each function. An argument that is always the same column has that column's name."""
        found = {}
        for function in dict.fromkeys(call.function for call in self.calls.values()):
            spare, names = self._spare_names(), list[str]()
            for given in zip(*(call.arguments for call in self.calls_of(function)), strict=True):
                is_column = set(given) == {given[0][:1]} and given[0][0] not in names
                names.append(str(given[0][0]) if is_column else next(spare))
            found[function] = tuple(names)
        return found

    @cached_property
    def has_moving_arguments(self) -> bool:
        """Whether a named constant is inside a call, as in f(x - v*t)."""
        arguments = (nodes for call in self.calls.values() for nodes in call.arguments)
        return any(set(nodes) & set(self.constants) for nodes in arguments)

    def _spare_names(self) -> Iterator[str]:
        names = itertools.chain("uvw", map("u{}".format, itertools.count(1)))
        taken = {*self.variables, *self.columns, *(call.function for call in self.calls.values())}
        return (name for name in names if name not in taken)

    def calls_of(self, function: str) -> list[Call]:
        return [call for call in self.calls.values() if call.function == function]

    def filled(self, parts: Mapping[str, Sequence[Node]]) -> list[Node]:
        """The template as it was written, with these parts in their places."""
        bodies = {}
        for key, (function, arguments) in self.calls.items():
            given = dict(zip(self.parameters[function], arguments, strict=True))
            bodies[key] = substitute(parts[function], given)
        named = {name: parts[name] for name in self.constants if name in parts}
        return substitute(substitute(self.outer, bodies), named)

    def formula(self, parts: Parts, columns: Sequence[str]) -> Formula:
        """Filled in. A minus before a number joins it, as it does when the text is read back."""
        nodes: list[Node] = []
        for node in self.filled(parts):
            if node == OPERATORS["neg"] and isinstance(last := nodes[-1], float):
                nodes[-1] = 0.0 - last
            else:
                nodes.append(node)
        return Formula(tuple(nodes), tuple(columns))

    def arguments(self, data: Data, constants: Mapping[str, Any]) -> dict[Call, np.ndarray]:
        columns = data.columns | dict(constants)
        return {
            call: np.column_stack([apply(nodes, columns) for nodes in call.arguments])
            for call in self.calls.values()
        }

    def linearised(
        self,
        data: Data,
        constants: Mapping[str, Any],
        arguments: Mapping[Call, np.ndarray],
        values: Mapping[Call, np.ndarray],
    ) -> Linearisation:
        columns = data.columns | dict(constants) | {k: values[c] for k, c in self.calls.items()}
        places = [at for at, node in enumerate(self.outer) if node in self.calls]
        curve, by_place = derivatives(self.outer, places, columns, len(data.y))
        slopes = dict.fromkeys(values, np.zeros(len(curve)))
        for at, slope in zip(places, np.nan_to_num(by_place.T, posinf=0, neginf=0), strict=True):
            call = self.calls[str(self.outer[at])]
            slopes[call] = slopes[call] + slope
        return Linearisation(curve, arguments, values, slopes)

    @np.errstate(all="ignore")
    def around(self, parts: Parts, data: Data) -> Linearisation:
        constants = {name: apply(parts[name], {}) for name in self.constants}
        arguments, values = self.arguments(data, constants), {}
        for call, X in arguments.items():
            given = dict(zip(self.parameters[call.function], X.T, strict=True))
            values[call] = np.broadcast_to(apply(parts[call.function], given), len(X))
        return self.linearised(data, constants, arguments, values)


def _sum(terms: Sequence[Sequence[Node]]) -> list[Node]:
    return [*terms[0], *(node for term in terms[1:] for node in (*term, OPERATORS["add"]))]


def structure_among(templates: Sequence[Any], operators: Operators = ()) -> Structure | None:
    """The template that calls unknown functions, if there is one. It must be alone."""
    found = list(filter(None, (read_structure(one, operators) for one in templates)))
    if found and len(templates) > 1:
        raise ValueError(
            f"template {found[0].text!r} has unknown functions, so it must be the only template."
        )
    return found[0] if found else None


def read_structure(template: Any, operators: Operators = ()) -> Structure | None:
    """None unless the text calls unknown functions. It does not yet know the table's columns."""
    text, own = str(template), find_operators(operators) if operators else ()
    known = list(OPERATORS | {operator.name: operator for operator in own})
    arities = {} if isinstance(template, Formula) else _arities(text, known)
    if not arities:
        return None
    if len(arities) > MOST_FUNCTIONS:
        raise ValueError(f"A template may have at most {MOST_FUNCTIONS} unknown functions.")
    unknown = [Operator(name, arity, np.positive) for name, arity in arities.items()]
    keys: dict[Call, str] = {}

    def branch(operator: Operator, arguments: list[list[Node]]) -> list[Node]:
        nodes = [node for argument in arguments for node in argument]
        if operator not in unknown:
            return [*nodes, operator]
        if set(nodes) & set(keys.values()):
            raise ValueError(f"template: {operator.name} cannot take another unknown function.")
        call = Call(operator.name, tuple(map(tuple, arguments)))
        return [keys.setdefault(call, f"\0{len(keys)}")]

    outer = fold(parse(text, (), [*own, *unknown]), lambda leaf: list[Node]([leaf]), branch)
    structure = Structure(text.strip(), tuple(outer), {key: call for call, key in keys.items()})
    if both := [name for name in arities if name in structure.variables]:
        raise ValueError(f"template: {both[0]} is both a function and a number. Is a * missing?")
    return structure


def _arities(text: str, known: Collection[str]) -> dict[str, int]:
    """Of the unknown functions. Brackets that do not match are left to the parser."""
    found: dict[str, int] = {}
    opened: list[list[Any]] = []
    for name, opens, sign in _BRACKETS.findall(text):
        if opens:
            opened.append([name if name not in known else "", 1])
            if opened[-1][0] and not _UNKNOWN.fullmatch(name):
                raise ValueError(
                    f"template: unknown function {name!r}; the known ones are {', '.join(known)}. "
                    "Name a function to search for by one letter, perhaps with a number or a "
                    "subscript, as in f, g2 or k_on."
                )
        elif sign == "," and opened:
            opened[-1][1] += 1
        elif sign and opened and (closed := opened.pop())[0]:
            found.setdefault(*closed)
    return {name: 1 for name, _ in opened if name} | found
