import runpy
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
    np.testing.assert_allclose(predict(model.encode(rows)), model.predict(rows), rtol=1e-12)


def test_features_are_exported_all_at_once_or_singly(tmp_path):
    path, rows = FOLDER / "SymbolicFeatures.json", pd.read_csv(FOLDER / "rows.csv")
    model = sapwood.load(path)
    run(path, "--to", "numpy", "--out", tmp_path / "features.py")
    transform = runpy.run_path(tmp_path / "features.py")["transform"]
    np.testing.assert_allclose(transform(model.encode(rows)), model.transform(rows), rtol=1e-12)
    expected = sapwood.load(path).formulas_[1].export("c")
    assert run(path, "--to", "c", "--member", 1).stdout.strip() == expected.strip()


def test_indicators_are_explained():
    assert (
        run(MODEL, "--to", "c").stderr
        == "Give 'metal=tin' as 1 where 'metal' is 'tin', else as 0.\n"
    )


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
