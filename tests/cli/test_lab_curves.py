"""`sapwood fit` with a given formula, error bars, experiments and known limits."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import curve_fit

import sapwood
from sapwood.cli import main
from sapwood.report import plot_curve

SATURATION = "--formula", "top*S/(half + S)"


@pytest.fixture
def assays(rng):
    table = pd.DataFrame({"run": np.repeat([10, 2, 7], 8), "S": np.tile(2.0 ** np.r_[-2:6], 3)})
    curve = table.run * table.S / (1.5 + table.S)
    return table.assign(sd=0.02 + 0.01 * curve, y=rng.normal(curve, 0.02 + 0.01 * curve))


def test_a_formula_with_error_bars_agrees_with_curve_fit(fit_table, page, assays):
    table = assays[:8].drop(columns="run")
    options = "--sigma", "sd", "--guess", "top=1,half=1", "--bounds", "half=0:", "--suggest", 2
    questions = "--solve", "s", "--for", 5, "--measured", 5, "--report", "page.html"
    found = fit_table(table, *SATURATION, *options, *questions, "--json")
    (top, half), covariance = curve_fit(
        lambda S, a, b: a * S / (b + S), table.S, table.y, sigma=table.sd, absolute_sigma=True
    )
    constants = pd.DataFrame(found["constants"]).set_index("constant")
    assert constants["value"].to_dict() == pytest.approx({"top": top, "half": half}, rel=1e-5)
    assert list(constants.standard_error) == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-3)
    errors = (table.y - top * table.S / (half + table.S)) / table.sd
    assert found["chi_square"] == pytest.approx(errors @ errors) and found["score"] > 0.99
    (level,), (reading,) = found["solutions"], found["calibration"]
    assert level["value"] == pytest.approx(5 * half / (top - 5), rel=1e-4)
    assert reading["low"] < level["low"] < level["value"] < level["high"] < reading["high"]

    assert "Chi-square is" in page().text and "Where to measure next" in page().text
    exec(page().select_one("#python").text, names := {})
    assert str(names["model"].formula_) == found["formula"]
    assert names["calibration"].to_dict("records") == found["calibration"]
    assert names["suggestions"].to_dict("records") == found["suggestions"]


def test_error_bars_do_not_take_the_place_of_a_constant(fit_table, rng):
    x, formula = np.linspace(-4, 4, 20), ("--formula", "top*exp(-x**2/(2*sigma**2))", "--json")
    table = pd.DataFrame({"x": x, "sigma": rng.uniform(0.02, 0.04, 20)})
    table["y"] = rng.normal(5 * np.exp(-(x**2) / 4.5), table.sigma)
    table.to_csv("peak.csv", index=False)
    refused = CliRunner().invoke(main, ["fit", "peak.csv", "--target", "y", *formula])
    assert refused.exit_code == 1 and "add --sigma sigma" in refused.output
    for option, constants in {
        "--sigma=sigma": {"top", "sigma"},
        "--ignore=sigma": {"top", "sigma"},
        "--features=x,sigma": {"top"},
    }.items():
        found = fit_table(table, *formula, option)
        assert {one["constant"] for one in found["constants"]} == constants


def test_each_experiment_gets_a_row_and_a_panel(fit_table, page, assays):
    options = "--by", "run", "--shared", "half", "--report", "page.html"
    text = fit_table(assays, *SATURATION, *options).stdout
    header, *rows = (line.split() for line in text.split("\n\n")[2].splitlines())
    assert header == ["run", "top"] and [row[0] for row in rows] == ["2", "7", "10"]
    assert [float(row[1]) for row in rows] == pytest.approx([2, 7, 10], rel=0.05)
    assert "R² on 24 held-out rows: 0.99" in text
    assert [svg["aria-label"] for svg in page().select("#curves svg")] == [
        f"Curve {run}" for run in (2, 7, 10)
    ]
    model, X = sapwood.load("model.json"), assays.drop(columns="y")
    assert len(plot_curve(model, X, assays.y).axes) == 3
    (ax,) = plot_curve(model, X, assays.y, experiment=7).axes
    (steps, curve), points = ax.lines[-1].get_data(), ax.lines[0].get_ydata()
    assert curve == pytest.approx(model.predict(X.iloc[[-1] * len(steps)].assign(S=steps)))
    assert list(points) == list(assays.y[-8:]) and len(ax.collections) == 2


def test_a_search_by_experiment(fit_table, assays):
    found = fit_table(assays.drop(columns="sd"), "--by", "run", "--json")
    assert {row["experiment"] for row in found["constants"]} == {"2", "7", "10"}
    assert found["score"] > 0.95 and "[run]" in found["formula"]


def test_a_row_that_lacks_an_input_is_not_scored(fit_table, assays):
    table = assays[:8].assign(S=assays.S.mask(assays.index == 0))
    found = fit_table(table, *SATURATION, "--json")
    assert found["held_out_rows"] == 7 and found["score"] > 0.99


def test_known_limits_hold_in_the_saved_model(fit_table, assays):
    limits = "--bounds", "Y=0:12", "--concave", "S", "--levels-off", "S", "--through", "S=0,y=0"
    fit_table(assays[:8][["S", "y"]], *limits)
    model = sapwood.load("model.json")
    assert (model.constraints.bounds[1], list(model.constraints.concave)) == (12, ["S"])
    assert model.predict(pd.DataFrame({"S": [0, 1e9]})) == pytest.approx([0, 10], rel=0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*SATURATION, "--bounds", "half=3:1"], "half"),
        ([*SATURATION, "--bounds", "half=3"], "takes the form"),
        ([*SATURATION, "--bounds", "0:"], "for its constants"),
        ([*SATURATION, "--guess", "half=big"], "'big' is not a number"),
        ([*SATURATION, "--guess", "hlaf=1"], "the constants are"),
        ([*SATURATION, "--rising", "S"], "is for a search"),
        ([*SATURATION, "--features", "run"], "'S', a column that is not in use"),
        ([*SATURATION, "--solve", "S"], "--for or --measured"),
        (["--bounds", "k=0:1"], "is not the target"),
        (["--through", "S=0"], "and the target"),
        (["--guess", "a=1"], "only with --formula"),
        (["--by", "run", "--group", "run"], "has no constants"),
    ],
)
def test_a_mistake_is_named_before_any_fit(fit_table, assays, tmp_path, options, message):
    result = fit_table(assays, *options, status=1)
    assert message in result.stderr.splitlines()[-1] and not (tmp_path / "model.json").exists()


def test_a_line_through_six_points_gets_a_fair_score(fit_table):
    table = pd.DataFrame({"x": range(1, 7), "y": [2.1, 3.9, 6.2, 7.8, 10.3, 11.9]})
    found = fit_table(table, "--json")  # each fold must find it from five
    assert found["size"] == 3 and found["score"] > 0.99
