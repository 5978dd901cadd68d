"""A structure's unknown functions as polynomials, fitted jointly, with as many terms as pay.

This shows the functions' values, and so where to linearise the structure for a search.
"""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from sapwood.data import Data
from sapwood.fitting.constants import damped_step, levenberg_marquardt
from sapwood.fitting.forms import Form
from sapwood.fitting.guesses import draw_guesses
from sapwood.fitting.starts import Starts
from sapwood.fitting.structure import Call, Linearisation, Structure
from sapwood.formula import Formula, Node
from sapwood.formula.postfix import substitute
from sapwood.losses import Loss
from sapwood.operators import OPERATORS

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_DEGREES = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 26)
_MOST_TERMS = 130
_ROWS_TO_START = 250
_RANDOM_STARTS = 24
_NUDGE = 1e-7
_CLOSE_ENOUGH = 1e-18  # of the target's variance


@cache
def _powers(n_arguments: int, degree: int) -> np.ndarray:
    """By (term, argument)."""
    terms = itertools.combinations_with_replacement(range(n_arguments + 1), degree)
    return np.array([[term.count(at + 1) for at in range(n_arguments)] for term in terms])


class Smooth(NamedTuple):
    """A Chebyshev series, or its exponential times a `sign`, in arguments or their logarithms."""

    degree: int
    is_logged: np.ndarray
    sign: float = 0.0
    coefficients: np.ndarray = np.empty(0)

    def basis(self, X: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """It is level beyond the range of the `reference` rows."""
        X, reference = (np.where(self.is_logged, np.log(np.abs(v)), v) for v in (X, reference))
        low, high = reference.min(axis=0), reference.max(axis=0)
        places = np.nan_to_num(2 * (X - low) / (high - low) - 1).clip(-1, 1)
        series, powers = chebvander(places, self.degree), _powers(X.shape[1], self.degree)
        return series[:, np.arange(X.shape[1]), powers].prod(axis=2)

    def values(self, basis: np.ndarray) -> np.ndarray:
        series = basis @ self.coefficients
        return self.sign * np.exp(series) if self.sign else series


@dataclass(frozen=True)
class Smooths:
    """A smooth for each function, and the named constants, as fitted on `data`."""

    structure: Structure
    data: Data
    scaled_loss: Loss
    functions: Mapping[str, Smooth]
    constants: Mapping[str, float]
    loss: float = math.inf
    errors: np.ndarray = None  # type: ignore[assignment]

    def _stacked(self, by_call: Mapping[Call, np.ndarray], function: str) -> np.ndarray:
        return np.concatenate([by_call[call] for call in self.structure.calls_of(function)])

    def _bases(self, arguments: Mapping[Call, np.ndarray]) -> dict[Call, np.ndarray]:
        own = self.structure.arguments(self.data, self.constants)
        return {
            call: self.functions[call.function].basis(X, self._stacked(own, call.function))
            for call, X in arguments.items()
        }

    @np.errstate(all="ignore")
    def around(self, data: Data, bases: Mapping[Call, np.ndarray] = {}) -> Linearisation:
        arguments = self.structure.arguments(data, self.constants)
        values = {
            call: self.functions[call.function].values(basis)
            for call, basis in (bases or self._bases(arguments)).items()
        }
        return self.structure.linearised(data, self.constants, arguments, values)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.around(self.data._replace(X=X, y=np.empty(len(X)))).curve

    @property
    def n_fitted(self) -> int:
        return len(self.constants) + sum(len(one.coefficients) for one in self.functions.values())

    @property
    def score(self) -> float:
        """The logarithm of generalised cross-validation, with a higher price for each term."""
        left = 1 - 1.5 * self.n_fitted / len(self.data.y)
        share = math.log(self.loss + _CLOSE_ENOUGH) * 2 / self.scaled_loss.order
        return share - 2 * math.log(max(left, 0.1**self.n_fitted, 1e-300))

    def _moved(self, step: np.ndarray) -> Smooths:
        counts = [len(one.coefficients) for one in self.functions.values()]
        *shifts, rest = np.split(step, np.cumsum(counts))
        functions = {
            name: one._replace(coefficients=one.coefficients + shift)
            for (name, one), shift in zip(self.functions.items(), shifts, strict=True)
        }
        constants = {n: v + d for (n, v), d in zip(self.constants.items(), rest, strict=True)}
        return replace(self, functions=functions, constants=constants)

    def fitted(self, n_steps: int = 15) -> Smooths:
        structure, data, loss = self.structure, self.data, self.scaled_loss
        fixed = {} if structure.has_moving_arguments else self._bases(self.around(data).arguments)

        def measured(one: Smooths) -> Smooths:
            curve = one.around(data, fixed).curve
            errors = loss.root_weights(data, curve) * (data.y - curve)
            return replace(one, loss=loss.mean(data, curve), errors=errors)

        def step_from(one: Smooths, damping: float) -> tuple[np.ndarray, float]:
            bases = fixed or one._bases(structure.arguments(data, one.constants))
            here, columns = one.around(data, bases), []
            for name, smooth in one.functions.items():
                slopes = (
                    bases[call].T * here.slopes[call] * (here.values[call] if smooth.sign else 1)
                    for call in structure.calls_of(name)
                )
                columns.append(sum(slopes))
            for name, value in one.constants.items():
                nudge = _NUDGE * (abs(value) or 1)
                nudged = replace(one, constants={**one.constants, name: value + nudge})
                columns.append((nudged.around(data, fixed).curve - here.curve) / nudge)
            jacobian = np.vstack(columns) * loss.root_weights(data, here.curve)
            jacobian = np.nan_to_num(jacobian.T, posinf=0, neginf=0)
            # Where two functions can make up for each other, neither should move far.
            return damped_step(jacobian, one.errors, damping + 1e-14)

        return levenberg_marquardt(
            measured(self), step_from, lambda one, step: measured(one._moved(step)), n_steps, 1e-4
        )

    def like(self, other: Linearisation, changes: Mapping[str, Smooth]) -> Smooths:
        """With these other kinds of smooth, as near as they can come to the same values."""
        functions = dict(self.functions)
        roots = self.scaled_loss.root_weights(self.data, other.curve)
        for name, smooth in changes.items():
            X, values = (self._stacked(part, name) for part in (other.arguments, other.values))
            weights = np.abs(self._stacked({c: s * roots for c, s in other.slopes.items()}, name))
            if smooth.sign:
                weights, values = weights * (smooth.sign * values).clip(0), np.log(np.abs(values))
            weights = np.nan_to_num(weights / weights.max()) + 1e-6
            basis = smooth.basis(X, X) * weights[:, None]
            target = np.nan_to_num(values, posinf=0, neginf=0) * weights
            functions[name] = smooth._replace(coefficients=np.linalg.lstsq(basis, target)[0])
        return replace(self, functions=functions)

    def _changes(self, here: Linearisation, name: str) -> Iterator[Smooth]:
        """Higher degrees, and the other scales for the function and for each argument."""
        smooth, X = self.functions[name], self._stacked(here.arguments, name)
        most = min(_MOST_TERMS, len(self.data.y) / 2)
        higher = [d for d in _DEGREES if d > smooth.degree and math.comb(d + X.shape[1], d) <= most]
        # No low degree comes any nearer to a wave.
        yield from (smooth._replace(degree=d) for d in dict.fromkeys(higher[:3] + higher[-1:]))
        values = self._stacked(here.values, name)
        if smooth.degree and abs(np.sign(values).mean()) > 0.5:
            yield smooth._replace(sign=0.0 if smooth.sign else float(np.sign(np.median(values))))
        for at in np.flatnonzero((X.min(axis=0) > 0) & (X.max(axis=0) > 3 * X.min(axis=0))):
            if smooth.degree:
                yield smooth._replace(is_logged=smooth.is_logged ^ (np.arange(X.shape[1]) == at))

    @np.errstate(all="ignore")
    def grown(self, n_rounds: int, until: float) -> Smooths:
        """In each round, each function takes the change that lowers the score most."""
        best = self.fitted()
        for _ in range(n_rounds):
            if time.monotonic() > until:
                break
            before = best
            for name in self.functions:
                here = best.around(self.data)
                trials = (best.like(here, {name: new}) for new in best._changes(here, name))
                best = min([best, *(one.fitted(3) for one in trials)], key=lambda one: one.score)
            best = best.fitted()
            if best.score > before.score - 0.01:
                break
        return best

    def on(self, data: Data, loss: Loss, until: float) -> Smooths:
        """Fitted anew, for more rows or other weights."""
        return replace(self, data=data, scaled_loss=loss).grown(8, until)


def _linear(structure: Structure, has_slopes: bool) -> dict[str, list[Node]]:
    """Each function as a level, and perhaps a slope in each argument, with names for those."""
    return {
        function: [
            f"\0{function}",
            *(n for x in names * has_slopes for n in (f"\0{function} {x}", x, _MUL, _ADD)),
        ]
        for function, names in structure.parameters.items()
    }


def _starts(
    structure: Structure, data: Data, loss: Loss, rng: np.random.Generator
) -> Iterator[Smooths]:
    """From the best levels and the best lines. A constant inside a function needs more tries."""
    roots = loss.root_weights(data, np.full(len(data.y), loss.best_constant(data)))

    def started(form: Form, bodies: Mapping[str, Sequence[Node]], values: np.ndarray) -> Smooths:
        numbers = {name: [value] for name, value in zip(form.names, values.tolist(), strict=True)}
        parts = {name: substitute(nodes, numbers) for name, nodes in bodies.items()} | numbers
        constants = {name: numbers[name][0] for name in structure.constants}
        empty = Smooths(structure, data, loss, {}, constants)
        degree = 4 if structure.has_moving_arguments and len(data.y) > 30 else 1
        kinds = {f: Smooth(degree, np.zeros(len(x), bool)) for f, x in structure.parameters.items()}
        return empty.like(structure.around(parts, data), kinds).fitted(8)

    for has_slopes in (False, True):
        bodies = _linear(structure, has_slopes)
        form = Form.of(Formula(tuple(structure.filled(bodies))), data.names)
        if form.inputs and set(form.names) >= set(structure.constants):  # levels may lose some
            starts = Starts.of(form, data, roots, [np.arange(len(data.y))], rng)
            for values in starts.minima(np.full(len(form.names), np.nan), rng, 0.3)[:2]:
                yield started(form, bodies, values)
    if structure.has_moving_arguments:
        for values in draw_guesses(form, data.columns, data.y, _RANDOM_STARTS, rng):
            yield started(form, bodies, values)


@np.errstate(all="ignore")
def fit_smooths(
    structure: Structure, data: Data, loss: Loss, rng: np.random.Generator, until: float = math.inf
) -> Smooths:
    """`data` is shuffled. The best few starts grow a little on some rows, and the best on all.

    They stop growing at the time `until`, by `time.monotonic`.
    """
    some = data.take(slice(_ROWS_TO_START))
    starts: dict[float, Smooths] = {}
    for one in _starts(structure, some, loss, rng):
        starts.setdefault(round(one.score, 2), one)
        if time.monotonic() > until and min(starts) < math.inf:
            break
    grown = [starts[score].grown(2, until) for score in sorted(starts)[:3] if score < math.inf]
    if not grown:
        raise ValueError(f"template {structure.text!r} is undefined on some rows.")
    return min(grown, key=lambda one: one.score).on(data, loss, until)
