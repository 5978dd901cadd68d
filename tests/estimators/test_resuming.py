import copy
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import make_friedman1

import sapwood
from sapwood import SymbolicClassifier, SymbolicRegressor
from sapwood.kernels.terms.problem import Problem
from sapwood.search import checkpoint
from sapwood.search.islands import Islands


def problem(name):
    X, y = make_friedman1(2000 if name == "long" else 200, n_features=5, noise=1, random_state=0)
    if name == "classes":
        return SymbolicClassifier(effort=0.2, random_state=0), X, np.digitize(y, [11, 17])
    if name == "law":
        y = np.exp(X[:, 0] * X[:, 1]) / np.sqrt(1 + X[:, 2] + X[:, 3] ** 2)
    return SymbolicRegressor(effort=0.2, random_state=0), X, y


def stopped(model, X, y, epoch, **options):
    stop = clone(model).set_params(callback=lambda now: now.generation >= epoch)
    return stop.fit(X, y, **options).set_params(callback=None)


def assert_same_run(one, other):
    assert one.front_.equals(other.front_) and one.choice_ == other.choice_
    assert one.history_.drop(columns="seconds").equals(other.history_.drop(columns="seconds"))


@pytest.mark.parametrize("name", ["noisy", "long", "law", "classes"])
def test_a_search_stopped_saved_and_loaded_goes_on_as_if_unbroken(name, tmp_path):
    model, X, y = problem(name)
    path = tmp_path / "model.json"
    stopped(model, X, y, 1, checkpoint=path)
    later = sapwood.load(path).set_params(callback=lambda now: now.generation >= 6)
    later.resume(X, y, checkpoint=path)
    sapwood.load(path).resume(X, y, checkpoint=path)
    assert_same_run(sapwood.load(path), model.fit(X, y))


def test_in_a_new_process_and_without_a_seed(tmp_path):
    model, X, y = problem("noisy")
    first = stopped(model.set_params(random_state=None), X, y, 2, checkpoint=tmp_path / "m.json")
    np.save(tmp_path / "rows.npy", np.column_stack([X, y]))
    program = (
        "import numpy, sapwood; rows = numpy.load('rows.npy');"
        "sapwood.load('m.json').resume(rows[:, :-1], rows[:, -1]).save('m.json')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_same_run(sapwood.load(tmp_path / "m.json"), first.resume(X, y))


@pytest.mark.parametrize("name", ["noisy", "classes"])
@pytest.mark.parametrize("n_epochs", [0, 4])
def test_ctrl_c_within_an_epoch(name, n_epochs, tmp_path, monkeypatch):
    model, X, y = problem(name)
    advance, countdown = Islands.advance, iter(range(n_epochs, -1, -1))

    def interrupted(*arguments):
        advance(*arguments)
        if not next(countdown):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Islands, "advance", interrupted)
        clone(model).fit(X, y, checkpoint=tmp_path / "m.json")
    assert_same_run(sapwood.load(tmp_path / "m.json").resume(X, y), model.fit(X, y))


def test_long_runs_write_checkpoints_that_change_nothing(tmp_path, monkeypatch):
    model, X, y = problem("noisy")
    path, seen = tmp_path / "m.json", []
    unbroken = clone(model).fit(X, y, checkpoint=path)
    assert not path.exists()

    def look(now):
        monkeypatch.setattr(
            "sapwood.model.checkpoint.SECONDS_BETWEEN_CHECKPOINTS", 99 * (now.generation != 3)
        )
        if now.generation == 4:
            seen.append(sapwood.load(path))

    assert_same_run(model.set_params(callback=look).fit(X, y, checkpoint=path), unbroken)
    assert_same_run(seen[0].resume(X, y), unbroken)
    with pytest.raises(ValueError, match="ran to its end"):
        sapwood.load(path).resume(X, y)


def test_an_unwritable_checkpoint_loses_no_model(tmp_path):
    model, X, y = problem("noisy")
    with pytest.raises(ValueError, match="no folder"):
        model.fit(X, y, checkpoint=tmp_path / "no" / "m.json")
    with pytest.warns(UserWarning, match="No checkpoint"):
        assert stopped(model, X, y, 2, checkpoint=tmp_path).score(X, y) > 0.7


def grid():
    X = np.array([(a, b) for a in range(1, 9) for b in range(1, 9)], float)
    return X, X[:, 0] * X[:, 1] + np.arange(64) * 7 % 5


@pytest.mark.parametrize("kind", ["numbers", "classes"])
@pytest.mark.parametrize("version", [1, 2])
def test_kept_checkpoints_go_on(kind, version):
    X, y = grid()
    y = y if kind == "numbers" else np.digitize(y, [10, 25])
    model = sapwood.load(Path(__file__).parent / "checkpoints" / f"format-{version}-{kind}.json")
    before = model.history_
    for other in [np.roll(y, 20), -100 * y if kind == "numbers" else 2 - y]:
        with pytest.raises(ValueError, match="differ"):
            model.resume(X, other)
    assert model.resume(X, y).score(X, y) > 0.85 and len(model.history_) > len(before)
    assert model.history_[: len(before)].equals(before)


@pytest.mark.parametrize("name", ["law", "classes"])
def test_another_release_goes_on_from_the_front(name, tmp_path, monkeypatch):
    model, X, y = problem(name)
    first = stopped(model, X, y, 6, checkpoint=tmp_path / "m.json")
    monkeypatch.setattr(checkpoint, "_release", lambda: "with other kernels")
    with pytest.raises(ValueError, match="differ"):
        sapwood.load(tmp_path / "m.json").resume(X, y[::-1])
    later = sapwood.load(tmp_path / "m.json").set_params(effort=0.002).resume(X, y)
    assert later.history_[:7].equals(first.history_) and later.result_.progress is None
    assert later.front_.train_loss.min() < 1.1 * first.front_.train_loss[first.choice_] + 1e-12


@pytest.fixture(scope="module")
def halted():
    model, X, y = problem("noisy")
    return stopped(model.set_params(effort=0.02), X, y, 2), X, y


def test_other_rows_are_refused_and_nothing_is_lost(halted):
    model, X, y = halted
    with pytest.raises(ValueError, match="differ"):
        model.resume(X, y + 1)
    assert model.result_.progress and model.score(X, y) > 0.7


@pytest.mark.parametrize(
    "change", [{"loss": "absolute"}, {"start": "x0 + x1"}, {"template": "k*x0"}, {"max_size": 30}]
)
def test_other_settings_are_refused(halted, change):
    model, X, y = halted
    with pytest.raises(ValueError, match="differ"):
        copy.deepcopy(model).set_params(**change).resume(X, y)


def test_other_weights_for_a_loss_that_takes_them_are_refused(tmp_path):
    model, X, y = problem("noisy")
    model.set_params(effort=0.02, loss=lambda y, guess, weight: weight * (y - guess) ** 2)
    weights, path = 1 + X[:, 0], tmp_path / "m.json"
    stopped(model, X, y, 2, sample_weight=weights, checkpoint=path)
    with pytest.raises(ValueError, match="differ"):
        sapwood.load(path).resume(X, y, weights[::-1])
    assert_same_run(sapwood.load(path).resume(X, y, weights), model.fit(X, y, weights))


@settings(max_examples=40)
@given(st.integers(0), st.sampled_from(["-1", "0", "1", "2", "7", "99", "70000", "1e99"]))
def test_damaged_models_never_reach_the_kernels(halted, place, number):
    model, X, y = halted
    progress = json.loads(json.dumps(model.result_.progress))
    lines = progress["search"]["islands"]["best"]["safe"]["$models"]
    row = max(range(len(lines)), key=lambda row: len(lines[row]) * (row <= 5 + place % 40))
    words = lines[row].split()
    words[place % len(words)] = number
    lines[row] = " ".join(words)
    damaged = clone(model)
    damaged.__dict__.update(model.__dict__, result_=replace(model.result_, progress=progress))
    try:
        assert np.isfinite(damaged.resume(X, y).predict(X)).all()
    except ValueError as error:
        assert "Cannot resume" in str(error)


def test_ctrl_c_at_the_start_of_a_layer_keeps_the_best_so_far(rng, monkeypatch):
    X, refit = rng.uniform(1, 3, (2000, 2)), Problem.refit

    def interrupted(problem, models, n_rows, *more, **named):
        if n_rows > 1000:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return refit(problem, models, n_rows, *more, **named)

    monkeypatch.setattr(Problem, "refit", interrupted)
    model = SymbolicRegressor(effort=0.02, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0] * X[:, 1] + rng.normal(0, 0.3, 2000))
    assert set(model.formula_.variables) == {"x0", "x1"}


@pytest.mark.parametrize(("first", "second"), [(60, 0.05), (1e-4, 0.3)])
def test_a_search_resumes_under_another_time_limit(table, rng, first, second):
    X, y = table[0], rng.normal(table[1], 0.3)
    model = SymbolicRegressor(time_limit=first, callback=lambda epoch: True, random_state=0)
    model.fit(X, y).set_params(time_limit=second, callback=None).resume(X, y)
    assert model.result_.progress is None and model.score(X, y) > 0.5
