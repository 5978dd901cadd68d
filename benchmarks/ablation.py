"""What each part of the default search adds, by switching it off.

    python benchmarks/ablation.py FOLDER [LAWS.csv]

The tables and scores are those of accuracy.py, and the laws by default the textbook ones.
Every fit gets the same work, about half a second. That does not depend on the clock, so this uses
all cores.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from accuracy import score, split
from laws import is_found, points
from measuring import show

from sapwood import SymbolicRegressor
from sapwood.learning.choice import smallest_as_good
from sapwood.search.symbolic.budget import default_work

PARTS = ["nothing", "layers", "resampling", "intervals", "constant fitting", "views"]
WORK = 4e8


def fit_without(part, X, y, seed):
    class Without(SymbolicRegressor):
        def _settings(self, seeds):
            return replace(super()._settings(seeds), without=frozenset([part]))

    warnings.simplefilter("ignore")
    return Without(effort=WORK / default_work(len(y)), random_state=seed).fit(X, y)


def on_table(part, path, seed):
    X, X_test, y, y_test = split(path, seed)
    model = fit_without(part, X, y, seed)
    corners = np.clip(np.random.default_rng(0).uniform(-1, 2, (2000, X.shape[1])), 0, 1)
    box = X.min(axis=0) + corners * np.ptp(X, axis=0)

    def row(variant):
        figures = {"r2": score(y_test, model.predict(X_test)), "size": model.formula_.size}
        undefined = not np.isfinite(model.predict(box)).all()
        return {"variant": variant, "table": path.stem, "undefined": undefined} | figures

    rows = [row(part)]
    if part == "nothing":  # not in the default: the smallest within one bootstrap standard error
        costs = [(formula(X) - y) ** 2 for formula in model.front_.formula]
        rng = np.random.default_rng(seed)
        model.choose(smallest_as_good(costs, model.choice_, np.arange(len(y)), rng))
        rows.append(row("nothing, and a bootstrap choice added"))
    return rows


def on_law(part, law):
    rng = np.random.default_rng(0)
    formula = fit_without(part, *points(law, rng, 1.0), 0).formula_
    return is_found(formula, law, *points(law, rng, 1.25), refits=False)


if __name__ == "__main__":
    paths, run = sorted(Path(sys.argv[1]).glob("*.csv")), joblib.Parallel(-1)
    tasks = (joblib.delayed(on_table)(p, f, s) for p in PARTS for f in paths for s in range(3))
    results = pd.DataFrame(row for rows in run(tasks) for row in rows)
    laws_file = sys.argv[2] if sys.argv[2:] else Path(__file__).with_name("textbook_laws.csv")
    laws = [law for _, law in pd.read_csv(laws_file).iterrows()]
    tables = results.groupby(["variant", "table"]).median()
    summary = {
        "mean R²": tables.r2.clip(lower=0).groupby("variant").mean(),
        "median size": tables["size"].groupby("variant").median(),
        "negative fits": (results.r2 < 0).groupby(results.variant).sum(),
        "undefined in the box": results.undefined.groupby(results.variant).sum(),
        "laws": {p: sum(run(joblib.delayed(on_law)(p, law) for law in laws)) for p in PARTS},
    }
    show("Without", pd.DataFrame(summary))
