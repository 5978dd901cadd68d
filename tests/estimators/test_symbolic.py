import copy
import multiprocessing
import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sympy
from distributed import Client, LocalCluster
from scipy.optimize import least_squares
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from strategies import AWKWARD_NAMES

from sapwood import Formula, SymbolicRegressor
from sapwood.fitting.constants import inexact_constants, with_values
from sapwood.operators import Operator
from sapwood.search.stability import form_of

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


def quick(**settings):
    return SymbolicRegressor(**{"effort": 0.1, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def noisy():
    X, y = make_friedman1(400, n_features=6, noise=0.5, random_state=0)
    return X, y, quick(effort=0.3).fit(X, y)


@parametrize_with_checks([SymbolicRegressor(effort=0.02)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_holds_on_new_rows_and_estimates_how_well(noisy):
    model = noisy[2]
    X, y = make_friedman1(5000, n_features=6, noise=0.5, random_state=1)
    loss = np.mean((model.predict(X) - y) ** 2)
    assert loss < 0.35 and "x5" not in model.formula_.variables
    assert model.front_.estimated_loss[model.choice_] == pytest.approx(loss, rel=0.35)


def test_every_member_of_the_front_is_the_model_that_it_prints(noisy):
    X, y, model = copy.deepcopy(noisy)
    front = model.front_
    assert list(front) == ["size", "train_loss", "estimated_loss", "formula"]
    assert (np.diff(front["size"]) > 0).all() and (np.diff(front.train_loss) < 0).all()
    assert front["size"][0] == 1 and len(front) > 5
    for row, member in front.iterrows():
        predicted = model.choose(row).predict(X)
        parsed = Formula.parse(str(member.formula))
        exported = sympy.lambdify(sympy.symbols("x:6"), member.formula.sympy())(*X.T)
        np.testing.assert_array_equal(parsed(X), predicted)
        np.testing.assert_allclose(exported, predicted, atol=1e-9 * y.std())
        assert member["size"] == parsed.size
        assert member.train_loss == pytest.approx(np.mean((predicted - y) ** 2), rel=1e-12)


def test_constants_are_short_and_as_good_as_scipys(noisy):
    X, y, model = noisy
    nodes = model.formula_.nodes
    free = inexact_constants(nodes)
    start = np.array([nodes[i] for i in free])
    best = least_squares(lambda c: Formula(tuple(with_values(nodes, free, c)))(X) - y, start)
    assert np.sum((model.predict(X) - y) ** 2) < 1.001 * 2 * best.cost
    assert all(float(f"{value:.5g}") == value for value in start)


@pytest.mark.parametrize("seed", range(4))
def test_the_whole_front_is_finite_in_the_widened_box(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(size=80), rng.normal(size=80), rng.integers(0, 5, 80)])
    y = 1 / (X[:, 1] - X[:, 1].max() - 0.2) + np.log(X[:, 0]) + rng.normal(0, 0.5, 80)
    low, high = X.min(axis=0), X.max(axis=0)
    below = low - 0.1 * (high - low)
    low, high = np.where((low >= 0) & (below < 0), low, below), high + 0.1 * (high - low)
    points = np.clip(rng.uniform(-0.2, 1.2, (20_000, 3)), 0, 1) * (high - low) + low
    for formula in quick().fit(X, y).front_.formula:
        assert np.isfinite(formula(points)).all()


@pytest.mark.parametrize(
    "law",
    [
        "2.5*a*b + c",
        "68*a*(b + 0.165*c)",
        "a*b/(4*pi*c**2)",
        "exp(-a**2/2)/sqrt(2*pi)",
        "0.012*a/(0.8 + a)",
        "3.1*a**0.73/b**1.29",
    ],
)
def test_exact_laws_come_back_as_written_and_end_the_search(law, table):
    X = pd.DataFrame(table[0], columns=list("abc"))
    model = SymbolicRegressor(effort=1000, random_state=0).fit(X, Formula.parse(law)(X))
    assert str(model.formula_) == law
    assert len(model.history_) < 20


def test_a_true_pole_in_a_corner_is_kept_and_named(rng):
    X = pd.DataFrame(rng.uniform(1, 3, (600, 2)), columns=["u", "v"]).query("u > v + 0.1")
    with pytest.warns(UserWarning, match="undefined where u - v = 0"):
        model = quick(effort=1).fit(X, 1.7 / (X.u - X.v))
    assert str(model.formula_) == "1.7/(u - v)"


@pytest.mark.parametrize("factor", [1e-12, 1e-3, 1e12, 1e40])
def test_the_scale_of_the_target_and_columns_changes_nothing(factor, table, rng):
    X, y = table[0], table[1] + rng.normal(0, 0.3, 100)
    X_scaled, y_scaled = X * [1e6, 1e-9, 1], y * factor
    plain, scaled = quick().fit(X, y), quick().fit(X_scaled, y_scaled)
    assert form_of(scaled.formula_) == form_of(plain.formula_)
    assert scaled.score(X_scaled, y_scaled) == pytest.approx(plain.score(X, y), abs=2e-4)


@pytest.mark.parametrize("offset", [-2, 30, 1e6])
def test_offsets_cost_nodes_but_no_accuracy(offset, table, rng):
    X, y = table
    model = quick().fit(X + offset, y + rng.normal(0, 0.3, 100) + 100 * offset)
    assert model.score(X + offset, y + 100 * offset) > 0.999


def test_a_unix_time_column(table):
    X = table[0].copy()
    seconds = (X[:, 0] - 0.5) * 40
    X[:, 0], y = 1.7e9 + seconds, 2.5 * seconds * X[:, 1] + X[:, 2]
    printed = Formula.parse(str(quick(effort=1).fit(X, y).formula_))
    assert np.mean((printed(X) - y) ** 2) < 1e-9 * y.var()


def test_boolean_integer_constant_and_duplicated_columns(rng):
    X = pd.DataFrame({"same": 3.0, "flag": rng.random(100) < 0.5, "count": rng.integers(1, 9, 100)})
    X["copy"] = X["count"]
    model = quick().fit(X, 2.5 * X["flag"] * X["count"])
    assert str(model.formula_) == "2.5*flag*count"
    assert not any("same" in formula.variables for formula in model.front_.formula)


def test_a_constant_target_and_constant_columns(table):
    assert str(quick().fit(table[0], np.full(100, 0.1)).formula_) == "0.1"
    assert quick().fit(np.ones((4, 2)), [1, 2, 3, 6]).predict([[5, 5]]) == [3]


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_gives_the_mean_and_says_so(seed, table):
    y = np.random.default_rng(seed + 1).normal(5, 1, 100)
    with pytest.warns(UserWarning, match="Nothing was found"):
        model = quick(effort=0.3).fit(table[0], y)
    assert model.predict(table[0]) == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_saturation_curve_from_sixty_noisy_rows(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0.05, 6, (60, 3)), columns=["noise", "S", "more"])
    y = 0.012 * X.S / (0.8 + X.S) * rng.normal(1, 0.03, 60)
    assert form_of(quick(effort=0.5).fit(X, y).formula_) == "?*S/(S + ?)"


def test_many_weak_columns_give_a_shrunk_linear_model(rng):
    X = rng.normal(size=(2050, 12))
    y = X.sum(axis=1) + rng.normal(0, 2, len(X))
    model = quick().fit(X[:50], y[:50])
    assert model.score(X[50:], y[50:]) > 0.55


def test_awkward_names(rng):
    X = pd.DataFrame(rng.uniform(1, 2, (100, len(AWKWARD_NAMES))), columns=AWKWARD_NAMES)
    model = quick(effort=1).fit(X, 2.5 * X["a b"] * X["pi"] + X["sin"])
    assert str(model.formula_) == "2.5*`pi`*`a b` + sin"
    assert "mathrm" in model._repr_mimebundle_()["text/latex"]
    assert hasattr(quick(), "_repr_html_") and not hasattr(model, "_repr_html_")


@pytest.mark.parametrize("max_size", [1, 3, 7])
def test_max_size_holds_for_the_printed_formula(max_size, table):
    model = quick(max_size=max_size).fit(*table)
    assert model.front_["size"].max() <= max_size
    assert (model.score(*table) == pytest.approx(1)) == (max_size == 7)


@pytest.mark.parametrize("operators", ["+ - *", "sin sqrt"])
def test_only_the_chosen_operators_appear(operators, noisy):
    front = quick(operators=operators).fit(*noisy[:2]).front_
    used = {n.name for f in front.formula for n in f.nodes if isinstance(n, Operator)}
    assert used <= {"add", "sub", "mul", "neg", *operators.split()}


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_losses_ignore_outliers(loss, table, rng):
    X, y = table
    spoiled = y + rng.normal(0, 0.05, 100) + 100 * (np.arange(100) % 12 == 0)
    assert np.abs(quick(loss=loss, effort=0.3).fit(X, spoiled).predict(X) - y).mean() < 0.1


def test_relative_error_follows_small_values_too(rng):
    X = rng.uniform(0, 6, (150, 1))
    y = np.exp(2 * X[:, 0]) * rng.normal(1, 0.05, 150)
    model = quick(loss="relative", effort=0.3).fit(X, y)
    error = np.abs(model.predict(X) / y - 1).mean()
    assert error == pytest.approx(model.front_.train_loss[model.choice_]) and error < 0.05


def test_weights(table):
    X, y = table
    is_bad = np.arange(100) < 30
    model = quick().fit(X, np.where(is_bad, -y, y), sample_weight=np.where(is_bad, 1e-9, 1))
    assert model.score(X, y) > 0.9999


def test_validation_rows_give_the_estimate(noisy):
    X, y, _ = noisy
    model = quick().fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    loss = np.mean((model.predict(X[300:]) - y[300:]) ** 2)
    assert model.front_.estimated_loss[model.choice_] == pytest.approx(loss)
    assert model.history_.validation_loss.notna().all()


def test_groups_stop_a_formula_from_memorising_them(rng):
    groups = np.repeat(np.arange(16), 25)
    X = np.column_stack([rng.normal(size=400), rng.normal(size=(16, 2))[groups]])
    y = 2 * X[:, 0] + rng.normal(size=16)[groups] + rng.normal(0, 0.1, 400)
    model = quick().fit(X, y, groups=groups)
    assert model.formula_.size < quick().fit(X, y).formula_.size / 2
    assert model.front_.train_loss[model.choice_] == pytest.approx(
        np.mean((model.predict(X) - y) ** 2)
    )


def test_layers_grow_and_the_constants_use_all_rows():
    X, y = make_friedman1(60_000, n_features=5, noise=1, random_state=0)
    model = quick(effort=0.15).fit(X, y)
    assert model.history_.rows.is_monotonic_increasing
    assert model.history_.rows.iloc[0] < 1000 < model.history_.rows.iloc[-1] < 20_000
    assert abs(np.mean(model.predict(X) - y)) < 0.005 and model.score(X, y) > 0.957


def test_warm_start_goes_on_from_the_front(noisy):
    X, y, model = copy.deepcopy(noisy)
    score = model.score(X, y)
    assert model.set_params(warm_start=True, effort=0.001).fit(X, y).score(X, y) > score - 0.002
    assert quick(effort=0.001).fit(X, y).score(X, y) < score - 0.002


def test_a_time_limit_alone_is_the_budget(noisy):
    assert quick(effort=None, time_limit=0.5).fit(*noisy[:2]).score(*noisy[:2]) > 0.7


def test_ctrl_c_keeps_the_best_and_still_interrupts(noisy):
    def interrupt(generation):
        if generation.generation == 2:
            raise KeyboardInterrupt

    model = quick(effort=100, callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*noisy[:2])
    assert model.score(*noisy[:2]) > 0.8


def front_as_text(X, y, **settings):
    return [str(formula) for formula in quick(effort=0.3, **settings).fit(X, y).front_.formula]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_threads_processes_and_copies_change_nothing(noisy):
    X, y, model = noisy
    expected = [str(formula) for formula in pickle.loads(pickle.dumps(model)).front_.formula]
    assert front_as_text(X, y, n_jobs=2) == expected
    # Under another start method the worker could not import this file, and the pool would hang.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(front_as_text, (X, y)) == expected


def test_one_fit_spreads_over_a_dask_cluster(noisy):
    X, y, model = noisy
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            front = front_as_text(X, y, n_jobs=-1)
        n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert front == [str(formula) for formula in model.front_.formula]
    assert min(n_tasks.values()) > 0


def test_grid_search_in_worker_processes(table):
    search = GridSearchCV(quick(), {"max_size": [3, 9]}, cv=2, n_jobs=2).fit(*table)
    assert search.best_params_ == {"max_size": 9}


@pytest.mark.parametrize(
    "bad",
    [{"max_size": 0}, {"loss": "mse"}, {"effort": 0}, {"time_limit": -1}, {"operators": "pdiv"}],
    ids=str,
)
def test_bad_parameters_are_named(bad, table):
    with pytest.raises(ValueError, match=next(iter(bad))):
        quick(**bad).fit(*table)


@pytest.mark.parametrize(
    "bad",
    [{"sample_weight": -np.ones(100)}, {"groups": np.ones(100)}, {"groups": [1]}, {"X_val": [[1]]}],
)
def test_bad_arguments_of_fit_are_named(bad, table):
    with pytest.raises(ValueError, match=next(iter(bad))):
        quick().fit(*table, **bad)


def test_exact_tables_of_few_distinct_rows(rng):
    X = rng.integers(0, 2, (1000, 2))
    y = 2.5 * X[:, 0] * X[:, 1] + 1.3 * X[:, 1] + 0.7
    np.testing.assert_allclose(quick().fit(X, y).predict(X), y)
    assert str(quick().fit(X, X @ [3, 2] + 1).formula_) == "3*x0 + 2*x1 + 1"


def test_an_exact_law_still_keeps_to_the_operators(table):
    front = quick(operators="+ - * /").fit(table[0], np.exp(table[0][:, 0] / table[0][:, 1])).front_
    assert not any("exp" in str(formula) or "**" in str(formula) for formula in front.formula)


def test_extremes_still_give_a_model(table):
    X, y = table
    assert quick().fit(X, 1e155 * y).predict(X) == pytest.approx(1e155 * y)
    assert quick(effort=None, time_limit=1e-4).fit(X, y).score(X, y) > 0.8


def test_a_rare_case_in_a_long_table_keeps_its_term(rng):
    X = np.column_stack([rng.normal(size=12_000), np.arange(12_000) % 3000 == 0])
    y = 2 * X[:, 0] + 37 * X[:, 1] + rng.normal(0, 0.5, len(X))
    for seed in range(3):
        assert quick(effort=0.2, random_state=seed).fit(X, y).predict([[0, 1]]) == pytest.approx(
            37, abs=1
        )


def test_a_longer_search_does_not_chase_the_noise(rng):
    errors = []
    for X in rng.uniform(1, 3, (4, 2060, 5)):
        curve = X[:, 0] * X[:, 1]
        y = curve[:60] + rng.standard_t(3, 60)
        models = (quick(effort=effort).fit(X[:60], y) for effort in (0.1, 1))
        errors.append([np.mean((model.predict(X) - curve) ** 2) for model in models])
    short, long = np.mean(errors, axis=0)
    assert long <= 1.05 * short
