"""From the parameters of `SymbolicRegressor` to what its search takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sapwood.data import Data, Schema
from sapwood.fitting.structure import Structure, structure_among
from sapwood.fitting.templates import read_template
from sapwood.formula import Formula
from sapwood.learners.base import check_weights
from sapwood.learners.searching import SearchLearner
from sapwood.losses import Loss, find_loss
from sapwood.model import Result
from sapwood.operators import PROTECTED
from sapwood.priors.units import Dimensions, Units
from sapwood.search.options import Options
from sapwood.search.structure import structure_task


class RegressionSettings(SearchLearner):
    loss: Any
    quantile: float
    tweedie_power: float
    units: Units | None
    start: str | Formula | None
    template: str | Sequence[str] | None
    by: str | None
    warm_start: bool

    def check_parameters(self) -> None:
        super().check_parameters()
        self._loss()
        if self._structure() and self.by is not None:
            raise ValueError("A template with unknown functions is not for a search with by.")
        if not isinstance(self.units, Units | None):
            raise ValueError(f"units must be Units(...) or None, not {self.units!r}.")

    def _loss(self) -> Loss:
        return find_loss(self.loss, quantile=self.quantile, tweedie=self.tweedie_power)

    def _given_texts(self) -> Sequence[str | Formula]:
        return [self.template] if isinstance(self.template, str | Formula) else self.template or ()

    def _structure(self) -> Structure | None:
        return structure_among(self._given_texts(), self.operators)

    def _texts(self) -> Sequence[str | Formula]:
        """The templates with no unknown function."""
        return () if self._structure() else self._given_texts()

    def _task(self, schema: Schema, options: Options, earlier: Result | None = None) -> Any:
        structure = self._structure()
        return structure and structure_task(structure, schema, options, earlier)

    def _named(self) -> set[str]:
        texts = map(str, filter(None, [self.start, *self._texts()]))
        formulas: list[Any] = [Formula.parse(text, operators=self.operators) for text in texts]
        formulas += filter(None, [self._structure()])
        with_units = (
            self.units.columns if self.units and isinstance(self.units.columns, Mapping) else ()
        )
        return {*super()._named(), *with_units, *(name for f in formulas for name in f.variables)}

    def _options_for(self, schema: Schema, has_sigma: bool = False) -> Options:
        options, names = self._options(schema, self._loss()), schema.variables
        start = Formula.parse(str(self.start), names, options.operators) if self.start else None
        templates = [read_template(text, names, options.operators) for text in self._texts()]
        for formula in filter(None, [start, *templates]):
            if protected := [op.definition for op in PROTECTED.values() if op in formula.nodes]:
                raise ValueError(f"Protected operators are for classic GP: {protected[0]}.")
        infers_noise = self.loss == "auto" and not has_sigma
        options = replace(options, start=start, templates=templates, infers_noise=infers_noise)
        if self.units is None:
            return options
        dimensions = Dimensions.of(self.units, schema, options.constraints.excluded)
        if self.units.constants_carry_units:
            return replace(options, offsets=dimensions.offsets)
        if options.loss.degree is None:
            raise ValueError(
                "With units the search divides the target by some columns, which the loss "
                f"{options.loss} would not survive. Use another loss, or let constants carry units."
            )
        return replace(options, dimensions=dimensions, offsets=dimensions.offsets)

    def _weighted(self, data: Data, sample_weight: Any) -> Data:
        loss = self._loss()
        data = data.weighted(check_weights(sample_weight, len(data.y)), loss.takes_weights)
        loss.check(data)
        return data
