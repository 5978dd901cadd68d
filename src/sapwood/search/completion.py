"""The last steps for a number, once a search has run to its end: lookups, and a floor at 0."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import fit_constants, inexact_constants
from sapwood.fitting.finishing import working_rows
from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply
from sapwood.losses import IDENTITY
from sapwood.model import Candidate, Model, Result
from sapwood.operators import OPERATORS
from sapwood.priors.criterion import EXACT
from sapwood.priors.front import pareto_front
from sapwood.search.candidates import FEW_ROWS
from sapwood.search.lookups import USERS_OWN, Allows, Formulas, with_own_lookups
from sapwood.search.regression import RegressionSearch
from sapwood.search.scaling import column_ranges, probes_of, promised_box

_MOST_ROWS_TO_REFIT = 50_000
_SHARE_AT_ZERO = 0.02  # of the targets, which shows that they stop there


def complete(search: RegressionSearch, result: Result) -> Result:
    last = _LastFit(search)
    result = with_own_lookups(result, last, search.options)
    y = search.sample.y
    if search.loss.link is not IDENTITY or y.min() < 0 or len(y) <= FEW_ROWS:
        return result
    front = [_with_floor(search, last, one) for one in result.front]
    if all(new is old for new, old in zip(front, result.front, strict=True)):
        return result
    front, choice = pareto_front(front, front[result.choice], least=0)
    return replace(result, front=front, choice=choice)


def _with_floor(search: RegressionSearch, last: _LastFit, one: Candidate) -> Candidate:
    """For a target that is never negative, where the formula would be.

    That is on a training row; or also near the data, if many targets are 0.
    """
    schema, options, y = one.model.schema, search.options, search.sample.y
    nodes = (*one.formula.nodes, 0.0, OPERATORS["max"])
    encodings = {name: schema.encodings[name] for name in schema.fitted if name in nodes}
    used = one.formula.variables
    if not used or one.origin in USERS_OWN or one.train_loss < search.loss.in_user_units(EXACT):
        return one
    rows = search.sample.only(used).with_encodings(encodings)
    least = Formula(one.formula.nodes, rows.names)(rows.X).min()
    if np.mean(y == 0) > _SHARE_AT_ZERO:
        with np.errstate(all="ignore"):
            near = apply(one.formula.nodes, probes_of(rows.names, *column_ranges([rows.X])))
        least = min(least, np.nan_to_num(near).min())
    if least >= 0 or len(nodes) > options.max_size or not options.can_write(nodes):
        return one
    model = one.model.with_formulas([Formula(nodes)])
    loss = last.listed_loss(model, last.rows.only(used).with_encodings(encodings))
    estimate = one.estimated_loss * (loss + 1e-300) / (one.train_loss + 1e-300)
    floored = replace(one, model=model, train_loss=loss, estimated_loss=estimate)
    # Trends, bounds and convexity survive a floor; other limits may not.
    rules, shape = options.constraints, options.constraints.shape
    may_break = rules.forbidden or shape.through or -1 in shape.curvature.values()
    return one if may_break else floored


class _LastFit:
    def __init__(self, search: RegressionSearch) -> None:
        self._search, self.loss = search, search.loss

    def allows(self, nodes: Sequence[Node]) -> bool:
        return self._search.finisher.allows(nodes)

    @cached_property
    def _weighted(self) -> tuple[Data, np.ndarray]:
        given = self._search.final_rows
        rows, _, is_outlier = self._search.weighted(given)
        weights = given.weights * ~is_outlier
        return rows, weights / weights.mean()

    @property
    def rows(self) -> Data:
        return self._weighted[0]

    def rounded(
        self, formulas: Formulas, rows: Data, allows: Allows, refits: bool
    ) -> list[Formula]:
        some = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:_MOST_ROWS_TO_REFIT])
        box = promised_box(rows.names, *column_ranges([rows.X]))
        finisher = replace(
            self._search.finisher, data=working_rows(some), box=box, allows=allows, conditions=None
        )
        nodes = finisher.tidy(formulas[0]) or formulas[0]
        if refits:
            nodes = fit_constants(nodes, inexact_constants(nodes), some, self.loss, 8).nodes
        fit = finisher.fit(nodes)
        return [finisher.rounded(finisher.snap(fit, in_user_units=True) if refits else fit)]

    def listed_loss(self, model: Model, rows: Data) -> float:
        predictions = Formula(model.formulas[0].nodes, rows.names)(rows.X)
        rows = rows._replace(weights=self._weighted[1])
        return self.loss.in_user_units(self.loss.mean(rows, predictions))
