"""Test R² of ridge regression after SymbolicFeatures, and after gplearn's SymbolicTransformer.

    python benchmarks/features.py FOLDER [--methods sapwood gplearn none] [--seeds 0]

The tables, splits and scores are those of accuracy.py. Each transformer has its defaults and one
thread. Ridge gets its features alone, and then beside the original columns.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import all_runs, build, score, split
from measuring import resumable, show, timed
from peers import gplearn_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from sapwood import SymbolicFeatures

TRANSFORMERS = {
    "none": lambda seed: FunctionTransformer(),
    "gplearn": lambda seed: make_pipeline(StandardScaler(), gplearn_transformer(seed)),
    "sapwood": lambda seed: SymbolicFeatures(random_state=seed),
}


def fit_once(path, method, seed):
    X, X_test, y, y_test = split(path, seed)
    transformer = TRANSFORMERS[method](seed)
    seconds = timed(transformer.fit, X, y)
    made, made_test = transformer.transform(X), transformer.transform(X_test)
    figures = {"seconds": seconds, "features": made.shape[1]}
    for name, train, test in (
        ("alone", made, made_test),
        ("with the columns", np.hstack([X, made]), np.hstack([X_test, made_test])),
    ):
        figures[name] = score(y_test, build("ridge", seed, X, y)[0].fit(train, y).predict(test))
    if method == "gplearn":
        figures["size"] = sum(program.length_ for program in transformer[-1])
    if method == "sapwood":
        figures["size"] = sum(formula.size for formula in transformer.formulas_)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=list(TRANSFORMERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SymbolicFeatures(effort=0.01).fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    with threadpool_limits(1):
        results = resumable("features", fit_once, all_runs(options))
    medians = results.groupby(["table", "method"]).median(numeric_only=True).unstack()
    summary = {name: medians[name].clip(lower=0).mean() for name in ("alone", "with the columns")}
    summary |= {name: medians[name].median() for name in ("features", "size")}
    summary["seconds"] = medians["seconds"].mean()
    if "gplearn" in options.methods:
        best = medians.xs("gplearn", axis=1, level=1)[["alone", "with the columns"]].max(axis=1)
        summary["alone beats gplearn's better"] = medians["alone"].gt(best, axis=0).sum()
    show("By table", medians[["alone", "seconds"]])
    show("Over all tables", pd.DataFrame(summary))


if __name__ == "__main__":
    main()
