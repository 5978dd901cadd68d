"""Spreadsheet formulas for row 2 of the table, with a line that says where each goes."""

import math
from collections.abc import Iterator, Mapping, Sequence

from sapwood.formula import Formula
from sapwood.formula.export import excel_cells
from sapwood.formula.export.program import ExportedModel
from sapwood.formula.export.sources import Source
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


def _formula(formula: Formula, variables: Mapping[str, str]) -> str:
    def leaf(node: str | float) -> Text:
        if isinstance(node, str):
            return Text(variables[node], depth=min(variables[node].count("("), 2))
        return _EXCEL.literal(node)

    def apply(primitive: str, operands: Sequence[Text]) -> Text:
        part = _EXCEL.apply(primitive, operands)
        is_call = _EXCEL.rules[primitive].template[0].isalpha()
        if (depth := part.depth - (not is_call)) > _MOST_NESTED_FUNCTIONS:
            raise _too_much(f"{_MOST_NESTED_FUNCTIONS} nested functions")
        return Text(_checked(part.text.replace(" ", "")), part.precedence, depth)

    def branch(operator: Operator, arguments: list[Text]) -> Text:
        return codegen.render(steps_of(operator), arguments, apply, _EXCEL.literal, lambda t: t)

    return fold(formula.nodes, leaf, branch).text


def _literal(value: float) -> str:
    return _EXCEL.literal(value).text


class _Sheet:
    """The cells to fill, from the column `first` rightwards: what each is for, and its formula."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.cells: dict[tuple[str, str], str] = {}

    def add(self, purpose: str, formula: str) -> str:
        """The cell's address. Variables of one column share their steps."""
        address = _cell(self.first + len(self.cells))
        return self.cells.setdefault((purpose, _checked(formula)), address)

    def variable(self, name: str, source: Source, cell: str) -> str:
        """What stands for it in a formula."""
        if source.is_number:
            return excel_cells.number(source, cell, _literal)
        if source.kind != "label":
            return self.add(
                repr(name), excel_cells.of_date(source, self._date(source, cell), _literal)
            )
        if any(len(text) > excel_cells.LONGEST_STRING for text in source.spellings()):
            raise _too_much(f"{excel_cells.LONGEST_STRING} characters in a label")
        text = self.add(f"the label of {source.column!r}", excel_cells.tidy_label(source, cell))
        value, parts = _literal(source.default), list(excel_cells.lookups(source, text, _literal))
        for count, part in enumerate(parts, 1):
            purpose = "a part of " * (count < len(parts)) + repr(name)
            value = self.add(purpose, f"IFERROR({part},{value})")
        return value if parts else f"({value})"

    def _date(self, source: Source, cell: str) -> str:
        text = self.add(f"the text of {source.column!r}", excel_cells.date_text(cell))
        serial = excel_cells.serial_number(cell, text, source.day_first)
        serial = self.add(f"the date of {source.column!r}", serial)
        if source.kind != "elapsed" and not source.offsets():
            return serial
        offset = self.add(f"the UTC offset of {source.column!r}", excel_cells.utc_offset(text))
        moved = excel_cells.in_zone(source, serial, offset, _literal)
        return self.add(f"{source.column!r} in {source.zone or 'UTC'!r}", moved)


def _outputs(
    model: ExportedModel, variables: Mapping[str, str], first: int
) -> Iterator[tuple[str, str]]:
    """What each cell is for, and its formula, from the column `first` rightwards."""
    formulas = [_formula(score, variables) for score in model.scores[-len(model.formulas) :]]
    classes = model.classes
    cells = [_cell(first + k) for k in range(len(formulas))]
    subject = "the prediction" if model.target is None else f"the prediction of {model.target!r}"
    labels = list(map(excel_cells.label, classes))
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
    lines = [f"{_cell(position)} holds {name!r}" for name, position in model.places.items()]
    width = len(model.columns) if model.columns else 1 + max(model.positions.values(), default=0)
    sheet = _Sheet(width + (model.target not in (model.columns or ())))  # room for the target
    variables = {
        name: sheet.variable(name, model.sources[name], _cell(position))
        for name, position in model.positions.items()
    }
    for purpose, formula in _outputs(model, variables, sheet.first + len(sheet.cells)):
        sheet.add(purpose, formula)
    for (purpose, formula), address in sheet.cells.items():
        lines += [f"Paste into {address} and fill down, for {purpose}:", f"={formula}"]
    return "\n".join(lines) + "\n"
