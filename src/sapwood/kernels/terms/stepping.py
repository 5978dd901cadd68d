"""One step of a chain: take terms out, screen replacements, fit the best, and maybe keep it."""

import math

import numpy as np

from sapwood.kernels.compiling import helper
from sapwood.kernels.lanes import WIDTH
from sapwood.kernels.randomness import below, uniform
from sapwood.kernels.terms.editing import (
    copy_subtree,
    count_terms,
    left_of,
    push,
    push_subtree,
    random_term,
)
from sapwood.kernels.terms.evaluation import measure
from sapwood.kernels.terms.fitting import fit, penalty, set_score
from sapwood.kernels.terms.limits import is_safe
from sapwood.kernels.terms.mutation import mutate, push_fresh
from sapwood.kernels.terms.records import FLIP, MAX_NODES, SHIFT, SUM, WINDOW
from sapwood.kernels.terms.screening import assemble, gain, prepare
from sapwood.kernels.terms.tuning import TUNING

_SUM_SIZE = 3  # a plus, a weight and a times


@helper
def _take_terms_out(chain: np.record) -> None:
    """Mark no term, one or several as removed. Their sum becomes `seed`."""
    model, seed, stream = chain.current, chain.seed, chain.stream
    choice = uniform(stream)
    # The term that holds a random node goes: large terms have more to change.
    node = 1 + below(stream, model.length - 1) if choice > TUNING.adding else -1
    others = 0.0
    if choice > 1 - TUNING.merging:
        others = uniform(stream) ** 2 + 0.5 / max(1, count_terms(model))
    seed.length, first_weight = 0, 1.0
    sum_node = model.length - 1
    while sum_node > 0:
        chain.removed[sum_node] = (
            left_of(model, sum_node) < node <= sum_node or uniform(stream) < others
        )
        if chain.removed[sum_node]:
            is_first = seed.length == 0
            push_subtree(seed, model, sum_node - 1)
            if is_first:
                first_weight = model.nodes[sum_node].constant
            else:
                push(seed, SUM, 2, 0, model.nodes[sum_node].constant / first_weight)
        sum_node = left_of(model, sum_node)


@helper
def _propose(chain: np.record, archive: np.ndarray) -> None:
    """Make `candidate`, from the seed, from a term of some model, or from nothing."""
    candidate, seed, stream = chain.candidate, chain.seed, chain.stream
    choice = uniform(stream)
    is_foreign = choice > 1 - TUNING.from_archive
    donor = archive[below(stream, len(archive))] if is_foreign else chain.current
    if seed.length and choice < TUNING.from_removed:
        copy_subtree(candidate, seed, seed.length - 1)
        n_mutations = 1
    elif donor.length > 1 and uniform(stream) < 0.5:
        copy_subtree(candidate, donor, random_term(donor, stream))
        n_mutations = below(stream, 2) if is_foreign else 1
    else:
        candidate.length = 0
        push_fresh(chain, candidate)
        n_mutations = below(stream, 2)
    while uniform(stream) < TUNING.one_more_mutation:
        n_mutations += 1
    for _ in range(n_mutations):
        mutate(chain, candidate)
    while candidate.nodes[candidate.length - 1].code in (SHIFT, FLIP):  # the intercept does that
        candidate.length -= 1


@helper
def _penalty(chain: np.record, cost: float, size: int) -> float:
    return chain.problem.cost_weight * cost + chain.size_penalty * size


@helper
def _make_trial(chain: np.record, archive: np.ndarray, n_candidates: int) -> bool:
    """Screen candidates on a window of rows, and make `trial` with the most promising, if any."""
    problem, model, candidate, seed = chain.problem, chain.current, chain.candidate, chain.seed
    n_rows = min(problem.n_rows, WINDOW)
    start = WIDTH * below(chain.stream, (problem.n_rows - n_rows) // WIDTH + 1)
    count, before, without = prepare(chain, start, n_rows)
    floor = problem.least_loss * n_rows + 1e-7 * without

    # What the limits leave for the new term.
    spare_size = chain.size_limit - model.size - _SUM_SIZE
    spare_constants = problem.max_constants - measure(problem, model, True) - 1
    spare_nodes = MAX_NODES - model.length - 1
    best = seed_penalty = math.inf
    chain.chosen.length = 0
    if seed.length:
        spare_constants += measure(problem, seed, False) + 1
        spare_size += seed.size + _SUM_SIZE
        spare_nodes += seed.length + 1
        seed_penalty = _penalty(chain, seed.cost, seed.size)
        # To put nothing in the seed's place is a candidate too.
        best = math.log(max(without, floor)) - _penalty(
            chain, problem.primitives[SUM].cost, _SUM_SIZE
        )

    for _ in range(n_candidates):
        _propose(chain, archive)
        chain.spent += TUNING.work_per_candidate
        too_many_constants = measure(problem, candidate, False) > spare_constants
        if too_many_constants or candidate.size > spare_size or candidate.length > spare_nodes:
            continue
        chain.n_candidates += 1
        fall = gain(chain, candidate, count, start, n_rows)
        loss, extra = max(without - fall, floor), _penalty(chain, candidate.cost, candidate.size)
        is_seed_again = abs(loss - before) < 1e-5 * without and extra >= seed_penalty
        value = math.log(loss) + extra
        if fall >= 0 and value < best and not is_seed_again and is_safe(chain, candidate):
            best = value
            copy_subtree(chain.chosen, candidate, candidate.length - 1)
    if best < math.inf:
        assemble(chain, chain.chosen, count, start, n_rows)
    return best < math.inf


@helper
def step(chain: np.record, archive: np.ndarray, temperature: float, n_candidates: int) -> None:
    problem, model, trial = chain.problem, chain.current, chain.trial
    _take_terms_out(chain)
    if not _make_trial(chain, archive, n_candidates):
        return
    measure(problem, trial, True)
    if trial.size > problem.max_size:
        return
    # Drawing the bar first lets the fit give up early on a trial that cannot clear it.
    acceptable = model.score + chain.size_penalty * (model.size - trial.size)
    acceptable -= temperature * math.log(1 - uniform(chain.stream))
    of_use = max(acceptable, min(archive[trial.size].score, acceptable + 1))
    trial.shape_cost = model.shape_cost
    needed = math.exp(of_use - penalty(problem, trial))
    fit(chain, trial, TUNING.fitting_steps, 0.1 * _penalty(chain, 0.5, 1), needed)
    set_score(problem, trial)
    if trial.score < archive[trial.size].score:
        archive[trial.size] = trial
    if trial.score < acceptable:
        chain.current = trial
