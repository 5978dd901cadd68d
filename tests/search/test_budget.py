import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood.search import budget as budgets
from sapwood.search.budget import Budget, default_work, useful_share


def epochs(budget):
    while work := budget.next_epoch():
        budget.done += work
        yield work


@given(st.floats(1e7, 1e11))
def test_epochs_spend_the_work_and_never_shrink_before_the_last(work):
    spent = list(epochs(Budget(work, None, 1)))
    assert sum(spent) == pytest.approx(work, rel=0.003)
    assert len(spent) >= (12 if work > 2e8 else 5) and spent[:-1] == sorted(spent[:-1])


def test_work_grows_with_the_rows_between_limits():
    works = [default_work(n_rows) for n_rows in (2, 20, 1000, 2000, 10**6, 10**8)]
    assert works[0] == works[1] < works[2] < works[3] < works[4] == works[5]


def test_only_a_handful_of_rows_ends_a_search_early():
    assert 0 < useful_share(2) < useful_share(6) < useful_share(12) < useful_share(20) == 1


def test_a_deadline_ends_the_search_before_the_reserve(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(budgets.time, "monotonic", lambda: now[0])
    budget = Budget(None, 110.0, 1, reserve=2.0)
    for work in epochs(budget):
        now[0] += work / 3e8  # a slow machine
    assert now[0] == pytest.approx(108, abs=0.1) and not budget.is_overdue(0.5)
    assert Budget(None, 50.0, 1).next_epoch() > 0  # there is always a first epoch


def test_an_early_end_survives_a_checkpoint():
    budget, restored = Budget(1e9, None, 1), Budget(1e9, None, 1)
    budget.done = 1e8
    budget.end_after(5e7)
    restored.restore(budget.state())
    assert sum(epochs(restored)) == pytest.approx(5e7, rel=0.01)
