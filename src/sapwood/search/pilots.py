"""Pilots: rough formulas, from whose errors the noise is inferred."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import fit_constants, inexact_constants
from sapwood.fitting.finishing import WORKING_ROWS
from sapwood.formula import Formula, Node
from sapwood.losses.noise import Noise
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS

_ABS, _MUL, _POW = (OPERATORS[name] for name in ("abs", "mul", "pow"))
_NATS_FOR_A_COLUMN = 3.0
_ROWS_FOR_AN_OUTLIER = 30
# Uneven weights favour some rows wherever the form is wrong. Only a large gain makes up for that.
_NATS_FOR_A_ROW = 0.3


class Pilot(NamedTuple):
    formula: Formula
    length: float = 0.0  # of its description
    n_constants: int = 1


def power_law_of(data: Data) -> tuple[float, dict[str, float]] | None:
    """The weight and exponents that fit the sizes of the target and the columns, if any can."""
    some = data.take(np.flatnonzero(data.y)[:WORKING_ROWS], normalise=False)
    used = np.flatnonzero(data.X.all(axis=0))
    if not 0 < 3 * len(used) <= min(len(some.y), 150):
        return None
    logs = np.column_stack([np.ones(len(some.y)), np.log(np.abs(some.X[:, used]))])
    level, *exponents = np.linalg.lstsq(logs, np.log(np.abs(some.y)))[0].tolist()
    names = (data.names[at] for at in used)
    return math.exp(min(level, 700)), dict(zip(names, exponents, strict=True))


def first_pilots(data: Data) -> list[Pilot]:
    """The median, and a power law, which has the size of a target that spans many decades."""
    median = float(np.median(data.y))
    pilots = [Pilot(Formula((median or float(data.y.mean()),), data.names))]
    if law := power_law_of(data):
        nodes: list[Node] = [math.copysign(law[0], median)]
        for name, exponent in law[1].items():
            nodes += [name, _ABS, exponent, _POW, _MUL]
        count = len(law[1])
        pilots.append(
            Pilot(Formula(tuple(nodes), data.names), _NATS_FOR_A_COLUMN * count, 1 + count)
        )
    return pilots


def refitted_without_worst_rows(
    formulas: Iterable[Formula], pilot: Pilot, data: Data
) -> list[Pilot]:
    """The simpler formulas whose errors lie mostly in as many rows as they have fewer constants."""
    rivals, loss = [], Squared().scaled_to(data)
    for formula in formulas:
        free = inexact_constants(formula.nodes)
        count = min(pilot.n_constants - len(free), len(data.y) // _ROWS_FOR_AN_OUTLIER)
        if count <= 0 or not free:
            continue
        costs = loss.costs(data, formula(data.X))
        rest = np.argsort(costs)[:-count]
        if costs[rest].sum() < costs.sum() / 2:
            nodes = fit_constants(formula.nodes, free, data.take(rest), loss, n_steps=4).nodes
            length = pilot.length * len(free) / pilot.n_constants
            rivals.append(Pilot(Formula(tuple(nodes), data.names), length, len(free)))
    return rivals


def separable_factor(data: Data, allowed: Collection[str], signs_only: bool) -> list[Node]:
    """A product of columns that seems to be a factor of the target, or else nothing.

    It has the columns that decide the target's sign, and those whose exponents are nearly whole.
    """
    X, y = data.X[:200], data.y[:200]
    signed = np.flatnonzero((X.min(axis=0) < 0) & (X.max(axis=0) > 0) & X.all(axis=0))[:10]
    subsets = np.arange(2 ** len(signed))[:, None] >> np.arange(len(signed)) & 1
    agreement = np.abs((1 - 2 * (subsets @ (X[:, signed].T < 0) % 2)) @ np.sign(y)) / len(y)
    sets_the_sign = agreement.max() > 0.9 and len(y) > 20 + len(signed)
    exponents = {
        data.names[at]: 1 for at in signed[subsets[agreement.argmax()] > 0] if sets_the_sign
    }
    law = None if signs_only else power_law_of(data)
    for name, fitted in law[1].items() if law else ():
        keeps_sign = (
            not sets_the_sign
            or data.columns[name].min() > 0
            or round(fitted) % 2 == (name in exponents)
        )
        if abs(fitted - round(fitted)) < 0.15 and 0 < abs(round(fitted)) <= 6 and keeps_sign:
            exponents[name] = round(fitted)
    powers = (
        [name, float(power), _POW, _MUL] for name, power in exponents.items() if name in allowed
    )
    nodes: list[Any] = [node for power in powers for node in power]
    return [1.0, *nodes] if nodes else []


def likeliest(pilots: Sequence[Pilot], data: Data) -> tuple[Pilot, Noise]:
    """The one that describes the rows most briefly. Its constants take what as many rows tell."""
    # Targets that tie, as zeros often do, could be fitted with no error at all, so they count once.
    some = data.take(np.sort(np.unique(data.y[:WORKING_ROWS], return_index=True)[1]))
    noises, lengths = zip(
        *(Noise.of(some, pilot.formula(some.X), _NATS_FOR_A_ROW) for pilot in pilots), strict=True
    )
    reference = len(some.y) * np.log(np.ptp(some.y) + 1e-300)
    totals = [
        pilot.length + (length - reference) * max(1 - pilot.n_constants / len(some.y), 0.01)
        for pilot, length in zip(pilots, lengths, strict=True)
    ]
    return pilots[best := int(np.argmin(totals))], noises[best]
