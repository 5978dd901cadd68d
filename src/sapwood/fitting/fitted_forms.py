"""Fitted forms as a `Result`, whose `details` hold the `Estimates` of each row of the front."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data import Schema
from sapwood.data.inputs import Input
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.correlation import LEAST_SHARE, Correlation, correlation_of
from sapwood.fitting.estimates import Estimates, Experiments
from sapwood.losses.regression import Squared
from sapwood.model import Candidate, Model, Result

_ROUNDING = 1e-12  # of the loss: a constant moves by about a millionth of its error


class FittedForm(NamedTuple):
    """By least squares. `origin` and `description` are those of a `Candidate`."""

    blocks: Blocks
    values: np.ndarray
    origin: str = "template"
    description: str = ""


def result_of(
    fits: Sequence[FittedForm],
    choice: int,
    experiments: Experiments,
    unit_weight: float,
    has_sigma: bool,
) -> Result:
    """The last three arguments are as for `Estimates.of`."""
    front, found = [], []
    for blocks, exact, origin, description in fits:
        values, form = blocks.rounded(exact, _ROUNDING), blocks.form
        found.append(one := Estimates.of(blocks, values, experiments, unit_weight, has_sigma))
        loss = blocks.loss.in_user_units(blocks.loss_at(values))
        estimate = loss * (one.n_rows + one.rank) / one.freedom if one.freedom else math.inf
        pairs = zip(form.names, values[0].tolist(), strict=True)
        shared = {name: value for name, value in pairs if name not in form.varying}
        template = str(form.formula) if origin == "template" else None
        model = _models([one], blocks.data.schema)[0]
        front.append(Candidate(model, loss, estimate, (), origin, template, shared, description))
    correlation = _correlation(fits[choice])
    result = replace(
        Result.of(front, choice, Squared(), []),
        notes=[*found[choice].notes(), *correlation.notes()],
        details={"correlation": list(correlation)},
    )
    return with_estimates(result, found)


def _correlation(fitted: FittedForm) -> Correlation:
    blocks, values = fitted.blocks, fitted.values
    data, form = blocks.data, blocks.form
    if blocks.loss_at(values) < LEAST_SHARE:
        return Correlation()
    return correlation_of(
        data,
        data.y - blocks.curve(values),
        () if form.varying else form.inputs,
        lambda rows: form.slopes(values[0], rows.columns, np.ones(len(form.names), bool))[1].T,
    )


def _models(found: Sequence[Estimates], schema: Schema) -> list[Model]:
    """They have one schema, so no two of the forms may have a lookup of the same name."""
    if (by := found[0].experiments.by) is not None:
        lookups = {name: lookup for one in found for name, lookup in one.lookups().items()}
        labelled = Input(by, found[0].experiments.texts, given=lookups)
        inputs = (labelled if one.name == by else one for one in schema.inputs)
        schema = replace(schema, inputs=tuple(inputs))
    return [Model(schema, (one.formula(),)) for one in found]


def with_estimates(result: Result, found: Sequence[Estimates]) -> Result:
    pairs = zip(result.front, _models(found, result.model.schema), strict=True)
    front = [replace(one, model=model) for one, model in pairs]
    details = {**result.details, "estimates": [one.to_dict() for one in found]}
    templates = [one for one in front if one.template]
    return replace(result, front=front, templates=templates, details=details)


def estimates_in(result: Result) -> list[Estimates]:
    """There are none in the result of a search without experiments."""
    if "estimates" not in result.details:
        return []
    pairs = zip(result.details["estimates"], result.front, strict=True)
    return [Estimates.from_dict(data, one.formula.custom_operators) for data, one in pairs]
