"""A numeric table as the kernels see it, and the formulas that every search starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.fitting.finishing import WORKING_ROWS
from sapwood.fitting.linear import Linear, shrunk_linear_models
from sapwood.formula import Node
from sapwood.kernels.terms.problem import Limits, Probes, Problem, probes_for
from sapwood.kernels.terms.records import PROBE_ROWS
from sapwood.losses import IDENTITY, LOG
from sapwood.operators import OPERATORS
from sapwood.priors.conditions import Conditions
from sapwood.search.options import Options
from sapwood.search.pi_groups import PiGroups
from sapwood.search.scaling import Scaling
from sapwood.search.subproblem import Subproblem
from sapwood.search.transforms import transformed_subproblems

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_MOST_LINEAR_STARTS = 10
_ROWS_FOR_AN_ANCHOR, _WEIGHT_OF_AN_ANCHOR = 16, 50.0


class SearchSpace:
    """Formulas here are in the π groups, which without units are the user's own variables."""

    def __init__(
        self,
        options: Options,
        pi: PiGroups,
        sample: Data,
        ranges: tuple[np.ndarray, np.ndarray],
        conditions: Conditions | None,
    ) -> None:
        self._options, self.pi = options, pi
        self.sample = pi.apply(sample, options.loss.degree)
        self.loss = options.loss.scaled_to(self.sample)
        self.has_users_columns = pi.groups is None
        constraints = options.constraints
        self.required = constraints.required if self.has_users_columns else ()
        self._conditions = conditions
        excluded = constraints.excluded if self.has_users_columns else ()
        low, high = pi.ranges(sample, *ranges)
        kept, offsets = {*self.required, *constraints.shape.variables}, options.offsets
        self.scaling = Scaling.of(
            self.sample, low, high, excluded, kept, offsets if self.has_users_columns else None
        )
        self.scaling.places_of(self.required)

    def narrowed(self, rows: Data, columns: np.ndarray, is_checked: bool) -> Subproblem:
        """Of the user's rows and only some columns, which matters for a long, wide table."""
        scaling = self.scaling.only(columns)
        if not self.has_users_columns:
            rows = self.pi.only(scaling.names).apply(rows, self.loss.degree)
            scaling = replace(scaling, positions=np.arange(len(columns)))
        return self._subproblem(rows, scaling, is_checked)

    def _as_searched(self, X: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
        """The kernels' columns for the user's, and the factor that units put on a model's value."""
        if self.pi.factor is None or self.pi.groups is None:
            return scaling.apply(X), np.ones(len(X))
        groups = [self.pi.groups.get(name, self.pi.factor)(X) for name in scaling.names]
        in_order = replace(scaling, positions=np.arange(len(groups)))
        return in_order.apply(np.reshape(groups, (-1, len(X))).T), self.pi.factor(X)

    def _probes(self, scaling: Scaling) -> Probes | None:
        """The conditions are linear, so they carry over to the rescaled target of any units."""
        if not self._conditions or self.loss.link not in (IDENTITY, LOG):
            return None
        some = self._conditions.inequalities.take(slice(PROBE_ROWS))
        if not len(some.least):
            return None
        factors = some.factors * [self._as_searched(X, scaling)[1] for X in some.points]
        least = (
            some.least + self.pi.offset * some.factors.sum(0) - self.loss.centre * factors.sum(0)
        )
        some = some._replace(factors=factors * self.loss.spread, least=least)
        return probes_for(some, lambda X: self._as_searched(X, scaling)[0])

    def _with_anchors(self, sample: Data, scaling: Scaling) -> list[Any]:
        """Columns, targets, weights and given weights. Heavy rows pull a model through points."""
        rows = [scaling.apply(sample.X), self.loss.standardise(sample.y), sample.weights]
        if not self._conditions or not len(y := self._conditions.anchors[1]):
            return [*rows, sample.given_weights]
        columns, factor = self._as_searched(self._conditions.anchors[0], scaling)
        with np.errstate(all="ignore"):
            target = self.loss.standardise((y + self.pi.offset) / factor)
        usable = np.flatnonzero(np.isfinite(target) & np.isfinite(columns).all(axis=1))
        count = len(usable) and max(len(sample.y) // _ROWS_FOR_AN_ANCHOR, len(y) // 16)
        places, drawn = np.arange(count) * len(sample.y) // max(count, 1), np.resize(usable, count)
        added: list[Any] = [columns[drawn], target[drawn], _WEIGHT_OF_AN_ANCHOR, 1.0]
        pairs = zip([*rows, sample.given_weights], added, strict=True)
        return [old if old is None else np.insert(old, places, new, axis=0) for old, new in pairs]

    def _subproblem(self, sample: Data, scaling: Scaling, is_checked: bool = True) -> Subproblem:
        """The target itself, under all limits."""
        options = self._options
        limits = Limits(
            max_size=options.largest_model,
            boxes=scaling.boxes() if is_checked else None,
            required=scaling.places_of(self.required),
            forbidden=options.forbidden_primitives,
            probes=self._probes(scaling),
        )
        columns, target, weights, given_weights = self._with_anchors(sample, scaling)
        problem = Problem(
            columns,
            target,
            weights,
            options.primitives,
            self.loss,
            limits,
            options.criterion,
            given_weights,
            scaling.traits,
        )
        if self.loss.link is IDENTITY:
            return Subproblem(problem, scaling, self.loss.centre, self.loss.spread)
        return Subproblem(problem, scaling, link=self.loss.link, unit=self.loss.spread)

    def subproblem(self) -> Subproblem:
        return self._subproblem(self.sample, self.scaling)

    def subproblems(self, relative: Data | None) -> dict[str, Subproblem]:
        safe = self.subproblem()
        if self.loss.link is not IDENTITY or len(safe.problem.target) > len(self.sample.y):
            return {"safe": safe}  # a transform may be undefined at an anchor
        return {"safe": safe} | transformed_subproblems(
            safe,
            self.pi.apply(relative, 2) if relative else self.sample,
            self._options.primitives_of_transforms,
            relative is None,
        )

    @cached_property
    def linear_models(self) -> list[Linear]:
        sample, scaling = self.sample.take(slice(WORKING_ROWS)), self.scaling
        columns = (sample.X[:, scaling.positions] - scaling.origin) / scaling.scale
        target, most = self.loss.standardise(sample.y), self._options.largest_model // 4
        if self.loss.link is not IDENTITY:  # it may be undefined at a target, as log is at 0
            target = self.loss.link.output((target + target.mean()) / 2)
        return list(shrunk_linear_models(columns, target, sample.weights, min(most, 20)))

    def linear_formula(self, weights: np.ndarray, intercept: float) -> list[Node]:
        """From weights for the standardised columns and target."""
        nodes: list[Node] = [float(intercept)]
        columns = self.scaling.in_user_units()
        for column in np.flatnonzero(weights):
            nodes += [float(weights[column]), *columns[column], _MUL, _ADD]
        return [*self.loss.link.undone(nodes), self.loss.spread, _MUL, self.loss.centre, _ADD]

    def starts(self) -> Iterator[Sequence[Node]]:
        for model in self.linear_models[:_MOST_LINEAR_STARTS]:
            yield self.linear_formula(model.weights, model.intercept)
        if self.required:
            monotonic = self._options.constraints.shape.monotonic
            signs = [
                monotonic.get(name, 1) * (name in self.required) for name in self.scaling.names
            ]
            yield self.linear_formula(0.01 * np.array(signs), 0.0)
