import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.formula.postfix import fold
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees.evaluator import Evaluator
from sapwood.kernels.trees.forest import Forest
from sapwood.kernels.trees.variation import Rules
from sapwood.losses.regression import Absolute
from sapwood.operators import find_operators

OPERATORS = find_operators("+ - * pdiv sin cos tanh plog")
COLUMNS = ("x0", "x1", "x2")
RULES = Rules(
    np.array([o.arity for o in OPERATORS]), np.arange(3), True, -5.0, 5.0, 100.0, 7, 3, 0.7, 0.2
)


def evolved(seed, generations, rules=RULES, size=40):
    rng = np.random.default_rng(seed)
    stream = new_stream(rng)
    forest = Forest.plant(np.arange(size) // 2 % 4 + 1, rules, stream)
    for _ in range(generations):
        forest, _ = forest.breed(rng.random(size) - 0.01 * forest.sizes, 1, rules, stream)
    return forest


def written(forest):
    return [forest.tree(i).formula(OPERATORS, COLUMNS) for i in range(len(forest.roots))]


def depth(formula):
    return fold(formula.nodes, lambda leaf: 0, lambda operator, depths: 1 + max(depths))


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(0, 12), st.sampled_from([1, 15, 16, 700, 2500]))
def test_a_population_evaluates_as_its_trees_do_in_numpy(seed, generations, n_rows):
    forest = evolved(seed, generations)
    *X, y = np.random.default_rng(seed).uniform(-2, 2, (4, n_rows))
    X = np.transpose(X)
    expected = np.array([formula(X) for formula in written(forest)])

    outputs = Evaluator(X, OPERATORS, np.float64).outputs(forest)
    np.testing.assert_allclose(outputs, expected, rtol=1e-5, atol=1e-5)
    single = Evaluator(X, OPERATORS, np.float32).outputs(forest)
    assert np.isclose(single, expected, rtol=1e-3, atol=1e-3).mean() > 0.95

    first = max(1, n_rows - 3)
    costs = np.abs(outputs - y)[:, :first]
    moments = Evaluator(X, OPERATORS, np.float64, y, Absolute()).moments(forest, first)
    np.testing.assert_allclose(moments, [costs.mean(axis=1), (costs**2).mean(axis=1)])


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(0, 25))
def test_sizes_are_right_limits_hold_and_no_node_is_stored_twice(seed, generations):
    forest = evolved(seed, generations)
    formulas = written(forest)
    assert forest.sizes.tolist() == [formula.size for formula in formulas]
    assert max(map(depth, formulas)) <= RULES.max_depth
    subtrees = Forest(forest.nodes, np.arange(1, len(forest.nodes), dtype=np.uint32), 0)
    assert len(set(written(subtrees))) == len(forest.nodes) - 1


def test_the_first_population_is_ramped_half_and_half():
    depths = np.arange(400) // 2 % 5 + 2
    forest = Forest.plant(depths, RULES, new_stream(np.random.default_rng(0)))
    found = np.array([depth(formula) for formula in written(forest)])
    assert (found[::2] == depths[::2]).all()
    assert (found[1::2] <= depths[1::2]).all()
    assert (found[1::2] < depths[1::2]).any()


def test_tournaments_pick_as_theory_says_and_elites_survive(rng):
    rules = RULES._replace(crossover_probability=0.0, mutation_probability=0.0)
    forest = Forest.plant(np.full(3000, 4), rules, new_stream(rng))
    parents = written(forest)
    children = written(forest.breed(np.arange(3000.0), 2, rules, new_stream(rng))[0])
    assert children[:2] == parents[:2]
    better_half = set(parents[:1500])
    assert np.mean([c in better_half for c in children]) == pytest.approx(1 - 0.5**3, abs=0.03)


def test_crossover_uses_only_the_parents_material(rng):
    rules = RULES._replace(crossover_probability=1.0, mutation_probability=0.0)
    before, after = evolved(0, 0, rules), evolved(0, 5, rules)
    assert set(after.nodes["value"]) <= set(before.nodes["value"])
    assert not set(written(after)) <= set(written(before))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(0, 12), st.integers(1, 50))
def test_generations_bred_in_one_call_are_those_bred_one_by_one(seed, generations, n_rows):
    rng, forest = np.random.default_rng(seed), evolved(seed, generations)
    X, y, weights = rng.normal(size=(50, 3)), rng.normal(size=50), rng.uniform(1, 2, 50)
    evaluator, stream = Evaluator(X, OPERATORS, np.float32, y, Absolute(), weights), new_stream(rng)
    moments = evaluator.moments(forest, n_rows)
    for ahead in evaluator.run_ahead(4, forest, moments, n_rows, RULES, stream.item()):
        forest, _ = forest.breed(moments[0], 1, RULES, stream)
        moments = evaluator.moments(forest, n_rows)
        assert (written(ahead[0]), ahead[2]) == (written(forest), stream.item())
        np.testing.assert_array_equal(ahead[1], moments)


def test_threads_change_no_bit(rng):
    X, y = rng.normal(size=(60_000, 3)), rng.normal(size=60_000)
    evaluator, forest = Evaluator(X, OPERATORS, np.float32, y, Absolute()), evolved(0, 3, size=200)
    with Threads(3) as threads:
        threaded = evaluator.moments(forest, None, threads)
    np.testing.assert_array_equal(threaded, evaluator.moments(forest))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(0, 12))
def test_copies_inherit_the_moments_that_evaluating_them_would_give(seed, generations):
    rng, parents = np.random.default_rng(seed), evolved(seed, generations)
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    evaluator = Evaluator(X, OPERATORS, np.float32, y, Absolute())
    known = evaluator.moments(parents)
    children, origins = parents.breed(known[0], 1, RULES, new_stream(rng))
    before, after = written(parents), written(children)
    assert origins[0] >= 0
    assert all(before[o] == child for o, child in zip(origins, after, strict=True) if o >= 0)
    inherited = evaluator.moments(children, inherited=(origins, known))
    np.testing.assert_array_equal(inherited, evaluator.moments(children))
