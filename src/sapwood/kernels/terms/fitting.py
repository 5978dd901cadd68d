"""Fitting all of a model's constants at once, by Levenberg–Marquardt."""

import math
from typing import Any

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.lanewise import lanewise
from sapwood.kernels.loops import call_loop
from sapwood.kernels.terms.editing import left_of
from sapwood.kernels.terms.evaluation import (
    address,
    count_work,
    differentiate,
    evaluate,
    measure,
)
from sapwood.kernels.terms.limits import count_missing, is_allowed

_BLOCK = 512
_FIRST_DAMPING = 3e-4
_PENALTY_FOR_MISSING = 50.0  # more than any gain in fit


@lanewise
def four_dots(u: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    return np.sum(u * a), np.sum(u * b), np.sum(u * c), np.sum(u * d)


@lanewise
def _eight_dots(u: Any, v: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    return tuple(np.sum(left * right) for left in (u, v) for right in (a, b, c, d))


@helper
def _known_from(problem: np.record, row: int) -> tuple[int, int, int]:
    """The addresses of what a loss needs, from this row on."""
    return problem.target + 4 * row, problem.weights + 4 * row, problem.given_weights + 4 * row


@helper
def linearise(
    chain: np.record, output: int, start: int, n_rows: int, root_weights: int, residual: int
) -> None:
    """Near these outputs, the loss changes as the sum of (residual - root_weights*change)² does."""
    problem = chain.problem
    target, weights, own = _known_from(problem, start)
    loop = problem.linearise
    call_loop(loop, n_rows, problem.spread, root_weights, residual, output, target, weights, own)
    count_work(chain, n_rows, 3.0)


@helper
def summed_loss(chain: np.record, output: int, start: int, n_rows: int) -> float:
    problem = chain.problem
    target, weights, own = _known_from(problem, start)
    chain.total[0] = 0.0
    sums = address(chain.total)
    call_loop(problem.loss, n_rows, problem.spread, sums, output, target, weights, own)
    count_work(chain, n_rows, 2.0)
    return chain.total[0]


@helper
def _mean_loss(chain: np.record, model: np.record) -> float:
    problem, total = chain.problem, 0.0
    for start in range(0, problem.n_rows, _BLOCK):
        n_rows = min(_BLOCK, problem.n_rows - start)
        total += summed_loss(chain, evaluate(chain, model, start, n_rows), start, n_rows)
    return total / problem.total_weight if total < math.inf else math.inf


@helper
def _normal_equations(chain: np.record, model: np.record, n_constants: int) -> float:
    """Fill `gram` with the products of the Jacobian and the residual. Returns the loss."""
    problem, basis, gram = chain.problem, chain.basis, chain.gram
    for i in range(n_constants + 2):
        for j in range(i + 4):
            gram[i, j] = 0.0
    total = 0.0
    for start in range(0, problem.n_rows, _BLOCK):
        n_rows = min(_BLOCK, problem.n_rows - start)
        output = evaluate(chain, model, start, n_rows)
        total += summed_loss(chain, output, start, n_rows)
        residual = address(basis[n_constants])
        linearise(chain, output, start, n_rows, address(chain.adjoints[0]), residual)
        differentiate(chain, model, n_rows)
        for i in range(0, n_constants + 1, 2):
            for j in range(0, i + 2, 4):
                dots = _eight_dots(
                    n_rows,
                    basis[i],
                    basis[i + 1],
                    basis[j],
                    basis[j + 1],
                    basis[j + 2],
                    basis[j + 3],
                )
                for k in range(4):
                    gram[i, j + k] += dots[k]
                    gram[i + 1, j + k] += dots[4 + k]
        count_work(chain, n_rows, 0.2 * (n_constants + 3) ** 2)
    return total / problem.total_weight if total < math.inf else math.inf


@helper
def _solve(chain: np.record, n_constants: int, damping: float) -> float:
    """A damped Gauss–Newton step, by Cholesky. Returns the fall in loss that it promises."""
    gram, factor, step = chain.gram, chain.factor, chain.step
    chain.spent += 0.1 * n_constants**3 + 2 * n_constants**2
    for j in range(n_constants):
        pivot = gram[j, j] * (1 + damping)
        for k in range(j):
            pivot -= factor[j, k] ** 2
        # A constant that does nothing which the others cannot do stays as it is.
        factor[j, j] = inverse = 1 / math.sqrt(pivot) if pivot > 1e-7 * gram[j, j] else 0.0
        for i in range(j + 1, n_constants + 1):
            value = gram[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = value * inverse
    promise = 0.0
    for j in range(n_constants - 1, -1, -1):
        value = factor[n_constants, j]
        promise += value**2
        for i in range(j + 1, n_constants):
            value -= factor[i, j] * step[i]
        step[j] = value * factor[j, j]
    return promise / chain.problem.total_weight


@helper
def _move(chain: np.record, model: np.record, share: float) -> None:
    """Set the constants to their saved values plus a share of the step."""
    count = 0
    for index in range(model.length - 1, -1, -1):
        node = model.nodes[index]
        if chain.problem.primitives[node.code].constant:
            node.constant = chain.saved[index] + (share * chain.step[count] if share else 0.0)
            count += 1


@helper
def _freeze_inner_constants(chain: np.record, model: np.record) -> None:
    count, sum_node = 0, model.length - 1
    for index in range(model.length - 1, 0, -1):
        if index == sum_node:
            sum_node = left_of(model, sum_node)
        elif chain.problem.primitives[model.nodes[index].code].constant:
            chain.gram[count, count] = math.inf
        count += chain.problem.primitives[model.nodes[index].code].constant > 0


@helper
def fit(chain: np.record, model: np.record, n_steps: int, tolerance: float, needed: float) -> None:
    """Improve the constants and set `loss`. Gives up on a model that will not get to `needed`."""
    problem = chain.problem
    n_constants = measure(problem, model, True)
    damping = _FIRST_DAMPING
    model.loss = math.inf
    if n_constants > problem.max_constants or not is_allowed(chain, model):
        return
    while n_steps > 0:
        before = model.loss = _normal_equations(chain, model, n_constants)
        if problem.freezes_inner_constants:
            _freeze_inner_constants(chain, model)
        for index in range(model.length):
            chain.saved[index] = model.nodes[index].constant
        shape_cost, improved = model.shape_cost, False
        while not improved and damping < 10:
            promise = _solve(chain, n_constants, damping)
            worthwhile = promise > tolerance * model.loss and model.loss > 0.01 * problem.least_loss
            if not worthwhile or model.loss - 2 * promise > needed:
                break
            _move(chain, model, 1.0)
            loss = _mean_loss(chain, model) if is_allowed(chain, model) else math.inf
            improved = loss < model.loss
            model.loss = min(loss, model.loss)
            damping = max(damping * 0.1, 1e-7) if improved else max(damping * 12, 1e-4)
        if not improved:
            _move(chain, model, 0.0)
            model.shape_cost = shape_cost
            return
        n_steps -= model.loss > 0.6 * before  # a fit that is closing in on a law goes on


@helper
def penalty(problem: np.record, model: np.record) -> float:
    """What is added to the logarithm of a model's loss to give its score."""
    for_missing = _PENALTY_FOR_MISSING * count_missing(problem, model)
    return problem.cost_weight * (model.cost + model.shape_cost) + for_missing


@helper
def set_score(problem: np.record, model: np.record) -> None:
    model.score = math.log(model.loss + problem.least_loss) + penalty(problem, model)
