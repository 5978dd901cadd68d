"""Estimating each formula's loss on new data, and choosing one.

The numbers here were set on real tables, with other splits than the benchmark's. Accuracy changes
little between half and twice each of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from sapwood.learning.constants import Fit
from sapwood.learning.snapping import EXACT

SIZE_CHARGE = 0.004  # each node must lower the estimated loss by this share
_COST_WEIGHT = 1.15
CONSTANT_COST = 2.0
FEW_CANDIDATES = 100_000
_LATENESS_WEIGHT = 0.12
_REACH_WEIGHT = 18.0
_ROUGHNESS_WEIGHT = 3.0
_LEVERAGE_WEIGHT = 5.0
_N_REPLICATES = 400


class Risk(NamedTuple):
    """What makes a model likely to do worse on new rows than on left-out ones."""

    cost: float  # what finding its structure could gain on pure noise, in units of chi-square
    reach: float  # its range near the data, in standard deviations of the target
    roughness: float
    is_shrunk: bool = False
    found_after: int | None = None  # candidates tried by then, where that is known


def risk_of_linear(n_used: int, n_columns: int) -> Risk:
    """A shrunk linear model has little freedom but its choice of columns.

    Spreading the weight over more of them is steadier than leave-one-out errors suggest.
    """
    cost = 8 + math.log(math.comb(n_columns, n_used)) - n_used / 2
    return Risk(max(cost, 4), 0, 0, is_shrunk=True)


def leave_one_out_ratio(fit: Fit, evidence: float, is_whole: bool) -> float:
    """How much larger the loss is when each row is left out of the fit of the constants."""
    squares = np.square(fit.errors)
    if not is_whole or not fit.free or not 0 < squares.sum() < math.inf:
        return 1 / (1 - min(len(fit.free) / evidence, 0.9)) ** 2
    leverages = fit.leverages()
    left_out = np.sum(squares / (1 - np.minimum(leverages, 0.99)) ** 2) / squares.sum()
    return float(left_out * spikiness(leverages))


def spikiness(leverages: np.ndarray) -> float:
    """A factor on the loss for rows with a constant all to themselves, and so no error to show."""
    leverages = np.minimum(leverages, 1 - 1e-12)
    return float(1 + _LEVERAGE_WEIGHT * np.mean(leverages**4 / (1 - leverages)))


def _breadth(n_candidates: int, is_late: bool) -> float:
    """How much more a structure's cost counts for the number of candidates that were tried."""
    lateness = _LATENESS_WEIGHT * max(math.log(n_candidates / FEW_CANDIDATES), 0) * is_late
    return math.log(n_candidates) / math.log(1e6) + lateness


def search_optimism(risk: Risk, n_candidates: int, evidence: float, n_constants: float) -> float:
    """The logarithm of the further factor that picking a structure among many accounts for."""
    breadth = _breadth(
        max(risk.found_after or n_candidates, FEW_CANDIDATES), bool(risk.found_after)
    )
    chi_square = (
        risk.cost * (1 if risk.is_shrunk else _COST_WEIGHT * breadth)
        + _REACH_WEIGHT * math.log1p(risk.reach / 10)
        + _ROUGHNESS_WEIGHT * risk.roughness
    )
    freedom = evidence if risk.is_shrunk else max(evidence - n_constants - 1, 0.5)
    return chi_square / freedom * min(max((evidence / 200) ** -0.15, 0.8), 1.2)


def luck_of_terms(cost: float, cost_on_offer: float, n_candidates: int) -> float:
    """The summed log loss that a search gained by chance with the terms that were kept."""
    return _breadth(max(n_candidates, 10_000), True) * (0.75 * cost + 0.035 * cost_on_offer) / 2


def luck_of_pruning(n_kept: float, n_on_offer: float) -> float:
    """The same, for keeping only some weights."""
    counts = n_on_offer, n_kept, n_on_offer - n_kept
    whole, kept, dropped = (math.lgamma(count + 1) for count in counts)
    return (whole - kept - dropped) / 8


def luck_of_columns(n_kept: int, n_on_offer: int, n_in_table: int) -> float:
    """The same, for columns that were on offer only as the likeliest of a wide table's."""
    return n_kept * math.log((n_in_table + 1) / (n_on_offer + 1))


def merit_of_classes(estimated_loss: float, size: int, loss_of_a_constant: float) -> float:
    """The lowest is best. Ten more nodes matter less to a reader the more there are already."""
    return estimated_loss + 0.005 * min(loss_of_a_constant, 0.7) * math.log(size + 10)


class _Sized(Protocol):
    @property
    def size(self) -> int: ...
    @property
    def train_loss(self) -> float: ...


Member = TypeVar("Member", bound=_Sized)


def ordered_front(members: Sequence[Member], chosen: Member) -> tuple[list[Member], int]:
    """By rising size and falling loss, and the place among them of the one that must stay."""
    front: list[Member] = []
    for member in sorted(members, key=lambda m: (m.size, m is not chosen, m.train_loss)):
        if member is chosen:
            front = [other for other in front if other.train_loss > chosen.train_loss]
            position = len(front)
        elif front and (
            member.size == front[-1].size
            or member.train_loss >= 0.9999 * front[-1].train_loss
            or front[-1].train_loss < EXACT**1.5
        ):
            continue
        front.append(member)
    return front, position


def smallest_as_good(
    costs: Sequence[np.ndarray], best: int, groups: np.ndarray, rng: np.random.Generator
) -> int:
    """The first model whose validation loss is within one bootstrap standard error of the best's.

    `costs` holds each model's weighted loss on each validation row. Whole groups are resampled.
    """
    _, members = np.unique(groups, return_inverse=True)
    members %= 2000  # merging groups keeps their sums independent, and the replicates cheap
    n_groups = int(members.max()) + 1
    counts = rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), _N_REPLICATES)
    for index in range(best):
        with np.errstate(all="ignore"):
            excess = np.bincount(members, costs[index] - costs[best])
            # An excess that is large on every group is no less real for being uneven.
            if excess.sum() <= min(np.std(counts @ excess), 0.25 * costs[best].sum()):
                return index
    return best
