"""What each part of the default search adds, by switching it off.

    python benchmarks/ablation.py FOLDER

The tables and scores are those of accuracy.py. Every fit gets the same work, about half a second.
That does not depend on the clock, so this uses all cores.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from accuracy import score, split
from measuring import show

from sapwood import SymbolicRegressor
from sapwood.learning.choice import smallest_as_good
from sapwood.search.symbolic.budget import default_work

PARTS = ["nothing", "layers", "resampling", "intervals", "constant fitting", "views"]
WORK = 4e8


def fit_once(path, seed, part):
    class Without(SymbolicRegressor):
        def _settings(self, seeds):
            return replace(super()._settings(seeds), without=frozenset([part]))

    warnings.simplefilter("ignore")
    X, X_test, y, y_test = split(path, seed)
    model = Without(effort=WORK / default_work(len(y)), random_state=seed).fit(X, y)

    def row(variant):
        r2 = score(y_test, model.predict(X_test))
        return {"variant": variant, "table": path.stem, "r2": r2, "size": model.formula_.size}

    rows = [row(f"without {part}")]
    if part in ("nothing", "resampling"):  # the bootstrap, on top of the default or in its place
        costs = [(formula(X) - y) ** 2 for formula in model.front_.formula]
        rng = np.random.default_rng(seed)
        model.choose(smallest_as_good(costs, model.choice_, np.arange(len(y)), rng))
        rows.append(row(f"without {part}, with a bootstrap choice"))
    return rows


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).glob("*.csv"))
    tasks = (
        joblib.delayed(fit_once)(f, seed, p) for p in PARTS for f in paths for seed in range(3)
    )
    results = pd.DataFrame(row for rows in joblib.Parallel(-1)(tasks) for row in rows)
    tables = results.groupby(["variant", "table"], sort=False).median()
    summary = {
        "mean R²": tables.r2.clip(lower=0).groupby("variant", sort=False).mean(),
        "median size": tables["size"].groupby("variant", sort=False).median(),
        "negative fits": (results.r2 < 0).groupby(results.variant, sort=False).sum(),
    }
    show("Over all tables", pd.DataFrame(summary))
