"""Fitting a user's template, such as a*x/(b + x), with no first guess of its constants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.blocks import Blocks, FormFit
from sapwood.fitting.forms import Form
from sapwood.fitting.starts import Starts
from sapwood.formula import Formula
from sapwood.losses import Loss
from sapwood.losses.regression import Absolute
from sapwood.operators import Operators

MOST_CONSTANTS = 20
_MOST_SWEEPS = 4
_ROUGH_STEPS = 5


class FittedTemplate(NamedTuple):
    template: Formula
    constants: dict[str, float]
    formula: Formula


def read_template(
    text: Any, columns: Sequence[str], operators: Operators = (), what: str = "template"
) -> Formula:
    """Names that are not columns are its free constants."""
    template = text if isinstance(text, Formula) else Formula.parse(str(text), operators=operators)
    constants = [name for name in template.variables if name not in columns]
    if len(constants) == len(template.variables):
        raise ValueError(f"{what} {str(template)!r} uses none of the columns {list(columns)[:8]}.")
    unused = {name.casefold(): name for name in columns if name not in template.variables}
    for name in constants:
        if "=" in name or "[" in name:
            raise ValueError(f"{what}: {name!r} is not a variable, nor a name for a constant.")
        # Short names, such as km beside a column kg, are alike by chance.
        likeness = 0.85 if len(name) > 4 else 1.0
        if len(name) > 1 and (near := get_close_matches(name.casefold(), unused, 1, likeness)):
            raise ValueError(f"{what}: did you mean the column {unused[near[0]]!r} by {name!r}?")
    if len(constants) > MOST_CONSTANTS:
        raise ValueError(f"A {what} may have at most {MOST_CONSTANTS} constants.")
    return template


@np.errstate(all="ignore")
def fit_form(
    blocks: Blocks, rng: np.random.Generator, guess: Mapping[str, float] = {}, share: float = 1
) -> FormFit:
    """The best minimum that many starts find, for this `share` of the usual work."""
    form, data, loss = blocks.form, blocks.data, blocks.loss
    if not form.names:
        return blocks.linearise(np.empty((1, 0)))
    near = np.array([guess.get(name, np.nan) for name in form.names], float)
    curve, fits = np.full(len(data.y), loss.best_constant(data)), list[FormFit]()
    # Starts go by least squares. Any other loss weights them, for a constant and then for a fit.
    for _ in range(1 if loss.is_quadratic else 2):
        roots = loss.root_weights(data, curve)
        if form.varying:
            fits += _fits_of_experiments(blocks, roots, near, rng, share)
        else:
            starts = Starts.of(form, data, roots, blocks.experiments, rng)
            tolerance = 1e-15 if loss.is_quadratic else 1e-9
            fits += (
                blocks.fit(one[None], 200, tolerance) for one in starts.minima(near, rng, share)
            )
        least = min(fit.loss for fit in fits)
        best = next(fit for fit in fits if fit.loss <= least * (1 + 1e-7) + 1e-24)
        if not np.isfinite(least):
            raise ValueError(
                f"{str(form.formula)!r} is undefined on some rows, for all constants tried."
            )
        curve = blocks.curve(best.values)
    if loss.is_quadratic and not form.varying and form.has_a_pole(best.values[0], data.columns):
        # Least squares can put a pole beside an outlier. A real pole is in a robust fit too.
        robust = fit_form(replace(blocks, loss=Absolute().scaled_to(data)), rng, guess, share)
        if not form.has_a_pole((other := blocks.fit(robust.values)).values[0], data.columns):
            return other
    return best


@np.errstate(all="ignore")
def fit_roughly(blocks: Blocks, rng: np.random.Generator, guess: Mapping[str, float]) -> FormFit:
    """Least squares for each experiment alone, in a small part of the time of `fit_form`."""
    form, data = blocks.form, blocks.data
    each = Starts.of(form, data, np.sqrt(data.weights), blocks.experiments, rng)
    near, drawn = [guess.get(name, np.nan) for name in form.names], each.guesses(0.1, rng)
    drawn[0, 0] = np.where(np.isnan(near), drawn[0, 0], near)
    values, _ = each.race(drawn, 0.125, _ROUGH_STEPS)
    # What suits one experiment is a good start for the others.
    values, losses = each.race(values[None, :, 0], 0.0625, _ROUGH_STEPS)
    return blocks.linearise(values[np.arange(len(values)), losses.argmin(axis=1)])


def _fits_of_experiments(
    blocks: Blocks, roots: np.ndarray, guess: np.ndarray, rng: np.random.Generator, share: float
) -> Iterator[FormFit]:
    """From the fit of all rows, and that of one experiment, since the first may blur the shape."""
    form, data, experiments = blocks.form, blocks.data, blocks.experiments
    each = replace(Starts.of(form, data, roots, experiments, rng), free=form.varies)
    fullest = max(experiments, key=lambda rows: (len(rows), np.ptp(data.y[rows])))
    for rows in (np.arange(len(data.y)), fullest):
        typical = Starts.of(form, data, roots, [rows], rng).minima(guess, rng, share / 2)[0]
        fit = blocks.linearise(np.tile(typical, (len(experiments), 1)))
        for _ in range(_MOST_SWEEPS):
            # What suits one experiment is a good start for the others.
            others = rng.permutation(fit.values)[None, :16]
            drawn = np.hstack([each.guesses(share / 2, rng), others])
            found = each.race(np.where(form.varies, drawn, fit.values[0]), share / 4)
            ends = [each.descend(fit.values[:, None], 60), found]
            before, fit = (
                fit.loss,
                blocks.fit(each.plainest(ends, typical), int(60 * share), 1e-14),
            )
            typical = np.median(fit.values, axis=0)
            if not fit.loss < 0.999 * before:
                break
        yield fit


def fit_template(
    template: Formula, data: Data, loss: Loss, rng: np.random.Generator
) -> FittedTemplate:
    blocks = Blocks(Form.of(template, data.names), data, loss)
    values = blocks.rounded(fit_form(blocks, rng).values, min(3e-4, 0.3 / len(data.y)))
    constants = dict(zip(blocks.form.names, values[0].tolist(), strict=True))
    nodes = blocks.form.nodes_with(list(constants.values()))
    return FittedTemplate(template, constants, Formula(tuple(nodes), data.names))
