"""The front for a number: formulas that trade size for error, and the choice among them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.data.outliers import outlyingness
from sapwood.fitting.constants import (
    fit_constants,
    identifiable_constants,
    inexact_constants,
    linearise,
)
from sapwood.fitting.templates import fit_template
from sapwood.kernels.terms.tuning import TUNING
from sapwood.model import Candidate, Result
from sapwood.priors.criterion import EXACT, pareto_front
from sapwood.search.candidates import Candidates, as_template
from sapwood.search.loop import NoFormula, nothing_found
from sapwood.search.regression import RegressionSearch

_WORK_PER_ROW_AND_CANDIDATE = 110
_USERS_OWN = ("start", "refitted start", "template")


def _n_candidates(planned_work: float, n_rows: int) -> int:
    """Each is fitted and scored on all rows, so a long table gets a thinner front."""
    affordable = 0.3 * planned_work / (_WORK_PER_ROW_AND_CANDIDATE * n_rows)
    return int(np.clip(affordable, 4, TUNING.most_on_front))


def seconds_to_finalise(time_limit: float, data: Data) -> float:
    n_rows = len(data.y)
    each = 0.0055 + 4e-6 * min(n_rows, 1000) + 1e-9 * _WORK_PER_ROW_AND_CANDIDATE * n_rows
    return min(0.6 * time_limit, _n_candidates(1e9 * time_limit, n_rows) * each)


def finalise(search: RegressionSearch, rng: np.random.Generator, interrupted: bool) -> Result:
    """An `interrupted` search uses only its own sample of rows."""
    finisher, loss, (train, validation, whole) = search.finisher, search.loss, search.partition
    rows = search.sample if interrupted else search.rows
    validation = validation and search.as_weighted(validation)
    count = _n_candidates(search.budget.planned, len(rows.y))
    every = list(Candidates(search, rows, validation, count))
    candidates = [one for one in every if _keeps_limits(search, one)]
    if not candidates:
        raise NoFormula("No formula within max_size meets the constraints and the units.")
    if not (validation or finisher.is_whole) and len(search.sample.y) == len(search.rows.y):
        candidates = _with_leverage_penalties(search, candidates)
    candidates = _without_doubtful_poles(search, candidates)
    chosen = _choose(search, candidates, validation, rng)
    position = next(i for i, one in enumerate(candidates) if one is chosen)
    templates = [one for one in every if one.template]
    notes = list(_notes(search, chosen, templates, rows))

    given = rows if interrupted else whole
    if whole is not train and not interrupted:  # held-out groups join in the final constants
        rows = search.as_weighted(whole)
        candidates = [_refitted(search, one, rows) for one in candidates]
        sample = rows.take(rng.permutation(len(rows.y))[: 2 * len(search.sample.y)])
        templates = [
            as_template(one, fit_template(fitted.template, sample, loss, rng))
            for one, fitted in zip(templates, search.templates, strict=True)
        ]

    def on_given_rows(one: Candidate) -> Candidate:
        """The losses that the user sees give outliers their full weight."""
        if given is rows and whole is train:
            return one
        full = loss.mean(given, one.formula(given.X))
        estimate = one.estimated_loss + (0 if validation else full - one.train_loss)
        return replace(one, train_loss=full, estimated_loss=estimate)

    def in_user_units(one: Candidate) -> Candidate:
        train_loss, estimate = map(loss.in_user_units, (one.train_loss, one.estimated_loss))
        return replace(one, train_loss=train_loss, estimated_loss=estimate)

    candidates = list(map(on_given_rows, candidates))
    front, choice = pareto_front(candidates, candidates[position])
    result = Result.of(list(map(in_user_units, front)), choice, search.options.loss, search.history)
    templates = [in_user_units(on_given_rows(one)) for one in templates]
    return replace(result, notes=notes, templates=templates)


def _keeps_limits(search: RegressionSearch, one: Candidate) -> bool:
    return (
        one.size <= search.options.max_size
        and math.isfinite(one.train_loss)
        and search.finisher.allows(one.formula.nodes)
        and (one.origin in _USERS_OWN or search.options.can_write(one.formula.nodes))
    )


def _with_leverage_penalties(
    search: RegressionSearch, candidates: Sequence[Candidate]
) -> list[Candidate]:
    """On a long table, leverages are too dear for all, so they are found for each that may win."""
    penalised, least = list(candidates), math.inf
    for index, one in sorted(enumerate(candidates), key=lambda entry: entry[1].score):
        if one.score >= least:
            break
        if one.origin == "search" and (free := inexact_constants(one.formula.nodes)):
            fit = linearise(one.formula.nodes, free, search.sample, search.loss)
            factor = search.options.criterion.leverage_penalty(fit.leverages())
            estimate, score = one.estimated_loss * factor, one.score + math.log(factor)
            penalised[index] = replace(one, estimated_loss=estimate, score=score)
        least = min(least, penalised[index].score)
    return penalised


def _without_doubtful_poles(
    search: RegressionSearch, candidates: Sequence[Candidate]
) -> list[Candidate]:
    """A found formula that may be undefined near the data stays only if it is the best by far."""
    safe = [one for one in candidates if not one.undefined_where or one.origin in _USERS_OWN]
    best = min(candidates, key=lambda one: one.score)
    if any(one is best for one in safe):
        return safe
    is_allowed = search.options.criterion.allows_singularity(best, safe, search.finisher.n_rows)
    return [*safe, best] if is_allowed or not safe else safe


def _choose(
    search: RegressionSearch,
    candidates: Sequence[Candidate],
    validation: Data | None,
    rng: np.random.Generator,
) -> Candidate:
    """The result is never worse than a starting formula, on training rows or by estimate."""
    eligible = sorted(candidates, key=lambda one: one.size)
    for start in (one for one in candidates if one.origin == "start"):
        eligible = [
            one
            for one in eligible
            if one.train_loss <= start.train_loss and one.estimated_loss <= start.estimated_loss
        ]
    best = int(np.argmin([one.score for one in eligible]))
    if validation:
        costs = [
            search.loss.costs(validation, c.formula(validation.X)) for c in eligible[: best + 1]
        ]
        groups = np.arange(len(validation.y)) if validation.groups is None else validation.groups
        best = search.options.criterion.smallest_as_good(costs, groups, rng)
    return eligible[best]


def _refitted(search: RegressionSearch, one: Candidate, rows: Data) -> Candidate:
    """Its estimate stays that from the held-out groups."""
    if one.origin == "start":
        return one
    finisher = replace(search.finisher, n_rows=len(rows.y), kish_size=rows.effective_size)
    free = identifiable_constants(one.formula.nodes, finisher.data, search.loss)
    fit = fit_constants(one.formula.nodes, free, rows, search.loss, n_steps=8)
    new = finisher.rounded(finisher.fit(fit.nodes))
    is_sound = new.size <= finisher.max_size and finisher.allows(new.nodes)
    if is_sound and len(finisher.singularities(new.nodes)) <= len(one.undefined_where):
        return replace(one, model=one.model.with_formulas([new]))
    return one


def _notes(
    search: RegressionSearch, chosen: Candidate, templates: Sequence[Candidate], rows: Data
) -> Iterator[str]:
    loss, sample = search.loss, search.sample
    if chosen.origin == "constant" and chosen.train_loss > 0:
        yield nothing_found(search.options.max_size, "a constant")
    elif chosen.train_loss > 1.001 * loss.mean(rows, np.array(search.typical_target)) + EXACT:
        yield "The formula fits worse than a constant. Check the units and the constraints."
    if loss.is_quadratic and len(outliers := np.flatnonzero(outlyingness(sample) > 1)):
        costs = loss.costs(sample, chosen.formula(sample.X))
        if costs[outliers].sum() > 0.5 * costs.sum() + EXACT:
            yield (
                "Most of the loss comes from targets far from the rest, such as "
                f"{sample.y[outliers[0]]:.6g}. Correct any mistakes, or use the huber loss."
            )
    if chosen.undefined_where:
        yield (
            f"The formula is undefined where {' or '.join(chosen.undefined_where)}. No row is "
            "there, but new rows near the data may be."
        )
    for one in templates:
        if not _keeps_limits(search, one):
            yield (
                f"The template {one.template} is not on the front: it breaks max_size, the "
                "constraints or the units. Its constants may need to carry units."
            )
