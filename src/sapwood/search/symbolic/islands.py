"""Islands: independent walks that trade their best models between epochs."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from sapwood.formula import Node
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.terms.landscape import Effort
from sapwood.kernels.terms.records import LAWLIKE
from sapwood.kernels.threads import Threads
from sapwood.search.symbolic import archives
from sapwood.search.symbolic.views import View

_PLAN = ("safe", "log", "safe", "free", "square", "log", "safe", "inverse")
_EPOCHS_APART = 5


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
    """Each island explores one view. "safe" is the target itself, under interval checks."""

    def __init__(self, views: dict[str, View], count: int, rng: np.random.Generator) -> None:
        self.views, self._rng, self._count = views, rng, count
        self.best = {name: view.landscape.empty_archive() for name, view in views.items()}
        self.n_rows = self.n_candidates = self.row_evaluations = 0
        self._own: list[np.ndarray] = []
        self._n_epochs = 0
        self._sent: dict[str, np.ndarray] = {}  # by size, the loss that a model must beat to travel

    @property
    def least_loss(self) -> float:
        return min(archives.envelope(best, "loss")["loss"][-1] for best in self.best.values())

    def _homes(self) -> list[str]:
        planned = (_PLAN[island % len(_PLAN)] for island in range(self._count))
        return [name if name in self.views else "safe" for name in planned]

    def use_rows(self, n_rows: int) -> None:
        """Start a layer. Scores from another layer say nothing about this one."""
        is_first, self.n_rows = self.n_rows == 0, n_rows
        for name, view in self.views.items():
            models = (
                self.best[name][1:2] if is_first else archives.envelope(self.best[name], "loss")
            )
            if is_first and name == "log" and (power_law := view.power_law()) is not None:
                models = np.concatenate([models, power_law])
            archive = view.landscape.empty_archive()
            archives.add(archive, view.landscape.refit(models, n_rows, n_steps=4))
            self.best[name] = archive
        self._own, self._sent = [], {}

    def keep_only_safe(self) -> None:
        if len(self.views) > 1:
            self.views, self.best = {"safe": self.views["safe"]}, {"safe": self.best["safe"]}
            self._own = []

    def offer(self, formula: Sequence[Node]) -> None:
        """Let a formula for the target, in the user's variables, compete and be improved."""
        for name, view in self.views.items():
            model = view.from_formula(formula) if view.transform == "free" else None
            if model is not None:
                self._admit(name, view.landscape.refit(model, self.n_rows, n_steps=12))

    def _admit(self, name: str, models: np.ndarray) -> None:
        archives.add(self.best[name], models)
        if self._own and name in self._homes():
            archives.add(self._own[self._homes().index(name)], models)

    def advance(self, work: float, seconds: float, workers: Workers) -> None:
        homes = self._homes()
        if not self._own or self._n_epochs % _EPOCHS_APART == 0:
            self._own = [self.best[name].copy() for name in homes]
        self._n_epochs += 1
        # If time runs short, each island gets its turn, and none takes it all.
        share = seconds / -(-self._count // workers.count)
        tasks = [
            partial(
                self.views[name].landscape.explore,
                archive,
                self.n_rows,
                new_stream(self._rng),
                work / self._count,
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
        self._bring_back()

    def _bring_back(self) -> None:
        """Translating a model takes as long as a hundred steps, so only clear advances travel."""
        for name, view in self.views.items():
            sent = self._sent.setdefault(name, np.full(len(self.best[name]), LAWLIKE))
            for model in archives.knees(self.best[name]) if name != "safe" else ():
                if model["loss"] < sent[model["size"]]:
                    sent[model["size"] :] = np.minimum(sent[model["size"] :], 0.7 * model["loss"])
                    with suppress(ArithmeticError, ValueError):  # a constant beyond float64
                        for formula in view.readings(model):
                            self.offer(formula)
