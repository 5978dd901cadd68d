"""Repeating, stopping and copying fits. Saving and resuming are in tests/estimators and models."""

import _thread
import copy
import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from user_cases.subjects import (
    KINDS,
    SEARCHES,
    fitted,
    for_each,
    formulas,
    law,
    outputs,
    quality,
    quick,
    target_for,
)

from sapwood import GeneticClassifier, GeneticRegressor
from sapwood.kernels.terms import annealing

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")

X, Y = law(noise=0.5)


def every_result(**settings):
    return repr([formulas(fitted(kind, X, Y, **settings)) for kind in KINDS])


def test_a_seed_gives_one_result_on_threads_and_under_another_hash_seed():
    expected = every_result()
    assert every_result(n_jobs=2) == expected
    program = "from user_cases.test_running import every_result; print(every_result())"
    printed = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        text=True,
    )
    assert printed.strip() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere fork is missing or unsafe")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork():
    expected = every_result(n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(every_result, kwds={"n_jobs": 2}).get(300) == expected


@for_each()
def test_copies(kind, tmp_path):
    model = fitted(kind, X, Y)
    joblib.dump(model, tmp_path / "model")
    for other in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model"),
        copy.deepcopy(model),
        clone(model).fit(X, target_for(model, Y)),
    ):
        np.testing.assert_array_equal(outputs(other, X), outputs(model, X))


@for_each(*KINDS[1:3], GeneticClassifier)
def test_a_grid_search_in_worker_processes(kind):
    model = quick(kind)
    search = GridSearchCV(
        model, {"random_state": [0, 1]}, cv=2, n_jobs=2, scoring=quality, error_score="raise"
    )
    y = target_for(model, Y) + 0.0
    assert formulas(search.fit(X, y).best_estimator_) == formulas(
        model.set_params(**search.best_params_).fit(X, y)
    )


@pytest.fixture
def slices(monkeypatch):
    """A record for each call of the annealing kernel, the longest step that nothing can stop."""
    walk, calls = annealing.anneal, []

    def counted(chain, archive, goal):
        before = chain["spent"][0]
        walk(chain, archive, goal)
        calls.append(chain["spent"][0] - before)

    monkeypatch.setattr(annealing, "anneal", counted)
    return calls


@for_each(*SEARCHES)
def test_a_time_limit_holds_on_a_long_table(kind, slices, monkeypatch):
    """The clock counts work, at a tenth of the usual speed."""
    X, y = law(200_000, noise=0.5)
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: 1e-8 * sum(slices))
        model = fitted(kind, X, y, effort=None, time_limit=2)
        assert 0.5 < time.monotonic() < 2.5
    assert quality(model, X, y) > 0.93


@for_each()
def test_ctrl_c_keeps_the_best_so_far_and_ends_a_loop_of_fits(kind, slices):
    seen = []

    def press(now):
        seen.append(now.generation)
        if now.generation == 2:
            threading.Thread(target=_thread.interrupt_main).start()

    endless = {"effort": 1e6} if kind in SEARCHES else {"n_generations": 10**9, "sampling": None}
    models = [quick(kind, callback=press, n_jobs=2, **endless) for _ in range(2)]
    with pytest.raises(KeyboardInterrupt):
        for model in models:
            model.fit(X, target_for(model, Y))
    assert seen.count(0) == 1 and max(slices, default=0) < 2e8  # about 0.2 s
    assert quality(models[0], X, Y) > 0.2


def memory_in_use():
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


@for_each()
def test_memory_stays_level_over_many_fits(kind, traced):
    tiny = {"effort": 0.001} if kind in SEARCHES else {"n_generations": 2}
    X, y = law(1000)
    levels = []
    for n_fits in (2, 4):
        for seed in range(n_fits):
            fitted(kind, X + seed, y, **tiny)
        levels.append(memory_in_use())
    assert levels[1] - levels[0] < 4 * X.to_numpy().nbytes


def test_over_many_generations_only_the_history_grows(traced):
    levels = []

    def measure(now):
        if now.generation in (500, 2000):
            levels.append(memory_in_use())

    settings = {"population_size": 50, "max_depth": 6, "sampling": None}
    fitted(GeneticRegressor, X, Y, n_generations=2000, callback=measure, **settings)
    assert (levels[1] - levels[0]) / 1500 < 2000


def test_with_no_elite_a_classifier_is_the_best_of_the_run():
    wild = {"crossover_probability": 0, "mutation_probability": 1, "tournament_size": 1}
    model = fitted(GeneticClassifier, X, Y, n_elites=0, fitness="error", **wild)
    losses = model.history_.train_loss
    assert 1 - quality(model, X, Y) == pytest.approx(losses.min()) and losses.idxmin() < 15


@for_each(*SEARCHES, GeneticClassifier)
def test_only_unary_operators_one_column_and_depth_one(kind):
    X, y = law()[0][["a"]] - 1.5, np.sin(law()[0].a - 1.5)
    shallow = {} if kind in SEARCHES else {"max_depth": 1}
    assert quality(fitted(kind, X, y, operators="sin sqrt", **shallow), X, y) > 0.8
