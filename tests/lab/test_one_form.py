"""SymbolicRegressor(by=...): one form for many experiments."""

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import Constraints, Formula, FormulaRegressor, SymbolicRegressor
from sapwood.data import Data
from sapwood.fitting.forms import Form
from sapwood.model import Model
from sapwood.priors.criterion import Criterion
from sapwood.search.sharing import Proposal, Sharing

RNG = np.random.default_rng(0)
HEIGHTS = RNG.lognormal(2, 0.4, 7)
ROWS = pd.DataFrame({"run": np.repeat(range(7), 10), "x": np.tile(np.geomspace(0.2, 20, 10), 7)})
ROWS["weight"] = RNG.uniform(60, 90, 7)[ROWS.run]
TARGET = HEIGHTS[ROWS.run] * ROWS.x / (2 + ROWS.x) + RNG.normal(0, 0.05, 70)
X, Y = ROWS[:60], TARGET[:60]


def quick(**more):
    return SymbolicRegressor(**{"by": "run", "effort": 0.05, "random_state": 0} | more)


@pytest.fixture(scope="module")
def model():
    return quick(template="p*x + q*log(x)").fit(X, Y)


def test_it_finds_the_form_and_shares_the_constant_that_is_equal(model):
    assert str(model.form_) == "A*x/(K + x)" and model.shared_ == ["K"]
    assert str(model.formula_).startswith("A[run]*x/(") and "Michaelis" in model.description_
    np.testing.assert_allclose(model.constants_.value["A"], HEIGHTS[:6], rtol=0.03)
    given = FormulaRegressor("A*x/(K + x)", by="run", shared=["K"]).fit(X, Y)
    np.testing.assert_allclose(model.constants_, given.constants_, rtol=1e-5)
    assert model.solve("x", 3).run.tolist() == list(range(6))
    assert model.intervals(X, Y, n_replicates=30).constants().index.equals(given.constants_.index)


def test_each_row_of_the_front_keeps_its_own_constants_in_a_file(model, tmp_path):
    model.save(path := tmp_path / "m.json")
    loaded = sapwood.load(path)
    assert len(model.front_) > 1 and model.templates_.formula[0] in model.front_.formula.tolist()
    for row, loss in enumerate(model.front_.train_loss):
        assert np.mean((loaded.choose(row).predict(X) - Y) ** 2) == pytest.approx(loss)
        assert loaded.chi_square_ == pytest.approx(60 * loss)
        np.testing.assert_array_equal(Model.read(path, row).formulas[0](X), loaded.predict(X))


def test_a_new_experiment_is_unknown_until_it_is_added(model, tmp_path):
    model.save(tmp_path / "m.json")
    copy = sapwood.load(tmp_path / "m.json")
    with pytest.raises(ValueError, match="no constants for run 6"):
        copy.predict(ROWS)
    copy.add_experiments(ROWS[67:68], TARGET[67:68])
    np.testing.assert_allclose(copy.predict(ROWS[60:]), TARGET[60:], atol=0.2)


def test_experiments_with_fewer_rows_than_constants_lean_on_the_shared_ones():
    few = np.isin(np.arange(70) % 10, [2, 8]) | (np.arange(70) == 5)
    model = quick(effort=0.2).fit(ROWS[few], TARGET[few])
    assert np.std(model.predict(ROWS) - TARGET) < 0.2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "batch"}, "DataFrame with that column"),
        ({"by": 0}, "a column's name"),
        ({"loss": "absolute"}, "other than least squares"),
        ({"constraints": Constraints(rising="x")}, "the constraint rising"),
        ({"constraints": Constraints(excluded="x")}, "varies within a run"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(X, Y)


def test_a_constant_is_not_shared_on_too_little_evidence():
    """The rates differ, but a test at 5% would not see that."""
    rng, X = np.random.default_rng(3), ROWS[["run", "x"]]
    noise = rng.normal(0, 0.6, 70)
    rows = Data.of(X[["x"]].to_numpy(), noise, ["x"])._replace(groups=X.run.to_numpy())
    proposal, found = Proposal(Form.of(Formula.parse("A*x/(K + x)"), ["x"]), {}, "template"), set()
    for spread in np.linspace(0, 1.5, 16):
        halves = 2 * np.exp(spread * np.linspace(-1, 1, 7))
        y = HEIGHTS[X.run] * X.x / (halves[X.run] + X.x) + noise
        sharing = Sharing(rows._replace(y=y.to_numpy()), Criterion(), rng)
        best = sharing.best_from(sharing.loosest(proposal))
        found.add(
            tuple(
                "K" in one.blocks.form.varying
                for one in (best, sharing.without_doubtful_sharing(best))
            )
        )
    assert found == {(False, False), (False, True), (True, True)}
