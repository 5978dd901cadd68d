import numpy as np
import pandas as pd
import pytest
from dynamics.systems import assert_rates, fit, measured, predation

from sapwood import Constraints, Formula, SymbolicODE, Units
from sapwood.dynamics.collocation import System
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.prior import Prior
from sapwood.dynamics.states import schema_of
from sapwood.dynamics.trajectories import Trajectories

PREDATION = "1.13*a - 0.41*a*b", "0.11*a*b - 0.43*b"


def test_exact_data_gives_the_exact_constants():
    model = fit(measured(predation, [8, 3], np.linspace(0, 20, 200), "ab"))
    assert str(model.formulas_) == f"da/dt = {PREDATION[0]}\ndb/dt = {PREDATION[1]}"


def test_uneven_steps_gaps_and_a_spike():
    rng = np.random.default_rng(0)
    frame = measured(predation, [8, 3], np.sort(rng.uniform(0, 30, 150)), "ab", 0.05)
    frame[["a", "b"]] = frame[["a", "b"]].mask(rng.random((150, 2)) < 0.2)
    frame.loc[40, "a"] = 300
    model = fit(frame)
    assert_rates(model, *PREDATION, within=0.06)
    assert "Left out 1 of the values" in model.notes_[0]


def test_the_units_of_the_columns_do_not_matter():
    frame = measured(predation, [8, 3], np.linspace(0, 30, 120), "ab", 0.03)
    model = fit(frame.assign(a=frame.a * 1e9, b=frame.b * 1e-7, t=frame.t * 1e5 + 1.7e9))
    rows = frame[["a", "b"]] * [1e9, 1e-7]
    for formula, text, scale in zip(model.formulas_, PREDATION, [1e4, 1e-12], strict=True):
        truth = Formula.parse(text)(frame)
        assert np.abs(formula(rows) / scale - truth).max() < 0.05 * np.abs(truth).max()


def test_short_trajectories_in_mixed_rows_are_held_out_whole():
    starts = np.random.default_rng(0).uniform(2, 8, (6, 2))
    runs = [
        measured(predation, start, np.linspace(0, 6, 15), "ab", 0.02, at).assign(run=f"r{at}")
        for at, start in enumerate(starts)
    ]
    model = fit(pd.concat(runs).sort_values("t", kind="stable"), by="run")
    assert_rates(model, *PREDATION, within=0.06)
    assert model.result_.details["held_out"]["in_words"] == "a quarter of the trajectories"
    assert list(model.starts_.index) == [f"r{at}" for at in range(6)]
    np.testing.assert_allclose(model.starts_, starts, atol=0.3)


def test_a_lone_position_gets_a_velocity():
    def swing(t, y):
        return [y[1], -0.31 * y[1] - 4.1 * np.sin(y[0])]

    model = fit(measured(swing, [2.5, 0], np.linspace(0, 15, 200), "xv", 0.02).drop(columns="v"))
    assert model.states_ == ["x", "x_dot"]
    assert_rates(model, "x_dot", "-0.31*x_dot - 4.1*sin(x)")
    assert "second order" in model.notes_[0]


def test_a_forcing_in_time():
    frame = measured(
        lambda t, y: 1.7 * np.cos(0.83 * t) - 0.6 * y, [4], np.linspace(0, 30, 150), "x", 0.01
    )
    assert_rates(fit(frame, inputs="t"), "1.7*cos(0.83*t) - 0.6*x")


def test_chaos():
    def lorenz(t, y):
        return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]

    model = fit(measured(lorenz, [1, 1, 20], np.linspace(0, 8, 400), "xyz", 0.03))
    assert_rates(model, "10*(y - x)", "x*(28 - z) - y", "x*y - 8/3*z")


def test_a_long_record_is_thinned_for_the_choice_but_not_for_the_constants():
    frame = measured(lambda t, y: 1.37 - 0.61 * y, [9], np.linspace(0, 8, 8000), "x", 0.1)
    model = fit(frame)
    assert_rates(model, "1.37 - 0.61*x", within=0.01)
    errors = [one.intervals().table.standard_error for one in (model, fit(frame[::16]))]
    np.testing.assert_allclose(errors[1] / errors[0], 4, rtol=0.3)


def test_a_rate_that_would_take_an_amount_below_zero_is_less_likely():
    grid = Grid.of(Trajectories.of(measured(predation, [13, 3], np.linspace(0, 20, 60), "ab"), "t"))
    prior = Prior(grid, {0: SymbolicODE()._options_for(schema_of(grid), "a")})
    inflow, outflow = (
        prior.of_system(System.fixed([Formula.parse(text).nodes, (0.0,)]))
        for text in ("0.3*b - 0.7*a", "0.7*a - 0.3*b")
    )
    assert outflow > inflow


def test_a_constant_acceleration_is_a_finding():
    times = np.arange(20.0)
    model = fit({"t": times, "x": 100 - 4.9 * (times - 5) ** 2}, {"order": 2})
    assert (str(model.formulas_["x_dot"]), model.notes_) == ("-9.8", [])


def test_noise_has_no_equations():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    with pytest.warns(UserWarning, match="Nothing was found"):
        model = SymbolicODE(effort=0.05, random_state=0).fit(frame.assign(t=range(80)))
    assert model.held_out_.r2.max() < 0.2


def test_the_score_is_of_rows_that_the_system_never_saw():
    def turning(t, y):
        return -0.2 * y if t < 8 else 0.9 * y

    frame = measured(turning, [5], np.linspace(0, 10, 100), "x", 0.005)
    model, unseen = fit(frame, {"order": 1}), frame[frame.t > 8.1]
    error = np.sqrt(np.mean((unseen.x - 5 * np.exp(-0.2 * unseen.t)) ** 2))
    assert model.held_out_.rms_error["x"] == pytest.approx(error, rel=0.05)
    assert any("was poor" in note or "Nothing" in note for note in model.notes_)


def test_a_system_pushed_by_chance_still_retraces_its_data_from_the_first_row():
    rng, rows = np.random.default_rng(3), [np.array([13.0, 3.0])]
    for _ in range(40):
        step = measured(predation, rows[-1], np.array([0, 0.5]), "ab").to_numpy()[1, :2]
        rows.append(step * np.exp(0.03 * rng.normal(size=2)))
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(t=np.arange(41) / 2)
    model = fit(frame, {"effort": 0.3})
    assert_rates(model, *PREDATION, within=0.2)
    truth = measured(predation, rows[0], frame.t.to_numpy(), "ab")
    ours, laws = (
        ((one[["a", "b"]].to_numpy() - rows) ** 2).mean()
        for one in (model.simulate(frame.iloc[0], frame.t), truth)
    )
    assert ours < 1.25 * laws
    constants = model.intervals().constants(level=0.99)
    misses = constants.value.abs() - [1.13, 0.41, 0.11, 0.43]
    assert (misses.abs() < constants.high - constants.value).all()


def spring():
    return measured(lambda t, y: [y[1], -4.9 * y[0]], [1, 0], np.linspace(0, 5, 60), "xv", 0.02)


def test_units():
    units = {"x": "m", "v": "m/s", "g": "m/s**2", "L": "m"}
    frame = spring().assign(g=9.8, L=2.0)
    model = fit(frame, {"units": Units(units, "s")}, inputs=["g", "L"])
    assert [set(one.variables) for one in model.formulas_] == [{"v"}, {"x", "g", "L"}]
    model = fit(spring(), {"units": Units(["m", "m/s"], "s", constants_carry_units=True)})
    assert model.units_of_constants().units.tolist() == ["1/s**2"]


def test_every_member_keeps_to_the_operators_and_to_its_own_constraints():
    constraints = {"v": Constraints(required="v"), "x": Constraints(excluded="x")}
    model = fit(spring(), {"operators": "+ - *", "constraints": constraints, "max_size": 9})
    for rates in model.front_.formulas:
        assert "v" in rates["v"].variables
        assert "x" not in rates["x"].variables
        assert max(one.size for one in rates) <= 9
        assert not set("".join(map(str, rates))) - set("xv0123456789.e+-*() ")


def test_a_seed_gives_one_result_on_any_number_of_threads():
    one, two = (fit(spring(), {"n_jobs": count}) for count in (1, 2))
    assert one.front_.equals(two.front_)
