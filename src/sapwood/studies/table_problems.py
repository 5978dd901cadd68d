"""Problems whose rows are split from a table, in memory or in a file."""

import hashlib
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.model_selection import train_test_split

from sapwood.studies.problems import NO_UNKNOWN_KEYS, LoadedProblem, RunData, Subset, Task
from sapwood.tables import ReadOptions, load_dataset


@dataclass(frozen=True, kw_only=True, eq=False, config=NO_UNKNOWN_KEYS)
class _Split:
    task: Task | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.25
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def _splitter(self, X: Any, y: Any) -> _TableSplitter:
        if self.test_fraction + self.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no rows for training")
        if np.ndim(X) != 2 or np.ndim(y) != 1 or len(X) != len(y):
            raise ValueError("X must be a table, with one row for each value of y")
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(X).add_prefix("x")
        y = np.asarray(y)
        is_text = y.dtype.kind not in "biuf"
        if is_text and self.task == "regression":
            raise ValueError("regression needs a target of numbers")
        has_classes = is_text or len(np.unique(y)) == 2
        task = self.task or ("classification" if has_classes else "regression")
        if task == "classification" and y.dtype.kind == "f" and (y % 1).any():
            y = y.astype(str)  # scikit-learn takes no fractions as labels
        return _TableSplitter(Subset(X, y), task, self.test_fraction, self.validation_fraction)


@dataclass(frozen=True, eq=False, config=NO_UNKNOWN_KEYS)
class DataProblem(_Split):
    """A table in memory, split afresh for each seed, and stratified for classes.

    Parameters
    ----------
    name : str
        Its name in the results.
    X : array or DataFrame of shape (n_rows, n_columns)
        The features.
    y : array of shape (n_rows,)
        The target.
    task : {"regression", "classification"}, optional
        By default, a target that is text or has two values is classified.
    test_fraction, validation_fraction : float, default=0.25, 0
        The shares of all rows that are held out.
    """

    name: str
    X: Any = field(repr=False)
    y: Any = field(repr=False)

    def load(self, data_dir: Path | None = None) -> LoadedProblem:
        """Check the table, and settle its task.

        Parameters
        ----------
        data_dir : Path, optional
            Not used.

        Returns
        -------
        LoadedProblem
            Its `sample(seed)` gives the training, validation and test rows.
        """
        return self._splitter(self.X, self.y)


@dataclass(frozen=True, eq=False, config=NO_UNKNOWN_KEYS)
class TableProblem(_Split):
    """A table in a file, read as `sapwood fit` reads it and split afresh for each seed.

    Parameters
    ----------
    name : str
        Its name in the results.
    table : path
        The file.
    target : str or int
        The column to predict.
    features : tuple of str or int, optional
        The only columns to use.
    ignore : tuple of str or int, optional
        Columns to leave out.
    options : ReadOptions, optional
        How to read the file.
    task : {"regression", "classification"}, optional
        By default, a target that is text or has two values is classified.
    test_fraction, validation_fraction : float, default=0.25, 0
        The shares of all rows that are held out.
    """

    name: str
    table: Path
    target: str | int
    features: tuple[str | int, ...] | None = None
    ignore: tuple[str | int, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)

    def load(self, data_dir: Path | None = None) -> LoadedProblem:
        """Read the table, and settle its task.

        Parameters
        ----------
        data_dir : Path, optional
            Where to look for the file by its name, if it is not at `table`.

        Returns
        -------
        LoadedProblem
            Its `sample(seed)` gives the training, validation and test rows.
        """
        path = self.table
        if data_dir is not None and not path.exists():
            path = data_dir / path.name
        dataset = load_dataset(
            path, self.target, features=self.features, ignore=self.ignore, options=self.options
        )
        return self._splitter(dataset.X, dataset.y)._replace(notes=tuple(dataset.notes))


class _TableSplitter(NamedTuple):
    rows: Subset
    task: Task
    test_fraction: float
    validation_fraction: float
    notes: tuple[str, ...] = ()

    def definition(self) -> dict[str, Any]:
        # The values count, not the file: a table may be moved, or saved in another format.
        digest = hashlib.sha256()
        for values in (*(column for _, column in self.rows.X.items()), self.rows.y):
            if values.dtype.kind in "biuf":
                digest.update(np.asarray(values, dtype="<f8").tobytes())
            else:
                digest.update("\0".join(map(str, values)).encode())
        return {
            "columns": [str(column) for column in self.rows.X],
            "rows": len(self.rows.y),
            "values": digest.hexdigest(),
            "task": self.task,
            "test_fraction": self.test_fraction,
            "validation_fraction": self.validation_fraction,
        }

    def sample(self, seed: int) -> RunData:
        train, test = self._divide(self.rows, self.test_fraction, seed)
        validation = None
        if self.validation_fraction:
            share = self.validation_fraction / (1 - self.test_fraction)
            train, validation = self._divide(train, share, seed)
        return RunData(train, validation, test)

    def _divide(self, rows: Subset, share: float, seed: int) -> tuple[Subset, Subset]:
        classes = rows.y if self.task == "classification" else None
        X_kept, X_out, y_kept, y_out = train_test_split(
            *rows, test_size=share, random_state=seed, stratify=classes
        )
        return Subset(X_kept, y_kept), Subset(X_out, y_out)
