"""A numeric table as the kernels see it, and the formulas that every search starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.fitting.finishing import WORKING_ROWS
from sapwood.fitting.linear import Linear, shrunk_linear_models
from sapwood.formula import Node
from sapwood.kernels.terms.problem import Limits, Problem
from sapwood.losses import IDENTITY
from sapwood.operators import OPERATORS
from sapwood.search.options import Options
from sapwood.search.pi_groups import PiGroups
from sapwood.search.scaling import Scaling
from sapwood.search.subproblem import Subproblem
from sapwood.search.transforms import transformed_subproblems

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_MOST_LINEAR_STARTS = 10


class SearchSpace:
    """Formulas here are in the π groups, which without units are the user's own variables."""

    def __init__(
        self,
        options: Options,
        pi: PiGroups,
        sample: Data,
        ranges: tuple[np.ndarray, np.ndarray],
        rising_pairs: np.ndarray | None,
    ) -> None:
        self._options, self.pi = options, pi
        self.sample = pi.apply(sample, options.loss.degree)
        self.loss = options.loss.scaled_to(self.sample)
        # Conditions on the user's columns cannot steer a search on products of them.
        self.has_users_columns = pi.groups is None
        constraints = options.constraints
        self.required = constraints.required if self.has_users_columns else ()
        self._pairs = rising_pairs if self.has_users_columns else None
        excluded = constraints.excluded if self.has_users_columns else ()
        low, high = pi.ranges(sample, *ranges)
        kept, offsets = {*self.required, *constraints.monotonic}, options.offsets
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

    def _subproblem(self, sample: Data, scaling: Scaling, is_checked: bool = True) -> Subproblem:
        """The target itself, under all limits."""
        options = self._options
        limits = Limits(
            max_size=options.largest_model,
            boxes=scaling.boxes() if is_checked else None,
            required=scaling.places_of(self.required),
            forbidden=options.forbidden_primitives,
            rising_pairs=scaling.probes(self._pairs),
        )
        columns, target = scaling.apply(sample.X), self.loss.standardise(sample.y)
        problem = Problem(
            columns,
            target,
            sample.weights,
            options.primitives,
            self.loss,
            limits,
            options.criterion,
            sample.given_weights,
            scaling.traits,
        )
        if self.loss.link is IDENTITY:
            return Subproblem(problem, scaling, self.loss.centre, self.loss.spread)
        return Subproblem(problem, scaling, link=self.loss.link, unit=self.loss.spread)

    def subproblem(self) -> Subproblem:
        return self._subproblem(self.sample, self.scaling)

    def subproblems(self, relative: Data | None) -> dict[str, Subproblem]:
        safe = self.subproblem()
        if self.loss.link is not IDENTITY:
            return {"safe": safe}
        return {"safe": safe} | transformed_subproblems(
            safe,
            self.pi.apply(relative, 2) if relative else self.sample,
            self._options.primitives_of_transforms,
            relative is None,
        )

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
        for model in self.linear_models()[:_MOST_LINEAR_STARTS]:
            yield self.linear_formula(model.weights, model.intercept)
        if self.required:
            monotonic = self._options.constraints.monotonic
            signs = [
                monotonic.get(name, 1) * (name in self.required) for name in self.scaling.names
            ]
            yield self.linear_formula(0.01 * np.array(signs), 0.0)
