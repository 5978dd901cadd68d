"""Fitting a user's template, such as a*x/(b + x), with no first guess of its constants."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import substitute
from sapwood.losses import Loss
from sapwood.operators import Operators

MOST_CONSTANTS = 20
_N_GUESSES = 6000
_N_STARTS = 8
_SCREENING_ROWS = 48
_DESCENT_ROWS = 200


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


def _values(template: Formula, data: Data, constants: Mapping[str, Any]) -> np.ndarray:
    """A constant may be a column of guesses, which gives a row of values for each."""
    return apply(template.nodes, data.columns | dict(constants))


def _guesses(template: Formula, count: int, data: Data, rng: np.random.Generator) -> np.ndarray:
    """Each constant near 1, or near the size of the target, a column or a ratio of those."""
    used = [column for name, column in data.columns.items() if name in template.variables]
    sizes = np.array([np.abs(column).mean() or 1.0 for column in used])
    shape = (_N_GUESSES, count)
    guesses = rng.choice(sizes, shape) ** rng.choice([0, 0, 0, 1, 1, -1, -1, 2, -2], shape)
    guesses *= (np.abs(data.y).mean() or 1.0) ** rng.choice([0, 0, 1], shape)
    return guesses * np.exp(1.5 * rng.normal(size=shape)) * rng.choice([1, 1, 1, -1], shape)


class _LeastSquares:
    """Least squares on a template's constants."""

    def __init__(self, template: Formula, names: Sequence[str], loss: Loss) -> None:
        self._template, self._names, self._loss = template, names, loss

    def _curve(self, values: np.ndarray, rows: Data) -> np.ndarray:
        return _values(self._template, rows, dict(zip(self._names, values, strict=True)))

    def _errors(self, values: np.ndarray, rows: Data) -> np.ndarray:
        """Their squares add up to the loss."""
        predicted = self._curve(values, rows)
        roots = np.sqrt(self._loss.costs(rows, predicted))
        return np.nan_to_num(np.copysign(roots, rows.y - predicted), nan=1e30).clip(-1e30, 1e30)

    def total_loss(self, values: np.ndarray, rows: Data) -> float:
        return float(np.sum(self._errors(values, rows) ** 2))

    def descend(self, values: np.ndarray, rows: Data, n_steps: int) -> np.ndarray:
        """By steps that may change a sign, and then by factors: in a*exp(b*year), a is 1e-69."""
        for scaled in (lambda x: x, lambda x: np.exp(x - 1)):
            unit = np.where(values == 0, 1.0, values)
            found = least_squares(
                lambda x, unit=unit, scaled=scaled: self._errors(unit * scaled(x), rows),
                values / unit,
                x_scale="jac",
                max_nfev=n_steps,
                ftol=1e-13,
                xtol=1e-15,
                gtol=None,
            )
            values = unit * scaled(found.x)
            if found.status:
                break
        return values

    def plainest(self, ends: Sequence[np.ndarray], rows: Data) -> np.ndarray:
        """Of the best, the smoothest: on evenly spaced rows, a faster wave fits just as well."""
        losses = np.array([self.total_loss(values, rows) for values in ends])
        best = np.array(ends)[losses <= 1.0001 * losses.min() + 1e-20]
        nudged = rows._replace(X=rows.X + 1e-6 * np.ptp(rows.X, axis=0))
        moves = [np.abs(self._curve(v, nudged) - self._curve(v, rows)).mean() for v in best]
        smoothest = best[~(np.array(moves) > 1.01 * np.min(moves))]
        return smoothest[np.abs(smoothest).sum(axis=1).argmin()]


def fit_template(
    template: Formula, data: Data, loss: Loss, rng: np.random.Generator
) -> FittedTemplate:
    names = [name for name in template.variables if name not in data.names]
    solver, values = _LeastSquares(template, names, loss), np.empty(0)
    with np.errstate(all="ignore"):
        if names:
            few, some = data.take(slice(_SCREENING_ROWS)), data.take(slice(_DESCENT_ROWS))
            guesses = _guesses(template, len(names), data, rng)
            curves = _values(template, few, dict(zip(names, guesses.T[:, :, None], strict=True)))
            # The nearest curves, and those of the best shape, whose height a descent soon mends.
            distance = np.square(curves - few.y).mean(axis=1)
            centred = curves - curves.mean(axis=1, keepdims=True)
            unlikeness = -np.abs(centred @ (few.y - few.y.mean())) / np.linalg.norm(centred, axis=1)
            best = [i for key in (distance, unlikeness) for i in np.argsort(key)[:_N_STARTS]]
            ends = [solver.descend(guesses[i], some, 60) for i in best]
            values = solver.descend(solver.plainest(ends, some), data, 400)
        total = solver.total_loss(values, data)
        if not total < 1e59:
            raise ValueError(
                f"template {str(template)!r} is undefined on some rows, whatever its constants."
            )
        allowed = total * (1 + min(3e-4, 0.3 / len(data.y))) + 1e-26 * len(data.y)
        for digits in range(1, 17):
            short = np.array([float(f"{value:.{digits}e}") for value in values])
            if solver.total_loss(short, data) <= allowed:
                break
    constants = dict(zip(names, short.tolist(), strict=True))
    nodes = substitute(template.nodes, {name: [value] for name, value in constants.items()})
    return FittedTemplate(template, constants, Formula(tuple(nodes), data.names))
