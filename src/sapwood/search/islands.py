"""Islands: independent annealing chains that trade their best models between epochs."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from sapwood.formula import Node
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.terms.problem import Effort
from sapwood.kernels.terms.records import copied
from sapwood.kernels.terms.tuning import TUNING
from sapwood.kernels.threads import Threads
from sapwood.search import archives
from sapwood.search.subproblem import Subproblem

# JSON's own types, formulas, and arrays of models. It shares no array with the running search.
State = dict[str, Any]


class Workers:
    """Threads, unless the caller has chosen a joblib backend, such as a Dask cluster."""

    def __init__(self, threads: Threads, n_jobs: int | None) -> None:
        backend, _ = get_active_backend(prefer="threads")
        self._threads, self._n_jobs = threads, n_jobs
        self._is_remote = (
            not getattr(backend, "uses_threads", False) and joblib.effective_n_jobs(n_jobs) > 1
        )
        self.count = joblib.effective_n_jobs(n_jobs) if self._is_remote else threads.count

    def run(self, tasks: Sequence[partial]) -> list:
        if self._is_remote:
            return joblib.Parallel(self._n_jobs)(joblib.delayed(task)() for task in tasks)
        cancelled = threading.Event()
        return self._threads.map(lambda task: task(cancelled=cancelled), tasks, cancelled.set)


class Islands:
    """Each island explores one subproblem, its home. `best` holds an archive for each."""

    def __init__(
        self, subproblems: dict[str, Subproblem], homes: Sequence[str], rng: np.random.Generator
    ) -> None:
        self.subproblems, self._homes, self._rng = subproblems, list(homes), rng
        self.best = {
            name: subproblem.problem.empty_archive() for name, subproblem in subproblems.items()
        }
        self.n_rows = self.n_candidates = self.row_evaluations = self._n_epochs = 0
        self._own: list[np.ndarray] = []

    def use_rows(self, n_rows: int) -> None:
        """Start a layer. Scores from another layer say nothing about this one."""
        is_first, is_same, self.n_rows = self.n_rows == 0, self.n_rows == n_rows, n_rows
        for name, subproblem in self.subproblems.items():
            old = self.best[name]
            models = (
                self._first_models(name)
                if is_first
                else old[old["score"] < np.inf]
                if is_same
                else archives.front(old, "loss")
            )
            new = subproblem.problem.empty_archive()
            models = np.concatenate([new[1:2], models])
            archives.add(new, subproblem.problem.refit(models, n_rows, n_steps=4))
            self.best[name] = new  # only now, so that Ctrl-C never finds it empty
        self._own = []

    def _first_models(self, name: str) -> np.ndarray:
        return self.best[name][1:2]

    def offer(self, formula: Sequence[Node], name: str) -> None:
        """Let a formula, in the user's variables, compete in a subproblem and be improved."""
        if (model := self.subproblems[name].from_formula(formula)) is not None:
            self._admit(model, name)

    def _admit(self, models: np.ndarray, name: str) -> None:
        fitted = self.subproblems[name].problem.refit(models, self.n_rows, n_steps=12)
        archives.add(self.best[name], fitted)
        if self._own and name in self._homes:
            archives.add(self._own[self._homes.index(name)], fitted)

    def advance(self, work: float, seconds: float, workers: Workers) -> None:
        homes = self._homes
        if not self._own or self._n_epochs % TUNING.epochs_between_migrations == 0:
            self._own = [copied(self.best[name]) for name in homes]
        self._n_epochs += 1
        # If time runs short, each island gets its turn, and none takes it all.
        share = seconds / -(-len(homes) // workers.count)
        tasks = [
            partial(
                self.subproblems[name].problem.explore,
                archive,
                self.n_rows,
                new_stream(self._rng),
                work / len(homes),
                share,
            )
            for name, archive in zip(homes, self._own, strict=True)
        ]
        results: list[tuple[np.ndarray, Effort]] = workers.run(tasks)
        self._own = [archive for archive, _ in results]
        for name, (archive, effort) in zip(homes, results, strict=True):
            self.best[name] = archives.merged([self.best[name], archive])
            self.n_candidates += effort.n_candidates
            self.row_evaluations += effort.row_evaluations

    def state(self) -> State:
        return {
            "random": self._rng.bit_generator.state,
            "homes": self._homes,
            "best": {name: copied(archive) for name, archive in self.best.items()},
            "own": [copied(archive) for archive in self._own],
            "rows": self.n_rows,
            "epochs": self._n_epochs,
            "candidates": self.n_candidates,
            "row_evaluations": self.row_evaluations,
        }

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["random"]
        self._homes, self.best, self._own = state["homes"], state["best"], state["own"]
        self.subproblems = {name: self.subproblems[name] for name in self.best}
        self.n_rows, self._n_epochs = int(state["rows"]), int(state["epochs"])
        self.n_candidates, self.row_evaluations = state["candidates"], state["row_evaluations"]
        homes = zip(self._homes, self._own, strict=bool(self._own))
        for name, archive in [*self.best.items(), *homes]:
            self.subproblems[name].problem.check_archive(archive)
