"""Text to nodes, by the shunting-yard algorithm."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sapwood.formula.postfix import MAX_CHARACTERS, SUBSCRIPTED, Node
from sapwood.operators import OPERATORS, Operator, Precedence
from sapwood.operators.catalogue import INFIX, NAME

_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<call>{NAME.pattern})\s*\(
      | (?P<name>{SUBSCRIPTED.pattern}|{NAME.pattern})
      | `(?P<quoted>(?:[^`]|``)*+)`
      | (?P<sign>\*\*|\S)
      | (?P<end>\Z)""",
    re.VERBOSE,
)


@dataclass
class _Bracket:
    """An open bracket, and the function that it belongs to, if any."""

    function: Operator | None
    n_arguments: int = 1


def parse(text: str, columns: Collection[str], operators: Iterable[Operator]) -> tuple[Node, ...]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"A formula may have at most {MAX_CHARACTERS:,} characters.")
    parser = _Parser(columns, OPERATORS | {operator.name: operator for operator in operators})
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        token, position = match[kind], match.start()
        try:
            parser.take(kind, token)
        except ValueError as error:
            found = repr(token[:40]) if kind != "end" else "the end"
            raise ValueError(
                f"Cannot read the formula at character {position + 1}, {found}: {error}."
            ) from None
    return tuple(parser.output)


class _Parser:
    def __init__(self, columns: Collection[str], functions: dict[str, Operator]) -> None:
        self.columns, self.functions = columns, functions
        self.output: list[Node] = []
        self.pending: list[Operator | _Bracket] = []
        self.expects_operand = True

    def take(self, kind: str, token: str) -> None:
        if self.expects_operand:
            self._take_operand(kind, token)
        elif kind == "sign" and token in INFIX:
            operator = INFIX[token]
            groups_rightwards = operator.precedence == Precedence.POWER
            self._flush(operator.precedence + groups_rightwards)
            self.pending.append(operator)
            self.expects_operand = True
        elif kind == "sign" and token in ",)":
            self._end_argument(closes=token == ")")
        elif kind == "end":
            self._flush()
            if self.pending:
                raise ValueError("a bracket is not closed")
        else:
            raise ValueError("expected an operator")

    def _take_operand(self, kind: str, token: str) -> None:
        if kind in ("number", "name", "quoted"):
            self.output.append(self._leaf(kind, token))
            self.expects_operand = False
        elif kind == "call":
            if token not in self.functions:
                known = ", ".join(self.functions)
                raise ValueError(f"unknown function; the known ones are {known}")
            self.pending.append(_Bracket(self.functions[token]))
        elif token == "(":
            self.pending.append(_Bracket(None))
        elif token == "-":
            self.pending.append(OPERATORS["neg"])
        elif token != "+":
            raise ValueError("expected a number, a name or a bracket")

    def _leaf(self, kind: str, token: str) -> Node:
        if kind == "number":
            return float(token)
        if kind == "name" and token == "pi" and token not in self.columns:
            return math.pi
        return token.replace("``", "`")

    def _end_argument(self, closes: bool) -> None:
        self._flush()
        bracket = self.pending[-1] if self.pending else None
        if not isinstance(bracket, _Bracket):
            raise ValueError("no bracket is open")
        if not closes:
            bracket.n_arguments += 1
            self.expects_operand = True
            return
        self.pending.pop()
        arity = bracket.function.arity if bracket.function else 1
        if bracket.n_arguments != arity:
            raise ValueError(f"expected {arity} argument(s), got {bracket.n_arguments}")
        if bracket.function:
            self._emit(bracket.function)

    def _flush(self, precedence: int = 0) -> None:
        """Output the waiting operators that bind at least this tightly."""
        while self.pending and isinstance(top := self.pending[-1], Operator):
            if top.precedence < precedence:
                break
            self.pending.pop()
            self._emit(top)

    def _emit(self, operator: Operator) -> None:
        last = self.output[-1]
        if operator.name == "neg" and isinstance(last, float):
            self.output[-1] = -last  # a negative number is one node
        else:
            self.output.append(operator)
