"""Each export is run, and compared with the formula."""

import ctypes
import platform
import re
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import sympy
from formula.running import ENGINES, compile_together, connect, recalculate, run, select, typeset
from hypothesis import HealthCheck, Phase, given, settings
from scipy.special import softmax
from strategies import AWKWARD_NAMES, CUSTOM, formulas

from sapwood import Formula
from sapwood.formula.export import LANGUAGES, export
from sapwood.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY_OPERATOR = OPERATORS | CUSTOM
NAMES = [*AWKWARD_NAMES, "np", "double", "math", "row", "X", "t1", "x0", "x_a", "a", "A2", "NAN"]
NAMES += ["a-b", "a_b_8", "", '"', "'''", "\\", "??/", "{0}", "a\n=1+1", "\t=1", "\r", "é", "{#1"]
LABELS = ['say "no"', "=1+1", "??/\n*/\\", "µ" * 300]
EDGES = [-1.4, 0, 1e-7, 1e-4, 0.5, 2]
X = np.array([(a, b) for a in EDGES for b in EDGES])


def parse(text, columns=("x0", "x1")):
    return Formula.parse(text, columns, CUSTOM.values())


def random_trees(count):
    """As a list, so that a slow tool can take them all in one run."""
    # Libraries round these differently, and a root or a step of the result would magnify that.
    special = ("erf", "erfc", "gamma", "lgamma", "log10", "peak", "counts")
    found, operators = [], tuple(name for name in EVERY_OPERATOR if name not in special)

    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(formulas(operators=operators, max_leaves=8))
    def collect(formula):
        found.append(formula)

    collect()
    return found


@pytest.fixture(scope="module")
def cases():
    single = [Formula((*["x0", "x1"][: op.arity], op)) for op in EVERY_OPERATOR.values()]
    texts = (
        "3; 1/2*x0; -x0**2; -square(x0); (-2)**2*x0; 2**-x0; 2**x0**x1; x0 - (x1 - 1); --x0; pi*x0;"
        "x0/(x1*3); x0*-2; 1e-20*x0 + 1e+20/1e+22; pdiv(1, 0) + x0; guarded(x0, 0); band(1, 2)*x0;"
        "min(log(x0), x1); max(x1, sqrt(x0)); tanh(1/x0); 1/exp(1000*x0); x0**-1; x0 + 1/0;"
        "sin(1/x0); (x0 - 0.001)**-401"
    )
    return [*single, *map(parse, texts.split(";")), *random_trees(60)]


def deep_tree():
    return parse("pdiv(1, x1 - sin(" * 400 + "x0" + "))" * 400)


def wide_case():
    formula = Formula.parse(" + ".join(f"{k}*{Formula((n,))}" for k, n in enumerate(NAMES)), NAMES)
    return formula, np.random.default_rng(0).normal(size=(3, len(NAMES)))


def class_cases():
    """The formulas, the labels, and the labels and probabilities that they should give."""
    texts = ["softplus(x0) - x1", "0.1", "900*x1 - 1000", "pdiv(x0, x1)/9"]
    for labels, count in ((np.array([3, 7]), 1), (LABELS[:2], 1), (LABELS, 4)):
        model = [parse(text) for text in texts[:count]]
        scores = np.column_stack([np.zeros(len(X))] * (count == 1) + [f(X) for f in model])
        yield model, labels, [labels[k] for k in scores.argmax(axis=1)], softmax(scores, axis=1)


FEATURES = [parse(text) for text in ("x0*x1", "softplus(x1)", "2")]
FEATURE_VALUES = np.column_stack([formula(X) for formula in FEATURES])


def check(found, formula, X=X, where=slice(None)):
    assert np.shape(found) == (len(X),)
    found, expected = np.array(found, object)[where].tolist(), formula(X)[where]
    assert not any(isinstance(value, str) for value in found), str(formula)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=str(formula)[:200])


def is_defined_throughout(formula):
    """Spreadsheets and SymPy have no infinity that a later step could recover from."""
    defined, stack = np.full(len(X), True), []
    for node in formula.nodes:
        arguments = [stack.pop() for _ in range(getattr(node, "arity", 0))][::-1]
        stack.append(node(*arguments) if arguments else Formula((node,))(X))
        defined &= np.isfinite(stack[-1])
        if node == OPERATORS["pow"]:  # Excel refuses 0^0
            defined &= np.any(arguments, axis=0)
    return defined


def test_python_agrees_even_in_nan_and_infinity(cases):
    for formula, table in [(f, X) for f in (*cases, deep_tree())] + [wide_case()]:
        source = formula.export("python")
        assert re.findall("import .*", source) == ["import math"]
        check(list(map(run(source)["predict"], table.tolist())), formula, table)


def test_numpy_agrees_even_in_nan_and_infinity(cases):
    for formula, table in [(f, X) for f in (*cases, deep_tree())] + [wide_case()]:
        check(run(formula.export("numpy"))["predict"](table), formula, table)


def test_numpy_reads_a_frame_by_name_and_refuses_the_wrong_width():
    predict = run(Formula.parse("a - b", ["a", "b"]).export("numpy"))["predict"]
    assert predict(pd.DataFrame({"b": [1], "note": ["x"], "a": [3]})) == [2]
    with pytest.raises(ValueError, match="the 2 columns"):
        predict(np.ones((1, 3)))


@pytest.mark.parametrize("columns", [None, ["x0", "x1"]])
def test_numpy_reads_a_frame_by_name_when_the_names_are_those_of_an_array(columns):
    predict = run(Formula.parse("x0 - x1", columns).export("numpy"))["predict"]
    assert predict(pd.DataFrame({"x1": [1], "x0": [3]})) == [2]
    assert predict(pd.DataFrame({"b": [1], "a": [3]})) == [-2]


def test_python_and_numpy_give_classes():
    for model, classes, labels, probabilities in class_cases():
        scalar, vector = (run(export(model, to, classes, "*/\n")) for to in ("python", "numpy"))
        assert list(map(scalar["predict"], X)) == list(vector["predict"](X)) == labels
        for found in (list(map(scalar["predict_proba"], X)), vector["predict_proba"](X)):
            np.testing.assert_allclose(found, probabilities, atol=1e-12)


def evaluate_sympy(expression, names, table):
    # lambdify pastes names into code, so it gets plain ones.
    plain = sympy.symbols(f"v:{len(names)}")
    expression = expression.xreplace(dict(zip(map(sympy.Symbol, names), plain, strict=True)))
    return np.broadcast_to(sympy.lambdify(plain, expression)(*table.T), len(table))


def test_sympy_agrees(cases):
    for formula in cases:
        if (where := is_defined_throughout(formula)).any():
            for expression in (run(formula.export("sympy"))["formula"], formula.sympy()):
                check(evaluate_sympy(expression, ["x0", "x1"], X), formula, where=where)
    formula, table = wide_case()
    check(evaluate_sympy(run(formula.export("sympy"))["formula"], NAMES, table), formula, table)


def test_sympy_gives_probabilities():
    for model, classes, _, probabilities in class_cases():
        built = run(export(model, "sympy", classes))
        assert built["CLASSES"] == list(classes)
        found = [evaluate_sympy(p, ["x0", "x1"], X) for p in built["probabilities"]]
        np.testing.assert_allclose(np.transpose(found), probabilities, atol=1e-12)


def test_c_agrees_even_in_nan_and_infinity(cases, tmp_path):
    pairs = [(f, X) for f in (*cases, deep_tree())] + [wide_case()]
    library = compile_together([formula.export("c") for formula, _ in pairs], tmp_path)
    for k, (formula, table) in enumerate(pairs):
        predict = library[f"predict{k}"]
        predict.restype = ctypes.c_double
        check([predict(row.ctypes) for row in table], formula, table)


@pytest.mark.parametrize("compiler", ["gcc -O2", "gcc -O3 -flto", "clang -O2", "clang -O3"])
def test_c_agrees_when_the_compiler_may_fuse_products_and_sums(compiler, tmp_path, rng):
    if platform.machine() in ("x86_64", "AMD64"):
        compiler += " -march=native"  # includes -mfma, if this processor can run it
    texts = ["sqrt(x0*x0 - x1*x1)", "sqrt(x0**2 - x1**2)", "sqrt(square(x0) - square(x1))"]
    texts += ["1/(3*x0 - 3*x1)", "guarded(1, band(x0*x0, x1*x1))", "log(-(x0*0.1) + 0.1*x1)"]
    table = np.repeat(rng.uniform(0.5, 3, (100, 1)), 2, axis=1)
    library = compile_together([parse(text).export("c") for text in texts], tmp_path, compiler)
    for k, text in enumerate(texts):
        predict = library[f"predict{k}"]
        predict.restype = ctypes.c_double
        np.testing.assert_array_equal([predict(row.ctypes) for row in table], parse(text)(table))


def test_c_gives_classes(tmp_path):
    sources = [export(model, "c", classes, "??/\n") for model, classes, *_ in class_cases()]
    library = compile_together(sources, tmp_path)
    for k, (_, _, labels, probabilities) in enumerate(class_cases()):
        predict, found = library[f"predict{k}"], np.empty_like(probabilities)
        predict.restype = ctypes.c_char_p
        assert [predict(row.ctypes).decode() for row in X] == list(map(str, labels))
        for row, out in zip(X, found, strict=True):
            library[f"predict_proba{k}"](row.ctypes, out.ctypes)
        np.testing.assert_allclose(found, probabilities, atol=1e-12)


@pytest.mark.parametrize("count", [1, 3])
def test_code_gives_all_features(tmp_path, count):
    sources = {to: export(FEATURES[:count], to, features=True) for to in LANGUAGES}
    compiled = np.empty((len(X), count))
    transform = compile_together([sources["c"]], tmp_path)["transform"]
    for row, out in zip(X, compiled, strict=True):
        transform(row.ctypes, out.ctypes)
    symbolic = [evaluate_sympy(f, ["x0", "x1"], X) for f in run(sources["sympy"])["features"]]
    scalar = list(map(run(sources["python"])["transform"], X))
    for found in (compiled, np.transpose(symbolic), scalar, run(sources["numpy"])["transform"](X)):
        np.testing.assert_allclose(found, FEATURE_VALUES[:, :count], rtol=1e-12)


def test_libreoffice_agrees(cases, tmp_path):
    wide, table = wide_case()
    sheets = [(formula.export("excel", ["x0", "x1"]), X) for formula in cases]
    sheets += [(export(model, "excel", classes), X) for model, classes, *_ in class_cases()]
    features = export(FEATURES, "excel", features=True), X
    results = iter(recalculate([features, *sheets, (wide.export("excel"), table)], tmp_path))
    np.testing.assert_allclose(np.transpose(next(results)), FEATURE_VALUES, rtol=1e-12)
    for formula in cases:
        check(next(results)[0], formula, where=is_defined_throughout(formula))
    for _, classes, labels, probabilities in class_cases():
        *found, predicted = next(results)[-len(classes) - 1 :]
        assert predicted == labels
        np.testing.assert_allclose(np.transpose(found), probabilities, atol=1e-12)
    check(next(results)[0], wide, table)


@pytest.mark.parametrize("engine", ENGINES)
def test_sql_agrees_wherever_each_step_is_defined(cases, engine):
    connection = connect(engine, pd.DataFrame(X, columns=["x0", "x1"]))
    for formula in (*cases, parse("pdiv(1, x1 - sin(" * 40 + "x0" + "))" * 40)):
        found = select(connection, formula.export("sql"))["prediction"].to_numpy(float)
        check(found, formula, where=is_defined_throughout(formula))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "text",
    [
        "sqrt(x1 - x0)",
        "x0/x1",
        "1/(1 + (2/x0)**1.5)",
        "exp(-1/x0)",
        "exp(1.5*log(x0))",
        "min(x0/x0, 2)",
    ],
)
def test_sql_takes_integers_and_has_null_for_no_finite_value(engine, text):
    table = pd.DataFrame({"x0": [0, 1, 3, 7], "x1": [2, 2, 0, 2]})
    found = select(connect(engine, table), parse(text).export("sql"))["prediction"]
    expected = parse(text)(table)
    np.testing.assert_allclose(found.astype(float), np.where(np.isinf(expected), np.nan, expected))


@pytest.mark.parametrize("engine", ENGINES)
def test_sql_gives_classes_and_features(engine):
    connection = connect(engine, pd.DataFrame(X, columns=["x0", "x1"]), 'my "rows"; --')
    for model, classes, labels, probabilities in class_cases():
        found = select(connection, export(model, "sql", classes, table='my "rows"; --'))
        assert list(found) == ["prediction", *(f"probability_{label}" for label in classes)]
        assert found["prediction"].tolist() == labels
        np.testing.assert_allclose(found.iloc[:, 1:], probabilities, atol=1e-12)
    found = select(connection, export(FEATURES, "sql", features=True, table='my "rows"; --'))
    np.testing.assert_allclose(found, FEATURE_VALUES, rtol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
def test_sql_quotes_names_and_refuses_a_table_that_lacks_one(engine):
    names = [*filter(None, NAMES), "_t1", "_x_a", "select"]
    formula = Formula.parse(" + ".join(f"{k}*{Formula((n,))}" for k, n in enumerate(names)))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3, len(names))), columns=names)
    check(select(connect(engine, table), formula.export("sql"))["prediction"], formula, table)
    with pytest.raises(Exception, match="absent"):
        select(connect(engine, table), Formula.parse("absent").export("sql"))


def test_excel_says_which_cell_holds_which_column():
    text = export([Formula.parse("-square(b)/a")], "excel", target="y", columns=["y", "a", "b"])
    assert text.splitlines() == [
        "B2 holds 'a'",
        "C2 holds 'b'",
        "Paste into D2 and fill down, for the prediction of 'y':",
        "=-(C2^2)/B2",
    ]
    *legend, _, _ = wide_case()[0].export("excel").splitlines()
    assert all(re.fullmatch("[A-Z]+2 holds [^\t]*", line) for line in legend)
    assert len(legend) == len(NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pdiv(1, " * 30 + "x0" + ")" * 30, "8,192 characters"),
        ("sin(" * 65 + "x0" + ")" * 65, "64 nested"),
        ("x20000", "16,384 columns"),
    ],
    ids=["long", "deep", "wide"],
)
def test_what_excel_cannot_hold_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Formula.parse(text).export("excel")


def test_latex_typesets(cases, tmp_path):
    texts = [export([formula], "latex", target="\\end") for formula in (*cases, wide_case()[0])]
    texts += [export(model, "latex", classes, "$") for model, classes, *_ in class_cases()]
    texts.append(export(FEATURES, "latex", features=True))
    typeset(texts, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "sql", "table": ""}, "table must be"),
        ({"to": "fortran"}, "Choose from"),
        ({"to": "c", "classes": "abc"}, "no model of 3 classes"),
        ({"to": "c", "classes": "ab", "features": True}, "with no classes"),
        ({"to": "c", "columns": ["b"]}, "uses 'a'"),
        ({"to": "c", "columns": ["a", "a"]}, "just once"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        export([Formula.parse("a")], **arguments)


def test_exports_need_only_numpy():
    script = (
        "import sys, sapwood\n"
        f"for to in {LANGUAGES}: sapwood.Formula.parse('plog(x0)').export(to)\n"
        "assert not {'numba', 'scipy', 'sympy', 'pandas', 'torch', 'jax'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_tensors_agree(cases, library):
    module = pytest.importorskip(library)
    assert str(getattr(parse("x0/3"), library)("float32")(X).dtype).endswith("float32")
    with module.enable_x64() if library == "jax" else nullcontext():
        for formula in cases:
            check(np.asarray(getattr(formula, library)()(X)), formula)


def test_jax_does_not_round_to_float32_unasked():
    pytest.importorskip("jax")
    with pytest.raises(ValueError, match="jax_enable_x64"):
        parse("x0/3").jax()(X)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_missing_library_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}$"):
        getattr(parse("x0"), library)()
