"""Trajectories of known systems, and quick fits to them."""

import warnings

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from sapwood import Formula, SymbolicODE


def predation(t, y):
    return [1.13 * y[0] - 0.41 * y[0] * y[1], 0.11 * y[0] * y[1] - 0.43 * y[1]]


def measured(rates, start, times, names, noise=0.0, seed=0):
    """The noise is a share of each state's standard deviation."""
    span = times[0], times[-1]
    values = solve_ivp(rates, span, start, "LSODA", times, rtol=1e-10, atol=1e-12).y.T
    values += noise * values.std(axis=0) * np.random.default_rng(seed).normal(size=values.shape)
    return pd.DataFrame(values, columns=list(names)).assign(t=times)


def fit(frame, settings=None, **roles):
    model = SymbolicODE(**{"effort": 0.05, "random_state": 0, "n_jobs": 1} | (settings or {}))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(frame, **roles)


def assert_rates(model, *texts, within=0.03):
    """Far beyond the data too, so the form must be right."""
    names = list(model.result_.model.schema.variables)
    points = pd.DataFrame(np.random.default_rng(0).uniform(-30, 30, (200, len(names))), None, names)
    for found, text in zip(model.formulas_, texts, strict=True):
        truth = Formula.parse(text, names)(points)
        assert np.abs(found(points) - truth).max() < within * np.abs(truth).max(), model.formulas_
