"""Annealed walks through models, which start from the best of each size and add to them."""

import numpy as np

from sapwood.kernels.compiling import helper, kernel
from sapwood.kernels.randomness import below, log_uniform, uniform
from sapwood.kernels.terms.records import LAWLIKE
from sapwood.kernels.terms.stepping import step

_SEEKING_LAWS = 0.8  # the share of walks, where the data looks like a law
_WORK_PER_STEP = 900


@helper
def _best_within(archive: np.ndarray, size: int) -> int:
    best = 1
    for other in range(2, min(size + 1, len(archive))):
        if archive[other].score < archive[best].score:
            best = other
    return best


@helper
def _worth_of_a_node(archive: np.ndarray, size: int) -> float:
    """The slope of the front around this size."""
    smaller, larger = int(0.75 * size), int(1.25 * size) + 2
    before, after = archive[_best_within(archive, smaller)], archive[_best_within(archive, larger)]
    return (before.score - after.score) / (larger - smaller)


@helper
def _start_walk(walker: np.record, archive: np.ndarray) -> None:
    """Aim at some size, and start from the best model of that size or of a smaller one."""
    stream, problem = walker.stream, walker.problem
    largest = _best_within(archive, len(archive))
    seeks_law = archive[largest].loss < LAWLIKE and uniform(stream) < _SEEKING_LAWS
    is_smooth = seeks_law and uniform(stream) < _SEEKING_LAWS  # few laws have a corner
    for arity in (1, 2):
        walker.n_draws[arity] = (problem.n_smooth_draws if is_smooth else problem.n_draws)[arity]
    if seeks_law:
        # Every added term improves an approximation, and leads away from the law. So these walks
        # stay small, run hot, and fit many roughly screened terms.
        size = int(log_uniform(stream, 8.0, 36.0)) + 2 * min(problem.n_columns, 8)
        walker.size_limit = min(size, problem.max_size)
        walker.size_charge = _worth_of_a_node(archive, size) * log_uniform(stream, 0.03, 0.45)
        walker.temperature = log_uniform(stream, 0.3, 2.7)
        walker.most_candidates, starting_smaller = 30, 0.75
    else:
        size = 5 + below(stream, int(min(len(archive) - 5, 1.2 * largest)))
        walker.size_limit = problem.max_size
        walker.size_charge = _worth_of_a_node(archive, size) * log_uniform(stream, 0.2, 3.0)
        walker.temperature = walker.size_charge + problem.cost_weight
        walker.most_candidates, starting_smaller = 100, 0.15
    if uniform(stream) < starting_smaller:
        size = below(stream, size)
    walker.current = archive[_best_within(archive, size)]
    walker.steps_left = walker.n_steps = int(log_uniform(stream, 16.0, 70.0))


@kernel
def walk(walkers: np.ndarray, archive: np.ndarray, work: float) -> None:
    """Go on until `spent` reaches `work`. `archive[n]` is the best model of size n so far."""
    walker = walkers[0]
    while walker.spent < work:
        if walker.steps_left == 0:
            _start_walk(walker, archive)
        n_candidates = int(log_uniform(walker.stream, 3.0, walker.most_candidates))
        step(walker, archive, walker.temperature * walker.steps_left / walker.n_steps, n_candidates)
        walker.steps_left -= 1
        walker.spent += _WORK_PER_STEP
