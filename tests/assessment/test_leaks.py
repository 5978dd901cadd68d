"""A likely leak is reported with only the columns that determine the target."""

import numpy as np
import pandas as pd
import pytest

from sapwood.assessment.leaks import leak_warnings
from sapwood.assessment.rows import Rows


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        (lambda t: t.city.isin([*"ac"]).map(str), "'city'"),
        (lambda t: (t.z > 0.3).map(str), "'z'"),
        (lambda t: t.refund.isna().map(str), "'refund'"),
        (lambda t: t.city.map(ord) ** 2.0 * t.size_, "'city', 'size_'"),
        (lambda t: (t.x > t.z).map(str), "'x', 'z', 'city', 'size_', 'refund'"),
    ],
)
def test_columns_that_the_formula_does_not_need_are_not_named(rng, target, columns):
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=[*"xz"])
    X["city"], X["size_"] = rng.choice([*"abcde"], 200), rng.integers(1, 4, 200)
    X["refund"] = np.where(rng.random(200) < 0.5, np.nan, rng.random(200))
    y = target(X).rename("y")
    found = leak_warnings(Rows.of(X, y), pd.DataFrame({"observed": y, "predicted": y}), list(X))
    assert f"'y' is an exact function of {columns}." in found[0]
