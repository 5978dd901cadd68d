import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import load_digits, load_wine, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import Constraints, Formula, SymbolicClassifier

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


def quick(**settings):
    return SymbolicClassifier(**{"effort": 0.1, "random_state": 0} | settings)


def three_classes(n_rows, seed):
    """The columns, the labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (n_rows, 4)), columns=["a", "b", "c", "idle"])
    truth = softmax([0 * X.a, 3 * X.a * X.b, 2 * X.c**2 - 3], axis=0).T
    drawn = (truth.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    return X, np.array(["ash", "elm", "oak"])[drawn], truth


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = three_classes(800, 0)
    return X, y, quick(effort=0.3).fit(X, y)


@parametrize_with_checks([SymbolicClassifier(effort=0.01)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_nears_the_true_probabilities_with_small_formulas(fitted):
    model = fitted[2]
    X, y, truth = three_classes(5000, 1)
    loss = log_loss(y, model.predict_proba(X))
    assert loss < log_loss(y, truth) + 0.03
    assert model.front_.estimated_loss[model.choice_] == pytest.approx(loss, abs=0.08)
    assert sum(formula.size for formula in model.formulas_) < 30
    assert not any("idle" in formula.variables for formula in model.formulas_)


def test_every_member_of_the_front_is_the_model_that_it_prints(fitted):
    X, y, model = pickle.loads(pickle.dumps(fitted))
    front = model.front_
    assert (np.diff(front["size"]) > 0).all() and (np.diff(front.train_loss) < 0).all()
    for row, member in front.iterrows():
        scores = np.array([Formula.parse(str(formula))(X) for formula in member.formulas]).T
        model.choose(row)
        np.testing.assert_array_equal(model.decision_function(X), scores)
        np.testing.assert_allclose(model.predict_proba(X), softmax(scores, axis=1))
        assert member.train_loss == pytest.approx(log_loss(y, model.predict_proba(X)))
        assert member["size"] == sum(formula.size for formula in member.formulas)


def test_two_classes_have_one_formula_of_log_odds():
    X, y = make_circles(300, noise=0.1, factor=0.5, random_state=0)
    model = quick().fit(X, y == 1)
    (formula,) = model.formulas_
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(formula(X)))
    assert model.predict(X).dtype == bool and model.score(X, y == 1) > 0.97
    assert model.history_.train_loss.iloc[-1] < 0.2


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e30, 0), (10, 1.7e9)])
def test_columns_need_no_scaler(scale, offset):
    X, y = make_circles(300, noise=0.1, factor=0.5, random_state=0)
    X = X * [scale, 1] + [offset, 0]
    assert quick().fit(X, y).score(X, y) > 0.96


def test_separable_classes_get_finite_and_modest_weights():
    X = np.linspace(-1, 1, 40)[:, None]
    model = quick().fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1 and model.formulas_[0].size <= 7
    assert 0.5 < model.predict_proba([[0.03]])[0, 1] < 0.999
    (slope,) = model.intervals(X, X[:, 0] > 0).constants().nlargest(1, "value").itertuples()
    assert slope.standard_error > 0.2 * slope.value


def test_a_rare_class_is_found_in_a_long_table_and_a_lone_row_is_no_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3))
    y = np.where(X[:, 0] * X[:, 1] > 5, 2, X[:, 2] > 0)
    y[0] = 3
    model = quick().fit(X, y)
    assert (y == 2).mean() < 0.002 and (model.predict(X[y == 2]) == 2).mean() > 0.8
    assert model.predict_proba(X).mean(axis=0)[2] == pytest.approx((y == 2).mean(), rel=0.5)


def test_idle_columns_are_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 15))
    y = rng.random(600) < expit(2 * X[:, 0] - 1.5 * X[:, 1])
    assert set(quick().fit(X, y).formulas_[0].variables) == {"x0", "x1"}


def test_noise_gives_the_shares_of_the_classes():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(300, 4)), rng.random(300) < 0.3
    with pytest.warns(UserWarning, match="Nothing was found"):
        model = quick().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=0.01)


def test_small_and_many_classed_tables_keep_up_with_logistic_regression():
    rival = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    for X, y in (load_wine(return_X_y=True), load_digits(return_X_y=True)):
        scores = [m.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for m in (quick(), rival)]
        assert scores[0] > scores[1] - 0.05


def test_class_weights_are_row_weights():
    X, y, _ = three_classes(200, 0)
    weighted = quick().fit(X, y, np.where(y == "oak", 4.0, 1.0))
    assert quick(class_weight={"oak": 4}).fit(X, y).formulas_ == weighted.formulas_
    rare = X.a > 1.2 + np.random.default_rng(0).normal(size=200)
    shares = [quick(class_weight=w).fit(X, rare).predict(X).mean() for w in (None, "balanced")]
    assert shares[1] > shares[0]


def test_a_table_of_counts_gives_what_its_cases_would():
    X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 100, 900]
    model = quick().fit(X, y, counts)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.1, 0.9], atol=0.01)
    assert model.intervals(X, y, counts).constants().standard_error.max() < 0.2


def test_a_few_heavy_rows_do_not_hide_the_rest():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = (X[:, 0] > 0).astype(int)
    assert quick().fit(X, y, np.where(np.arange(300), 1.0, 300.0)).score(X, y) > 0.9
    y[:2] = 2
    assert quick(class_weight="balanced").fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0.5, 1.5]),
        np.array([3, 7], object),
        np.array([1, "a"], object),
        pd.cut(pd.Series([0, 1]), 2).array,
    ],
)
def test_any_labels(labels):
    X = np.linspace(-1, 1, 40)[:, None]
    y = pd.Series(labels.take((X[:, 0] > 0).astype(int)))
    model = quick(effort=0.01).fit(X, y)
    assert model.predict(X).tolist() == y.tolist() and model.score(X, y) == 1


def test_one_class_is_the_measure_of_the_others(fitted):
    X, y, model = fitted
    assert (model.intervals(X, y).constants().standard_error < 1).all()


def test_a_class_with_no_weight_is_never_predicted():
    X, y, _ = three_classes(200, 0)
    model = quick().fit(X, y, y != "elm")
    assert len(model.formulas_) == 3 and not model.predict_proba(X)[:, 1].any()


def test_limits_hold_for_the_whole_front():
    X, y, _ = three_classes(300, 0)
    model = quick(max_size=7, operators="+ *", constraints=Constraints(excluded="a")).fit(X, y)
    for formula in (formula for formulas in model.front_.formulas for formula in formulas):
        assert formula.size <= 7 and "a" not in formula.variables and "(" not in str(formula)[:1]


def test_a_row_outside_the_domain_gets_the_nearest_defined_answer():
    X = np.geomspace(1e-3, 1e3, 300)[:, None]
    y = np.random.default_rng(0).random(300) < expit(np.log(X[:, 0]))
    model = quick(operators="+ log").fit(X, y)
    assert np.isnan(model.formulas_[0]([[-50.0]]))
    np.testing.assert_array_equal(model.predict_proba([[-50.0]]), model.predict_proba(X[:1]))


def test_threads_do_not_change_the_result_and_searches_over_it_work():
    X, y, _ = three_classes(200, 0)
    assert quick(n_jobs=2).fit(X, y).formulas_ == quick().fit(X, y).formulas_
    search = GridSearchCV(
        make_pipeline(quick(effort=0.03)), {"symbolicclassifier__max_size": [1, 40]}, cv=2
    )
    assert search.fit(X, y).best_params_ == {"symbolicclassifier__max_size": 40}
    assert cross_val_score(quick(effort=0.03), X, y, cv=2, scoring="roc_auc_ovr").min() > 0.75


def test_a_users_operator_is_used():
    wave = sapwood.operator(lambda a: np.sin(a) * np.abs(np.sin(a)), name="wave")
    X = np.random.default_rng(0).uniform(-6, 6, (400, 1))
    y = np.random.default_rng(1).random(400) < expit(6 * wave(X[:, 0]))
    assert quick(operators=["+", wave]).fit(X, y).formulas_[0].custom_operators == (wave,)


def test_intervals_cover_the_true_constants():
    covered = []
    X = np.random.default_rng(0).normal(size=(400, 2))
    for seed in range(20):
        y = np.random.default_rng(seed).random(400) < expit(1.5 * X[:, 0] - X[:, 1] + 0.5)
        model = quick(operators="+", effort=0.002).fit(X, y)
        first = model.intervals(X, y).constants().iloc[0]
        covered.append(first.low < 1.5 < first.high and first.high - first.low < 0.9)
    assert np.mean(covered) >= 0.8


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, [1] * 8, "only one class"),
        ({}, np.arange(8) / 3, "continuous"),
        ({}, ["a", None] * 4, "missing values"),
        ({"class_weight": "even"}, [0, 1] * 4, "class_weight"),
        ({"class_weight": {"0": 2}}, [0, 1] * 4, "no class"),
        ({"class_weight": {0: -1}}, [0, 1] * 4, "class_weight"),
        ({"class_weight": {0: 0}}, [0, 1] * 4, "one class"),
        ({"constraints": Constraints(rising=0)}, [0, 1, 2, 3] * 2, "needs two classes"),
    ],
)
def test_mistakes_are_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(np.arange(8.0)[:, None], y)
