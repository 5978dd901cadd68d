"""What a search is asked to do."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sapwood.formula import Formula, Node
from sapwood.kernels.terms.forms import Form, forms_for
from sapwood.kernels.terms.landscape import prepare_kernels
from sapwood.learning.constraints import Shape
from sapwood.learning.units import Dimensions
from sapwood.operators import OPERATORS, CustomLoss, Loss, Operator
from sapwood.operators.losses import ScaledLoss, deviance, squared

_SIZE_SLACK = 6  # simplifying and snapping may bring a slightly larger model within the limit


@dataclass(frozen=True)
class Settings:
    operators: tuple[Operator, ...]
    loss: Loss
    max_size: int
    n_islands: int
    shape: Shape
    dimensions: Dimensions | None = None  # if given, constants are pure numbers
    start: Formula | None = None
    templates: Sequence[Formula] = ()
    seeds: Sequence[Formula] = ()  # an earlier front
    offsets: Mapping[str, float] = field(default_factory=dict)  # to absolute temperatures

    @property
    def largest_model(self) -> int:
        return self.max_size + _SIZE_SLACK

    @property
    def forms(self) -> tuple[Form, ...]:
        return forms_for(self.operators)

    @property
    def forms_of_views(self) -> tuple[Form, ...]:
        return forms_for(tuple(dict.fromkeys([*self.operators, OPERATORS["log"]])))

    @property
    def forbidden_forms(self) -> list[tuple[int, int]]:
        """Each (outer, inner) pair of forms that would break a forbidden nesting."""
        names = [{n.name for n in f.pattern if isinstance(n, Operator)} for f in self.forms]
        return [
            (outer, inner)
            for outer, outside in enumerate(names)
            for inner, inside in enumerate(names)
            if any((a, b) in self.shape.forbidden for a in outside for b in inside)
        ]

    def can_write(self, nodes: Sequence[Node]) -> bool:
        """Whether a formula keeps to the operators. Those that units need come with them."""
        names = {"add", "sub", "mul", "neg", *(operator.name for operator in self.operators)}
        names |= {"div", "pow", "sqrt"} if self.dimensions else set()
        return all(
            node.name in names
            or (node.name == "pow" and "square" in names and before in range(2, 1025))
            for before, node in itertools.pairwise(nodes)
            if isinstance(node, Operator)
        )

    def prepare_kernels(self) -> None:
        is_custom = isinstance(self.loss, CustomLoss)
        prepare_kernels(self.forms, ScaledLoss(self.loss, 1.0) if is_custom else self.loss)
        if self.loss is not deviance:
            prepare_kernels(self.forms_of_views, squared)
