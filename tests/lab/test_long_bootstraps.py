"""The bootstrap of a given formula, on so many rows that it needs no refits."""

import numpy as np
import pandas as pd
import pytest

from sapwood import FormulaRegressor
from sapwood.fitting import form_intervals


@pytest.mark.parametrize("options", [{}, {"by": "run", "shared": ["half"]}])
def test_it_agrees_with_refits_under_uneven_noise_and_weights(options, rng, monkeypatch):
    X = pd.DataFrame({"S": rng.uniform(0.1, 8, 2100), "run": np.arange(2100) % 3})
    y = rng.normal(40 * X.S / (1.5 + X.S), 0.05 * X.S**2 * (1 + X.run))
    model = FormulaRegressor("top*S/(half + S)", **options).fit(X, y, 1 + X.S)

    def errors():
        return model.intervals(X, y, bootstrap=True).constants()["standard_error"].to_numpy()

    linear = errors()
    monkeypatch.setattr(form_intervals, "MOST_ROWS_TO_REFIT", len(X))
    assert linear == pytest.approx(errors(), rel=0.15)
    assert linear != pytest.approx(model.constants_["standard_error"].to_numpy(), rel=0.15)
