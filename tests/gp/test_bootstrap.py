import numpy as np
import pytest
from scipy.stats import ks_2samp

from sapwood.gp.bootstrap import Fitness

DRAWS = 4000


def literal(costs, n_replicates, rng):
    replicates = rng.choice(costs, (DRAWS, n_replicates, len(costs)))
    return replicates.mean(axis=2).std(axis=1, ddof=1)


def drawn(costs, n_replicates, counts_errors, rng):
    moments = np.full(DRAWS, costs.mean()), np.full(DRAWS, np.mean(costs**2))
    return Fitness("bs", n_replicates, 0.5, counts_errors, rng).standard_error(*moments, len(costs))


@pytest.mark.parametrize(("errors", "n_rows"), [(0, 9), (1, 200), (30, 150), (49, 50), (2, 4)])
@pytest.mark.parametrize("n_replicates", [2, 10])
def test_binomial_draws_match_literal_resampling(errors, n_rows, n_replicates, rng):
    costs = (np.arange(n_rows) < errors).astype(float)
    ours, theirs = drawn(costs, n_replicates, True, rng), literal(costs, n_replicates, rng)
    assert ks_2samp(ours.round(9), theirs.round(9)).statistic < 0.04


def test_regression_draws_match_literal_resampling(rng):
    costs = np.abs(rng.normal(size=100))
    assert ks_2samp(drawn(costs, 10, False, rng), literal(costs, 10, rng)).statistic < 0.04


def test_mixed_counts_each_get_their_own_distribution(rng):
    rates = rng.integers(0, 100_001, 50) / 100_000
    spread = Fitness("bs", 5000, 0.5, True, rng).standard_error(rates, rates, 100_000)
    np.testing.assert_allclose(spread, np.sqrt(rates * (1 - rates) / 100_000), rtol=0.05)


@pytest.mark.parametrize("kind", ["bs", "bsr", "bsrt"])
@pytest.mark.parametrize("n_replicates", [2, 50])
def test_the_always_wrong_classifier_cannot_win(kind, n_replicates, rng):
    rates = np.tile(np.arange(21) / 20, 200)
    fitness = Fitness(kind, n_replicates, 0.5, True, rng)(rates, rates, 20)
    assert fitness[rates == 1].min() > fitness[rates < 1].max()
    assert fitness[rates > 0.5].min() > fitness[rates <= 0.5].max()


def test_a_constant_offset_is_no_perfect_fitness(rng):
    losses, squares = np.array([0.9, 0.1, np.inf]), np.array([0.81, 0.02, np.inf])
    offset, good, broken = Fitness("bs", 1000, 1.0, False, rng)(losses, squares, 100)
    assert good < offset < broken


@pytest.mark.parametrize(
    ("kind", "n_rows", "low", "high"),
    [("bsr", 100, 0.01, 0.061), ("bsrt", 100, 0.01, 0.04), ("bsrt", 10_000, 0.004, 0.01)],
)
def test_ranges_of_the_random_controls(kind, n_rows, low, high, rng):
    rates = np.full(1000, 0.2)
    factors = Fitness(kind, 5000, 0.5, True, rng)(rates, rates, n_rows) / 0.2
    assert (factors.min(), factors.max()) == pytest.approx((low, high), rel=0.06)
