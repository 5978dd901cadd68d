"""The front: formulas that trade size for error, and the choice among them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula
from sapwood.kernels.terms.records import LAWLIKE
from sapwood.learning.choice import SIZE_CHARGE, ordered_front, search_optimism, smallest_as_good
from sapwood.learning.constants import fit_constants, identifiable_constants
from sapwood.learning.objective import Sample
from sapwood.learning.snapping import EXACT
from sapwood.operators.losses import degree, squared
from sapwood.search.core.epochs import NoFormula
from sapwood.search.numbers.drafts import Draft, all_drafts
from sapwood.search.numbers.search import SymbolicSearch

_MOST_MEMBERS = 18
_WORK_PER_ROW_AND_MEMBER = 110
_USERS_OWN = ("start", "refitted start", "template")


class Validation(NamedTuple):
    rows: Sample
    groups: np.ndarray
    everything: Sample | None = None  # if they were split off, the rows for the final constants


class Member(NamedTuple):
    """The losses are in units of the target's spread. The lowest `merit` is the best."""

    formula: Formula
    train_loss: float
    estimated_loss: float
    merit: float
    gaps: list[str]
    source: str

    @property
    def size(self) -> int:
        return self.formula.size


class Front(NamedTuple):
    members: list[Member]  # by rising size and falling loss
    choice: int
    templates: list[Member]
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
        _finish(search, draft, rows, validation)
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
    members = _without_doubtful_poles(members, finisher.evidence)
    chosen = _choose(search, members, validation, rng)
    if validation and validation.everything and not hurried:
        position = next(i for i, member in enumerate(members) if member is chosen)
        members = [_refitted(search, member, validation.everything) for member in members]
        chosen = members[position]
    templates = [member for member in finished if member.source == "template"]
    return Front(
        *ordered_front(members, chosen), templates, list(_notes(search, chosen, templates, rows))
    )


def _notes(
    search: SymbolicSearch, chosen: Member, templates: Sequence[Member], rows: Sample
) -> Iterator[str]:
    if chosen.source == "mean" and chosen.train_loss > 0:
        yield "Nothing was found: no formula predicts better than a constant."
    elif (
        chosen.train_loss
        > 1.001 * search.objective.mean(rows, np.array(search.typical_target)) + EXACT
    ):
        yield "The formula fits worse than a constant. Check the units and the constraints."
    if chosen.gaps:
        yield (
            f"The formula is undefined where {' or '.join(chosen.gaps)}. No row is there, but "
            "new rows near the data may be."
        )
    for fitted, member in zip(search.templates, templates, strict=True):
        if member.size > search.finisher.max_size or not search.finisher.allows(
            member.formula.nodes
        ):
            yield (
                f"The template {fitted.template} is not on the front: it breaks max_size, the "
                "constraints or the units. Its constants may need to carry units."
            )


def _finish(
    search: SymbolicSearch, draft: Draft, rows: Sample, validation: Validation | None
) -> Member:
    finisher, objective, fit = search.finisher, search.objective, draft.fit
    if draft.is_final:
        formula = Formula(tuple(fit.nodes), rows.names)
    elif draft.source in ("linear", "mean"):  # snapping would undo the shrinkage, or make it 0
        formula = finisher.publish(fit)
    else:
        formula = finisher.publish(finisher.snap(fit, in_user_units=True))
    train_loss = objective.mean(rows, formula(rows.X))
    # These losses grow as the errors do, not as their squares, so charges count half.
    power = 1.0 if objective.loss is squared else 0.5
    if validation:
        estimate = objective.mean(validation.rows, formula(validation.rows.X))
    else:
        n_candidates = search.islands.n_candidates if search.islands else 0
        # On a handful of rows, structure fits noise as well as constants do.
        n_constants = max(len(fit.free), len(fit.nodes) / 3)
        optimism = min(
            search_optimism(draft.risk, n_candidates, finisher.evidence, n_constants), 100
        )
        estimate = train_loss * (draft.left_out_ratio * math.exp(optimism)) ** power
    least_loss = EXACT if degree(objective.loss) == 2 else math.sqrt(EXACT)
    # The size from before units had a say, so that the choice is the same in any units.
    size = len(draft.fit.nodes) + formula.size / 100
    merit = math.log(max(estimate, least_loss) + 1e-3 * estimate) + power * SIZE_CHARGE * size
    return Member(formula, train_loss, estimate, merit, finisher.gaps(formula.nodes), draft.source)


def _without_doubtful_poles(members: Sequence[Member], evidence: float) -> list[Member]:
    """A found formula that may be undefined near the data stays only on overwhelming evidence.

    It must be the best of all, and have half the loss of any safe formula of about its size.
    """
    safe = [member for member in members if not member.gaps or member.source in _USERS_OWN]
    best = min(members, key=lambda member: member.merit)
    if any(member is best for member in safe):
        return safe
    rivals = [m.train_loss for m in safe if m.size <= best.size + 4]
    gain = math.log((min(rivals, default=math.inf) + 1e-300) / (best.train_loss + 1e-300))
    is_overwhelming = best.train_loss < LAWLIKE and gain > max(math.log(2), 60 / evidence)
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
        rows, objective = validation.rows, search.objective
        predictions = (member.formula(rows.X) for member in eligible[: best + 1])
        costs = [objective.costs(rows, predicted) for predicted in predictions]
        best = smallest_as_good(costs, best, validation.groups, rng)
    return eligible[best]


def _refitted(search: SymbolicSearch, member: Member, rows: Sample) -> Member:
    """With the held-out groups back among the rows. Its estimate stays that from before."""
    finisher, formula = replace(search.finisher, evidence=rows.effective_rows), member.formula
    if member.source != "start":
        nodes = formula.nodes
        free = identifiable_constants(nodes, finisher.sample, search.objective)
        fit = fit_constants(nodes, free, rows, search.objective, n_steps=8)
        refitted = finisher.publish(finisher.fit(fit.nodes))
        is_sound = refitted.size <= finisher.max_size and finisher.allows(refitted.nodes)
        if is_sound and len(finisher.gaps(refitted.nodes)) <= len(member.gaps):
            formula = refitted
    return member._replace(formula=formula, train_loss=search.objective.mean(rows, formula(rows.X)))
