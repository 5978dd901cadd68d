import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood import Layered, Overfitting, OverfittingSize, SizePlateau
from sapwood.data.splitting import shuffled, split_off
from sapwood.gp.layers import OverfittingMeasure


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        pytest.param([(5, 6), (4, 5), (3, 4)], [0, 0, 0], id="validation keeps improving"),
        pytest.param([(5, 6), (4, 7), (3, 9)], [0, 2, 5], id="the gap widens"),
        pytest.param([(5, 8), (7, 8.5)], [0, -1.5], id="the gap narrows"),
        pytest.param([(5, 6), (4, 5.5), (3, 6)], [0, 0, 1.5], id="from the best point"),
        pytest.param([(5, 6), (4, 1), (3, 5), (2, 5)], [0, 0, 0, 1], id="no best below training"),
        pytest.param([(5, 2), (4, 5)], [0, -2], id="the first point always counts"),
        pytest.param([(5, 6), (5, 6)], [0, 0], id="standing still"),
        pytest.param([(5, math.inf), (4, math.inf), (3, 4)], [0, math.inf, 0], id="overflow"),
    ],
)
def test_algorithm_1_on_worked_sequences(losses, expected):
    measure = OverfittingMeasure()
    assert [measure.update(*pair) for pair in losses] == expected


def first_stop(rule, field, values):
    layer = [SimpleNamespace(train_loss=1.0, **{field: value}) for value in values]
    return next((n - 1 for n in range(1, len(layer) + 1) if rule(layer[:n], 3)), None)


def test_the_papers_rule_needs_successive_generations():
    assert first_stop(Overfitting(), "overfitting", [0, 1, 1, -1, 1, 1, 0, 1, 1, 1, 1]) == 9


def test_the_size_rule_ignores_slight_overfitting():
    assert first_stop(OverfittingSize(0.1), "overfitting", [0, 0.01, 0.01, 0.01, 0.01]) is None
    assert first_stop(OverfittingSize(0.1), "overfitting", [0, 0.01, 0.01, 0.1, 0.3]) == 4


def test_the_plateau_rule_waits_for_growth():
    sizes = [20, 9, 8, 8, 8, 15, 30, 40, 40, 40, 40.5]
    assert first_stop(SizePlateau(), "mean_size", sizes) == 10


def test_layers_grow_to_all_rows():
    assert Layered().rows(400) == [100, 200, 400]
    assert Layered(n_layers=4, growth=10).rows(50) == [4, 4, 5, 50]


@given(st.integers(1, 60), st.integers(1, 60))
def test_every_prefix_is_stratified(n_rare, n_common):
    classes = np.repeat([1, 0], [n_rare, n_common])
    order = shuffled(len(classes), np.random.default_rng(0), classes)
    assert sorted(order) == list(range(len(classes)))
    assert set(classes[order[:2]]) == {0, 1}
    expected = classes.mean() * np.arange(1, len(classes) + 1)
    assert np.abs(classes[order].cumsum() - expected).max() <= 1
    kept, held_out = split_off(order, 0.25)
    assert len(kept) and len(held_out) and not set(kept) & set(held_out)


@pytest.mark.parametrize(
    "bad", [{"n_layers": 0}, {"growth": 1}, {"patience": 1.5}, {"stop": "soon"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Layered(**bad)
