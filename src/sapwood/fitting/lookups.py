"""Fitting a model's lookups, and what stands for its missing values, through its own formulas."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.data.encodings import Encoding, Lookup
from sapwood.fitting.constants import inexact_constants, with_values
from sapwood.fitting.shrinkage import Posterior, Table, rising, solve, table_of
from sapwood.formula import Node
from sapwood.formula.evaluation import derivatives
from sapwood.losses import Loss
from sapwood.model.model import class_scores, log_probabilities
from sapwood.priors.constraints import ResolvedConstraints

_MOST_STEPS = 25


class LookupFit(NamedTuple):
    """`rows` hold the fitted encodings, and `errors` the standard errors of each one's values."""

    formulas: list[list[Node]]
    rows: Data
    loss: float
    errors: dict[str, np.ndarray]


def fit_lookups(
    formulas: Sequence[Sequence[Node]],
    rows: Data,
    loss: Loss,
    constraints: ResolvedConstraints,
    refits_constants: bool,
) -> LookupFit:
    """Gauss–Newton, with the values shrunk. Only a lone formula's constants can join in."""
    names = [name for name in rows.schema.fitted if any(name in nodes for nodes in formulas)]
    state = _Linearised(list(map(list, formulas)), rows, loss, names, refits_constants)
    trends = constraints.shape.monotonic
    errors: dict[str, np.ndarray] = {}
    for turn in range(_MOST_STEPS if names and np.isfinite(state.loss) else 0):
        step, posteriors = solve(
            state.jacobian, tables := state.tables(constraints.required), state.errors
        )
        errors = {name: one.errors for name, one in zip(names, posteriors, strict=True)}
        # Shrinkage may raise the loss, but by no more than leaving the lookups out would.
        allowed = state.loss + state.penalty(tables, posteriors)
        trials = (state.moved(step, posteriors, share, trends) for share in (1, 0.3, 0.1))
        if (trial := next((one for one in trials if one.loss <= allowed), None)) is None:
            break
        state, before = trial, state.loss
        if turn >= 2 and not state.loss < 0.9 * before:
            break
    if refits_constants and errors:  # a weight that was fitted with a table undoes its shrinkage
        last = fit_lookups(state.formulas, state.rows, loss, constraints, refits_constants=False)
        return last if last.errors else LookupFit(state.formulas, state.rows, state.loss, errors)
    return LookupFit(state.formulas, state.rows, state.loss, errors)


class _Linearised:
    """Errors over their noise, and their slopes, with a row for each formula and row."""

    @np.errstate(all="ignore")
    def __init__(
        self, formulas: list[list[Node]], rows: Data, loss: Loss, names: list[str], refits: bool
    ) -> None:
        self.formulas, self.rows, self._loss, self._names = formulas, rows, loss, names
        self._free = inexact_constants(formulas[0]) if refits else []
        outputs, slopes = [], np.zeros((len(formulas), len(rows.y), len(names)))
        for nodes, own in zip(formulas, slopes, strict=True):
            leaves = [at for at, node in enumerate(nodes) if node in names]
            values, by_leaf = derivatives(nodes, leaves + self._free, rows.columns, len(rows.y))
            by_leaf[~np.isfinite(by_leaf)] = 0
            outputs.append(values)
            for at, column in zip(leaves, by_leaf.T, strict=False):
                own[:, names.index(str(nodes[at]))] += column
        roots, self.errors, self.loss, self._unit = _weighted(np.array(outputs), rows, loss)
        self.jacobian = np.tile(by_leaf[:, len(leaves) :], (len(formulas), 1)) * roots[:, None]
        self._slopes = np.vstack(list(slopes)) * roots[:, None]

    def tables(self, required: Collection[str]) -> list[Table]:
        pairs = zip(self._names, self._slopes.T, strict=True)
        return [table_of(self.rows, name, slopes, required) for name, slopes in pairs]

    def penalty(self, tables: Sequence[Table], posteriors: Sequence[Posterior]) -> float:
        """The loss that the present values have gained by straying from their priors' means."""
        pairs = zip(tables, posteriors, strict=True)
        return self._unit * sum(
            np.minimum(1 / max(p.variance, 1e-300), p.precisions) @ (t.values - p.means) ** 2
            for t, p in pairs
        )

    def moved(
        self,
        step: np.ndarray,
        posteriors: Sequence[Posterior],
        share: float,
        trends: Collection[str],
    ) -> _Linearised:
        schema, changed = self.rows.schema, dict[str, Encoding]()
        for name, posterior in zip(self._names, posteriors, strict=True):
            one: Any = schema.encodings[name]
            if isinstance(one, Lookup):
                values = one.values + share * (posterior.values - one.values)
                values = rising(values, posterior.precisions, one) if name in trends else values
                default = one.default + share * (posterior.default - one.default)
                changed[name] = replace(one, values=tuple(values.tolist()), default=default)
            else:
                fill = one.fill + share * (posterior.values[0] - one.fill)
                ends = schema.ranges[:, schema.variables.index(name)]
                changed[name] = replace(one, fill=float(np.clip(fill, *ends)))
        first, free = self.formulas[0], self._free
        first = with_values(first, free, np.array([first[at] for at in free], float) + share * step)
        rows = self.rows.with_encodings(changed)
        return _Linearised([first, *self.formulas[1:]], rows, self._loss, self._names, bool(free))


def _weighted(outputs: np.ndarray, rows: Data, loss: Loss) -> tuple[Any, Any, float, float]:
    """Factors for slopes, the errors, the loss, and how much of that a chi-square of 1 is."""
    n_rows = len(rows.y)
    if rows.schema.classes is None:
        roots = loss.root_weights(rows, outputs[0])
        errors = roots * (rows.y - outputs[0])
        variance = max(float(np.mean(errors**2)), 1e-28)
        noise = np.sqrt(variance)
        return roots / noise, errors / noise, loss.mean(rows, outputs[0]), variance / n_rows
    logs, weights = log_probabilities(class_scores(outputs)), rows.weights * rows.cases
    is_own = np.arange(len(logs))[:, None] == rows.y
    probabilities = np.exp(logs[-len(outputs) :])
    misses = is_own[-len(outputs) :] - probabilities
    curvature = np.maximum(probabilities * (1 - probabilities), 0.1 * np.abs(misses)) + 1e-12
    roots = np.sqrt(weights * curvature)
    mean = -float(rows.weights @ logs[rows.y, np.arange(n_rows)] / rows.weights.sum())
    return roots.ravel(), (roots * misses / curvature).ravel(), mean, 0.5 / weights.sum()
