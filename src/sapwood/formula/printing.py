"""Nodes to plain text and to LaTeX."""

import math
import re
from collections.abc import Sequence

from sapwood.formula.postfix import SUBSCRIPTED, Node, fold
from sapwood.operators import OPERATORS, Operator, Precedence, codegen
from sapwood.operators.catalogue import NAME
from sapwood.operators.codegen import ATOM, POWER, PRODUCT, SUM, Rule, Text
from sapwood.operators.recording import steps_of

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Sigma Phi Psi Omega"
)
# These are valid in maths mode both in LaTeX itself and in notebooks.
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{} "}
    | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", "'": "{'}"}
    | {"<": "{<}", ">": "{>}", "-": r"\text{-}", "µ": r"\mu{}", "μ": r"\mu{}"}
)


def to_define(nodes: Sequence[Node]) -> list[Operator]:
    """The operators in use whose names need explaining."""
    return list(dict.fromkeys(n for n in nodes if isinstance(n, Operator) and n.definition))


def to_text(nodes: Sequence[Node]) -> str:
    """Text that parses back to the very same tree."""
    return fold(nodes, _text_leaf, _text_branch).text


def to_latex(nodes: Sequence[Node]) -> str:
    return fold(nodes, _latex_leaf, _latex_branch).text


def _operands(operator: Operator, arguments: list[Text], brackets: str) -> list[str]:
    """The arguments' texts, in brackets where they would otherwise read as another tree."""
    texts = []
    for index, (text, precedence, _) in enumerate(arguments):
        follows_symbol = index == operator.arity - 1
        if not operator.symbol:
            bracketed = False
        elif follows_symbol or operator.precedence == Precedence.POWER:
            bracketed = precedence <= operator.precedence or text.startswith("-")
        else:
            bracketed = precedence < operator.precedence
        texts.append(brackets.format(text) if bracketed else text)
    return texts


def _text_leaf(node: str | float) -> Text:
    if isinstance(node, str):
        plain = (NAME.fullmatch(node) or SUBSCRIPTED.fullmatch(node)) and node != "pi"
        return Text(node if plain else "`" + node.replace("`", "``") + "`")
    text = {math.pi: "pi", -math.pi: "-pi"}.get(node) or repr(node).removesuffix(".0")
    return Text(text, Precedence.SIGN if text.startswith("-") else Precedence.ATOM)


def _text_branch(operator: Operator, arguments: list[Text]) -> Text:
    texts = _operands(operator, arguments, "({})")
    if not operator.symbol:
        return Text(f"{operator.name}({', '.join(texts)})")
    if operator.arity == 1:
        return Text(operator.symbol + texts[0], operator.precedence)
    symbol = f" {operator.symbol} " if operator.precedence == Precedence.SUM else operator.symbol
    return Text(symbol.join(texts), operator.precedence)


def _latex_leaf(node: str | float) -> Text:
    if isinstance(node, str):
        return Text(_latex_name(node))
    text, precedence, _ = _text_leaf(node)
    digits, _, exponent = text.partition("e")
    if exponent:
        return Text(rf"{digits} \times 10^{{{int(exponent)}}}", Precedence.PRODUCT)
    return Text(text.replace("pi", r"\pi"), precedence)


def _latex_name(name: str) -> str:
    if SUBSCRIPTED.fullmatch(name):
        stem, _, inside = name[:-1].partition("[")
        return f"{_latex_name(stem)}[{_latex_name(inside)}]"
    if "=" in name[1:]:  # an indicator, in Iverson's brackets
        return rf"\left[{latex_text(name)}\right]"
    if numbered := re.fullmatch(r"([A-Za-z]+)([0-9]+)", name):
        return f"{_latex_name(numbered[1])}_{{{numbered[2]}}}"
    if name in _GREEK.split():
        return "\\" + name
    if re.fullmatch("[A-Za-z]", name):
        return name
    return latex_text(name)


def latex_text(text: str) -> str:
    """Upright, with nothing in it that LaTeX would obey."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    escaped = re.sub(r"[^ -~]+", r"\\text{\g<0>}", printable.translate(_LATEX_ESCAPES))
    return rf"\mathrm{{{escaped}}}"


def _latex_branch(operator: Operator, arguments: list[Text]) -> Text:
    texts = _operands(operator, arguments, r"\left({}\right)")
    if not operator.latex:
        name = operator.name.translate(_LATEX_ESCAPES)
        return Text(rf"\operatorname{{{name}}}\left({', '.join(texts)}\right)")
    if operator.is_custom and not operator.latex.endswith(r"\right)"):
        # A user's pattern may be an infix sign or a power.
        texts = [a.text if a.precedence == ATOM else rf"\left({a.text}\right)" for a in arguments]
        return Text(operator.latex.format(*texts), Precedence.LOOSEST)
    # A fraction bar and a superscript group their contents without brackets.
    if operator.name == "div":
        return Text(operator.latex.format(*(a.text for a in arguments)), Precedence.POWER)
    if operator.name == "pow":
        texts[1] = arguments[1].text
    return Text(operator.latex.format(*texts), operator.precedence)


def _latex_number(size: float) -> str:
    text, precedence, _ = _latex_leaf(size)
    if text.startswith(r"1 \times "):
        return text.removeprefix(r"1 \times ")
    return text if precedence == ATOM else rf"\left({text}\right)"


_LATEX = codegen.Language(
    {op.function.__name__: Rule(op.latex) for op in OPERATORS.values() if op.latex}
    | codegen.ARITHMETIC
    | codegen.comparisons(r"< \leq > \geq = \neq")
    | codegen.logic(r"\wedge", r"\vee", r"\neg ")
    | {
        "multiply": Rule(OPERATORS["mul"].latex, PRODUCT, (PRODUCT, PRODUCT)),
        "divide": Rule(OPERATORS["div"].latex, POWER),
        "power": Rule(OPERATORS["pow"].latex, POWER, (ATOM,)),
        "square": Rule("{{{0}}}^{{2}}", POWER, (ATOM,)),
        "expm1": Rule(r"\exp\left({0}\right) - 1", SUM),
        "log1p": Rule(r"\ln\left(1 + {0}\right)", ATOM, (PRODUCT,)),
        "floor": Rule(r"\left\lfloor {0}\right\rfloor"),
        "where": Rule(
            r"\begin{{cases}} {1} & \text{{for}}\: {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
            codegen.LOOSEST,
        ),
    },
    number=_latex_number,
    special_numbers={"inf": r"\infty", "nan": r"\mathrm{NaN}"},
    brackets=r"\left({}\right)",
)


def latex_definition(operator: Operator) -> str:
    arguments = "ab"[: operator.arity]
    parts = codegen.with_named_parts(steps_of(operator), arguments, _LATEX, "t_{{{}}}")
    return f"{to_latex([*arguments, operator])} = " + r",\quad ".join(parts)
