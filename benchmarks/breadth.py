"""Seconds for every feature, on short, long and wide tables, in a fresh process for each table.

    python benchmarks/breadth.py [ROWSxCOLUMNS ...]

The searches get a tenth of their default effort, and classic GP 10 generations, so that the figures
show what lies around a search. Run it on an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import in_fresh_process, show, timed

import sapwood
from sapwood.formula.export import LANGUAGES
from sapwood.report import write_report

SHAPES = ["30x1", "30x500", "3000x5", "3000x500", "300000x5", "300000x500"]
QUICK = {"effort": 0.1, "random_state": 0}


def softplus(a):
    return np.logaddexp(0, a)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


def fresh_table(n_rows, n_columns):
    rng = np.random.default_rng()
    X = pd.DataFrame(rng.uniform(0.5, 3, (n_rows, n_columns))).add_prefix("c")
    a, b, c = (X.iloc[:, position % n_columns] for position in range(3))
    y = a * np.sin(2 * b) + 3 / (1 + c) + rng.normal(0, 0.2, n_rows)
    return X, y, pd.qcut(y, 3, labels=["low", "middle", "high"]).astype(str)


def fits(X, y, classes):
    regressor, classic = partial(sapwood.SymbolicRegressor, **QUICK), {"n_generations": 10}
    cases = {
        f"regressor, {name}": regressor(loss=name) for name in ("squared", "absolute", "huber")
    }
    cases |= {
        "regressor, own loss": regressor(loss=pinball),
        "regressor, own operator": regressor(operators=["+", "*", "/", softplus]),
        "regressor, template": regressor(template="k*c0/(m + c0)"),
        "regressor, trend": regressor(constraints=sapwood.Constraints(rising="c0")),
        "regressor, units": regressor(units=sapwood.Units(dict.fromkeys(X, "m"), "m")),
        "features": sapwood.SymbolicFeatures(**QUICK),
        "classic regressor": sapwood.GeneticRegressor(**classic),
    }
    return {name: (model, y) for name, model in cases.items()} | {
        "regressor, relative": (regressor(loss="relative"), y + 5),
        "classifier, two": (sapwood.SymbolicClassifier(**QUICK), classes == "low"),
        "classifier, three": (sapwood.SymbolicClassifier(**QUICK), classes),
        "classic classifier": (sapwood.GeneticClassifier(**classic), classes == "low"),
    }


def uses(cases, X, y, classes, folder):
    model, robust = cases["regressor, squared"][0], cases["regressor, absolute"][0]
    classifier, saved = cases["classifier, three"][0], folder / "model.json"
    return {
        "predict": lambda: model.predict(X),
        "predict_proba": lambda: classifier.predict_proba(X),
        "transform": lambda: cases["features"][0].transform(X),
        "intervals": lambda: model.intervals(X, y),
        "intervals, absolute": lambda: robust.intervals(X, y),
        "intervals, classes": lambda: classifier.intervals(X, classes),
        "intervals and their predict": lambda: model.intervals(X, y).predict(X),
        "stability, 2 resamples": lambda: model.stability(X, y, n_resamples=2),
        "all exports": lambda: [model.formula_.export(to) for to in LANGUAGES],
        "save": lambda: model.save(saved),
        "load": lambda: sapwood.load(saved),
        "report": lambda: write_report(model, X, y, folder / "report.html"),
        "report, classes": lambda: write_report(classifier, X, classes, folder / "report.html"),
    }


def commands(X, y, folder):
    table, model = folder / "table.parquet", folder / "fitted.json"
    X.assign(y=y).to_parquet(table)
    run = partial(subprocess.run, check=True, capture_output=True)
    start = [sys.executable, "-m", "sapwood"]
    fit = ["fit", table, "--target", "y", "--effort", "0.1", "--jobs", "1", "--out", model]
    return {
        "sapwood fit": lambda: run([*start, *fit]),
        "sapwood predict": lambda: run(
            [*start, "predict", model, table, "--out", folder / "p.parquet"]
        ),
        "sapwood export": lambda: run([*start, "export", model, "--to", "c"]),
    }


def time_everything(n_rows, n_columns):
    warnings.simplefilter("ignore")
    X, y, classes = fresh_table(30, 2)
    for model, target in fits(X, y, classes).values():  # loads the kernels
        model.fit(X, target)
    X, y, classes = fresh_table(n_rows, n_columns)
    cases = fits(X, y, classes)
    seconds = {name: timed(model.fit, X, target) for name, (model, target) in cases.items()}
    with tempfile.TemporaryDirectory() as name:
        later = uses(cases, X, y, classes, Path(name)) | commands(X, y, Path(name))
        return seconds | {name: timed(use) for name, use in later.items()}


def first_runs():
    programs = {"import Formula": "from sapwood import Formula"} | {
        f"first {name}": f"from sapwood import {name}; "
        f"{name}().fit([[row] for row in range(40)], [row // 20 for row in range(40)])"
        for name in ("SymbolicRegressor", "SymbolicClassifier", "GeneticRegressor")
    }
    rows = {}
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            run = partial(
                subprocess.run,
                [sys.executable, "-c", program],
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                check=True,
                capture_output=True,
            )
            rows[name] = {"with compilation": timed(run), "later": timed(run)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    shapes = {shape: tuple(map(int, shape.split("x"))) for shape in sys.argv[1:] or SHAPES}
    columns = {name: in_fresh_process(time_everything, *shape) for name, shape in shapes.items()}
    show("Seconds, by rows and columns", pd.DataFrame(columns))
    if len(sys.argv) == 1:
        show("Seconds for a whole process", first_runs())
