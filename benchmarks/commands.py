"""The commands' times, each as a whole process, and the speed and memory of reading.

python benchmarks/commands.py [--rows 1000000] [--repeats 7]
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import in_fresh_process, show, timed

from sapwood.cli import main
from sapwood.tables import load_dataset


def exact_law(n_rows):
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 3, (n_rows, 4)), columns=[*"abcd"])
    return table.assign(y=2.5 * table["a"] * table["b"] + table["c"])


def run(*arguments):
    subprocess.run([sys.executable, "-m", "sapwood", *arguments], check=True, capture_output=True)


def commands(folder, repeats):
    small, model = folder / "small.csv", folder / "model.json"
    exact_law(100).to_csv(small, index=False)
    run("fit", small, "--target", "y", "--out", model)  # compiles, if need be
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
        for length in (n_rows, 4 * n_rows):
            path = folder / f"new{suffix}"
            in_fresh_process(write_long, path, length)  # a child inherits its parent's peak memory
            rows[suffix, length] = in_fresh_process(predict, folder / "model.json", path)
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        show("Whole process", commands(folder, options.repeats))
        show("predict on a long file", streaming(folder, options.rows))
        show(f"Reading {options.rows:,} rows", reading(folder, options.rows, options.repeats))
