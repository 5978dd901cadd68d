"""An `Expression` as text, in any language that has a table of the primitives."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sapwood.operators.catalogue import Precedence
from sapwood.operators.expression import COMPARISONS, PRIMITIVES, Expression

LOOSEST, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = Precedence
_SHORT_NAMES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "absolute": "abs"}
_SHORT_NAMES |= {"minimum": "min", "maximum": "max", "power": "pow", "gammaln": "lgamma"}
SYMPY_NAMES = dict(zip(COMPARISONS, ("Lt", "Le", "Gt", "Ge", "Eq", "Ne"), strict=True))
SYMPY_NAMES |= {"absolute": "Abs", "minimum": "Min", "maximum": "Max"}


class Text(NamedTuple):
    text: str
    precedence: int = ATOM
    depth: int = 0


class Rule(NamedTuple):
    """An operand goes in brackets if it binds less tightly than its place `needs`."""

    template: str
    precedence: int = ATOM
    needs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Language:
    """A primitive with no rule is a call: `call` with its usual short name, and its operands."""

    rules: Mapping[str, Rule]
    call: str = "{name}({operands})"
    number: Callable[[float], str] = repr
    special_numbers: Mapping[str, str] = field(default_factory=dict)  # by the `repr` of their size
    brackets: str = "({})"

    def literal(self, value: float) -> Text:
        size, is_negative = abs(value), repr(value).startswith("-")
        text = self.special_numbers.get(repr(size)) or self.number(size)
        return Text(f"-{text}", SIGN) if is_negative else Text(text)

    def apply(self, name: str, operands: Sequence[Text]) -> Text:
        depth = 1 + max(operand.depth for operand in operands)
        texts = [operand.text for operand in operands]
        if (rule := self.rules.get(name)) is None:
            call = self.call.format(name=short_name(name), operands=", ".join(texts))
            return Text(call, ATOM, depth)
        for index, need in enumerate(rule.needs):
            follows_a_sign = index > 0 and need > SUM and texts[index].startswith("-")
            if operands[index].precedence < need or follows_a_sign:
                texts[index] = self.brackets.format(texts[index])
        return Text(rule.template.format(*texts), rule.precedence, depth)


def render(
    expression: Expression,
    arguments: Sequence[Text],
    apply: Callable[[str, Sequence[Text]], Text],
    literal: Callable[[float], Text],
    share: Callable[[Text], Text],
) -> Text:
    """`share` is given each step that is read more than once, and may give it a name."""
    texts, uses = list(arguments), Counter(expression.operands)
    for step in expression.steps:
        if isinstance(step, str):
            texts.append(literal(float(step)))
        else:
            text = apply(step[0], [texts[position] for position in step[1:]])
            texts.append(share(text) if uses[len(texts)] > 1 else text)
    return texts[-1]


def with_named_parts(
    expression: Expression, arguments: Sequence[str], language: Language, name: str
) -> list[str]:
    """The result, and then an equation for each shared part. `name` has a place for its number."""
    parts: list[str] = []

    def share(part: Text) -> Text:
        parts.append(f"{name.format(len(parts) + 1)} = {part.text}")
        return Text(name.format(len(parts)))

    result = render(expression, list(map(Text, arguments)), language.apply, language.literal, share)
    return [result.text, *parts]


def short_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def short_name(primitive: str) -> str:
    return _SHORT_NAMES.get(primitive, primitive)


def call(function: str, primitive: str) -> Rule:
    return Rule(f"{function}({', '.join(['{}'] * PRIMITIVES[primitive])})")


def calls(primitives: Iterable[str], prefix: str = "") -> dict[str, Rule]:
    """Under NumPy's own names."""
    return {name: call(prefix + name, name) for name in primitives}


def comparisons(signs: str) -> dict[str, Rule]:
    """From the signs for <, <=, >, >=, == and !=, in that order."""
    pairs = zip(COMPARISONS, signs.split(), strict=True)
    return {name: Rule(f"{{0}} {sign} {{1}}", COMPARISON, (SUM, SUM)) for name, sign in pairs}


def logic(both: str, either: str, negation: str) -> dict[str, Rule]:
    return {
        "bitwise_and": Rule(f"{{0}} {both} {{1}}", COMPARISON, (ATOM, ATOM)),
        "bitwise_or": Rule(f"{{0}} {either} {{1}}", COMPARISON, (ATOM, ATOM)),
        "invert": Rule(f"{negation}{{0}}", COMPARISON, (ATOM,)),
    }


# Brackets keep the order of evaluation, since floating-point sums and products depend on it.
ARITHMETIC = comparisons("< <= > >= == !=") | {
    "add": Rule("{0} + {1}", SUM, (SUM, PRODUCT)),
    "subtract": Rule("{0} - {1}", SUM, (SUM, PRODUCT)),
    "multiply": Rule("{0}*{1}", PRODUCT, (PRODUCT, POWER)),
    "divide": Rule("{0}/{1}", PRODUCT, (PRODUCT, POWER)),
    "negative": Rule("-{0}", SIGN, (POWER,)),
}
POWERS = {
    "power": Rule("{0}**{1}", POWER, (ATOM, ATOM)),
    "square": Rule("{0}**2", POWER, (ATOM,)),
}
PYTHON_CONDITIONS = logic("and", "or", "not ") | {
    "where": Rule("{1} if {0} else {2}", LOOSEST, (COMPARISON, SUM, SUM))
}
_PLAIN = Language(ARITHMETIC | POWERS | PYTHON_CONDITIONS, number=short_number)


def definition(name: str, arguments: Sequence[str], expression: Expression) -> str:
    """One line for people, such as `softplus(a) = log(1 + exp(a))`."""
    result, *parts = with_named_parts(expression, arguments, _PLAIN, "t{}")
    where = f", where {', '.join(parts)}" if parts else ""
    return f"{name}({', '.join(arguments)}) = {result}{where}"
