"""A tree's values, derivatives and size."""

import math
from typing import Any

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.lanes import WIDTH
from sapwood.kernels.lanewise import lanewise, read_float
from sapwood.kernels.loops import call_loop
from sapwood.kernels.randomness import below, log_uniform, sign, uniform
from sapwood.kernels.terms import records
from sapwood.kernels.terms.editing import left_of
from sapwood.kernels.terms.records import SHIFT, VARIABLE

_ROWS_FOR_SPREAD = 256


@helper
def count_work(chain: np.record, n_rows: int, passes: float) -> None:
    """Count the work of some passes over rows. A call costs about as much as 150 rows."""
    chain.spent += passes * (n_rows + 150) * 0.03


@helper
def address(vector: np.ndarray) -> Any:
    return np.int64(vector.ctypes.data)


@helper
def trait(problem: np.record, column: int, which: int) -> float:
    return read_float(problem.traits + 4 * (records.N_TRAITS * column + which))


@lanewise
def _sums_about(values: Any, centre: Any) -> tuple[Any, ...]:
    return np.sum(values - centre), np.sum(np.square(values - centre))


@helper
def _spread(values: int, n_rows: int) -> float:
    n_rows = min(_ROWS_FOR_SPREAD, (n_rows + WIDTH - 1) // WIDTH * WIDTH)
    total, squares = _sums_about(n_rows, values, read_float(values))
    return math.sqrt(max(squares / n_rows - (total / n_rows) ** 2, 1e-12))


@helper
def _first_constant(chain: np.record, kind: int, a: int, b: int, n_rows: int) -> float:
    """A random value at which a new node's constant matters, given its arguments' values."""
    stream = chain.stream
    row = below(stream, n_rows)
    sample = read_float(a + 4 * row)
    if kind == records.AS_EXPONENT:
        return 5 * uniform(stream) - 2
    if kind == records.AS_LEVEL:
        return sample
    if kind == records.AS_RATIO:
        return sample / read_float(b + 4 * row)
    spread = _spread(a, n_rows)
    if kind == records.AS_SHIFT:
        if uniform(stream) < 0.5:
            return -sample
        return -sample + sign(stream) * spread * log_uniform(stream, 0.5, 20.0)
    if kind == records.AS_CEILING:
        return sample + spread * log_uniform(stream, 1.0, 30.0)
    if kind == records.AS_UNIT:
        return 1 / (abs(sample) + spread * log_uniform(stream, 2.0, 10.0))
    if kind == records.AS_RATE:
        return sign(stream) * log_uniform(stream, 0.25, 5.0) / spread
    return sign(stream) * log_uniform(stream, 0.08, 2.0) * spread / _spread(b, n_rows)


@helper
def evaluate(chain: np.record, tree: np.record, start: int, n_rows: int) -> int:
    """The address of the tree's values on some rows. `chain.addresses` gets every node's."""
    problem, addresses = chain.problem, chain.addresses
    passes = 0.0
    for index in range(tree.length):
        node = tree.nodes[index]
        if node.code == VARIABLE:
            addresses[index] = problem.columns + node.column * problem.column_bytes + 4 * start
            continue
        primitive = problem.primitives[node.code]
        out = addresses[index] = address(chain.values[index])
        b = addresses[max(0, index - 1)]
        a = addresses[left_of(tree, index)] if primitive.arity == 2 else b
        if primitive.constant and math.isnan(node.constant):
            node.constant = _first_constant(chain, primitive.constant, a, b, n_rows)
        call_loop(primitive.forward, n_rows, node.constant, out, a, b)
        passes += primitive.effort
    count_work(chain, n_rows, passes)
    chain.row_evaluations += tree.length * n_rows
    return addresses[tree.length - 1]


@helper
def differentiate(chain: np.record, tree: np.record, n_rows: int) -> None:
    """After `evaluate`: `adjoints[0]` times the derivative by each constant, last constant first.

    They go to `chain.basis`.
    """
    addresses = chain.addresses
    top = n_constants = 0
    passes = 0.0
    for index in range(tree.length - 1, -1, -1):
        node = tree.nodes[index]
        primitive = chain.problem.primitives[node.code]
        if node.code != VARIABLE:
            b = addresses[max(0, index - 1)]
            a = addresses[left_of(tree, index)] if primitive.arity == 2 else b
            adjoint, of_b = address(chain.adjoints[top]), address(chain.adjoints[top + 1])
            of_c = address(chain.basis[n_constants])
            call_loop(primitive.backward, n_rows, node.constant, adjoint, a, b, of_b, of_c)
            n_constants += primitive.constant != records.NO_CONSTANT
            passes += 1.5 + primitive.effort
        top += primitive.arity - 1
    count_work(chain, n_rows, passes)


@helper
def measure(problem: np.record, tree: Any, is_model: bool) -> int:
    """Set the size and cost of a model or a term, and return its number of constants."""
    tree.size, tree.cost = 0, 0.0
    n_constants, sum_node = 0, tree.length - 1 if is_model else tree.length
    # Nodes above these are inside a function, inside that or any power, and inside a wave.
    before_function = before_bend = before_wave = tree.length
    for index in range(tree.length - 1, -1, -1):
        node = tree.nodes[index]
        primitive = problem.primitives[node.code]
        is_shifted = index + 1 < tree.length and tree.nodes[index + 1].code == SHIFT
        tree.size += primitive.size_as_term if index == sum_node - 1 else primitive.size
        tree.size -= primitive.saved_by_shift * is_shifted
        if index == sum_node - 1 and node.span == 2 and node.code == problem.cheap_primitive:
            tree.size -= primitive.size_as_term + 3
        tree.cost += primitive.cost
        is_term = index == sum_node - 1 or index == tree.length - 1
        in_link = problem.undoes_link >= 0 and not (is_term and node.code == problem.undoes_link)
        is_two_valued = node.code == VARIABLE and trait(problem, node.column, records.KIND) > 0
        if primitive.kind & records.FUNCTION and (index > before_function or in_link):
            tree.cost += 2 * problem.nesting_cost
        elif index > before_bend and (
            primitive.kind & (records.FUNCTION | records.ROOT) or is_two_valued
        ):
            tree.cost += problem.nesting_cost / 2
        if (
            primitive.kind
            & problem.primitives[tree.nodes[max(index - 1, 0)].code].kind
            & records.POWER
        ):
            tree.cost += problem.nesting_cost / 2
        if primitive.deepens:
            for inner in range(index + 1 - node.span, index):
                tree.cost += problem.depth_cost * (tree.nodes[inner].code == VARIABLE)
        if primitive.kind & records.FUNCTION:
            before_function = min(before_function, index - node.span)
        if primitive.kind:
            before_bend = min(before_bend, index - node.span)
        if primitive.kind & records.WAVE:
            before_wave = min(before_wave, index - node.span)
        if node.code == VARIABLE:
            tree.cost += trait(problem, node.column, records.OWN_COST)
            tree.cost += trait(problem, node.column, records.WAVE_COST) * (index > before_wave)
        n_constants += primitive.constant != records.NO_CONSTANT
        if is_model and index == sum_node - 1:
            sum_node = left_of(tree, sum_node)
    return n_constants
