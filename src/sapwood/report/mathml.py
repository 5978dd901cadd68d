"""A formula as MathML, which browsers typeset with no script."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from sapwood.formula import Formula
from sapwood.formula.postfix import fold
from sapwood.operators import Operator, Precedence

_NAMES = {"log": "ln", "asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_SIGNS = {"add": Markup('<mo form="infix">+</mo>'), "sub": Markup('<mo form="infix">−</mo>')}
_MINUS = Markup('<mo form="prefix">−</mo>')
_COMMA = Markup("<mo>,</mo>")
_TIMES = Markup('<mo lspace="0.12em" rspace="0.12em">·</mo>')
_LONGEST_UNBROKEN = 26  # characters, about a phone's width


class _Part(NamedTuple):
    pieces: list[Markup]  # a line may break between them
    precedence: Precedence = Precedence.ATOM
    is_signed: bool = False

    @property
    def row(self) -> Markup:
        return Markup("<mrow>{}</mrow>").format(Markup().join(self.pieces))

    def bracketed(self, needed: bool = True, marks: str = "()") -> list[Markup]:
        """Brackets grow with a fraction, but then no line can break between them."""
        if not needed:
            return self.pieces
        is_short = len(self.row.striptags()) <= _LONGEST_UNBROKEN
        grows = is_short and "<mfrac>" in self.row
        mark = Markup(f'<mo stretchy="{str(grows).lower()}" lspace="0" rspace="0">{{}}</mo>')
        pieces = _joined([mark.format(marks[0])], self.pieces, [mark.format(marks[1])])
        return [_Part(pieces).row] if is_short else pieces


def _joined(*runs: list[Markup]) -> list[Markup]:
    """One after another, with no break where they meet."""
    pieces = list(runs[0])
    for first, *rest in runs[1:]:
        pieces[-1:] = [pieces[-1] + first, *rest]
    return pieces


def to_mathml(left: str, formula: Formula, lettered: Sequence[int] = (), first: int = 1) -> Markup:
    """`left = formula`, as a `<math>` for each term or long factor, so that it wraps.

    The constants at the positions `lettered` appear as c₁, c₂, ..., counted from `first`.
    """
    positions = itertools.count()
    letters = {position: first + index for index, position in enumerate(lettered)}

    def leaf(node: str | float) -> _Part:
        if number := letters.get(next(positions)):
            return _Part([Markup('<msub class="c"><mi>c</mi><mn>{}</mn></msub>').format(number)])
        return _Part([_name(node)]) if isinstance(node, str) else _number(node)

    def branch(operator: Operator, parts: list[_Part]) -> _Part:
        next(positions)
        return _branch(operator, parts)

    start = _name(left) + Markup('<mo form="infix">=</mo>')
    return Markup(" ").join(
        Markup('<math displaystyle="true">{}</math>').format(piece)
        for piece in [start, *fold(formula.nodes, leaf, branch).pieces]
    )


def _name(name: str) -> Markup:
    """A name that could be read as maths, such as `a+b`, is set apart."""
    return Markup("<mi>{}</mi>" if name.isidentifier() else '<mi class="name">{}</mi>').format(name)


def _number(value: float) -> _Part:
    digits, _, exponent = repr(abs(value)).removesuffix(".0").partition("e")
    text = Markup("<mi>π</mi>" if abs(value) == math.pi else "<mn>{}</mn>").format(digits)
    if exponent:
        power = exponent[0].strip("+").replace("-", "−") + exponent[1:].lstrip("0")
        text += Markup("<mo>×</mo><msup><mn>10</mn><mn>{}</mn></msup>").format(power)
    if value < 0:
        return _Part([_MINUS + text], Precedence.PRODUCT, True)
    return _Part([text], Precedence.PRODUCT if exponent else Precedence.ATOM)


def _branch(operator: Operator, parts: list[_Part]) -> _Part:
    name, first, last = operator.name, parts[0], parts[-1]
    after_sign = last.bracketed(last.is_signed or last.precedence == Precedence.SUM)
    if name in _SIGNS:
        terms = first.pieces + _joined([_SIGNS[name]], after_sign)
        return _Part(terms, Precedence.SUM, first.is_signed)
    if name == "mul":
        is_sum = first.precedence == Precedence.SUM
        left, right = first.bracketed(is_sum), _joined([_TIMES], after_sign)
        is_short = len((left[-1] + right[0]).striptags()) <= _LONGEST_UNBROKEN
        product = _joined(left, right) if is_short else left + right
        return _Part(product, Precedence.PRODUCT, first.is_signed and not is_sum)
    if name == "neg":
        return _Part(_joined([_MINUS], after_sign), Precedence.PRODUCT, True)
    if name == "div":
        return _Part([Markup("<mfrac>{}{}</mfrac>").format(first.row, last.row)], Precedence.POWER)
    if name in ("pow", "square"):
        base = _Part(first.bracketed(first.precedence < Precedence.ATOM)).row
        power = last.row if name == "pow" else Markup("<mn>2</mn>")
        return _Part([Markup("<msup>{}{}</msup>").format(base, power)], Precedence.POWER)
    if name == "sqrt":
        return _Part([Markup("<msqrt>{}</msqrt>").format(first.row)], Precedence.POWER)
    if name == "abs":
        return _Part(first.bracketed(marks="||"))
    arguments = [piece for part in parts[:-1] for piece in _joined(part.pieces, [_COMMA])]
    function = Markup("<mi>{}</mi>").format(_NAMES.get(name, name))
    return _Part(_joined([function], _Part(arguments + last.pieces).bracketed()))
