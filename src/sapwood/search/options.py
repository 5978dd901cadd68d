"""What a search is asked to do."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sapwood.formula import Formula, Node
from sapwood.kernels.terms.primitives import Primitive, primitives_for
from sapwood.kernels.terms.problem import prepare_kernels
from sapwood.kernels.threads import count_threads
from sapwood.losses import Loss
from sapwood.losses.regression import Squared
from sapwood.model import Model
from sapwood.operators import OPERATORS, Operator
from sapwood.priors.constraints import ResolvedConstraints
from sapwood.priors.criterion import Criterion
from sapwood.priors.units import Dimensions

_SIZE_SLACK = 6  # simplifying and snapping may bring a slightly larger model within the limit


@dataclass(frozen=True)
class Options:
    """The estimators' parameters, checked and resolved for one table."""

    operators: tuple[Operator, ...]
    loss: Loss
    max_size: int
    n_islands: int
    constraints: ResolvedConstraints
    effort: float | None = None
    time_limit: float | None = None
    n_jobs: int | None = None
    infers_noise: bool = False
    criterion: Criterion = field(default_factory=Criterion)
    dimensions: Dimensions | None = None  # if given, constants are pure numbers
    start: Formula | None = None
    templates: Sequence[Formula] = ()
    seeds: Sequence[Model] = ()  # an earlier front
    offsets: Mapping[str, float] = field(default_factory=dict)  # to absolute temperatures

    @property
    def largest_model(self) -> int:
        return self.max_size + _SIZE_SLACK

    @property
    def primitives(self) -> tuple[Primitive, ...]:
        return primitives_for(self.operators)

    @property
    def primitives_of_transforms(self) -> tuple[Primitive, ...]:
        return primitives_for(tuple(dict.fromkeys([*self.operators, OPERATORS["log"]])))

    @property
    def forbidden_primitives(self) -> list[tuple[int, int]]:
        """Each (outer, inner) pair of primitives that would break a forbidden nesting."""
        names = [{n.name for n in f.pattern if isinstance(n, Operator)} for f in self.primitives]
        return [
            (outer, inner)
            for outer, outside in enumerate(names)
            for inner, inside in enumerate(names)
            if any((a, b) in self.constraints.forbidden for a in outside for b in inside)
        ]

    def can_write(self, nodes: Sequence[Node]) -> bool:
        """Whether a formula keeps to the operators. Those that units or a link need come too."""
        names = {"add", "sub", "mul", "neg", *(operator.name for operator in self.operators)}
        names |= {node.name for node in self.loss.link.inverse if isinstance(node, Operator)}
        names |= {"div", "pow", "sqrt"} if self.dimensions else set()
        return all(
            node.name in names
            or (node.name == "pow" and "square" in names and before in range(2, 1025))
            for before, node in itertools.pairwise(nodes)
            if isinstance(node, Operator)
        )

    def prepare_kernels(self) -> None:
        prepare_kernels(self.primitives, self.loss, count_threads(self.n_jobs))
        if self.loss.task == "regression":
            prepare_kernels(self.primitives_of_transforms, Squared())
