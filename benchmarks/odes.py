"""How many of ODEBench's systems are found well enough to hold from a new start.

    python benchmarks/odes.py ODEBENCH.json [--methods sapwood pysindy] [--ids 1 3 ...]

ODEBENCH.json lists the systems of d'Ascoli et al., each with `id`, `rhs` (in x0, x1, ...), two
`initial_conditions`, `t_span` and `n_points`. A method gets the trajectory from the first start,
with each value multiplied by 1 + noise*N(0, 1), and one thread. Its system is integrated from the
true second start, and holds if the variance-weighted R² is over 0.9.

PySINDy gets slopes from smoothing splines. Of 24 settings, it keeps the one whose simulation
retraces the given trajectory best. Those settings, and Sapwood's defaults, were tuned on the
odd-numbered systems only.
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pysindy
import sympy
from measuring import resumable, show
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline, make_smoothing_spline
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from sapwood import SymbolicODE

MOST_EVALUATIONS = 100_000
THRESHOLDS = (0.001, 0.01, 0.03, 0.1)
COST_OF_A_TERM = 1e-4  # in R², so that of near ties PySINDy keeps the sparsest


def integrated(rates, start, times, tolerance=1e-10, most=MOST_EVALUATIONS):
    """By (time, state), or None if it fails."""
    count = itertools.count()

    def bounded(t, x):
        if next(count) > most or not np.abs(x).max() < 1e10:
            raise ArithmeticError
        return rates(x)

    try:
        span = times[0], times[-1]
        found = solve_ivp(
            bounded, span, start, "LSODA", times, rtol=tolerance, atol=tolerance / 100
        )
    except ArithmeticError:
        return None
    return found.y.T if found.success and np.isfinite(found.y).all() else None


def r2(truth, found):
    return -np.inf if found is None else r2_score(truth, found, multioutput="variance_weighted")


def as_function(expressions):
    return sympy.lambdify([sympy.symbols(f"x0:{len(expressions)}")], expressions, "numpy")


def by_sapwood(times, values):
    frame = pd.DataFrame(values).add_prefix("x").assign(t=times)
    model = SymbolicODE(n_jobs=1, random_state=0).fit(frame, time="t")
    return [formula.sympy() for formula in model.formulas_]


def slopes_by_spline(times, column):
    """Smoothed by cross-validation, unless the values are so exact that it could only do harm."""
    is_exact = np.median(np.abs(np.diff(column, 6))) < 1e-3 * np.median(np.abs(column))
    spline = (
        make_interp_spline(times, column, 5) if is_exact else make_smoothing_spline(times, column)
    )
    return spline(times), spline(times, 1)


def by_pysindy(times, values):
    smooth, slopes = np.transpose([slopes_by_spline(times, one) for one in values.T], (1, 2, 0))
    fits = []
    for degree, has_waves, threshold in itertools.product((1, 2, 3), (0, 1), THRESHOLDS):
        library = pysindy.PolynomialLibrary(degree)
        library = library + pysindy.FourierLibrary() if has_waves else library
        model = pysindy.SINDy(pysindy.STLSQ(threshold), library).fit(smooth, times, x_dot=slopes)
        terms = [sympy.sympify(name.replace(" ", "*")) for name in model.get_feature_names()]
        rates = [sympy.Add(*(row * terms)) for row in model.coefficients()]
        retraced = integrated(as_function(rates), smooth[0], times, 1e-6, MOST_EVALUATIONS // 10)
        cost = COST_OF_A_TERM * np.count_nonzero(model.coefficients())
        fits.append((r2(values, retraced) - cost, rates))
    return max(fits, key=lambda fit: fit[0])[1]


METHODS = {"sapwood": by_sapwood, "pysindy": by_pysindy}


def fit_once(system, noise, method):
    times = np.linspace(*system["t_span"], system["n_points"])
    law = as_function(sympy.sympify(system["rhs"]))
    seen, new = (integrated(law, start, times) for start in system["initial_conditions"])
    seen = seen * (1 + noise * np.random.default_rng([0, system["id"]]).normal(size=seen.shape))
    started = time.process_time()
    rates = METHODS[method](times, seen)
    seconds = time.process_time() - started
    is_whole = len(rates) == new.shape[1]
    score = r2(new, integrated(as_function(rates), new[0], times) if is_whole else None)
    return {"r2": score, "seconds": seconds, "rates": [str(rate) for rate in rates]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", type=Path)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--noise", nargs="+", type=float, default=[0.0, 0.05])
    parser.add_argument("--ids", nargs="+", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    systems = json.loads(options.systems.read_text("utf-8"))
    runs = [
        ({"method": method, "noise": noise, "id": system["id"]}, (system, noise, method))
        for method, noise, system in itertools.product(options.methods, options.noise, systems)
        if not options.ids or system["id"] in options.ids
    ]
    with threadpool_limits(1):
        times = np.linspace(0, 1, 20)
        by_sapwood(times, np.exp(times)[:, None])  # compiles the kernels
        results = resumable("odes", fit_once, runs)
    results = results.assign(holds=results.r2 > 0.9, half=np.where(results.id % 2, "odd", "even"))
    counts = results.pivot_table("holds", ["noise", "method"], "half", "sum")
    show("Systems that hold from a new start", counts.assign(all=counts.sum(axis=1)))
    seconds = results.groupby(["noise", "method"]).seconds
    show("CPU seconds for a system", seconds.agg(["median", "max"]))


if __name__ == "__main__":
    main()
