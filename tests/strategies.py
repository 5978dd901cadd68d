"""Random formulas for property tests."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import erf, erfc, gamma, gammaln

from sapwood import Formula
from sapwood.operators import OPERATORS, operator

AWKWARD_NAMES = ["N", "E", "I", "S", "lambda", "sin", "pi", "a b", "a_b", "temp_%", "2x", "µ", "`"]
AWKWARD_NAMES += ["<script>", "=1+1", "*/"]


def formulas(names=("x0", "x1"), operators=tuple(OPERATORS), constants=None, max_leaves=12):
    if constants is None:
        constants = st.floats(-4, 4).map(lambda value: round(value, 1) + 0.0)

    def apply(name, a, b):
        chosen = (OPERATORS | CUSTOM)[name]
        if name == "neg" and isinstance(a[-1], float):
            return a  # a negative number is one node
        return (*a, *b, chosen) if chosen.arity == 2 else (*a, chosen)

    leaves = (st.sampled_from(names) | constants).map(lambda leaf: (leaf,))
    trees = st.recursive(
        leaves, lambda t: st.builds(apply, st.sampled_from(operators), t, t), max_leaves=max_leaves
    )
    return trees.map(lambda nodes: Formula(nodes, tuple(names)))


def _newton(a):
    root = 1.0
    for _ in range(4):
        root = (root + (1 + a * a) / root) / 2
    return root


# Between them, these use every primitive.
CUSTOM = {
    name: operator(function, name)
    for name, function in {
        "softplus": lambda a: np.logaddexp(0, a),
        "hyp": lambda a, b: np.sqrt(a**2 + b**2),
        "elu": lambda a: np.where(a > 0, a, np.expm1(np.minimum(a, 0))),
        "band": lambda a, b: ((a >= -1) & ~(a > b) | (b == 0)) * (a - b),
        "guarded": lambda a, b: np.where(b != 0, a / b, -1.0),
        "root": lambda a: np.where(a <= 0, -(a**2), a**1.5 + np.log(a)),
        "stairs": lambda a: np.floor(a + 0.123) - (a < 0.3),
        "waves": lambda a: np.tan(np.sin(a)) * np.cos(a) - np.arctan(a) + 2 ** np.tanh(a),
        "arcs": lambda a: np.arcsin(np.tanh(a) / 2) * np.arccos(1 / (2 + a**4)),
        "peak": lambda a: erf(a) + erfc(np.sinh(np.tanh(a))) * np.log10(np.cosh(np.sin(a))),
        "counts": lambda a: gamma(2 + np.sin(a)) - gammaln(1 + abs(a)),
        "newton": _newton,
        "double": lambda a: -(a**3) / 2,
    }.items()
}
