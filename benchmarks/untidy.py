"""Tables with missing values, labels, dates and groups, beside boosting, a GLM and an EBM.

    python benchmarks/untidy.py FOLDER [--methods sapwood glm ...] [--seeds 0 1 2] [--tables ...]

FOLDER holds the tables and tasks.csv, which gives each one's target, loss, ignored columns and
split. A model gets the frame as pandas reads it, and three quarters of the rows: at random, by the
groups in `id`, or those before the `last` rows or the latest `year`s. The figure is the share of
the task's deviance explained on every test row. A table's score is its median over the seeds, and
a method's is the mean of those, with negative values counted as 0.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from edges import is_plain
from measuring import resumable, show
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import d2_log_loss_score, d2_tweedie_score
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from sapwood import SymbolicClassifier, SymbolicRegressor


def split(folder, task, seed):
    table = pd.read_csv(folder / f"{task.table}.csv").dropna(subset=task.target)
    table = table.drop(columns=task.ignore.split()).reset_index(drop=True)
    if "dteday" in table:
        table["dteday"] = pd.to_datetime(table.dteday, dayfirst=True)
    rows, y = np.arange(len(table)), table.pop(task.target)
    if task.split == "random":
        train, test = train_test_split(rows, test_size=0.25, random_state=seed)
    elif task.split == "id":
        splitter = GroupShuffleSplit(1, test_size=0.25, random_state=seed)
        train, test = next(splitter.split(rows, groups=table["id"]))
    else:
        times = rows if task.split == "last" else table["year"].to_numpy()
        train, test = (rows[(times > np.quantile(times, 0.75)) == side] for side in (False, True))
    return table.iloc[train], table.iloc[test], y.iloc[train], y.iloc[test]


def for_peers(X, X_test):
    """With dates as days, text as categories, and no identifier, which would only mislead them."""
    both = pd.concat([X, X_test]).drop(columns="id", errors="ignore")
    for name, column in both.items():
        if column.dtype.kind == "M":
            both[name] = (column - column.min()).dt.days
        elif column.dtype.kind not in "biuf":
            commonest = X[name].value_counts().index[:250]
            both[name] = column.where(column.isin(commonest)).astype("category")
    return both.iloc[: len(X)], both.iloc[len(X) :]


def glm(loss):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
    fitters = {
        "squared": linear_model.RidgeCV(np.logspace(-2, 4, 13)),
        "log": linear_model.LogisticRegressionCV(scoring="neg_log_loss", max_iter=500),
        "poisson": GridSearchCV(
            linear_model.PoissonRegressor(solver="newton-cholesky"),
            {"alpha": np.logspace(-3, 3, 7)},
        ),
    }
    return make_pipeline(encoder, fitters[loss])


def build(method, loss, seed):
    if method == "glm":
        return glm(loss)
    if method == "sapwood":
        kinds = SymbolicClassifier, SymbolicRegressor
        settings = {"poisson": {"loss": "poisson"}}
    elif method == "boosting":
        kinds = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
        settings = {"poisson": {"loss": "poisson"}}
    else:
        from interpret import glassbox

        kinds = glassbox.ExplainableBoostingClassifier, glassbox.ExplainableBoostingRegressor
        settings = {name: {"n_jobs": 1} for name in ("log", "squared", "poisson")}
        settings["poisson"]["objective"] = "poisson_deviance"
    return kinds[loss != "log"](random_state=seed, **settings.get(loss, {}))


def fit_once(folder, task, method, seed):
    X, X_test, y, y_test = split(folder, task, seed)
    if method != "sapwood":
        X, X_test = for_peers(X, X_test)
    started = time.process_time()
    # An EBM diverges on large counts. Their unit does not change the share of deviance explained.
    if method == "ebm" and task.loss == "poisson":
        y, y_test = [counts / max(y.mean() / 5, 1) for counts in (y, y_test)]
    model = build(method, task.loss, seed).fit(X, y)
    row = {"seconds": time.process_time() - started}
    if task.loss == "log":
        row["d2"] = d2_log_loss_score(y_test, model.predict_proba(X_test))
    else:
        predicted = pd.Series(model.predict(X_test))  # NaN where a formula is undefined
        row["undefined"] = int(predicted.isna().sum())
        filled = predicted.fillna(y.mean())
        row["d2"] = d2_tweedie_score(y_test, filled, power=task.loss == "poisson")
    if method == "sapwood":
        found = model.result_.model
        plain = all(map(is_plain, found.formulas))
        row |= {"size": found.size, "plain": float(plain), "formula": str(found)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["glm", "boosting", "ebm", "sapwood"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = pd.read_csv(options.folder / "tasks.csv", keep_default_na=False)
    tasks = tasks[tasks.table.isin(options.tables or tasks.table)]
    for loss in ("squared", "poisson", "log"):  # loads the kernels
        build("sapwood", loss, 0).set_params(effort=0.01).fit([[1], [2], [3], [4]], [1, 1, 2, 2])
    runs = [
        ({"table": task.table, "method": name, "seed": seed}, (options.folder, task, name, seed))
        for name in options.methods
        for seed in options.seeds
        for task in tasks.itertuples()
    ]
    with threadpool_limits(1):
        results = resumable("untidy", fit_once, runs)
    scores = results.pivot_table("d2", "table", "method", "median")
    show("Share of deviance explained", scores)
    by_method = results.reindex(columns=["method", "seconds", "size", "plain"]).groupby("method")
    summary = by_method.agg({"seconds": "mean", "size": "median", "plain": "mean"})
    show("Over all tables", summary.assign(score=scores.clip(lower=0).mean()))


if __name__ == "__main__":
    main()
