import json
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner

import sapwood
from sapwood import Formula
from sapwood.assessment import hold_out
from sapwood.cli import main
from sapwood.cli.checkpoints import Checkpoints
from sapwood.learners.base import Learner
from sapwood.search import selection
from sapwood.tables import load_dataset

PENDULUM = Path(__file__).parents[2] / "examples" / "pendulum.csv"


def fit(*arguments):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)])


def fit_json(*arguments, status=0):
    result = fit(*arguments, "--json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("sapwood.cli.checkpoints.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def written(tmp_path):
    """Writes the pendulum's table with a further column `y`, and gives the arguments for it."""

    def write(y, rows=slice(None)):
        table = pd.read_csv(PENDULUM).assign(y=y).drop(columns="period").iloc[rows]
        table.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv", "--target", "y", "--effort", 0.05

    return write


@pytest.fixture
def ctrl_c(monkeypatch):
    """Each number that is put in this list stops one run, at that generation."""
    stops, follow = [], Learner._follow

    def interrupted(self, search, *arguments):
        def generations(stop):
            for generation in search:
                yield generation
                if generation.generation == stop:
                    raise KeyboardInterrupt

        return follow(self, generations(stops.pop() if stops else None), *arguments)

    monkeypatch.setattr(Learner, "_follow", interrupted)
    return stops


@pytest.mark.parametrize("method", ["gp", "gpll", "bs", "bsr", "bsrt"])
def test_each_method_prints_a_formula_and_its_held_out_score(method):
    result = fit(PENDULUM, "--target", "Period", "--method", method, "--seed", 1)
    assert result.exit_code == 0, result.output
    lines = result.stdout.splitlines()
    assert "length" in Formula.parse(lines[0].removeprefix("period = ")).variables
    (score,) = (line for line in lines if line.startswith("R² on 50 held-out rows"))
    assert float(score.split()[-1]) > 0.7
    assert "generation" in result.stderr


def test_classic_gp_classifies_a_text_target(tmp_path):
    table = pd.read_csv(PENDULUM)
    table["period"] = (table["period"] > 3).map({True: "slow", False: "fast"})
    table.to_csv(tmp_path / "labels.csv", index=False, sep=";", decimal=",")
    result = fit(tmp_path / "labels.csv", "--target", "period", "--method", "bs")
    assert "period is slow where" in result.stdout
    assert float(result.stdout.partition("held-out rows:")[2].split()[0]) > 0.9


def test_the_default_search_finds_the_pendulums_law():
    result = fit(PENDULUM, "--target", "period", "--effort", 0.2, "--intervals")
    formula = Formula.parse(result.stdout.splitlines()[0].removeprefix("period = "))
    assert formula(pd.DataFrame({"length": [50], "gravity": [2]})) == pytest.approx(
        31.416, rel=1e-3
    )
    assert f"  {formula}\n" in result.stdout and "\n>" in result.stdout
    assert "95% intervals" in result.stdout


def test_prior_knowledge_and_stability():
    units = ["length=m", "Gravity=m/s^2", "mass=kg", "period=s"]
    options = [part for unit in units for part in ("--unit", unit)]
    options += ["--template", "a*length**b", "--rising", "length", "--forbid", "exp:exp"]
    result = fit(PENDULUM, "--target", "period", "--stability", 2, "--jobs", 1, *options)
    assert "sqrt(length/gravity)" in result.stdout.splitlines()[0], result.output
    assert "Templates:" in result.stdout and "1  ?*sqrt(length/gravity)" in result.stdout


def test_a_small_table_is_cross_validated(tmp_path):
    pd.read_csv(PENDULUM)[:12].to_csv(tmp_path / "small.csv", index=False)
    result = fit(tmp_path / "small.csv", "--target", "period", "--effort", 0.1)
    assert "on 12 held-out rows" in result.stdout and "fitted to all 12 rows" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv", "--target", "y"], "nowhere.csv"),
        ([PENDULUM, "--target", "perod"], "period"),
        ([PENDULUM, "--target", "period", "--method", "best"], "gpll"),
        ([PENDULUM], "--target"),
        ([PENDULUM, "--target", "period", "--method", "gp", "--effort", 2], "only for"),
        ([PENDULUM, "--target", "period", "--unit", "length=m"], "target's too"),
        ([PENDULUM, "--target", "period", "--rising", "lenght"], "length"),
        ([PENDULUM, "--target", "period", "--task", "classification"], "too many for classes"),
        ([PENDULUM, "--target", "period", "--out", "nowhere/model.json"], "no folder nowhere"),
        ([PENDULUM, "--target", "period", "--out", "a.x", "--report", "./a.x"], "also given"),
        ([PENDULUM, "--target", "period", "--resume"], "no stopped run"),
        ([PENDULUM, "--target", "period", "--resume", "--method", "gp"], "no stopped run"),
        ([PENDULUM, "--target", "period", "--max-size", 0, "--json"], "max_size"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message):
    result = fit(*arguments)
    assert result.exit_code != 0 and result.stdout == ""
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("option", ["--out", "--report"])
def test_the_table_is_never_overwritten(written, option):
    path, *arguments = written(1.0)
    before = path.read_bytes()
    result = fit(path, *arguments, option, path.parent / ".." / path.parent.name / path.name)
    assert "being read" in result.stderr and path.read_bytes() == before


@pytest.mark.parametrize("option", ["--out", "--report"])
def test_nor_is_any_other_table(tmp_path, option):
    (tmp_path / "other.csv").write_text("a month of work")
    result = fit(PENDULUM, "--target", "period", option, tmp_path / "other.csv")
    assert result.exit_code == 1 and "does not write a table" in result.stderr
    assert (tmp_path / "other.csv").read_text() == "a month of work"


def test_json_and_the_saved_model_agree(written, tmp_path):
    arguments = written(lambda table: table.period.mask(table.index < 8))
    found = fit_json(*arguments, "--intervals", "--out", tmp_path / "model.json")
    model = sapwood.load(tmp_path / "model.json")
    assert (found["formula"], found["size"]) == (str(model.formula_), model.formula_.size)
    assert (found["rows"], found["held_out_rows"]) == (192, 192)
    assert found["score"] > 0.99 > found["scores"]["linear"]["r2"] > 0.5
    assert [member["formula"] for member in found["front"] if member["chosen"]] == [
        found["formula"]
    ]
    assert found["intervals"]["constants"] and found["warnings"] == []


def test_two_rows_are_no_classes_and_one_is_too_few(written):
    assert fit_json(*written(lambda table: table.period, slice(2)))["task"] == "regression"
    assert "Only one row" in fit(*written(1.0, slice(1))).stderr


def test_a_constant_target_has_no_score_and_no_nan(written, tmp_path):
    found = fit_json(*written(7.5), "--report", tmp_path / "page.html")
    assert (found["formula"], found["score"]) == ("7.5", None)


def test_copies_of_noise_do_not_pass_for_a_finding(written, rng):
    found = fit_json(*written(rng.normal(size=200), np.tile(np.arange(48), 8)))
    assert found["score"] < 0.1 and "no better than guessing the mean" in found["warnings"][-1]


def test_two_values_are_classes_unless_the_task_says_otherwise(written):
    arguments = written(lambda table: 1 * (table.period > 3))
    result = fit(*arguments, "--intervals")
    assert "classification" in result.stderr and "log loss" in result.stdout, result.output
    assert result.stdout.startswith("y is 1 where the score is above 0, and otherwise 0:")
    assert fit_json(*arguments, "--task", "regression")["measure"] == "r2"
    for option in (["--start", "length"], ["--loss", "huber"], ["--stability", 2]):
        refused = fit(*arguments, *option)
        assert option[0] in refused.stderr and refused.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "no", "yes", "gaps"),
    [
        ("t.csv", False, True, []),
        ("t.csv", "FALSE", "TRUE", []),
        ("t.csv", "false", "true", [0]),
        ("t.xlsx", False, True, [0]),
        ("t.parquet", False, True, [0]),
    ],
)
def test_truth_values_come_back_as_the_file_has_them(tmp_path, name, no, yes, gaps):
    file, model, page = tmp_path / name, tmp_path / "model.json", tmp_path / "page.html"
    table = pd.DataFrame({"a": range(30), "y": pd.Series([no] * 15 + [yes] * 15, dtype=object)})
    table.loc[gaps, "y"] = None
    getattr(table, f"to_{file.suffix[1:].replace('xlsx', 'excel')}")(file, index=False)
    arguments = file, "--target", "y", "--effort", 0.02
    result = fit(*arguments, "--out", model, *["--report", page] * (name == "t.xlsx"))
    assert result.exit_code == 0, result.output
    assert f"y is {yes} where the score is above 0, and otherwise {no}:" in result.stdout
    lines = CliRunner().invoke(main, ["predict", str(model), str(file)]).stdout.splitlines()
    assert f"probability_{yes}" in lines[0]
    assert [line.split(",")[2] for line in (lines[1], lines[-1])] == [str(no), str(yes)]
    sheet = CliRunner().invoke(main, ["export", str(model), "--to", "excel"]).stdout
    assert ",TRUE,FALSE)" in sheet
    assert fit_json(*arguments, "--task", "regression")["task"] == "regression"


def test_several_classes_get_a_formula_each(written):
    arguments = written(lambda table: pd.qcut(table.period, 3, labels=["fast", "mid", "slow"]))
    found = fit_json(*arguments)
    assert found["classes"] == ["fast", "mid", "slow"] and len(found["formulas"]) == 3
    assert found["score"] > 0.8 > 0.4 > found["scores"]["constant"]["accuracy"]
    assert "holds text" in fit(*arguments, "--task", "regression").stderr
    assert "two classes" in fit(*arguments[:3], "--method", "bs").stderr


def test_the_reports_command_and_python_repeat_the_run(written, tmp_path):
    arguments = *written(lambda table: np.sin(table.period)), "--seed", 4, "--max-size", 12
    options = "--forbid", "exp:exp", "--ignore", "Mass", "--missing", "-1", "--header"
    found = fit_json(*arguments, *options, "--report", tmp_path / "a page.html")
    page = BeautifulSoup((tmp_path / "a page.html").read_text(encoding="utf-8"), "html.parser")
    assert "Left out 'mass', as asked." in page.text
    names = {}
    exec(page.select_one("#python").text, names)
    assert str(names["model"].formula_) == found["formula"]
    if os.name != "nt":
        assert json.loads(fit(*shlex.split(page.select_one("#command").text)[2:]).stdout) == found


def test_a_failing_report_loses_nothing_else(written, tmp_path, monkeypatch):
    monkeypatch.setattr("sapwood.report.write_report", lambda *_, **__: 1 / 0)
    files = "--out", tmp_path / "model.json", "--report", tmp_path / "page.html"
    found = fit_json(*written(lambda table: table.period), *files, status=1)
    assert str(sapwood.load(tmp_path / "model.json").formula_) == found["formula"]


@pytest.mark.parametrize("has_classes", [False, True])
def test_ctrl_c_keeps_the_best_and_resume_goes_on_as_if_unbroken(
    written, tmp_path, ctrl_c, rng, has_classes
):
    noise = rng.normal(0, 0.3, 200)
    y = np.sin(2 * pd.read_csv(PENDULUM).period) + noise
    arguments = *written(y > 0 if has_classes else y), "--out", tmp_path / "model.json"
    unbroken = fit_json(*arguments)
    ctrl_c.append(3)
    stopped = fit(*arguments)
    assert stopped.exit_code == 130 and "--resume" in stopped.stderr.splitlines()[-1]
    assert len(sapwood.load(tmp_path / "model.json").history_) == 4 and "Size:" in stopped.stdout

    (checkpoint,) = tmp_path.glob("*.checkpoint")
    before = checkpoint.read_bytes()
    ctrl_c.append(1)
    assert "Starting over" in fit(*arguments).stderr and checkpoint.read_bytes() == before
    assert "no stopped run" in fit(*arguments, "--seed", 1, "--resume").stderr

    ctrl_c.append(2)  # which only the run that started over has yet to pass
    assert fit_json(*arguments, "--resume", "--jobs", 1) == unbroken
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize("steps", [("finalise", "save"), ("save",)])
def test_ctrl_c_while_the_result_is_being_kept_loses_nothing(written, tmp_path, monkeypatch, steps):
    def with_presses(method):
        def pressed(*arguments):
            signal.raise_signal(signal.SIGINT)
            return method(*arguments)

        return pressed

    for step in steps:
        owner = selection if step == "finalise" else Learner
        monkeypatch.setattr(owner, step, with_presses(getattr(owner, step)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        arguments = *written(lambda table: np.sin(table.period)), "--out", tmp_path / "model.json"
        result = fit_json(*arguments, status=130)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert str(sapwood.load(tmp_path / "model.json").formula_) == result["formula"]


def test_a_run_that_the_first_release_stopped_goes_on(written, cache):
    arguments = written(lambda table: np.sin(3 * table.period))
    data = load_dataset(arguments[0], "y")
    X, y, *_ = hold_out(data.X, data.y)
    model = sapwood.SymbolicRegressor(effort=0.05, random_state=0, callback=lambda now: True)
    path = Checkpoints(model, X, y, None).path
    model.fit(X, y)
    model.result_ = replace(model.result_, moments=None, progress={"release": None})
    model.save(path)
    assert fit_json(*arguments, "--resume")["rows"] == 200 and not path.exists()


def test_checkpoints_go_to_the_cache_or_nowhere(written, cache, ctrl_c):
    arguments = written(lambda table: np.sin(table.period))
    cache.touch()  # so no folder can be made there
    ctrl_c.append(2)
    result = fit(*arguments)
    assert result.exit_code == 130 and "Size:" in result.stdout and "--resume" not in result.stderr
    cache.unlink()
    ctrl_c.append(2)
    assert fit_json(*arguments, status=130)["interrupted"]
    assert len(list(cache.rglob("*.checkpoint"))) == 1


def test_a_narrow_encoding_is_no_obstacle_and_slow_libraries_stay_unloaded(tmp_path):
    table = pd.DataFrame({"温度": np.arange(1.0, 30)}).assign(λ=lambda table: 2 * table["温度"])
    table.to_csv(tmp_path / "table.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "sapwood", "fit", tmp_path / "table.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*command, "--target", "2"], capture_output=True, env=environment)
    assert done.returncode == 0 and done.stdout.startswith(rb"\u03bb = 2*\u6e29\u5ea6")
    assert b"numba" in done.stderr and not re.search(rb"matplotlib|sklearn", done.stderr)


def test_a_closed_pipe_costs_no_report(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("a,y\n" + "".join(f"{n},{2 * n}\n" for n in range(20)))
    command = ["fit", table, "--target", "y", "--report", tmp_path / "r.html"]
    process = subprocess.Popen([sys.executable, "-m", "sapwood", *command], stdout=subprocess.PIPE)
    process.stdout.close()
    assert process.wait() == 0 and (tmp_path / "r.html").exists()
