"""The best tree of each generation, as a formula and as values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from sapwood.formula import Formula
from sapwood.kernels.trees.evaluator import Evaluator
from sapwood.kernels.trees.forest import Tree
from sapwood.losses import Link
from sapwood.operators import Operator


@dataclass(frozen=True, eq=False)
class LazyFormula:
    """A generation's best tree, which is written out only if it is asked for."""

    tree: Tree
    operators: tuple[Operator, ...]
    columns: tuple[str, ...]
    link: Link

    def __call__(self) -> Formula:
        nodes = self.link.undone(self.tree.formula(self.operators, self.columns).nodes)
        return Formula(tuple(nodes), self.columns)


def staged_outputs(leaders: Sequence[Callable[[], Formula]], X: np.ndarray) -> Iterator[np.ndarray]:
    """Each leader's values. The kernels evaluate a tree faster than it can be written out."""
    evaluator = None
    for leader, generations in groupby(leaders):
        if isinstance(leader, LazyFormula):
            evaluator = evaluator or Evaluator(X, leader.operators, np.float64)
            outputs = leader.link.prediction(evaluator.outputs(leader.tree.as_forest())[0])
        else:
            outputs = leader()(X)
        yield from (outputs for _ in generations)
