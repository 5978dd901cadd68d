"""The terms that rates are sums of: those that the search found, and the small ones."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import signal

from sapwood.dynamics.collocation import Rate
from sapwood.dynamics.grid import Grid
from sapwood.fitting.constants import inexact_constants
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier, Sum
from sapwood.formula.postfix import substitute
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS, Operator

_ADD, _MUL, _DIV = OPERATORS["add"], OPERATORS["mul"], OPERATORS["div"]
_MOST_PRODUCTS = 60
_MOST_VARIABLES_FOR_SHAPES = 3
_SHAPES = ("sin(x)", "cos(x)", "log(x)", "1/x", "exp(x)", "exp(-x)", "sqrt(x)")
_SHAPES_WITH_A_SCALE = (
    "exp(-x/K)",
    "x/(K + x)",
    "x**2/(K**2 + x**2)",
    "1/(1 + exp(2*(x/K - 1.01)))",
)
_FORCINGS = ("sin(w*t)", "cos(w*t)", "sin(w*t + 0.79)", "sin(w*t - 0.79)")
_MOST_FREQUENCIES = 3
_MOST_HALF_CYCLES = 200
_WAVES = ("sin(x)*cos(z)", "sin(x)*sin(z)", "cos(x)*cos(z)", "sin(x - z)")


class Term(NamedTuple):
    """Without its weight. `free` holds the positions of its inner constants."""

    nodes: Rate
    free: tuple[int, ...]

    @property
    def is_monomial(self) -> bool:
        names = {node.name for node in self.nodes if isinstance(node, Operator)}
        is_whole = all(node % 1 == 0 for node in self.nodes if isinstance(node, float))
        return is_whole and not self.free and names <= {"mul", "pow", "square"}

    @property
    def form(self) -> tuple[Node | None, ...]:
        return tuple(None if at in self.free else node for at, node in enumerate(self.nodes))


ONE = Term((1.0,), ())


@lru_cache(4096)
def terms_of(rate: Rate, writer: Writer) -> dict[Term, float]:
    """Each term, with its weight."""
    total = Simplifier((), "expand")(rate)
    written = [(tuple(writer(Sum(((product, 1.0),)))), weight) for product, weight in total.terms]
    terms = {Term(nodes, tuple(inexact_constants(nodes))): weight for nodes, weight in written}
    return terms | ({ONE: total.constant} if total.constant else {})


def sum_of(terms: Iterable[tuple[Term, float]]) -> tuple[list[Node], list[int]]:
    """A rate, and the positions of its weights and inner constants."""
    nodes: list[Node] = []
    free: list[int] = []
    for term, weight in terms:
        start = len(nodes)
        free += [start, *(start + 1 + at for at in term.free)]
        nodes += [float(weight), *([*term.nodes, _MUL] * (term != ONE)), *[_ADD] * (start > 0)]
    return nodes or [0.0], free


def small_terms(grid: Grid) -> Iterator[Sequence[Node]]:
    """Products of variables, as in mass action; and a shape in one, alone or times any one.

    A search on the slopes of noisy data may miss a small term that the trajectories do show.
    """
    names, columns = grid.names, np.hstack([grid.smooth, grid.drives]).T
    yield ONE.nodes
    for degree in (1, 2, 3):
        if degree == 1 or math.comb(len(names) + degree, degree) <= _MOST_PRODUCTS:
            for factors in itertools.combinations_with_replacement(names, degree):
                yield [*factors, *[_MUL] * (degree - 1)]
    are_few = len(names) <= _MOST_VARIABLES_FOR_SHAPES
    for name, column in zip(names, columns, strict=True):
        scales = np.abs(column).max() * np.array([0.1037, 0.5037])
        shapes = [substitute(_parsed(text), {"x": [name]}) for text in _SHAPES] + [
            substitute(_parsed(text), {"x": [name], "K": [float(scale)]})
            for text in _SHAPES_WITH_A_SCALE
            for scale in scales
        ]
        yield from shapes
        yield from ([other, *shape, _MUL] for shape in shapes for other in names * are_few)
        yield from ([*shape, other, _DIV] for shape in shapes[:2] for other in names * are_few)
    for name, column in zip(grid.inputs, grid.drives.T, strict=True):
        for w in _frequencies(grid) if np.array_equal(column, grid.times) else ():
            yield from (substitute(_parsed(text), {"t": [name], "w": [w]}) for text in _FORCINGS)
    for (x, z), text in itertools.product(itertools.product(names * are_few, repeat=2), _WAVES):
        yield substitute(_parsed(text), {"x": [x], "z": [z]})


def _frequencies(grid: Grid) -> list[float]:
    """The angular frequencies of the highest peaks in the states' spectrum."""
    nodes = max(grid.trajectories, key=lambda one: one.stop - one.start)
    times = grid.times[nodes] - grid.times[nodes.start]
    tried = np.arange(10, 10 * min(len(times), _MOST_HALF_CYCLES)) * np.pi / (10 * times[-1])
    shares = (grid.smooth[nodes] - grid.smooth[nodes].mean(axis=0)) / grid.spans
    power = np.sum([signal.lombscargle(times, column, tried) for column in shares.T], axis=0)
    peaks = signal.find_peaks(power)[0]
    return tried[peaks[np.argsort(-power[peaks])[:_MOST_FREQUENCIES]]].tolist()


@lru_cache
def _parsed(text: str) -> Rate:
    return Formula.parse(text).nodes
