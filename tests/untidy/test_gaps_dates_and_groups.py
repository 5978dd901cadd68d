"""Missing values cost no rows, dates become time, and identifiers become groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import sapwood
from sapwood import Constraints, GeneticRegressor, SymbolicClassifier, SymbolicRegressor
from sapwood.data.dates import read_dates
from sapwood.data.labels import holds_dates
from sapwood.data.schema import Schema

QUICK = {"effort": 0.15, "random_state": 0}


@pytest.mark.parametrize("make", [pd.DataFrame, np.asarray])
def test_what_stands_for_a_missing_value_is_fitted_and_shown(table, make):
    X, y = table[0].copy(), table[1]
    y[::5], X[::5, 0] = 2.5 * 2.75 * X[::5, 1] + X[::5, 2], np.nan
    model = SymbolicRegressor(**QUICK).fit(make(X), y)
    np.testing.assert_allclose(model.predict(make(X)), y, atol=1e-6)
    np.testing.assert_allclose(model.formula_(X), y, atol=1e-6)
    assert model.formula_.legend == ("a missing x0 counts as 2.75",)


def test_a_value_may_be_missing_at_prediction_only(table):
    X = np.column_stack([table[0], np.arange(100.0)])
    model = SymbolicRegressor(**QUICK).fit(X, table[1])
    expected = 2.5 * model.fills_["x0"] * 2 + 1
    assert model.predict([[np.nan, 2, 1, np.nan]]) == pytest.approx(expected)
    assert model.fills_["x0"] == pytest.approx(np.median(X[:, 0]), abs=0.05)


def test_being_missing_may_have_an_effect_of_its_own(rng):
    X = pd.DataFrame({"income": rng.normal(size=800), "age": rng.normal(size=800)})
    X.loc[:200, "income"] = np.nan
    odds = 4 * X.income.isna() + X.age - 2
    model = SymbolicClassifier(**QUICK).fit(X, rng.logistic(size=800) < odds)
    assert set(model.formulas_[0].variables) == {"missing[income]", "age"}


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_give_a_trend_and_a_weekday_effect(spelling):
    days = pd.Series(pd.date_range("2021-03-01", periods=200))
    y = 0.5 * np.arange(200) + 8 * (days.dt.day_of_week >= 5)
    X = pd.DataFrame({"day": days.dt.strftime(spelling) if spelling else days})
    model = SymbolicRegressor(**QUICK).fit(X[:150], y[:150])
    assert set(model.formula_.variables) == {"days[day]", "effect[weekday of day]"}
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)
    # 4 March alone could be 3 April, but the model knows its training column's spelling.
    np.testing.assert_allclose(model.predict(X[3:4]), y[3], atol=1e-6)


@pytest.mark.parametrize(
    ("cell", "date"),
    [
        ("2020-03-04T05:00:00+02:00", "2020-03-04T03"),
        ("2020/03/04", "2020-03-04"),
        ("13.03.2020 14:30", "2020-03-13T14:30"),
        ("Mar 4, 2020", "2020-03-04"),
        ("2020-03", "2020-03-01"),
        ("03/2020", "2020-03-01"),
        ("Wed 04 Mar 2020", "2020-03-04"),
        ("Q3 2020", "2020-07-01"),
        ("2020-Q4", "2020-10-01"),
        ("Jan-23", "2023-01-01"),
        ("Sept '98", "1998-09-01"),
        ("4 Mar 2020 10:00 GMT+0100", "2020-03-04T09"),
        ("43894", "2020-03-04"),
        ("14:30", "1970-01-01T14:30"),
    ],
)
def test_spellings_of_dates(cell, date):
    found = read_dates(pd.Series([cell, "NA", None]))
    assert found[0] == np.datetime64(date) and np.isnat(found[1:]).all()


@pytest.mark.parametrize("as_text", [False, True])
def test_weekdays_are_those_of_local_time(as_text, tmp_path):
    days = pd.Series(pd.date_range("2021-03-01", periods=70, tz="Europe/Berlin"))
    X, y = (
        pd.DataFrame({"day": days.astype(str) if as_text else days}),
        8.0 * (days.dt.day_of_week > 4),
    )
    y += np.random.default_rng(0).normal(0, 0.1, 70)
    SymbolicRegressor(**QUICK).fit(X, y).save(tmp_path / "model.json")
    model = sapwood.load(tmp_path / "model.json")
    effects = model.effects_["effect[weekday of day]"]
    assert list(effects.index[(effects - effects["Mon"]).abs() > effects.std()]) == ["Sat", "Sun"]
    elsewhere = X if as_text else X.assign(day=days.dt.tz_convert("America/Lima"))
    for rows in (X, elsewhere, X.assign(day=days.dt.tz_localize(None))):
        np.testing.assert_allclose(model.predict(rows), y, atol=0.5)


@pytest.mark.parametrize(
    ("step", "spelling", "are_dates"), [("MS", "%b-%y", True), ("D", "%b-%d", False)]
)
def test_a_month_and_two_digits_are_a_year_unless_they_count_days(step, spelling, are_dates):
    cells = pd.Series(pd.date_range("2015-01-01", periods=100, freq=step).strftime(spelling))
    assert holds_dates(cells) == are_dates


@pytest.mark.parametrize(
    ("cells", "variables"),
    [
        (pd.period_range("1990", periods=30, freq="Y"), ("years[t]",)),
        (pd.date_range("1990", periods=30, freq="ME"), ("years[t]", "effect[month of t]")),
        ([f"{hour}:30" for hour in range(6, 20)], ("hours[t]", "effect[hour of t]")),
        (pd.date_range("2021", periods=9, tz="dateutil/Asia/Tokyo"), ("days[t]",)),
    ],
)
def test_the_variables_of_other_kinds_of_time(cells, variables):
    assert Schema.of(pd.DataFrame({"t": cells}), True).variables == variables


@pytest.mark.parametrize("name", ["MRN", "usubjid", "store_no", "Patient code", "store", "paid"])
def test_names_of_identifiers(name):
    table = pd.DataFrame({name: np.arange(40) // 4, "x": np.arange(40.0)})
    assert Schema.of(table, True).groups == (None if name in ("store", "paid") else name)


@pytest.mark.parametrize("name", ["ZIP", "home_postal_code", "lines_of_code", "post"])
def test_postcodes_are_labels(name):
    one = Schema.of(pd.DataFrame({name: [501, 90210, 2134, None] * 5}), True).inputs[0]
    is_postcode = name in ("ZIP", "home_postal_code")
    assert one.labels == (("2134", "501", "90210", None) if is_postcode else ())


def test_the_indicator_of_a_missing_label_is_explained():
    schema = Schema.of(pd.DataFrame({"flag": ["X", None] * 5}), True)
    (line,) = schema.encodings["flag=?"].legend("flag=?")
    assert line == "flag=? is 1 where flag is missing, and otherwise 0"


def test_seasons_are_labels():
    assert not holds_dates(pd.Series(["2010-11", "2011-12", "2012-13"]))
    assert holds_dates(pd.Series(["2010-11"] * 100 + ["2010-12"]))


def test_rows_of_a_month_with_a_large_effect_are_no_outliers(rng):
    X = pd.DataFrame({"month": pd.date_range("1995-01-01", periods=240, freq="MS")})
    y = np.arange(240) / 100 + 2 * (X.month.dt.month == 12) + rng.normal(0, 0.1, 240)
    model = SymbolicRegressor(**QUICK).fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 0.5 and not model.notes_


def test_labels_that_are_merged_are_named():
    table = pd.DataFrame({"arm": ["Ctrl", "Ctrl", "ctrl", "Drug"] * 5})
    assert Schema.of(table, True).notes == (
        "Read 'ctrl' as 'Ctrl' in 'arm'. Rename a label to keep it apart.",
    )


def patients(rng, n_patients=60):
    ids = np.repeat(np.arange(n_patients), 15)
    X = pd.DataFrame({"patient_id": ids, "age": rng.uniform(20, 80, n_patients)[ids]})
    X["bed"], X["dose"] = [f"bed {number}" for number in ids], rng.normal(size=len(ids))
    return X, rng.logistic(size=len(ids)) < 3 * rng.normal(size=n_patients)[ids] + X.dose


def test_a_repeated_identifier_is_the_groups_and_nothing_of_a_group_is_memorised(rng):
    (X, y), (new, new_y) = patients(rng), patients(rng, 200)
    with pytest.warns(UserWarning, match="'patient_id' is not used.*groups"):
        model = SymbolicClassifier(**QUICK).fit(X, y)
    assert model.result_.model.variables <= {"dose"}
    estimate = model.front_.estimated_loss[model.choice_]
    assert estimate == pytest.approx(log_loss(new_y, model.predict_proba(new)), abs=0.05)


def test_free_text_row_numbers_and_error_bars_are_left_out_and_named(table):
    X = pd.DataFrame(table[0], columns=[*"abc"])
    X = X.assign(note=[f"run {k}" for k in range(100)], ID=range(100), sd=0.02 * table[1])
    with pytest.warns(UserWarning):
        model = SymbolicRegressor(**QUICK).fit(X, table[1])
    assert str(model.formula_) == "2.5*a*b + c"
    assert [note.split()[0] for note in model.notes_] == ["'note'", "'ID'", "'sd'"]
    asked = SymbolicRegressor(constraints=Constraints(required="sd"), **QUICK)
    with pytest.warns(UserWarning):
        assert "sd" in asked.fit(X, table[1]).formula_.variables


def test_classic_gp_takes_gaps_and_many_labels(rng):
    X = pd.DataFrame({"x": rng.normal(size=200), "kind": rng.integers(20, size=200)})
    y = X.x + X.kind
    X = X.assign(x=X.x.mask(X.index < 5), kind=X.kind.map("k{}".format))
    assert GeneticRegressor(n_generations=20, random_state=0).fit(X, y).score(X, y) > 0.8


def test_the_classifier_takes_validation_rows_required_columns_and_trends(rng):
    X = pd.DataFrame(rng.uniform(-2, 2, (900, 3)), columns=[*"abc"])
    y = rng.logistic(size=900) < 2 * X.a + 2 * X.b**2 + X.b - 2
    rules = Constraints(required="c", rising="b")
    model = SymbolicClassifier(constraints=rules, **QUICK)
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    grid = pd.DataFrame({"a": 0.3, "b": np.linspace(-2, 2, 50), "c": 1.0})
    for (formula,) in model.front_.formulas:
        assert "c" in formula.variables and np.diff(formula(grid)).min() >= -1e-9
    own = log_loss(y[600:], model.predict_proba(X[600:]))
    assert model.front_.estimated_loss[model.choice_] == pytest.approx(own) and own < 0.55


def test_arrow_dates_are_read():
    cells = pd.Series(pd.date_range("2020-03-04", periods=2)).dt.date.astype("date32[pyarrow]")
    assert read_dates(cells)[0] == np.datetime64("2020-03-04")


def test_a_loaded_model_knows_what_was_saved_as_missing(table, tmp_path):
    X = pd.DataFrame(table[0], columns=[*"abc"])
    SymbolicRegressor(**QUICK).fit(X, table[1]).save(tmp_path / "model.json", missing=[-999])
    model = sapwood.load(tmp_path / "model.json")
    assert model.predict(X.assign(a=-999)).tolist() == model.predict(X.assign(a=np.nan)).tolist()
