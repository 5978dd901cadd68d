"""Other rates for one state, screened around a system's trajectories.

There every term's effect is linear, so many subsets of terms can be compared without a refit.
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sapwood.dynamics.collocation import Rate, Whitened, solve
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.subsets import Subset, Subsets
from sapwood.dynamics.terms import Term, sum_of
from sapwood.formula.evaluation import derivatives

_MOST_INNER_CONSTANTS = 3
_MOST_CHECKED = 40  # against the constraints, of each kind of subset
_UNPROMISING = 15.0  # nats behind the present rate


class Proposal(NamedTuple):
    nodes: list
    free: list[int]


@np.errstate(all="ignore")
def proposals(
    white: Whitened, state: int, pool: Sequence[Term], found: Sequence[Rate], prior: Prior
) -> list[Proposal]:
    """Sums of terms from `pool` and from the other rates, the most promising first."""
    rates, n_rows = white.linear.system.rates, white.linear.grid.freedom
    own = list(prior.terms(rates[state]))
    elsewhere = [term for at in prior.options if at != state for term in prior.terms(rates[at])]
    shared = prior.usable(state, [term.nodes for term in elsewhere])
    screen = _Screen(white, state, list(dict.fromkeys([*own, *shared, *pool])))
    if not screen.terms:
        return []
    subsets = Subsets(screen.columns, screen.target, screen.groups, n_rows)
    costs = np.array([prior.of_term(term, elsewhere) for term in screen.terms])
    now = screen.subset(own)

    def score(subset: Subset, left: float) -> float:
        return white.cost(left) + costs[list(subset)].sum()

    def if_noise_were_less(subset: Subset, left: float) -> float:
        return n_rows / 2 * math.log(left + n_rows / 1e4) + costs[list(subset)].sum()

    def best(among: dict[Subset, float], count: int, by: Callable = score) -> dict[Subset, float]:
        order = sorted(among.keys() - {now}, key=lambda one: (by(one, among[one]), one))
        allowed = (one for one in order[:_MOST_CHECKED] if prior.allows(state, screen.rate(one)[0]))
        return {one: score(one, among[one]) for one in itertools.islice(allowed, count)}

    # Linearising flatters terms with inner constants, so those without get places of their own.
    plain = subsets.from_none(np.where([bool(term.free) for term in screen.terms], np.inf, costs))
    products = subsets.from_none(
        np.where([term.is_monomial for term in screen.terms], costs, np.inf)
    )
    every, near = subsets.from_none(costs), subsets.around(now, costs)
    searched = {s: subsets.sum_of_squares(s) for s in map(screen.subset, map(prior.terms, found))}
    scores = best(products, 3) | best(plain, 3) | best(every, 2) | best(near, 4) | best(searched, 2)
    scores |= best(plain | every | near | searched, 1, if_noise_were_less)
    bar = (
        score(now, white.chi_square) + _UNPROMISING if prior.allows(state, rates[state]) else np.inf
    )
    return [screen.rate(one) for one in sorted(scores, key=scores.__getitem__) if scores[one] < bar]


class _Screen:
    """The linear problem of one rate, with the constants of the other rates left free."""

    def __init__(self, white: Whitened, state: int, terms: Sequence[Term]) -> None:
        linear, n = white.linear, len(white.linear.states)
        points = np.vstack([linear.at_nodes, linear.halfway])
        variables = dict(zip(linear.grid.names, np.ascontiguousarray(points.T), strict=True))
        columns = [np.append(linear.rates[:, state], linear.halfway_rates[:, state])]
        self.terms: list[Term] = []
        self.groups: list[range] = []
        for term in terms:
            values, slopes = derivatives(term.nodes, term.free, variables, len(points))
            sizes = np.abs(values).max(), *np.abs(slopes).max(axis=0)
            if (
                all(1e-100 < size < 1e100 for size in sizes)
                and len(term.free) <= _MOST_INNER_CONSTANTS
            ):
                self.terms.append(term)
                self.groups.append(range(len(columns) - 1, len(columns) + len(term.free)))
                columns += [values, *slopes.T]
        table = np.array(columns).T
        effects = white.whiten(linear.effects(np.full(len(columns), state), table[:n], table[n:]))
        others = white.jacobian[:, linear.system.owners != state]
        whole = np.column_stack([others, effects[:, 1:], white.gaps - effects[:, 0]])
        # A triangle has the same inner products in fewer rows.
        reduced = linalg.qr(whole, True, mode="r", check_finite=False)[0][: whole.shape[1]][
            others.shape[1] :, others.shape[1] :
        ]
        self.columns, self.target = reduced[:, :-1], -reduced[:, -1]

    def subset(self, terms: Collection[Term]) -> Subset:
        return tuple(at for at, term in enumerate(self.terms) if term in terms)

    def rate(self, subset: Subset) -> Proposal:
        weights = solve(self.columns[:, [self.groups[at][0] for at in subset]], self.target)
        return Proposal(*sum_of(zip((self.terms[at] for at in subset), weights, strict=True)))
