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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv", "--target", "y"], "nowhere.csv"),
        ([PENDULUM, "--target", "perod"], "period"),
        ([PENDULUM, "--target", "period", "--method", "best"], "gpll"),
        ([PENDULUM], "--target"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message):
    result = fit(*arguments)
    assert result.exit_code != 0 and result.stdout == ""
    assert message in result.stderr and result.stderr.count("\n") == 1
