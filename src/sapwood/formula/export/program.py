"""Formulas as statements of a programming language."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import indent

import numpy as np

from sapwood.formula.evaluation import POSITION
from sapwood.formula.export.model import Model
from sapwood.formula.postfix import Node, fold
from sapwood.formula.printing import to_define
from sapwood.operators import Operator
from sapwood.operators.recording import steps_of
from sapwood.operators.spelling import ATOM, Language, Text, spell

# Past these, a part gets a statement of its own: parsers limit nesting, and readers length.
_DEEPEST = 24
_LONGEST = 400

_Part = tuple[Text, np.float64 | None]  # with its value, if it is constant


@dataclass(frozen=True)
class Dialect:
    """Templates for the statements of a language."""

    language: Language
    read: str  # a column, with {name}, {position} and {column}
    assign: str = "{name} = {value}"
    function: str = "def {name}({parameters}):\n{body}    return {result}\n"
    parameter: str = "{}"
    convert: str = ""  # makes a parameter a number of the library's kind
    helpers: Mapping[str, str] = field(default_factory=dict)  # source that a primitive needs


def block(lines: Iterable[str]) -> str:
    return indent("".join(f"{line}\n" for line in lines), "    ")


def _identifiers(names: Iterable[str], prefix: str) -> dict[str, str]:
    """The prefix keeps users' names apart from every keyword, macro and name of our own."""
    found: dict[str, str] = {}
    for number, name in enumerate(names):
        is_plain = prefix == "x_" and POSITION.fullmatch(name)
        identifier = name if is_plain else prefix + re.sub(r"\W", "_", name[:40], flags=re.ASCII)
        while identifier in found:
            identifier += f"_{number}"
        found[identifier] = name
    return {name: identifier for identifier, name in found.items()}


class Program:
    """`definitions` are the functions to write first. After `lines`, `results` are the scores."""

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._dialect = dialect
        self._helpers: dict[str, None] = {}
        operators = to_define([node for formula in model.formulas for node in formula.nodes])
        self._functions = _identifiers((operator.name for operator in operators), "op_")
        self._variables = _identifiers(model.positions, "x_")
        own = [self._define(operator) for operator in operators]
        self.lines = [
            dialect.read.format(name=self._variables[name], position=position, column=ascii(name))
            for name, position in model.positions.items()
        ]
        self._n_named = 0
        self.results = [self._write(formula.nodes) for formula in model.scores]
        self.definitions = [*self._helpers, *own]

    def _define(self, operator: Operator) -> str:
        dialect, names = self._dialect, "ab"[: operator.arity]
        self.lines = [dialect.convert.format(name) for name in names if dialect.convert]
        self._n_named = 0
        result = self._inline(operator, list(map(Text, names)))
        return dialect.function.format(
            name=self._functions[operator.name],
            parameters=", ".join(map(dialect.parameter.format, names)),
            body=block(self.lines),
            result=result.text,
        )

    def _write(self, nodes: Sequence[Node]) -> str:
        with np.errstate(all="ignore"):
            return fold(nodes, self._leaf, self._branch)[0].text

    def _leaf(self, node: str | float) -> _Part:
        if isinstance(node, str):
            return Text(self._variables[node]), None
        return self._dialect.language.literal(node), np.float64(node)

    def _branch(self, operator: Operator, arguments: list[_Part]) -> _Part:
        texts, values = zip(*arguments, strict=True)
        value = None if None in values else np.float64(operator(*values))
        if value is not None and not math.isfinite(value):  # Python raises on 1.0/0.0
            return self._leaf(float(value))
        if not operator.definition:
            return self._inline(operator, texts), value
        call = f"{self._functions[operator.name]}({', '.join(text.text for text in texts)})"
        return self._limited(Text(call, ATOM, 1 + max(text.depth for text in texts))), value

    def _inline(self, operator: Operator, arguments: Sequence[Text]) -> Text:
        literal = self._dialect.language.literal
        return spell(steps_of(operator), arguments, self._apply, literal, self._named)

    def _apply(self, primitive: str, operands: Sequence[Text]) -> Text:
        if primitive in self._dialect.helpers:
            self._helpers[self._dialect.helpers[primitive]] = None
        return self._limited(self._dialect.language.apply(primitive, operands))

    def _limited(self, part: Text) -> Text:
        return self._named(part) if part.depth > _DEEPEST or len(part.text) > _LONGEST else part

    def _named(self, part: Text) -> Text:
        self._n_named += 1
        self.lines.append(self._dialect.assign.format(name=f"t{self._n_named}", value=part.text))
        return Text(f"t{self._n_named}")
