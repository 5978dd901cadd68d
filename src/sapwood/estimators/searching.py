"""What the estimators of the default search share: the budget, the front, and checkpoints."""

import copy
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sapwood.estimators.base import FormulaEstimator
from sapwood.estimators.checkpoints import Progress, Resumable
from sapwood.kernels.threads import Threads, count_threads, one_blas_thread
from sapwood.learning import Constraints, Generation
from sapwood.learning.checks import check_integer, check_number
from sapwood.learning.objective import Sample
from sapwood.operators import PROTECTED, find_operators
from sapwood.search.core.budget import Budget, default_work
from sapwood.search.core.epochs import EpochSearch, NoFormula
from sapwood.search.core.settings import Settings
from sapwood.search.core.workers import Workers

DEFAULT_OPERATORS = "+ - * / square sqrt pow exp log sin cos tanh asin min max"
LARGEST_SIZE = 200
SECONDS_BETWEEN_CHECKPOINTS = 15.0

File = str | PathLike[str]


class Job(NamedTuple):
    """One call of `fit`, with its arguments checked."""

    settings: Settings
    train: Sample
    validation: Any = None


class SearchEstimator(FormulaEstimator):
    operators: Any
    max_size: int
    effort: float | None
    time_limit: float | None
    constraints: Constraints | None
    n_islands: int
    front_: pd.DataFrame
    notes_: list[str]
    _progress: Progress | None = None

    def _search(self, job: Job, budget: Budget, workers: Workers, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def _conclude(self, search: Any, job: Job, rng: np.random.Generator, hurried: bool) -> None:
        """Set the fitted attributes from what the search has found so far."""
        raise NotImplementedError

    def _seconds_to_conclude(self, time_limit: float, train: Sample) -> float:
        raise NotImplementedError

    def _choose(self, row: int) -> None:
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        if protected := set(find_operators(self.operators)) & set(PROTECTED.values()):
            raise ValueError(
                f"operators: {min(op.name for op in protected)} is for classic GP. This search "
                "keeps poles out by interval arithmetic, so use the plain operator."
            )
        check_integer("max_size", self.max_size, 1, LARGEST_SIZE)
        for name in ("effort", "time_limit"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, exclusive=True)
        check_integer("n_islands", self.n_islands, 1, 4096)
        if not isinstance(self.constraints, Constraints | None):
            raise ValueError(
                f"constraints must be Constraints(...) or None, not {self.constraints!r}."
            )

    def _stopped_search(self) -> Progress:
        check_is_fitted(self)
        if self._progress is None:
            raise ValueError("There is nothing to resume: this model's search ran to its end.")
        return self._progress

    def _fit(
        self,
        prepare: Callable[[np.random.Generator], Job],
        checkpoint: File | None,
        progress: Progress | None = None,
    ) -> Self:
        started = time.monotonic()
        self.check_parameters()
        if not isinstance(checkpoint, str | PathLike | None):
            raise ValueError(f"checkpoint must be a file's path or None, not {checkpoint!r}.")
        if checkpoint is not None and not Path(checkpoint).expanduser().parent.is_dir():
            raise ValueError(f"checkpoint: there is no folder {Path(checkpoint).parent}.")
        rng = self._generator()
        with _clear_error_if_damaged():
            if progress:
                rng.bit_generator.state = progress["seed"]
            planned = float(progress["planned_work"]) if progress else 0.0
        seed, job = dict(rng.bit_generator.state), prepare(rng)
        self._progress = progress
        loading = time.monotonic()
        job.settings.prepare_kernels()
        started += time.monotonic() - loading

        with Threads(count_threads(self.n_jobs)) as threads, one_blas_thread():
            workers = Workers(threads, self.n_jobs)
            budget = self._budget(job.train, started, workers.count, planned)
            search = self._search(job, budget, workers, rng)
            run = Resumable(search, [job.train, job.validation and job.validation.rows], seed)
            if progress:
                with _clear_error_if_damaged():
                    run.restore(progress, self._columns())
            self._run(run, search, job, rng, checkpoint)
        for note in self.notes_:
            warnings.warn(note, stacklevel=3)
        return self

    def _run(
        self,
        run: Resumable,
        search: EpochSearch,
        job: Job,
        rng: np.random.Generator,
        checkpoint: File | None,
    ) -> None:
        saved_at = time.monotonic()

        def keep(hurried: bool) -> None:
            self._conclude(search, job, copy.deepcopy(rng), hurried)
            was_stopped = self._progress is not None  # so the file, if any, is out of date
            self._progress = None if run.is_finished and not hurried else run.progress()
            if checkpoint is not None and (self._progress or was_stopped):
                try:
                    self.save(checkpoint)
                except (OSError, ValueError) as error:  # no reason to lose the search as well
                    warnings.warn(f"No checkpoint was written: {error}", stacklevel=2)

        def with_checkpoints() -> Iterator[Generation]:
            nonlocal saved_at
            for generation in run:
                yield generation
                if checkpoint and time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    with suppress(NoFormula):
                        keep(hurried=True)
                    saved_at = time.monotonic()

        try:
            self._follow(with_checkpoints(), lambda now: search.budget.progress)
            keep(hurried=False)
        except KeyboardInterrupt:  # it goes on up, but the best so far is kept
            with suppress(NoFormula):
                keep(hurried=True)
            raise

    def _budget(self, train: Sample, started: float, n_workers: int, planned: float) -> Budget:
        work = None
        if self.effort is not None or self.time_limit is None:
            work = (self.effort or 1) * default_work(len(train.y))
        if self.time_limit is None:
            return Budget(work, None, n_workers, planned=planned)
        reserve = self._seconds_to_conclude(self.time_limit, train)
        return Budget(work, started + self.time_limit, n_workers, reserve, planned)

    def choose(self, row: int) -> Self:
        """Make another row of `front_` the model."""
        check_is_fitted(self)
        check_integer("row", row, -len(self.front_), len(self.front_) - 1)
        self._choose(int(row) % len(self.front_))
        return self


@contextmanager
def _clear_error_if_damaged() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot resume: {error}.") from None
