"""How many laws come back over realistic ranges, where the target may span many decades.

    python benchmarks/wide_laws.py LAWS.csv [--noise 0.01] [--effort 1]

LAWS.csv has the columns `name`, `formula` and `variables`. A variable is `name:low:high:kind`,
where "log" is log-uniform in magnitude, "int" includes both ends, and "+-" takes either sign. Each
law gets 1,000 points with targets between 1e-38 and 1e38 in size, and 5 s on one thread. Noise
multiplies the target by 1 + noise*N(0, 1), and is not told. A law is found if the formula has at
most 2n + 4 SymPy nodes, where the law has n, and, with its decimals refitted, is within 1e-8 of the
law, relatively, on 99% of fresh points.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from laws import count_nodes, is_decimal
from measuring import resumable
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

from sapwood import Formula, SymbolicRegressor


def column(low, high, kind, rng, count):
    low, high = float(low), float(high)
    if "log" in kind:
        values = np.sign(low) * np.exp(rng.uniform(*sorted(np.log(np.abs([low, high]))), count))
    else:
        values = (
            rng.integers(low, high + 1, count) if "int" in kind else rng.uniform(low, high, count)
        )
    return values * rng.choice([-1.0, 1.0] if "+-" in kind else [1.0], count)


def points(law, rng):
    variables = [variable.split(":") for variable in law.variables.split()]
    X = pd.DataFrame({name: column(*rest, rng, 100_000) for name, *rest in variables})
    y = Formula.parse(law.formula)(X)
    rows = np.flatnonzero((np.abs(y) > 1e-38) & (np.abs(y) < 1e38))[:1000]
    return X.iloc[rows], y[rows]


def is_found(formula, law, X, y):
    if count_nodes(formula.sympy()) > 2 * count_nodes(Formula.parse(law.formula).sympy()) + 4:
        return False
    free = {i: node for i, node in enumerate(formula.nodes) if is_decimal(node)}

    def errors(factors):
        changed = {i: free[i] * factor for i, factor in zip(free, factors.tolist(), strict=True)}
        nodes = dict(enumerate(formula.nodes)) | changed
        return np.nan_to_num(Formula(tuple(nodes.values()))(X) / y - 1, nan=1e3).clip(-1e3, 1e3)

    factors = np.ones(len(free))
    if free:
        factors = least_squares(errors, factors, xtol=1e-15, ftol=1e-15, gtol=1e-15, max_nfev=60).x
    return bool(np.quantile(np.abs(errors(factors)), 0.99) < 1e-8)


def try_law(law, noise, effort):
    rng = np.random.default_rng(0)
    X, y = points(law, rng)
    model = SymbolicRegressor(random_state=0, effort=effort, time_limit=None if effort else 5)
    model.fit(X, y * (1 + noise * rng.normal(size=len(y))))
    return {
        "found": is_found(model.formula_, law, *points(law, rng)),
        "formula": str(model.formula_),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laws", type=Path)
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--effort", type=float, help="a budget in work, in the place of 5 s")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SymbolicRegressor(effort=0.01).fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    laws = pd.read_csv(options.laws)
    laws["formula"] = laws.formula.str.replace("Abs(", "abs(")  # as SymPy spells it
    runs = [
        (
            {"law": law.name, "noise": options.noise, "effort": options.effort},
            (law, options.noise, options.effort),
        )
        for law in laws.itertuples()
    ]
    with threadpool_limits(1):
        results = resumable(options.laws.stem, try_law, runs)
    print(results[["law", "found", "formula"]].to_string(index=False))
    if "level" in laws:
        print(results.found.groupby(laws.level).agg(["sum", "size"]))
    print(f"Found {results.found.sum()} of {len(results)}")


if __name__ == "__main__":
    main()
