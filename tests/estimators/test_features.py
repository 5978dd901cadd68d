import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from sapwood import Formula, SymbolicFeatures, SymbolicRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


def quick(**settings):
    return SymbolicFeatures(**{"effort": 0.5, "random_state": 0} | settings)


@checks.parametrize_with_checks([SymbolicFeatures(effort=0.03)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
        checks.check_set_output_transform,
        checks.check_dataframe_column_names_consistency,
    ],
)
def test_scikit_learn_checks_of_names(check):
    check("SymbolicFeatures", SymbolicFeatures(effort=0.03))


def test_the_features_are_a_laws_terms_under_their_own_names():
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (100, 4)), columns=[*"abcd"])
    features = quick().set_output(transform="pandas").fit_transform(X, 2.5 * X.a * X.b + X.c)
    assert list(features) == ["a*b", "c"]
    for name in features:
        np.testing.assert_array_equal(features[name], Formula.parse(name)(X))


def test_they_lift_a_linear_model_whatever_the_columns_units():
    X, y = make_friedman1(400, n_features=6, noise=0.5, random_state=0)
    assert cross_val_score(make_pipeline(quick(), Ridge()), X * 1e-4, y, cv=2).min() > 0.93
    X, y = make_circles(200, noise=0.1, factor=0.5, random_state=0)
    pipeline = make_pipeline(quick(), LogisticRegression())
    assert cross_val_score(pipeline, X, np.array(["out", "in"])[y], cv=2).min() > 0.93


def test_terms_beyond_the_limit_stay_together():
    X = np.random.default_rng(0).normal(size=(200, 6))
    y = X @ [9, 1, 2, 3, 4, 5]
    features = quick(max_features=2).fit(X, y)
    assert features.get_feature_names_out([*"abcdef"])[0] == "a" and len(features.formulas_) == 2
    values = features.transform(X)
    assert LinearRegression().fit(values, y).score(values, y) > 0.9999


def test_numbered_classes_need_the_task():
    X = np.random.default_rng(0).uniform(0, 3, (150, 2))
    y = np.array([2, 0, 1])[X[:, 0].astype(int)]
    assert quick(task="classification").fit(X, y).formulas_[0].variables == ("x0",)
    with pytest.raises(ValueError, match="task"):
        quick(task="classes").fit(X, y)


def test_several_targets():
    X = np.random.default_rng(0).uniform(1, 4, (100, 2))
    Y = np.column_stack([X[:, 0] * X[:, 1], X[:, 0] / X[:, 1]])
    for model in (SymbolicRegressor(random_state=0), make_pipeline(quick(), LinearRegression())):
        np.testing.assert_allclose(MultiOutputRegressor(model).fit(X, Y).predict(X), Y)


def test_features_of_a_rate_leave_the_exposure_out(rng):
    X = rng.uniform(1, 3, (600, 2))
    counts = rng.poisson(5 * X[:, 0] * X[:, 1])
    features = quick(loss="poisson").fit(X, counts, exposure=X[:, 1])
    assert {name for formula in features.formulas_ for name in formula.variables} == {"x0"}
