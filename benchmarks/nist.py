"""NIST's 27 certified nonlinear regressions, by Sapwood and by lmfit.

    python benchmarks/nist.py FOLDER [--seeds 5]

FOLDER has `nist_NAME.csv` for each of the Statistical Reference Datasets, with the target in `y`.
Its `nist_certified.json` gives each one's `model`, `start1`, `start2`, `value`, `se` and `rss`.
A fit is right if its residual sum of squares has 6 digits of the certified one. Lanczos1's is
rounding error, so there the constants count. With no guess, lmfit starts each constant at 1.
"""

import argparse
import json
import time
import warnings
from contextlib import suppress
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
from measuring import show

from sapwood import Formula, FormulaRegressor, SymbolicRegressor
from sapwood.formula.evaluation import apply


def by_sapwood(text, X, y, guess, seed):
    model = FormulaRegressor(text, guess=guess, random_state=seed).fit(X, y)
    return model.constants_["value"], model.constants_["standard_error"]


def as_template(text, X, y, guess, seed):
    model = SymbolicRegressor(template=text, loss="squared", effort=0.01, random_state=seed)
    return model.fit(X, y).templates_["constants"][0], {}


def by_lmfit(text, X, y, guess, seed):
    formula, columns = Formula.parse(text), {name: X[name].to_numpy(float) for name in X}
    start = guess or {name: 1.0 for name in formula.variables if name not in X}
    found = lmfit.minimize(
        lambda constants: apply(formula.nodes, columns | constants.valuesdict()) - y.to_numpy(),
        lmfit.create_params(**start),
        ftol=1e-15,
        xtol=1e-15,
        max_nfev=100_000,
        nan_policy="propagate",
    ).params
    return found.valuesdict(), {name: one.stderr or np.nan for name, one in found.items()}


def judge(fit, case, table, start, seed):
    X, y, names = table.drop(columns="y"), table["y"], list(case["value"])
    began, values, errors = time.process_time(), dict.fromkeys(names, np.nan), {}
    with suppress(ValueError):
        values, errors = fit(case["model"], X, y, case.get(start), seed)
    seconds = time.process_time() - began
    squares = np.sum((Formula.parse(case["model"])(X.assign(**values)) - y.to_numpy()) ** 2)

    def agree(found, certified, tolerance):
        """Terms that could swap places may have done so."""
        ours, theirs = (
            sorted(abs(one.get(n, np.nan)) for n in names) for one in (found, certified)
        )
        return np.allclose(ours, theirs, tolerance, 0)

    # The search rounds a template's constants, for at most 0.03% of the loss.
    tolerance = 1e-3 if fit is as_template else 1e-6
    is_right = abs(squares / case["rss"] - 1) < tolerance
    if case["rss"] < 1e-20:
        is_right = agree(values, case["value"], tolerance)
    has_errors = is_right and agree(errors, case["se"], 0.01)
    return {"right": is_right, "errors to 1%": has_errors, "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = [("lmfit", by_lmfit, start, 0) for start in ("start1", "start2", "no guess")]
    runs += [
        ("Sapwood", by_sapwood, start, seed)
        for _, _, start, _ in runs
        for seed in range(arguments.seeds)
    ]
    runs += [("template", as_template, "no guess", 0)]
    rows = []
    for name, case in json.loads((arguments.folder / "nist_certified.json").read_text()).items():
        table = pd.read_csv(arguments.folder / f"nist_{name}.csv")
        for method, fit, start, seed in runs:
            key = {"method": method, "start": start, "seed": seed, "set": name}
            rows.append(key | judge(fit, case, table, start, seed))
    results = pd.DataFrame(rows)
    totals = {"right": "sum", "errors to 1%": "sum", "seconds": "median"}
    for_each_seed = results.groupby(["method", "start", "seed"]).agg(totals)
    worst = {"right": "min", "errors to 1%": "min", "seconds": "max"}
    show(
        "Of 27, for the worst seed; median CPU time", for_each_seed.groupby(level=[0, 1]).agg(worst)
    )
    show("Missed", results[~results["right"]].groupby(["method", "start"])["set"].agg(" ".join))


if __name__ == "__main__":
    main()
