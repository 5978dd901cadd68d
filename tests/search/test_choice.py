import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood import Formula
from sapwood.data import Schema
from sapwood.data.inputs import Input
from sapwood.model import Candidate, Model
from sapwood.priors.criterion import Code, Criterion, Domain, Evidence
from sapwood.priors.front import pareto_front, telling
from sapwood.search.scaling import probes_of


def candidate(n_terms, loss):
    formula = Formula.parse(" + ".join(["x"] * n_terms), ["x"])
    return Candidate(Model(Schema((Input("x"),)), (formula,)), loss, loss)


@given(st.lists(st.tuples(st.integers(1, 9), st.floats(0.01, 1)), min_size=1), st.integers(0))
def test_a_front_falls_as_it_grows_and_keeps_the_choice(pairs, pick):
    candidates = [candidate(*pair) for pair in pairs]
    chosen = candidates[pick % len(candidates)]
    front, position = pareto_front(candidates, chosen)
    assert front[position] is chosen
    assert (np.diff([one.size for one in front]) > 0).all()
    assert (np.diff([one.train_loss for one in front]) < 0).all()


def code_of(text):
    ends = np.array([1.0, 1.0, 1.0]), np.array([3.0, 3.0, 3.0])
    domain = Domain(probes_of("xyk", *ends), {"x": 1, "y": 1, "k": 40}, 1e9)
    return Criterion().total(Criterion().of_formula(Formula.parse(text).nodes, domain), 500)


@pytest.mark.parametrize(
    ("plain", "obscure"),
    [
        ("exp(0.7*x)", "sin(0.7*x)"),
        ("sin(0.7*x)", "sin(70.1*x)"),
        ("sin(0.7*x)", "sin(0.7*k)"),
        ("log(x + 1.7)", "max(x, 1.7)"),
        ("exp(x) + log(y)", "exp(x + log(y))"),
        ("x**2.3", "x**9.3"),
        ("1.3/(x + 3.7)", "1.3/(x - 3.7)"),
        ("x**2", "x**(2/3)"),
    ],
)
def test_what_is_harder_to_read_takes_longer_to_describe(plain, obscure):
    assert code_of(plain) < code_of(obscure)


@given(st.floats(1e-12, 0.5), st.integers(0, 4), st.integers(12, 10**6))
def test_a_score_rises_with_the_loss_and_with_each_part_of_the_description(share, n_fitted, n_rows):
    def score(share=share, n_fitted=n_fitted, length=5, obscurity=0, size=9):
        return Criterion().score(share, n_fitted, Code(length, obscurity), size, Evidence(n_rows))

    changes = {"share": 1.1 * share, "n_fitted": n_fitted + 1, "length": 6, "obscurity": 1}
    assert all(score(**{name: value}) > score() for name, value in (changes | {"size": 10}).items())


def test_a_front_is_thinned_to_members_that_add_something():
    front = [candidate(1 + n, 0.5**n if n < 3 else 0.25 - n / 1000) for n in range(20)]
    assert telling(front, front[7]) == [*front[:3], front[7]]


def test_validation_takes_the_smallest_model_that_is_as_good(rng):
    best = rng.chisquare(1, 200)
    costs = [best + 1, best + rng.permutation(np.linspace(-0.5, 0.51, 200)), best]
    assert Criterion().smallest_as_good(costs, np.arange(200), rng) == 1
