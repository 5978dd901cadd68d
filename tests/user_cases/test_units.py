"""Units mean what the person who wrote them meant."""

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import Formula, SymbolicRegressor, Units

GAS = {"n": "mol", "T": "degC", "V": "m^3"}
RANGES = {"T": (-20, 120), "hot": (130, 300), "d": (200, 3000), "angle": (5, 175), "p": (1, 30)}


def table(names):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.uniform(*RANGES.get(name, (1, 3)), 100) for name in names})


def fitted(law, units, noise=0.0, groups=None, **settings):
    X = table(units.columns)
    y = Formula.parse(law)(X) * np.random.default_rng(1).normal(1, noise, len(X))
    model = SymbolicRegressor(units=units, effort=0.1, random_state=0, **settings)
    return model.fit(X, y, groups=groups), X, y


@pytest.mark.parametrize(
    ("law", "units"),
    [
        ("n*R*(T + 273.15)/V", Units(GAS | {"R": "J/(mol*degC)"}, "Pa")),
        ("8.314*n*(T + 273.15)/V", Units(GAS, "Pa", constants_carry_units=True)),
        ("2000*exp(-3000/(T + 273.15))", Units({"T": "deg C"}, "1/s", True)),
        ("k*(T + 459.67)", Units({"T": "°F", "k": "J/degF"}, "J")),
        ("300*E/k - 273.15", Units({"E": "J", "k": "J/K"}, "degC")),
        ("1.8*T + 32", Units({"T": "degC"}, "degF")),
        ("k*(hot - T)", Units({"k": "J/K", "T": "degC", "hot": "degC"}, "J")),
        ("k*T", Units({"k": "J/K", "T": "delta_degC"}, "J")),
        ("T + 20*rise", Units({"T": "degC", "rise": "delta_degC"}, "degC")),
        ("0.001*d + x", Units({"x": "km", "d": "m"}, "km")),
        ("x + 0.01*x*p", Units({"x": "m", "p": "%"}, "m")),
        ("level + 2*gain", Units({"level": "dBm", "gain": "dB"}, "dBm")),
        ("force*arm", Units({"force": "N", "arm": "m"}, "Nm")),
    ],
)
def test_the_law_comes_back_with_its_conversions_written_out(law, units):
    assert str(fitted(law, units)[0].formula_) == law


def test_an_angle_in_degrees_gets_its_factor():
    model, X, y = fitted("x*sin(angle*pi/180)", Units({"x": "m", "angle": "deg"}, "m"))
    np.testing.assert_allclose(model.predict(X), y, rtol=1e-9)
    assert model.units_of_constants().to_numpy().tolist() == [[pytest.approx(np.pi / 180), "1/deg"]]


@pytest.mark.parametrize("groups", [None, np.arange(100) // 5])
def test_absolute_zero_is_neither_fitted_nor_rounded(groups, tmp_path):
    model, X, y = fitted("8.314*n*(T + 273.15)/V", Units(GAS, "Pa", True), 0.003, groups)
    assert "(T + 273.15)" in str(model.formula_)
    assert 273.15 not in model.intervals(X, y).constants()["value"].tolist()
    model.save(tmp_path / "gas.json")
    loaded = sapwood.load(tmp_path / "gas.json")
    pd.testing.assert_frame_equal(loaded.units_of_constants(), model.units_of_constants())


def test_a_start_must_convert_its_temperatures():
    units = Units({"T": "degC", "k": "J/K"}, "J")
    with pytest.raises(ValueError, match="right units"):
        fitted("k*(T + 273.15)", units, start="k*T")
    model, X, y = fitted("1.7*k*(T + 273.15)", units, start="k*(T + 273.15)")
    np.testing.assert_allclose(model.predict(X), y)


@pytest.mark.parametrize(
    ("law", "units", "constants"),
    [
        ("72*t", Units({"t": "h"}, "km", True), [[72, "km/h"]]),
        ("x + d/1000", Units({"x": "km", "d": "m"}, "km"), [[0.001, "km/m"]]),
        ("m*a + 3.3*v", Units({"m": "kg", "a": "m/s^2", "v": "m/s"}, "N", True), [[3.3, "kg/s"]]),
        ("3.3*a", Units({"a": ""}, ""), []),
    ],
)
def test_constants_are_in_the_users_own_units(law, units, constants):
    assert fitted(law, units)[0].units_of_constants().to_numpy().tolist() == constants


@pytest.mark.parametrize(
    ("spelling", "reading"),
    [
        ("Nm", "meter * newton."),
        ("kNm", "kilonewton * meter."),
        ("J/Nm", "joule / meter / newton."),
        ("Nm^2/kg^2", "meter ** 2 * newton / kilogram ** 2."),
        ("nm", "nanometer."),
        ("mPas", "millipascal * second."),
        ("pH", "dimensionless."),
        ("C", "coulomb."),
        ("degrees Celsius", "degree_Celsius. Adding 273.15"),
        ("dB", "decibel, a logarithm"),
    ],
)
def test_each_units_reading_is_shown(spelling, reading):
    (sentence,) = Units([spelling, ""], spelling).readings()
    assert sentence.startswith(f"{spelling} is read as {reading}")
