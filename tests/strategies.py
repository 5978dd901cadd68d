"""Random formulas for property tests."""

from hypothesis import strategies as st

from sapwood import Formula
from sapwood.operators import OPERATORS

AWKWARD_NAMES = ["N", "E", "I", "S", "lambda", "sin", "pi", "a b", "a_b", "temp_%", "2x", "µ", "`"]
AWKWARD_NAMES += ["<script>", "=1+1", "*/"]


def formulas(names=("x0", "x1"), operators=tuple(OPERATORS), constants=None, max_leaves=12):
    if constants is None:
        constants = st.floats(-4, 4).map(lambda value: round(value, 1) + 0.0)

    def apply(name, a, b):
        operator = OPERATORS[name]
        if name == "neg" and isinstance(a[-1], float):
            return a  # a negative number is one node
        return (*a, *b, operator) if operator.arity == 2 else (*a, operator)

    leaves = (st.sampled_from(names) | constants).map(lambda leaf: (leaf,))
    trees = st.recursive(
        leaves, lambda t: st.builds(apply, st.sampled_from(operators), t, t), max_leaves=max_leaves
    )
    return trees.map(lambda nodes: Formula(nodes, tuple(names)))
