import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lombscargle

from sapwood import Formula
from sapwood.data import Data
from sapwood.fitting.phases import with_plain_waves
from sapwood.search.moves import pairs, ratios, separable, waves
from sapwood.search.moves.laws import moves_for_laws
from sapwood.search.moves.schedule import has_all_digits
from sapwood.search.moves.sums import sparse_fit, variables

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rows(text, low=0.5, high=3.0, seed=0, count=600):
    law = Formula.parse(text)
    names = sorted(law.variables)
    X = np.random.default_rng(seed).uniform(low, high, (count, len(names)))
    return Data.of(X, Formula(law.nodes, tuple(names))(X), names)


def error(nodes, data):
    return np.std(Formula(tuple(nodes), data.names)(data.X) - data.y) / data.y.std()


def anything(nodes):
    return True


def of_columns(solve):
    return lambda data, can_write: solve(data, variables(data.names))


@pytest.mark.parametrize(
    ("move", "law"),
    [
        (of_columns(ratios.ratios), "3*x**9 - 20*x**7 + x**2 - 5"),
        (of_columns(ratios.ratios), "(2.3*x**3 - x + 0.7)/(x**4 + 0.4*x + 1.9)"),
        (of_columns(ratios.ratios), "m*g*h**2/(h + 2) + m*v**2/2"),
        (of_columns(ratios.roots_of_ratios), "(x - 1.5*z)/sqrt(10 - z**2)"),
        (of_columns(ratios.roots_of_ratios), "-sqrt(a**2 + 3*b*c + 2)/(1 + c)"),
        (pairs.sums_of_pairs, "cos(x**3) + 2*exp(-z) - x*z"),
        (pairs.products_of_pairs, "3*exp(-x**2)*sin(2*z) + 4"),
        (pairs.power_laws_of_pairs, "-2*a**1.5*sin(a*b)**3/log(1 + c)"),
        (separable.separated, "x/(0.7 + x)*exp(-0.3*z)*cos(1.7*w)"),
        (separable.separated, "2*exp(-(x - 1)**2) + 1/(1 + (z - 2)**2)"),
        (lambda data, _: waves.waves_of_products(data), "2 + sin(31.3*b*c + 1)"),
        (lambda data, _: waves.products_of_waves(data), "sin(41*x + 2)*cos(73*z) + 1"),
    ],
)
def test_a_move_solves_for_a_law_that_holds_beyond_its_rows(move, law):
    (found,) = move(rows(law), anything)
    assert error(found, rows(law, 0.3, 3.1, seed=1)) < 1e-7


def test_a_polynomial_is_written_around_its_centre():
    data = rows("(x - 1.25)**5 + 2")
    centred = ratios.exact_ratio([["x"]], data.columns, data.y).above.centred()
    assert centred.exponents.ravel().tolist() == [0, 5]
    assert centred.weights == pytest.approx([2, 1])


def test_a_ratio_of_noisy_rows_is_near_the_truth():
    truth = rows("(1 + 2*x)/(1 - x + x**2)", -3, 3, count=200)
    noisy = truth._replace(y=truth.y + np.random.default_rng(1).normal(0, 0.02, 200))
    (found,) = ratios.rational_curves(noisy)
    assert error(found, truth) < 0.01


@settings(max_examples=15, deadline=None)
@given(
    st.integers(0, 999),
    st.integers(12, 60),
    st.integers(1, 3),
    st.sampled_from([1e-200, 1.0, 1e200]),
    st.booleans(),
)
def test_the_moves_name_only_the_columns_of_any_table(seed, n_rows, n_columns, scale, has_ties):
    rng, names = np.random.default_rng(seed), "abc"[:n_columns]
    X = np.vstack([np.outer([2, -2], np.ones(n_columns)), rng.normal(size=(n_rows, n_columns))])
    X = X.round() if has_ties else X
    data = Data.of(scale * X, rng.normal(size=len(X)) / scale, names)
    for move in moves_for_laws(data, anything):
        assert all(set(Formula(tuple(nodes)).variables) <= set(names) for nodes in move())


def test_pairs_keep_to_the_operators():
    def has_no_cosine(nodes):
        return "cos" not in str(Formula(tuple(nodes)))

    (found,) = pairs.products_of_pairs(rows("sin(x**2)*cos(x)"), has_no_cosine)
    assert has_no_cosine(found)


def test_idle_terms_are_dropped():
    terms = np.random.default_rng(0).normal(size=(80, 30))
    kept, weights = sparse_fit(terms, 2 * terms[:, 4] - 1e-6 * terms[:, 17])
    assert kept.tolist() == [4, 17]
    assert weights == pytest.approx([2, -1e-6])


def test_the_peak_is_that_of_the_lomb_scargle_periodogram():
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 10, 300)
    y, grid = np.sin(53.7 * u) + rng.normal(size=300), np.linspace(3, 100, 2000)
    expected = grid[lombscargle(u, y - y.mean(), grid).argmax()]
    assert waves.highest_peak(u, y).frequency == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_there_is_no_peak_in_noise_nor_in_drift_nor_in_groups(seed):
    rng = np.random.default_rng(seed)
    time, noise, groups = np.arange(1000.0), rng.normal(size=1000), rng.integers(0, 40, 1000)
    assert not waves.highest_peak(time, noise).surprise
    assert not waves.highest_peak(time, noise.cumsum()).surprise
    assert not waves.highest_peak(rng.random(40)[groups], noise[groups]).surprise


def test_evenly_spaced_rows_give_the_slowest_alias():
    months = np.arange(480.0)
    peak = waves.highest_peak(months, np.sin(2 * np.pi * months / 12))
    assert 2 * np.pi / peak.frequency == pytest.approx(12, rel=0.005)


@given(st.floats(-1000, 1000), st.sampled_from(["sin", "cos"]), st.booleans())
def test_a_plain_wave_is_the_same_wave_with_a_small_phase(phase, name, has_both):
    wave, x = Formula.parse(f"{name}(3*x + {phase!r})", ["x"]), np.linspace(0, 2, 9)[:, None]
    plain = Formula(tuple(with_plain_waves(wave.nodes, {"sin", "cos"} if has_both else {name}, {})))
    assert Formula(plain.nodes, ("x",))(x) == pytest.approx(wave(x), abs=1e-9)
    assert has_both or name in str(plain)
    assert all(abs(node) < 3.01 for node in plain.nodes if isinstance(node, float))


def test_computed_numbers_are_told_from_measured_ones():
    values = np.random.default_rng(0).normal(size=100)
    assert has_all_digits(values)
    assert not has_all_digits(values.round(5))
    assert not has_all_digits(values.astype(np.float32).astype(float))
    assert not has_all_digits(values[np.arange(100) % 7])
