import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import (
    Constraints,
    Formula,
    GeneticClassifier,
    GeneticRegressor,
    Layered,
    SizePlateau,
    SymbolicClassifier,
    SymbolicFeatures,
    SymbolicRegressor,
    Units,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@sapwood.operator
def softsign(a):
    return a / (1 + np.abs(a))


@pytest.fixture
def data(rng):
    X = pd.DataFrame(rng.uniform(0.5, 3, (60, 2)), columns=["pi", "a `b`"])
    y = math.pi * X["pi"] * X["a `b`"] + rng.normal(0, 0.1, 60)
    return X, y.rename("y")


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model.json")
        return sapwood.load(tmp_path / "model.json")

    return reloaded


def assert_same(loaded, model, X):
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    fitted = [name for name in vars(model) if name.endswith("_")]
    assert sorted(fitted) == sorted(name for name in vars(loaded) if name.endswith("_"))
    for name in fitted:
        ours, theirs = getattr(loaded, name), getattr(model, name)
        if isinstance(theirs, pd.DataFrame):
            pd.testing.assert_frame_equal(
                ours, theirs, check_dtype=not theirs.empty, check_exact=True, obj=name
            )
        elif isinstance(theirs, np.ndarray):
            assert ours.tolist() == theirs.tolist() and ours.dtype.kind == theirs.dtype.kind
        elif name == "result_":
            assert ours.to_dict() == theirs.to_dict()
        else:
            assert ours == theirs
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    if hasattr(model, "staged_predict"):
        # Classic GP's kernels and NumPy round differently.
        stages = (pd.DataFrame(one.staged_predict(X)) for one in (loaded, model))
        pd.testing.assert_frame_equal(*stages, rtol=1e-12, atol=0)


def test_a_regressor_comes_back_whole(data, reloaded):
    X, y = data
    model = SymbolicRegressor(
        effort=0.05,
        units=Units({"pi": "m", "a `b`": "s"}, "kg", constants_carry_units=True),
        constraints=Constraints(rising=["pi"], forbidden_nestings={"exp": ("exp",)}),
        start=Formula.parse("3*`pi`", X.columns),
        template=["k*`pi`**n"],
        random_state=0,
    ).fit(X, y)
    loaded = reloaded(model.choose(1))
    assert_same(loaded, model, X)
    assert_same(loaded.choose(-1), model.choose(-1), X)
    assert loaded.intervals(X, y).constants().equals(model.intervals(X, y).constants())
    assert loaded.units_of_constants().equals(model.units_of_constants())
    for each in (loaded, model):
        each.set_params(warm_start=True).fit(X, y)
    assert loaded.front_.equals(model.front_)


@pytest.mark.parametrize("kind", [SymbolicRegressor, GeneticRegressor])
def test_own_operators_come_back(data, reloaded, kind):
    X = data[0]
    budget = {"effort": 0.05} if kind is SymbolicRegressor else {"n_generations": 3}
    model = kind(operators=["+", softsign], random_state=0, **budget).fit(X, softsign(X["pi"]))
    assert model.formula_.custom_operators == (softsign,)
    assert_same(reloaded(model), model, X)
    assert reloaded(model.set_params(operators=[np.sin, np.cosh])).operators[1].name == "cosh"


def pinball(y, prediction):
    return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))


def test_an_own_loss_comes_back(data, reloaded):
    model = GeneticRegressor(loss=pinball, n_generations=3, random_state=0).fit(*data)
    loaded = reloaded(model)
    assert (loaded.loss.name, loaded.loss(3.0, 1.0)) == ("pinball", pinball(3.0, 1.0))
    assert loaded.fit(*data).formula_ == model.formula_


@pytest.mark.parametrize("edges", [[8], [6, 12]])
def test_a_classifier_comes_back_whole(data, reloaded, edges):
    X, y = data[0].assign(kind=["u", "v"] * 30), np.digitize(data[1], edges)
    weights = {np.int64(0): 2, 1: 1}
    model = SymbolicClassifier(effort=0.02, class_weight=weights, random_state=0).fit(X, y)
    loaded = reloaded(model)
    assert_same(loaded, model, X)
    assert_same(loaded.choose(0), model.choose(0), X)


def test_features_come_back_whole(data, reloaded):
    X, y = data[0].assign(kind=["u", "v"] * 30), data[1]
    model = SymbolicFeatures(effort=0.05, random_state=0).fit(X, y).set_output(transform="pandas")
    loaded = reloaded(model)
    assert_same(loaded, model, X)
    assert loaded.transform(X).equals(model.transform(X))


def test_a_stopped_search_goes_on_after_loading(data, reloaded):
    model = SymbolicRegressor(effort=0.05, random_state=0)
    unbroken = model.fit(*data).front_
    loaded = reloaded(model.set_params(callback=lambda generation: True).fit(*data))
    assert loaded.resume(*data).front_.equals(unbroken)


def test_classic_gp_comes_back_whole_with_text_or_no_names(data, reloaded):
    X, y = data
    model = GeneticRegressor(n_generations=8, sampling=Layered(stop=SizePlateau(0.1)))
    for table in (X.assign(kind=["u", "v", None] * 20), X.to_numpy()):
        assert_same(reloaded(model.fit(table, y)), model, table)


@pytest.mark.parametrize(
    "labels",
    [["no", "yés"], [False, True], np.uint8([3, 7]), [-1.0, 1.0], np.array(["1", "2"], object)],
)
def test_classes_keep_their_types(data, reloaded, labels):
    X, y = data
    model = GeneticClassifier(n_generations=1).fit(X, np.asarray(labels)[(y > 8).astype(int)])
    assert_same(reloaded(model), model, X)


def test_functions_and_generators_are_left_out(data, tmp_path):
    model = GeneticRegressor(
        n_generations=1,
        callback=lambda generation: None,
        random_state=np.random.default_rng(0),
        sampling=Layered(2, stop=lambda layer, patience: False),
    )
    model.fit(*data).save(tmp_path / "model.json")
    with pytest.warns(UserWarning, match=r"^sampling\.stop could not be saved"):
        loaded = sapwood.load(tmp_path / "model.json")
    assert (loaded.callback, loaded.random_state, loaded.sampling) == (None, None, Layered(2))


def test_the_file_is_strict_json_that_knows_the_training_table(data, tmp_path):
    X, y = data
    model = GeneticRegressor(n_generations=1).fit(X, y)
    model.history_.loc[0, ["train_loss", "validation_loss"]] = [np.inf, np.nan]
    model.save(tmp_path / "model.json", missing=[-200, "lost"])
    text = (tmp_path / "model.json").read_text("utf-8")
    file = json.loads(text, parse_constant=pytest.fail)
    assert (file["target"], file["missing"]) == ("y", ["-200", "lost"])
    assert file["inputs"][0].items() > {("name", "pi"), ("low", X.pi.min()), ("high", X.pi.max())}
    loaded = sapwood.load(tmp_path / "model.json")
    assert loaded.history_.equals(model.history_)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text("utf-8") == text


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        SymbolicRegressor().save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_process_killed_while_saving_leaves_the_earlier_file(data, tmp_path):
    model, path = GeneticRegressor(n_generations=1).fit(*data), tmp_path / "model.json"
    model.save(path)
    code = (
        "import os, sys; from sapwood.model import document; os.fsync = os._exit; "
        "document.write_document(sys.argv[1], {})"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode != 0
    assert sapwood.load(path).formula_ == model.formula_
