"""The default search on long and wide tables, on two threads, and its speed of prediction.

    python benchmarks/scale.py [long] [threads] [predict]

Run it on an idle machine.
"""

import sys

import numpy as np
import pandas as pd
from measuring import in_fresh_process, show, timed
from peers import operon_for_accuracy
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score

from sapwood import SymbolicRegressor


def fit_friedman(method, n_rows, n_columns, seconds):
    X, y = make_friedman1(n_rows, n_features=n_columns, noise=1, random_state=0)
    if method == "operon":
        model = operon_for_accuracy(0, seconds, 1.0)
    else:
        SymbolicRegressor(effort=0.001).fit(X[:50], y[:50])  # loads the kernels
        model = SymbolicRegressor(time_limit=seconds, random_state=0)
    taken = timed(model.fit, X, y)
    X, exact = make_friedman1(20_000, n_features=n_columns, random_state=1)
    y = exact + np.random.default_rng(1).normal(size=len(exact))
    size = model.stats_["model_complexity"] if method == "operon" else model.formula_.size
    scores = {"R²": r2_score(y, model.predict(X)), "ceiling": r2_score(y, exact)}
    return {"seconds": taken, "size": size} | scores


def long():
    cases = [
        ("sapwood", 1_000_000, 10, 2),
        ("sapwood", 1_000_000, 10, 10),
        ("operon", 1_000_000, 10, 10),
        ("sapwood", 10_000_000, 10, 10),
        ("sapwood", 2000, 1000, 10),
        ("operon", 2000, 1000, 10),
    ]
    table = pd.DataFrame({case: in_fresh_process(fit_friedman, *case) for case in cases}).T
    show("Friedman 1, by method, rows, columns and time limit", table)


def threads():
    rows = {}
    for n_rows in (100, 1000, 100_000):
        X, y = make_friedman1(n_rows, noise=1, random_state=0)
        SymbolicRegressor(effort=0.001).fit(X, y)
        one, two = (timed(SymbolicRegressor(n_jobs=n, random_state=0).fit, X, y) for n in (1, 2))
        rows[n_rows] = {"1 thread": one, "2 threads": two, "speed-up": one / two}
    show("Seconds of a default fit, by rows", pd.DataFrame(rows).T)


def predict():
    X, y = make_friedman1(1_000_000, noise=1, random_state=0)
    model = SymbolicRegressor(effort=0.3, random_state=0).fit(X[:2000], y[:2000])
    # The model's own text, run as the NumPy code that a user would paste.
    code = compile(str(model.formula_), "formula", "eval")
    functions = vars(np) | {"min": np.minimum, "max": np.maximum}

    def by_hand(X):
        return eval(code, functions, {f"x{i}": X[:, i] for i in range(X.shape[1])})

    rows = {}
    for n_rows in (100, 10_000, 1_000_000):
        ways = {"NumPy": by_hand, "predict": model.predict}
        repeats = range(7 if n_rows > 10_000 else 200)
        rows[n_rows] = {
            name: 1e3 * min(timed(f, X[:n_rows]) for _ in repeats) for name, f in ways.items()
        }
    table = pd.DataFrame(rows).T
    show(f"Milliseconds for {model.formula_}", table.assign(ratio=table.predict / table.NumPy))


if __name__ == "__main__":
    for part in (long, threads, predict):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
