"""A record so long that only a part of it gives the first estimate of the noise."""

import numpy as np
import pytest

from sapwood import SymbolicODE


def test_the_chosen_system_is_still_fitted_on_all_rows(rng, monkeypatch):
    monkeypatch.setattr("sapwood.dynamics.refitting._NODES_FOR_A_FIRST_NOISE", 500)
    monkeypatch.setattr("sapwood.dynamics.front._MOST_NODES_FOR_A_RIVAL", 1000)
    t = np.linspace(0, 6, 8000)
    x = 5 * np.exp(-0.3713 * t)
    model = SymbolicODE(effort=0.02, random_state=0).fit({"t": t, "x": rng.normal(x, 0.05)})
    slopes = np.column_stack([t * x, x])  # by the rate and by the start
    least = 0.05 * np.linalg.inv(slopes.T @ slopes)[0, 0] ** 0.5
    ((rate, error),) = model.intervals().constants()[["value", "standard_error"]].to_numpy()
    assert abs(rate) == pytest.approx(0.3713, abs=4 * least)
    assert error == pytest.approx(least, rel=0.3)
