"""A member of the front: a finished formula, with its losses and its merit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula
from sapwood.learning.choice import SIZE_CHARGE, search_optimism, spikiness
from sapwood.learning.constants import (
    fit_constants,
    identifiable_constants,
    inexact_constants,
    linearise,
)
from sapwood.learning.objective import Sample
from sapwood.learning.snapping import EXACT
from sapwood.operators.losses import degree, squared
from sapwood.search.numbers.drafts import Draft
from sapwood.search.numbers.search import SymbolicSearch


class Validation(NamedTuple):
    rows: Sample
    tempered_rows: Sample  # the same, as they count in the choice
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


def finish(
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
        predictions = formula(validation.rows.X)
        estimate = objective.mean(validation.rows, predictions)
        judged = objective.mean(validation.tempered_rows, predictions)
    else:
        n_candidates = search.islands.n_candidates if search.islands else 0
        # On a handful of rows, structure fits noise as well as constants do.
        n_constants = max(len(fit.free), len(fit.nodes) / 3)
        optimism = min(
            search_optimism(draft.risk, n_candidates, finisher.evidence(fit), n_constants), 100
        )
        estimate = judged = train_loss * (draft.left_out_ratio * math.exp(optimism)) ** power
    least_loss = EXACT if degree(objective.loss) == 2 else math.sqrt(EXACT)
    # The size from before units had a say, so that the choice is the same in any units.
    size = len(draft.fit.nodes) + formula.size / 100
    merit = math.log(max(judged, least_loss) + 1e-3 * judged) + power * SIZE_CHARGE * size
    return Member(formula, train_loss, estimate, merit, finisher.gaps(formula.nodes), draft.source)


def charged_for_spikes(search: SymbolicSearch, members: Sequence[Member]) -> list[Member]:
    """On a long table, leverages are too dear for all, so they are found for each that may win."""
    charged, least = list(members), math.inf
    for index, member in sorted(enumerate(members), key=lambda entry: entry[1].merit):
        if member.merit >= least:
            break
        nodes, factor = member.formula.nodes, 1.0
        if member.source == "search" and (free := inexact_constants(nodes)):
            factor = spikiness(linearise(nodes, free, search.sample, search.objective).leverages())
        charged[index] = member._replace(
            estimated_loss=member.estimated_loss * factor, merit=member.merit + math.log(factor)
        )
        least = min(least, charged[index].merit)
    return charged


def refitted(search: SymbolicSearch, member: Member, rows: Sample) -> Member:
    """With the held-out groups back among the rows. Its estimate stays that from before."""
    finisher = replace(search.finisher, n_rows=len(rows.y), effective_rows=rows.effective_rows)
    formula = member.formula
    if member.source != "start":
        nodes = formula.nodes
        free = identifiable_constants(nodes, finisher.sample, search.objective)
        fit = fit_constants(nodes, free, rows, search.objective, n_steps=8)
        new = finisher.publish(finisher.fit(fit.nodes))
        is_sound = new.size <= finisher.max_size and finisher.allows(new.nodes)
        if is_sound and len(finisher.gaps(new.nodes)) <= len(member.gaps):
            formula = new
    return member._replace(formula=formula, train_loss=search.objective.mean(rows, formula(rows.X)))


def untempered(
    search: SymbolicSearch, member: Member, rows: Sample, validation: Validation | None
) -> Member:
    """The losses that the user sees give wild rows their full weight."""
    loss = search.objective.mean(rows, member.formula(rows.X))
    estimate = member.estimated_loss + (0 if validation else loss - member.train_loss)
    return member._replace(train_loss=loss, estimated_loss=estimate)
