import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sapwood import Formula
from sapwood.data import Schema
from sapwood.model import Candidate, Model
from sapwood.priors.criterion import Criterion, Structure, pareto_front


def candidate(n_terms, loss):
    formula = Formula.parse(" + ".join(["x"] * n_terms), ["x"])
    return Candidate(Model(Schema.of(None, ["x"]), (formula,)), loss, loss)


@given(st.lists(st.tuples(st.integers(1, 9), st.floats(0.01, 1)), min_size=1), st.integers(0))
def test_a_front_falls_as_it_grows_and_keeps_the_choice(pairs, pick):
    candidates = [candidate(*pair) for pair in pairs]
    chosen = candidates[pick % len(candidates)]
    front, position = pareto_front(candidates, chosen)
    assert front[position] is chosen
    assert (np.diff([one.size for one in front]) > 0).all()
    assert (np.diff([one.train_loss for one in front]) < 0).all()


def test_optimism_grows_with_structure_and_search_and_falls_with_rows():
    optimism = Criterion().optimism
    usual = optimism(Structure(20), 10**6, 100, 3)
    assert optimism(Structure(), 10**6, 100, 3) == 0 < usual
    assert optimism(Structure(20), 10**6, 1000, 3) < usual < optimism(Structure(20), 10**8, 100, 3)
    for worse in (Structure(30), Structure(20, output_range=50), Structure(20, roughness=2)):
        assert optimism(worse, 10**6, 100, 3) > usual


def test_validation_takes_the_smallest_model_that_is_as_good(rng):
    best = rng.chisquare(1, 200)
    costs = [best + 1, best + rng.permutation(np.linspace(-0.5, 0.51, 200)), best]
    assert Criterion().smallest_as_good(costs, np.arange(200), rng) == 1
