import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.studies import PROBLEMS, SUITES, DataProblem, FormulaProblem, TableProblem


@pytest.mark.parametrize(
    ("name", "train", "validation", "test"),
    [(f"F{i}", 160, 80, 200) for i in range(1, 7)]
    + [("F7", 400, 150, 10_000)]
    + [(f"F{i}", 400, 150, 3600) for i in range(8, 13)],
)
def test_gpll_problems_have_the_papers_numbers_of_points(name, train, validation, test):
    assert [len(rows.y) for rows in PROBLEMS[name].sample(0)] == [train, validation, test]


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("F3", np.arcsin),
        ("F5", lambda x: np.sin(2 * np.pi * x)),
        ("F7", np.power),
        ("F8", lambda x, y: x * y + np.sin((x - 1) * (y - 1))),
        ("F12", lambda x, y: x**3 / 5 + y**3 / 2 - y - x),
        ("Keijzer-6", np.vectorize(lambda x: sum(1 / i for i in range(1, int(x) + 1)))),
        ("Keijzer-9", np.arcsinh),
        ("Vladislavleva-1", lambda x, y: np.exp(-np.square(x - 1)) / (1.2 + np.square(y - 2.5))),
    ],
)
def test_targets_follow_their_laws(name, law):
    sample = PROBLEMS[name].sample(1)
    for rows in (sample.train, sample.test):
        np.testing.assert_allclose(rows.y, law(*rows.X.to_numpy().T), atol=1e-12)


@pytest.mark.parametrize(("suite", "size"), [("nguyen", 12), ("keijzer", 15), ("vladislavleva", 8)])
def test_suites_are_complete_and_vary(suite, size):
    assert len(SUITES[suite]) == size
    assert all(problem.sample(0).test.y.std() > 0 for problem in SUITES[suite])


def test_grids_have_the_published_sizes():
    sizes = {"Keijzer-1": 2001, "Keijzer-7": 991, "Vladislavleva-3": 5083, "Vladislavleva-5": 2700}
    assert {name: len(PROBLEMS[name].sample(0).test.y) for name in sizes} == sizes


@settings(max_examples=40)
@given(st.integers(-500, 500), st.integers(1, 200), st.sampled_from([0.01, 0.05, 0.1, 0.3, 2.0]))
def test_a_grid_reaches_its_end_despite_rounding(start, steps, step):
    bounds = (start * step, (start + steps) * step, step)
    x = FormulaProblem("grid", "x", {"x": bounds}).sample(0).test.y
    np.testing.assert_allclose(x, np.arange(start, start + steps + 1) * step, rtol=1e-9)


def test_noise_is_a_share_of_the_spread_and_spares_the_test_rows():
    problem = FormulaProblem("line", "50*x + 9", {"x": (0, 1)}, None, 5000, 5000, noise=0.1)
    spreads = [(rows.y - 50 * rows.X["x"]).std() for rows in problem.sample(0)]
    assert spreads == pytest.approx([5 / 12**0.5, 5 / 12**0.5, 0], rel=0.05, abs=1e-9)


def test_a_seed_fixes_the_sample_and_its_parts_share_no_point():
    first, again, other = (PROBLEMS["F1"].sample(seed) for seed in (4, 4, 5))
    assert first.train.X.equals(again.train.X)
    assert not set(first.train.y) & (set(other.train.y) | set(first.validation.y))


def test_tables_are_split_without_overlap_and_with_classes_in_proportion():
    labels = np.array(["rare"] * 20 + ["common"] * 80)
    problem = DataProblem("t", np.arange(100)[:, None], labels, validation_fraction=0.25).load()
    sample = problem.sample(3)
    assert problem.task == "classification"
    assert sorted(pd.concat(rows.X["x0"] for rows in sample)) == list(range(100))
    assert [(rows.y == "rare").sum() for rows in sample] == [10, 5, 5]


def test_a_table_is_known_by_its_values_and_not_by_its_file(tmp_path):
    def definition(name, text):
        (tmp_path / name).write_text(text)
        return TableProblem("t", tmp_path / name, "y").load().definition()

    plain = definition("a.csv", "x,y\n1.5,2\n2.5,3\n3.5,5\n")
    assert definition("b.csv", "x;y\n1,5;2\n2,5;3\n3,5;5\n") == plain
    assert definition("a.csv", "x,y\n1.5,2\n2.5,3\n3.5,6\n") != plain
