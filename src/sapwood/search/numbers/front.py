"""The front: formulas that trade size for error, and the choice among them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.kernels.terms.records import LAWLIKE
from sapwood.learning.choice import ordered_front, smallest_as_good
from sapwood.learning.templates import FittedTemplate, fit_template
from sapwood.learning.wild_rows import tempered
from sapwood.search.core.epochs import NoFormula
from sapwood.search.numbers.drafts import all_drafts
from sapwood.search.numbers.members import (
    Member,
    Validation,
    charged_for_spikes,
    finish,
    refitted,
    untempered,
)
from sapwood.search.numbers.notes import notes_on
from sapwood.search.numbers.search import SymbolicSearch

_MOST_MEMBERS = 18
_WORK_PER_ROW_AND_MEMBER = 110
_USERS_OWN = ("start", "refitted start", "template")


class Front(NamedTuple):
    members: list[Member]  # by rising size and falling loss
    choice: int
    templates: list[tuple[FittedTemplate, Member]]
    notes: list[str]


def _n_members(planned_work: float, n_rows: int) -> int:
    """Each member is fitted and scored on all rows, so a long table gets a thinner front."""
    affordable = 0.3 * planned_work / (_WORK_PER_ROW_AND_MEMBER * n_rows)
    return int(np.clip(affordable, 4, _MOST_MEMBERS))


def seconds_to_conclude(time_limit: float, n_rows: int) -> float:
    each = 0.0055 + 4e-6 * min(n_rows, 1000) + 1e-9 * _WORK_PER_ROW_AND_MEMBER * n_rows
    return min(0.6 * time_limit, _n_members(1e9 * time_limit, n_rows) * each)


def conclude(
    search: SymbolicSearch, validation: Validation | None, rng: np.random.Generator, hurried: bool
) -> Front:
    """After Ctrl-C it is `hurried`, and uses only the search's own sample of rows."""
    rows = search.sample if hurried else search.rows
    drafts = all_drafts(search, rows, _n_members(search.budget.planned, len(rows.y)))
    finished = [
        finish(search, draft, rows, validation)
        for draft in drafts
        if math.isfinite(draft.fit.loss) or draft.is_final
    ]
    finisher = search.finisher
    members = [
        member
        for member in finished
        if member.size <= finisher.max_size
        and math.isfinite(member.train_loss)
        and finisher.allows(member.formula.nodes)
        and (member.source in _USERS_OWN or search.settings.can_write(member.formula.nodes))
    ]
    if not members:
        raise NoFormula("No formula within max_size meets the constraints and the units.")
    if not (validation or finisher.is_whole) and len(search.sample.y) == len(search.rows.y):
        members = charged_for_spikes(search, members)
    members = _without_doubtful_poles(members, finisher.n_rows)
    chosen = _choose(search, members, validation, rng)
    position = next(i for i, member in enumerate(members) if member is chosen)
    fitted, templates = search.templates, [m for m in finished if m.source == "template"]
    notes = list(notes_on(search, chosen, templates, rows))

    given = rows if hurried else search.given_rows
    if validation and validation.everything and not hurried:
        given, rows = validation.everything, tempered(validation.everything, search.settings.loss)
        members = [refitted(search, member, rows) for member in members]
        sample = rows.take(rng.permutation(len(rows.y))[: 2 * len(search.sample.y)])
        fitted = [fit_template(f.template, sample, search.objective, rng) for f in fitted]
        templates = [
            m._replace(formula=f.formula, train_loss=search.objective.mean(rows, f.formula(rows.X)))
            for f, m in zip(fitted, templates, strict=True)
        ]
    if given is not rows:
        members = [untempered(search, member, given, validation) for member in members]
        templates = [untempered(search, member, given, validation) for member in templates]
    front = ordered_front(members, members[position])
    return Front(*front, list(zip(fitted, templates, strict=True)), notes)


def _without_doubtful_poles(members: Sequence[Member], n_rows: float) -> list[Member]:
    """A found formula that may be undefined near the data stays only on overwhelming evidence.

    It must be the best of all, and have half the loss of any safe formula of about its size.
    """
    safe = [member for member in members if not member.gaps or member.source in _USERS_OWN]
    best = min(members, key=lambda member: member.merit)
    if any(member is best for member in safe):
        return safe
    rivals = [m.train_loss for m in safe if m.size <= best.size + 4]
    gain = math.log((min(rivals, default=math.inf) + 1e-300) / (best.train_loss + 1e-300))
    is_overwhelming = best.train_loss < LAWLIKE and gain > max(math.log(2), 60 / n_rows)
    return [*safe, best] if is_overwhelming or not safe else safe


def _choose(
    search: SymbolicSearch,
    members: Sequence[Member],
    validation: Validation | None,
    rng: np.random.Generator,
) -> Member:
    """The result is never worse than a starting formula, on training rows or by estimate."""
    eligible = sorted(members, key=lambda member: member.size)
    for start in (member for member in members if member.source == "start"):
        eligible = [
            m
            for m in eligible
            if m.train_loss <= start.train_loss and m.estimated_loss <= start.estimated_loss
        ]
    best = int(np.argmin([member.merit for member in eligible]))
    if validation:
        rows, objective = validation.tempered_rows, search.objective
        predictions = (member.formula(rows.X) for member in eligible[: best + 1])
        costs = [objective.costs(rows, predicted) for predicted in predictions]
        best = smallest_as_good(costs, best, validation.groups, rng)
    return eligible[best]
