"""The moves that need rows without noise, in the order in which they are made."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.search.moves import pairs, ratios, separable, waves
from sapwood.search.moves.sums import CanWrite, Tree, filled, monomial, variables
from sapwood.search.pilots import power_law_of


class Move(NamedTuple):
    work: float
    propose: Callable[[], Iterator[Tree]]

    @np.errstate(all="ignore")
    def __call__(self) -> list[Tree]:
        """Nothing, where a value is beyond float64 or a matrix is singular."""
        try:
            return list(filter(_is_finite, self.propose()))
        except np.linalg.LinAlgError:
            return []


def _is_finite(nodes: Tree) -> bool:
    return bool(np.isfinite([node for node in nodes if isinstance(node, float)]).all())


def _with_factors_out(data: Data) -> Iterator[tuple[Data, Tree]]:
    """The target over the columns that seem to be only its factors, with their product."""
    exponents = law[1] if (law := power_law_of(data)) else {}
    whole = {x: round(k) for x, k in exponents.items() if round(k) and abs(k - round(k)) < 0.1}
    if 0 < len(whole) < len(data.names):
        factor = monomial(variables(whole), whole.values())
        y = data.y / np.prod([data.columns[name] ** k for name, k in whole.items()], axis=0)
        yield data.only([name for name in data.names if name not in whole])._replace(y=y), factor
    yield data, [1.0]


def _within(pattern: str, part: Tree, move: Move) -> Move:
    """A move on a changed target `u`, with the pattern that changes it back."""
    return Move(move.work, lambda: (filled(pattern, u=u, a=part) for u in move.propose()))


def _plain_moves(data: Data, can_write: CanWrite) -> list[Move]:
    d, columns = len(data.names), variables(data.names)
    of_ratios, of_pairs = (1e6, 4e6, 1.5e7)[min(d, 3) - 1], 1e6 * min(d, 5) ** 2
    return [
        Move(of_ratios, partial(ratios.ratios, data, columns)),
        Move(of_pairs, partial(pairs.sums_of_pairs, data, can_write)),
        Move(of_pairs, partial(pairs.products_of_pairs, data, can_write)),
        Move(of_ratios, partial(ratios.roots_of_ratios, data, columns)),
        Move(of_pairs, partial(pairs.power_laws_of_pairs, data, can_write)),
    ]


@np.errstate(all="ignore")
def moves_for_laws(data: Data, can_write: CanWrite) -> list[Move]:
    """The likeliest and cheapest come first."""
    moves, later = [], []
    data = data._replace(weights=np.ones(len(data.y)))
    for rest, factor in _with_factors_out(data):
        own, d = _plain_moves(rest, can_write), len(rest.names)
        if can_write(filled("sin(u)")):
            own.insert(1, Move(waves.WORK * d, partial(waves.products_of_waves, rest)))
            own += [Move(waves.WORK * 1.5 * d * (d + 5), partial(waves.waves_of_products, rest))]
        own += [Move(4e6 * d, partial(separable.separated, rest, can_write))] * (d > 1)
        moves += [_within("a*u", factor, move) for move in own]
        later += [
            _within("a*u", factor, Move(own[0].work, partial(solve, rest, features)))
            for features in ratios.features_with_angles(rest)
            for solve in (ratios.ratios, ratios.roots_of_ratios)
            if can_write(features[-1])
        ]
    if np.abs(data.y).max() < 30 and can_write(filled("log(u)")):
        raised = _plain_moves(data._replace(y=np.exp(data.y)), can_write)[:2]
        moves += [_within("log(u)", [], move) for move in raised]
    return moves + later
