"""The front for classes: models that trade size for log loss, and the choice among them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula
from sapwood.learning import softmax
from sapwood.learning.choice import merit_of_classes, ordered_front
from sapwood.learning.objective import Objective, Sample
from sapwood.operators.losses import squared
from sapwood.search.classes.drafts import Draft
from sapwood.search.classes.pairs import reweighted
from sapwood.search.classes.search import LENIENT, MIDDLING, STRICT, ClassSearch
from sapwood.search.classes.terms import Terms
from sapwood.search.core.epochs import NoFormula
from sapwood.search.core.finishing import Finisher, working_rows

_BETWEEN_MEMBERS = 1.5  # times the size
_LEAST_CURVATURE = 0.01  # so that rows far from the boundary also have a say in the rounding


class Member(NamedTuple):
    """The lowest `merit` is the best."""

    formulas: list[Formula]
    train_loss: float
    estimated_loss: float
    merit: float

    @property
    def size(self) -> int:
        return sum(formula.size for formula in self.formulas)


def seconds_to_conclude(time_limit: float, rows: Sample) -> float:
    n_formulas = int(rows.y.max()) + (rows.y.max() > 1)
    width = min(rows.X.shape[1], 64) + 10
    drafting = n_formulas * (0.07 + 7e-7 * min(len(rows.y), 5000) * width)
    return min(0.5 * time_limit, drafting + 3e-7 * n_formulas * len(rows.y))


def conclude(
    search: ClassSearch, rng: np.random.Generator, hurried: bool
) -> tuple[list[Member], int]:
    """The front and the choice. After Ctrl-C it is `hurried`, and uses only the working rows."""
    drafts = [*search.linear, *_searched(search, hurried)]
    of_constant = search.linear[-1].train_loss
    merits = [merit_of_classes(d.estimated_loss, d.size, of_constant) for d in drafts]
    # The best of many drafts beats a constant by a little on pure noise too.
    n_cases = len(search.rows.y) * search.rows.cases
    by_chance = (2 + math.log1p(len(search.terms.columns))) / n_cases
    merits[len(search.linear) - 1] -= by_chance
    rows, terms = search.rows, search.terms
    if hurried:
        rows = terms.rows
    elif len(rows.y) > len(terms.rows.y):
        terms = terms.on(reweighted(rows, np.clip(search.budget.planned / 5e4, 5e3, 2e5), rng))

    members: list[Member] = []
    for index in _spread_by_size(drafts, merits, search.budget.planned / len(rows.y)):
        if members and search.budget.is_overdue(1.2):
            break
        formulas = _publish(search, _refitted(search, drafts[index], terms))
        if formulas and all(_keeps_limits(search, formula) for formula in formulas):
            with np.errstate(all="ignore"):
                loss = softmax.log_loss(softmax.scores_of(formulas, rows.X), rows.y, rows.weights)
            if math.isfinite(loss):
                estimate = drafts[index].estimated_loss - drafts[index].train_loss + loss
                members.append(Member(formulas, loss, estimate, merits[index]))
    if not members:
        raise NoFormula("No formula within max_size meets the constraints.")
    return ordered_front(members, min(members, key=lambda member: member.merit))


def _searched(search: ClassSearch, hurried: bool) -> Iterator[Draft]:
    """From the terms of the whole run, of its start, and of its end, while there is time."""
    if (last := search.finds()) is None:
        return
    first, *later = search.milestones or [last]
    middle = later[(len(later) - 1) // 2] if later else first
    sources = [
        ([first, middle, last], [STRICT, MIDDLING]),
        ([last], [STRICT, MIDDLING, LENIENT]),
        ([first], [STRICT, MIDDLING]),
    ]
    for milestones, levels in sources:
        choice = search.drafter.choice(search.models(milestones, levels), with_columns=True)
        tried = milestones[-1].n_candidates
        yield from search.drafter.path(choice.terms, *search.drafter.fit(choice), tried)
        if hurried or search.budget.is_overdue(0.5):
            return


def _spread_by_size(
    drafts: Sequence[Draft], merits: Sequence[float], work_a_row: float
) -> list[int]:
    """The best draft, and the best in each band of sizes. A long table gets wider bands."""
    ratio = _BETWEEN_MEMBERS if work_a_row > 2e4 else 2 * _BETWEEN_MEMBERS
    best = drafts[int(np.argmin(merits))]
    bands: dict[int, int] = {}
    for index in np.argsort(merits, kind="stable").tolist():
        is_constant = not drafts[index].model.terms.any()
        band = -1000 if is_constant else round(math.log(drafts[index].size / best.size, ratio))
        if band <= 0 or drafts[index].train_loss < best.train_loss:
            bands.setdefault(band, index)
    return list(bands.values())


def _refitted(search: ClassSearch, draft: Draft, terms: Terms) -> Draft:
    """On more rows than it was drafted on, if there are any."""
    if terms is search.terms:
        return draft
    used, places = np.unique(draft.model.terms, return_inverse=True)
    kept = [terms.evaluated(draft.terms[term - 1]) for term in used[1:]]
    model = replace(draft.model, terms=places)
    fitted = softmax.fit(model, terms.design(kept, search.n_classes), n_steps=3)
    return draft._replace(terms=kept, model=fitted.model)


def _publish(search: ClassSearch, draft: Draft) -> list[Formula] | None:
    """With the digits that matter. Each class's score is rounded as a weighted regression is."""
    rows = working_rows(search.terms.rows)
    try:
        exact = [Formula(tuple(search.writer(e)), rows.names) for e in draft.expressions()]
    except (ArithmeticError, ValueError):  # a constant beyond float64
        return None
    scores = softmax.scores_of(exact, rows.X)
    if not np.isfinite(scores).all():
        return None
    probabilities = np.exp(softmax.log_probabilities(scores))
    formulas, n_cases = [], search.rows.effective_rows * rows.cases
    for formula, score, own in list(zip(exact, scores, probabilities, strict=True))[
        int(search.n_classes == 2) :
    ]:
        curvature = own * (1 - own) + _LEAST_CURVATURE * own.mean()
        weights = rows.weights * curvature
        finisher = Finisher(
            sample=rows._replace(y=score + curvature**-0.5, weights=weights / weights.mean()),
            n_rows=n_cases,
            effective_rows=n_cases,
            is_whole=False,
            objective=Objective(squared, 0.0, 1.0),
            box=search.box,
            writer=search.writer,
            max_size=search.settings.max_size,
            allows=lambda nodes: search.settings.shape.allows(nodes, None),
            has_units=False,
        )
        formulas.append(finisher.publish(finisher.fit(formula.nodes)))
    return formulas


def _keeps_limits(search: ClassSearch, formula: Formula) -> bool:
    settings = search.settings
    return (
        formula.size <= settings.max_size
        and settings.shape.allows(formula.nodes, None)
        and settings.can_write(formula.nodes)
    )
