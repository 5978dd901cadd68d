"""One SELECT, in the SQL that SQLite and DuckDB share. An undefined step gives NULL."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.formula.export.program import Dialect, Encoder, ExportedModel, Program
from sapwood.formula.export.sources import Source
from sapwood.formula.export.sql_cells import encode, literal, quoted
from sapwood.formula.postfix import Node
from sapwood.operators import OPERATORS, Operator, codegen
from sapwood.operators.codegen import ATOM, COMPARISON, PRODUCT, SUM, Language, Rule, Text
from sapwood.operators.expression import PRIMITIVES
from sapwood.operators.recording import record, steps_of
from sapwood.operators.special import SPELLED_OUT

# SQLite's parser has a stack of 100, for subqueries and brackets together.
_DEEPEST = 8
_MOST_NESTED_QUERIES = 6
_LONGEST = 1000
# It also pastes a subquery's steps in wherever they are used, and computes each copy.
_MOST_PASTED_CHARACTERS = 200_000

_GUARDED = {
    "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
    "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
    "log10": "LOG10(CASE WHEN {0} > 0 THEN {0} END)",
    "log1p": "LN(CASE WHEN {0} > -1 THEN 1 + {0} END)",
    "arcsin": "ASIN(CASE WHEN ABS({0}) <= 1 THEN {0} END)",
    "arccos": "ACOS(CASE WHEN ABS({0}) <= 1 THEN {0} END)",
    # To DuckDB, NaN is above every number, so these ask only what is below 0.
    "minimum": "CASE WHEN {0} - {1} < 0 THEN {0} WHEN {1} - {0} <= 0 THEN {1} END",
    "maximum": "CASE WHEN {1} - {0} < 0 THEN {0} WHEN {0} - {1} <= 0 THEN {1} END",
    "power": "CASE WHEN {0} >= 0 OR {1} = FLOOR({1}) THEN POWER({0}, {1}) END",
    "root": "POWER(CASE WHEN {0} >= 0 THEN {0} END, {1})",
} | {f: f.upper() + "(CASE WHEN ABS({0}) < 1e308 THEN {0} END)" for f in ("sin", "cos", "tan")}
_SQL = Dialect(
    Language(
        {name: codegen.call(codegen.short_name(name).upper(), name) for name in PRIMITIVES}
        | codegen.ARITHMETIC
        | codegen.comparisons("< <= > >= = <>")
        | codegen.logic("AND", "OR", "NOT ")
        | {name: Rule(template) for name, template in _GUARDED.items()}
        | {name: Rule(_GUARDED[name], needs=(PRODUCT, PRODUCT)) for name in ("minimum", "maximum")}
        | {
            "divide": Rule("{0}/NULLIF({1}, 0)", PRODUCT, (PRODUCT,)),
            # As with NaN, the opposite of what cannot be told is true.
            "not_equal": Rule("({0} = {1}) IS NOT TRUE", COMPARISON, (SUM, SUM)),
            "invert": Rule("{0} IS NOT TRUE", COMPARISON, (ATOM,)),
            "whole_power": Rule("POWER({0}, {1})"),
            "square": Rule("POWER({0}, 2)"),
            "expm1": Rule("EXP({0}) - 1", SUM),
            "where": Rule("CASE WHEN {0} THEN {1} ELSE {2} END"),
        },
        number=literal,
        special_numbers={"inf": "POWER(0e0, -1)"},
    ),
    read="",
    function="",
)
_OWN_OFFSETS = "-- Give times as text with their own offsets: a TIMESTAMPTZ has lost them.\n"
_PLAIN = Language(codegen.ARITHMETIC)
_NUMBER = re.compile(r"-?[\d.]+e[-+]?\d+")
_NAME = re.compile(r"\w+")
_QUOTED_OR_BREAK = re.compile(r"""('[^']*'|"[^"]*")|\n""")

# Where a later step can make a number of infinity, as in 1/(1 + c/x), these give it for NULL.
_INFINITE: dict[Any, Operator] = {
    OPERATORS["div"]: Operator("infinite div", 2, lambda a, b: a * b**-1.0),
    OPERATORS["log"]: Operator(
        "infinite log", 1, lambda a: np.where(a == 0, -(abs(a) ** -1.0), np.log(a))
    ),
}
_KEEP_INFINITY = ("add", "sub", "mul", "neg", "square", "sqrt", "abs", "log", "sin", "cos")


class _Step(NamedTuple):
    value: str
    level: int  # of the query that computes it, from the innermost
    pasted: int  # its length, with the steps that it uses written out


class _Query(Program):
    """Each named part is a column of a subquery."""

    def __init__(self, model: ExportedModel) -> None:
        self.steps: dict[str, _Step] = {}
        self._names: dict[str, str] = {}  # by value
        # Subqueries pass all columns on, so that a user can add a key to the outer one.
        self._prefix = "_"
        while any(column.startswith(self._prefix) for column in model.columns or ()):
            self._prefix += "_"
        super().__init__(model, _SQL)

    def measured(self, value: str) -> _Step:
        used = [self.steps[word] for word in _NAME.findall(value) if word in self.steps]
        level = 1 + max((step.level for step in used), default=-1)
        return _Step(value, level, len(value) + sum(step.pasted for step in used))

    def step(self, value: str, name: str = "") -> str:
        if value not in self._names:
            self._names[value] = self._prefix + (name or f"t{len(self.steps) + 1}")
            self.steps[self._names[value]] = self.measured(value)
        return self._names[value]

    def _read(self, source: Source, name: str, position: int, _: Encoder | None) -> None:
        # Without its table's name, SQLite would take an unknown column for a string.
        value = encode(source, "data." + quoted(source.column, '"'), self.step)
        self.variables[name] = self.step(value, self.variables[name])

    def _prepared(self, nodes: Sequence[Node]) -> Sequence[Node]:
        written, recovers = [], [False]
        for node, before in itertools.pairwise([*reversed(super()._prepared(nodes)), 0.0]):
            may_recover, may_be_zero = recovers.pop(), not (isinstance(before, float) and before)
            written.append(_INFINITE.get(node, node) if may_recover and may_be_zero else node)
            if isinstance(node, Operator):
                own = [node.name not in _KEEP_INFINITY] * node.arity
                recovers += [
                    may_recover or flag for flag in ([False, True] if node.name == "div" else own)
                ]
        return written[::-1]

    def _named(self, part: Text) -> Text:
        is_simple = _NAME.fullmatch(part.text) or _NUMBER.fullmatch(part.text)
        return part if is_simple else Text(self.step(part.text))

    def _limited(self, part: Text) -> Text:
        return self._named(part) if part.depth > _DEEPEST or len(part.text) > _LONGEST else part

    def _inline(self, operator: Operator, arguments: Sequence[Text]) -> Text:
        uses = Counter(steps_of(operator).operands)
        return super()._inline(
            operator, [self._named(a) if uses[k] > 1 else a for k, a in enumerate(arguments)]
        )

    def _apply(self, primitive: str, operands: Sequence[Text]) -> Text:
        if primitive in SPELLED_OUT:
            steps, arguments = record(SPELLED_OUT[primitive], 1), [self._named(operands[0])]
            return codegen.render(steps, arguments, self._apply, _SQL.language.literal, self._named)
        if _NUMBER.fullmatch(last := operands[-1].text):
            if primitive == "divide" and float(last):
                return self._limited(_PLAIN.apply(primitive, operands))
            if primitive == "power":
                primitive = "whole_power" if float(last).is_integer() else "root"
        if primitive in _GUARDED:  # it repeats its operands
            operands = [a if len(a.text) < 40 and a.depth < 3 else self._named(a) for a in operands]
        part = _SQL.language.apply(primitive, operands)
        depth = part.depth + (primitive in _GUARDED)
        if primitive in ("add", "subtract"):  # a longer sum needs no more brackets
            depth = max(operands[0].depth, operands[1].depth + 1)
        return self._limited(part._replace(depth=depth))


def _class_literal(label: Any) -> str:
    return quoted(label) if isinstance(label, str) else repr(label).upper()


def _outputs(model: ExportedModel, query: _Query) -> dict[str, str]:
    if model.has_features:
        return {f"feature_{k}": result for k, result in enumerate(query.results)}
    if not model.classes:
        return {"prediction": query.results[0]}
    labels, names = map(_class_literal, model.classes), [f"probability_{c}" for c in model.classes]
    if len(model.formulas) == 1:
        score, (first, second) = query.step(query.results[1], "score"), labels
        label = f"CASE WHEN {score} > 0 THEN {second} WHEN {score} <= 0 THEN {first} END"
        return {
            "prediction": label,
            names[0]: f"1/(1 + EXP({score}))",
            names[1]: f"1/(1 + EXP(-{score}))",
        }
    scores = [query.step(result, f"score_{k}") for k, result in enumerate(query.results)]
    # The first score that none after it beats is the highest.
    beats = [" AND ".join(f"{a} >= {b}" for b in scores[k + 1 :]) for k, a in enumerate(scores)]
    beats[-1] = f"{' + '.join(scores)} IS NOT NULL"
    cases = "".join(
        f"\n  WHEN {when} THEN {score}" for when, score in zip(beats, scores, strict=True)
    )
    best = query.step(f"CASE{cases} END + 0*({' + '.join(scores)})", "highest")
    cases = "".join(f"\n  WHEN {s} THEN {label}" for s, label in zip(scores, labels, strict=True))
    weights = [f"EXP({score} - {best})" for score in scores]
    total = query.step(" + ".join(weights), "total")
    shares = {name: f"{weight}/{total}" for name, weight in zip(names, weights, strict=True)}
    return {"prediction": f"CASE {best}{cases} END"} | shares


def _select(columns: dict[str, str], source: str, indent: str, keeps_all: bool = True) -> str:
    items = ["*"] * keeps_all + [f"{value} AS {name}" for name, value in columns.items()]
    # A line break between quotes is part of a user's text.
    text = _QUOTED_OR_BREAK.sub(lambda found: found[1] or f"\n{indent}  ", "\n" + ",\n".join(items))
    return f"SELECT{text}\n{indent}FROM {source}"


def write(model: ExportedModel, table: str) -> str:
    is_local = any(source.zone == "local" for source in model.sources.values())
    return _OWN_OFFSETS * is_local + _statement(model, table)


def _statement(model: ExportedModel, table: str) -> str:
    if not all(parts := table.split(".")):
        raise ValueError(f"table must be a name, or names joined by full stops, not {table!r}.")
    query = _Query(model)
    outputs = _outputs(model, query)
    pasted = sum(query.measured(value).pasted for value in outputs.values())
    outputs = {
        name if name.isascii() and _NAME.fullmatch(name) else quoted(name, '"'): value
        for name, value in outputs.items()
    }
    levels: list[dict[str, str]] = []
    for name, step in sorted(query.steps.items(), key=lambda pair: pair[1].level):
        levels += [{}] * (step.level == len(levels))
        levels[-1][name] = step.value
    source = "data" if table == "data" else ".".join(quoted(p, '"') for p in parts) + " AS data"
    if len(levels) <= _MOST_NESTED_QUERIES and pasted <= _MOST_PASTED_CHARACTERS:
        for depth, level in zip(range(len(levels), 0, -1), levels, strict=True):
            indent = "  " * depth
            source = f"(\n{indent}{_select(level, source, indent)}\n{indent[2:]}) AS data"
        return _select(outputs, source, "", keeps_all=False) + "\n"
    head = []
    for count, level in enumerate(levels, 1):
        head.append(f"_step_{count} AS MATERIALIZED (\n  {_select(level, source, '  ')}\n)")
        source = f"_step_{count} AS data"
    return f"WITH {', '.join(head)}\n{_select(outputs, source, '', keeps_all=False)}\n"
