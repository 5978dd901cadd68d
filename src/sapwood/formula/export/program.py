"""What is exported, and its formulas as statements of a programming language."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

import numpy as np

from sapwood.formula import Formula
from sapwood.formula.evaluation import POSITION, raw_columns
from sapwood.formula.export.sources import Source, source_of
from sapwood.formula.postfix import Node, fold
from sapwood.formula.printing import to_define
from sapwood.operators import OPERATORS, Operator
from sapwood.operators.codegen import ATOM, Language, Text, render
from sapwood.operators.custom import by_name
from sapwood.operators.recording import steps_of

# Past these, a part gets a statement of its own: parsers limit nesting, and readers length.
_DEEPEST = 24
_LONGEST = 400


class ExportedModel:
    """With two classes and one formula, the score of the first class is 0."""

    def __init__(
        self,
        formulas: Sequence[Formula],
        classes: Sequence[Any] | None,
        target: str | None,
        columns: Sequence[str] | None,
        features: bool,
    ) -> None:
        labels = tuple(map(_plain, () if classes is None else classes))
        if features and (labels or not formulas):
            raise ValueError("Features are one or more formulas, with no classes.")
        is_lone = len(formulas) == 1 and len(labels) in (0, 2)
        if not (features or is_lone or len(formulas) == len(labels) > 1):
            raise ValueError(f"{len(formulas)} formulas make no model of {len(labels)} classes.")
        by_name(operator for formula in formulas for operator in formula.custom_operators)
        encodings = formulas[0].encodings
        given = None if columns is None else tuple(map(str, columns))
        self.sources = _sources(formulas, given or ())
        used = tuple(dict.fromkeys(source.column for source in self.sources.values()))
        columns = raw_columns(encodings) or formulas[0].columns if given is None else given
        if columns is None and not all(map(POSITION.fullmatch, used)):
            columns = used
        self.places = _places(used, columns)  # of the columns in use, in order
        positions = {name: self.places[source.column] for name, source in self.sources.items()}
        # Whether a row can be an array of numbers.
        others = encodings.items() if given is None else ()
        every = [*self.sources.values(), *itertools.starmap(source_of, others)]
        self.is_numeric = all(source.is_number for source in every)
        self.formulas, self.classes, self.has_features = tuple(formulas), labels, features
        self.target = None if target is None else str(target)
        self.columns = columns  # None for x0, x1, ... of an array of any width
        self.positions = dict(sorted(positions.items(), key=lambda pair: pair[1]))  # by variable
        # One for each class, so that a softmax gives the probabilities. Or just the formulas.
        guarded = tuple(_guarded(formula, self.sources) for formula in formulas)
        self.scores = (Formula((0.0,)),) * (len(labels) > len(formulas)) + guarded
        # The name of the function that gives all of `scores`, unless there is just a number.
        self.several = "scores" if labels else "transform" if features else None
        subject = "" if target is None else f" of {self.target!a}"  # ASCII is safe in a comment
        self.title = f"{'Features' if features else 'A model'}{subject}, exported by Sapwood."


def _sources(formulas: Sequence[Formula], columns: Sequence[str]) -> dict[str, Source]:
    """A variable such as `effect[city]` is a plain input if the user lists it among the columns."""
    found = {}
    for formula in formulas:
        for name in formula.variables:
            encoding = formula.encodings.get(name)
            is_plain = encoding is None or (name in columns and name != encoding.column)
            found[name] = Source(name) if is_plain else source_of(name, encoding)
    return found


def _places(used: Sequence[str], columns: Sequence[str] | None) -> dict[str, int]:
    if columns is None:
        return {name: int(name[1:]) for name in sorted(used, key=lambda name: int(name[1:]))}
    counts, wanted = Counter(columns), set(used)
    if unclear := [name for name in used if counts[name] != 1]:
        raise ValueError(f"The model uses {unclear[0]!r}, which must be a column just once.")
    return {name: place for place, name in enumerate(columns) if name in wanted}


def _guarded(formula: Formula, sources: Mapping[str, Source]) -> Formula:
    """Plus 0 times each variable that may be NaN, if an operator could make a number of that."""
    nodes = list(formula.nodes)
    powers = (a for a, b in itertools.pairwise(nodes) if b == OPERATORS["pow"])
    if formula.definitions or not all(isinstance(a, float) and a for a in powers):
        for name in formula.variables:
            nodes += [0.0, name, OPERATORS["mul"], OPERATORS["add"]] * sources[name].may_be_unknown
    return Formula(tuple(nodes))


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if type(label) in (int, float, bool) else str(label)


@dataclass(frozen=True)
class Dialect:
    """Templates for the statements of a language."""

    language: Language
    read: str  # a column, with {name}, {position} and {column}
    assign: str = "{name} = {value}"
    # With none, each operator is spelled out where it is used.
    function: str = "def {name}({parameters}):\n{body}    return {result}\n"
    parameter: str = "{}"
    convert: str = ""  # makes a parameter a number of the library's kind
    helpers: Mapping[str, str] = field(default_factory=dict)  # source that a primitive needs


def block(lines: Iterable[str]) -> str:
    return indent("".join(f"{line}\n" for line in lines), "    ")


def identifiers(names: Iterable[str], prefix: str) -> dict[str, str]:
    """The prefix keeps users' names apart from every keyword, macro and name of our own."""
    found: dict[str, tuple[str, str]] = {}
    for number, name in enumerate(names):
        is_plain = prefix == "x_" and POSITION.fullmatch(name)
        stem = re.sub(r"\W", "_", name.removesuffix("]")[:40], flags=re.ASCII)
        identifier = name if is_plain else prefix + stem
        while identifier.lower() in found:  # SQL ignores case
            identifier += f"_{number}"
        found[identifier.lower()] = name, identifier
    return dict(found.values())


@np.errstate(all="ignore")
def _without_undefined_constants(nodes: Sequence[Node]) -> list[Node]:
    """With infinity or NaN in the place of a part such as 1/0, on which Python would raise."""
    written: list[Node] = []
    stack: list[tuple[int, np.float64 | None]] = []  # where a part starts, and any constant value
    for node in nodes:
        start, value = len(written), np.float64(node) if isinstance(node, float) else None
        written.append(node)
        if isinstance(node, Operator):
            starts, values = zip(*stack[-node.arity :], strict=True)
            del stack[-node.arity :]
            start, value = starts[0], None if None in values else np.float64(node(*values))
        if value is not None and not math.isfinite(value):
            written[start:] = [float(value)]
        stack.append((start, value))
    return written


# Gives a variable's value, from its source and its identifier; and then the definitions that this
# needs. With no value, the dialect's `read` will do.
Encoder = Callable[[Source, str], Sequence[str]]


class Program:
    """`definitions` are the functions to write first. After `lines`, `results` are the scores."""

    def __init__(
        self, model: ExportedModel, dialect: Dialect, encode: Encoder | None = None
    ) -> None:
        self._dialect = dialect
        self._helpers: dict[str, None] = {}
        scores = [self._prepared(formula.nodes) for formula in model.scores]
        operators = to_define([node for nodes in scores for node in nodes if dialect.function])
        self._functions = identifiers((operator.name for operator in operators), "op_")
        self.variables = identifiers(model.positions, "x_")
        own = [self._define(operator) for operator in operators]
        self.lines: list[str] = []
        for name, position in model.positions.items():
            self._read(model.sources[name], name, position, encode)
        self._n_named = 0
        self.results = [fold(nodes, self._leaf, self._branch).text for nodes in scores]
        self.definitions = [*self._helpers, *own]

    def _prepared(self, nodes: Sequence[Node]) -> Sequence[Node]:
        return _without_undefined_constants(nodes)

    def _read(self, source: Source, name: str, position: int, encode: Encoder | None) -> None:
        identifier = self.variables[name]
        if found := encode and encode(source, identifier):
            self.lines.append(self._dialect.assign.format(name=identifier, value=found[0]))
            self._helpers |= dict.fromkeys(found[1:])
        else:
            places = {"name": identifier, "position": position, "column": ascii(name)}
            self.lines.append(self._dialect.read.format(**places))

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

    def _leaf(self, node: str | float) -> Text:
        if isinstance(node, str):
            return Text(self.variables[node])
        return self._dialect.language.literal(node)

    def _branch(self, operator: Operator, arguments: list[Text]) -> Text:
        if operator.name not in self._functions or not operator.definition:
            return self._inline(operator, arguments)
        call = f"{self._functions[operator.name]}({', '.join(part.text for part in arguments)})"
        return self._limited(Text(call, ATOM, 1 + max(part.depth for part in arguments)))

    def _inline(self, operator: Operator, arguments: Sequence[Text]) -> Text:
        literal = self._dialect.language.literal
        return render(steps_of(operator), arguments, self._apply, literal, self._named)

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
