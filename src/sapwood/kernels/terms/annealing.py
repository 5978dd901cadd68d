"""Annealing chains through models, which start from the best of each size and add to them."""

import math

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.randomness import below, log_uniform, uniform
from sapwood.kernels.terms.fitting import fit, set_score
from sapwood.kernels.terms.stepping import step
from sapwood.kernels.terms.tuning import TUNING


@helper
def _best_within(archive: np.ndarray, size: int) -> int:
    best = 1
    for other in range(2, min(size + 1, len(archive))):
        if archive[other].score < archive[best].score:
            best = other
    return best


@helper
def _slope(archive: np.ndarray, size: int) -> float:
    """The slope of the front around this size."""
    smaller, larger = int(0.75 * size), int(1.25 * size) + 2
    before, after = archive[_best_within(archive, smaller)], archive[_best_within(archive, larger)]
    return (before.score - after.score) / (larger - smaller)


@helper
def _start_chain(chain: np.record, archive: np.ndarray) -> None:
    """Aim at some size, and start from the best model of that size or of a smaller one."""
    stream, problem = chain.stream, chain.problem
    largest = _best_within(archive, len(archive))
    seeks_law = (
        archive[largest].loss < problem.lawlike_loss and uniform(stream) < TUNING.seeking_laws
    )
    is_smooth = seeks_law and uniform(stream) < TUNING.seeking_laws  # few laws have a corner
    for arity in (1, 2):
        chain.n_draws[arity] = (problem.n_smooth_draws if is_smooth else problem.n_draws)[arity]
    if seeks_law:  # every added term would improve an approximation, and lead away from the law
        size = int(log_uniform(stream, *TUNING.law_size)) + 2 * min(problem.n_columns, 8)
        chain.size_limit = min(size, problem.max_size)
        chain.size_penalty = _slope(archive, size) * log_uniform(stream, *TUNING.law_size_penalty)
        chain.temperature = log_uniform(stream, *TUNING.law_temperature)
        chain.most_candidates, smaller = TUNING.law_most_candidates, TUNING.law_starting_smaller
    else:
        size = 5 + below(stream, int(min(len(archive) - 5, 1.2 * largest)))
        chain.size_limit = problem.max_size
        chain.size_penalty = _slope(archive, size) * log_uniform(stream, *TUNING.size_penalty)
        chain.temperature = chain.size_penalty + problem.cost_weight / 2
        chain.most_candidates, smaller = TUNING.most_candidates, TUNING.starting_smaller
    if uniform(stream) < smaller:
        size = below(stream, size)
    chain.current = archive[_best_within(archive, size)]
    chain.steps_left = chain.n_steps = int(log_uniform(stream, *TUNING.steps))


@helper
def _anneal(chain: np.record, archive: np.ndarray, work: float) -> None:
    while chain.spent < work:
        if chain.steps_left == 0:
            _start_chain(chain, archive)
        n_candidates = int(log_uniform(chain.stream, 3.0, chain.most_candidates))
        step(chain, archive, chain.temperature * chain.steps_left / chain.n_steps, n_candidates)
        chain.steps_left -= 1
        chain.spent += TUNING.work_per_step


@helper
def _refit(chain: np.record, models: np.ndarray, n_steps: int, tolerance: float) -> None:
    for index in range(len(models)):
        fit(chain, models[index], n_steps, tolerance, math.inf)
        set_score(chain.problem, models[index])


@kernel
def _run(chains: np.ndarray, models: np.ndarray, is_search: bool, n_steps: int, end: float) -> None:
    """One kernel has both jobs, or all the code that fits a model would be compiled twice."""
    if is_search:
        _anneal(chains[0], models, end)
    else:
        _refit(chains[0], models, n_steps, end)


def anneal(chains: np.ndarray, archive: np.ndarray, work: float) -> None:
    """Go on until `spent` reaches `work`. `archive[n]` is the best model of size n so far."""
    _run(chains, archive, True, 0, work)


def refit(chains: np.ndarray, models: np.ndarray, n_steps: int, tolerance: float) -> None:
    """Fit and score the models anew, on the chain's rows."""
    _run(chains, models, False, n_steps, tolerance)
