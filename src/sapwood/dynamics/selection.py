"""Choosing among whole systems, by how well their trajectories follow the measurements."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.dynamics.collocation import Linearised, Noise, Rate, System, Whitened
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.refitting import (
    Fitted,
    from_smooth,
    has_process_noise,
    no_process_noise,
    refit,
    some_process_noise,
    typical_steps,
    with_own_noise,
)
from sapwood.dynamics.screening import Proposal, proposals
from sapwood.dynamics.terms import small_terms, sum_of

_REFITS = 270  # at the default effort
_USUAL_CELLS = 1500  # nodes times states, for which a refit counts as one
_FEWEST_REFITS = 20  # for each rate
_REFITS_IN_A_SCREENING = 8
_MOST_SWEEPS = 8
_FINALISTS = 5
# In nats, against the leader.
_LEAST_GAIN = 0.2
_NEAR = 5.0
_HOPELESS = 30.0


class Scored(NamedTuple):
    score: float
    fitted: Fitted


class Selection:
    """`found` has the formulas that the search found for each rate, its choice first."""

    def __init__(
        self,
        grid: Grid,
        prior: Prior,
        found: Mapping[int, Sequence[Rate]],
        effort: float = 1.0,
        deadline: float = math.inf,
    ) -> None:
        self.grid, self.prior, self._found, self._deadline = grid, prior, found, deadline
        shared = [*small_terms(grid), *(rates[0] for rates in found.values())]
        self._pools = {at: prior.usable(at, [*shared, *rates]) for at, rates in found.items()}
        self._seen: dict[tuple, Scored] = {}  # the best fit of each form
        self._tried: dict[tuple, Noise] = {}
        self._refits_left = max(
            effort * _REFITS / max(grid.smooth.size / _USUAL_CELLS, 0.4),
            _FEWEST_REFITS * len(found),
        )

    def run(self, given: Sequence[System]) -> None:
        """Improve on these systems and on the first guesses, the best first."""
        screened, searched = self._first_guesses()
        # Refitting may break constraints that the search's own constants keep.
        starts = [self.begin(searched) or self.begin(System.fixed(searched.rates))]
        starts += map(self.begin, [screened, *given])
        by_form = {self.prior.form(one.fitted.system): one for one in starts if one}
        for one in sorted(by_form.values(), key=_score):
            self._improve(one)
        for one in self.ranked()[:_FINALISTS]:  # most were fitted under another system's noise
            self.scored(with_own_noise(one.fitted))

    def ranked(self) -> list[Scored]:
        return sorted(self._seen.values(), key=_score)

    def _is_over(self) -> bool:
        return self._refits_left <= 0 or time.monotonic() > self._deadline

    def _first_guesses(self) -> tuple[System, System]:
        """The best terms around the smoothed trajectories, and the search's own choices."""
        screened = searched = System.still(self.grid)
        # The smoothed states err too, so the gaps are never as small as the noise alone allows.
        noise = Noise(np.ones(len(searched.rates)), np.minimum(typical_steps(self.grid) / 30, 0.1))
        white = Whitened(Linearised(self.grid, searched, self.grid.smooth), noise)
        for state, rates in self._found.items():
            searched = searched.with_rate(state, *sum_of(self.prior.terms(rates[0]).items()))
            for rate in self._proposals(white, state)[:1]:
                screened = screened.with_rate(state, *rate)
        return screened, searched

    def begin(self, system: System) -> Scored | None:
        return self.scored(from_smooth(self.grid, system))

    def scored(self, fitted: Fitted | None) -> Scored | None:
        if fitted is None or not self.prior.allows_all(fitted.system):
            return None
        one = Scored(fitted.cost + self.prior.of_system(fitted.system), fitted)
        form = self.prior.form(fitted.system)
        self._seen[form] = min(one, self._seen.get(form, one), key=_score)
        return one

    def _improve(self, leader: Scored) -> None:
        """Process noise hides small faults, and without it needless terms make up for chance.

        So a leader is also improved under much less of it, or else under some.
        """
        leader = self._descend(leader)
        while not self._is_over() and leader.score < self.ranked()[0].score + _NEAR:
            fitted, noise = leader.fitted, leader.fitted.noise
            least = noise.measurement * no_process_noise(self.grid)
            other = noise._replace(process=np.maximum(noise.process / 10, least))
            if not has_process_noise(fitted).any():
                other = some_process_noise(self.grid)
            if not (start := self.scored(refit(self.grid, fitted.system, fitted.states, other))):
                break
            end = self._descend(start, keeps_noise=True).fitted
            if end is start.fitted or not (own := self.scored(with_own_noise(end))):
                break
            if not (own := self._descend(own)).score < leader.score - _LEAST_GAIN:
                break
            leader = own

    def _descend(self, leader: Scored, keeps_noise: bool = False) -> Scored:
        """One rate at a time, until none can be bettered."""
        states, n_idle = list(self._found), 0
        for state in states * (1 if keeps_noise else _MOST_SWEEPS):
            if n_idle == len(states) or self._is_over():
                break
            system, white = leader.fitted.system, leader.fitted.white
            tried = [
                self._attempt(leader, system.with_rate(state, *rate))
                for rate in self._proposals(white, state)
            ]
            best, n_idle = min(filter(None, tried), key=_score, default=leader), n_idle + 1
            if not keeps_noise and best is not leader and best.score < leader.score + _NEAR:
                best = self.scored(with_own_noise(best.fitted)) or best
            if best.score < leader.score - _LEAST_GAIN:
                leader, n_idle = best, 0
        return leader

    def _attempt(self, leader: Scored, system: System) -> Scored | None:
        form, noise = self.prior.form(system), leader.fitted.noise
        if self._tried.get(form) is noise or self._is_over():
            return None
        self._tried[form], self._refits_left = noise, self._refits_left - 1
        limit = leader.score - self.prior.of_system(system) + _HOPELESS
        return self.scored(
            refit(self.grid, system, leader.fitted.states, noise, give_up_above=limit)
        )

    def _proposals(self, white: Whitened, state: int) -> list[Proposal]:
        self._refits_left -= _REFITS_IN_A_SCREENING
        return proposals(white, state, self._pools[state], self._found[state], self.prior)


def _score(one: Scored) -> float:
    return one.score
