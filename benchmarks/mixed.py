"""An untidy table with a known law, of any size."""

import numpy as np
import pandas as pd


def mixed_table(n_rows, n_columns, seed):
    """A date, a quarter labels, and numbers. Every other column of those lacks 5% of its cells."""
    rng, n_labelled = np.random.default_rng(seed), n_columns // 4
    X = {f"c{at}": rng.uniform(0.5, 3, n_rows) for at in range(n_columns - n_labelled - 1)}
    days, kinds = rng.integers(1461, size=n_rows), rng.integers(6, size=n_rows)
    y = X["c0"] * np.sin(2 * X["c1"]) + 3 / (1 + X["c2"]) + (kinds % 4) / 2 + days / 2000
    for name in X:
        X[name] = X[name].round(4)
    for name in list(X)[::2]:
        X[name][rng.random(n_rows) < 0.05] = np.nan
    for at in range(n_labelled):
        count = min(6 * 2 ** (at % 8), max(n_rows // 5, 6))
        labels = pd.array([f"kind {code}" for code in range(count)], "str")
        X[f"label{at}"] = labels[rng.integers(count, size=n_rows) if at else kinds]
    X["day"] = pd.Timestamp("2021") + pd.to_timedelta(days, "D")
    return pd.DataFrame(X, copy=False), pd.Series(rng.normal(y, 0.5).round(4), name="y")
