"""How large a formula may be. Past a limit, the work is refused before it can hang or overflow."""

from collections.abc import Sequence

from sapwood.formula.postfix import Node, fold
from sapwood.operators import Operator

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 10_000

# SymPy and simplification recurse, and are slow on long sums.
MAX_ALGEBRA_NODES = 20_000
MAX_NESTING = 100
MAX_TERMS = 500  # different ones, in one sum or product

_CHAINS = {"add": "sum", "sub": "sum", "mul": "product"}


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
