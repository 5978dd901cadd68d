"""Spreadsheet formulas for row 2 of the table, with a line that says where each goes."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sapwood.formula import Formula
from sapwood.formula.export.program import ExportedModel
from sapwood.formula.postfix import fold
from sapwood.operators import Operator, codegen
from sapwood.operators.codegen import ATOM, POWER, PRODUCT, SIGN, SUM, Language, Rule, Text
from sapwood.operators.expression import PRIMITIVES
from sapwood.operators.recording import steps_of

# Excel's own limits.
_MOST_CHARACTERS = 8192
_MOST_NESTED_FUNCTIONS = 64
_MOST_COLUMNS = 16_384
_MOST_CHOICES = 254
_LONGEST_STRING = 255

_NAMES = {"power": "POWER", "log": "LN", "floor": "INT", "where": "IF"}
_NAMES |= {"bitwise_and": "AND", "bitwise_or": "OR", "invert": "NOT"}
_EXCEL = Language(
    {name: codegen.call(codegen.short_name(name).upper(), name) for name in PRIMITIVES}
    | {name: codegen.call(function, name) for name, function in _NAMES.items()}
    | codegen.ARITHMETIC
    | codegen.comparisons("< <= > >= = <>")
    | {
        "negative": Rule("-{0}", SIGN, (ATOM,)),  # Excel reads -a^2 as (-a)^2
        "square": Rule("{0}^2", POWER, (ATOM,)),
        "expm1": Rule("EXP({0}) - 1", SUM),
        "log1p": Rule("LN(1 + {0})", ATOM, (PRODUCT,)),
        "gammaln": Rule("IF({0} > 0, GAMMALN({0}), LN(ABS(GAMMA({0}))))"),
    },
    number=lambda size: codegen.short_number(size).upper(),
    special_numbers={repr(math.pi): "PI()", "inf": "9.9E+307", "nan": "NA()"},
)


def _too_much(limit: str) -> ValueError:
    return ValueError(
        f"A spreadsheet allows at most {limit}, and this model needs more. "
        "Choose a smaller one, or export it to another language."
    )


def _cell(position: int) -> str:
    if position >= _MOST_COLUMNS:
        raise _too_much(f"{_MOST_COLUMNS:,} columns")
    letters = ""
    while position >= 0:
        position, letters = position // 26 - 1, chr(ord("A") + position % 26) + letters
    return f"{letters}2"


def _checked(text: str) -> str:
    if len(text) >= _MOST_CHARACTERS:
        raise _too_much(f"{_MOST_CHARACTERS:,} characters in a formula")
    return text


def _formula(formula: Formula, model: ExportedModel) -> str:
    def leaf(node: str | float) -> Text:
        return Text(_cell(model.positions[node])) if isinstance(node, str) else _EXCEL.literal(node)

    def apply(primitive: str, operands: Sequence[Text]) -> Text:
        part = _EXCEL.apply(primitive, operands)
        is_call = _EXCEL.rules[primitive].template[0].isalpha()
        if (depth := part.depth - (not is_call)) > _MOST_NESTED_FUNCTIONS:
            raise _too_much(f"{_MOST_NESTED_FUNCTIONS} nested functions")
        return Text(_checked(part.text.replace(" ", "")), part.precedence, depth)

    def branch(operator: Operator, arguments: list[Text]) -> Text:
        return codegen.render(steps_of(operator), arguments, apply, _EXCEL.literal, lambda t: t)

    return fold(formula.nodes, leaf, branch).text


def _label(label: Any) -> str:
    if not isinstance(label, str) or label.lower() in ("true", "false"):  # as a sheet opens them
        return str(label).upper()
    pieces = []
    for is_printable, characters in itertools.groupby(label, str.isprintable):
        if is_printable:
            runs = re.findall(f".{{1,{_LONGEST_STRING // 2}}}", "".join(characters))
            pieces += ['"' + run.replace('"', '""') + '"' for run in runs]
        else:
            pieces += [f"{'' if c.isascii() else 'UNI'}CHAR({ord(c)})" for c in characters]
    return "&".join(pieces) or '""'


def _outputs(model: ExportedModel, first: int) -> Iterator[tuple[str, str]]:
    """What each cell is for, and its formula, from the column `first` rightwards."""
    formulas, classes = [_formula(formula, model) for formula in model.formulas], model.classes
    cells = [_cell(first + k) for k in range(len(formulas))]
    subject = "the prediction" if model.target is None else f"the prediction of {model.target!r}"
    labels = list(map(_label, classes))
    if model.has_features:
        yield from ((f"feature_{k}", formula) for k, formula in enumerate(formulas))
    elif not classes:
        yield subject, formulas[0]
    elif len(formulas) == 1:
        yield f"the log-odds of {classes[1]!r}", formulas[0]
        for label, sign in zip(classes, ("", "-"), strict=True):
            yield f"the probability of {label!r}", f"1/(1+EXP(MIN({sign}{cells[0]},700)))"
        yield subject, f"IF({cells[0]}>0,{labels[1]},{labels[0]})"
    else:
        if len(classes) > _MOST_CHOICES:
            raise _too_much(f"{_MOST_CHOICES} classes")
        yield from ((f"the score of {c!r}", f) for c, f in zip(classes, formulas, strict=True))
        scores = f"{cells[0]}:{cells[-1]}"
        for label, cell in zip(classes, cells, strict=True):
            total = f"SUMPRODUCT(EXP({scores}-MAX({scores})))"
            yield f"the probability of {label!r}", f"EXP({cell}-MAX({scores}))/{total}"
        yield subject, f"CHOOSE(MATCH(MAX({scores}),{scores},0),{','.join(labels)})"


def write(model: ExportedModel) -> str:
    """No line starts with a user's text, and `repr` keeps tabs and line breaks out of it."""
    lines = [f"{_cell(position)} holds {name!r}" for name, position in model.positions.items()]
    width = len(model.columns) if model.columns else 1 + max(model.positions.values(), default=0)
    first = width + (model.target not in (model.columns or ()))  # leaves room for the target
    for position, (purpose, formula) in enumerate(_outputs(model, first), first):
        lines += [f"Paste into {_cell(position)} and fill down, for {purpose}:"]
        lines += [f"={_checked(formula)}"]
    return "\n".join(lines) + "\n"
