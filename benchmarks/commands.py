"""The commands' times, each as a whole process, and the speed and memory of reading.

python benchmarks/commands.py [start] [others] [long] [--rows 1000000] [--repeats 3]

Python's own bytecode is there, as after `pip install`. Pinning to cores needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import both_times, in_fresh_process, show, timed

from sapwood.cli import main
from sapwood.tables import load_dataset

PENDULUM = Path(__file__).parent.parent / "examples" / "pendulum.csv"
PARTS = ["start", "others", "long"]


def exact_law(n_rows):
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 3, (n_rows, 4)), columns=[*"abcd"])
    return table.assign(y=2.5 * table["a"] * table["b"] + table["c"])


def run(*arguments, env=None):
    line = [sys.executable, "-m", "sapwood", *arguments]
    subprocess.run(line, check=True, capture_output=True, env=env)


def first_and_later(arguments, n_cores, repeats):
    """Python with these arguments, at first with no compiled kernels."""
    pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:n_cores])
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "preexec_fn": pin}
        line = [sys.executable, *arguments]
        once = partial(subprocess.run, line, check=True, capture_output=True, **options)
        first, later = both_times(once), pd.DataFrame(both_times(once) for _ in range(repeats))
    runs = {"first": first, "later": later.median()}
    return {f"{run}, {name}": value for run, times in runs.items() for name, value in times.items()}


def start(folder, repeats):
    x = np.arange(1, 7)
    pd.DataFrame({"x": x, "y": 2 * x**2 + 1}).to_csv(folder / "exact.csv", index=False)
    noisy = np.random.default_rng(0).normal(12 * x / (2 + x), 0.1).round(2)
    pd.DataFrame({"x": x, "y": noisy}).to_csv(folder / "noisy.csv", index=False)

    def fit(path, target="y"):
        return ["-m", "sapwood", "fit", path, "--target", target]

    def python(name):
        rows = "[[row] for row in range(40)], [row // 20 for row in range(40)]"
        return ["-c", f"from sapwood import {name}; {name}().fit({rows})"]

    cases = {
        ("sapwood fit, 6 noisy rows", 1): fit(folder / "noisy.csv"),
        ("sapwood fit, 6 noisy rows", 2): fit(folder / "noisy.csv"),
        ("sapwood fit, 6 rows of an exact law", 1): fit(folder / "exact.csv"),
        ("sapwood fit, examples/pendulum.csv", 1): fit(PENDULUM, "period"),
        ("GeneticRegressor, 40 rows", 1): python("GeneticRegressor"),
    }
    rows = {case: first_and_later(line, case[1], repeats) for case, line in cases.items()}
    return pd.DataFrame(rows).T


def commands(folder, repeats):
    small, model = folder / "small.csv", folder / "model.json"
    run("fit", small, "--target", "y")  # compiles, if need be
    cases = {
        "--help": (0.3, ["--help"]),
        "predict, 100 rows": (1, ["predict", model, small]),
        "fit, 100 rows of an exact law": (3, ["fit", small, "--target", "y"]),
    }
    rows = {}
    for name, (target, arguments) in cases.items():
        seconds = [timed(run, *arguments) for _ in range(repeats)]
        rows[name] = {"median s": np.median(seconds), "slowest s": max(seconds), "target s": target}
    return pd.DataFrame(rows).T


def reading(folder, n_rows, repeats):
    table = exact_law(n_rows)
    extras = {
        "kind": np.resize(["iron", "tin", "zinc"], n_rows),
        "when": pd.date_range("2024", periods=n_rows, freq="s"),
    }
    cases = {
        "17-digit floats": table,
        "3-digit floats": table.round(2),
        "with a label and a time stamp": table.round(2).assign(**extras),
    }
    rows, path = {}, folder / "long.csv"
    for name, case in cases.items():
        case.to_csv(path, index=False)
        pairs = [(timed(pd.read_csv, path), timed(load_dataset, path, "y")) for _ in range(repeats)]
        theirs, ours = np.min(pairs, axis=0)
        rows[name] = {"read_csv s": theirs, "load_dataset s": ours, "ratio": ours / theirs}
    return pd.DataFrame(rows).T


def write_long(path, n_rows):
    table = exact_law(n_rows).round(4)
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
    return {}


def predict(model, path):
    arguments = ["predict", str(model), str(path), "--out", str(path.with_stem("out"))]
    with redirect_stderr(StringIO()):
        return {"s": timed(main, arguments, standalone_mode=False)}


def streaming(folder, n_rows):
    rows = {}
    for suffix in (".csv", ".parquet"):
        for length in (n_rows, 2 * n_rows):
            path = folder / f"new{suffix}"
            in_fresh_process(write_long, path, length)  # a child inherits its parent's peak memory
            rows[suffix, length] = in_fresh_process(predict, folder / "model.json", path)
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    options = parser.parse_args()
    parts = options.parts or PARTS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        exact_law(100).to_csv(folder / "small.csv", index=False)
        with tempfile.TemporaryDirectory() as cache:  # compiling imports more of Numba
            fit = "fit", folder / "small.csv", "--target", "y", "--out", folder / "model.json"
            run(*fit, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        if "start" in parts:
            subprocess.run([sys.executable, "-c", "import sapwood.estimators"], check=True)
            show("A first run and later ones, by cores", start(folder, options.repeats))
        if "others" in parts:
            show("Whole process", commands(folder, options.repeats))
        if "long" in parts:
            show("predict on a long file", streaming(folder, options.rows))
            show(f"Reading {options.rows:,} rows", reading(folder, options.rows, options.repeats))
