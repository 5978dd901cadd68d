from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from sapwood import Formula
from sapwood.cli import main

PENDULUM = Path(__file__).parents[2] / "examples" / "pendulum.csv"


def fit(*arguments):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)])


@pytest.mark.parametrize("method", ["gp", "gpll", "bs", "bsr", "bsrt"])
def test_each_method_prints_a_formula_and_its_held_out_score(method):
    result = fit(PENDULUM, "--target", "Period", "--method", method, "--seed", 1)
    assert result.exit_code == 0, result.output
    lines = result.stdout.splitlines()
    assert "length" in Formula.parse(lines[0].removeprefix("period = ")).variables
    assert "50 held-out rows" in lines[-1] and float(lines[-1].split()[-1]) > 0.7
    assert "generation" in result.stderr


def test_a_text_target_is_classified(tmp_path):
    table = pd.read_csv(PENDULUM)
    table["period"] = (table["period"] > 3).map({True: "slow", False: "fast"})
    table.to_csv(tmp_path / "labels.csv", index=False, sep=";", decimal=",")
    result = fit(tmp_path / "labels.csv", "--target", "period", "--method", "bs")
    assert "period is slow where" in result.stdout
    assert float(result.stdout.split()[-1]) > 0.9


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


def test_a_small_table_keeps_all_its_rows(tmp_path):
    pd.read_csv(PENDULUM)[:12].to_csv(tmp_path / "small.csv", index=False)
    result = fit(tmp_path / "small.csv", "--target", "period", "--effort", 0.1)
    assert "on the 12 training rows" in result.stdout and "too small" in result.stdout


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
    ],
)
def test_a_mistake_gives_one_line(arguments, message):
    result = fit(*arguments)
    assert result.exit_code != 0 and result.stdout == ""
    assert message in result.stderr and result.stderr.count("\n") == 1
