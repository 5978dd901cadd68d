"""The lookups that a search starts with: labels' effects in an additive model of all columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.data.encodings import Encoding, Lookup
from sapwood.data.inputs import medians
from sapwood.data.outliers import outlyingness
from sapwood.fitting.shrinkage import Posterior, Table, merged, rising, solve, table_of
from sapwood.losses import LOG, Loss

_MOST_ROWS = 40_000
_MOST_COLUMNS = 60
_ROUNDS = 6
_ROWS_FOR_A_KNOT = 12  # for each column
_MOST_KNOTS = 3
_COST_OF_FACTORS = 0.03  # nats for each row. Where terms fit about as well, they are easier to read


def first_encodings(
    data: Data, loss: Loss, trends: Mapping[str, int] = {}, required: Collection[str] = ()
) -> dict[str, Encoding]:
    """The same, whatever the schema holds from an earlier fit. A missing number is the median."""
    fills: dict[str, Encoding] = {}
    for name in set(data.schema.fitted) - set(data.schema.lookups):
        number: Any = data.schema.encodings[name]
        known = data.columns[name][data.codes_of(name) < 0]
        if len(known):
            fills[name] = replace(number, fill=medians(known[:, None])[0])
    if not data.schema.lookups:
        return fills
    rows = data.take(np.random.default_rng(0).permutation(len(data.y))[:_MOST_ROWS])
    if data.schema.classes is None and loss.link is not LOG:  # an outlier would swamp all effects
        rows = rows.take(outlyingness(rows) == 1)
    return fills | _first_lookups(rows.with_encodings(fills), loss, trends, required, len(data.y))


def _first_lookups(
    rows: Data, loss: Loss, trends: Mapping[str, int], required: Collection[str], n_rows: int
) -> dict[str, Lookup]:
    """They are factors around 1 where that fits better. One with a trend rises with its labels."""
    basis, lookups = _basis(rows), dict[str, Lookup]()
    for own, targets in _targets(rows, rows.schema.lookups, loss):
        fits = (_additive_model(rows, basis, own, required, *target) for target in targets)
        _, posteriors, are_factors = min(fits, key=lambda fit: fit[0])
        for name, posterior in zip(own, posteriors, strict=False):
            lookup: Any = rows.schema.encodings[name]
            values = np.append(posterior.values - posterior.default, 0) * trends.get(name, 1)
            if name in trends:
                values[:-1] = rising(values[:-1], posterior.precisions, lookup)
            errors = posterior.errors
            if are_factors:
                values, errors = np.exp(values), errors * np.exp(values[:-1])
            charge = posterior.charge / n_rows
            lookup = replace(lookup, values=tuple(values[:-1]), default=values[-1], charge=charge)
            lookups[name] = merged(lookup, errors / 4, name in required)
    return lookups


def _targets(rows: Data, names: Sequence[str], loss: Loss) -> Iterator[tuple[list[str], list]]:
    """Lookups that are fitted together, and each target and link that they may be fitted to."""
    y, classes = rows.y, rows.schema.classes
    if classes is not None and len(classes) > 2:
        for number, label in enumerate(classes.tolist()):
            if own := [name for name in names if name.endswith(f": {label}]")]:
                yield own, [(1.0 * (y == number), "logit")]
    elif classes is not None:
        yield list(names), [(1.0 * (y > 0), "logit")]
    elif loss.link is LOG:
        yield list(names), [(y / y.mean(), "log")]
    else:
        y = y.clip(*np.quantile(y, [0.002, 0.998], method="nearest"))
        y = y / (np.abs(y).max() or 1)
        yield list(names), [(y, "identity"), *[(y, "log of target")] * bool(y.min() > 0)]


def _basis(rows: Data) -> np.ndarray:
    """A level, and a broken line in each quantity. Labels with a lookup are left to that."""
    encodings = rows.schema.encodings
    looked_up = {encodings[name].column for name in rows.schema.lookups}
    wanted = [
        name not in rows.schema.factors or encodings[name].column not in looked_up
        for name in rows.names
    ]
    X = rows.X[:, np.array(wanted) & (np.ptp(rows.X, axis=0) > 0)]
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    target = rows.y / (np.abs(rows.y).max() or 1)
    X = X[:, np.argsort(-np.abs(target @ X), kind="stable")[:_MOST_COLUMNS]]
    count = min(len(X) // (_ROWS_FOR_A_KNOT * X.shape[1] + 1), _MOST_KNOTS)
    knots = np.quantile(X[:2000], np.linspace(0, 1, count + 2)[1:-1], axis=0) if X.size else ()
    bends = (np.maximum(X - knot, 0)[:, (X.min(0) < knot) & (knot < X.max(0))] for knot in knots)
    return np.column_stack([np.ones(len(X)), X, *bends])


def _additive_model(
    rows: Data,
    basis: np.ndarray,
    names: Sequence[str],
    required: Collection[str],
    y: np.ndarray,
    link: str,
) -> tuple[float, list[Posterior], bool]:
    """Its negative log-likelihood for each row, if the errors are normal, and its lookups."""
    are_factors = link == "log of target"
    y = np.log(y) if are_factors else y
    unit = rows._replace(y=y).spread_about(y.mean(), False) if link != "logit" else 1.0
    tables = [table_of(rows, name, y, required) for name in names]
    if rows.groups is not None:  # what the rows of a group share is no evidence about a label
        tables.append(Table(rows.groups, y, np.zeros(rows.groups.max() + 1)))
    tables = [table._replace(values=0 * table.values) for table in tables]
    mean = (rows.weights @ y + 1e-3 * (link == "logit")) / (len(y) + 2e-3)
    level = np.log(mean / (1 - mean)) if link == "logit" else 0.0 if link == "log" else mean
    coefficients = np.zeros(basis.shape[1])
    # The prior of a slope: together, the columns explain about all of the variance.
    ridge = np.append(0, np.full(len(coefficients) - 1, len(coefficients) / 4 / unit**2))
    for turn in range(_ROUNDS):
        line = basis @ coefficients
        output = level + line + sum(np.append(t.values, [0, 0])[t.codes] for t in tables)
        weights, errors = _working(y, output, link)
        roots = np.sqrt(rows.weights * weights)
        noise = 1.0 if link == "logit" else unit * max(np.std(roots * errors / unit), 1e-9)
        roots /= noise
        # A first round without them keeps the lookups from taking the quantities' part.
        used = [table._replace(slopes=roots) for table in tables] * bool(turn)
        step, posteriors = solve(basis * roots[:, None], used, roots * errors, ridge, coefficients)
        coefficients += step
        tables = [
            t._replace(values=p.values) for t, p in zip(used, posteriors, strict=True)
        ] or tables
    return np.log(noise) + are_factors * (y.mean() + _COST_OF_FACTORS), posteriors, are_factors


def _working(y: np.ndarray, output: np.ndarray, link: str) -> tuple[np.ndarray, np.ndarray]:
    """The weights and errors of Fisher scoring, with no step of more than 10 on a log scale."""
    if link not in ("log", "logit"):
        return np.ones(len(y)), y - output
    mean = np.exp(output if link == "log" else -np.logaddexp(0, -output))
    weights = np.maximum(mean if link == "log" else mean * (1 - mean), 1e-6)
    weights = np.maximum(weights, np.abs(y - mean) / 10)
    return weights, (y - mean) / weights
