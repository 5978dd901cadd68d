import runpy
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import sapwood
from sapwood.cli import export as command
from sapwood.cli import main
from sapwood.formula.export import LANGUAGES, export

FOLDER = Path(__file__).parents[1] / "model" / "format-1"
MODEL = FOLDER / "SymbolicRegressor.json"


def run(*arguments):
    return CliRunner().invoke(main, ["export", *map(str, arguments)], catch_exceptions=False)


def test_the_command_offers_every_language():
    assert {option.name: option for option in command.params}["to"].type.choices == LANGUAGES


@pytest.mark.parametrize("to", LANGUAGES)
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("SymbolicRegressor", "yield"),
        ("GeneticClassifier", "grade"),
        ("SymbolicClassifier", "grade"),
    ],
)
def test_the_export_is_that_of_the_loaded_model(to, kind, target):
    model = sapwood.load(FOLDER / f"{kind}.json")
    expected = export(model.result_.model.formulas, to, getattr(model, "classes_", None), target)
    assert run(FOLDER / f"{kind}.json", "--to", to).stdout == expected.removesuffix("\n") + "\n"


@pytest.mark.parametrize("member", [0, 1, -1])
def test_exported_code_predicts_as_that_member_of_the_front(tmp_path, member):
    result = run(MODEL, "--to", "numpy", "--member", member, "--out", tmp_path / "model.py")
    assert result.exit_code == 0 and result.stdout == ""
    model, rows = sapwood.load(MODEL).choose(member), pd.read_csv(FOLDER / "rows.csv")
    predict = runpy.run_path(tmp_path / "model.py")["predict"]
    for table in (rows, model.encode(rows)):
        np.testing.assert_allclose(predict(table), model.predict(rows), rtol=1e-12)


def test_features_are_exported_all_at_once_or_singly(tmp_path):
    path, rows = FOLDER / "SymbolicFeatures.json", pd.read_csv(FOLDER / "rows.csv")
    model = sapwood.load(path)
    run(path, "--to", "numpy", "--out", tmp_path / "features.py")
    transform = runpy.run_path(tmp_path / "features.py")["transform"]
    np.testing.assert_allclose(transform(model.encode(rows)), model.transform(rows), rtol=1e-12)
    expected = sapwood.load(path).formulas_[1].export("c")
    assert run(path, "--to", "c", "--member", 1).stdout.strip() == expected.strip()


def test_sql_predicts_from_the_raw_table():
    rows = pd.read_csv(FOLDER / "rows.csv")
    rows.to_sql("new rows", connection := sqlite3.connect(":memory:"))
    found = pd.read_sql(run(MODEL, "--to", "sql", "--table", "new rows").stdout, connection)
    np.testing.assert_allclose(found["prediction"], sapwood.load(MODEL).predict(rows), rtol=1e-12)
    assert "only with --to sql" in run(MODEL, "--to", "c", "--table", "rows").stderr


def test_what_only_a_file_may_hold_is_pointed_out(tmp_path):
    sapwood.load(MODEL).save(tmp_path / "model.json", missing=[-200])
    assert "not as -200" in run(tmp_path / "model.json", "--to", "c").stderr


def test_the_model_is_not_overwritten(tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(MODEL.read_bytes())
    assert "overwrite" in run(path, "--to", "c", "--out", path).stderr
    assert path.read_bytes() == MODEL.read_bytes()


def test_a_table_is_not_overwritten(tmp_path):
    path = tmp_path / "runs.xlsx"
    path.write_text("a month of work")
    assert "does not write a table" in run(MODEL, "--to", "excel", "--out", path).stderr
    assert path.read_text() == "a month of work"


def test_a_missing_model_is_named_plainly():
    assert run("absent.json", "--to", "c").stderr.startswith("Error: absent.json: No such file")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_differential_equations_are_exported_but_predict_no_rows(tmp_path):
    time, path = np.linspace(0, 3, 30), tmp_path / "decay.json"
    frame = pd.DataFrame({"t": time, "x": 5 * np.exp(-2 * time)})
    model = sapwood.SymbolicODE(effort=0.02, random_state=0, n_jobs=1).fit(frame, time="t")
    model.save(path)
    exec(run(path, "--to", "python").stdout, names := {})
    assert names["rates"](0, [3]) == pytest.approx([-6], rel=0.01)
    smallest = run(path, "--to", "sql", "--table", "states", "--member", 0).stdout
    assert '"states"' in smallest and "rate_0" in smallest
    assert run(path, "--to", "c", "--member", 0).stdout == model.choose(0).export("c")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    refusal = CliRunner().invoke(main, ["predict", str(path), str(tmp_path / "rows.csv")])
    assert refusal.exit_code == 1 and "differential equations" in refusal.stderr
