"""The front of whole systems: the best that can be simulated, with smaller and larger ones."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Schema
from sapwood.dynamics.collocation import Noise, Rate, System
from sapwood.dynamics.finishing import finished, uncertainty
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.refitting import (
    Fitted,
    from_smooth,
    has_process_noise,
    no_process_noise,
    refit,
)
from sapwood.dynamics.scoring import (
    Split,
    forecast,
    is_sound,
    retracing_error,
    short_stretches,
    unexplained,
)
from sapwood.dynamics.selection import Scored, Selection
from sapwood.dynamics.terms import sum_of
from sapwood.formula import Formula
from sapwood.formula.domain import singularities
from sapwood.formula.evaluation import apply
from sapwood.model import Candidate, Model
from sapwood.priors.front import pareto_front
from sapwood.search.loop import NoFormula

_MOST_TRIED = 8
_MOST_SMALLER = 3
_MOST_ALTERNATIVES = 2
_FAR_CLOSER = 0.8
_PINNED = 1e-3
_MOST_NODES_FOR_A_RIVAL = 40_000
_AS_PROBABLE = math.log(5)


class Member(NamedTuple):
    """`details` are its fitted starts and the uncertainty of its constants."""

    candidate: Candidate
    fitted: Fitted
    details: dict[str, Any]


class Front:
    """The final constants are fitted on `whole`, of which the selection may have seen a part."""

    def __init__(self, selection: Selection, split: Split, whole: Grid, schema: Schema) -> None:
        self._selection, self._split, self._whole, self._schema = selection, split, whole, schema
        self._grid, self._prior = selection.grid, selection.prior
        self._train = self._grid.take(split.train)

    def members(self, is_late: Callable[[], bool]) -> tuple[list[Member], int, list[Member]]:
        """The front, the choice, and other systems that are about as probable."""
        ranked = self._selection.ranked()
        tried = (self._member(one) for one in ranked[:_MOST_TRIED])
        simple = (self._member(one) for one in self._fallbacks(ranked))
        if not (chosen := next(filter(None, itertools.chain(tried, simple)), None)):
            raise NoFormula(
                "No system within max_size meets the constraints and the units, and can be "
                "simulated."
            )
        score, size = chosen.candidate.score, self._n_terms(chosen.fitted.system)
        rivals = [one for one in ranked if one.score > score]
        close = [one for one in rivals if one.score < score + _AS_PROBABLE][:_MOST_ALTERNATIVES]
        larger = [one for one in rivals if self._n_terms(one.fitted.system) > size]

        def while_in_time(systems: Iterable[Scored], most_nodes: float = math.inf) -> list[Member]:
            """Snapping may turn one form into another."""
            in_time = itertools.takewhile(lambda _: not is_late(), systems)
            by_form: dict[tuple, Member] = {}
            for one in (chosen, *filter(None, (self._member(it, most_nodes) for it in in_time))):
                rates = [formula.nodes for formula in one.candidate.model.formulas]
                by_form.setdefault(tuple(n for r in rates for n in r if type(n) is not float), one)
            return list(by_form.values())[1:]

        alternatives = while_in_time(close)
        # These are far less probable, so their form limits them, and not their number of rows.
        unlikely = itertools.chain(self._smaller(chosen.fitted), larger[:1])
        others = while_in_time(unlikely, _MOST_NODES_FOR_A_RIVAL)
        by_candidate = {id(one.candidate): one for one in [chosen, *others]}
        front, choice = pareto_front([one.candidate for one in [chosen, *others]], chosen.candidate)
        return [by_candidate[id(one)] for one in front], choice, alternatives

    def _fallbacks(self, ranked: list[Scored]) -> Iterator[Scored]:
        yield from self._smaller(ranked[0].fitted) if ranked else ()
        yield from filter(None, [self._selection.begin(System.still(self._grid))])

    def _n_terms(self, system: System) -> int:
        return sum(len(self._prior.terms(system.rates[at])) for at in self._grid.unknown)

    def _smaller(self, fitted: Fitted) -> Iterator[Scored]:
        """Without the terms that do the least to the trajectories, more of them each time."""
        linear, system = fitted.white.linear, fitted.system
        columns = dict(zip(self._grid.names, linear.at_nodes.T, strict=True))
        terms = {at: dict(self._prior.terms(system.rates[at])) for at in self._grid.unknown}
        shares = {
            (at, term): np.mean(np.abs(weight * apply(term.nodes, columns)))
            / (np.abs(linear.rates[:, at]).mean() or 1)
            for at, own in terms.items()
            for term, weight in own.items()
        }
        spare = len(shares) - len(terms)
        counts = set(np.geomspace(1, max(spare, 1), _MOST_SMALLER).round())
        dropped = 0
        for at, term in sorted(shares, key=shares.__getitem__):
            if len(terms[at]) > 1:
                del terms[at][term]
                system, dropped = system.with_rate(at, *sum_of(terms[at].items())), dropped + 1
                if dropped in counts and (one := self._selection.begin(system)):
                    yield one

    def _member(self, one: Scored, most_nodes: float = math.inf) -> Member | None:
        grid, fitted, prior = self._grid, one.fitted, self._prior
        is_refitted = self._whole is not grid and len(self._whole.times) <= most_nodes
        final = is_refitted and from_smooth(self._whole, fitted.system)
        final = final if final and prior.allows_all(final.system) else fitted
        try:
            rates = finished(final, prior)
            states, loss = fitted.states, retracing_error(grid, rates, fitted.states)
            if closer := _retracing(fitted, prior, loss):
                rates, states, loss = closer
            details = uncertainty(final, rates)
        except ArithmeticError:
            return None
        if not is_sound(grid, rates, states):
            return None
        seen = np.concatenate([fitted.states[nodes] for nodes in self._split.train])
        estimate = math.inf
        if blind := refit(self._train, fitted.system, seen, fitted.noise):
            estimate = unexplained(
                grid, forecast(grid, self._split, blind.system.rates, blind.noise)
            )
        if self._whole is not grid:
            states = self._whole.smooth if final is fitted else final.states
        details["starts"] = states[[nodes.start for nodes in self._whole.trajectories]].tolist()
        poles = dict.fromkeys(pole for rate in rates for pole in singularities(rate, prior.box))
        model = Model(self._schema, tuple(map(Formula, rates)), "dynamics")
        return Member(
            Candidate(model, loss, estimate, list(poles), score=one.score), fitted, details
        )


def _retracing(
    fitted: Fitted, prior: Prior, loss: float
) -> tuple[tuple[Rate, ...], np.ndarray, float] | None:
    """The rates, states and loss of a least-squares fit of the simulation, if it is far closer.

    A simulation has no process noise, so constants that count on some may soon stray. Where
    there is some, later values say little of the start, so the fit starts at the first measurement.
    """
    grid = fitted.white.linear.grid
    if not has_process_noise(fitted).any() or not math.isfinite(loss):
        return None
    stretches = short_stretches(grid, grid.trajectories)
    nodes = np.concatenate([np.arange(one.start, one.stop) for one in stretches])
    even = np.full_like(grid.noise, math.sqrt(loss)) * grid.smooth.std(axis=0)
    even[[one.start for one in grid.trajectories]] *= _PINNED
    shot, ones = replace(grid, noise=even).take(stretches), np.ones(len(grid.states))
    closer = refit(
        shot, fitted.system, fitted.states[nodes], Noise(ones, no_process_noise(shot)), 25
    )
    if not (closer and prior.allows_all(closer.system)):
        return None
    rates, states = finished(closer, prior), fitted.states.copy()
    states[nodes] = closer.states  # of two at one node, the later stretch's start stays
    new = retracing_error(grid, rates, states)
    return (rates, states, new) if new < _FAR_CLOSER * loss else None
