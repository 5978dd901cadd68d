import numpy as np
import pandas as pd
import pytest

from sapwood import Constraints, Formula, SymbolicRegressor, load
from sapwood.search.moves.schedule import Schedule


def table(law, low, high, count=400):
    formula = Formula.parse(law)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.uniform(low, high, count) for name in sorted(formula.variables)})
    return X, formula(X)


def fitted(X, y, effort=0.15, **settings):
    return SymbolicRegressor(effort=effort, random_state=0, n_jobs=1, **settings).fit(X, y)


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [
        ("(x - 2)**3/(x**4 + x + 3)", -1, 1),
        ("cos(x)*sin(x**2) - 3", -1, 1),
        ("m*v/sqrt(1000 - v**2)", 0.1, 1),  # a cosine fits this to seven digits, and is smaller
        ("cos(23*z)*sin(11*x)", 0, 10),
    ],
)
def test_the_law_itself_comes_back(law, low, high):
    model = fitted(*table(law, low, high), effort=0.3)
    X, y = table(law, 3 * low, 3 * high)
    assert model.predict(X) == pytest.approx(y, rel=1e-7, abs=1e-9)
    assert model.formula_.size <= Formula.parse(law).size + 2


@pytest.mark.filterwarnings("ignore:Neighbouring errors")
def test_twenty_years_of_weeks_give_a_trend_and_yearly_harmonics():
    rng, dates = np.random.default_rng(0), pd.date_range("1980-01-01", periods=1040, freq="W")
    years = np.arange(1040) * 7 / 365.2425
    drift = np.convolve(rng.normal(size=1139), np.ones(100), "valid") / 25
    seasons = 3 * np.sin(2 * np.pi * years + 0.4) + np.cos(4 * np.pi * years + 2.2)
    y = 300 + 1.5 * years + seasons + drift + rng.normal(0, 0.3, 1040)
    formula = fitted(pd.DataFrame({"date": dates}), y, effort=0.2).formula_
    assert "2*pi*" in str(formula)
    assert "4*pi*" in str(formula)
    assert formula.size < 36, formula


def test_a_fast_wave_is_found_among_other_columns_and_noise():
    X, y = table("2*a + b**2 + sin(170*c)", 0, 2, 600)
    model = fitted(X, y + np.random.default_rng(1).normal(0, 0.3, 600), effort=0.3)
    assert np.std(model.predict(X) - y) < 0.1


def test_operators_and_constraints_hold_for_proposals():
    X, y = table("cos(x)*sin(x**2) - 3 + 0*z", -1, 1)
    assert "sin" not in str(fitted(X, y, 0.05, operators="+ - * / cos").formula_)
    X, y = table("(x + z)/(x*z + 3)", -1, 1)
    model = fitted(X, y, 0.05, constraints=Constraints(excluded=["z"]))
    assert all("z" not in one.formula.variables for one in model.result_.front)


def test_a_short_search_of_measurements_makes_no_move(monkeypatch):
    made = []
    monkeypatch.setattr(Schedule, "_made", lambda self, move: made.append(move) or [])
    X, y = table("a*b + c - d", 0, 2)
    fitted(X, (y + np.random.default_rng(1).normal(0, 0.3, 400)).round(2), effort=0.05)
    assert made == []


def test_a_resumed_search_makes_the_same_moves(tmp_path):
    X, y = table("(r - 2*t)/sqrt(r**2 + r*t + 40)", 0.5, 6, 200)
    unbroken = fitted(X, y, 0.2)
    fitted(X, y, 0.2, callback=lambda epoch: epoch.generation == 3).save(tmp_path / "m.json")
    resumed = load(tmp_path / "m.json").set_params(callback=None).resume(X, y)
    assert resumed.front_.equals(unbroken.front_)
    assert resumed.formula_.size < 20
