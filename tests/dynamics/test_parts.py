import itertools

import numpy as np
import pytest
from dynamics.systems import measured, predation
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import Formula
from sapwood.dynamics.collocation import Linearised, Noise, System, Whitened
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.scoring import is_sound
from sapwood.dynamics.smoothing import differences, noise_of
from sapwood.dynamics.subsets import Subsets
from sapwood.dynamics.trajectories import Trajectories

SEEDS = st.integers(0, 2**32)


def system(*texts):
    rates = tuple(Formula.parse(text).nodes for text in texts)
    free = (tuple(at for at, node in enumerate(r) if isinstance(node, float)) for r in rates)
    return System(rates, tuple(free))


@pytest.fixture(scope="module")
def grid():
    frame = measured(predation, [8, 3], np.linspace(0, 10, 200), "ab", 0.02)
    return Grid.of(Trajectories.of(frame, "t"))


def test_the_gaps_derivatives_are_those_of_finite_differences(grid):
    start = system("1.1*a - 0.4*a*sin(0.3*b)", "0.1*a*b - 0.4*b")
    linear = Linearised(grid, start, grid.measured)
    for at, step in enumerate(1e-6 * np.eye(len(start.values))):
        moved = Linearised(grid, start.with_values(start.values + step), grid.measured)
        slopes = (moved.gaps - linear.gaps) / 1e-6
        np.testing.assert_allclose(slopes, linear.by_constants[:, :, at], atol=1e-5)
    # Other states, close by, lead back to the same gaps at the measured values.
    nearby = grid.measured + 1e-4 * np.random.default_rng(0).normal(size=grid.measured.shape)
    np.testing.assert_allclose(Linearised(grid, start, nearby).gaps, linear.gaps, atol=1e-7)


def test_the_true_system_leaves_gaps_of_the_size_of_the_noise(grid):
    true = system("1.13*a - 0.41*a*b", "0.11*a*b - 0.43*b")
    two = grid.take([slice(0, 90), slice(110, 200)])
    white = Whitened(Linearised(two, true, two.smooth), Noise(np.ones(2), np.zeros(2)))
    assert 0.7 < white.chi_square / two.freedom < 1.4


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-a", True), ("a**2", False), ("1e7*(1 - a)", False), ("-1/a**3 - 9", False)],
)
def test_systems_that_blow_up_or_are_stiff_are_unsound(grid, text, expected):
    assert is_sound(grid, system(text, "0").rates, grid.smooth) is expected


@pytest.mark.parametrize("power", [0, 1])
def test_noise_is_found_to_be_even_or_in_proportion(power):
    times = np.arange(600.0)
    values = 50 * np.exp(-times / 100)
    noise = 0.05 * values**power
    values = values + noise * np.random.default_rng(0).normal(size=600)
    ratios = noise_of(times, values, np.zeros(600, int)) / noise
    assert 0.7 < np.quantile(ratios, 0.05) <= np.quantile(ratios, 0.95) < 1.4


@settings(max_examples=25, deadline=None)
@given(SEEDS, st.integers(1, 5))
def test_differences_are_exact_for_polynomials_and_stay_in_a_trajectory(seed, order):
    rng = np.random.default_rng(seed)
    times, pieces = np.cumsum(rng.uniform(0.05, 0.2, 20)), np.repeat([0, 1], 10)
    found = differences(times, pieces, order) @ (times**order + 100 * pieces)
    np.testing.assert_allclose(found, np.full(20 - 2 * order, np.prod(range(1, order + 1))), 1e-4)


@settings(max_examples=15, deadline=None)
@given(SEEDS)
def test_every_subsets_sum_of_squares_is_that_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    columns, target = rng.normal(size=(30, 8)), rng.normal(size=30)
    groups = [[0], [1, 2], [3], [4, 5, 6], [7]]
    subsets = Subsets(columns, target, groups, 30)
    found = subsets.from_none(np.ones(5)) | subsets.around((0, 2), np.ones(5))
    assert set(itertools.combinations(range(5), 2)) <= set(found)
    for subset, left in found.items():
        used = columns[:, [at for term in subset for at in groups[term]]]
        rest = target - used @ np.linalg.lstsq(used, target)[0]
        assert left == pytest.approx(rest @ rest)
