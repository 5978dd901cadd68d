"""A new loss is one class. This one has a link, and goes through every part of the product."""

import copy

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import PoissonRegressor

import sapwood
from sapwood.cli import main
from sapwood.losses import LOG, LOSSES, Loss


@pytest.fixture(autouse=True)
def counts_loss():
    class Counts(Loss):
        name, link = "counts", LOG

        def cost(self, y, prediction):
            return 2 * (y * np.log(np.maximum(y, 1e-30) / prediction) - y + prediction)

    yield
    LOSSES.pop("counts", None)


X = pd.DataFrame(np.random.default_rng(0).uniform(0, 2, (500, 3)), columns=[*"abc"])
RATE = np.exp(1.3 * X.a - 0.8 * X.b)
Y = pd.Series(np.random.default_rng(1).poisson(RATE), name="visits")


def test_the_regressor_finds_the_glm_and_saves_it(tmp_path):
    model = sapwood.SymbolicRegressor(loss="counts", effort=0.2, random_state=0).fit(X, Y)
    glm = PoissonRegressor(alpha=0).fit(X[["a", "b"]], Y).predict(X[["a", "b"]])
    assert str(model.formula_).count("exp(") == 1 and set(model.formula_.variables) == {"a", "b"}
    np.testing.assert_allclose(model.predict(X), glm, rtol=0.15)
    listed = model.front_.train_loss[model.choice_]
    assert listed == pytest.approx(LOSSES["counts"]().cost(Y, model.predict(X)).mean())
    model.save(tmp_path / "m.json")
    band = sapwood.load(tmp_path / "m.json").intervals(X, Y, n_replicates=40).predict(X)
    assert RATE.between(band.mean_low, band.mean_high).mean() > 0.5


def test_the_other_estimators():
    classic = sapwood.GeneticRegressor(loss="counts", n_generations=20, random_state=0).fit(X, Y)
    assert classic.score(X, RATE) > 0.7 and str(classic.formula_).startswith("exp(")
    stages = list(classic.staged_predict(X))
    assert np.min(stages) >= 0
    np.testing.assert_allclose(stages[-1], classic.result_.leaders[-1]()(X))
    features = sapwood.SymbolicFeatures(loss="counts", random_state=0).fit_transform(X, Y)
    assert np.corrcoef(features[:, 0], RATE)[0, 1] > 0.9


def test_the_command_and_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(visits=Y).to_csv("visits.csv", index=False)
    options = "--target visits --loss counts --effort 0.1 --out m.json --report r.html"
    result = CliRunner().invoke(main, ["fit", "visits.csv", *options.split()])
    assert result.exit_code == 0 and "exp(" in result.stdout, result.output
    assert "counts loss" in (tmp_path / "r.html").read_text("utf-8").lower()
    assert sapwood.load("m.json").loss.name == "counts"


@pytest.mark.parametrize("by_name", [True, False])
def test_a_model_loads_where_the_class_is_not_defined(tmp_path, by_name):
    loss = "counts" if by_name else LOSSES["counts"]()
    model = sapwood.SymbolicRegressor(loss=loss, effort=0.01, random_state=0).fit(X, Y)
    model.save(tmp_path / "m.json")
    del LOSSES["counts"]
    loaded = sapwood.load(tmp_path / "m.json")
    assert loaded.result_.loss.link is copy.deepcopy(loaded.loss).link is LOG
    assert loaded.fit(X, Y).formula_ == model.formula_


class Smooth(Loss):
    def __init__(self, shift):
        self.name, self.shift = "smooth", shift

    def cost(self, y, prediction):
        error = prediction - y
        even = np.logaddexp(error, -error) - np.log(2) + np.hypot(error, 1) - 1
        even = even + np.cosh(np.clip(error, -1, 1)) - 1
        return even * (1 + self.shift * np.sign(error))


def test_a_cost_may_use_all_that_an_operator_may():
    for kind, small in [
        (sapwood.SymbolicRegressor, {"effort": 0.05}),
        (sapwood.GeneticRegressor, {"n_generations": 5}),
    ]:
        assert (
            kind(loss=Smooth(0.5), random_state=0, **small).fit(X, X.a * X.b).score(X, X.a * X.b)
            > 0.99
        )
    assert Smooth(0.5).key == Smooth(0.5).key != Smooth(0.1).key
