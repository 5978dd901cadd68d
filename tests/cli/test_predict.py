import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sapwood
from sapwood import Formula, GeneticClassifier, SymbolicRegressor
from sapwood.cli import main
from sapwood.data.schema import Schema
from sapwood.model import Model
from sapwood.model.document import write_document
from sapwood.tables import ReadOptions, load_dataset, raw, read_table

INPUTS = [
    {"name": "dose", "low": 0, "high": 10},
    {"name": "Net mass", "low": -2000, "high": 2000, "unit": "kg"},
    {"name": "metal", "labels": ["iron", "tin", "zinc"]},
    {"name": "unused", "low": 0, "high": 1},
]


@pytest.fixture
def predict(tmp_path):
    """Runs the command on a model with these formulas, and a file with this text."""

    def predict(text, *options, formulas=("dose + `Net mass`",), **fields):
        nothing = dict.fromkeys(["classes", "headerless_width", "choice"])
        model = {"estimator": "SymbolicRegressor", "target": "y", "inputs": INPUTS, "missing": []}
        model |= {"formulas": formulas, "front": [{"formulas": ["7"]}], "operators": []}
        model |= nothing | {"version": 1, "parameters": {}, "notes": [], "progress": None} | fields
        names = [one["name"] for one in model["inputs"]]
        model |= {"feature_names": names, "n_features": len(names), "class_type": "object"}
        write_document(tmp_path / "model.json", model)
        if isinstance(text, str):
            (tmp_path / "new.csv").write_bytes(text.encode())
        return run(
            tmp_path / "model.json",
            tmp_path / "new.csv" if isinstance(text, str) else text,
            *options,
        )

    return predict


def run(*arguments):
    return CliRunner().invoke(main, ["predict", *map(str, arguments)], catch_exceptions=False)


def table(result, **options):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), **options)


def test_rows_keep_their_order_and_cells_and_are_marked(predict):
    text = (
        "id,METAL,net_mass,Dose\n007,Tin,1.50,1\nb,iron,1,1e2\nc,,?,1\n,,,\n\n"
        "d,gold,1,1\ne,tin,lost,1\nf,tin,1,0\n,,,\n"
    )
    result = predict(text, formulas=["`Net mass`/dose + `metal=tin`"])
    assert result.stdout.splitlines() == [
        "id,METAL,net_mass,Dose,prediction,warning",
        "007,Tin,1.50,1,2.5,",
        "b,iron,1,1e2,0.01,outside range: dose",
        'c,,?,1,,"gap: Net mass, metal"',
        ',,,,,"gap: dose, Net mass, metal"',
        "d,gold,1,1,,unseen label: metal",
        "e,tin,lost,1,,stray word: Net mass",
        "f,tin,1,0,,undefined",
    ]
    assert (
        "Predicted 2 of 7 rows" in result.stderr and "2 rows with a missing value" in result.stderr
    )


def test_a_protected_operator_makes_no_number_of_a_gap(predict):
    result = predict("dose\n1\n\n2\n", formulas=["pdiv(dose, 0)"])
    assert result.stdout == "dose,prediction,warning\n1,1.0,\n,,gap: dose\n2,1.0,\n"


def test_a_constant_formula_needs_no_column(predict):
    assert table(predict("a,b\n1,2\n3,4\n", "--member", 0))["prediction"].tolist() == [7, 7]


def test_the_files_dialect_is_kept(predict):
    result = predict("Trial\n\ndose;Net mass\n1,5;-1.200,25 kg\n")
    assert result.stdout.splitlines()[1] == "1,5;-1.200,25 kg;-1198,75;"


def test_classes_get_a_label_and_probabilities(predict):
    text, kind = "dose,a\n1,0\n3,0\n?,0\n", {"estimator": "SymbolicClassifier"}
    two = table(
        predict(text, formulas=["dose - 2"], classes=[0, 1], **kind), dtype={"prediction": str}
    )
    assert two["prediction"].fillna("").tolist() == ["0", "1", ""]
    np.testing.assert_allclose(two["probability_1"], 1 / (1 + np.exp([1, -1, np.nan])))
    three = table(predict(text, formulas=["2000", "1000*dose", "0"], classes=list("abc"), **kind))
    assert three["prediction"][:2].tolist() == ["a", "b"]
    assert three.filter(like="probability")[:2].to_numpy().tolist() == [[1, 0, 0], [0, 1, 0]]


def test_each_feature_is_given_where_its_inputs_are(predict):
    result = predict(
        "dose,metal\n2,\n", formulas=["dose**3", "`metal=tin`"], estimator="SymbolicFeatures"
    )
    assert result.stdout == "dose,metal,feature_0,feature_1,warning\n2,,8.0,,gap: metal\n"
    assert "feature_0 = dose**3" in result.stderr


HOSTILE = 'dose,Net mass,=1+1,prediction\n1,-1.5,@SUM(A1),-A1\n2,+3,"x\r=2",-2e+cmd(1)\n'


def test_text_stays_text_in_csv(predict):
    assert table(predict(HOSTILE), dtype=str).iloc[:, 1:5].to_dict("list") == {
        "Net mass": ["-1.5", "+3"],
        "'=1+1": ["'@SUM(A1)", "x\n=2"],
        "prediction": ["'-A1", "'-2e+cmd(1)"],
        "prediction_2": ["-0.5", "5.0"],
    }


def test_text_stays_text_in_a_workbook(predict, tmp_path):
    assert predict(HOSTILE, "--out", tmp_path / "out.xlsx").exit_code == 0
    header, row, _ = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert (header[2].value, header[2].data_type) == ("=1+1", "s")
    assert [cell.value for cell in row] == [1, -1.5, "@SUM(A1)", "-A1", -0.5, None]


@pytest.mark.parametrize("source", ["xlsx", "parquet"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_every_format_in_and_out(predict, tmp_path, monkeypatch, source, suffix):
    monkeypatch.setattr(raw, "PART_CELLS", 6)
    frame = pd.DataFrame(
        {
            "Net mass": pd.array([10, None, 30, 40], dtype="Int64"),
            "metal": pd.Categorical(["tin", "iron", "tin", None]),
            "day": pd.date_range("2024-01-01", periods=4),
        },
        pd.RangeIndex(1, 5, name="dose"),
    )
    path, out = tmp_path / f"new.{source}", tmp_path / f"out.{suffix}"
    (frame.to_excel if source == "xlsx" else frame.to_parquet)(path)
    result = predict(path, "--out", out, formulas=["dose + `Net mass`*`metal=tin`"])
    assert result.exit_code == 0 and result.stdout == "", result.output
    written = read_table(out).frame
    assert list(written) == ["dose", *frame, "prediction", "warning"]
    np.testing.assert_array_equal(written["prediction"], [11, np.nan, 33, np.nan])
    assert written["day"].iloc[1].startswith("2024-01-02")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(
        st.floats(-1e6, 1e6).map(repr) | st.sampled_from(["?", "", "-200", "lost", "−2", "inf"]),
        max_size=12,
    ),
    dialect=st.sampled_from([",.", ";,", "\t.", "\t,"]),
    unit=st.sampled_from(["", "%"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    part_cells=st.integers(3, 12),
)
def test_parts_give_the_numbers_of_reading_whole(
    predict, tmp_path, monkeypatch, cells, dialect, unit, line_end, part_cells
):
    monkeypatch.setattr(raw, "PART_CELLS", part_cells)
    cells = [
        cell + unit * (cell[-1:].isdigit() and cell != "-200") for cell in ["0.5"] * 13 + cells
    ]
    rows = ["a,dose", *(f"{at},{cell}" for at, cell in enumerate(cells))]
    text = line_end.join(rows).translate(str.maketrans(",.", dialect))
    result = predict(text, "--missing", "-200", formulas=["dose"])
    whole = read_table(tmp_path / "new.csv", ReadOptions(missing=("-200",))).frame["dose"]
    found = table(result, sep=dialect[0], dtype=str)["prediction"].str.replace(",", ".")
    np.testing.assert_array_equal(found.map(float), whole)


def test_between_spaces_a_short_row_is_not_guessed_at(predict):
    result = predict('a dose "Net mass"\n1 2 3\n4   6\n7 8 9\n')
    np.testing.assert_array_equal(table(result)["prediction"], [5, np.nan, 17])


@pytest.mark.parametrize(
    "text", ["9,1,2\n9,3,4\n", "1,2\n3,4\n", ",1,2\n,3,4\n", "a,b\n1,2\n3,4\n"]
)
def test_columns_with_no_names_go_by_position_with_or_without_the_target(predict, text):
    inputs = [{"name": name, "low": 0, "high": 9} for name in ("x1", "x2")]
    result = predict(text, formulas=["10*x1 + x2"], inputs=inputs, target="x0", headerless_width=3)
    assert table(result)["prediction"].tolist() == [12, 34]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("dose,net mas\n1,2\n", [], "needs 'Net mass'.*Did you mean 'net mas'"),
        ("dose,dose,Net mass\n1,2,3\n", [], "unclear which column"),
        ("1,2\n3,4\n", [], "has no header"),
        ("dose,Net mass\n", [], "no rows"),
        ("dose,Net mass\n1,2 lb\n", [], "in lb, but the model was fitted on kg"),
        ("dose;Net mass\n1;1.234\n", [], "--decimal"),
        ("dose,Net mass\n1,2\n", ["--member", 1], "members 0 to 0"),
    ],
)
def test_a_mistake_gives_one_line(predict, text, options, message):
    result = predict(text, *options)
    assert result.exit_code == 1 and result.stdout == "" and result.stderr.count("\n") == 1
    assert re.search(message, result.stderr)


def test_out_loses_nothing(predict, tmp_path, monkeypatch):
    text = "dose,Net mass\n" + "1,2\n" * 300
    for name in ("new.csv", "model.json"):
        assert "overwrite" in predict(text, "--out", tmp_path / "." / name).stderr
    assert (tmp_path / "new.csv").read_text() == text
    assert json.loads((tmp_path / "model.json").read_text())["target"] == "y"
    monkeypatch.setattr(raw, "PART_CELLS", 100)
    (tmp_path / "out.csv").write_text("earlier")
    assert "Row 302" in predict(text + "1,2,3\n", "--out", tmp_path / "out.csv").stderr
    assert (tmp_path / "out.csv").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("header", [True, False])
def test_a_model_fitted_on_a_file_predicts_that_file(tmp_path, rng, header):
    frame = pd.DataFrame({"y": 0, "x": rng.uniform(1, 2, 40), "kind": ["old", "new"] * 20})
    frame["y"] = frame["x"] + 3 * (frame["kind"] == "old")
    frame.loc[5, "x"] = -200
    frame.to_csv(tmp_path / "data.csv", index=False, header=header)
    data = load_dataset(tmp_path / "data.csv", 1, options=ReadOptions(missing=("-200",)))
    SymbolicRegressor(effort=0.05, random_state=0).fit(data.X, data.y).save(tmp_path / "m.json")
    found = table(run(tmp_path / "m.json", tmp_path / "data.csv"))
    np.testing.assert_allclose(found["prediction"].drop(5), frame["y"].drop(5))
    assert 1 <= found["prediction"][5] <= 2
    assert found["warning"].dropna().index.tolist() == [5]


def test_predict_agrees_with_python_and_imports_nothing_heavy(tmp_path, rng):
    X = pd.DataFrame({"a": rng.normal(size=40), "b": ["u", "v"] * 20})
    model = GeneticClassifier(n_generations=3, random_state=0).fit(X, X["a"] > 0)
    model.save(tmp_path / "m.json")
    X.to_csv(tmp_path / "new.csv", index=False)
    code = (
        "import sys; from sapwood.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "assert not {'numba', 'sklearn', 'scipy', 'sympy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "predict", tmp_path / "m.json", tmp_path / "new.csv"]
    found = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
    assert found["prediction"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("kind", ["SymbolicClassifier", "SymbolicFeatures"])
def test_an_undefined_row_gets_the_estimators_answer_and_a_mark(tmp_path, kind):
    folder, path = Path(__file__).parents[1] / "model" / "format-1", tmp_path / "model.json"
    model, rows = sapwood.load(folder / f"{kind}.json"), pd.read_csv(folder / "rows.csv")
    columns = model.formulas_[0].columns
    name = next(name for name in columns if name in rows)
    model.formulas_ = [
        Formula.parse(f"{k + 1}*log({Formula((name,))})", columns)
        for k in range(len(model.formulas_))
    ]
    model.save(path)
    rows.loc[0, name] = -1
    rows.to_csv(tmp_path / "new.csv", index=False)
    found = table(run(path, tmp_path / "new.csv"))
    expected = getattr(model, "predict_proba", None) or model.transform
    answers = found.filter(regex="^(probability|feature)_")
    np.testing.assert_allclose(answers, expected(rows), rtol=1e-12, equal_nan=False)
    assert found["warning"][0] == f"outside range: {name}; undefined"


def test_a_workbooks_numbers_stay_numbers_in_parquet(predict, tmp_path):
    pd.DataFrame({"dose": [1.5, None], "Net mass": 2}).to_excel(tmp_path / "a.xlsx", index=False)
    predict(tmp_path / "a.xlsx", "--out", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["dose"][0] == 1.5


def test_parquets_other_cells_are_written_as_inert_text(predict, tmp_path):
    cells = {"dose": 1.0, "Net mass": 2.0, "parts": [[1, 2], None], "note": ["=1+1", None]}
    pd.DataFrame(cells | {"raw": [b"\xff", None]}).to_parquet(tmp_path / "a.parquet")
    first, second = predict(tmp_path / "a.parquet").stdout.splitlines()[1:]
    assert "'=1+1" in first and "[1" in first and second == "1.0,2.0,,,,3.0,"


DAYS = pd.date_range("2020-01-05", periods=40, freq="17D")


@pytest.fixture
def dated(tmp_path):
    """Saves a model as fitted on dates in this spelling, and gives its formula."""

    def save(spelling):
        columns = {"day": DAYS.strftime(spelling), "dose": range(40), "city": list("abcd") * 10}
        schema = Schema.of(pd.DataFrame(columns), True)
        changed = {
            name: replace(one, values=tuple(map(float, range(len(one.labels)))), default=-5.0)
            for name, one in schema.encodings.items()
            if name.startswith("effect")
        }
        formula = Formula.parse("days[day] + effect[weekday of day]/8 + dose*effect[city]")
        model = Model(schema.with_encodings(changed), (formula,))
        write_document(tmp_path / "dated.json", model.to_dict() | {"front": []})
        return model.formulas[0]

    return save


@pytest.mark.parametrize(
    "kind", ["%d/%m/%Y", "%m/%d/%Y", "%F", "%d %b %Y", "xlsx", "parquet", "date"]
)
def test_dates_gaps_and_unseen_labels_are_predicted_as_in_python(dated, tmp_path, kind):
    formula = dated("%d/%m/%Y")
    rows = pd.DataFrame({"day": [*DAYS[:3], None], "dose": [1, None, 2, 3], "city": list("bcxd")})
    path = tmp_path / f"new.{'csv' if '%' in kind else 'xlsx' if kind == 'xlsx' else 'parquet'}"
    if "%" in kind:
        rows.to_csv(path, index=False, date_format=kind)
    elif kind == "xlsx":
        rows.to_excel(path, index=False)
    else:
        (rows.assign(day=rows["day"].dt.date) if kind == "date" else rows).to_parquet(path)
    found = table(run(tmp_path / "dated.json", path))
    np.testing.assert_allclose(found["prediction"], formula(rows), equal_nan=False)
    assert found["warning"].fillna("").tolist() == [
        "",
        "gap: dose",
        "unseen label: city",
        "gap: day",
    ]


def test_dates_that_could_be_read_either_way(dated, tmp_path, monkeypatch):
    def days(*cells, options=()):
        (tmp_path / "new.csv").write_text("day,dose,city\n" + "".join(f"{c},0,a\n" for c in cells))
        result = run(tmp_path / "dated.json", tmp_path / "new.csv", *options)
        return result.stderr if result.exit_code else (table(result)["prediction"] // 1).tolist()

    dated("%F")
    assert "--day-first" in days("01/02/2020")
    assert days("01/02/2020", options=["--month-first"]) == [-3]
    dated("%d/%m/%Y")
    np.testing.assert_array_equal(days("01/02/2020", "soon"), [27, np.nan])
    monkeypatch.setattr(raw, "PART_CELLS", 30)
    assert "have the month first" in days(*["01/02/2020"] * 300, "01/13/2020")


def test_infinity_is_not_filled_in_as_a_gap(dated, tmp_path):
    dated("%F")
    (tmp_path / "new.csv").write_text("day,dose,city\n2020-02-01,-inf,b\n2020-02-01,NaN,b\n")
    found = table(run(tmp_path / "dated.json", tmp_path / "new.csv"))
    assert found["warning"].tolist() == ["stray word: dose", "gap: dose"]
    assert found["prediction"].isna().tolist() == [True, False]
