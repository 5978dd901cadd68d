import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sapwood.studies.statistics import MEASURES, compare, holm, paired_tests, summarise

quick = settings(max_examples=60)


def runs(**errors_by_method):
    rows = [
        {"problem": "p", "method": method, "seed": seed, "test_error": error, "naive_error": 1.0}
        for method, errors in errors_by_method.items()
        for seed, error in enumerate(errors)
        if error is not None
    ]
    return pd.DataFrame(rows).reindex(
        columns=["problem", "method", "seed", *MEASURES, "naive_error", "last_layer"]
    )


@pytest.mark.parametrize("n", [6, 30, 200])
def test_agrees_with_scipy(n):
    rng = np.random.default_rng(n)
    ours, theirs = rng.normal(0.3, 1, n), rng.normal(0, 1, n)
    tests = paired_tests(ours, theirs)
    positive_ranks = stats.wilcoxon(ours, theirs, alternative="greater").statistic
    assert tests["t_p"] == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    assert tests["wilcoxon_p"] == pytest.approx(stats.wilcoxon(ours, theirs).pvalue)
    assert tests["rank_biserial"] == pytest.approx(4 * positive_ranks / (n * (n + 1)) - 1)
    assert tests["a12"] == pytest.approx(stats.mannwhitneyu(ours, theirs).statistic / n**2)


def test_holm_on_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@quick
@given(st.lists(st.floats(0, 1), max_size=20).map(np.array))
def test_holm_lies_between_no_correction_and_bonferroni(p):
    adjusted = holm(p)
    assert np.all((p <= adjusted) & (adjusted <= np.minimum(1, len(p) * p)))
    assert np.all(np.diff(adjusted[np.argsort(p)]) >= 0)


@quick
@given(st.lists(st.tuples(*[st.floats(min_value=0)] * 2), min_size=1, max_size=6).map(np.array))
def test_swapping_the_methods_mirrors_the_tests_whatever_the_errors(pairs):
    forward, backward = paired_tests(*pairs.T), paired_tests(*pairs.T[::-1])
    assert 0 < forward["wilcoxon_p"] == pytest.approx(backward["wilcoxon_p"])
    assert forward["rank_biserial"] == -backward["rank_biserial"]
    assert forward["a12"] + backward["a12"] == pytest.approx(1)
    assert forward["lower"] == backward["higher"]


def test_pairs_go_by_seed_when_runs_are_missing():
    table = compare(runs(a=[None, 2, 3, 4], b=[9, 1, None, 3]), "test_error", "a")
    assert table.loc[("p", "b"), ["pairs", "mean_difference"]].tolist() == [2, -1]


def test_two_exact_solutions_tie():
    row = compare(runs(a=[1e-16] * 20, b=[3e-17] * 20), "test_error", "a").iloc[0]
    assert row[["tied", "holm_p", "verdict"]].tolist() == [20, 1, "no evidence"]


def test_a_pole_spoils_the_mean_but_not_the_median_or_the_verdict():
    table = runs(a=np.linspace(0.5, 0.9, 21), b=[*np.linspace(0.1, 0.2, 20), np.inf])
    summary = summarise(table).loc["p", "b"]
    assert summary[["test_error_mean", "blown_up", "runs"]].tolist() == [np.inf, 1, 21]
    assert summary["test_error_median"] < 0.2
    assert compare(table, "test_error", "a")["verdict"].tolist() == ["lower"]
