"""The Python side of evaluating a forest."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.kernels import loops
from sapwood.kernels.lanewise import padded
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees import generations, program
from sapwood.kernels.trees.forest import Forest
from sapwood.kernels.trees.variation import Rules
from sapwood.losses import Loss
from sapwood.operators import Operator

_BLOCK_BYTES = 4096
_STRIPE_ROWS = 2048  # the share of rows that a thread takes; fixed, so sums never depend on threads
_MAX_STRIPES = 256
_SUMS_BYTES = 16
_WORTH_A_THREAD = 10_000_000  # steps × rows: about a millisecond
_MOST_NODES_AHEAD = 200_000
_NO_ORIGINS, _NONE_KNOWN = np.empty(0, np.int32), np.empty((2, 0))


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
        self._bytes, self._scratch = self._columns.view(np.uint8), threading.local()

    def moments(
        self,
        forest: Forest,
        n_rows: int | None = None,
        threads: Threads | None = None,
        inherited: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """The trees' mean losses and mean squared losses on the first rows; NaN becomes infinity.

        `inherited` has the origins that `breed` gave, and the parents' moments on the same rows.
        """
        origins, known = inherited or (_NO_ORIGINS, _NONE_KNOWN)
        n_rows = n_rows or self.n_rows
        steps, n_slots, results = self._schedule(forest, origins, _SUMS_BYTES)
        length = _STRIPE_ROWS * -(-n_rows // (_STRIPE_ROWS * _MAX_STRIPES))
        stripes = range(-(-n_rows // length))
        sums = np.zeros((len(stripes), len(results), 2))

        def add_up(stripe: int) -> None:
            rows = stripe * length, min(n_rows, (stripe + 1) * length)
            self._run(steps, n_slots, sums[stripe], 0, rows)

        if threads and len(steps) * n_rows > _WORTH_A_THREAD:
            threads.map(add_up, stripes)
        else:
            for stripe in stripes:
                add_up(stripe)
        return program.means(sums, results, self._total(n_rows), known)

    def run_ahead(
        self, count: int, forest: Forest, moments: np.ndarray, n_rows: int, rules: Rules, state: int
    ) -> list[tuple[Forest, np.ndarray, int]]:
        """What `breed`, by the loss and with one elite, and `moments` would give again and again.

        Each of up to `count` generations comes with the `state` of the random stream after it.
        There are none if the table or the forest is too large to gain by this.
        """
        count = min(count, _MOST_NODES_AHEAD // len(forest.nodes))
        if n_rows > _STRIPE_ROWS or count < 2:
            return []
        layout = self._target, self._widths(_SUMS_BYTES), self._strides(0), (0, n_rows, self._block)
        table = self._loops, self._bytes, *layout, self._total(n_rows)
        parents, stream = (forest.nodes, forest.roots, moments), np.array([state], np.uint64)
        bred = generations.advance(count, parents, rules, stream, table, self._slots(0))
        return [(Forest(*trees), moments, state) for *trees, moments, state in bred]

    def outputs(self, forest: Forest) -> np.ndarray:
        """Each tree's value on each row."""
        values = padded(len(forest.roots), self.n_rows, self._columns.dtype)
        steps, n_slots, results = self._schedule(
            forest, _NO_ORIGINS, values.shape[1] * values.itemsize
        )
        self._run(steps, n_slots, values, values.itemsize, (0, self.n_rows))
        return values[results, : self.n_rows]

    def _schedule(
        self, forest: Forest, origins: np.ndarray, result_bytes: int
    ) -> tuple[np.ndarray, int, np.ndarray]:
        widths = self._widths(result_bytes)
        return program.schedule(forest.nodes, forest.roots, origins, self._target, widths)

    def _run(
        self, steps: np.ndarray, n_slots: int, out: np.ndarray, stride: int, rows: tuple[int, int]
    ) -> None:
        """`stride` is how far each row moves the place of a result in `out`."""
        memory = self._slots(n_slots), self._bytes, out.view(np.uint8)
        program.run(steps, self._loops, memory, self._strides(stride), (*rows, self._block))

    def _widths(self, result_bytes: int) -> tuple[int, int, int]:
        return min(_BLOCK_BYTES, self._bytes.shape[1]), self._bytes.shape[1], result_bytes

    def _strides(self, result_stride: int) -> tuple[int, int, int]:
        return 0, self._columns.itemsize, result_stride

    def _total(self, n_rows: int) -> float:
        return float(n_rows if self._total_weights is None else self._total_weights[n_rows - 1])

    def _slots(self, n_slots: int) -> np.ndarray:
        """This thread's scratch memory, with at least so many vectors."""
        scratch = getattr(self._scratch, "slots", None)
        if scratch is None or len(scratch) <= n_slots:
            slots = padded(2 * n_slots + 1, min(self._block, self.n_rows), self._columns.dtype)
            scratch = self._scratch.slots = slots.view(np.uint8)
        return scratch
