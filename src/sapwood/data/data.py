"""`Data`: the rows that a model is fitted on, with their weights and groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.encodings import Encoding, Lookup
from sapwood.data.inputs import Input
from sapwood.data.schema import Schema

_MOST_CELLS_TO_SORT = 50_000
_MOST_COPIES = 4


class Data(NamedTuple):
    """Finite, encoded rows.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_variables)
    y : ndarray of shape (n_rows,)
        Numbers, or the position of each row's class.
    weights : ndarray of shape (n_rows,)
        Their mean is 1.
    schema : Schema
    groups : ndarray of int or None
        Rows with one number stay on one side of a split.
    given_weights : ndarray or None
        The user's own, for a loss that takes them as an argument. `weights` are then even.
    cases : float
        How many cases a weight of 1 stands for, where the weights are frequencies.
    labels : ndarray or None
        What the user calls each row.
    codes : ndarray of shape (n_rows, n_fitted) or None
        For each of the schema's `fitted` variables, the position of the row's label, or 0 where a
        number is missing. It is negative for any other row.
    """

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    schema: Schema
    groups: np.ndarray | None = None
    given_weights: np.ndarray | None = None
    cases: float = 1.0
    labels: np.ndarray | None = None
    codes: np.ndarray | None = None

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, names: Sequence[str], weights: Any = None) -> Data:
        """Rows whose columns are known only by their names."""
        weights = np.ones(len(y)) if weights is None else weights
        return cls(X, y, weights, Schema(tuple(map(Input, names))))

    @property
    def names(self) -> tuple[str, ...]:
        return self.schema.variables

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.X.T, strict=True))

    @property
    def weights_for_loss(self) -> Any:
        return 1.0 if self.given_weights is None else self.given_weights

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        return len(self.y) ** 2 / float(np.square(self.weights).sum())

    def spread_about(self, centre: float, robust: bool) -> float:
        """The target's standard deviation, by the median if `robust`. It is never 0."""
        largest = float(np.abs(self.y).max()) or 1.0
        deviations = np.abs(self.y - centre) / largest  # so that their squares cannot overflow
        typical = 1.4826 * np.median(deviations) if robust else 0.0
        return float(typical or np.sqrt(np.mean(self.weights * deviations**2))) * largest or 1.0

    def take(self, rows: np.ndarray | slice, normalise: bool = True) -> Data:
        parts: Any = (part[rows] if isinstance(part, np.ndarray) else part for part in self)
        taken = Data(*parts)
        return taken._replace(weights=taken.weights / taken.weights.mean()) if normalise else taken

    def with_columns(self, X: np.ndarray, names: Sequence[str]) -> Data:
        return self._replace(X=X, schema=Schema(tuple(map(Input, names))), codes=None)

    def only(self, names: Collection[str]) -> Data:
        """With just these variables."""
        inputs = (
            replace(one, given={n: e for n, e in one.encodings.items() if n in names})
            for one in self.schema.inputs
        )
        schema = replace(self.schema, inputs=tuple(one for one in inputs if one.variables))
        X = self.X[:, [self.names.index(name) for name in schema.variables]]
        codes = np.array([self.codes_of(name) for name in schema.fitted]).reshape(-1, len(X)).T
        return self._replace(X=np.asfortranarray(X), schema=schema, codes=codes)

    def codes_of(self, name: str) -> np.ndarray:
        return np.asarray(self.codes)[:, self.schema.fitted.index(name)]

    def with_encodings(self, changed: Mapping[str, Encoding]) -> Data:
        """With other values in some lookups, or in the place of missing numbers."""
        changed = {n: e for n, e in changed.items() if vars(e) != vars(self.schema.encodings[n])}
        X = self.X.copy("K") if changed else self.X
        for name, encoding in changed.items():
            column, codes = X[:, self.names.index(name)], self.codes_of(name)
            if isinstance(encoding, Lookup):
                column[:] = encoding.at(codes)
            else:
                column[codes == 0] = encoding(np.array([np.nan]))
        return self._replace(X=X, schema=self.schema.with_encodings(changed))

    def _settings(self) -> Iterator[np.ndarray]:
        """Each column, the same whatever has been fitted of its encoding."""
        for name, column in self.columns.items():
            if name in self.schema.fitted:
                codes = self.codes_of(name)
                column = codes if name in self.schema.factors else np.where(codes, column, 0)
            yield column

    def weighted(self, weights: np.ndarray, for_loss: bool = False) -> Data:
        """With a user's weights. Rows that have none go, and copies of a row become weight."""
        data = self._replace(weights=weights)
        if not weights.all():
            data = data.take(np.flatnonzero(weights), normalise=False)
        if for_loss:
            return data._replace(weights=np.ones(len(data.y)), given_weights=data.weights)
        if data.groups is None and data.X.size <= _MOST_CELLS_TO_SORT:
            data, firsts = data._sorted_copies()
            if firsts is not None:
                data = data.take(firsts)._replace(weights=np.add.reduceat(data.weights, firsts))
        weights = data.weights / data.weights.max()
        return data._replace(weights=weights / weights.mean())

    def cases_in_a_row(self, weights: np.ndarray) -> float:
        """Whole weights count cases wherever the same rows, written out, would be replicates."""
        if (weights % 1).any() or weights.max() == 1 or self.X.size > _MOST_CELLS_TO_SORT:
            return 1.0
        _, firsts = self.take(np.flatnonzero(weights))._sorted_copies()
        return float(weights[weights > 0].mean()) if firsts is None else 1.0

    def _sorted_copies(self) -> tuple[Data, np.ndarray | None]:
        """The rows in order, and the first of each set of copies.

        The second is None where equal rows are real replicates: if equal inputs also come with
        different targets, or if the columns have so few values that rows must repeat.
        """
        data = self.take(np.lexsort((self.y, *self._settings())), normalise=False)
        X = np.column_stack(list(data._settings()))
        is_new = np.append(True, (X[1:] != X[:-1]).any(axis=1))
        if (np.diff(data.y)[~is_new[1:]] != 0).any():
            return data, None
        firsts = np.flatnonzero(is_new)
        most_values = max(len(np.unique(column)) for column in X[firsts].T)
        if len(firsts) < len(is_new) / _MOST_COPIES or most_values < max(8, 0.8 * len(firsts)):
            return data, None
        return data, firsts

    def moments(self) -> list[float]:
        """A few weighted moments, which tell these rows from others whatever their order."""
        sizes = np.abs(self.schema.ranges).max(axis=0).clip(1e-300)
        sizes[[name in self.schema.factors for name in self.names]] = 1
        factors = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes
        parts = map(np.multiply, factors, self._settings(), strict=True)
        mixture = sum(parts) if self.schema.fitted else self.X @ factors
        largest, weights = np.abs(self.y).max() or 1.0, self.weights * self.weights_for_loss
        values = np.array([mixture, self.y / largest])
        covariance = np.cov(values, aweights=weights, bias=True)
        return [float(largest), *np.average(values, 1, weights).tolist(), *covariance.flat]
