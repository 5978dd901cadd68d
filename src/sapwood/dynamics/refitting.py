"""Fitting a system's constants, its states and the noise, by collocation."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sapwood.dynamics.collocation import Linearised, Noise, System, Undefined, Whitened
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.smoothing import FINEST
from sapwood.formula.evaluation import apply

_NODES_FOR_A_FIRST_NOISE = 20_000
_LONGEST_MOVE = 0.3  # of a state's range
_MOST_NOISE = 2.0  # times the first estimate, which is an upper bound but for chance
_WORTH_A_SEARCH = 10.0  # nats behind
_GAIN_FOR_PROCESS_NOISE = 1.0  # nats


class Fitted(NamedTuple):
    """A system at its likeliest states, and its negative log-likelihood."""

    white: Whitened
    cost: float

    @property
    def system(self) -> System:
        return self.white.linear.system

    @property
    def states(self) -> np.ndarray:
        return self.white.linear.states

    @property
    def noise(self) -> Noise:
        return self.white.noise


def no_process_noise(grid: Grid) -> np.ndarray:
    """So little that over a whole trajectory it adds up to less than the mean's standard error."""
    return np.full(len(grid.states), 0.3 * len(grid.trajectories) / len(grid.times))


def some_process_noise(grid: Grid) -> Noise:
    """About as much as the measurements' own, over the time from one row to the next."""
    is_unknown = np.arange(len(grid.states)) >= grid.n_velocities
    some = math.sqrt(grid.n_rows / len(grid.times)) * 0.7 * is_unknown
    return Noise(np.full(len(some), 0.7), some + 0.7 * no_process_noise(grid))


def has_process_noise(fitted: Fitted) -> np.ndarray:
    return _are_driven(fitted.white.linear.grid, fitted.noise)


def _are_driven(grid: Grid, noise: Noise) -> np.ndarray:
    return noise.process > 1.001 * noise.measurement * no_process_noise(grid)


@np.errstate(all="ignore")
def refit(
    grid: Grid,
    system: System,
    states: np.ndarray,
    noise: Noise,
    n_steps: int = 12,
    give_up_above: float = math.inf,
) -> Fitted | None:
    """Gauss–Newton. A cost counts only as far as the step before had foreseen it."""
    best, foreseen = None, math.inf
    penalty = _GAIN_FOR_PROCESS_NOISE * _are_driven(grid, noise).sum()
    with suppress(Undefined):
        for count in range(n_steps):
            white = Whitened(Linearised(grid, system, states), noise)
            now, hoped, move = white.cost(white.gaps @ white.gaps), white.cost(), white.move()
            reach = np.abs(move / grid.spans).max()
            cost = max(now, foreseen) if reach < _LONGEST_MOVE / 3 else math.inf
            if cost + penalty < (best.cost if best else math.inf):
                best = Fitted(white, cost + penalty)
            if cost - min(hoped, foreseen) < 0.1 or (count > 1 and hoped > give_up_above):
                break
            share = min(1, _LONGEST_MOVE / (reach + 1e-300))
            share = _within_domain(white, share, move)
            system = system.with_values(system.values + share * white.step)
            states, foreseen = states + share * move, hoped if share == 1 else math.inf
    return best


def _within_domain(white: Whitened, share: float, move: np.ndarray) -> float:
    """A share of the step that changes no rate out of all proportion, as crossing a pole would."""
    linear = white.linear
    for _ in range(5):
        system = linear.system.with_values(linear.system.values + share * white.step)
        points = np.hstack([linear.states + share * move, linear.grid.drives])
        columns = dict(zip(linear.grid.names, points.T, strict=True))
        sizes = np.array([np.abs(apply(rate, columns)).max() for rate in system.rates])
        if (sizes <= 3 * np.abs(np.vstack([linear.rates, linear.grid.slopes])).max(axis=0)).all():
            break
        share /= 3
    return share


class _NoiseSearch:
    """`levels` are by (measurement noise or process noise beyond the least, state)."""

    def __init__(self, linear: Linearised, noise: Noise) -> None:
        self._linear, grid = linear, linear.grid
        self._none = no_process_noise(grid)
        self._finest = np.minimum(FINEST * np.divide(grid.spans, grid.noise.max(axis=0)), 1)
        beyond = (noise.process - noise.measurement * self._none) * _are_driven(grid, noise)
        self.levels = np.array([noise.measurement, beyond])
        self.cost, self.best = self._attempt(self.levels)
        self._tried = {self.levels.tobytes()}  # the cost only falls, so none of these can win again

    def _attempt(self, levels: np.ndarray) -> tuple[float, Whitened | None]:
        try:
            white = Whitened(self._linear, Noise(levels[0], levels[0] * self._none + levels[1]))
        except Undefined:
            return math.inf, None
        penalty = _GAIN_FOR_PROCESS_NOISE * np.count_nonzero(levels[1])
        n_fitted, n = len(white.step), self._linear.grid.freedom  # constants take up some noise
        taken = white.chi_square * n_fitted / max(n - n_fitted, 1) / 2
        return white.cost(is_noise_known=True) + penalty + taken, white

    def move(self, state: int, new: Any) -> bool:
        """To other levels for a state, if they are likelier."""
        levels = self.levels.copy()
        levels[:, state] = new
        levels[0] = levels[0].clip(self._finest, _MOST_NOISE)
        if levels.tobytes() in self._tried:
            return False
        self._tried.add(levels.tobytes())
        cost, white = self._attempt(levels)
        if is_better := cost < self.cost - 0.05:
            self.levels, self.cost, self.best = levels, cost, white
        return is_better


@np.errstate(all="ignore")
def likeliest_noise(linear: Linearised, noise: Noise) -> Whitened:
    """By the marginal likelihood, one state at a time.

    Either kind of noise can stand in for the other, so small moves alone could get stuck.
    """
    grid = linear.grid
    searches = [_NoiseSearch(linear, one) for one in (noise, some_process_noise(grid))]
    for search in searches:
        if search.cost < searches[0].cost + _WORTH_A_SEARCH or search is searches[0]:
            _refine(search, grid)
    if (best := min(searches, key=lambda search: search.cost).best) is None:
        raise Undefined
    return best


def _refine(search: _NoiseSearch, grid: Grid) -> None:
    for state in range(len(grid.states)):
        factors: list[tuple[float, float]] = []
        if state in grid.unknown:
            own = search.levels[0, state]
            for levels in ((own, 0), (1, 0), (own, 0.03 * own), (1, 0.3)):
                search.move(state, levels)
            factors += [(1, 0.1), (1, 10), (1, 0.5), (1, 2)]
        if state < len(grid.states) - grid.n_velocities:
            factors += [(0.2, 1), (0.8, 1), (1.25, 1)]
        for factor in factors:
            for _ in range(8):
                if not search.move(state, search.levels[:, state] * factor):
                    break


def with_own_noise(fitted: Fitted) -> Fitted:
    """Refitted under the noise that is likeliest for it."""
    linear = fitted.white.linear
    noise = likeliest_noise(linear, fitted.noise).noise
    again = refit(linear.grid, fitted.system, fitted.states, noise)
    return again if again and again.cost < fitted.cost else fitted


def typical_steps(grid: Grid) -> np.ndarray:
    """How far each state whose rate is unknown moves in a step, as a multiple of its noise."""
    sizes = np.abs(grid.slopes[grid.left] * grid.steps / grid.noise[grid.left]).mean(axis=0)
    return sizes * (np.arange(len(sizes)) >= grid.n_velocities)


def _beginnings(grid: Grid) -> Grid:
    """Of a very long record, the first nodes of some trajectories."""
    if len(grid.times) < 2 * _NODES_FOR_A_FIRST_NOISE:
        return grid
    some = grid.trajectories[:: len(grid.times) // _NODES_FOR_A_FIRST_NOISE]
    length = max(_NODES_FOR_A_FIRST_NOISE // len(some), 100)
    return grid.take([slice(one.start, min(one.stop, one.start + length)) for one in some])


@np.errstate(all="ignore")
def from_smooth(grid: Grid, system: System) -> Fitted | None:
    """Fitted with its own noise, from the smoothed trajectories."""
    guess = Noise(np.ones(len(grid.states)), typical_steps(grid) / 10)
    with suppress(Undefined):
        part = _beginnings(grid)  # this noise is only a start
        noise = likeliest_noise(Linearised(part, system, part.smooth), guess).noise
        if part is not grid:
            beyond = noise.process - noise.measurement * no_process_noise(part)
            noise = noise._replace(process=beyond + noise.measurement * no_process_noise(grid))
        for factor in (1, 10, 100):  # more process noise keeps the states nearer to the data
            looser = noise._replace(process=noise.process * factor)
            if fitted := refit(grid, system, grid.smooth, looser):
                return with_own_noise(fitted)
    return None
