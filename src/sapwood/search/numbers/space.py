"""The table as the kernels see it, and the formulas that every search starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sapwood.formula import Node
from sapwood.kernels.terms.landscape import Landscape, Limits
from sapwood.kernels.terms.records import PROBE_ROWS
from sapwood.learning.linear import Linear, shrunk_linear_models
from sapwood.learning.objective import Objective, Sample
from sapwood.operators import OPERATORS
from sapwood.search.core.finishing import WORKING_ROWS
from sapwood.search.core.scaling import Scaling
from sapwood.search.core.settings import Settings
from sapwood.search.core.view import View
from sapwood.search.numbers.frame import Frame
from sapwood.search.numbers.transforms import transformed_views

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_MOST_LINEAR_STARTS = 10


class Space:
    """Formulas here are in the frame's variables, which without units are the user's own."""

    def __init__(
        self,
        settings: Settings,
        frame: Frame,
        sample: Sample,
        ranges: tuple[np.ndarray, np.ndarray],
        rising_pairs: np.ndarray | None,
    ) -> None:
        self._settings, self.frame = settings, frame
        self._evidence_factor = len(sample.y) / sample.effective_rows
        self.sample = frame.apply(sample, settings.loss)
        self.objective = Objective.of(settings.loss, self.sample)
        # Conditions on the user's columns cannot steer a search on products of them.
        self.has_users_columns = frame.groups is None
        shape = settings.shape
        self.required = shape.required if self.has_users_columns else ()
        self._pairs = rising_pairs if self.has_users_columns else None
        excluded = shape.excluded if self.has_users_columns else ()
        low, high = frame.ranges(sample, *ranges)
        kept, offsets = {*self.required, *shape.trends}, settings.offsets
        self.scaling = Scaling.of(
            self.sample, low, high, excluded, kept, offsets if self.has_users_columns else None
        )
        if constant := set(self.required) - set(self.scaling.names):
            raise ValueError(f"constraints: {sorted(constant)} never vary, so cannot be required.")

    def narrow_view(self, rows: Sample, columns: np.ndarray, is_checked: bool) -> View:
        """Of the user's rows and only some columns, which matters for a long, wide table."""
        scaling = self.scaling.only(columns)
        if not self.has_users_columns:
            rows = self.frame.only(scaling.names).apply(rows, self._settings.loss)
            scaling = replace(scaling, positions=np.arange(len(columns)))
        return self._view(rows, scaling, is_checked)

    def _view(self, sample: Sample, scaling: Scaling, is_checked: bool = True) -> View:
        """The target itself, under all limits."""
        settings, pairs = self._settings, self._pairs
        limits = Limits(
            max_size=settings.largest_model,
            boxes=scaling.boxes() if is_checked else None,
            required=[scaling.names.index(name) for name in self.required],
            forbidden=settings.forbidden_forms,
            rising_pairs=None
            if pairs is None
            else np.array([scaling.apply(p[:PROBE_ROWS]) for p in pairs]),
        )
        columns, target = scaling.apply(sample.X), self.objective.standardise(sample.y)
        landscape = Landscape(
            columns,
            target,
            sample.weights,
            settings.forms,
            self.objective.loss,
            limits,
            sample.own_weights,
            self._evidence_factor,
        )
        return View(landscape, scaling, self.objective.centre, self.objective.spread)

    def views(self) -> dict[str, View]:
        safe = self._view(self.sample, self.scaling)
        return {"safe": safe} | transformed_views(
            safe, self.sample.y, self._settings.forms_of_views
        )

    def linear_models(self) -> list[Linear]:
        sample, scaling = self.sample.take(slice(WORKING_ROWS)), self.scaling
        columns = (sample.X[:, scaling.positions] - scaling.origin) / scaling.scale
        target, most = self.objective.standardise(sample.y), self._settings.largest_model // 4
        return list(shrunk_linear_models(columns, target, sample.weights, min(most, 20)))

    def linear_formula(self, weights: np.ndarray, intercept: float) -> list[Node]:
        """From weights for the standardised columns and target."""
        nodes: list[Node] = [float(intercept)]
        columns = self.scaling.in_user_units()
        for column in np.flatnonzero(weights):
            nodes += [float(weights[column]), *columns[column], _MUL, _ADD]
        return [*nodes, self.objective.spread, _MUL, self.objective.centre, _ADD]

    def starts(self, linear: Sequence[Linear]) -> Iterator[Sequence[Node]]:
        for model in linear[:_MOST_LINEAR_STARTS]:
            yield self.linear_formula(model.weights, model.intercept)
        if self.required:
            trends = self._settings.shape.trends
            signs = [trends.get(name, 1) * (name in self.required) for name in self.scaling.names]
            yield self.linear_formula(0.01 * np.array(signs), 0.0)
