"""Where the islands run."""

import threading
from collections.abc import Sequence
from functools import partial

import joblib
from joblib.parallel import get_active_backend

from sapwood.kernels.threads import Threads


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
