"""The default search on long and wide tables, on two threads, and its speed of prediction.

    python benchmarks/scale.py [long] [untidy] [threads] [predict]

Run it on an idle machine.
"""

import json
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import both_times, in_fresh_process, show, timed
from mixed import mixed_table
from peers import operon_for_accuracy
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score

from sapwood import SymbolicRegressor, load
from sapwood.cli import main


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


def write_mixed(path):
    X, y = mixed_table(1_000_000, 30, 0)
    table = X.assign(y=y)
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
    return {}


def scored(model):
    return {"R² on new rows": model.score(*mixed_table(50_000, 30, 1)), "size": model.formula_.size}


def fit_mixed():
    model = SymbolicRegressor(random_state=0, n_jobs=-1)
    return both_times(model.fit, *mixed_table(1_000_000, 30, 0)) | scored(model)


def command_on_mixed(path):
    out = path.with_suffix(".json")
    arguments = ["fit", str(path), "--target", "y", "--out", str(out), "--json"]
    with redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()):
        times = both_times(main, arguments, standalone_mode=False)
    return times | scored(load(out)) | {"R² as printed": json.loads(printed.getvalue())["score"]}


def untidy():
    SymbolicRegressor(effort=0.001).fit(*mixed_table(100, 30, 0))  # compiles, if need be
    rows = {"fit": in_fresh_process(fit_mixed)}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("table.parquet", "table.csv"):
            in_fresh_process(write_mixed, path := Path(folder, name))
            rows[f"sapwood fit {name}"] = in_fresh_process(command_on_mixed, path)
    show("1,000,000 rows of 30 columns, with gaps, labels and a date", pd.DataFrame(rows).T)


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
    for part in (long, untidy, threads, predict):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
