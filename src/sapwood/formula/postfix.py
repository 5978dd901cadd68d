"""A tree as a flat sequence with each operator after its arguments, so that nothing recurses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from sapwood.operators import Operator

Node = Operator | str | float  # an operator, a variable's name or a constant
Value = TypeVar("Value")


def substitute(nodes: Iterable[Node], parts: Mapping[str, Sequence[Node]]) -> list[Node]:
    """The tree with a subtree in the place of each variable named in `parts`."""
    return [
        part
        for node in nodes
        for part in (parts[node] if isinstance(node, str) and node in parts else [node])
    ]


def fold(
    nodes: Iterable[Node],
    leaf: Callable[[str | float], Value],
    branch: Callable[[Operator, list[Value]], Value],
) -> Value:
    """Combine a tree from its leaves up."""
    stack: list[Value] = []
    for node in nodes:
        if not isinstance(node, Operator):
            stack.append(leaf(node))
        elif len(stack) < node.arity:
            raise ValueError(f"{node.name} lacks an argument.")
        else:
            stack[-node.arity :] = [branch(node, stack[-node.arity :])]
    if len(stack) != 1:
        raise ValueError("The nodes do not form one tree.")
    return stack[0]
