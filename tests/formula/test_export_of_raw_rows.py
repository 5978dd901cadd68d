"""Each export is run on labels, dates and gaps as users have them, and compared with the model."""

import ctypes
import datetime
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from formula.running import ENGINES, compile_together, connect, recalculate, run, select, typeset
from hypothesis import given
from hypothesis import strategies as st

from sapwood import Formula
from sapwood.data.dates import CALENDAR
from sapwood.data.encodings import Elapsed, Lookup, Missing, Number
from sapwood.data.inputs import Input
from sapwood.data.schema import Schema
from sapwood.formula.export import export
from sapwood.model import Model

LABELS = ("New York", "O'Hare", 'say "no"', "Zürich", "4", "Aa", "AA", "Na", "=1+1", "Acme Inc.")
LABELS += ("18–25", "a*", "McLean", "usual", "x\\'); --")
CITIES = [
    *LABELS,
    "NEW  YORK ",
    "new york.",
    "nEw york",
    "ZÜRICH",
    "4.0",
    "aa",
    "acme inc",
    "18-25",
]
CITIES += [
    "004",
    "0Aa",
    "00",
    "New\nYork",
    "New \r\n York\n",
    "\tNew\tYork",
    "New\xa0York",
    "New       York",
]
CITIES += ["ab", "mclean", "Nowhere", "x" * 99, None, "", "NA", "n/a", "NaN", "?"]
ISO = ["2021-03-04", "2020-02-29 23:59:30", "1999-12-31T23:30:00-02:00", "2024-03-01T00:10:00+0530"]
ISO += [
    "2022-07-03T08:15:20.25Z",
    "2019-11",
    "1858-02-28",
    "2100-03-01 07:00",
    "2021/05/06",
    "13:45",
]
ISO += ["20240131", "45000.25", "2020/1/5", "2021.3.14 7:05", "2021-03-28 01:30:00 UTC"]
ISO += ["2020Q1", "2021-Q3", "Q4 1999"]
SLASHED = ["01/02/2020", "3.4.2021", "12-11-1999 7:05", "5/6/21", "05/06/99", "1/12/2020 12:30 AM"]
SLASHED += ["2/3/2020 3:04:05 PM", "2021-03-04", "1/1/2021 00:30 +01:00"]
ROWS = pd.DataFrame(
    {
        name: np.resize(np.array(cells, object), len(CITIES))
        for name, cells in {
            "dose": [1.5, 2, None, 0, -3.25],
            "unused": ["text"],
            "city": CITIES,
            "sex": ["male", "Female", "MALE", "other", None, "female", "male"],
            "iso": [*ISO, None, "NA"],
            "uk": [*SLASHED, ""],
            "us": [*SLASHED, None],
        }.items()
    }
).astype({"dose": float})


def date_input(name, day_first, zone):
    given = {f"days[{name}]": Elapsed(name, 7.5, True, "2020-01-01", "days", day_first)}
    for part, labels in CALENDAR.items():
        values = tuple(np.sqrt(np.arange(2, len(labels) + 2)).tolist())
        given[f"effect[{part} of {name}]"] = Lookup(
            name, labels, values, -1.0, part, day_first, zone=zone
        )
    return Input(name, given=given)


def lookup_input(name, labels, values, default):
    return Input(name, labels, given={f"effect[{name}]": Lookup(name, labels, values, default)})


SEX = Input("sex", ("female", "male"))
SCHEMA = Schema(
    (
        Input("dose", given={"dose": Number("dose", 0.75, True), "missing[dose]": Missing("dose")}),
        Input("unused", ("text", "words")),
        lookup_input("city", (*LABELS, None), (*range(1, 14), 0.25, -2, 9.5), 0.25),
        replace(SEX, given=SEX.all_indicators([0.6, 0.4])),
        *map(
            date_input,
            ("iso", "uk", "us"),
            (None, True, False),
            ("Europe/Berlin", "local", "UTC-03:30"),
            strict=False,
        ),
    )
)
# As in a file of format 1, nothing stands in for a gap or an unseen label.
STRICT = Schema((Input("dose"), SEX))


def model_of(*texts, schema=SCHEMA, classes=None):
    task = ("classification", "logit") if classes else ()
    schema = replace(schema, classes=classes and np.array(classes))
    return Model(schema, tuple(map(Formula.parse, texts)), *task)


WHOLE = "2*dose*effect[city] + 3*missing[dose] - `sex=male` + days[uk]/100 + effect[month of uk]"
TEXTS = [WHOLE, "7", *(str(Formula((name,))) for name in SCHEMA.variables if "unused" not in name)]
FORMULAS = [model_of(text).formulas[0] for text in TEXTS]
CASES = [(formula, formula(ROWS)) for formula in FORMULAS]
GUARDED = model_of("pdiv(dose, 0) + 1**`sex=male`", schema=STRICT).formulas[0]
IS_KNOWN = ROWS["dose"].notna() & ROWS["sex"].str.lower().isin(["male", "female"])
CASES.append((GUARDED, np.where(IS_KNOWN, 2, np.nan)))
CLASSIFIERS = [
    model_of("effect[city] - 4*dose - 0.1", classes=["no", "yes"]),
    model_of("effect[city]", "3*dose + 0.1", "effect[weekday of iso]", classes=["a", "b'", "c"]),
]


def used_columns(*formulas):
    used = {f.encodings[name].column for f in formulas for name in f.variables}
    return [name for name in ROWS if name in used]


def raw_rows(formula):
    return ROWS[list(dict.fromkeys(one.column for one in formula.encodings.values()))]


def check(found, formula, expected):
    found = np.array(found, object).astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, err_msg=str(formula))


def check_classes(model, labels, probabilities):
    values = np.column_stack([one(ROWS[one.column]) for one in SCHEMA.encodings.values()])
    assert list(labels) == model.predict(values).tolist()
    np.testing.assert_allclose(np.array(probabilities, float), model.probabilities(values), 1e-9)


def test_the_cases_tell_labels_apart():
    values = dict(zip(CITIES, FORMULAS[TEXTS.index("effect[city]")](ROWS), strict=True))
    some = ("NEW  YORK ", "ZÜRICH", "4.0", "aa", "Na", "NA", "Nowhere")
    assert [values[city] for city in some] == [1, 4, 5, 0.25, 8, 9.5, 0.25]


def test_python_takes_the_used_columns_by_name_or_all_by_position():
    for formula, expected in CASES:
        predict, used = run(formula.export("python"))["predict"], ROWS[used_columns(formula)]
        check([predict(row) for _, row in used.iterrows()], formula, expected)
        check(list(map(predict, raw_rows(formula).to_numpy().tolist())), formula, expected)


def test_numpy_takes_the_used_columns_by_name_or_all_by_position():
    for formula, expected in CASES:
        predict = run(formula.export("numpy"))["predict"]
        check(predict(ROWS[used_columns(formula)]), formula, expected)
        check(predict(raw_rows(formula).to_numpy()), formula, expected)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_numpy_takes_other_frames(library):
    module, rows = pytest.importorskip(library), ROWS.convert_dtypes()
    frame = module.from_pandas(rows) if library == "polars" else module.table(rows)
    predict = run(FORMULAS[0].export("numpy"))["predict"]
    for table in (frame, rows, rows.astype({"city": "category"})):
        check(predict(table), *CASES[0])


def test_python_numpy_and_sympy_give_classes():
    for model in CLASSIFIERS:
        scalar, vector, symbolic = (
            run(export(model.formulas, to, model.labels)) for to in ("python", "numpy", "sympy")
        )
        rows = ROWS.to_dict("records")
        check_classes(model, map(scalar["predict"], rows), list(map(scalar["predict_proba"], rows)))
        check_classes(model, vector["predict"](ROWS), vector["predict_proba"](ROWS))
        found = [
            float(p.subs(symbolic["values"](rows[0])).doit()) for p in symbolic["probabilities"]
        ]
        np.testing.assert_allclose(found, scalar["predict_proba"](rows[0]))


def test_a_row_with_no_score_gets_no_class():
    model = model_of("dose + `sex=male`", schema=STRICT, classes=["no", "yes"])
    scalar, vector, query = (
        export(model.formulas, to, model.labels) for to in ("python", "numpy", "sql")
    )
    for labels in (
        list(map(run(scalar)["predict"], ROWS.to_dict("records"))),
        run(vector)["predict"](ROWS),
        select(connect("sqlite", ROWS), query)["prediction"],
    ):
        assert pd.notna(labels).tolist() == IS_KNOWN.tolist()


def test_sympy_gives_each_symbols_value():
    built = run(FORMULAS[0].export("sympy"))
    check([built["formula"].subs(built["values"](r)) for r in ROWS.to_dict("records")], *CASES[0])


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_tensors_take_a_raw_frame(library):
    pytest.importorskip(library)
    found = getattr(FORMULAS[0], library)("float32")(ROWS[used_columns(FORMULAS[0])])
    np.testing.assert_allclose(found, CASES[0][1], rtol=1e-5, atol=1e-5)


def c_arguments(columns):
    for row in ROWS[columns].itertuples() if columns else [[0]] * len(ROWS):
        yield [
            ctypes.c_double(cell) if name == "dose" else cell.encode() if pd.notna(cell) else None
            for name, cell in zip(columns, row[1:], strict=True)
        ]


def test_c_takes_the_used_columns(tmp_path):
    sources = [export(model.formulas, "c", model.labels) for model in CLASSIFIERS]
    library = compile_together(sources + [formula.export("c") for formula, _ in CASES], tmp_path)
    for k, (formula, expected) in enumerate(CASES, len(sources)):
        predict = library[f"predict{k}"]
        predict.restype = ctypes.c_double
        check([predict(*row) for row in c_arguments(used_columns(formula))], formula, expected)
    for k, model in enumerate(CLASSIFIERS):
        predict, rows = library[f"predict{k}"], list(c_arguments(used_columns(*model.formulas)))
        predict.restype, found = ctypes.c_char_p, np.empty((len(ROWS), len(model.labels)))
        for row, out in zip(rows, found, strict=True):
            library[f"predict_proba{k}"](*row, out.ctypes)
        check_classes(model, [predict(*row).decode() for row in rows], found)


def test_c_takes_a_whole_row_of_a_table_of_numbers(tmp_path):
    schema = Schema((Input("unused"), SCHEMA.inputs[0]))
    source = model_of("dose + missing[dose]", schema=schema).formulas[0].export("c")
    predict = compile_together([source], tmp_path)["predict0"]
    predict.restype = ctypes.c_double
    assert [predict(np.array([np.nan, dose]).ctypes) for dose in (2, np.nan)] == [2, 1.75]


def many_labels(count):
    labels = tuple(f"Town number {k}" for k in range(count))
    schema = Schema((lookup_input("city", labels, tuple(range(count)), -1.0),))
    rows = pd.DataFrame({"city": [*labels[:: count // 7], labels[-1].upper(), "Nowhere"]})
    return model_of("effect[city]", schema=schema).formulas[0], rows


def own_dates():
    dates = pd.Series(pd.date_range("1901-02-27", "2101-03-02", 300).floor("s")).shift()
    formulas = [f for f in FORMULAS if used_columns(f) == ["iso"]]
    return formulas, pd.DataFrame({"iso": dates})


@pytest.mark.parametrize("engine", ENGINES)
def test_sql_takes_the_used_columns(engine):
    for formula, expected in CASES:
        connection = connect(engine, ROWS[used_columns(formula) or ["unused"]])
        check(select(connection, formula.export("sql"))["prediction"], formula, expected)
    for model in CLASSIFIERS:
        found = select(connect(engine, ROWS), export(model.formulas, "sql", model.labels))
        check_classes(model, found["prediction"], found.iloc[:, 1:])


@pytest.mark.parametrize("engine", ENGINES)
def test_sql_takes_numbers_as_text_long_tables_and_its_own_dates(engine):
    as_text = ROWS.assign(dose=ROWS["dose"].map(str).replace("nan", ""))
    formulas, dates = own_dates()
    for formula, rows in [
        (FORMULAS[0], as_text),
        many_labels(2500),
        *((f, dates) for f in formulas),
    ]:
        found = select(connect(engine, rows), formula.export("sql"))["prediction"]
        check(found, formula, formula(rows))


def test_duckdb_may_read_yes_and_no_as_truth_values():
    schema = Schema((Input("smoker", ("No", "Yes")),))
    query = model_of("`smoker=Yes`", schema=schema).formulas[0].export("sql")
    found = select(connect("duckdb", pd.DataFrame({"smoker": [True, False]})), query)
    assert found["prediction"].tolist() == [1, 0]


def test_python_takes_its_own_dates():
    formulas, rows = own_dates()
    zoned = (
        rows["iso"]
        .dt.tz_localize("UTC")
        .dt.tz_convert(datetime.timezone(datetime.timedelta(hours=-5)))
    )
    for formula in formulas:
        scalar, vector = (run(formula.export(to))["predict"] for to in ("python", "numpy"))
        for table in (rows, rows.assign(iso=zoned), rows.assign(iso=rows["iso"].dt.date)):
            check(vector(table), formula, formula(table))
            check(list(map(scalar, table.to_dict("records"))), formula, formula(table))


SPELLINGS = [
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%a %d %B %Y %H:%M",
    "%b %d %Y %I:%M %p %z",
    "%b-%y",
]
SPELLINGS += [
    "%B %Y",
    "%m/%Y",
    "%Y-%b-%d",
    "%d%b%Y",
    "%Y%m%dT%H%M%S",
    "%Y/%-m/%-d %-H:%M",
    "%b '%y",
]
SPELLINGS += ["%B %-dth, %Y", "%a, %d %b %Y %H:%M:%S GMT%z", "%Y-%m-%d %I %p", "%Y-%m-%dT%H:%M:%SZ"]


def test_dates_that_name_their_month_and_other_spellings(tmp_path):
    dates = pd.date_range("1998-01-05 00:07", periods=12, freq="19111h", tz="America/St_Johns")
    rows = pd.DataFrame({"iso": np.concatenate([dates.strftime(one) for one in SPELLINGS])})
    formula = model_of("days[iso] + effect[hour of iso]").formulas[0]
    expected = formula(rows)
    check(run(formula.export("numpy"))["predict"](rows), formula, expected)
    for engine in ENGINES:
        check(select(connect(engine, rows), formula.export("sql"))["prediction"], formula, expected)
    predict = compile_together([formula.export("c")], tmp_path)["predict0"]
    predict.restype = ctypes.c_double
    check([predict(cell.encode()) for cell in rows["iso"]], formula, expected)


@pytest.mark.parametrize(
    "text", ["soon", "01/02/2020", "2020-13-01", "2020-W03", "Jan 5", "May 4 10:30 2020"]
)
def test_what_is_no_date_gets_no_prediction(text):
    formula = model_of("days[iso]").formulas[0]
    with pytest.raises(ValueError, match=r"date|month"):
        run(formula.export("python"))["predict"]({"iso": text})
    for engine in ENGINES:
        found = select(connect(engine, pd.DataFrame({"iso": [text]})), formula.export("sql"))
        assert found["prediction"].isna().all()


def test_libreoffice_takes_the_raw_table(tmp_path):
    def cells(rows):
        rows = rows.replace("45000.25", 45000.25)  # a sheet holds it as a number
        return rows.astype(object).where(rows.notna(), None).to_numpy()

    formulas, dates = own_dates()
    others = [many_labels(300), *((formula, dates[:40]) for formula in formulas)]
    sheets = [(formula.export("excel"), cells(raw_rows(formula))) for formula, _ in CASES]
    sheets += [(f.export("excel", list(rows)), cells(rows)) for f, rows in others]
    sheets += [(export(m.formulas, "excel", m.labels), cells(ROWS)) for m in CLASSIFIERS]
    results = iter(recalculate(sheets, tmp_path))
    for formula, expected in CASES + [(formula, formula(rows)) for formula, rows in others]:
        check([math.nan if x == "#N/A" else x for x in next(results)[-1]], formula, expected)
    for model in CLASSIFIERS:
        *found, labels = next(results)[-len(model.labels) - 1 :]
        check_classes(model, labels, np.transpose(found))


@given(st.text("aAbB é.-40'", max_size=5), st.sampled_from([str, str.upper, str.lower, str.title]))
def test_any_label_is_matched_as_the_model_matches_it(cell, case):
    label = " ".join(cell.split()) or "a"
    formula = model_of(
        "effect[c]", schema=Schema((lookup_input("c", (label,), (1,), 0.0),))
    ).formulas[0]
    rows = pd.DataFrame({"c": [cell, case(cell), label + ".0"]})
    assert run(formula.export("numpy"))["predict"](rows).tolist() == formula(rows).tolist()
    assert (
        select(connect("sqlite", rows), formula.export("sql"))["prediction"][0] == formula(rows)[0]
    )


@pytest.mark.parametrize("to", ["python", "numpy", "sympy", "latex", "c", "excel", "sql"])
def test_a_label_with_the_default_value_is_left_out(to):
    text = FORMULAS[0].export(to).lower()
    assert "mclean" in text and ("usual" not in text or to == "latex")  # a reader looks for it


def test_a_variable_among_the_given_columns_is_a_plain_number():
    predict = run(GUARDED.export("python", ["sex=male", "dose"]))["predict"]
    assert predict([1, 0.5]) == 2


def test_latex_gives_the_legend():
    text = FORMULAS[0].export("latex")
    assert r"\mathrm{effect}[\mathrm{city}] &= " in text
    assert r"&= 1 \quad \mathrm{for\ New\ York}" in text
    assert r"&= 0.25 \quad \mathrm{for\ usual,\ any\ other}" in text
    assert re.search(r"missing\\ dose\\ counts\\ as\\ 0.75", text)


def test_the_legend_typesets(tmp_path):
    texts = [FORMULAS[0].export("latex"), export(CLASSIFIERS[1].formulas, "latex", "abc")]
    typeset(texts, tmp_path)
