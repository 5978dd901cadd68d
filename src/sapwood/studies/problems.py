"""What turns a seed into training, validation and test rows, and the problem of a formula."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, FiniteFloat
from pydantic.dataclasses import dataclass

from sapwood.formula import Formula

Task = Literal["regression", "classification"]

NO_UNKNOWN_KEYS = ConfigDict(extra="forbid")


class Subset(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray


class RunData(NamedTuple):
    """The data of one seed, which every method gets."""

    train: Subset
    validation: Subset | None
    test: Subset


class LoadedProblem(Protocol):
    """A problem that needs no file, so that it can be sent to any worker."""

    @property
    def task(self) -> Task: ...

    def sample(self, seed: int) -> RunData: ...

    def definition(self) -> dict[str, Any]:
        """Everything that the samples depend on, as JSON."""


class StudyProblem(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, data_dir: Path | None = None) -> LoadedProblem: ...


Ranges = Mapping[str, Annotated[tuple[FiniteFloat, ...], Field(min_length=2, max_length=3)]]

MAX_DRAWN_VALUES = 100_000_000


@dataclass(frozen=True, config=NO_UNKNOWN_KEYS)
class FormulaProblem:
    """Regression on points of a known formula.

    Parameters
    ----------
    name : str
        Its name in the results.
    formula : str
        The law, as `Formula.parse` reads it.
    ranges : mapping
        For each variable, `(low, high)` for uniform draws, or `(low, high, step)` for a grid.
    test_ranges : mapping, optional
        The same for the test rows. By default, `ranges`.
    train_rows, validation_rows, test_rows : int, default=200, 0, 1000
        The numbers of rows to draw. A grid sets its own number of training or test rows.
    noise : float, default=0
        The standard deviation of Gaussian noise on training and validation targets, as a share of
        the target's. Test targets have none.
    """

    name: str
    formula: str
    ranges: Annotated[Ranges, Field(min_length=1)]
    test_ranges: Ranges | None = None
    train_rows: Annotated[int, Field(ge=2)] = 200
    validation_rows: Annotated[int, Field(ge=0)] = 0
    test_rows: Annotated[int, Field(ge=1)] = 1000
    noise: Annotated[FiniteFloat, Field(ge=0)] = 0.0
    task: ClassVar[Task] = "regression"

    def __post_init__(self) -> None:
        if self.test_ranges is not None and set(self.test_ranges) != set(self.ranges):
            raise ValueError("test_ranges must name the same variables as ranges")
        _check_ranges(self.ranges, self.train_rows + self.validation_rows)
        _check_ranges(self.test_ranges or self.ranges, self.test_rows)

    def load(self, data_dir: Path | None = None) -> LoadedProblem:
        """Prepare the problem for a run.

        Parameters
        ----------
        data_dir : Path, optional
            Not used.

        Returns
        -------
        LoadedProblem
            Its `sample(seed)` gives the training, validation and test rows.
        """
        return self

    def definition(self) -> dict[str, Any]:
        """Describe the problem, so that a study can tell when it has changed.

        Returns
        -------
        dict
            Everything that the rows depend on, besides the seed.
        """
        return asdict(self) | {"columns": list(self.ranges)}

    def target(self, X: pd.DataFrame) -> np.ndarray:
        """Evaluate the law.

        Parameters
        ----------
        X : DataFrame
            A column for each variable.

        Returns
        -------
        ndarray of shape (n_rows,)
            The targets, without noise.
        """
        return Formula.parse(self.formula, columns=list(self.ranges))(X)

    def sample(self, seed: int) -> RunData:
        """Draw the rows of one run.

        Parameters
        ----------
        seed : int
            The same seed gives the same rows.

        Returns
        -------
        RunData
            `train`, `validation` (or None) and `test`, each a pair of `X` and `y`.
        """
        # Child streams: the data is independent of an estimator that is given the same seed,
        # and the test rows do not move when the number of training rows does.
        train_rng, validation_rng, test_rng = np.random.default_rng(seed).spawn(3)
        train = self._rows(self.ranges, self.train_rows, train_rng)
        test = self._rows(self.test_ranges or self.ranges, self.test_rows, test_rng)
        noise = self.noise * train.y.std()
        validation = None
        if self.validation_rows:
            box = {variable: bounds[:2] for variable, bounds in self.ranges.items()}
            X, y = self._rows(box, self.validation_rows, validation_rng)
            validation = Subset(X, validation_rng.normal(y, noise))
        # Shuffled, so that a prefix of a grid is no corner of it.
        order = train_rng.permutation(len(train.y))
        X = train.X.iloc[order].reset_index(drop=True)
        return RunData(Subset(X, train_rng.normal(train.y[order], noise)), validation, test)

    def _rows(self, ranges: Ranges, count: int, rng: np.random.Generator) -> Subset:
        bounds = [ranges[variable] for variable in self.ranges]
        if len(bounds[0]) == 3:
            axes = [low + step * np.arange(_steps(low, high, step)) for low, high, step in bounds]
            # A grid through 0 must hold 0, not the rounding error of a sum.
            axes = [np.where(abs(a) < 1e-9 * b[2], 0, a) for a, b in zip(axes, bounds, strict=True)]
            points = np.column_stack([a.ravel() for a in np.meshgrid(*axes, indexing="ij")])
        else:
            low, high = np.transpose(bounds)
            points = rng.uniform(low, high, (count, len(bounds)))
        X = pd.DataFrame(points, columns=list(self.ranges))
        with np.errstate(all="ignore"):
            y = self.target(X)
        if not np.isfinite(y).all():
            point = X[~np.isfinite(y)].iloc[0].items()
            where = ", ".join(f"{variable} = {value:g}" for variable, value in point)
            raise ValueError(f"the formula has no finite value at {where}; narrow the ranges")
        return Subset(X, y)


def count_rows(ranges: Ranges, rows: int) -> int:
    """The number of points in a grid, or else the `rows` that are drawn at random."""
    if any(len(bounds) == 2 for bounds in ranges.values()):
        return rows
    return math.prod(_steps(*bounds) for bounds in ranges.values())


def _steps(low: float, high: float, step: float) -> int:
    return math.floor(min((high - low) / step + 1e-9, MAX_DRAWN_VALUES)) + 1


def _check_ranges(ranges: Ranges, rows: int) -> None:
    for variable, (low, high, *step) in ranges.items():
        if not 0 < high - low < math.inf or (step and step[0] <= 0):
            raise ValueError(
                f"the range of {variable!r} must be [low, high] or [low, high, step], "
                "with low below high and a positive step"
            )
    lengths = {len(bounds) for bounds in ranges.values()}
    if len(lengths) > 1:
        raise ValueError("give a step for every variable (a grid) or for none (random points)")
    if count_rows(ranges, rows) * len(ranges) > MAX_DRAWN_VALUES:
        raise ValueError(f"rows times variables must be at most {MAX_DRAWN_VALUES:,}")
