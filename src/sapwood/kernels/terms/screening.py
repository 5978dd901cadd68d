"""Ranking many new terms cheaply, by what each would add to the terms that stay.

The kept terms are made orthonormal once. A candidate then costs one evaluation and a dot product
with each of them.
"""

import math
from typing import Any

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.lanewise import lanewise, read_float
from sapwood.kernels.terms.editing import add_terms, left_of, push
from sapwood.kernels.terms.evaluation import address, count_work, evaluate
from sapwood.kernels.terms.fitting import four_dots, linearise, summed_loss
from sapwood.kernels.terms.records import INTERCEPT

_LEAST_NEW = 2e-5  # the share of a term's variance that must be its own, for float32 to be trusted


@lanewise
def _weigh(out: Any, values: Any, centre: Any, root_weights: Any, residual: Any) -> tuple[Any, ...]:
    out[:] = (values - centre) * root_weights
    return np.sum(out * out), np.sum(out * residual)


@lanewise
def _dot(a: Any, b: Any) -> tuple[Any, ...]:
    return (np.sum(a * b),)


@lanewise
def _add_multiple(out: Any, vector: Any, factor: Any) -> None:
    out[:] = out + factor * vector


@lanewise
def _multiply(out: Any, vector: Any, factor: Any) -> None:
    out[:] = vector * factor


@helper
def _extend_basis(chain: np.record, count: int, values: int, n_rows: int) -> None:
    """Gram–Schmidt: make `values` basis vector `count`, and take its part out of the residual.

    Row `count` of `factor` records how, and `step` the residual's part.
    """
    vector, factor = chain.basis[count], chain.factor
    centre = read_float(values + 4 * chain.heaviest)
    length, _ = _weigh(n_rows, vector, values, centre, chain.root_weights, chain.residual)
    for other in range(count):
        factor[count, other] = _dot(n_rows, vector, chain.basis[other])[0]
        _add_multiple(n_rows, vector, chain.basis[other], -factor[count, other])
    factor[count, 0] += centre * factor[0, 0]
    _finish_vector(chain, count, 0.1 * _LEAST_NEW * length, n_rows)
    count_work(chain, n_rows, 2.0 * count + 6)


@helper
def _finish_vector(chain: np.record, count: int, least: float, n_rows: int) -> None:
    vector = chain.basis[count]
    own = _dot(n_rows, vector, vector)[0]
    chain.factor[count, count] = math.sqrt(own) if own > least else math.inf
    _multiply(n_rows, vector, vector, 1 / chain.factor[count, count])
    chain.step[count] = _dot(n_rows, vector, chain.residual)[0]
    _add_multiple(n_rows, chain.residual, vector, -chain.step[count])


@helper
def prepare(chain: np.record, start: int, n_rows: int) -> tuple[int, float, float]:
    """Make a basis of the current model's terms, but for those marked as removed.

    Returns the basis's length, and the summed loss on these rows before and after the removal.
    """
    model, residual, root_weights = chain.current, chain.residual, chain.root_weights
    output = evaluate(chain, model, start, n_rows)
    before = summed_loss(chain, output, start, n_rows)
    linearise(chain, output, start, n_rows, address(root_weights), address(residual))
    # Terms are centred there, or float32 would lose the small values that have large weights.
    chain.heaviest = 0
    for row in range(0, n_rows, 4):
        if root_weights[row] > root_weights[chain.heaviest]:
            chain.heaviest = row
    after = before - _dot(n_rows, residual, residual)[0]
    _multiply(n_rows, chain.basis[0], output, root_weights)
    _add_multiple(n_rows, residual, chain.basis[0], 1.0)

    _multiply(n_rows, chain.basis[0], root_weights, 1.0)
    _finish_vector(chain, 0, 0.0, n_rows)
    count, sum_node = 1, model.length - 1
    while sum_node > 0:
        if not chain.removed[sum_node]:
            _extend_basis(chain, count, chain.addresses[sum_node - 1], n_rows)
            count += 1
        sum_node = left_of(model, sum_node)
    return count, before, after + _dot(n_rows, residual, residual)[0]


@helper
def gain(chain: np.record, term: np.record, count: int, start: int, n_rows: int) -> float:
    """The fall in summed loss if the term joins the basis; -1 if it is broken or nothing new."""
    basis = chain.basis
    values = evaluate(chain, term, start, n_rows)
    vector = chain.adjoints[0]
    centre = read_float(values + 4 * chain.heaviest)
    length, along = _weigh(n_rows, vector, values, centre, chain.root_weights, chain.residual)
    count_work(chain, n_rows, 2.0)
    if not 1e-10 * n_rows * centre**2 < length < 1e30:
        return -1.0
    own = length
    for first in range(0, count, 4):
        dots = four_dots(
            n_rows, vector, basis[first], basis[first + 1], basis[first + 2], basis[first + 3]
        )
        for k in range(min(4, count - first)):
            own -= dots[k] ** 2
    count_work(chain, n_rows, 0.6 * count)
    return along**2 / own if own > _LEAST_NEW * length else -1.0


@helper
def assemble(chain: np.record, term: np.record, count: int, start: int, n_rows: int) -> None:
    """Make `trial`: the kept terms and this one, if it is not empty, with least-squares weights."""
    model, trial, weights, factor = chain.current, chain.trial, chain.step, chain.factor
    if term.length:
        _extend_basis(chain, count, evaluate(chain, term, start, n_rows), n_rows)
        count += 1
    for j in range(count - 1, -1, -1):
        for i in range(j + 1, count):
            weights[j] -= factor[i, j] * weights[i]
        weights[j] /= factor[j, j]

    trial.length = 0
    push(trial, INTERCEPT, 0, 0, weights[0])
    number, sum_node = 1, model.length - 1
    while sum_node > 0:
        if not chain.removed[sum_node]:
            add_terms(trial, model, sum_node - 1, weights[number])
            number += 1
        sum_node = left_of(model, sum_node)
    if term.length:
        add_terms(trial, term, term.length - 1, weights[number])
