"""Files of each format must load in every later release: never write them again."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import sapwood
from sapwood.cli import main
from sapwood.model import document
from sapwood.model.document import ModelFileError

FOLDER = Path(__file__).parent / "format-1"
ROWS = pd.read_csv(FOLDER / "rows.csv")
RECORDED = json.loads((FOLDER / "recorded.json").read_text())
TEXTS = {kind: (FOLDER / f"{kind}.json").read_text("utf-8") for kind in RECORDED}


def outputs(model):
    methods = ("predict_proba", "transform", "decision_function", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(ROWS)


def command(path):
    arguments = ["predict", str(path), str(FOLDER / "rows.csv")]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize("kind", RECORDED)
def test_format_1_loads_and_predicts_as_recorded(kind):
    model = sapwood.load(FOLDER / f"{kind}.json")
    assert type(model).__name__ == kind
    np.testing.assert_allclose(outputs(model), RECORDED[kind], rtol=1e-12)
    table = pd.read_csv(io.StringIO(command(FOLDER / f"{kind}.json").stdout))
    if hasattr(model, "classes_"):
        assert table.pop("prediction").tolist() == model.predict(ROWS).tolist()
    if (numbers := table.iloc[:, ROWS.shape[1] : -1]).size:
        np.testing.assert_allclose(numbers.squeeze(), RECORDED[kind], rtol=1e-12)


@pytest.mark.parametrize("kind", RECORDED)
def test_format_2_loads_and_is_what_format_1_upgrades_to(kind, tmp_path):
    kept = FOLDER.with_name("format-2") / f"{kind}.json"
    np.testing.assert_allclose(outputs(sapwood.load(kept)), RECORDED[kind], rtol=1e-12)
    old = sapwood.load(FOLDER / f"{kind}.json")
    assert old.result_.to_dict() == sapwood.load(kept).result_.to_dict()
    assert old.history_.shape[0] == len(json.loads(TEXTS[kind])["history"]["generation"])


def changed(**fields):
    return json.dumps(json.loads(TEXTS["SymbolicRegressor"]) | fields)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("model") / "model.json"


BAD_FILES = {
    "empty": ("", "not a Sapwood model"),
    "a table": ("a,b\n1,2\n", "not a Sapwood model"),
    "other JSON": ('{"format": "onnx"}', "not a Sapwood model"),
    "cut short": (TEXTS["SymbolicRegressor"][:500], "damaged"),
    "newer": (changed(version=3), "format 3.*Upgrade"),
    "deep": (changed(notes=json.loads("[" * 70 + "]" * 70)), "at most 64 levels"),
    "very deep": ("[" * 100_000, "at most 64 levels"),
    "another class": (changed(estimator="load"), "'load' is unknown"),
    "code": (changed(formulas=["__import__('os')"]), "Cannot read the formula"),
    "another column": (changed(formulas=["z"]), "not among the columns"),
    "a wrong type": (changed(inputs=[{"name": 3}]), r"inputs\[0\].name should be str"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_one_line(path, case):
    text, message = BAD_FILES[case]
    path.write_text(text, "utf-8")
    with pytest.raises(ModelFileError, match=message) as caught:
        sapwood.load(path)
    assert command(path).stderr == f"Error: {caught.value}\n"


def test_a_file_that_is_too_large_is_neither_read_nor_written(path, monkeypatch):
    path.write_text(TEXTS["SymbolicRegressor"], "utf-8")
    model = sapwood.load(path)
    monkeypatch.setattr(document, "MOST_BYTES", 1000)
    for action in (sapwood.load, model.save):
        with pytest.raises(ModelFileError, match="at most"):
            action(path)
    assert path.read_text("utf-8") == TEXTS["SymbolicRegressor"]


def test_a_file_saved_again_by_an_editor_loads(path):
    path.write_text(TEXTS["SymbolicRegressor"], "utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(outputs(sapwood.load(path)), RECORDED["SymbolicRegressor"])


def places(value):
    """Each container with one of its keys. Of a long list, the first few."""
    keys = list(value) if isinstance(value, dict) else range(min(len(value), 3))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


WORDS = st.sampled_from(["", "x", "dose", "metal", "tuple", "dict", "Units", "Operator", "$float"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2, 10**400, 0.5, np.nan, np.inf]) | WORDS | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300)
@given(st.sampled_from(sorted(TEXTS)), st.integers(0, 10_000), st.just(...) | VALUES)
def test_any_damage_gives_one_line_or_a_working_model(path, kind, place, value):
    data = json.loads(TEXTS[kind])
    choices = list(places(data))
    container, key = choices[place % len(choices)]
    if value is ...:
        del container[key]
    else:
        container[key] = value
    path.write_text(json.dumps(data))
    result = command(path)
    assert result.exit_code == 0 or result.stderr.count("\n") == 1
    try:
        model = sapwood.load(path)
    except ModelFileError as error:
        assert "\n" not in str(error)
        return
    model.save(path)
    assert sapwood.load(path).result_.model.formulas == model.result_.model.formulas
