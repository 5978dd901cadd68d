"""Test accuracy and log loss on a folder of tables, for SymbolicClassifier and its peers.

    python benchmarks/classification.py FOLDER [--methods sapwood-3 logistic ...] [--uci FOLDER]

Each table is a CSV file whose last column is the class, split 75/25 in proportion with each seed.
A table's figure is its median over seeds, and a method's the mean of those. The number after a
method is its seconds, on one thread. Fits are stored in benchmarks/results, and not run again.
With --uci, it also runs the bootstrap paper's four tables, halved with 50 seeds.
"""

import argparse
import warnings
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import resumable, show, timed
from peers import gplearn_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sapwood import SymbolicClassifier
from sapwood.studies import SUITES

METHODS = ["logistic", "forest", "gplearn", "sapwood-1", "sapwood-3"]


def build(method, seed):
    """The model, and a function that gives its size once fitted."""
    name, _, seconds = method.partition("-")
    if name == "sapwood":
        model = SymbolicClassifier(
            time_limit=float(seconds) if seconds else None, random_state=seed
        )
        return model, lambda: sum(formula.size for formula in model.formulas_)
    if name == "gplearn":
        model = make_pipeline(StandardScaler(), gplearn_classifier(seed))
        return model, lambda: model[-1]._program.length_
    if name == "forest":
        return RandomForestClassifier(100, random_state=seed), lambda: np.nan
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)), lambda: np.nan


def fit_once(method, seed, X, X_test, y, y_test):
    model, size = build(method, seed)
    seconds = timed(model.fit, X, y)
    loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    figures = {"accuracy": model.score(X_test, y_test), "log loss": loss, "size": size()}
    return figures | {"classes": len(model.classes_), "seconds": seconds}


def table_runs(folder, methods, seeds):
    for method in methods:
        for path in sorted(folder.glob("*.csv")):
            table = pd.read_csv(path)
            X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()
            for seed in seeds if method != "gplearn" or len(set(y)) == 2 else ():
                parts = train_test_split(X, y, test_size=0.25, random_state=seed, stratify=y)
                yield {"table": path.stem, "method": method, "seed": seed}, (method, seed, *parts)


def compare(results):
    medians = results.groupby(["table", "method"]).median(numeric_only=True).unstack()
    accuracy, loss = medians["accuracy"], medians["log loss"]
    is_binary = medians["classes"].max(axis=1) == 2
    summary = pd.DataFrame(
        {
            "accuracy": accuracy.mean(skipna=False),
            "with two classes": accuracy[is_binary].mean(),
            "log loss": loss.mean(skipna=False),
            "median size": medians["size"].median(),
            "seconds": results.groupby("method").seconds.mean(),
        }
    )
    if "gplearn" in accuracy:
        summary["ahead of gplearn"] = accuracy.gt(accuracy["gplearn"], axis=0).sum()
        summary["level with it"] = accuracy.eq(accuracy["gplearn"], axis=0).sum()
    if "logistic" in loss:
        summary["log loss as low as logistic"] = loss.le(loss["logistic"], axis=0).sum()
    for name in ("accuracy", "log loss", "size"):
        show(f"Median {name}", medians[name].dropna(axis=1, how="all"))
    show("Over all tables", summary)


def paper_runs(folder):
    for problem in SUITES["bootstrap"]:
        loaded = problem.load(folder)
        for seed in range(50):
            train, _, test = loaded.sample(seed)
            key = {"table": problem.name, "method": "sapwood", "seed": seed}
            yield key, ("sapwood", seed, train.X, test.X, train.y, test.y)


def beside_the_paper(results):
    with (resources.files("sapwood.studies") / "published" / "bootstrap.csv").open() as file:
        published = pd.read_csv(file, comment="#", index_col=0).query("method == 'bs'")
    errors, tables = 100 * (1 - results.accuracy), results.table
    columns = {
        "test error %": errors.groupby(tables).mean(),
        "standard error": errors.groupby(tables).sem(),
        "BS": 100 * published.test_error_mean,
        "size": results["size"].groupby(tables).mean(),
        "size of BS": published.size_mean,
        "seconds": results.seconds.groupby(tables).mean(),
    }
    show("The default classifier beside the paper's BS", pd.DataFrame(columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="*", default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--uci", type=Path, help="a folder with the paper's tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SymbolicClassifier(effort=0.01).fit([[1], [2], [3]], [0, 0, 1])  # loads the kernels
    with threadpool_limits(1):
        if options.methods:
            runs = table_runs(options.folder, options.methods, options.seeds)
            compare(resumable("classification", fit_once, runs))
        if options.uci:
            beside_the_paper(resumable("uci", fit_once, paper_runs(options.uci)))


if __name__ == "__main__":
    main()
