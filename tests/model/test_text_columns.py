import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import GeneticRegressor, SymbolicRegressor
from sapwood.tables import load_dataset

ROWS = 60


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "colour": ["red", "blue", "Red ", "green", None] * 12,
            "x": rng.uniform(1, 2, ROWS),
            "wet": rng.random(ROWS) < 0.5,
            "size": pd.Categorical(rng.choice([4, 8], ROWS)),
        }
    )
    return X, (X["x"] + 5 * (X["colour"] == "green")).rename("height")


@pytest.fixture(scope="module")
def model(table):
    with pytest.warns(UserWarning, match="Read 'Red' as 'red'"):
        return SymbolicRegressor(effort=0.05, random_state=0).fit(*table)


def test_text_becomes_named_indicators(model, table):
    X, y = table
    assert list(model.feature_names_in_) == list(X)
    colours = ["colour=blue", "colour=green", "colour=red", "colour=?"]
    assert list(model.encode(X)) == ["effect[colour]", *colours, "x", "wet", "size=8"]
    assert model.encode(X)[colours].sum().tolist() == [12, 12, 24, 12]
    assert set(model.formula_.variables) == {"x", "colour=green"}
    np.testing.assert_allclose(model.predict(X), y)
    np.testing.assert_allclose(model.formula_(model.encode(X)), y)


def test_a_few_rows_are_encoded_as_among_all(model, table):
    X, y = table
    np.testing.assert_allclose(model.predict(X[3:4].assign(colour="GREEN")), y[3:4])


def test_an_unseen_label_gets_the_common_effect(model, table):
    X, y = table
    np.testing.assert_allclose(model.predict(X.assign(colour="pink")), X["x"] + 5 * 0.2)
    np.testing.assert_allclose(model.predict(X.assign(size=6)), y)


def test_other_columns_are_refused(model, table):
    X = table[0]
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="needs a DataFrame"):
        model.predict(np.ones((2, 4)))
    with pytest.raises(ValueError, match="'x' holds numbers, but row 0 has 'lost'"):
        model.predict(X.assign(x="lost"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"] * 30, "'bad' does not show whether.*dayfirst"),
        (["13/02/2024", "02/13/2024"] * 30, "'bad' has both"),
        (["2024-01-01"] * 59 + ["soon"], "'bad' holds dates, but also 'soon'"),
        ([[1, 2]] * ROWS, "'bad' holds neither"),
        ([1, 2, 1, "broken", *[1, 2] * 28], "'bad' holds numbers, but row 3 has 'broken'"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(table, cells, message):
    with pytest.raises(ValueError, match=message):
        GeneticRegressor().fit(table[0].assign(bad=cells), table[1])


def test_a_name_cannot_be_a_column_and_a_label(table):
    with pytest.raises(ValueError, match="'size=8' names"):
        GeneticRegressor().fit(table[0].assign(**{"size=8": 1.0}), table[1])


def test_numbers_stored_as_text_stay_numbers_and_validation_rows_take_text(table):
    X, y = table[0].astype({"x": str}), table[1]
    model = GeneticRegressor(n_generations=1).fit(X, y, X[:3], y[:3])
    np.testing.assert_array_equal(model.encode(X)["x"], table[0]["x"])


def test_a_model_fitted_on_a_dataset_takes_text_or_indicators(table, tmp_path):
    X, y = table
    X.assign(height=y).to_csv(tmp_path / "table.csv", index=False)
    data = load_dataset(tmp_path / "table.csv", "height")
    model = SymbolicRegressor(effort=0.05, random_state=0).fit(data.X.iloc[5:], data.y.iloc[5:])
    np.testing.assert_allclose(model.predict(data.X), y)
    np.testing.assert_allclose(model.predict(X), y)


def test_prior_knowledge_goes_by_the_users_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice([*"abc"], 90), "x": rng.uniform(1, 2, 90)})
    X["copy"] = X.x + rng.normal(0, 0.01, 90)
    y = X.x * (1 + (X.kind == "a"))
    options = {"constraints": sapwood.Constraints(excluded=[1]), "effort": 0.1, "random_state": 0}
    model = sapwood.SymbolicRegressor(units=sapwood.Units(["", "m", "m"], "m"), **options).fit(X, y)
    assert set(model.formula_.variables) == {"kind=a", "copy"}
    shares = model.stability(X, y, n_resamples=2).columns
    assert shares["copy"] == 1 and shares["x"] == 0
    for kind in (sapwood.SymbolicClassifier, sapwood.SymbolicFeatures):
        used = {name for f in kind(**options).fit(X, y > 1.5).formulas_ for name in f.variables}
        assert "copy" in used and "x" not in used


def test_an_array_is_refused_where_its_numbers_could_be_labels_or_indicators(table):
    X = table[0][["x", "size"]]
    model = SymbolicRegressor(effort=0.02, random_state=0).fit(X, X["x"] + (X["size"] == 8))
    with pytest.raises(ValueError, match="needs a DataFrame"):
        model.predict(X.to_numpy(float))
