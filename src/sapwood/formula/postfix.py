"""A tree as a flat sequence with each operator after its arguments, so that nothing recurses."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from sapwood.operators import Operator

Node = Operator | str | float  # an operator, a variable's name or a constant

# Past a limit, the work is refused before it can hang or overflow.
MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 10_000

# SymPy and simplification recurse, and are slow on long sums.
MAX_ALGEBRA_NODES = 20_000
MAX_NESTING = 100
MAX_TERMS = 500  # different ones, in one sum or product

# A variable that is computed from a column, as in effect[city]. It needs no backticks.
SUBSCRIPTED = re.compile(r"[^\W\d]\w*\[[^\[\]`\n]+\]")

_CHAINS = {"add": "sum", "sub": "sum", "mul": "product"}


def substitute(nodes: Iterable[Node], parts: Mapping[str, Sequence[Node]]) -> list[Node]:
    """The tree with a subtree in the place of each variable named in `parts`."""
    return [
        part
        for node in nodes
        for part in (parts[node] if isinstance(node, str) and node in parts else [node])
    ]


def fold[Value](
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


def check_tree(nodes: Sequence[Node]) -> None:
    if fold(nodes, lambda leaf: 0, lambda operator, depths: 1 + max(depths)) > MAX_DEPTH:
        raise ValueError(f"A formula may be at most {MAX_DEPTH:,} operators deep.")


def check_for_algebra(nodes: Sequence[Node], purpose: str) -> None:
    """A whole sum or product is one level of nesting."""

    def branch(operator: Operator, parts: list[tuple[int, str]]) -> tuple[int, str]:
        chain = _CHAINS.get(operator.name, "")
        return max(nesting + (not chain or inner != chain) for nesting, inner in parts), chain

    if len(nodes) > MAX_ALGEBRA_NODES or (
        len(nodes) > MAX_NESTING and fold(nodes, lambda leaf: (0, ""), branch)[0] > MAX_NESTING
    ):
        raise ValueError(
            f"For {purpose}, a formula may have at most {MAX_ALGEBRA_NODES:,} nodes, nested "
            f"{MAX_NESTING} deep."
        )
