"""What all learners share: encoding data, seeding, following a search, and showing its result."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sapwood._util.checks import check_integer
from sapwood.data import Data, Schema
from sapwood.data.encodings import Lookup, Number
from sapwood.data.schema import as_pandas, find_classes
from sapwood.formula import Formula
from sapwood.kernels.threads import plain_interrupts
from sapwood.learners.progress import show_progress
from sapwood.learners.saving import save
from sapwood.model import Candidate, Generation, Result
from sapwood.operators import Operators

MOST_ROWS = 100_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 2_000_000_000

File = str | PathLike[str]


class Learner:
    callback: Callable[[Generation], Any] | None
    operators: Operators
    verbose: bool
    n_jobs: int | None
    random_state: Any
    result_: Result
    _kind_of_model: ClassVar[tuple[str, str]]  # its task and its link
    _prefers_indicators: ClassVar[bool] = False  # to lookups, where a column has few labels

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(signature(cls).parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._get_param_names()}

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(parameters)
        return self

    def _check_fitted(self) -> None:
        assert hasattr(self, "result_")

    def _attributes(self, result: Result) -> dict[str, Any]:
        """The fitted attributes that only this kind of estimator has."""
        raise NotImplementedError

    def _expose(self, result: Result) -> None:
        schema = result.model.schema
        self.result_, self.history_, self.n_features_in_ = (
            result,
            result.history,
            len(schema.columns),
        )
        if schema.has_names:
            self.feature_names_in_ = np.array(schema.columns, dtype=object)
        if schema.classes is not None:
            self.classes_ = schema.classes
        used = result.model.variables
        encodings = {name: one for name, one in schema.encodings.items() if name in used}
        self.effects_ = {n: e.table() for n, e in encodings.items() if type(e) is Lookup}
        self.fills_ = {n: e.fill for n, e in encodings.items() if isinstance(e, Number)}
        self.__dict__.update(self._attributes(result))

    def check_parameters(self) -> None:
        """Check the parameters without any data. `fit` calls this first.

        Raises
        ------
        ValueError
            If one is wrong whatever the data.
        """
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function or None, not {self.callback!r}.")
        if self.n_jobs is not None:
            check_integer("n_jobs", self.n_jobs, -1024)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for all.")

    def save(self, path: str | PathLike[str], *, missing: Iterable[object] = ()) -> None:
        """Write the fitted model as JSON, for `sapwood.load` and `sapwood predict`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced in one step.
        missing : sequence, optional
            Values, such as -200, that `sapwood predict` is to take as missing.
        """
        self._check_fitted()
        save(self, path, missing)

    def encode(self, X: Any) -> pd.DataFrame:
        """Give `X` as the formulas see it.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        DataFrame
            Numbers under their variables' names, with lookups and indicators in the place of text,
            and with nothing missing.
        """
        values, index = self._all_values(X), X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, list(self.result_.model.schema.variables))

    def _named(self) -> Collection[str]:
        """The columns and variables that the parameters name, which must be there."""
        return ()

    def _data(self, X: Any, y: Any, schema: Schema | None = None) -> Data:
        """Unweighted rows: those of a new fit, or else further ones of a table with this schema."""
        _check_size(X)
        X, y, task = as_pandas(X), as_pandas(y), self._kind_of_model[0]
        if schema is None:
            # A fit that fails from here on must not leave a formula for other columns.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        table = self._table(X, schema)
        target = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
        y = self._target(y, len(table))
        if task == "regression":
            try:
                y = y.astype(np.float64, copy=False)
            except ValueError as error:
                raise ValueError(f"A regressor needs numbers as its target: {error}") from None
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
        schema = schema or Schema.of(
            table,
            hasattr(self, "feature_names_in_"),
            target,
            find_classes(y) if task == "classification" else None,
            self._named(),
            self._prefers_indicators,
            spread=np.abs(y - y.mean()).mean() * 1.25 if task == "regression" else 0.0,
        )
        y = schema.class_numbers(y) if task == "classification" else y
        values, codes = schema.encode(table)
        groups = group_numbers(table[schema.groups], len(y)) if schema.groups in table else None
        labels = table.index.to_numpy()
        return Data(values, y, np.ones(len(y)), schema, groups, labels=labels, codes=codes)

    def _table(self, X: Any, schema: Schema | None) -> pd.DataFrame:
        """`X` as a frame under the schema's names, which are its own if there is no schema yet."""
        if schema is None:
            self.feature_names_in_ = X.columns.to_numpy(object)
        return X

    def _target(self, y: Any, n_rows: int) -> np.ndarray:
        return np.asarray(y)

    def _validation(self, X_val: Any, y_val: Any, schema: Schema) -> Data | None:
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        return None if X_val is None else self._data(X_val, y_val, schema)

    def _values(self, X: Any, used: Collection[str] | None = None) -> np.ndarray:
        """New rows, by (row, variable). Only the model's variables are sure to be filled in."""
        if not hasattr(self, "result_"):
            self._check_fitted()
        model, schema = self.result_.model, self.result_.model.schema
        # scikit-learn's checks take longer than most formulas, so a clean array goes straight in.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.forc and X.size
        if is_plain and not schema.has_names and X.shape[1:] == (len(schema.columns),):
            cells = X.ravel("K")
            if schema.is_plain and math.isfinite(np.vdot(cells, cells)):
                return X
        table = self._table(as_pandas(X), schema)
        return schema.encode(table, model.variables if used is None else used)[0]

    def _all_values(self, X: Any) -> np.ndarray:
        self._check_fitted()
        return self._values(X, set(self.result_.model.schema.variables))

    def _generator(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.Generator):
            return np.random.default_rng(self.random_state.integers(2**63))
        if isinstance(self.random_state, int | np.integer):
            check_integer("random_state", self.random_state, 0)
            return np.random.default_rng(self.random_state)
        return np.random.default_rng(self._legacy_state().randint(2**31 - 1))

    def _legacy_state(self) -> np.random.RandomState:
        return np.random.RandomState()

    def _stopped_search(self) -> Result:
        self._check_fitted()
        if self.result_.progress is None:
            raise ValueError("There is nothing to resume: this model's search ran to its end.")
        return self.result_

    def _check_fit(self, checkpoint: File | None) -> None:
        self.check_parameters()
        if not isinstance(checkpoint, str | PathLike | None):
            raise ValueError(f"checkpoint must be a file's path or None, not {checkpoint!r}.")
        if checkpoint is not None and not Path(checkpoint).expanduser().parent.is_dir():
            raise ValueError(f"checkpoint: there is no folder {Path(checkpoint).parent}.")

    def _write_checkpoint(self, checkpoint: File) -> None:
        try:
            self.save(checkpoint)
        except (OSError, ValueError) as error:  # no reason to lose the search as well
            warnings.warn(f"No checkpoint was written: {error}", stacklevel=3)

    def _follow(self, search: Iterable[Generation], share: Callable[[Generation], float]) -> None:
        """Run a search to its end, or until the callback says stop. `share` is how far it is."""
        with plain_interrupts(), show_progress(share, enabled=bool(self.verbose)) as show:
            for generation in search:
                show(generation)
                if self.callback is not None and self.callback(generation):
                    break


def _set_formulas(estimator: Learner, formulas: Iterable[Formula]) -> None:
    result, front = estimator.result_, list(estimator.result_.front)
    front[result.choice] = Candidate(result.model.with_formulas(formulas))
    estimator._expose(replace(result, front=front))


# These are read from the result, so that they always are what predicts.
FORMULA = property(
    lambda self: self.result_.chosen.formula, lambda self, f: _set_formulas(self, [f])
)
FORMULAS = property(lambda self: list(self.result_.model.formulas), _set_formulas)


def _check_size(X: Any) -> None:
    """Goes by the shape alone: a view or a mapped file may be far larger than the memory."""
    match getattr(X, "shape", None):
        case (n_rows, n_columns) if (
            n_rows > MOST_ROWS or n_columns > MOST_COLUMNS or n_rows * n_columns > MOST_CELLS
        ):
            raise ValueError(
                f"X has {n_rows:,} rows and {n_columns:,} columns. A fit takes at most "
                f"{MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells."
            )


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
    codes = pd.factorize(np.asarray(groups))[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # each on its own


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(n_rows, sample_weight)
    if not np.isfinite(weights := np.asarray(sample_weight, np.float64)).all():
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have one value for each of the {n_rows} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return weights


def predicts_classes(model: Learner) -> bool:
    return model._kind_of_model[0] == "classification"
