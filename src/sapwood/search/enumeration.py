"""Small forms in one or two variables, each fitted from a grid of its inner constants.

On a few rows a search finds many formulas that fit, and may miss the plain one. So those are all
tried. Capital A, B and C are linear constants, which need no grid.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import substitute


class Curve(NamedTuple):
    """A form in `x`, or in `x` and `z`. An inner constant's first letter tells its kind."""

    text: str
    name: str = ""
    meanings: str = ""
    positive: tuple[str, ...] = ("K", "K2")  # or else the meanings do not hold


STANDARD_CURVES = (
    Curve("A*x/(K + x)", "Michaelis–Menten curve", "its plateau is {A}, half reached at {x} = {K}"),
    Curve("A*x/(K + x + x**2/K2)", "Haldane curve", "it saturates at {K} and is inhibited at {K2}"),
    Curve("A/(1 + (x/K)**n)", "Hill curve", "its height is {A}, midpoint {K} and slope {n}"),
    Curve(
        "A/(1 + exp(-k*(x - m)))", "logistic curve", "its height is {A}, midpoint {m} and rate {k}"
    ),
    Curve(
        "A*exp(-exp(-k*(x - m)))",
        "Gompertz curve",
        "its height is {A}, inflection {m} and rate {k}",
    ),
    Curve(
        "A*exp(-((x - m)/w)**2/2)",
        "Gaussian peak",
        "its height is {A}, centre {m} and standard deviation {w}",
    ),
    Curve(
        "A/(1 + ((x - m)/w)**2)",
        "Lorentzian peak",
        "its height is {A}, centre {m} and half width {w}",
    ),
    Curve("A*exp(k*x)", "exponential curve", "its rate is {k}"),
    Curve("A*(1 - exp(-x/K))", "first-order rise", "its plateau is {A} and time constant {K}"),
    Curve(
        "A*exp(-(x/K)**n)",
        "stretched exponential",
        "its time constant is {K} and exponent {n}",
        ("K", "n"),
    ),
    Curve(
        "A*exp(-x/K) + B*exp(-x/K2)", "sum of two decays", "their time constants are {K} and {K2}"
    ),
    Curve("A*(exp(-x/K) - exp(-x/K2))", "Bateman curve", "its time constants are {K} and {K2}"),
    Curve("A*exp(-E/x)", "Arrhenius curve", "its activation temperature is {E}"),
    Curve("A*x**n", "power law", "its exponent is {n}"),
)

# The grammar: powers, and each function of each argument.
_POWERS = ("x", "x**2", "sqrt(x)", "1/x", "log(x)", "x**n", "exp(k*x)")
_FUNCTIONS = ("exp(-u)", "(1 - exp(-u))", "1/(1 + u)", "log(1 + u)", "u*exp(-u)")
_ARGUMENTS = ("x/K", "K/x", "(x/K)**n", "exp(k*(x - m))", "((x - m)/w)**2")
_LINEAR = "ABC"
_SCREENING_ROWS = 48


@cache
def _parsed(text: str) -> tuple[Sequence[Node], list[str], list[str]]:
    """The nodes, the linear constants and the inner ones."""
    formula = Formula.parse(text)
    names = [name for name in formula.variables if name not in "xz"]
    return formula.nodes, [n for n in names if n in _LINEAR], [n for n in names if n not in _LINEAR]


def standard_curves() -> list[Curve]:
    """Each also on a baseline."""
    raised = (
        c._replace(text=c.text + " + C", meanings=c.meanings + ", above a baseline of {C}")
        for c in STANDARD_CURVES
    )
    return [*STANDARD_CURVES, *raised]


def shows_its_shape(nodes: Sequence[Any], places: Mapping[str, int], x: np.ndarray) -> bool:
    """A peak is known as one only by both of its flanks."""
    half = abs(nodes[places["w"]]) / 2 if "w" in places else 0
    return "w" not in places or x.min() + half < nodes[places["m"]] < x.max() - half


@cache
def small_forms(n_variables: int) -> list[Curve]:
    shapes = [*_POWERS, *(f.replace("u", f"({a})") for f in _FUNCTIONS for a in _ARGUMENTS)]
    simple = [*_POWERS, "x/(K + x)", "1/(K + x)", "(1 - exp(-x/K))"]
    second = str.maketrans({"K": "K2", "k": "k2"})
    others = {s: s.translate(second).replace("**n", "**n2") for s in simple}
    if n_variables == 1:
        texts = [f"A*{shape}" for shape in shapes]
        pairs = [(a, others[b]) for a, b in itertools.combinations(simple, 2)]
    else:
        texts = []
        pairs = [
            (a, others[b].replace("x", "z").replace("ezp", "exp")) for a in simple for b in simple
        ]
    texts += [text for a, b in pairs for text in (f"A*{a} + B*{b}", f"A*{a}*({b})")]
    return [Curve(text + ending) for text in texts for ending in ("", " + C")]


def _values(kind: str, shares: np.ndarray, x: np.ndarray) -> np.ndarray:
    """An inner constant's values, at shares from 0 to 1 of those that suit this column."""
    low, span, sizes = x.min(), np.ptp(x), np.abs(x[x != 0])
    match kind:
        case "K":
            return sizes.min() / 3 * (30 * sizes.max() / sizes.min()) ** shares
        case "E":
            return sizes.min() / 3 * (200 * sizes.max() / sizes.min()) ** shares
        case "k":
            return np.sinh(9 * (shares - 0.501)) / span
        case "m":
            return low + span * (1.4 * shares - 0.2)
        case "w":
            return span / 40 * 60**shares
    return 12 * (shares - 0.501)


class _Grid:
    """A form's least squared error, over a grid that closes in on its best point."""

    def __init__(self, curve: Curve, columns: Mapping[str, np.ndarray], data: Data) -> None:
        self.curve, self._columns, self._data = curve, columns, data
        self._nodes, self._linear, self._inner = _parsed(curve.text)
        self._centre, self._width = np.full(len(self._inner), 0.5), 1.0
        self.share, self.constants = np.inf, dict[str, float]()
        self.n_constants = len(self._linear) + len(self._inner)

    def refine(self) -> None:
        shares = self._centre[:, None] + self._width * _lattice(len(self._inner))
        variables: dict[str, Any] = dict(self._columns)
        for name, own in zip(self._inner, shares, strict=True):
            column = self._columns.get("z" if name.endswith("2") else "x", self._columns["x"])
            variables[name] = _values(name[0], own, column)[:, None]
        variables |= zip(
            self._linear,
            np.eye(len(self._linear))[:, None, :, None].transpose(0, 2, 1, 3),
            strict=True,
        )
        roots = np.sqrt(self._data.weights)
        target = self._data.y * roots
        basis = np.nan_to_num(apply(self._nodes, variables) * roots, posinf=0, neginf=0).swapaxes(
            0, 1
        )
        lengths = np.abs(basis).max(axis=2, keepdims=True) + 1e-200
        basis = basis / lengths
        gram = basis @ basis.swapaxes(1, 2) + 1e-11 * np.eye(len(self._linear))
        weights = np.linalg.solve(gram, basis @ target[:, None])
        errors = np.square((weights * basis).sum(axis=1) - target).sum(axis=1)
        best = errors.argmin()
        if errors[best] < self.share:
            self.share, self._centre = errors[best], shares[:, best]
            self.constants = dict(
                zip(self._linear, (weights / lengths)[best, :, 0].tolist(), strict=True)
            )
            self.constants |= {name: float(variables[name][best, 0]) for name in self._inner}
        self._width *= 0.3


@cache
def _lattice(n_dimensions: int) -> np.ndarray:
    steps = np.linspace(-0.5, 0.5, (1, 21, 11, 5)[n_dimensions])
    return np.array(list(itertools.product(steps, repeat=n_dimensions))).T


def best_forms(
    curves: Sequence[Curve], data: Data, variables: Sequence[str], count: int
) -> Iterator[tuple[Curve, list[Node], dict[str, int]]]:
    """The most promising, each as a formula in these variables, and where its constants are."""
    order = np.argsort(data.columns[variables[0]], kind="stable")
    data = data.take(order[np.unique(np.linspace(0, len(order) - 1, _SCREENING_ROWS).astype(int))])
    unit = np.abs(data.y).max()
    data = data._replace(y=data.y / unit)
    columns = {own: data.columns[name] for own, name in zip("xz", variables, strict=False)}
    n_values = [len(np.unique(column)) for column in columns.values()]
    if min(n_values) < 3:
        return
    grids, n_rows = [_Grid(curve, columns, data) for curve in curves], len(data.y)
    grids = [grid for grid in grids if grid.n_constants < min(n_rows - 1, math.prod(n_values))]
    for n_kept in (8 * count, 4 * count, 2 * count, count):
        with np.errstate(all="ignore"):
            for grid in grids:
                grid.refine()
            grids.sort(
                key=lambda g: (
                    (n_rows - g.n_constants) * np.log(g.share / n_rows + 1e-30) + 4 * g.n_constants
                )
            )
        del grids[n_kept:]
    for grid in (grid for grid in grids if grid.constants):
        constants = {
            name: value * unit if name in _LINEAR else value
            for name, value in grid.constants.items()
        }
        parts: dict[str, list[Node]] = {name: [float(value)] for name, value in constants.items()}
        parts |= {own: [name] for own, name in zip("xz", variables, strict=False)}
        nodes = _parsed(grid.curve.text)[0]
        yield (
            grid.curve,
            substitute(nodes, parts),
            {name: at for at, name in enumerate(nodes) if name in constants},
        )
