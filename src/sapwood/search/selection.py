"""The front for a number: formulas that trade size for error, and the choice among them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sapwood.data import Data
from sapwood.data.outliers import outlyingness
from sapwood.fitting.committee import disagreements, most_central
from sapwood.fitting.constants import (
    fit_constants,
    identifiable_constants,
)
from sapwood.fitting.templates import fit_template
from sapwood.kernels.terms.tuning import TUNING
from sapwood.losses.noise import describe
from sapwood.model import Candidate, Result
from sapwood.priors.criterion import EXACT, LAWLIKE
from sapwood.priors.front import pareto_front, telling
from sapwood.search.candidates import FEW_ROWS, Candidates, as_template
from sapwood.search.lookups import USERS_OWN
from sapwood.search.loop import NoFormula, nothing_found
from sapwood.search.regression import RegressionSearch

_WORK_PER_CANDIDATE, _WORK_PER_ROW_AND_CANDIDATE = 1e7, 110
_MOST_CORRELATION = 0.6
_LEAST_ODDS = 0.02

Refitted = Callable[[Candidate, Data], Candidate]


def _n_candidates(planned_work: float, n_rows: int) -> int:
    """Each is fitted and scored on all rows, so a long table or a short search gets fewer."""
    affordable = 0.3 * planned_work / (_WORK_PER_CANDIDATE + _WORK_PER_ROW_AND_CANDIDATE * n_rows)
    return int(np.clip(affordable, 3, TUNING.most_on_front))


def seconds_to_finalise(time_limit: float, data: Data) -> float:
    n_rows = len(data.y)
    each = 0.008 + 5e-6 * min(n_rows, 1000) + 1e-9 * _WORK_PER_ROW_AND_CANDIDATE * n_rows
    to_enumerate = 0.15 * (data.X.shape[1] <= 2)
    return min(0.6 * time_limit, _n_candidates(1e9 * time_limit, n_rows) * each + to_enumerate)


def finalise(
    search: RegressionSearch,
    rng: np.random.Generator,
    interrupted: bool,
    kind: Callable[[Any, Data, int], Candidates] = Candidates,
    refitted: Refitted | None = None,
) -> Result:
    """An `interrupted` search uses only its own sample of rows.

    `kind` makes the candidates, and `refitted` fits one's constants again, on more rows.
    """
    train, validation, whole = search.partition
    given = search.unweighted_sample if interrupted else search.rows
    found = kind(search, given, _n_candidates(search.budget.planned, len(given.y)))
    every = found.all()
    if not (interrupted or search.budget.is_overdue(1)) and search.reconsider_outliers(
        [one.formula for one in every]
    ):
        search.budget.restart_reserve()
        found = kind(search, given, _n_candidates(search.budget.planned, len(given.y)))
        every = found.all()
    if not (candidates := [one for one in every if _keeps_limits(search, one)]):
        raise NoFormula("No formula within max_size meets the constraints and the units.")
    candidates = _without_doubtful_poles(search, candidates)
    # The committee cannot see the seasons of a series.
    is_hurried = interrupted or search.budget.is_overdue(0.85)
    if search.loss.is_quadratic and not (validation or is_hurried or found.series):
        candidates = _with_committee(search, candidates, found.judged, rng)
    if not validation:
        candidates = _in_time_order(candidates, found.judged)
    chosen = _choose(search, candidates, found.validation, rng)
    templates = [one for one in every if one.template]
    notes = list(_notes(search, chosen, templates, found.judged))
    alternatives = [] if validation else _alternatives(candidates, chosen, len(given.y))
    front = telling(pareto_front(candidates, chosen)[0], chosen)
    position = next(at for at, one in enumerate(front) if one is chosen)

    is_outlier = found.is_outlier
    if whole is not train and not interrupted:  # held-out groups join in the final constants
        rows, _, is_outlier = search.weighted(given := search.final_rows)
        refitted = refitted or partial(_refitted, search)
        front, templates = _refitted_front(search, refitted, front, templates, rows, rng)
    if is_outlier.any():  # the choice may explain some that the pilot did not
        is_outlier &= search.noise.weigh(given, front[position].formula(given.X)).is_outlier
    if is_outlier.any() or len(search.strays.y):
        notes.insert(0, _left_out(search.strays, given.take(is_outlier, normalise=False)))
        given = given.take(~is_outlier)

    listed = partial(_listed, search, given)
    front, choice = pareto_front(front := list(map(listed, front)), front[position], least=0)
    result = replace(
        Result.of(front, choice, search.options.loss, search.history),
        notes=notes,
        templates=list(map(listed, templates)),
        alternatives=list(map(listed, alternatives)),
    )
    if not search.options.infers_noise:
        return result
    some = given.take(rng.permutation(len(given.y))[:4000])
    words = describe(some, result.model.predict(some.X))
    return replace(result, noise=search.noise, noise_in_words=words)


def _listed(search: RegressionSearch, rows: Data, one: Candidate) -> Candidate:
    """In the user's units and weights, whatever the noise."""
    loss, estimate = search.loss, one.estimated_loss
    own = loss.mean(rows, one.formula(rows.X))
    if not search.partition.validation:
        estimate *= (own + 1e-300) / (one.train_loss + 1e-300)
    return replace(
        one, train_loss=loss.in_user_units(own), estimated_loss=loss.in_user_units(estimate)
    )


def _refitted_front(
    search: RegressionSearch,
    refitted: Refitted,
    front: Sequence[Candidate],
    templates: Sequence[Candidate],
    rows: Data,
    rng: np.random.Generator,
) -> tuple[list[Candidate], list[Candidate]]:
    sample = rows.take(rng.permutation(len(rows.y))[: 2 * len(search.sample.y)])
    of_templates = {
        one.template: as_template(one, fit_template(fitted.template, sample, search.loss, rng))
        for one, fitted in zip(templates, search.templates, strict=True)
    }
    front = [of_templates.get(one.template) or refitted(one, rows) for one in front]
    return front, list(of_templates.values())


def _in_time_order(candidates: Sequence[Candidate], rows: Data) -> list[Candidate]:
    """Errors that follow each other in time are less evidence, so a search gains more by chance."""
    times = [one.variables[0] for one in rows.schema.inputs if one.elapsed]
    if not times or len(rows.y) <= FEW_ROWS:
        return list(candidates)
    best = min(candidates, key=lambda one: one.score)
    errors = pd.Series(rows.y - best.formula(rows.X)).rank().to_numpy() - (len(rows.y) + 1) / 2
    errors = errors[np.argsort(rows.columns[times[0]], kind="stable")]
    correlation = np.clip(
        errors[1:] @ errors[:-1] / (errors @ errors + 1e-300), 0, _MOST_CORRELATION
    )
    more = 2 * correlation / (1 - correlation)  # times the optimism, for errors of the first order

    def allowed_for(one: Candidate) -> Candidate:
        optimism = min((one.estimated_loss + 1e-300) / (one.train_loss + 1e-300), 1e9) ** more
        return replace(
            one, score=one.score + math.log(optimism), estimated_loss=one.estimated_loss * optimism
        )

    return list(map(allowed_for, candidates))


def _with_committee(
    search: RegressionSearch, candidates: Sequence[Candidate], rows: Data, rng: np.random.Generator
) -> list[Candidate]:
    ranked = sorted(candidates, key=lambda one: one.score)
    if (
        ranked[0].train_loss < LAWLIKE / 10
        or ranked[0].origin == "structure"  # too few are nearly as good to make a committee
        or ranked[0].origin == "standard curve"  # its shape says how it goes on
        or not any(one.model.variables for one in ranked)
        or len(rows.y) <= FEW_ROWS
    ):
        return ranked
    members = [
        *range(len(ranked))[:8:2],
        *[at for at, one in enumerate(ranked) if one.origin == "linear"][:1],
    ]
    extra = disagreements([one.formula for one in ranked], members, rows, search.loss, rng)
    extra = np.log1p(extra / [one.train_loss + EXACT for one in ranked])
    # It chooses among formulas that fit about as well, and promotes none that is far behind.
    is_behind = np.array([one.score for one in ranked]) > ranked[0].score + math.log(2)
    extra[is_behind] = np.maximum(extra[is_behind], extra[0])
    return [replace(one, score=one.score + more) for one, more in zip(ranked, extra, strict=True)]


def form(one: Candidate) -> tuple:
    """The same for formulas that differ only in their constants."""
    return tuple(node for node in one.formula.nodes if not isinstance(node, float))


def _alternatives(
    candidates: Sequence[Candidate], chosen: Candidate, n_rows: int
) -> list[Candidate]:
    """Formulas of other forms that are at least a fifth as probable."""
    others = {form(chosen): chosen}
    for one in sorted(candidates, key=lambda one: one.score):
        if (
            n_rows * (one.score - chosen.score) / 2 < math.log(5)
            and one.model.variables
            and chosen.model.variables
        ):
            others.setdefault(form(one), one)
    return list(others.values())[1:3]


def _left_out(strays: Data, outliers: Data) -> str:
    sentences = []
    for rows, what in ((strays, "a cell"), (outliers, "a target")):
        labels = sorted(np.asarray(rows.labels).tolist(), key=lambda one: (len(str(one)), str(one)))
        names = ", ".join(map(str, labels[:5])) + f" and {len(labels) - 5} more" * (len(labels) > 5)
        subject = f"Rows {names} have" if len(labels) > 1 else f"Row {names} has"
        example = f", such as {rows.y[0]:.6g}" if labels and rows is outliers else ""
        sentences += [f"{subject} {what} far from the rest{example}."] * bool(labels)
    return " ".join([*sentences, "Such outliers are left out, unless you name a loss."])


def _keeps_limits(search: RegressionSearch, one: Candidate) -> bool:
    return (
        one.size <= search.options.max_size
        and math.isfinite(one.train_loss)
        and search.finisher.allows(one.formula.nodes)
        and (one.origin in (*USERS_OWN, "structure") or search.options.can_write(one.formula.nodes))
    )


def _without_doubtful_poles(
    search: RegressionSearch, candidates: Sequence[Candidate]
) -> list[Candidate]:
    """A found formula that may be undefined near the data stays only if it is the best by far."""
    # A structure may have poles of its own, whatever its functions.
    given = min((len(c.undefined_where) for c in candidates if c.origin == "structure"), default=0)
    safe = [c for c in candidates if len(c.undefined_where) <= given or c.origin in USERS_OWN]
    best = min(candidates, key=lambda one: one.score)
    rival = min((one.score for one in safe if one.size <= best.size + 4), default=math.inf)
    is_clear = best.train_loss < LAWLIKE and rival - best.score > max(
        math.log(2), 60 / search.finisher.n_rows
    )
    return [*safe, best] if is_clear or not safe else safe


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
    odds = np.exp(
        len(search.rows.y) / 2 * (eligible[best].score - np.array([one.score for one in eligible]))
    )
    if (
        not validation
        and len(search.rows.y) <= FEW_ROWS
        and eligible[best].train_loss > EXACT
        and eligible[best].origin not in ("constant", *USERS_OWN)
    ):
        likely = np.flatnonzero(odds > _LEAST_ODDS)
        best = likely[
            most_central([eligible[at].formula for at in likely], odds[likely], search.sample, rng)
        ]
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
    new = finisher.rounded(finisher.constrained(finisher.fit(fit.nodes)))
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
    if (
        loss.is_quadratic
        and not search.options.infers_noise
        and len(outliers := np.flatnonzero(outlyingness(sample) > 1))
    ):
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
