"""What each part of the default search adds, by switching it off.

    python benchmarks/ablation.py FOLDER [LAWS.csv ...]

The tables and scores are those of accuracy.py, and the laws the textbook ones and any others.
Every fit gets the same work, about half a second. That does not depend on the clock, so this uses
all cores.
"""

import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from accuracy import score, split
from laws import is_found, points
from measuring import show

from sapwood import SymbolicRegressor
from sapwood.kernels.terms.problem import Problem
from sapwood.priors.criterion import Criterion
from sapwood.search import selection, space
from sapwood.search.budget import default_work
from sapwood.search.loop import EpochSearch
from sapwood.search.scaling import Scaling

WORK = 4e8


def frozen_chain(problem, n_rows, usual=Problem._chain):
    chain = usual(problem, n_rows)
    chain["problem"]["freezes_inner_constants"] = True
    return chain


# For each part, what takes the place of its code.
PARTS = {
    "nothing": [],
    "layers": [(EpochSearch, name, lambda search: 1e18) for name in ("_most_rows", "_fewest_rows")],
    "committee": [(selection, "_with_committee", lambda search, found, *rest: found)],
    "intervals": [
        (Scaling, "boxes", lambda scaling: None),
        (selection, "_without_doubtful_poles", lambda search, found: found),
    ],
    "constant fitting": [(Problem, "_chain", frozen_chain)],
    "transforms": [(space, "transformed_subproblems", lambda *arguments: {})],
}


def fit_without(part, X, y, seed):
    warnings.simplefilter("ignore")
    with ExitStack() as patches:
        for replacement in PARTS[part]:
            patches.enter_context(patch.object(*replacement))
        return SymbolicRegressor(effort=WORK / default_work(len(y)), random_state=seed).fit(X, y)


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
        model.choose(
            Criterion().smallest_as_good(costs[: model.choice_ + 1], np.arange(len(y)), rng)
        )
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
    tables = results.groupby(["variant", "table"]).median()
    summary = {
        "mean R²": tables.r2.clip(lower=0).groupby("variant").mean(),
        "median size": tables["size"].groupby("variant").median(),
        "negative fits": (results.r2 < 0).groupby(results.variant).sum(),
        "undefined in the box": results.undefined.groupby(results.variant).sum(),
    }
    for file in [Path(__file__).with_name("textbook_laws.csv"), *map(Path, sys.argv[2:])]:
        laws = [law for _, law in pd.read_csv(file).iterrows()]
        summary[file.stem] = {
            part: sum(run(joblib.delayed(on_law)(part, law) for law in laws)) for part in PARTS
        }
    show("Without", pd.DataFrame(summary))
