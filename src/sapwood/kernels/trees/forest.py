"""A set of trees, and the Python side of evaluating it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.kernels import loops
from sapwood.kernels.lanewise import padded
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees import graph, program, variation
from sapwood.losses import Loss
from sapwood.operators import Operator

_BLOCK_BYTES = 4096
_STRIPE_ROWS = 2048  # the share of rows that a thread takes; fixed, so sums never depend on threads
_MAX_STRIPES = 256
_WORTH_A_THREAD = 10_000_000  # steps × rows: about a millisecond


@dataclass(frozen=True)
class Forest:
    """Trees that share their nodes, stored in depth-first order with no dead or equal ones."""

    nodes: np.ndarray
    roots: np.ndarray

    @classmethod
    def collect(cls, nodes: np.ndarray, roots: np.ndarray) -> Forest:
        target = graph.new_store(min(len(nodes), 1 + int(nodes["size"][roots].sum())))
        n_nodes, new_roots = graph.collect(nodes, roots, target)
        return cls(target[:n_nodes], new_roots)

    @classmethod
    def plant(cls, depths: np.ndarray, rules: variation.Rules, stream: np.ndarray) -> Forest:
        nodes = graph.new_store(1 + int(np.sum(2 ** (depths + 1))))
        end, roots = variation.plant(nodes, depths, rules, stream)
        return cls.collect(nodes[:end], roots)

    def breed(
        self, fitness: np.ndarray, n_elites: int, rules: variation.Rules, stream: np.ndarray
    ) -> Forest:
        """The next generation. The fittest `n_elites` go into it unchanged."""
        most_new = len(self.roots) * (rules.max_depth + 2 ** (variation.MUTATION_DEPTH + 1))
        nodes = np.empty(len(self.nodes) + most_new, graph.NODE)
        nodes[: len(self.nodes)].view(np.uint8)[:] = self.nodes.view(np.uint8)
        roots = np.empty_like(self.roots)
        roots[:n_elites] = self.roots[self.leaders(fitness, n_elites)]
        end = variation.breed(
            nodes, len(self.nodes), self.roots, fitness, roots[n_elites:], rules, stream
        )
        return Forest.collect(nodes[:end], roots)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.nodes["size"][self.roots]

    def leaders(self, scores: np.ndarray, count: int) -> np.ndarray:
        """The trees with the lowest scores; among equals, the smallest."""
        if count == 1:  # the usual case, in a tenth of the time
            tied = (scores == scores[scores.argmin()]).nonzero()[0]
            return tied[self.sizes[tied].argmin(), None]
        return np.lexsort((self.sizes, scores))[:count]

    def equals(self, other: Forest) -> bool:
        """For single trees, whose nodes have only one possible order."""
        return self.nodes.tobytes() == other.nodes.tobytes()

    def tree(self, index: int) -> Forest:
        return Forest.collect(self.nodes, self.roots[index : index + 1])

    def formula(self, operators: Sequence[Operator], columns: Sequence[str]) -> Formula:
        """The first tree, written out."""
        records = self.nodes[["code", "left", "right", "value"]].tolist()
        backwards: list[Node] = []
        waiting = [int(self.roots[0])]
        while waiting:
            code, left, right, value = records[waiting.pop()]
            if code >= graph.FIRST_OPERATOR:
                backwards.append(operators[code - graph.FIRST_OPERATOR])
                waiting += [child for child in (left, right) if child != graph.NOTHING]
            else:
                backwards.append(value if code == graph.CONSTANT else columns[int(value)])
        return Formula(tuple(reversed(backwards)), tuple(columns))


class Evaluator:
    """Runs forests on one table, in one precision.

    With a `loss`, targets and any `weights` it gives `moments`; without them, `outputs`.
    """

    def __init__(
        self,
        X: np.ndarray,
        operators: Sequence[Operator],
        dtype: Any,
        y: np.ndarray | None = None,
        loss: Loss | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.n_rows, self._target = X.shape
        self._columns = padded(self._target + 1 + (weights is not None), len(X), dtype)
        self._columns[: self._target, : len(X)] = X.T
        self._columns[self._target, : len(X)] = 0 if y is None else y
        self._total_weights = None  # of the first rows
        if loss and weights is not None:
            if not loss.takes_weights:
                weights = weights / weights.max()
                self._total_weights = np.cumsum(weights)
            self._columns[-1, : len(X)] = weights
        self._columns[:, len(X) :] = self._columns[:, :1]  # zeros could take slow, rare paths
        loss_loop = loops.loss_loop if weights is None else loops.weighted_loss_loop
        finish = loss_loop(loss, dtype) if loss else loops.copy_loop(dtype)
        by_code = [
            finish,
            loops.fill_loop(dtype),
            *(loops.operator_loop(o, dtype) for o in operators),
        ]
        self._loops = np.array([loop.address for loop in by_code], np.int64)
        self._block = _BLOCK_BYTES // self._columns.itemsize
        self._scratch = threading.local()

    def moments(
        self, forest: Forest, n_rows: int | None = None, threads: Threads | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each tree's mean loss and mean squared loss on the first rows; NaN becomes infinity."""
        n_rows = n_rows or self.n_rows
        steps, n_slots, results = program.schedule(forest.nodes, forest.roots, self._target)
        length = _STRIPE_ROWS * -(-n_rows // (_STRIPE_ROWS * _MAX_STRIPES))
        stripes = range(-(-n_rows // length))
        sums = np.zeros((len(stripes), len(results), 2))

        def add_up(stripe: int) -> None:
            rows = stripe * length, min(n_rows, (stripe + 1) * length)
            self._run(steps, n_slots, (sums[stripe].ctypes.data, 16, 0), rows)

        if threads and len(steps) * n_rows > _WORTH_A_THREAD:
            threads.map(add_up, stripes)
        else:
            for stripe in stripes:
                add_up(stripe)
        total = n_rows if self._total_weights is None else self._total_weights[n_rows - 1]
        with np.errstate(over="ignore"):
            means = np.fmin(sums.sum(axis=0).T / total, np.inf)
        return means[0, results], means[1, results]

    def outputs(self, forest: Forest) -> np.ndarray:
        """Each tree's value on each row."""
        steps, n_slots, results = program.schedule(forest.nodes, forest.roots, 0)
        values = padded(len(results), self.n_rows, self._columns.dtype)
        self._run(steps, n_slots, (values.ctypes.data, *values.strides), (0, self.n_rows))
        return values[results, : self.n_rows]

    def _run(
        self, steps: np.ndarray, n_slots: int, results: tuple[int, ...], rows: tuple[int, int]
    ) -> None:
        scratch = getattr(self._scratch, "slots", None)
        if scratch is None or len(scratch) < n_slots:
            width = min(self._block, self.n_rows)
            scratch = self._scratch.slots = padded(2 * n_slots + 1, width, self._columns.dtype)
        regions = np.empty((3, 3), np.int64)
        regions[program.SCRATCH] = scratch.ctypes.data, scratch.strides[0], 0
        regions[program.COLUMNS] = self._columns.ctypes.data, *self._columns.strides
        regions[program.RESULTS] = results
        program.run(steps, self._loops, regions, (*rows, self._block))
