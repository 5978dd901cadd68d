"""Test R² on a folder of tables, for Sapwood and its peers, on one thread.

    python benchmarks/accuracy.py FOLDER --methods sapwood-1 operon-10 forest ridge

Each table is a CSV file whose last column is the target. A number after a method is its seconds.
Fits are appended to benchmarks/results/accuracy.csv, and those already there are not run again.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import operon_for_accuracy
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parent / "results" / "accuracy.csv"


def build(method, seed, X, y):
    """The model, and a function that gives its size once fitted."""
    name, _, seconds = method.partition("-")
    if name == "operon":
        model = operon_for_accuracy(seed, int(seconds), X, y)
        return model, lambda: model.stats_["model_complexity"]
    if name == "forest":
        return RandomForestRegressor(50, random_state=seed), lambda: np.nan
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 13))), lambda: np.nan


def fit_once(path, method, seed):
    table = pd.read_csv(path).to_numpy(dtype=float, copy=True)
    X, X_test, y, y_test = train_test_split(
        table[:, :-1], table[:, -1], test_size=0.25, random_state=seed
    )
    model, size = build(method, seed, X, y)
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    predicted = model.predict(X_test)
    r2 = r2_score(y_test, predicted) if np.isfinite(predicted).all() else -np.inf
    return {"rows": len(table), "r2": r2, "size": size(), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    RESULTS.parent.mkdir(exist_ok=True)
    for method in options.methods:
        for path in sorted(options.folder.glob("*.csv")):
            for seed in options.seeds:
                key = {"table": path.stem, "method": method, "seed": seed}
                with threadpool_limits(1):
                    row = pd.DataFrame([key | fit_once(path, method, seed)])
                row.to_csv(RESULTS, mode="a", header=not RESULTS.exists(), index=False)


if __name__ == "__main__":
    main()
