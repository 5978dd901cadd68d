"""One step of a walk: take some terms out, screen replacements, fit the best, and maybe keep it."""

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
from sapwood.kernels.terms.records import FLIP, MAX_GENES, SHIFT, SUM, WINDOW
from sapwood.kernels.terms.screening import assemble, gain, prepare

# The shares of steps that add a term, and that merge several; the rest replace one.
_ADDING, _MERGING = 0.2, 0.25
# The shares of candidates made from what was taken out, and from another model of the archive.
_FROM_SEED, _FROM_ARCHIVE = 0.7, 0.05
_ONE_MORE_MUTATION = 0.13
_FITTING_STEPS = 4
_JOINT_SIZE = 3  # a plus, a weight and a times
_WORK_PER_CANDIDATE = 170


@helper
def _take_terms_out(walker: np.record) -> None:
    """Mark no term, one or several as removed. Their sum becomes `seed`."""
    model, seed, stream = walker.current, walker.seed, walker.stream
    choice = uniform(stream)
    # The term that holds a random gene goes: large terms have more to change.
    gene = 1 + below(stream, model.length - 1) if choice > _ADDING else -1
    others = 0.0
    if choice > 1 - _MERGING:
        others = uniform(stream) ** 2 + 0.5 / max(1, count_terms(model))
    seed.length, first_weight = 0, 1.0
    joint = model.length - 1
    while joint > 0:
        walker.removed[joint] = left_of(model, joint) < gene <= joint or uniform(stream) < others
        if walker.removed[joint]:
            is_first = seed.length == 0
            push_subtree(seed, model, joint - 1)
            if is_first:
                first_weight = model.genes[joint].constant
            else:
                push(seed, SUM, 2, 0, model.genes[joint].constant / first_weight)
        joint = left_of(model, joint)


@helper
def _propose(walker: np.record, archive: np.ndarray) -> None:
    """Make `candidate`, from the seed, from a term of some model, or from nothing."""
    candidate, seed, stream = walker.candidate, walker.seed, walker.stream
    choice = uniform(stream)
    is_foreign = choice > 1 - _FROM_ARCHIVE
    donor = archive[below(stream, len(archive))] if is_foreign else walker.current
    if seed.length and choice < _FROM_SEED:
        copy_subtree(candidate, seed, seed.length - 1)
        n_mutations = 1
    elif donor.length > 1 and uniform(stream) < 0.5:
        copy_subtree(candidate, donor, random_term(donor, stream))
        n_mutations = below(stream, 2) if is_foreign else 1
    else:
        candidate.length = 0
        push_fresh(walker, candidate)
        n_mutations = below(stream, 2)
    while uniform(stream) < _ONE_MORE_MUTATION:
        n_mutations += 1
    for _ in range(n_mutations):
        mutate(walker, candidate)
    while candidate.genes[candidate.length - 1].form in (SHIFT, FLIP):  # the intercept does that
        candidate.length -= 1


@helper
def _price(walker: np.record, cost: float, size: int) -> float:
    return walker.problem.cost_weight * cost + walker.size_charge * size


@helper
def _make_trial(walker: np.record, archive: np.ndarray, n_candidates: int) -> bool:
    """Screen candidates on a window of rows, and make `trial` with the most promising, if any."""
    problem, model, candidate, seed = walker.problem, walker.current, walker.candidate, walker.seed
    n_rows = min(problem.n_rows, WINDOW)
    start = WIDTH * below(walker.stream, (problem.n_rows - n_rows) // WIDTH + 1)
    count, before, without = prepare(walker, start, n_rows)
    floor = problem.least_loss * n_rows + 1e-7 * without

    # What the limits leave for the new term.
    spare_size = walker.size_limit - model.size - _JOINT_SIZE
    spare_constants = problem.max_constants - measure(problem, model, True) - 1
    spare_genes = MAX_GENES - model.length - 1
    best = seed_price = math.inf
    walker.chosen.length = 0
    if seed.length:
        spare_constants += measure(problem, seed, False) + 1
        spare_size += seed.size + _JOINT_SIZE
        spare_genes += seed.length + 1
        seed_price = _price(walker, seed.cost, seed.size)
        # To put nothing in the seed's place is a candidate too.
        best = math.log(max(without, floor)) - _price(walker, problem.forms[SUM].cost, _JOINT_SIZE)

    for _ in range(n_candidates):
        _propose(walker, archive)
        walker.spent += _WORK_PER_CANDIDATE
        too_many_constants = measure(problem, candidate, False) > spare_constants
        if too_many_constants or candidate.size > spare_size or candidate.length > spare_genes:
            continue
        walker.n_candidates += 1
        fall = gain(walker, candidate, count, start, n_rows)
        loss, price = max(without - fall, floor), _price(walker, candidate.cost, candidate.size)
        is_seed_again = abs(loss - before) < 1e-5 * without and price >= seed_price
        value = math.log(loss) + price
        if fall >= 0 and value < best and not is_seed_again and is_safe(walker, candidate):
            best = value
            copy_subtree(walker.chosen, candidate, candidate.length - 1)
    if best < math.inf:
        assemble(walker, walker.chosen, count, start, n_rows)
    return best < math.inf


@helper
def step(walker: np.record, archive: np.ndarray, temperature: float, n_candidates: int) -> None:
    problem, model, trial = walker.problem, walker.current, walker.trial
    _take_terms_out(walker)
    if not _make_trial(walker, archive, n_candidates):
        return
    measure(problem, trial, True)
    if trial.size > problem.max_size:
        return
    # Drawing the bar first lets the fit give up early on a trial that cannot clear it.
    acceptable = model.score + walker.size_charge * (model.size - trial.size)
    acceptable -= temperature * math.log(1 - uniform(walker.stream))
    of_use = max(acceptable, min(archive[trial.size].score, acceptable + 1))
    trial.reach, trial.roughness = model.reach, model.roughness
    needed = math.exp(of_use - penalty(problem, trial))
    fit(walker, trial, _FITTING_STEPS, 0.1 * _price(walker, 1.0, 1), needed)
    set_score(problem, trial)
    if trial.score < archive[trial.size].score:
        archive[trial.size] = trial
    if trial.score < acceptable:
        walker.current = trial
