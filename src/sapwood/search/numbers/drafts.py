"""The models that compete for the front, before their constants get their final form."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.kernels.terms.records import LAWLIKE, VARIABLE
from sapwood.learning.choice import (
    CONSTANT_COST,
    Risk,
    leave_one_out_ratio,
    risk_of_linear,
    search_optimism,
)
from sapwood.learning.constants import Fit, fit_constants, identifiable_constants, linearise
from sapwood.learning.objective import Objective, Sample
from sapwood.search.core import archives
from sapwood.search.core.view import View
from sapwood.search.numbers.frame import Frame
from sapwood.search.numbers.search import SymbolicSearch

_LINEAR_DRAFTS = 3
_NOT_SEARCHED = Risk(0, 0, 0)


class Draft(NamedTuple):
    fit: Fit
    risk: Risk
    left_out_ratio: float
    source: str  # "search", "mean", "linear", "start", "refitted start" or "template"
    is_final: bool = False  # the user's own text, or a formula that is already published


def all_drafts(search: SymbolicSearch, rows: Sample, count: int) -> Iterator[Draft]:
    """About `count` of the search's models, with constants fitted on `rows`, and their rivals."""
    yield from _given(search)
    yield from _constant(search, rows)
    for fit in search.exact[-1:]:
        yield _draft(search, fit, Risk(len(fit.nodes), 0, 0))
    if search.islands and search.islands.n_rows:
        yield from _searched(search, search.islands.views, search.islands.best, rows, count)
    if search.finisher.is_whole and not search.exact:  # on larger tables, shrinkage adds nothing
        yield from _shrunk_linear(search)


def _draft(search: SymbolicSearch, fit: Fit, risk: Risk, source: str = "search") -> Draft:
    finisher = search.finisher
    return Draft(
        fit, risk, leave_one_out_ratio(fit, finisher.evidence(fit), finisher.is_whole), source
    )


def _given(search: SymbolicSearch) -> Iterator[Draft]:
    sample, objective = search.finisher.sample, search.objective

    def as_it_is(formula: Formula, risk: Risk, source: str) -> Draft:
        free = identifiable_constants(formula.nodes, sample, objective)
        fit = linearise(formula.nodes, free, sample, objective)
        return _draft(search, fit, risk, source)._replace(is_final=True)

    for fitted in search.templates:
        yield as_it_is(fitted.formula, _NOT_SEARCHED, "template")
    if search.settings.start is not None:
        yield (start := as_it_is(search.settings.start, _NOT_SEARCHED, "start"))
        refitted = fit_constants(start.fit.nodes, start.fit.free, search.sample, objective)
        if (fit := search.finisher.polish(refitted.nodes)) is not None:
            yield _draft(search, fit, _NOT_SEARCHED, "refitted start")
    if not search.space.has_users_columns:  # otherwise the islands took these in
        yield from (
            as_it_is(seed, Risk(2 * seed.size, 0, 0), "search") for seed in search.settings.seeds
        )


def _constant(search: SymbolicSearch, rows: Sample) -> Iterator[Draft]:
    """With units, this is the best multiple of a product that has the target's units."""
    finisher, frame, shape = search.finisher, search.space.frame, search.settings.shape
    if rows.y.min() == rows.y.max() and (frame.factor is None or not rows.y[0]):
        draft = _draft(search, finisher.fit([float(rows.y[0])]), _NOT_SEARCHED, "mean")
        yield draft._replace(is_final=True)
        return
    # The search cannot see these constraints through a frame, so other products stand by.
    others = frame.other_factors if shape.required or shape.trends else ()
    for simple in (frame.only(()), *(Frame(factor, {}, (), frame.offset) for factor in others)):
        framed = simple.apply(rows, search.settings.loss)
        best = Objective.of(search.settings.loss, framed).best_constant(framed)
        if (fit := finisher.polish(simple.restore([best]))) is not None:
            yield _draft(search, fit, _NOT_SEARCHED, "search" if frame.factor else "mean")


def _searched(
    search: SymbolicSearch,
    views: dict[str, View],
    best: dict[str, np.ndarray],
    rows: Sample,
    count: int,
) -> Iterator[Draft]:
    safe = archives.envelope(best["safe"])
    if search.exact:  # nothing larger can be better
        safe, count = safe[safe["size"] < len(search.exact[-1].nodes) + 4], count // 2
    found = {"safe": archives.most_telling(safe[safe["size"] > 1], count)}
    if not search.exact:
        found["safe"] = search.discoveries.with_early_leaders(found["safe"])
    if "free" in views and not search.exact:
        unchecked = archives.knees(best["free"])[:4]
        found["free"] = unchecked[unchecked["loss"] < LAWLIKE]
    for name, models in found.items():
        for nodes, model, original in _on_all_rows(search, views[name], models, rows):
            if (fit := search.finisher.polish(search.space.frame.restore(nodes))) is not None:
                refined = search.finisher.refine(fit)
                # The original's cost counts all the columns that were on offer.
                cost = original["cost"] - CONSTANT_COST * (len(fit.free) - len(refined.free))
                risk = Risk(max(cost, 0), float(model["reach"]), float(model["roughness"]))
                found_after = search.discoveries.found_after(original)
                yield _draft(search, refined, risk._replace(found_after=found_after))


def _on_all_rows(
    search: SymbolicSearch, view: View, models: np.ndarray, rows: Sample
) -> Iterator[tuple[Sequence[Node], np.ndarray, np.ndarray]]:
    """Each model's formula, the refitted model, and the model as it was given."""
    if not len(models):
        return
    originals, models = models, models.copy()
    genes = models["genes"]
    is_variable = (genes["form"] == VARIABLE) & (
        np.arange(genes.shape[1]) < models["length"][:, None]
    )
    required = [view.scaling.names.index(name) for name in search.space.required]
    used = np.union1d(genes["column"][is_variable], required).astype(np.intp)
    genes["column"][is_variable] = used.searchsorted(genes["column"][is_variable])

    is_checked = view.landscape.limits.boxes is not None
    final = search.space.narrow_view(rows, used, is_checked)
    n_steps = 25 if len(rows.y) <= len(search.sample.y) else 2
    refitted = final.landscape.refit(final.adopt(view, models), len(rows.y), n_steps)
    for before, after in zip(originals, refitted, strict=True):
        if after["score"] < np.inf:
            yield final.to_formula(after), after, before


def _shrunk_linear(search: SymbolicSearch) -> Iterator[Draft]:
    finisher, space = search.finisher, search.space
    ranked = []
    for model in search.linear:
        risk = risk_of_linear(int(np.count_nonzero(model.weights)), len(model.weights))
        estimate = math.log(model.left_out_loss + 1e-300) + search_optimism(
            risk, 0, finisher.effective_rows, 0
        )
        ranked.append((estimate, model, risk))
    for _, model, risk in sorted(ranked, key=lambda entry: entry[0])[:_LINEAR_DRAFTS]:
        nodes = space.frame.restore(space.linear_formula(model.weights, model.intercept))
        if (tidy := finisher.tidy(nodes)) is not None:
            ratio = model.left_out_loss / model.loss if model.loss else 1.0
            yield Draft(finisher.fit(tidy), risk, ratio, "linear")
