"""Whether a tree keeps to its limits: finite over the data's box, and to the user's constraints."""

import math

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.lanes import WIDTH
from sapwood.kernels.lanewise import read_float
from sapwood.kernels.loops import call_loop
from sapwood.kernels.terms.editing import first_of, left_of
from sapwood.kernels.terms.evaluation import address, evaluate, trait
from sapwood.kernels.terms.records import (
    AS_EXPONENT,
    DOMAIN_BOX,
    FAR_BOX,
    KIND,
    LOOKUP,
    NEAR_BOX,
    PROBE_ROWS,
    SHIFT,
    TWO_VALUED,
    VARIABLE,
)

_LARGEST = 1e30
_LEAST_VARIATION = 1e-3  # a node that varies by less than this share is mostly rounding noise


@helper
def _is_bounded(chain: np.record, tree: np.record) -> bool:
    """Interval arithmetic over the widened box. Also sets the tree's `shape_cost`."""
    problem, addresses = chain.problem, chain.addresses
    chain.spent += 12 * tree.length
    output_range = 0.0
    high = 4 * WIDTH  # the upper bounds follow the lower ones
    for index in range(tree.length):
        node = tree.nodes[index]
        if node.code == VARIABLE:
            addresses[index] = problem.boxes + 2 * high * node.column
            continue
        primitive, bounds = problem.primitives[node.code], chain.bounds[index]
        out = addresses[index] = address(bounds)
        b = addresses[max(0, index - 1)]
        a = addresses[left_of(tree, index)] if primitive.arity == 2 else b
        call_loop(primitive.bounds, WIDTH, node.constant, out, out + high, a, a + high, b, b + high)
        if not -_LARGEST < bounds[0, DOMAIN_BOX] <= bounds[1, DOMAIN_BOX] < _LARGEST:
            return False
        if primitive.bends:
            sweep = read_float(a + high + 4 * NEAR_BOX) - read_float(a + 4 * NEAR_BOX)
            bends = node.constant * sweep / problem.radians_in_a_bend
            tree.shape_cost += problem.bend_cost * math.log1p(bends**2) / 2
        elif (
            primitive.constant == AS_EXPONENT
            and not problem.faint < abs(node.constant) <= problem.steep
        ):
            tree.shape_cost += problem.steep_cost
        elif node.code == SHIFT and read_float(a + 4 * NEAR_BOX) == 0:
            slight = problem.slight * read_float(a + high + 4 * NEAR_BOX)
            tree.shape_cost += problem.pole_cost * (0 < node.constant < slight)
        if not -_LARGEST < bounds[0, FAR_BOX] <= bounds[1, FAR_BOX] < _LARGEST:
            tree.shape_cost += problem.pole_cost
            bounds[0, FAR_BOX], bounds[1, FAR_BOX] = bounds[0, NEAR_BOX], bounds[1, NEAR_BOX]
        output_range = bounds[1, NEAR_BOX] - bounds[0, NEAR_BOX]
        if primitive.may_be_flat and output_range < problem.flat * abs(bounds[0, NEAR_BOX]):
            tree.shape_cost += problem.steep_cost
        if primitive.arity and output_range < _LEAST_VARIATION * abs(bounds[0, NEAR_BOX]):
            return False
    tree.shape_cost += problem.range_cost * math.log1p(output_range / problem.range_unit)
    return True


@helper
def _bends_labels(problem: np.record, tree: np.record, root: int) -> bool:
    """Whether a node is not linear in a lookup, or is a mere function of a column of two values."""
    primitive = problem.primitives[tree.nodes[root].code]
    if primitive.n_linear == primitive.arity:
        return False
    first = first_of(tree, root - 1 if primitive.n_linear else root)
    n_variables, kind = 0, 0.0
    for node in tree.nodes[first:root]:
        if node.code == VARIABLE:
            n_variables, kind = n_variables + 1, max(kind, trait(problem, node.column, KIND))
    return kind == LOOKUP or (kind == TWO_VALUED and n_variables == 1 and primitive.arity == 1)


@helper
def is_safe(chain: np.record, tree: np.record) -> bool:
    """For a term or a model: no forbidden nesting, and no pole or domain error in the box."""
    for outer in range(tree.length):
        if chain.problem.has_labels and _bends_labels(chain.problem, tree, outer):
            return False
        forbids = chain.problem.primitives[tree.nodes[outer].code].forbids
        for inner in range(first_of(tree, outer) if forbids else outer, outer):
            if forbids >> tree.nodes[inner].code & 1:
                return False
    tree.shape_cost = 0.0
    return not chain.problem.checks_bounds or _is_bounded(chain, tree)


@helper
def is_allowed(chain: np.record, model: np.record) -> bool:
    """Safe, and within the conditions on its shape. Its intercept moves, if that meets them."""
    problem, slack = chain.problem, chain.adjoints[0]
    if not is_safe(chain, model):
        return False
    if problem.probe_start == 0:
        return True
    has_link, table, pitch = problem.undoes_link >= 0, problem.conditions, 4 * PROBE_ROWS
    for row in range(PROBE_ROWS):
        slack[row] = -read_float(table + 3 * pitch + 4 * row)
    for point in range(3):
        values = evaluate(chain, model, problem.probe_start + point * PROBE_ROWS, PROBE_ROWS)
        for row in range(PROBE_ROWS):
            value = read_float(values + 4 * row)
            term = read_float(table + point * pitch + 4 * row) * (
                math.exp(value) if has_link else value
            )
            slack[row] += term + 2e-6 * abs(term)
    chain.spent += 4 * PROBE_ROWS
    low, high = -math.inf, math.inf
    for row in range(PROBE_ROWS):
        slope = 0.0 if has_link else read_float(table + 4 * pitch + 4 * row)
        if not slack[row] >= (-_LARGEST if slope else 0):
            return False
        if slope > 0:
            low = max(low, -slack[row] / slope)
        elif slope < 0:
            high = min(high, -slack[row] / slope)
    if low <= high:
        model.nodes[0].constant += min(max(low, 0.0), high)
    return low <= high


@helper
def count_missing(problem: np.record, model: np.record) -> int:
    """How many of the required columns the model lacks."""
    n_missing = 0
    for column in problem.required[: problem.n_required]:
        found = False
        for node in model.nodes[: model.length]:
            found |= node.code == VARIABLE and node.column == column
        n_missing += not found
    return n_missing
