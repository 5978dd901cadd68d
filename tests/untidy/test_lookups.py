"""Labels become lookups that are exact where they can be, and shrunk where they cannot."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sapwood
from sapwood import Constraints, SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from sapwood.data.encodings import Lookup
from sapwood.fitting.shrinkage import Table, merged, solve

QUICK = {"effort": 0.15, "random_state": 0}


def cities(n_rows, n_cities, seed=0):
    rng = np.random.default_rng(seed)
    codes, effects = (
        rng.integers(n_cities, size=n_rows),
        np.random.default_rng(9).normal(size=n_cities),
    )
    X = pd.DataFrame({"city": [f"c{code}" for code in codes], "x": rng.uniform(1, 3, n_rows)})
    return X, effects[codes], rng.normal(size=n_rows)


def test_an_exact_term_and_an_exact_factor():
    X, effect, _ = cities(400, 20)
    effect = effect.round(1) + 4
    term = SymbolicRegressor(**QUICK).fit(X, 2 * X.x**2 + effect)
    assert str(term.formula_).startswith("2*x**2 + effect[city]") and term.formula_.size <= 9
    np.testing.assert_allclose(term.predict(X), 2 * X.x**2 + effect, atol=1e-7)
    factor = SymbolicRegressor(**QUICK).fit(X, effect / X.x)
    assert str(factor.formula_) == "effect[city]/x"
    assert factor.effects_["effect[city]"][X.city].tolist() == pytest.approx(effect, abs=1e-9)


@pytest.fixture(scope="module")
def noisy():
    X, effect, noise = cities(3000, 300)
    X = X.assign(code=cities(3000, 500, seed=5)[0].city)
    return X, SymbolicRegressor(**QUICK).fit(X, 3 * X.x + effect + noise), effect


def test_hundreds_of_labels_are_shrunk_and_a_column_of_chance_is_not_used(noisy):
    X, model, effect = noisy
    assert set(model.formula_.variables) == {"x", "effect[city]"} and model.formula_.size <= 7
    fitted = model.predict(X) - 3 * X.x
    assert np.sqrt(np.mean((fitted - effect) ** 2)) < 0.36  # each label's mean alone gives 0.32
    assert fitted.std() < 1.02 * effect.std()
    assert model.effects_["effect[city]"].nunique() < 100


def test_unseen_and_missing_labels_get_the_common_effect(noisy):
    X, model, effect = noisy
    rows = X[:2].assign(city=["nowhere", None], x=2.0)
    np.testing.assert_allclose(model.predict(rows), 6 + effect.mean(), atol=0.15)
    assert model.formula_.legend[0] == "effect[city] is"
    assert sum(line.endswith("any other") for line in model.formula_.legend) == 1


def test_every_member_takes_the_raw_table_and_is_saved(noisy, tmp_path):
    X, model, _ = noisy
    model.save(tmp_path / "model.json")
    loaded = sapwood.load(tmp_path / "model.json")
    for row, formula in enumerate(model.front_.formula):
        np.testing.assert_array_equal(loaded.choose(row).predict(X), formula(X))
        np.testing.assert_array_equal(formula(model.encode(X)), formula(X))


def test_a_lookup_is_never_under_a_root():
    X, effect, noise = cities(600, 15)
    y = np.sqrt(X.x + effect**2) + 0.01 * noise
    for formula in SymbolicRegressor(**QUICK).fit(X, y).front_.formula:
        expression = formula.sympy()
        lookups = [one for one in expression.free_symbols if one.name == "effect[city]"]
        assert expression.is_polynomial(*lookups) or not lookups


def test_ordered_labels_keep_their_order_and_take_a_trend(rng):
    grades = ["poor", "fair", "good", "fine", "best"]
    ranks = rng.integers(5, size=300)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, grades, ordered=True)})
    X["x"] = rng.normal(size=300)
    y = X.x - np.array([0, 2, 1.5, 4, 6])[ranks] + rng.normal(0, 0.3, 300)
    model = SymbolicRegressor(constraints=Constraints(falling="grade"), **QUICK).fit(X, y)
    assert model.effects_["effect[grade]"].index.tolist() == grades
    along = model.predict(pd.DataFrame({"grade": grades, "x": 0.0}))
    assert np.diff(along).max() <= 0 and along[0] - along[-1] > 5
    with pytest.raises(ValueError, match="have no order"):
        model.fit(X.astype({"grade": str}), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_and_features_take_lookups(n_classes):
    X, effect, noise = cities(1500, 40)
    y = np.digitize(2 * effect + X.x - 2 + noise, [-1, 1] if n_classes == 3 else [0])
    model = SymbolicClassifier(**QUICK).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > (0.8 if n_classes == 2 else 0.65)
    features = SymbolicFeatures(task="classification", random_state=0).fit(X, y).transform(X)
    assert np.abs(np.corrcoef(effect, features.T)[0, 1:]).max() > 0.85


def test_a_stopped_search_resumes_to_the_same_tables():
    X, effect, noise = cities(300, 14)
    X.loc[::7, "x"] = np.nan
    y = X.x.fillna(2.5) + effect + 0.1 * noise
    whole = SymbolicRegressor(**QUICK).fit(X, y)
    stopped = SymbolicRegressor(callback=lambda epoch: epoch.generation == 1, **QUICK).fit(X, y)
    stopped.set_params(callback=None).resume(X, y)
    np.testing.assert_array_equal(stopped.predict(X), whole.predict(X))


def test_the_solver_matches_a_plain_ridge_regression(rng):
    codes, dense = rng.integers(12, size=200), np.column_stack([np.ones(200), rng.normal(size=200)])
    errors = dense @ [1, 2] + rng.normal(size=12)[codes] + rng.normal(size=200)
    step, (found,) = solve(dense, [Table(codes, np.ones(200), np.zeros(12))], errors)
    design = np.column_stack([dense, np.eye(12)[codes]])
    penalty = np.diag([0, 0, *[1 / found.variance] * 12])
    plain = np.linalg.solve(design.T @ design + penalty, design.T @ (errors - found.default))
    np.testing.assert_allclose([*step, *(found.values - found.default)], plain, atol=1e-6)


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0.01, 2)), min_size=1, max_size=20))
def test_merging_labels_never_swaps_two_in_order(pairs):
    values, errors = np.array(pairs).T
    lookup = Lookup("a", tuple(map(str, range(len(values)))), tuple(values), 0.0, is_ordered=True)
    assert np.all(
        np.diff(np.array(merged(lookup, errors).values)[np.argsort(values, kind="stable")]) >= 0
    )


@pytest.mark.filterwarnings("ignore:Row")
@pytest.mark.parametrize("unit", [1, 1e160, 1e-200])
def test_outliers_and_the_targets_scale_do_not_cost_the_lookup(unit):
    X, effect, noise = cities(300, 15)
    y = X.x + 2 * effect + 0.2 * noise
    model = SymbolicRegressor(**QUICK).fit(X, unit * y.mask(y.index < 3, -9999))
    assert np.std(model.predict(X) / unit - y) < 0.25


def test_a_few_labels_are_counted_once_and_one_with_no_weight_gets_the_common_effect():
    X, effect, noise = cities(400, 4)
    model = SymbolicRegressor(**QUICK).fit(X, X.x + 3 * effect + 0.1 * noise, X.city != "c0")
    assert not {"effect[city]", "x"} < set(model.formula_.variables)
    X, effect, noise = cities(400, 30)
    model.fit(X, X.x + effect + 0.3 * noise, X.city != "c0")
    assert np.ptp(model.predict(X[:2].assign(city=["c0", "nowhere"], x=2))) == 0


def test_numbers_with_one_frequent_word_are_labels(rng):
    X = pd.DataFrame({"children": rng.choice(["0", "1", "2", "3+"], 200)})
    y = X.children.map({"0": 1, "1": 5, "2": 2, "3+": 9})
    np.testing.assert_allclose(SymbolicRegressor(**QUICK).fit(X, y).predict(X), y)


def test_a_warm_start_takes_new_labels():
    X, effect, _ = cities(300, 14)
    model = SymbolicRegressor(warm_start=True, **QUICK).fit(X, X.x + effect)
    X, effect, _ = cities(300, 25)
    assert model.fit(X, X.x + effect).score(X, X.x + effect) > 0.999


@pytest.mark.parametrize("kind", [SymbolicRegressor, SymbolicClassifier])
def test_a_required_column_of_labels_is_used_even_with_no_effect(kind):
    X, _, noise = cities(300, 12)
    y = 2 * X.x + 0.2 * noise
    model = kind(effort=0.03, random_state=0, constraints=Constraints(required=["city"]))
    found = model.fit(X, y if kind is SymbolicRegressor else y > 4).result_.model
    assert found.variables == {"x", "effect[city]"}
    assert 0 < np.ptp(found.schema.encodings["effect[city]"].values) < 2


def test_a_target_of_two_values_can_be_an_exact_lookup():
    X = pd.DataFrame({"day": pd.date_range("2021-03-01", periods=70)})
    y = 8.0 * (X.day.dt.day_of_week > 4)
    np.testing.assert_allclose(SymbolicRegressor(**QUICK).fit(X, y).predict(X), y, atol=1e-6)
