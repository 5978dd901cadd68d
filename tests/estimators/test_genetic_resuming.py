import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import sapwood
from sapwood import GeneticClassifier, GeneticRegressor, Layered
from sapwood.gp import checkpoint
from sapwood.kernels.trees.evaluator import Evaluator

SMALL = {"population_size": 40, "n_generations": 12, "init_depth": (1, 3), "random_state": 0}
X = np.random.default_rng(0).uniform(0.5, 3, (60, 3))
Y = X[:, 0] * X[:, 1] + np.sin(7 * X[:, 2]) + 2
FRAME = pd.DataFrame(
    {
        "dose": np.where(np.arange(60) % 7, X[:, 0], np.nan),
        "metal": np.where(X[:, 1] > 2, "tin", "iron"),
        "site": [f"site {n % 15}" for n in range(60)],
    }
)
CASES = {
    "layers": (GeneticRegressor(sampling=Layered(patience=2), **SMALL), X, Y, {}),
    "bootstrap and weights": (
        GeneticRegressor(fitness="bsrt", constants=(-1, 1), **SMALL),
        *(X, Y, {"sample_weight": X[:, 2], "X_val": X[:9] + 1, "y_val": Y[:9]}),
    ),
    "classes": (GeneticClassifier(sampling=Layered(), **SMALL), X, np.where(Y > 5, "a", "b"), {}),
    "untidy counts": (GeneticRegressor(loss="poisson", sampling=None, **SMALL), FRAME, Y // 1, {}),
}


def stopped(model, X, y, generation, **options):
    stop = clone(model).set_params(callback=lambda now: now.generation >= generation)
    return stop.fit(X, y, **options).set_params(callback=None)


def assert_same_run(one, other):
    assert (one.formula_, one.best_generation_) == (other.formula_, other.best_generation_)
    assert one.history_.drop(columns="seconds").equals(other.history_.drop(columns="seconds"))
    assert [a() for a in one.result_.leaders] == [b() for b in other.result_.leaders]
    assert one.history_.seconds.is_monotonic_increasing and one.result_.progress is None


@pytest.mark.parametrize("name", CASES)
def test_a_run_saved_and_loaded_after_every_scoring_is_an_unbroken_one(name, tmp_path):
    model, X, y, more = CASES[name]
    path, seen = tmp_path / "m.json", []
    stopped(model, X, y, 0, checkpoint=path, **more)
    while (later := sapwood.load(path)).result_.progress:
        later.set_params(callback=lambda now: seen.append(now) or True, random_state=None)
        later.resume(X, y, checkpoint=path, **more)
    assert_same_run(later, clone(model).fit(X, y, **more))
    assert len(seen) == len(later.history_) - 1
    with pytest.raises(ValueError, match="ran to its end"):
        later.resume(X, y, **more)


@pytest.mark.parametrize("n_calls", [3, 8, 15])
def test_ctrl_c_within_a_generation_loses_nothing(n_calls, tmp_path, monkeypatch):
    model, X, y, _ = CASES["classes"]
    moments, countdown = Evaluator.moments, iter(range(n_calls, -1, -1))

    def interrupted(*arguments):
        if not next(countdown):
            raise KeyboardInterrupt
        return moments(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Evaluator, "moments", interrupted)
        clone(model).fit(X, y, checkpoint=tmp_path / "m.json")
    assert_same_run(sapwood.load(tmp_path / "m.json").resume(X, y), clone(model).fit(X, y))


def test_long_runs_write_checkpoints_that_change_nothing(tmp_path, monkeypatch):
    model, path, seen = clone(CASES["layers"][0]), tmp_path / "m.json", []
    unbroken = clone(model).fit(X, Y, checkpoint=path)
    assert not path.exists()
    monkeypatch.setattr("sapwood.model.checkpoint.SECONDS_BETWEEN_CHECKPOINTS", -1)
    model.set_params(callback=lambda now: now.generation == 3 and seen.append(sapwood.load(path)))
    assert_same_run(model.fit(X, Y, checkpoint=path), unbroken)
    assert_same_run(seen[0].resume(X, Y), unbroken)
    assert_same_run(sapwood.load(path), unbroken)


@pytest.fixture(scope="module")
def halted():
    return stopped(CASES["layers"][0], X, Y, 5)


@pytest.mark.parametrize(
    "change",
    [
        *({"population_size": 41}, {"operators": "+ *"}, {"loss": "squared"}, {"fitness": "bs"}),
        *({"max_depth": 9}, {"sampling": None}, {"sampling__stop": "size_plateau"}),
    ],
    ids=str,
)
def test_other_settings_are_refused(halted, change):
    with pytest.raises(ValueError, match=r"Cannot resume.*differ"):
        copy.copy(halted).set_params(**change).resume(X, Y)


def test_other_rows_are_refused_and_nothing_is_lost(halted):
    for rows in [(X, Y + 1), (X[::-1], Y[::-1]), (X, Y, X[:, 0]), (X, Y, X, Y)]:
        with pytest.raises(ValueError, match=r"Cannot resume.*differ"):
            halted.resume(*rows)
    assert_same_run(copy.copy(halted).resume(X, Y), clone(halted).fit(X, Y))


def test_the_number_of_generations_may_change():
    model = GeneticRegressor(sampling=None, **SMALL)
    longer = stopped(model, X, Y, 5).set_params(n_generations=20).resume(X, Y)
    assert_same_run(longer, model.set_params(n_generations=20).fit(X, Y))


def test_a_stopping_rule_that_no_file_holds_must_be_given_again(tmp_path):
    def short(layer, patience):
        return len(layer) > 2

    model = GeneticRegressor(sampling=Layered(stop=short), **SMALL)
    stopped(model, X, Y, 3, checkpoint=tmp_path / "m.json")
    with pytest.warns(UserWarning, match="could not be saved"):
        later = sapwood.load(tmp_path / "m.json")
    with pytest.raises(ValueError, match="differ"):
        later.resume(X, Y)
    assert_same_run(later.set_params(sampling__stop=short).resume(X, Y), model.fit(X, Y))


@pytest.mark.parametrize("name", CASES)
def test_another_release_goes_on_from_the_best_formula(name, tmp_path, monkeypatch):
    model, X, y, more = CASES[name]
    path = tmp_path / "m.json"
    first = stopped(model, X, y, 9, checkpoint=path, **more)
    monkeypatch.setattr(checkpoint, "_release", lambda: "with other kernels")
    with pytest.raises(ValueError, match="differ"):
        sapwood.load(path).resume(X, y[::-1], **more)
    whole, n_rows = sapwood.load(path).resume(X, y, **more), len(first.history_)
    assert whole.history_[:n_rows].equals(first.history_) and len(whole.history_) > n_rows + 2
    assert whole.history_.train_loss[n_rows] <= first.result_.chosen.train_loss * (1 + 1e-6)

    sapwood.load(path).set_params(callback=lambda now: True).resume(X, y, checkpoint=path, **more)
    assert_same_run(sapwood.load(path).resume(X, y, **more), whole)


@pytest.mark.parametrize("part", ["seed", "state", "stream", "layer_start", "rows", "generation"])
def test_a_damaged_checkpoint_is_refused(halted, part, tmp_path):
    halted.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    progress = document["progress"]
    if part in progress:
        del progress[part]
    elif part in progress["state"]:
        progress["state"][part] += 1
    else:
        document["history"][part][-1] = 10**9
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="Cannot resume: the checkpoint is damaged"):
        sapwood.load(path).resume(X, Y)


@settings(max_examples=30)
@given(st.integers(0), st.sampled_from(["-1", "0", "1", "2", "2.5", "9", "70000", "1e99", "nan"]))
def test_damaged_trees_never_reach_the_kernels(halted, place, number):
    progress = json.loads(json.dumps(halted.result_.progress))
    texts = progress["state"]["forest"]["$forest"]
    words = texts[place % 2].split()
    words[place // 2 % len(words)] = number
    texts[place % 2] = " ".join(words)
    progress["checksum"] = checkpoint._checksum(progress, halted.result_)
    damaged = copy.copy(halted)
    damaged.result_ = replace(halted.result_, progress=progress)
    try:
        assert damaged.resume(X, Y).result_.chosen.train_loss < np.inf
    except ValueError as error:
        assert "Cannot resume" in str(error)
