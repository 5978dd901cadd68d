"""Several generations in one call.

On a small table, a generation pushes the interpreter out of the processor's caches. Going back to
Python after each one would take a quarter of the time.
"""

from typing import Any

import numpy as np

from sapwood.kernels.compiling import kernel
from sapwood.kernels.trees.graph import collect, leader
from sapwood.kernels.trees.program import means, run, schedule
from sapwood.kernels.trees.variation import Rules, breed


@kernel
def advance(
    count: int,
    parents: tuple[np.ndarray, np.ndarray, np.ndarray],
    rules: Rules,
    stream: np.ndarray,
    table: tuple[Any, ...],
    scratch: np.ndarray,
) -> list[tuple[Any, ...]]:
    """Breed by the plain loss with one elite, from the parents' nodes, roots and moments.

    Each generation is its nodes, roots, total size and moments, and the stream's state. There are
    fewer than `count` if `scratch` is too small.
    """
    nodes, roots, moments = parents
    loops, columns, target, widths, strides, rows, total = table
    elites, generations = np.empty(1, np.int64), []
    for _ in range(count):
        elites[0] = leader(nodes, roots, moments[0])
        nodes, roots, origins = breed(nodes, roots, moments[0], elites, rules, stream)
        nodes, roots, total_size = collect(nodes, roots)
        steps, n_slots, results = schedule(nodes, roots, origins, target, widths)
        if n_slots > len(scratch):
            break
        sums = np.zeros((1, len(roots), 2))
        run(steps, loops, (scratch, columns, sums[0].view(np.uint8)), strides, rows)
        moments = means(sums, results, total, moments)
        generations.append((nodes, roots, total_size, moments, stream[0]))
    return generations
