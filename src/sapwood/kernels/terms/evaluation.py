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
def charge(walker: np.record, n_rows: int, passes: float) -> None:
    """Count the work of some passes over rows. A call costs about as much as 150 rows."""
    walker.spent += passes * (n_rows + 150) * 0.03


@helper
def address(vector: np.ndarray) -> Any:
    return np.int64(vector.ctypes.data)


@lanewise
def _sums_about(values: Any, centre: Any) -> tuple[Any, ...]:
    return np.sum(values - centre), np.sum(np.square(values - centre))


@helper
def _spread(values: int, n_rows: int) -> float:
    n_rows = min(_ROWS_FOR_SPREAD, (n_rows + WIDTH - 1) // WIDTH * WIDTH)
    total, squares = _sums_about(n_rows, values, read_float(values))
    return math.sqrt(max(squares / n_rows - (total / n_rows) ** 2, 1e-12))


@helper
def _first_constant(walker: np.record, kind: int, a: int, b: int, n_rows: int) -> float:
    """A random value at which a new gene's constant matters, given its arguments' values."""
    stream = walker.stream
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
def evaluate(walker: np.record, tree: np.record, start: int, n_rows: int) -> int:
    """The address of the tree's values on some rows. `walker.addresses` gets every gene's."""
    problem, addresses = walker.problem, walker.addresses
    passes = 0.0
    for index in range(tree.length):
        gene = tree.genes[index]
        if gene.form == VARIABLE:
            addresses[index] = problem.columns + gene.column * problem.column_bytes + 4 * start
            continue
        form = problem.forms[gene.form]
        out = addresses[index] = address(walker.values[index])
        b = addresses[max(0, index - 1)]
        a = addresses[left_of(tree, index)] if form.arity == 2 else b
        if form.constant and math.isnan(gene.constant):
            gene.constant = _first_constant(walker, form.constant, a, b, n_rows)
        call_loop(form.forward, n_rows, gene.constant, out, a, b)
        passes += form.effort
    charge(walker, n_rows, passes)
    walker.row_evaluations += tree.length * n_rows
    return addresses[tree.length - 1]


@helper
def differentiate(walker: np.record, tree: np.record, n_rows: int) -> None:
    """After `evaluate`: `adjoints[0]` times the derivative by each constant, last constant first.

    They go to `walker.basis`.
    """
    addresses = walker.addresses
    top = n_constants = 0
    passes = 0.0
    for index in range(tree.length - 1, -1, -1):
        gene = tree.genes[index]
        form = walker.problem.forms[gene.form]
        if gene.form != VARIABLE:
            b = addresses[max(0, index - 1)]
            a = addresses[left_of(tree, index)] if form.arity == 2 else b
            adjoint, of_b = address(walker.adjoints[top]), address(walker.adjoints[top + 1])
            of_c = address(walker.basis[n_constants])
            call_loop(form.backward, n_rows, gene.constant, adjoint, a, b, of_b, of_c)
            n_constants += form.constant != records.NO_CONSTANT
            passes += 1.5 + form.effort
        top += form.arity - 1
    charge(walker, n_rows, passes)


@helper
def measure(problem: np.record, tree: Any, is_model: bool) -> int:
    """Set the size and cost of a model or a term, and return its number of constants."""
    tree.size, tree.cost = 0, 0.0
    n_constants, joint = 0, tree.length - 1 if is_model else tree.length
    for index in range(tree.length - 1, -1, -1):
        gene = tree.genes[index]
        form = problem.forms[gene.form]
        is_shifted = index + 1 < tree.length and tree.genes[index + 1].form == SHIFT
        tree.size += form.size_as_term if index == joint - 1 else form.size
        tree.size -= form.saved_by_shift * is_shifted
        if index == joint - 1 and gene.span == 2 and gene.form == problem.cheap_form:
            tree.size -= form.size_as_term + 3
        tree.cost += form.cost
        n_constants += form.constant != records.NO_CONSTANT
        if is_model and index == joint - 1:
            joint = left_of(tree, joint)
    return n_constants
