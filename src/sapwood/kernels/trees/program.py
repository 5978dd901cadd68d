"""Evaluating a whole population as one straight-line program, block of rows by block of rows.

Each distinct subtree is computed once a block, and its values live in a scratch slot only until
their last use. So the work stays in the processor's cache, whatever the number of rows.
"""

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.loops import call_loop
from sapwood.kernels.trees.graph import NOTHING, VARIABLE

# A step calls loop number `code` on three places. A place is `4*index + region`.
STEP = np.dtype([*((name, np.int32) for name in ("code", "out", "a", "b")), ("value", np.float64)])
SCRATCH, COLUMNS, RESULTS = range(3)
ADDRESS, BYTES_PER_INDEX, BYTES_PER_ROW = range(3)  # what is known of each region
FINISH = VARIABLE  # variables need no step, which frees their code for the step after each tree


@helper
def _place(region: int, index: int) -> int:
    return 4 * index + region


@helper
def _set(step: np.record, code: int, out: int, a: int, b: int) -> None:
    step.code, step.out, step.a, step.b = code, out, a, b


@kernel
def schedule(
    nodes: np.ndarray, roots: np.ndarray, target_column: int
) -> tuple[np.ndarray, int, np.ndarray]:
    """The steps for collected `nodes`, the scratch slots needed, and each tree's result number."""
    last_use = np.zeros(len(nodes), np.int32)
    for index in range(1, len(nodes)):
        last_use[nodes[index].left] = last_use[nodes[index].right] = index
    result_of = np.full(len(nodes), -1, np.int32)
    results = np.empty(len(roots), np.int32)
    for tree in range(len(roots)):
        if result_of[roots[tree]] < 0:
            result_of[roots[tree]] = tree
        results[tree] = result_of[roots[tree]]

    steps = np.empty(len(nodes) + len(roots), STEP)
    places = np.empty(len(nodes), np.int32)
    places[NOTHING] = target = _place(COLUMNS, target_column)
    last_use[NOTHING] = -1
    free = np.empty(len(nodes) + 1, np.int32)  # a stack: the slot freed last is warmest
    n_steps = n_free = n_slots = 0
    for index in range(1, len(nodes)):
        node = nodes[index]
        if node.code == VARIABLE:
            places[index] = _place(COLUMNS, int(node.value))
            last_use[index] = -1
        else:
            a, b = places[node.left], places[node.right]
            free[n_free] = b
            n_free += (last_use[node.right] == index) & (node.right != node.left)
            free[n_free] = a
            n_free += last_use[node.left] == index
            if n_free == 0:
                free[0] = _place(SCRATCH, n_slots)
                n_free, n_slots = 1, n_slots + 1
            n_free -= 1
            places[index] = free[n_free]
            _set(steps[n_steps], node.code, places[index], a, b)
            steps[n_steps].value = node.value
            n_steps += 1
        if result_of[index] >= 0:
            _set(steps[n_steps], FINISH, _place(RESULTS, result_of[index]), places[index], target)
            n_steps += 1
            free[n_free] = places[index]
            n_free += last_use[index] == 0
    return steps[:n_steps], n_slots, results


@helper
def _address(regions: np.ndarray, place: int, row: int) -> int:
    region = np.uint64(place & 3)
    start = regions[region, ADDRESS] + row * regions[region, BYTES_PER_ROW]
    return start + (place >> 2) * regions[region, BYTES_PER_INDEX]


@kernel
def run(
    steps: np.ndarray, loops: np.ndarray, regions: np.ndarray, rows: tuple[int, int, int]
) -> None:
    """Run the steps on `rows`: a start, a stop and the length of a block."""
    start, stop, block = rows
    next_column = regions[COLUMNS, BYTES_PER_INDEX]
    for row in range(start, stop, block):
        n_rows = min(block, stop - row)
        for step in steps:
            out = _address(regions, step.out, row)
            a, b = _address(regions, step.a, row), _address(regions, step.b, row)
            weights = b + next_column  # for a loss: they follow the target
            call_loop(loops[np.uint64(step.code)], n_rows, step.value, out, a, b, weights)
