"""Fitting a user's template, such as a*x/(b + x), with no first guess of its constants."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from sapwood.formula import Formula
from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import substitute
from sapwood.learning.objective import Objective, Sample
from sapwood.operators import Operators

MOST_CONSTANTS = 20
_N_GUESSES = 6000
_N_CLIMBS = 8
_SCREENING_ROWS = 48
_CLIMBING_ROWS = 200


class FittedTemplate(NamedTuple):
    template: Formula
    constants: dict[str, float]
    formula: Formula


def read_template(text: Any, columns: Sequence[str], operators: Operators = ()) -> Formula:
    """Names that are not columns are its free constants."""
    template = text if isinstance(text, Formula) else Formula.parse(str(text), operators=operators)
    constants = [name for name in template.variables if name not in columns]
    if len(constants) == len(template.variables):
        raise ValueError(f"template {str(template)!r} uses none of the columns.")
    unused = {name.casefold(): name for name in columns if name not in template.variables}
    for name in constants:
        # Short names, such as km beside a column kg, are alike by chance.
        likeness = 0.85 if len(name) > 4 else 1.0
        if len(name) > 1 and (near := get_close_matches(name.casefold(), unused, 1, likeness)):
            raise ValueError(f"template: did you mean the column {unused[near[0]]!r} by {name!r}?")
    if len(constants) > MOST_CONSTANTS:
        raise ValueError(f"A template may have at most {MOST_CONSTANTS} constants.")
    return template


def _values(template: Formula, sample: Sample, constants: Mapping[str, Any]) -> np.ndarray:
    """A constant may be a column of guesses, which gives a row of values for each."""
    return apply(template.nodes, sample.columns | dict(constants))


def _guesses(template: Formula, count: int, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Each constant near 1, or near the size of the target, a column or a ratio of those."""
    used = [column for name, column in sample.columns.items() if name in template.variables]
    sizes = np.array([np.abs(column).mean() or 1.0 for column in used])
    shape = (_N_GUESSES, count)
    guesses = rng.choice(sizes, shape) ** rng.choice([0, 0, 0, 1, 1, -1, -1, 2, -2], shape)
    guesses *= (np.abs(sample.y).mean() or 1.0) ** rng.choice([0, 0, 1], shape)
    return guesses * np.exp(1.5 * rng.normal(size=shape)) * rng.choice([1, 1, 1, -1], shape)


def fit_template(
    template: Formula, sample: Sample, objective: Objective, rng: np.random.Generator
) -> FittedTemplate:
    names = [name for name in template.variables if name not in sample.names]

    def errors(values: np.ndarray, rows: Sample) -> np.ndarray:
        """Their squares add up to the loss."""
        predicted = _values(template, rows, dict(zip(names, values, strict=True)))
        roots = np.sqrt(objective.costs(rows, predicted))
        return np.nan_to_num(np.copysign(roots, rows.y - predicted), nan=1e30).clip(-1e30, 1e30)

    def climb(start: np.ndarray, rows: Sample, n_steps: int) -> tuple[float, np.ndarray]:
        unit = np.where(start == 0, 1.0, start)
        found = least_squares(
            lambda x: errors(x * unit, rows),
            start / unit,
            x_scale="jac",
            max_nfev=n_steps,
            ftol=1e-13,
            xtol=1e-15,
            gtol=None,
        )
        return found.cost, found.x * unit

    values = np.empty(0)
    with np.errstate(all="ignore"):
        if names:
            few, some = sample.take(slice(_SCREENING_ROWS)), sample.take(slice(_CLIMBING_ROWS))
            guesses = _guesses(template, len(names), sample, rng)
            curves = _values(template, few, dict(zip(names, guesses.T[:, :, None], strict=True)))
            # The nearest curves, and those of the best shape, whose height a climb soon mends.
            distance = np.square(curves - few.y).mean(axis=1)
            centred = curves - curves.mean(axis=1, keepdims=True)
            unlikeness = -np.abs(centred @ (few.y - few.y.mean())) / np.linalg.norm(centred, axis=1)
            best = [i for key in (distance, unlikeness) for i in np.argsort(key)[:_N_CLIMBS]]
            _, values = min((climb(guesses[i], some, 60) for i in best), key=lambda end: end[0])
            _, values = climb(values, sample, 400)
        loss = np.sum(errors(values, sample) ** 2)
        if not loss < 1e59:
            raise ValueError(
                f"template {str(template)!r} is undefined on some rows, whatever its constants."
            )
        allowed = loss * (1 + min(3e-4, 0.3 / len(sample.y))) + 1e-26 * len(sample.y)
        for digits in range(1, 17):
            short = np.array([float(f"{value:.{digits}e}") for value in values])
            if np.sum(errors(short, sample) ** 2) <= allowed:
                break
    constants = dict(zip(names, short.tolist(), strict=True))
    nodes = substitute(template.nodes, {name: [value] for name, value in constants.items()})
    return FittedTemplate(template, constants, Formula(tuple(nodes), sample.names))
