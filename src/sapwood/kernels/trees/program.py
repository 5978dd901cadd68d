"""Evaluating a whole population as one straight-line program, block of rows by block of rows.

Each distinct subtree is computed once a block, and its values live in a scratch slot only until
their last use. So the work stays in the processor's cache, whatever the number of rows.
"""

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.loops import call_loop
from sapwood.kernels.trees.graph import NOTHING, VARIABLE

# A step calls loop number `code` on three places. A place is an offset in bytes, which is a
# multiple of 4, plus the number of a region of memory.
STEP = np.dtype([*((name, np.uint64) for name in ("code", "out", "a", "b")), ("value", np.float64)])
SCRATCH, COLUMNS, RESULTS = range(3)
FINISH = VARIABLE  # variables need no step, which frees their code for the step after each tree
_UNUSED, _ALWAYS = 0, -1  # last uses


@helper
def _set(step: np.record, code: int, out: int, a: int, b: int) -> None:
    step.code, step.out, step.a, step.b = code, out, a, b


@helper
def _find_needed(
    nodes: np.ndarray, result_of: np.ndarray, last_use: np.ndarray, needed: np.ndarray
) -> int:
    """List backwards the nodes that the results need, find each one's last use, and count them."""
    count = 0
    for back in range(1, len(nodes)):
        index = np.uint64(len(nodes) - back)
        left, right = nodes[index].left, nodes[index].right
        is_needed = (last_use[index] != _UNUSED) | (result_of[index] >= 0)
        use = np.int32(index) * is_needed
        last_use[left] = max(last_use[left], use)
        last_use[right] = max(last_use[right], use)
        needed[np.uint64(count)] = index
        count += is_needed
    return count


@kernel
def schedule(
    nodes: np.ndarray,
    roots: np.ndarray,
    origins: np.ndarray,
    target_column: int,
    widths: tuple[int, int, int],
) -> tuple[np.ndarray, int, np.ndarray]:
    """The steps for collected `nodes`, the scratch slots needed, and each tree's result number.

    A tree with an origin of 0 or more is known from the generation before, and so are its equals.
    They need no steps, and their result number is -1 less that origin. `widths` are the bytes of a
    vector in each region.
    """
    result_of, results = np.full(len(nodes), -1, np.int32), np.empty(len(roots), np.int32)
    for tree in range(len(roots)):
        result_of[roots[tree]] = tree
    for tree in range(len(origins)):
        result_of[roots[tree]] = (
            -1 - origins[tree] if origins[tree] >= 0 else result_of[roots[tree]]
        )
    for tree in range(len(roots)):
        results[tree] = result_of[roots[tree]]
    last_use, needed = np.zeros(len(nodes), np.int32), np.empty(len(nodes), np.uint32)
    n_needed = _find_needed(nodes, result_of, last_use, needed)

    steps, places = np.empty(n_needed + len(roots), STEP), np.empty(len(nodes), np.int64)
    places[NOTHING] = target = COLUMNS + target_column * widths[COLUMNS]
    last_use[NOTHING] = _ALWAYS
    free = np.empty(n_needed + 1, np.int64)  # a stack: the slot freed last is warmest
    n_steps = n_free = n_slots = 0
    for back in range(n_needed):
        index = needed[np.uint64(n_needed - 1 - back)]
        node = nodes[index]
        if node.code == VARIABLE:
            place = COLUMNS + int(node.value) * widths[COLUMNS]
            last_use[index] = _ALWAYS
        else:
            a, b = places[node.left], places[node.right]
            free[np.uint64(n_free)] = b
            n_free += (last_use[node.right] == index) & (node.right != node.left)
            free[np.uint64(n_free)] = a
            n_free += last_use[node.left] == index
            if n_free == 0:
                free[0] = SCRATCH + n_slots * widths[SCRATCH]
                n_free, n_slots = 1, n_slots + 1
            n_free -= 1
            place = free[np.uint64(n_free)]
            _set(steps[np.uint64(n_steps)], node.code, place, a, b)
            steps[np.uint64(n_steps)].value = node.value
            n_steps += 1
        places[index], result = place, result_of[index]
        if result >= 0:
            out = RESULTS + result * widths[RESULTS]
            _set(steps[np.uint64(n_steps)], FINISH, out, place, target)
            steps[np.uint64(n_steps)].value = 0.0
            n_steps += 1
            free[np.uint64(n_free)] = place
            n_free += last_use[index] == _UNUSED
    return steps[:n_steps], n_slots, results


@helper
def _address(starts: np.ndarray, place: int) -> int:
    return starts[place & np.uint64(3)] + np.int64(place)


@kernel
def run(
    steps: np.ndarray,
    loops: np.ndarray,
    memory: tuple[np.ndarray, np.ndarray, np.ndarray],
    bytes_per_row: tuple[int, int, int],
    rows: tuple[int, int, int],
) -> None:
    """Run the steps on `rows`: a start, a stop and the length of a block.

    `memory` has each region's vectors as bytes, so that one kernel serves both precisions.
    """
    start, stop, block = rows
    starts, next_column = np.empty(3, np.int64), memory[COLUMNS].shape[1]
    for row in range(start, stop, block):
        n_rows = min(block, stop - row)
        for region in range(3):
            starts[region] = (
                np.int64(memory[region].ctypes.data) + row * bytes_per_row[region] - region
            )
        for number in range(len(steps)):
            step = steps[number]
            out, a, b = (
                _address(starts, step.out),
                _address(starts, step.a),
                _address(starts, step.b),
            )
            weights = b + next_column  # for a loss: they follow the target
            call_loop(loops[step.code], n_rows, step.value, out, a, b, weights)


@kernel
def means(sums: np.ndarray, results: np.ndarray, total: float, known: np.ndarray) -> np.ndarray:
    """By (moment, tree), as `known` is, from sums by (stripe, result, moment). NaN is infinity."""
    moments = np.empty((2, len(results)))
    for moment in range(2):
        for tree in range(len(results)):
            if results[tree] < 0:
                moments[moment, tree] = known[moment, -1 - results[tree]]
                continue
            value = 0.0
            for stripe in range(len(sums)):
                value += sums[stripe, results[tree], moment]
            moments[moment, tree] = value / total if value == value else np.inf
    return moments
