"""Each mistake is named, before any search."""

import math

import numpy as np
import pytest
from sklearn.base import is_classifier
from user_cases.subjects import fitted, for_each, law, outputs, quick, target_for

X, Y = law()


def refusal(kind, X, y, **settings):
    def searching(generation):
        pytest.fail("The search began.")

    with pytest.raises(ValueError) as raised:
        quick(kind, callback=searching, **settings).fit(X, y)
    return str(raised.value)


@for_each()
def test_bad_arrays(kind):
    y = target_for(quick(kind), Y).astype(float)
    assert "infinity" in refusal(kind, X.mask(X > 2.9, -np.inf), y)
    for bad, name in [(np.nan, "NaN"), (-np.inf, "infinity")]:
        assert name in refusal(kind, X, np.append(y[1:], bad))
    assert "1 sample" in refusal(kind, X[:1], y[:1])
    if is_classifier(quick(kind)):
        assert "one class" in refusal(kind, X, ["a"] * 100)


def opaque(a):
    return math.erf(a)


def branching(a):
    return a if a > 0 else -a


@for_each()
def test_operators_that_are_unknown_or_could_not_be_saved(kind):
    y = target_for(quick(kind), Y)
    assert "Unknown operator 'sine'" in refusal(kind, X, y, operators="+ sine")
    assert "opaque" in refusal(kind, X, y, operators=["+", opaque])
    assert "np.where" in refusal(kind, X, y, operators=["+", branching])


@for_each()
def test_other_columns_at_predict(kind):
    model = fitted(kind, X, Y)
    for other, message in [
        (X[["b", "a", "c"]], "same order"),
        (X[["a", "b"]], "now missing"),
        (X.assign(d=1.0), "unseen at fit time"),
    ]:
        with pytest.raises(ValueError, match=message):
            outputs(model, other)


@for_each()
@pytest.mark.parametrize("shape", [(10**8 + 1, 1), (2, 100_001), (10**6, 10**4)])
def test_a_table_past_the_limits_is_refused_by_its_shape(kind, shape):
    views = np.broadcast_to(np.int8(1), shape), np.broadcast_to(np.int8(1), shape[:1])
    assert "A fit takes at most" in refusal(kind, *views)
