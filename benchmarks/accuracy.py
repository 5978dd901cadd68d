"""Test R² on a folder of tables, for Sapwood and its peers, on one thread.

    python benchmarks/accuracy.py FOLDER [--methods sapwood-1 operon-10 ...] [--plot FILE]

Each table is a CSV file whose last column is the target, split 75/25 with each seed. A table's
score is its median over seeds, and a method's the mean of those, with negative R² counted as 0. The
number after a method is its seconds. Fits are stored in benchmarks/results, and not run again.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import resumable, show, timed
from peers import estimate_noise, operon_for_accuracy
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sapwood import SymbolicRegressor

METHODS = ["ridge", "forest", "operon-1", "operon-10", "sapwood-0.3", "sapwood-1", "sapwood-10"]


def split(path, seed):
    table = pd.read_csv(path).to_numpy(dtype=float, copy=True)
    return train_test_split(table[:, :-1], table[:, -1], test_size=0.25, random_state=seed)


def score(y, predicted):
    return r2_score(y, predicted) if np.isfinite(predicted).all() else -np.inf


def build(method, seed, X, y):
    """The model, and a function that gives its size once fitted."""
    name, _, seconds = method.partition("-")
    if name == "sapwood":
        model = SymbolicRegressor(time_limit=float(seconds), random_state=seed)
        return model, lambda: model.formula_.size
    if name == "operon":
        model = operon_for_accuracy(seed, int(seconds), estimate_noise(seed, X, y))
        return model, lambda: model.stats_["model_complexity"]
    if name == "forest":
        return RandomForestRegressor(50, random_state=seed), lambda: np.nan
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 13))), lambda: np.nan


def fit_once(path, method, seed):
    X, X_test, y, y_test = split(path, seed)
    model, size = build(method, seed, X, y)
    seconds = timed(model.fit, X, y)
    r2 = score(y_test, model.predict(X_test))
    return {"rows": len(y) + len(y_test), "r2": r2, "size": size(), "seconds": seconds}


def all_runs(options):
    return [
        ({"table": path.stem, "method": method, "seed": seed}, (path, method, seed))
        for method in options.methods
        for path in sorted(options.folder.glob("*.csv"))
        for seed in options.seeds
    ]


def summarise(results):
    tables = results.groupby(["method", "table"], sort=False)[["rows", "r2", "size"]].median()
    r2, is_small = tables.r2.unstack(0), tables.rows.unstack(0).iloc[:, 0] < 500
    summary = pd.DataFrame(
        {
            "mean R²": r2.clip(lower=0).mean(),
            "under 500 rows": r2[is_small].clip(lower=0).mean(),
            "median size": tables["size"].unstack(0).median(),
            "seconds": results.groupby("method").seconds.mean(),
            "negative fits": (results.r2 < 0).groupby(results.method).sum(),
        }
    )
    if "operon-10" in r2:
        summary["beats operon-10"] = r2.gt(r2["operon-10"], axis=0).sum()
    if "ridge" in r2:
        summary["0.05 below ridge"] = r2.lt(r2["ridge"] - 0.05, axis=0).sum()
    return r2, summary.loc[results.method.unique()]


def plot(summary, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for name, points in summary.groupby(summary.index.str.partition("-").get_level_values(0)):
        (line,) = axes.plot(points.seconds, points["mean R²"], "o-")
        end = points.seconds.iloc[-1], points["mean R²"].iloc[-1]
        axes.annotate(
            name.title(), end, (7, -3), textcoords="offset points", color=line.get_color()
        )
    axes.set(xscale="log", xlabel="Seconds a fit, on one thread", ylabel="Mean test R²")
    axes.margins(x=0.22)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SymbolicRegressor(effort=0.01).fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    with threadpool_limits(1):
        by_table, summary = summarise(resumable("accuracy", fit_once, all_runs(options)))
    show("Median test R²", by_table)
    show("Over all tables", summary)
    if options.plot:
        plot(summary, options.plot)


if __name__ == "__main__":
    main()
