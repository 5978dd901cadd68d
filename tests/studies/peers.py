"""Small estimators and studies for the tests. Worker processes import them from here."""

import os
import time
from pathlib import Path

import numpy as np
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, RegressorMixin

from sapwood.studies import Method, run_study

TINY = {"population_size": 40, "n_generations": 12}
GP = Method("gp", params=TINY)
GPLL = Method("gpll", params=TINY)


def run(study, folder, **options):
    return run_study(study, folder, **{"n_jobs": 1, "verbose": False} | options)


def assert_same_runs(first, second):
    assert_frame_equal(
        first.runs.drop(columns="seconds"), second.runs.drop(columns="seconds"), check_exact=True
    )


class Probe(RegressorMixin, BaseEstimator):
    """Predicts a seeded constant. Files in `folder` log its fits and make it misbehave.

    For seed 3, the file "raise-3" makes it fail, "wait-3" holds it until the file is gone,
    "die-3" kills its process, and "die-once-3" does so one time.
    """

    def __init__(self, folder=None, random_state=None):
        self.folder = folder
        self.random_state = random_state

    def fit(self, X, y):
        folder, seed = Path(self.folder), self.random_state
        with (folder / "fits").open("a") as log:
            log.write(f"{seed} {os.getpid()} {X.sum()} {y.sum()}\n")
        if (folder / f"raise-{seed}").exists():
            raise RuntimeError("told to\nfail")
        if (folder / f"die-once-{seed}").exists():
            (folder / f"die-once-{seed}").unlink()
            os._exit(1)
        if (folder / f"die-{seed}").exists():
            os._exit(1)
        wait_until(lambda: not (folder / f"wait-{seed}").exists())
        self.constant_ = np.random.default_rng(seed).normal(y.mean())
        return self

    def predict(self, X):
        return np.full(len(X), self.constant_)


def probe(folder, name="probe"):
    return Method(name, Probe(str(folder)))


def fits(folder):
    """The seed, process and sums of the data of each fit so far."""
    log = folder / "fits"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
