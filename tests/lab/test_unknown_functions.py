"""Templates with unknown functions."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import sapwood
from sapwood import Constraints, Formula, SymbolicRegressor, Units
from sapwood.cli import main
from sapwood.fitting.structure import read_structure
from sapwood.formula.postfix import substitute

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANGES = {"x": (0.2, 6), "T": (1, 5), "z": (-2, 2)}
SATURATION, ITS_LAW = "f(T)*x/(g(z) + x)", "2.3*T**2*x/(0.7*z**2 + 1.1 + x)"


def table(law, noise=0.0, n_rows=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.uniform(*ends, n_rows) for name, ends in RANGES.items()})
    y = Formula.parse(law)(X)
    return X, y + noise * y.std() * rng.normal(size=n_rows)


def regressor(template, **settings):
    return SymbolicRegressor(template=template, **{"effort": 0.1, "random_state": 0} | settings)


def error(model, law):
    X, truth = table(law, n_rows=400)
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2)) / truth.std()


def has_its_structure(model):
    """Whether the formula is the template's text with the functions and constants written in."""
    structure = read_structure(model.template)
    calls = {
        key: substitute(
            model.functions_[name].nodes,
            dict(zip(model.functions_[name].columns, arguments, strict=True)),
        )
        for key, (name, arguments) in structure.calls.items()
    }
    constants = {name: [value] for name, value in model.result_.chosen.constants.items()}
    written = Formula(substitute(substitute(structure.outer, calls), constants))
    return model.formula_ == Formula.parse(str(written))


@pytest.fixture(scope="module")
def noisy():
    X, y = table("4.2*exp(-(0.03*T**2 + 0.12)*x) + 1.3", 0.01)
    return regressor("A*exp(-f(T)*x) + c").fit(X, y), X, y


@pytest.mark.parametrize(
    ("template", "law", "functions"),
    [
        ("x*f(z) + g(T)", "x*(0.7*z**2 + 1.3) + 2.2*log(T)", ["0.7*z**2 + 1.3", "2.2*log(T)"]),
        ("exp(-f(T)*x)", "exp(-7.3*exp(-9.1/T)*x)", ["7.3*exp(-9.1/T)"]),
        ("x/(f(T) + x)", "x/(0.37*T**1.5 + x)", ["0.37*T**1.5"]),
        ("f(x) - f(T)", "2.3/x - 2.3/T", ["2.3/u"]),
        ("z*f(x, T)", "z*1.3*x/T", ["1.3*x/T"]),
        ("z*f(x/T)", "z*2.7*exp(-0.9*x/T)", ["2.7*exp(-0.9*u)"]),
        ("f(x - v*T)", "0.37*(x - 1.3*T)**2", ["0.37*u**2"]),
    ],
)
def test_each_function_of_a_law_is_found(template, law, functions):
    model = regressor(template, effort=0.3).fit(*table(law))
    assert list(map(str, model.functions_.values())) == functions
    assert error(model, law) < 1e-12
    assert has_its_structure(model)


@pytest.mark.parametrize(
    ("template", "law", "n_constants"),
    [("f(x) + g(T)", "1.7*x**2 + 4.3/T + 0.9", 3), ("f(x)*g(T)", "3.1*x**2/T", 1)],
)
def test_a_constant_that_either_function_could_carry_is_written_once(template, law, n_constants):
    model = regressor(template).fit(*table(law))
    assert error(model, law) < 1e-12
    assert sum(isinstance(n, float) and n != 2 for n in model.formula_.nodes) == n_constants


def test_a_phase_is_within_one_turn():
    X, y = table("3*x**2 + 0.4*sin(9*x + 1)", 0.001)
    constants = regressor("f(x) + A*sin(9*x + p)").fit(X, y).result_.chosen.constants
    assert abs(constants["p"]) <= np.pi
    assert constants["A"] * np.sin(constants["p"]) == pytest.approx(0.4 * np.sin(1), abs=0.02)


@pytest.mark.parametrize("loss", ["auto", "absolute"])
def test_functions_that_enter_nonlinearly_are_found_through_noise(loss):
    model = regressor(SATURATION, loss=loss).fit(*table(ITS_LAW, 0.02))
    assert error(model, ITS_LAW) < 0.01
    assert model.formula_.size <= Formula.parse(ITS_LAW).size + 2


def test_outliers_are_left_out():
    X, y = table(ITS_LAW, 0.02)
    y[[3, 70]] += 40 * y.std()
    model = regressor(SATURATION).fit(X, y)
    assert error(model, ITS_LAW) < 0.01
    assert "Rows 3, 70 " in model.notes_[0]


def test_the_loss_is_the_one_asked_for():
    X, y = table("x*0.8*T", 0.1, 400)
    model = regressor("x*f(T) + c", loss="quantile", quantile=0.9).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.03)


def test_every_member_has_the_structure_after_saving_too(noisy, tmp_path):
    model, X, y = noisy
    model.save(tmp_path / "model.json")
    loaded = sapwood.load(tmp_path / "model.json")
    assert loaded.functions_ == model.functions_
    assert len(loaded.front_) > 1
    for row, listed in enumerate(loaded.front_["train_loss"]):
        assert has_its_structure(loaded.choose(row))
        assert loaded.description_ == f"Here f(T) = {loaded.functions_['f']}."
        assert np.mean((loaded.predict(X) - y) ** 2) == pytest.approx(listed)


def test_named_constants_get_intervals_under_their_names(noisy):
    model, X, y = noisy
    found = model.intervals(X, y, n_replicates=100)
    ends = found.constants(0.999).set_axis(found.names)
    for name, truth in {"A": 4.2, "c": 1.3}.items():
        assert truth - 0.2 < ends.loc[name, "low"] < truth < ends.loc[name, "high"] < truth + 0.2


def test_it_is_exported_like_any_formula(noisy):
    model, X, _ = noisy
    exec(model.formula_.export("numpy"), scope := {})
    assert scope["predict"](X) == pytest.approx(model.predict(X))


def test_the_front_keeps_to_max_size_and_the_operators():
    model = regressor("exp(-f(T)*x)", operators="+ - *", max_size=11)
    model.fit(*table("exp(-7.3*exp(-9.1/T)*x)", 0.01))
    assert model.formula_.size > 7
    for row, formula in enumerate(model.front_["formula"]):
        assert formula.size <= 11
        names = {getattr(node, "name", "add") for node in model.choose(row).functions_["f"].nodes}
        assert names <= {"add", "sub", "mul", "neg"}


def test_a_trend_steers_a_function_whose_slope_is_negative():
    X, y = table("exp(-(0.1 + 0.1*(T - 2)**2)*x)", 0.01)
    model = regressor("exp(-f(T)*x)", constraints=Constraints(falling="T")).fit(X, y)
    grid = pd.DataFrame({"x": 2.0, "T": np.linspace(1, 5, 200), "z": 0.0})
    assert all(np.diff(formula(grid)).max() < 1e-12 for formula in model.front_["formula"])
    assert model.score(X, y) > 0.95


def test_the_formula_passes_through_a_given_point():
    known = Constraints(through=[({"x": 1, "T": 2}, 3.0)])
    model = regressor("x*f(T) + c", constraints=known).fit(*table("x*0.7*T**2 + 0.3", 0.02))
    assert model.formula_(pd.DataFrame({"x": [1], "T": [2]})) == pytest.approx([3], abs=1e-5)
    assert error(model, "x*0.7*T**2 + 0.3") < 0.02


def test_held_out_groups_join_in_the_final_constants():
    X, y = table("x*1.37*T", 0.05)
    model = regressor("x*f(T)", loss="squared", max_size=5).fit(X, y, groups=np.arange(150) // 10)
    product = X["x"] * X["T"]
    assert model.functions_["f"]([[1]]) == pytest.approx(y @ product / (product @ product), 5e-4)


def test_a_stopped_search_resumes_to_the_unbroken_result(tmp_path):
    X, y = table(ITS_LAW, 0.02)
    seen = []
    whole = regressor(SATURATION, callback=seen.append).fit(X, y)
    assert [one.generation for one in seen] == list(range(len(whole.history_)))
    for last in (2, len(seen) - 3):
        stopped = regressor(SATURATION, callback=lambda now, last=last: now.generation == last)
        stopped.fit(X, y, checkpoint=tmp_path / "model.json")
        assert len(stopped.history_) == last + 1
        assert has_its_structure(stopped)
        resumed = sapwood.load(tmp_path / "model.json").resume(X, y)
        assert list(resumed.front_["formula"]) == list(whole.front_["formula"])
        assert len(resumed.history_) == len(seen)


def test_ctrl_c_keeps_the_best_so_far():
    def press(now):
        if now.generation == 15:
            raise KeyboardInterrupt

    model = regressor(SATURATION, callback=press)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table(ITS_LAW, 0.02))
    assert has_its_structure(model)
    assert error(model, ITS_LAW) < 0.1


def test_a_warm_start_goes_on_from_the_earlier_functions():
    X, y = table(law := "x*sin(2.3*T)/T")
    model = regressor("x*f(T)", effort=1, warm_start=True).fit(X, y)
    model.set_params(effort=1e-4).fit(X, y)
    assert error(model, law) < 1e-12
    assert model.history_.empty


def test_a_few_rows_are_not_fitted_exactly():
    X, y = table(ITS_LAW, 0.1, 4)
    assert regressor("x*f(z) + g(T)").fit(X, y).front_["train_loss"].min() > 1e-6


def test_the_command_prints_each_function(tmp_path):
    X, y = table("x/(0.37*T**2 + x)")
    X.assign(y=y).to_csv(path := tmp_path / "rates.csv", index=False)
    words = ["fit", str(path), "--target", "y", "--template", "x/(f(T) + x)", "--effort", "0.1"]
    saved = tmp_path / "model.json"
    output = CliRunner().invoke(main, [*words, "--out", str(saved)]).output
    assert "y = x/(0.37*T**2 + x)" in output
    assert "Here f(T) = 0.37*T**2." in output
    functions = json.loads(saved.read_text())["details"]["functions"]
    assert {"f": {"arguments": ["T"], "formula": "0.37*T**2"}} in functions


@pytest.mark.parametrize("name", ["expp", "Sin", "ln", "sigmoid", "arctan", "log2"])
def test_a_misspelt_function_is_no_unknown_one(name):
    with pytest.raises(ValueError, match=f"unknown function '{name}'"):
        regressor(f"f(x) + {name}(z)").check_parameters()


@pytest.mark.parametrize(
    ("template", "settings", "message"),
    [
        ("x*f(2)", {}, "argument 2 of f uses none of the columns"),
        ("x*f(T, k)", {}, "argument k of f uses none of the columns"),
        ("f(x) + b*`sex=male`", {}, "'sex=male' is none of the columns"),
        ("x*f()", {}, "Cannot read the formula"),
        ("f(x) + f(x, T)", {}, "expected 1 argument"),
        ("f(g(x))", {}, "cannot take another unknown function"),
        ("x(1 - T)", {}, "x is a column"),
        ("a*a(x)", {}, "both a function and a number"),
        ("log(-x)*f(T)", {}, "undefined on some rows"),
        (["f(x)", "a*x"], {}, "must be the only template"),
        ("x*f(T)", {"start": "x*T"}, "cannot have a start"),
        ("x*f(T)", {"max_size": 2}, "max_size of at least 3"),
        ("x*f(T)", {"constraints": Constraints(required="z")}, "not in the template"),
        ("x*f(T)", {"constraints": Constraints(excluded="T")}, "excluded"),
        ("x*f(T)", {"units": Units(dict.fromkeys(RANGES, "m"), "m")}, "must carry units"),
    ],
)
def test_mistakes_get_a_clear_error(template, settings, message):
    with pytest.raises(ValueError, match=message):
        regressor(template, **settings).fit(*table("x*T"))


def test_brackets_in_a_name_are_no_call():
    assert read_structure("a*exp(-b*`f(x)`) + effect[g(x)]") is None


texts = st.recursive(
    st.sampled_from(["x", "T", "2", "`a, b)`"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["({} + {})", "({}*{})", "max({}, {})"]), inner, inner
    ),
    max_leaves=5,
)


@given(texts, texts, texts)
def test_filling_in_a_function_is_writing_it_out(first, second, other):
    structure = read_structure(f"{other} - f({first}, {second})")
    u, v = structure.parameters["f"]
    body = substitute(Formula.parse("p/exp(q)").nodes, {"p": [u], "q": [v]})
    written = Formula.parse(f"{other} - {first}/exp({second})")
    assert Formula(structure.filled({"f": body})) == written
