"""Spreading runs over the cores of this machine, or over a Dask cluster.

Both yield each run as it finishes. A run that kills its worker takes others with it, so
those are tried again one at a time, and only a run that dies alone counts as failed.
"""

import copy
import importlib.metadata
import os
import signal
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from functools import cache
from typing import Any

import joblib

from sapwood.studies.problems import LoadedProblem
from sapwood.studies.run import Outcome, RunKey, run_once

Runs = dict[RunKey, tuple[LoadedProblem, Any, str]]
Finished = Generator[tuple[RunKey, Outcome]]

_version = cache(importlib.metadata.version)
_DIED = Outcome(failure="The run's process died: it crashed, ran out of memory or was killed.")


def run_locally(runs: Runs, n_jobs: int) -> Finished:
    waiting = dict(runs)
    while waiting:
        started: Runs = {}
        try:
            for key, outcome in _in_parallel(_moving(waiting, started), n_jobs):
                del started[key]
                yield key, outcome
        except BrokenExecutor:
            for key, arguments in started.items():
                try:
                    yield from _in_parallel(iter([(key, arguments)]), n_jobs)
                except BrokenExecutor:
                    yield key, _DIED


def _moving(waiting: Runs, started: Runs) -> Iterator[tuple[RunKey, Any]]:
    for key in list(waiting):
        started[key] = waiting.pop(key)
        yield key, started[key]


def _in_parallel(runs: Iterator[tuple[RunKey, Any]], n_jobs: int) -> Finished:
    parallel = joblib.Parallel(
        n_jobs,
        return_as="generator_unordered",
        batch_size=1,  # a run is stored as soon as it ends
        initializer=_follow_parent,
        initargs=(os.getpid(),),
    )
    return parallel(joblib.delayed(run_once)(key, *arguments) for key, arguments in runs)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # On Windows a launcher may stand between the two, and the parent's id never changes.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def run_on_dask(runs: Runs, address: str, software: dict[str, str]) -> Finished:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ImportError("a scheduler needs Dask: install Sapwood's `dask` extra") from error

    with Client(address, set_as_default=False) as client:
        # A table is sent once. As a task, unlike scattered data, it survives its worker.
        problems = {key.problem: problem for key, (problem, *_) in runs.items()}
        sent = {name: client.submit(copy.copy, p, pure=False) for name, p in problems.items()}

        def submit(key: RunKey) -> Any:
            arguments = key, sent[key.problem], *runs[key][1:]
            return client.submit(_run_with, software, *arguments, pure=False)

        keys = {submit(key): key for key in runs}
        suspects = []
        for future in as_completed(keys, loop=client.loop):
            key = keys.pop(future)
            try:
                yield key, future.result()
            except KilledWorker:
                suspects.append(key)
            future.release()
        for key in suspects:
            try:
                yield key, submit(key).result()
            except KilledWorker:
                yield key, _DIED


def _run_with(software: dict[str, str], *arguments: Any) -> Outcome:
    """Checked for every run, since workers may join a cluster at any time."""
    for package, wanted in software.items():
        if (found := _version(package)) != wanted:
            raise ValueError(f"a Dask worker has {package} {found}, but the study uses {wanted}")
    return run_once(*arguments)[1]
