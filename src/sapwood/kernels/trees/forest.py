"""A population of trees, and a single one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.kernels.trees import graph, variation
from sapwood.operators import Operator

_GIVEN = "code", "left", "right", "value"  # a node's other fields follow from these


class Forest(NamedTuple):
    """Trees that share their nodes, with no dead or equal ones."""

    nodes: np.ndarray
    roots: np.ndarray
    total_size: int

    @classmethod
    def plant(cls, depths: np.ndarray, rules: variation.Rules, stream: np.ndarray) -> Forest:
        nodes = graph.new_store(2 + int(np.sum(2 ** (depths + 1))))
        end, roots = variation.plant(nodes, depths, rules, stream)
        return cls(*graph.collect(nodes[:end], roots))

    @classmethod
    def of(cls, rows: np.ndarray, roots: np.ndarray) -> Forest:
        """From a row of code, left, right and value for each node. The first is node 1."""
        nodes = graph.new_store(len(rows) + 1)
        for name, column in zip(_GIVEN, rows.T, strict=True):
            nodes[name][1:] = column
        graph.measure(nodes)
        return cls(*graph.collect(nodes, roots.astype(np.uint32)))

    def rows(self) -> np.ndarray:
        """What `of` takes."""
        return np.column_stack([self.nodes[name][1:] for name in _GIVEN])

    def with_first(self, tree: Tree) -> Forest:
        """With another tree in the place of the first."""
        rows, offset = tree.as_forest().rows(), len(self.nodes) - 1
        rows[:, 1:3] += offset * (rows[:, 1:3] != graph.NOTHING)
        roots = np.append(offset + len(rows), self.roots[1:])
        return Forest.of(np.vstack([self.rows(), rows]), roots)

    def breed(
        self, fitness: np.ndarray, n_elites: int, rules: variation.Rules, stream: np.ndarray
    ) -> tuple[Forest, np.ndarray]:
        """The next generation, into which the fittest `n_elites` go unchanged; and its origins.

        A child's origin is the number of the parent that it is a copy of, or else -1.
        """
        if n_elites == 1:  # the usual case, in a tenth of the time
            elites = np.array([self.leader(fitness)])
        else:
            elites = np.lexsort((self.sizes, fitness))[:n_elites]
        nodes, roots, origins = variation.breed(
            self.nodes, self.roots, fitness, elites, rules, stream
        )
        return Forest(*graph.collect(nodes, roots)), origins

    @property
    def sizes(self) -> np.ndarray:
        return self.nodes["size"][self.roots]

    def leader(self, scores: np.ndarray) -> int:
        """The tree with the lowest score; among equals, the smallest."""
        return graph.leader(self.nodes, self.roots, scores)

    def tree(self, index: int) -> Tree:
        return Tree(graph.unfold(self.nodes, self.roots.item(index)))


class Tree(NamedTuple):
    """After `NOTHING`, its nodes in postfix order."""

    nodes: np.ndarray

    @property
    def size(self) -> int:
        return len(self.nodes) - 1

    def equals(self, other: Tree) -> bool:
        return self.nodes.view(np.uint8).tobytes() == other.nodes.view(np.uint8).tobytes()

    def as_forest(self) -> Forest:
        return Forest(*graph.collect(self.nodes, np.array([self.size], np.uint32)))

    def formula(self, operators: Sequence[Operator], columns: Sequence[str]) -> Formula:
        def written(code: int, value: float) -> Node:
            if code >= graph.FIRST_OPERATOR:
                return operators[code - graph.FIRST_OPERATOR]
            return value if code == graph.CONSTANT else columns[int(value)]

        nodes = map(
            written, self.nodes["code"][1:].tolist(), self.nodes["value"][1:].tolist(), strict=True
        )
        return Formula(tuple(nodes), tuple(columns))
