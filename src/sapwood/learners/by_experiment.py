"""The part of `SymbolicRegressor` that searches for one form for many experiments."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sapwood.data import Data, Schema
from sapwood.data.encodings import Lookup, Missing, Number
from sapwood.data.inputs import Input
from sapwood.data.schema import as_pandas
from sapwood.fitting.estimates import Experiments
from sapwood.learners.named_constants import NamedConstants, experiments_in, weights_of
from sapwood.learners.regression_settings import RegressionSettings
from sapwood.priors.constraints import Constraints
from sapwood.search.experiments import search_experiments

_MOST_MISSING = 0.25


class ByExperiment(NamedConstants, RegressionSettings):
    def check_parameters(self) -> None:
        super().check_parameters()
        if self.by is None:
            return
        if not isinstance(self.by, str):
            raise ValueError(f"by must be a column's name or None, not {self.by!r}.")
        limits = vars(self.constraints or Constraints()).items()
        others = {
            f"the constraint {name}": value not in (getattr(Constraints(), name), [])
            for name, value in limits
            if name != "excluded"
        }
        others |= {"units": bool(self.units), "warm_start": self.warm_start}
        others |= {"a loss other than least squares": not self._loss().is_quadratic}
        _refuse([name for name, is_given in others.items() if is_given])

    def _named(self) -> set[str]:
        return {*super()._named(), *filter(None, [self.by])}

    def _fit_experiments(
        self, X: Any, y: Any, sample_weight: Any, sigma: Any, others: Mapping[str, Any]
    ) -> Self:
        """`others` are the further arguments of `fit`."""
        _refuse([name for name, value in others.items() if value is not None])
        experiments = experiments_in(X := as_pandas(X), self.by)
        data = self._data(X, y, _with_lookup_of(experiments, self._data(X, y).schema))
        options, weights = (
            self._options_for(data.schema),
            weights_of(sample_weight, sigma, len(data.y)),
        )
        grouped = data._replace(groups=experiments.find(X[self.by]))
        usable = _usable_variables(grouped, str(self.by), options.constraints.excluded)
        given = [*options.templates, *filter(None, [options.start])]
        usable += (n for one in given for n in one.variables if n in data.names and n not in usable)
        rows = self._measured(X, data, weights, usable[1:], experiments)
        is_empty = ~np.isin(np.arange(len(experiments.labels)), np.asarray(rows.groups))
        if is_empty.any():
            raise ValueError(
                f"There is no complete row with a weight{experiments.among(is_empty)}."
            )
        found = search_experiments(
            rows, usable, experiments, options, self._generator(), sigma is not None, self._follow
        )
        notes = [*data.schema.notes, *found.notes]
        return self._keep(replace(found, notes=notes), X, usable[1:], rows, weights)


def _refuse(names: list[str]) -> None:
    if names:
        raise ValueError(f"by cannot be combined with {names[0]}.")


def _with_lookup_of(experiments: Experiments, schema: Schema) -> Schema:
    """By which a search on the pooled rows can tell the experiments apart."""
    by, texts = str(experiments.by), experiments.texts
    if len(texts) < 2:
        raise ValueError(f"by: {by!r} has only one value, so there is only one experiment.")
    blank = Lookup(by, texts, (0.0,) * len(texts), 0.0)
    labelled = Input(by, texts, given={f"effect[{by}]": blank})
    inputs = (labelled if one.name == by else one for one in schema.inputs)
    return replace(schema, inputs=tuple(inputs))


def _usable_variables(data: Data, by: str, excluded: Collection[str]) -> list[str]:
    """The lookup, and those that vary within experiments: their constants stand for the rest.

    Rows that lack an input are left out. So a column is, if that would cost too many rows.
    """
    usable = [f"effect[{by}]"]
    for name, one in data.schema.encodings.items():
        is_there = np.ones(len(data.y), bool)
        if isinstance(one, Number) and one.was_missing:
            is_there = data.codes_of(name) != 0
        parts = pd.Series(data.columns[name][is_there]).groupby(np.asarray(data.groups)[is_there])
        if parts.nunique().max() > 1 and 1 - is_there.mean() <= _MOST_MISSING:
            usable += [name] * (type(one) not in (Lookup, Missing) and name not in excluded)
    if len(usable) < 2:
        raise ValueError(f"No column that a formula can use varies within a {by}.")
    return usable
