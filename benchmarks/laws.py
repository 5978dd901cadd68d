"""How many known laws come back in their true form.

    python benchmarks/laws.py LAWS.csv [--method sapwood|operon] [--noise 0.01] [--units UNITS.csv]

LAWS.csv has the columns `name`, `formula` and `variables` (as in "x:1:5 y:0:2"). Each law gets
1,000 uniform points, with Gaussian noise as a share of the target's RMS, and 10 s on one thread.
It is found if the formula has at most 2n + 4 SymPy nodes, where the law has n, and a squared error
under 1e-10 of the variance on fresh, noise-free points, with each range extended upward by a
quarter. With noise, the formula's decimal constants are first refitted on those points.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from measuring import resumable
from peers import operon_for_accuracy
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

from sapwood import Formula, SymbolicRegressor, Units


def points(law, rng, stretch):
    ranges = [variable.split(":") for variable in law.variables.split()]
    names, low, high = zip(*ranges, strict=True)
    low, high = np.array(low, float), np.array(high, float)
    X = pd.DataFrame(
        rng.uniform(low, low + stretch * (high - low), (1000, len(low))), columns=names
    )
    y = Formula.parse(law.formula)(X)
    return X[np.isfinite(y)], y[np.isfinite(y)]


def count_nodes(expression):
    return sum(1 for _ in sympy.preorder_traversal(expression))


def is_found(formula, law, X, y, refits):
    expression = formula.sympy()
    if count_nodes(expression) > 2 * count_nodes(Formula.parse(law.formula).sympy()) + 4:
        return False
    free = [i for i, node in enumerate(formula.nodes) if refits and is_decimal(node)]

    def errors(values):
        nodes = dict(enumerate(formula.nodes)) | dict(zip(free, values, strict=True))
        return np.nan_to_num((Formula(tuple(nodes.values()))(X) - y) / y.std(), nan=1e3).clip(
            -1e6, 1e6
        )

    values = [formula.nodes[i] for i in free]
    if free:
        values = least_squares(errors, values, x_scale="jac", xtol=1e-15, ftol=1e-15).x
    return bool(np.mean(errors(values) ** 2) < 1e-10)


def is_decimal(node):
    return isinstance(node, float) and Formula((node,)).sympy().is_Float


def read_units(path, names, law):
    """The file has each variable's exponents of m, s, kg, K and V. The law gives the target's."""
    exponents = pd.read_csv(path, index_col=0).drop(columns="quantity").loc[names].astype(float)
    X, y = points(law, np.random.default_rng(0), 1.0)
    formula = Formula.parse(law.formula)
    target = [np.median(np.log2(formula(X * 2 ** exponents[base]) / y)) for base in exponents]

    def spelled(powers):
        bases = zip(["m", "s", "kg", "K", "V"], np.round(powers, 3), strict=True)
        return "*".join(f"{base}**{power:g}" for base, power in bases if power)

    return Units({name: spelled(exponents.loc[name]) for name in names}, spelled(target))


def fit_sapwood(X, y, noise, options, law):
    budget = {"effort": options.effort} if options.effort else {"time_limit": options.seconds}
    units = read_units(options.units, X.columns, law) if options.units else None
    return SymbolicRegressor(units=units, random_state=options.seed, **budget).fit(X, y).formula_


def fit_operon(X, y, noise, options, law):
    model = operon_for_accuracy(options.seed, options.seconds, noise or 1e-6 * y.std())
    model.fit(X.to_numpy(copy=True), y)
    return Formula.parse(model.get_model_string(model.model_, 12, list(X.columns)))


def try_law(law, options):
    rng = np.random.default_rng(options.seed)
    X, y = points(law, rng, 1.0)
    noise = options.noise * np.sqrt(np.mean(y**2))
    fit = {"sapwood": fit_sapwood, "operon": fit_operon}[options.method]
    start = time.perf_counter()
    formula = fit(X, y + rng.normal(0, noise, len(y)), noise, options, law)
    seconds = time.perf_counter() - start
    found = is_found(formula, law, *points(law, rng, 1.25), refits=noise > 0)
    return {"found": found, "seconds": seconds, "formula": str(formula)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laws", type=Path)
    parser.add_argument("--method", default="sapwood", choices=["sapwood", "operon"])
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--units", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--effort", type=float, help="a budget in work, in the place of seconds")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.method == "sapwood":
        SymbolicRegressor(effort=0.01).fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    laws = pd.read_csv(options.laws)
    settings = {f"--{name}": str(value) for name, value in vars(options).items() if name != "laws"}
    with threadpool_limits(1):
        runs = [({"law": law.name} | settings, (law, options)) for law in laws.itertuples()]
        results = resumable(options.laws.stem, try_law, runs)
    print(results[["law", "found", "seconds"]].to_string(index=False))
    if "half" in laws:
        print(results.found.groupby(laws.half).agg(["sum", "size"]))
    print(f"Found {results.found.sum()} of {len(results)}", end=", ")
    print(f"in a median of {results.seconds[results.found].median():.2f} s")


if __name__ == "__main__":
    main()
