"""How well models hold beyond their data, and how many formulas are plain.

    python benchmarks/edges.py FOLDER [--methods sapwood-1 forest ...]

For each table of accuracy.py, take the column whose ranks follow the target's best, among those
with five or more values, or else the most. Test on its top quarter, then on its bottom quarter,
and train on the rest. Skill is 1 less the squared error over that of the training mean, and the
score is the mean skill, with negative values counted as 0. A formula is plain if, as SymPy gives
it, it has no trigonometric function, no function inside another, and no exponent beyond ±5.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from accuracy import build
from measuring import resumable, show
from sympy.functions.elementary.trigonometric import (
    InverseTrigonometricFunction,
    TrigonometricFunction,
)
from threadpoolctl import threadpool_limits

from sapwood import SymbolicRegressor

FUNCTIONS = sympy.Function, sympy.Min, sympy.Max


def split(path, side, rank=0):
    table = pd.read_csv(path).astype(float)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    strengths = (
        X.loc[:, X.nunique() >= min(5, X.nunique().max())].corrwith(y, method="spearman").abs()
    )
    column = X[strengths.sort_values(ascending=False).index[min(rank, len(strengths) - 1)]]
    order = np.argsort(column.to_numpy(), kind="stable")[:: -1 if side == "top" else 1]
    test, train = np.split(order, [len(order) // 4])
    X, y = X.to_numpy(), y.to_numpy()
    return X[np.sort(train)], X[test], y[np.sort(train)], y[test]


def skill(y, y_test, predicted):
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.mean((predicted - y_test) ** 2), nan=np.inf)
    return 1 - errors / np.mean((y.mean() - y_test) ** 2)


def is_plain(formula):
    expression = formula.sympy()
    is_nested = any(a.atoms(*FUNCTIONS) for f in expression.atoms(*FUNCTIONS) for a in f.args)
    is_steep = any(p.exp.is_number and abs(p.exp) > 5 for p in expression.atoms(sympy.Pow))
    has_wave = expression.has(TrigonometricFunction, InverseTrigonometricFunction)
    return not (is_nested or is_steep or has_wave)


def fit_once(path, method, side):
    X, X_test, y, y_test = split(path, side)
    model = build(method, 0, X, y)[0].fit(X, y)
    row = {"skill": skill(y, y_test, model.predict(X_test))}
    # The true function of Friedman's tables has a sine.
    if isinstance(model, SymbolicRegressor) and not path.stem.startswith("fri_"):
        row |= {"plain": float(is_plain(model.formula_)), "formula": str(model.formula_)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--methods", nargs="+", default=["ridge", "forest", "operon-1", "sapwood-1"]
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SymbolicRegressor(effort=0.01).fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    runs = [
        ({"table": path.stem, "method": method, "side": side}, (path, method, side))
        for method in options.methods
        for path in sorted(options.folder.glob("*.csv"))
        for side in ("top", "bottom")
    ]
    with threadpool_limits(1):
        results = resumable("edges", fit_once, runs)
    show("Skill", results.pivot(index=["table", "side"], columns="method", values="skill"))
    skills = results.groupby("method").skill
    summary = {
        "mean skill": skills.agg(lambda values: values.clip(lower=0).mean()),
        "below 0": skills.agg(lambda values: (values < 0).sum()),
        "below -1": skills.agg(lambda values: (values < -1).sum()),
        "plain": results.groupby("method").plain.mean() if "plain" in results else np.nan,
    }
    show("Over all fits", pd.DataFrame(summary))


if __name__ == "__main__":
    main()
