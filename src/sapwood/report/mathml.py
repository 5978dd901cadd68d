"""Formulas as MathML, which browsers typeset with no script, but never break into lines.

So a formula is cut into pieces that each fit on a line, and the page wraps between them. What
cannot be cut, such as a long numerator, gets a letter and a line of its own: "where u = ...".
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from sapwood.formula import Formula
from sapwood.formula.postfix import SUBSCRIPTED, fold
from sapwood.operators import Operator, Precedence
from sapwood.report.figures import width_of

# The length of a line in em, on paper or a large screen, and on a phone. The page scales its font
# down where a line is shorter than this.
LINES = {"wide": 36, "narrow": 21}

_NAMES = {"log": "ln", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "gamma": "Γ"}
_MARGIN = 3  # em, for a sign and a bracket beside a fraction
_MOST_LEVELS = 2  # of fractions and exponents, since each is set smaller than the last
_MOST_LINES_IN_BRACKETS = 2
_REFERENCE = re.compile(r"<part (\d+)>")  # users' text is escaped, so it holds none


class _Piece(NamedTuple):
    markup: str
    width: float  # in em, erring on the wide side


class _Part(NamedTuple):
    pieces: list[_Piece]  # a line may break between them
    precedence: Precedence = Precedence.ATOM
    is_signed: bool = False
    levels: int = 0

    @property
    def width(self) -> float:
        return sum(piece.width for piece in self.pieces)


def _token(tag: str, text: str, attributes: str = "", space: float = 0) -> _Piece:
    return _Piece(f"<{tag}{attributes}>{Markup.escape(text)}</{tag}>", width_of(text) + space)


def _element(tag: str, *pieces: _Piece, space: float = 0) -> _Piece:
    markups, widths = zip(*pieces, strict=True)
    width = max(widths) if tag == "mfrac" else sum(widths)
    return _Piece(f"<{tag}>{''.join(markups)}</{tag}>", width + space)


_SIGNS = {
    "add": _Piece('<mo form="infix">+</mo>', 1.4),
    "sub": _Piece('<mo form="infix">−</mo>', 1.4),
}
_NOTHING = _Piece("", 0)
_EQUALS = _Piece('<mo form="infix">=</mo>', 1.5)
_MINUS = _Piece('<mo form="prefix">−</mo>', 0.9)
_COMMA = _Piece("<mo>,</mo>", 0.6)
_TIMES = _Piece('<mo lspace="0.12em" rspace="0.12em">·</mo>', 0.6)


def to_mathml(
    equations: Sequence[tuple[str, Formula]], constants: Sequence[Mapping[int, str]] = ()
) -> Markup:
    """Typeset equations for each length of line in `LINES`, of which the page shows one.

    Parameters
    ----------
    equations : sequence of (str, Formula)
        Each formula, after the name of what it gives.
    constants : sequence of mapping
        For each formula, the names to show in the place of the constants at these positions.

    Returns
    -------
    Markup
        A `<div>` for each layout that differs, with the keys of `LINES` as its classes.
    """
    taken = {name for left, formula in equations for name in (left, *formula.variables)}
    taken.update(name for names in constants for name in names.values())
    stems = {name.rstrip("_0123456789") for name in taken}
    letter = next((letter for letter in "uvwzqξηζ" if letter not in stems), "part")
    layouts: dict[Markup, list[str]] = {}
    for layout, line in LINES.items():
        markup = _Typesetter(line, letter).equations(equations, constants)
        layouts.setdefault(markup, []).append(layout)
    return Markup().join(
        Markup('<div class="{}">{}</div>').format(" ".join(classes), markup)
        for markup, classes in layouts.items()
    )


class _Typesetter:
    """Makes no piece longer than `line`."""

    def __init__(self, line: float, letter: str) -> None:
        self._line, self._room, self._letter = line, line - _MARGIN, letter
        self._named: dict[str, int] = {}  # equal parts share a letter

    def equations(
        self, equations: Sequence[tuple[str, Formula]], constants: Sequence[Mapping[int, str]]
    ) -> Markup:
        lines = [
            self._left(left) + _wrapping(self._formula(formula, names or {}).pieces)
            for (left, formula), names in itertools.zip_longest(equations, constants)
        ]
        definitions, symbols, shown = list(self._named), {}, []

        def symbol(reference: re.Match) -> str:
            """Parts are numbered as the reader meets them."""
            if (key := int(reference[1])) not in symbols:
                symbols[key] = f"<mi>{self._letter}</mi>"
                if len(definitions) > 1:
                    symbols[key] = f"<msub>{symbols[key]}<mn>{len(symbols)}</mn></msub>"
                start = _wrapping([_Piece(symbols[key] + _EQUALS.markup, 0)])
                lines.append(start + definitions[key])
            return symbols[key]

        for line in lines:  # it grows on the way
            shown.append(f'<div class="equation">{_REFERENCE.sub(symbol, line)}</div>')
        if definitions:
            shown.insert(len(equations), '<p class="where">where</p>')
        return Markup("".join(shown))

    def _left(self, name: str) -> str:
        piece = _identifier(name)
        if piece.width > self._room:
            return _words(name) + _wrapping([_EQUALS])
        return _wrapping(self._joined([piece], [_EQUALS]))

    def _formula(self, formula: Formula, constants: Mapping[int, str]) -> _Part:
        positions = itertools.count()

        def leaf(node: str | float) -> _Part:
            if not (name := constants.get(next(positions))):
                return _Part([self._name(node)]) if isinstance(node, str) else _number(node)
            markup, width = self._name(name)
            if numbered := re.fullmatch(r"c(\d+)", name):
                markup = f"<msub><mi>c</mi><mn>{numbered[1]}</mn></msub>"
            return _Part([_Piece(f'<mrow class="c">{markup}</mrow>', width)])

        def branch(operator: Operator, parts: list[_Part]) -> _Part:
            next(positions)
            return self._branch(operator.name, parts)

        return fold(formula.nodes, leaf, branch)

    def _define(self, markup: str) -> _Piece:
        key = self._named.setdefault(markup, len(self._named))
        return _Piece(f"<part {key}>", 1 + 0.5 * len(str(key)))

    def _name(self, name: str) -> _Piece:
        piece = _identifier(name)
        return piece if piece.width <= self._room else self._define(_words(name))

    def _within(self, part: _Part, room: float, levels: float = math.inf) -> _Part:
        """The part itself, or a letter for it if it is too long or too deep."""
        if part.width <= room and part.levels <= levels:
            return part
        return _Part([self._define(_wrapping(part.pieces))])

    def _joined(self, *runs: list[_Piece]) -> list[_Piece]:
        """One after another, with no break where they meet if that fits."""
        pieces = list(runs[0])
        for first, *rest in runs[1:]:
            if (width := pieces[-1].width + first.width) <= self._line:
                first = _Piece(pieces.pop().markup + first.markup, width)
            pieces += [first, *rest]
        return pieces

    def _bracketed(self, part: _Part, marks: str = "()", function: _Piece = _NOTHING) -> _Part:
        """Brackets grow with a fraction, but then no line can break between them."""
        part = self._within(part, _MOST_LINES_IN_BRACKETS * self._line)
        is_short = function.width + part.width <= self._room
        grows = str(is_short and part.levels > 0).lower()
        first, last = (_token("mo", m, f' stretchy="{grows}" lspace="0" rspace="0"') for m in marks)
        if is_short:
            pieces = self._joined([function], [_element("mrow", first, *part.pieces, last)])
        else:
            pieces = self._joined([function], [first], part.pieces, [last])
        return _Part(pieces, levels=part.levels)

    def _operand(self, part: _Part, needs_brackets: bool) -> _Part:
        """A letter that stands for a long operand needs none."""
        if not needs_brackets:
            return part
        short = self._within(part, _MOST_LINES_IN_BRACKETS * self._line)
        return self._bracketed(part) if short is part else short

    def _branch(self, name: str, parts: list[_Part]) -> _Part:
        first, last = parts[0], parts[-1]
        if name in ("add", "sub", "mul", "neg"):
            return self._arithmetic(name, first, last)
        if name == "div":
            parts = [self._within(part, self._room, _MOST_LEVELS - 1) for part in parts]
            fraction = _element("mfrac", *map(_row, parts), space=0.4)
            return _Part([fraction], Precedence.POWER, levels=1 + max(p.levels for p in parts))
        if name in ("pow", "square"):
            power = self._within(last if name == "pow" else _number(2.0), self._room / 2, 1)
            base = self._within(first, self._room - power.width - 1.4)
            base = self._operand(base, base.precedence < Precedence.ATOM)
            levels = max(base.levels, power.levels + (power.precedence < Precedence.ATOM))
            raised = _element("msup", _row(base), _row(power))
            return _Part([raised], Precedence.POWER, levels=levels)
        if name == "sqrt":
            inner = self._within(first, self._room - 1.2)
            root = _element("msqrt", *inner.pieces, space=1.2)
            return _Part([root], Precedence.POWER, levels=inner.levels)
        if name == "abs":
            return self._bracketed(first, marks="||")
        if len(parts) > 1:  # a comma is hard to find among long arguments
            room = _MOST_LINES_IN_BRACKETS * self._room / len(parts) - _COMMA.width
            parts = [self._within(part, room) for part in parts]
        pieces = [piece for part in parts[:-1] for piece in self._joined(part.pieces, [_COMMA])]
        arguments = _Part(pieces + parts[-1].pieces, levels=max(part.levels for part in parts))
        return self._bracketed(arguments, function=self._name(_NAMES.get(name, name)))

    def _arithmetic(self, name: str, first: _Part, last: _Part) -> _Part:
        last = self._operand(last, last.is_signed or last.precedence == Precedence.SUM)
        if name == "neg":
            return _Part(self._joined([_MINUS], last.pieces), Precedence.PRODUCT, True, last.levels)
        first = self._operand(first, name == "mul" and first.precedence == Precedence.SUM)
        right = self._joined([_SIGNS.get(name, _TIMES)], last.pieces)
        levels = max(first.levels, last.levels)
        if name != "mul":
            return _Part(first.pieces + right, Precedence.SUM, first.is_signed, levels)
        is_short = first.pieces[-1].width + right[0].width <= self._room
        product = self._joined(first.pieces, right) if is_short else first.pieces + right
        return _Part(product, Precedence.PRODUCT, first.is_signed, levels)


def _row(part: _Part) -> _Piece:
    return _element("mrow", *part.pieces)


def _wrapping(pieces: Iterable[_Piece]) -> str:
    """A `<span>` for each term, so that a line breaks inside one only if it has to."""
    terms: list[str] = []
    for piece in pieces:
        if not terms or piece.markup.startswith(tuple(sign.markup for sign in _SIGNS.values())):
            terms.append("")
        terms[-1] += f'<math displaystyle="true">{piece.markup}</math>'
    return "".join(f'<span class="term">{term}</span> ' for term in terms)


def _words(name: str) -> str:
    """Outside MathML, a name can wrap."""
    return f'<span class="name">{Markup.escape(name)}</span> '


def _identifier(name: str) -> _Piece:
    """A name that could be read as maths, such as `a+b`, is set apart."""
    if SUBSCRIPTED.fullmatch(name):
        stem, _, inside = name[:-1].partition("[")
        first, last = (_token("mo", m, ' stretchy="false" lspace="0" rspace="0"') for m in "[]")
        return _element("mrow", _token("mi", stem), first, _token("mtext", inside), last)
    return _token("mi", name) if name.isidentifier() else _token("mi", name, ' class="name"', 0.4)


def _number(value: float) -> _Part:
    digits, _, exponent = repr(abs(value)).removesuffix(".0").partition("e")
    pieces = [_token("mi", "π") if abs(value) == math.pi else _token("mn", digits)]
    if exponent:
        power = _token("mn", str(int(exponent)).replace("-", "−"))
        pieces += [_token("mo", "×"), _element("msup", _token("mn", "10"), power, space=-0.5)]
    precedence = Precedence.PRODUCT if exponent or value < 0 else Precedence.ATOM
    return _Part([_element("mrow", *[_MINUS] * (value < 0), *pieces)], precedence, value < 0)
