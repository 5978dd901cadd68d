import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from click.testing import CliRunner
from dynamics.systems import assert_rates, fit, measured, predation
from scipy.integrate import solve_ivp

import sapwood
from sapwood import Constraints, SymbolicODE
from sapwood.cli import main

TIMES = np.linspace(0, 20, 120)


def push(t):
    return np.sin(1.3 * t) + 0.5 * np.cos(0.37 * t)


def pushed(t, y):
    return [y[1], 1.9 * push(t) - 2.3 * y[0] - 0.7 * y[1]]


@pytest.fixture(scope="module")
def model():
    frame = measured(pushed, [3, 0], TIMES, ["x", "speed (m/s)"], 0.02)
    return fit(frame.assign(u=push(TIMES)), inputs="u")


def test_rates_go_by_position_and_by_name(model):
    assert_rates(model, "`speed (m/s)`", "1.9*u - 2.3*x - 0.7*`speed (m/s)`")
    assert list(dict(model.formulas_)) == model.states_ == ["x", "speed (m/s)"]
    assert model.formulas_["x"] == model.formulas_[0]


def test_each_way_to_give_inputs_and_a_start_agrees_with_the_truth(model):
    truth, samples = measured(pushed, [-1, 2], TIMES, "ab").iloc[:, :2], np.linspace(-1, 21, 300)
    for start, inputs in [
        ([-1, 2], {"u": push}),
        ({"speed (m/s)": 2, "x": -1}, {"u": push(TIMES)}),
        (np.array([-1, 2]), pd.DataFrame({"t": samples, "u": push(samples)})),
    ]:
        np.testing.assert_allclose(model.simulate(start, TIMES, inputs), truth, atol=0.05)


def test_simulating_backwards_returns_to_the_start(model):
    end = model.simulate([-1, 2], [0, 3], {"u": 1}).iloc[-1]
    np.testing.assert_allclose(model.simulate(end, [3, 0], {"u": 1}).iloc[-1], [-1, 2], 1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], TIMES, {"u": 0}), "start needs a finite number for each"),
        (({"x": 1}, TIMES, {"u": 0}), "has none for 'speed"),
        (([1, 1], [0, 2, 1], {"u": 0}), "each later than the last"),
        (([1, 1], TIMES), r"with the inputs \['u'\]"),
        (([1, 1], TIMES, {"u": [1, 2]}), "a value for each time"),
        (([1, 1], TIMES, {"t": [0, 5], "u": [1, 2]}), "must cover"),
    ],
)
def test_mistakes_in_a_simulation(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.simulate(*arguments)


def test_a_simulation_that_blows_up_says_when():
    times = np.linspace(0, 0.9, 60)
    model = fit({"t": times, "x": 1 / (1 - times)})
    with pytest.warns(UserWarning, match="stopped before t = 1.5"):
        found = model.simulate([1], [0, 0.5, 1.5, 2]).x
    np.testing.assert_allclose(found, [1, 2, np.nan, np.nan], 1e-4)


def test_dates_are_times():
    days = np.arange(30)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"x": 21 + 69 * np.exp(-0.11 * days)}, dates.rename("day"))
    model = fit(frame, time="day")
    assert_rates(model, "2.31 - 0.11*x", within=1e-4)
    np.testing.assert_allclose(model.simulate([90], dates), frame, 1e-4)


@pytest.mark.parametrize("to", ["python", "numpy"])
def test_solve_ivp_takes_an_export(model, to):
    exec(model.export(to), names := {})
    settings = {"args": (push,), "rtol": 1e-9, "atol": 1e-11, "vectorized": to == "numpy"}
    found = solve_ivp(names["rates"], (0, 20), [1, 2], t_eval=TIMES, **settings).y.T
    np.testing.assert_allclose(found, model.simulate([1, 2], TIMES, {"u": push}), atol=1e-6)


def test_other_exports(model):
    exec(model.export("sympy"), names := {})
    assert names["states"] == list(map(sympy.Symbol, model.states_))
    assert [one.free_symbols for one in names["rates"]] == [
        one.sympy().free_symbols for one in model.formulas_
    ]
    assert r"\frac{d x}{dt} &=" in model.export("latex")
    assert "row[] = {y[0], y[1], inputs[0]}" in model.export("c")
    assert "the rate of 'x'" in model.export("excel")
    assert " AS rate_1" in model.export("sql")


def test_exports_need_no_numba():
    script = "import sys, sapwood.dynamics.export; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_loaded_model_is_the_same_for_every_member(model, tmp_path):
    model.set_params(constraints={"x": Constraints(excluded="u")}).save(tmp_path / "model.json")
    loaded, choice = sapwood.load(tmp_path / "model.json"), model.choice_
    assert loaded.get_params() == model.get_params()
    assert len(model.front_) > 1
    for row in [*range(len(model.front_)), choice]:
        ours, theirs = model.choose(row), loaded.choose(row)
        assert ours.formulas_ == theirs.formulas_
        assert ours.starts_.equals(theirs.starts_)
        assert ours.intervals().constants().equals(theirs.intervals().constants())


def test_a_damaged_file_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["details"]["states"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        sapwood.load(path)


def test_intervals_have_the_width_of_the_errors():
    errors = []
    for seed in range(6):
        frame = measured(lambda t, y: -0.37 * y, [5], np.linspace(0, 8, 40), "x", 0.05, seed)
        intervals = fit(frame, {"effort": 0.01}).intervals()
        row = intervals.constants().iloc[0]
        errors.append((row.value + 0.37) / row.standard_error)
    assert 0.4 < np.sqrt(np.mean(np.square(errors))) < 2
    band = intervals.simulate([1], [0, 2])["x"].iloc[1]
    np.testing.assert_allclose(np.log(band) / 2, [row.low, row.high], atol=row.standard_error)


GOOD = pd.DataFrame({"t": np.arange(12.0), "x": np.exp(np.arange(12) / 9)})


@pytest.mark.parametrize(
    ("frame", "roles", "message"),
    [
        (GOOD.assign(t=GOOD.t.clip(0, 10)), {}, "'t' repeats 10.0 in row 11"),
        (GOOD[::-1], {}, "runs backwards, from 11.0 to 10.0 in row 10"),
        (pd.concat([GOOD, GOOD]), {}, "tells trajectories apart"),
        (GOOD[:5], {}, "Too few points: the table has 5 rows"),
        (GOOD.assign(x=GOOD.x[:4]), {}, "'x' was measured 4 times"),
        (GOOD.assign(run=[0] * 10 + [1] * 2), {"by": "run"}, "has 2 in the trajectory '1'"),
        (GOOD.assign(t=GOOD.t[1:]), {}, "missing in row 0"),
        (GOOD.assign(x=GOOD.x.replace(1, np.inf)), {}, "infinity"),
        (GOOD.assign(y=1), {}, "'y' never changes"),
        (GOOD.assign(site="north"), {}, "'site'"),
        (GOOD, {"time": "year"}, "time names 'year'"),
        (GOOD, {"inputs": "x"}, "The table has 0"),
        (GOOD.to_numpy(), {}, "must be a DataFrame"),
    ],
)
def test_mistakes_in_a_table(frame, roles, message):
    with pytest.raises(ValueError, match=message):
        SymbolicODE().fit(frame, **roles)


@pytest.mark.parametrize(
    "settings", [{"order": 3}, {"constraints": {"y": Constraints()}}, {"constraints": {"x": 1}}]
)
def test_mistakes_in_the_parameters(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SymbolicODE(**settings).fit(GOOD)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["<b>prey</b>", "$foxes$"]
    runs = [measured(predation, [x, 3], TIMES[::3], names, 0.01).assign(site=x) for x in (6, 8)]
    pd.concat(runs).assign(observer="Ann").to_csv("counts.csv", index=False)
    command = ["dynamics", "counts.csv", "--time", "T", "--effort", "0.05", "--jobs", "1"]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code == 1
    assert "runs backwards" in refused.stderr
    assert "--by" in refused.stderr

    more = ["--by", "site", "--json", "--intervals", "--out", "m.json", "--report", "page.html"]
    result = CliRunner().invoke(main, command + more, catch_exceptions=False)
    printed, model = json.loads(result.stdout), sapwood.load("m.json")
    assert printed["formulas"] == {name: str(one) for name, one in model.formulas_.items()}
    assert [abs(row["value"]) for row in printed["intervals"]] == pytest.approx(
        [1.13, 0.41, 0.11, 0.43], rel=0.03
    )
    assert "Left out 'observer'" in result.stderr
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<svg") == 3
    assert "<b>prey" not in page
