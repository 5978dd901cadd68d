"""`sapwood fit` on tables with labels, dates, gaps, groups, weights and exposures."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import d2_tweedie_score

import sapwood
from sapwood.cli import main
from sapwood.report import plot_effect


def test_labels_dates_and_gaps_from_the_file_to_the_page_and_back(fit_table, page, rng):
    city, day, size = np.arange(600) % 30, rng.integers(300, size=600), rng.uniform(1, 3, 600)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    table = pd.DataFrame({"city": [f"<b>{k}" for k in city], "when": dates.strftime("%d/%m/%Y")})
    table["y"] = 1.5 * city + 0.05 * day + 4 * size + rng.normal(0, 0.1, 600)
    table["size"] = np.where(size > 2.9, np.nan, size)
    text = fit_table(table, "--max-size", 14, "--report", "page.html").stdout
    model = sapwood.load("model.json")
    legend = model.result_.model.legend
    assert "fitted to all 600 rows" in text and "a missing size counts as" in text
    assert "more values in between" in text and "for <b>29" in text and "for <b>15" not in text
    assert page().select_one(f".of-{model.choice_} .legend").text.splitlines() == legend
    assert {"Effect of city", "Effect of when", "missing"} <= {t.text for t in page()("text")}

    X = table.drop(columns="y")
    gap = plot_effect(model, X, table.y, "size").axes[0].lines[1].get_ydata()
    assert gap == pytest.approx(model.predict(X.assign(size=np.nan)).mean(), rel=0.05)
    output = CliRunner().invoke(main, ["predict", "model.json", "table.csv"]).stdout
    assert np.std(pd.read_csv(io.StringIO(output)).prediction - table.y) < 0.3


def test_the_reports_python_repeats_a_run_with_an_exposure_weights_and_groups(fit_table, page, rng):
    table = pd.DataFrame({"a": rng.uniform(0, 2, 200), "years": rng.uniform(1, 20, 200)})
    table = table.assign(w=rng.integers(1, 4, 200), site=np.arange(200) % 20)
    table["y"] = rng.poisson(table.years * np.exp(table.a))
    options = "--exposure", "years", "--weight", "w", "--group", "site", "--max-size", 8
    found = fit_table(table, *options, "--json", "--report", "page.html")
    exec(page().select_one("#python").text, names := {})
    assert str(names["model"].formula_) == found["formula"] and list(names["X"]) == ["a"]
    assert names["model"].predict(pd.DataFrame({"a": [1]})) == pytest.approx(np.e, rel=0.05)
    rates, weights = names["assessment"].predictions.predicted, table.w * table.years
    expected = d2_tweedie_score(table.y / table.years, rates, sample_weight=weights, power=1)
    assert (found["measure"], found["score"]) == ("d2", pytest.approx(expected))
    assert "same 'site'" in found["score_method"] and "y/years" in page().title.text


def test_a_quantile_implies_its_loss(fit_table, rng):
    table = pd.DataFrame({"a": rng.uniform(1, 3, 300)})
    table["y"] = 5 * table.a + rng.uniform(0, 4, 300)
    assert fit_table(table, "--quantile", 0.9, "--json")["measure"] == "d2"
    below = table.y < sapwood.load("model.json").predict(table[["a"]])
    assert below.mean() == pytest.approx(0.9, abs=0.03)
    assert (
        "only for --loss quantile"
        in fit_table(table, "--quantile", 0.9, "--loss", "gamma", status=1).stderr
    )


def test_ordered_labels_take_a_trend_for_classes_too(fit_table, rng):
    grade = np.arange(400) % 4
    table = pd.DataFrame({"grade": np.take(["<low", "mid, fair", "good", ">=top"], grade)})
    table["y"] = rng.uniform(size=400) < np.take([0.1, 0.6, 0.4, 0.9], grade)
    order = 'grade=<low, "mid, fair", good, >=top'
    found = fit_table(table, "--order", order, "--rising", "grade", "--json")
    chances = sapwood.load("model.json").predict_proba(table[["grade"]][:4])[:, 1]
    assert (np.diff(chances) >= 0).all() and chances[0] < 0.25 and chances[3] > 0.75
    assert found["legend"][0] == "effect[grade] is" and found["scores"]["formula"]["auc"] > 0.7


def test_a_total_is_a_likely_leak_and_time_takes_the_latest_rows(fit_table, rng):
    table = pd.DataFrame(rng.integers(100, size=(80, 3)), columns=list("abc"))
    table = table.assign(y=table.a + table.b, year=rng.permutation(80) // 10 + 2000)
    found = fit_table(table, "--time", "year", "--json")
    assert "'y' is an exact function of 'a', 'b'." in found["warnings"][0]
    assert found["held_out_rows"] == 20 and "from 2006 on" in found["score_method"]
