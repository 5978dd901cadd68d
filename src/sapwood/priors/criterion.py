"""`Criterion`: every rule by which one formula is preferred to another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sapwood.losses import Loss
from sapwood.model import Candidate

EXACT = 1e-14  # a smaller share of the variance is left only by rounding, in float32 data too
LAWLIKE = 0.02  # the share of variance below which the data may follow a law
FEW_CANDIDATES = 100_000

# What each primitive could gain on pure noise, in units of chi-square.
_COSTS = {
    "intercept": 0,
    "mul": 1,
    "div": 1.5,
    **dict.fromkeys(
        ["sum", "shift", "flip", "scale", "inverse", "square", "sqrt", "abs", "log"], 2
    ),
    "pow": 3,
    **dict.fromkeys(["sin", "cos", "min_level", "min_pair", "max_level", "max_pair"], 7),
    "asin": 8,
}


class Structure(NamedTuple):
    """What makes a model likely to do worse on new rows than on left-out ones."""

    cost: float = 0.0  # the sum of its primitives'
    output_range: float = 0.0  # near the data, in standard deviations of the target
    roughness: float = 0.0
    is_shrunk: bool = False
    found_after: int | None = None  # candidates tried by then, where that is known


@dataclass(frozen=True)
class Criterion:
    """The lowest score is the best.

    The weights were set on real tables, with other splits than the benchmark's. Accuracy changes
    little between half and twice each of them.
    """

    costs: Mapping[str, float] = field(default_factory=lambda: _COSTS)
    other_cost: float = 4.0  # of any function that `costs` lacks
    constant_cost: float = 2.0
    size_penalty: float = 0.004  # each node must lower the estimated loss by this share
    cost_weight: float = 1.15
    lateness_weight: float = 0.12
    range_weight: float = 18.0
    # Lighter in the kernels, or no chain would pass through risky models to good ones.
    range_weight_in_kernels: float = 6.0
    roughness_weight: float = 3.0
    leverage_weight: float = 5.0

    def cost_of(self, primitive: str, n_columns: int) -> float:
        if primitive == "variable":
            return 1 + np.log(n_columns)
        return self.costs.get(primitive, self.other_cost)

    @staticmethod
    def likelihood_power(loss: Loss) -> float:
        """Other losses grow as the errors do, not as their squares, so penalties count half."""
        return 1.0 if loss.is_quadratic else 0.5

    def leader(self, trees: np.ndarray) -> np.ndarray:
        """The best of the kernels' models."""
        return trees[(trees["score"] + self.size_penalty * trees["size"]).argmin()]

    def leaders_by_cost(self, trees: np.ndarray, n_rows: int) -> np.ndarray:
        """The best of the kernels' models, under more and more weight on their cost."""
        weights = np.array([[0.0], [1.0], [3.0]])
        penalties = self.size_penalty * trees["size"] + weights * trees["cost"] / n_rows
        return trees[(trees["score"] + penalties).argmin(axis=1)]

    def leaders_of_classes(self, trees: np.ndarray, n_rows: int) -> np.ndarray:
        """The same for a pair of classes. Beside a rare class, a node has less loss to gain."""
        weights = np.array([[0.0, 0.0], [0.5, 0.0005], [1.2, 0.0012]])
        sizes = trees["size"] * min(trees["loss"][0] - 1, 1.0)
        penalties = weights @ np.array([trees["cost"] / (2 * n_rows), sizes])
        return trees[(trees["score"] + penalties).argmin(axis=1)]

    def knees(self, trees: np.ndarray) -> np.ndarray:
        """The kernels' models that are best for some penalty on each node, largest first."""
        penalties = np.array([0.01, 0.05, 0.2, 0.6])[:, None]
        best = (trees["score"] + penalties * trees["size"]).argmin(axis=1) if len(trees) else []
        return trees[np.unique(best)[::-1].astype(np.intp)]

    def linear_structure(self, n_used: int, n_columns: int) -> Structure:
        """A shrunk linear model has little freedom but its choice of columns.

        Spreading the weight over more of them is steadier than leave-one-out errors suggest.
        """
        cost = 8 + math.log(math.comb(n_columns, n_used)) - n_used / 2
        return Structure(max(cost, 4), is_shrunk=True)

    def leave_one_out_ratio(self, errors: np.ndarray, leverages: np.ndarray) -> float:
        """How much larger the loss is when each row is left out of the fit of the constants."""
        squares = np.square(errors)
        left_out = np.sum(squares / (1 - np.minimum(leverages, 0.99)) ** 2) / squares.sum()
        return float(left_out * self.leverage_penalty(leverages))

    def leverage_penalty(self, leverages: np.ndarray) -> float:
        """A factor on the loss for rows with a constant to themselves, and so no error to show."""
        leverages = np.minimum(leverages, 1 - 1e-12)
        return float(1 + self.leverage_weight * np.mean(leverages**4 / (1 - leverages)))

    def _breadth(self, n_candidates: int, is_late: bool) -> float:
        """How much more a structure's cost counts for the number of candidates that were tried."""
        lateness = self.lateness_weight * max(math.log(n_candidates / FEW_CANDIDATES), 0) * is_late
        return math.log(n_candidates) / math.log(1e6) + lateness

    def optimism(self, of: Structure, n_candidates: int, n: float, n_constants: float) -> float:
        """The logarithm of the factor on the loss that picking a structure among many hides."""
        tried = max(of.found_after or n_candidates, FEW_CANDIDATES)
        breadth = self._breadth(tried, bool(of.found_after))
        chi_square = (
            of.cost * (1 if of.is_shrunk else self.cost_weight * breadth)
            + self.range_weight * math.log1p(of.output_range / 10)
            + self.roughness_weight * of.roughness
        )
        freedom = n if of.is_shrunk else max(n - n_constants - 1, 0.5)
        return chi_square / freedom * min(max((n / 200) ** -0.15, 0.8), 1.2)

    def score(self, loss: Loss, estimate: float, size: float) -> float:
        least = EXACT if loss.order == 2 else math.sqrt(EXACT)
        penalty = self.likelihood_power(loss) * self.size_penalty * size
        return math.log(max(estimate, least) + 1e-3 * estimate) + penalty

    def optimism_of_terms(self, cost: float, cost_on_offer: float, n_candidates: int) -> float:
        """The summed log loss that a search gained by chance with the terms that were kept."""
        breadth = self._breadth(max(n_candidates, 10_000), True)
        return breadth * (0.75 * cost + 0.035 * cost_on_offer) / 2

    def optimism_of_pruning(self, n_kept: float, n_on_offer: float) -> float:
        """The same, for keeping only some weights."""
        whole, kept, dropped = (
            math.lgamma(n + 1) for n in (n_on_offer, n_kept, n_on_offer - n_kept)
        )
        return (whole - kept - dropped) / 8

    def optimism_of_columns(self, n_kept: int, n_on_offer: int, n_in_table: int) -> float:
        """The same, for columns that were on offer only as the likeliest of a wide table's."""
        return n_kept * math.log((n_in_table + 1) / (n_on_offer + 1))

    def score_of_classes(self, estimate: float, size: int, loss_of_a_constant: float) -> float:
        """Ten more nodes matter less to a reader the more there are already."""
        return estimate + 0.005 * min(loss_of_a_constant, 0.7) * math.log(size + 10)

    def margin_over_shares(self, n_columns: int, n_cases: float) -> float:
        """The log loss by which the best of many models beats the classes' shares on pure noise."""
        return (2 + math.log1p(n_columns)) / n_cases

    def allows_singularity(self, best: Candidate, safe: Sequence[Candidate], n: float) -> bool:
        """Only with half the loss of any formula of about its size that is defined everywhere."""
        rivals = [other.train_loss for other in safe if other.size <= best.size + 4]
        gain = math.log((min(rivals, default=math.inf) + 1e-300) / (best.train_loss + 1e-300))
        return best.train_loss < LAWLIKE and gain > max(math.log(2), 60 / n)

    def smallest_as_good(
        self, costs: Sequence[np.ndarray], groups: np.ndarray, rng: np.random.Generator
    ) -> int:
        """The first model whose loss is within one bootstrap standard error of the last one's.

        `costs` holds each model's weighted loss on each validation row. Whole groups are resampled.
        """
        _, members = np.unique(groups, return_inverse=True)
        members %= 2000  # merging groups keeps their sums independent, and the replicates cheap
        n_groups = int(members.max()) + 1
        counts = rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), 400)
        for index, own in enumerate(costs[:-1]):
            with np.errstate(all="ignore"):
                excess = np.bincount(members, own - costs[-1])
                # An excess that is large on every group is no less real for being uneven.
                if excess.sum() <= min(np.std(counts @ excess), 0.25 * costs[-1].sum()):
                    return index
        return len(costs) - 1


def pareto_front(candidates: Sequence[Candidate], chosen: Candidate) -> tuple[list[Candidate], int]:
    """By rising size and falling loss, and the place among them of the one that must stay."""
    front: list[Candidate] = []
    for one in sorted(candidates, key=lambda c: (c.size, c is not chosen, c.train_loss)):
        if one is chosen:
            front = [other for other in front if other.train_loss > chosen.train_loss]
            position = len(front)
        elif front and (
            one.size == front[-1].size
            or one.train_loss >= 0.9999 * front[-1].train_loss
            or front[-1].train_loss < EXACT**1.5
        ):
            continue
        front.append(one)
    return front, position
