import numpy as np
import pandas as pd
import pytest

from sapwood import Constraints, Formula, SymbolicRegressor, Units
from sapwood.data import Data
from sapwood.formula.postfix import fold
from sapwood.priors.units import Dimensions

MOTION = Units({"x": "m", "v": "m/s", "t": "s", "m": "kg"}, "meter")


def quick(**settings):
    return SymbolicRegressor(**{"effort": 0.15, "random_state": 0} | settings)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.uniform(0.5, 3, (120, 4)), columns=list("xvtm"))


@pytest.mark.parametrize(
    ("text", "is_consistent"),
    [
        ("x + v*t", True),
        ("x*exp(-v*t/x)", True),
        ("sqrt(x**2 + (v*t)**2)", True),
        ("x*(v*t/x)**0.37", True),
        ("(x**3)**(1/3)", True),
        ("x + t", False),
        ("x + 1", False),
        ("x*sin(t)", False),
        ("v", False),
    ],
)
def test_dimensions_of_formulas(text, is_consistent):
    assert (
        Dimensions.of(MOTION, Data.of(np.ones((1, 4)), np.ones(1), "xvtm").schema).is_consistent(
            Formula.parse(text).nodes
        )
        == is_consistent
    )


def test_units_give_the_law_even_where_a_column_crosses_zero(frame):
    frame["x"] -= 1.5
    assert str(quick(units=MOTION).fit(frame, frame.x + frame.v * frame.t).formula_) == "x + v*t"


def test_with_units_every_member_scales_as_the_target_does(frame, rng):
    y = frame.x * np.tanh(frame.v * frame.t / frame.x) + 0.3 * frame.m + rng.normal(0, 0.05, 120)
    front = quick(units=MOTION).fit(frame, y).front_
    assert len(front) > 1
    for formula in front.formula:
        np.testing.assert_allclose(formula(frame * [100, 100 / 60, 60, 7]), 100 * formula(frame))


def test_constants_may_carry_units(frame):
    X, y = frame[["t"]], 4.9 * frame.t**2
    with pytest.raises(ValueError, match="let constants carry units"):
        quick(units=Units(["s"], "m")).fit(X, y)
    model = quick(units=Units(["s"], "m", constants_carry_units=True)).fit(X, y)
    assert model.units_of_constants().to_numpy().tolist() == [[4.9, "m/s**2"]]


def test_the_result_is_no_worse_than_the_start(frame, rng):
    start = Formula.parse("sin(7.3*x*v)*cos(5.1*t/m) + 0.3*x")
    y = start(frame) + rng.normal(0, 0.1, 120)
    model = quick(start=str(start), effort=0.01).fit(frame, y)
    assert np.mean((model.predict(frame) - y) ** 2) <= np.mean((start(frame) - y) ** 2)


def test_a_rough_start_is_improved(frame):
    y = Formula.parse("1.3*sin(7.3*x*v)*t")(frame)
    model = quick(start="sin(7.25*x*v)*t", effort=0.01).fit(frame, y)
    assert str(model.formula_) == "1.3*t*sin(7.3*x*v)"


@pytest.mark.parametrize(
    ("template", "constants", "low", "high"),
    [
        ("a*x/(b + x)", {"a": 0.012, "b": 0.8}, 0.05, 6),
        ("A*exp(-E/x)", {"A": 2.3e9, "E": 6370}, 280, 480),
        ("a*x**n/(K**n + x**n)", {"a": 3.4, "n": 2.8, "K": 3.8e-6}, 2e-7, 1.2e-5),
    ],
)
def test_templates_are_fitted_with_no_first_guess(template, constants, low, high, rng):
    X = pd.DataFrame({"x": rng.uniform(low, high, 80)})
    y = Formula.parse(template)(X.assign(**constants)) * rng.normal(1, 0.002, 80)
    model = quick(template=[template, "a + b*x"], effort=0.01).fit(X, y)
    assert model.templates_.constants[0] == pytest.approx(constants, rel=0.1)
    assert model.templates_.train_loss[0] < model.templates_.train_loss[1] / 10
    assert model.front_.estimated_loss[model.choice_] < 1.1 * model.templates_.estimated_loss[0]


def test_constraints_hold_for_every_member(frame, rng):
    y = np.exp(np.exp(frame.x / 3)) + np.sin(2 * frame.v) + frame.t + rng.normal(0, 0.05, 120)
    constraints = Constraints(
        required=["m"], excluded="t", rising=[0], falling="v", forbidden_nestings={"exp": "exp sin"}
    )
    model = quick(constraints=constraints, effort=0.3).fit(frame, y)
    assert model.score(frame, y) > 0.85
    points = pd.DataFrame(rng.uniform(0.5, 2.9, (5000, 4)), columns=frame.columns)

    def functions_inside(operator, arguments):
        inside = set().union(*arguments)
        assert operator.name != "exp" or not inside & {"exp", "sin"}
        return inside | {operator.name}

    for formula in model.front_.formula:
        assert "m" in formula.variables and "t" not in formula.variables
        assert (formula(points.assign(x=points.x + 0.1)) >= formula(points) - 1e-9).all()
        assert (formula(points.assign(v=points.v + 0.1)) <= formula(points) + 1e-9).all()
        fold(formula.nodes, lambda leaf: set(), functions_inside)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"units": Units({"x": "m"}, "m")}, "none is given"),
        ({"units": Units(["m", "m", "s", "blorp"], "m")}, "cannot read 'blorp'"),
        ({"units": Units(["m", "m", "s", "m**9**9**9"], "m")}, "cannot read"),
        ({"units": MOTION, "start": "x + t"}, "right units"),
        ({"start": "x + y"}, "not among the columns"),
        ({"start": "log(x - 2)"}, "undefined"),
        ({"start": "x + v", "max_size": 2}, "max_size"),
        ({"template": "a*b"}, "none of the columns"),
        ({"constraints": Constraints(rising="y")}, "not a column"),
        ({"constraints": Constraints(required="x", excluded="x")}, "required and excluded"),
        ({"constraints": Constraints(forbidden_nestings={"exp": "nope"})}, "Unknown operator"),
    ],
)
def test_mistakes_are_explained(settings, message, frame):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(frame, frame.x)


@pytest.mark.parametrize("law", ["sqrt(x0**2 + x1**2)", "x0 - 0.37*x1", "sqrt(x0**2)"])
def test_units_with_only_signed_columns(law, rng):
    X = rng.normal(size=(100, 2))
    model = quick(units=Units(["m", "m"], "m"), effort=0.5).fit(X, Formula.parse(law)(X))
    assert model.score(3 * X[::-1], Formula.parse(law)(3 * X[::-1])) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:The formula fits worse")
def test_units_with_zeros_in_a_column_or_the_target(rng):
    v, n, c = rng.uniform(1, 5, 100), rng.integers(0, 5, 100), rng.normal(size=100)
    X, model = np.column_stack([v, n, c]), quick(units=Units(["m/s", "m", "m"], "m/s"))
    model.fit(X, v * c / (n + 1) + 0.1 * rng.normal(size=100))
    assert np.isfinite(model.predict(X)).all()
    assert str(model.fit(X, np.zeros(100)).formula_) == "0"


@pytest.mark.filterwarnings("ignore:The formula fits worse")
def test_units_and_constraints_together(frame):
    model = quick(units=MOTION, constraints=Constraints(required="t")).fit(frame, frame.x)
    assert all("t" in formula.variables for formula in model.front_.formula)


def test_unwritten_weights_can_carry_units(frame):
    units = Units(MOTION.columns, "m", constants_carry_units=True)
    model = quick(units=units).fit(frame, 2.5 * frame.x * frame.t + frame.m)
    assert model.units_of_constants().to_numpy().tolist() == [[2.5, "1/s"], [1, "m/kg"]]


def test_a_template_that_breaks_the_units_is_reported(frame):
    with pytest.warns(UserWarning, match="not on the front"):
        quick(units=MOTION, template="a*x/(b + x)").fit(frame, frame.x / (1.5 + frame.x) + frame.x)


def test_a_misspelt_column_in_a_template_is_no_constant():
    X = pd.DataFrame({"inhibitor": [1, 2, 3.0], "s": [3, 1, 2.0]})
    with pytest.raises(ValueError, match="did you mean the column 'inhibitor'"):
        SymbolicRegressor(template="s/(1 + inhibtor/ki)").fit(X, [1, 2, 3])


def test_a_zero_that_leaves_a_ratio_undefined_does_not_lose_the_law(frame):
    frame.loc[0, "x"] = frame.loc[1, "v"] = 0
    y = frame.x + frame.v * frame.t + 0.01 * np.random.default_rng(0).normal(size=len(frame))
    assert quick(units=MOTION).fit(frame, y).score(frame, y) > 0.999


def fitted_template(template, x, y, seed=0, **options):
    return quick(template=template, effort=0.01, random_state=seed).fit(x[:, None], y, **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_wave_on_evenly_spaced_rows_is_not_mistaken_for_a_faster_one(seed, rng):
    x = np.linspace(0, 10, 40)
    y = 2 * np.sin(2 * x + 1) + 0.03 * rng.normal(size=40)
    constants = fitted_template("a*sin(b*x0 + c)", x, y, seed).templates_.constants[0]
    assert abs(constants["b"]) == pytest.approx(2, rel=0.01)


def test_a_template_may_need_a_constant_of_any_size(rng):
    years = np.arange(1990.0, 2025)
    y = 5 * np.exp(0.08 * (years - 1990)) * (1 + 0.01 * rng.normal(size=35))
    constants = fitted_template("a*exp(b*x0)", years, y).templates_.constants[0]
    assert constants["b"] == pytest.approx(0.08, rel=0.02)


def test_a_template_is_fitted_on_all_groups(rng):
    x, groups = rng.uniform(0, 10, 120), np.arange(120) % 4
    y = 5 * x / (2 + x) + 0.3 * (-1) ** groups
    grouped, plain = (fitted_template("a*x0/(b + x0)", x, y, groups=g) for g in (groups, None))
    assert grouped.templates_.constants[0] == pytest.approx(plain.templates_.constants[0], rel=0.01)


def test_a_templates_exponent_has_an_interval_even_if_it_looks_exact():
    x = np.repeat(np.linspace(0, 10, 20), 2)
    y = 3 * x**0.75 + np.resize([0.1, -0.1], 40)
    model = fitted_template("a*x0**b", x, y)
    exponent = model.intervals(x[:, None], y).constants().iloc[-1]
    assert exponent.low < exponent.value == 0.75 < exponent.high


def test_a_numpy_integer_names_a_column(frame):
    model = quick(constraints=Constraints(excluded=np.int64(0))).fit(frame, frame.x + frame.v)
    assert "x" not in model.formula_.variables
