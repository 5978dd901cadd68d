"""How close a fit to a few points comes to the true curve.

    python benchmarks/curves.py CURVES.csv [--methods sapwood spline ...]

CURVES.csv has the columns `name`, `formula` (in x), `low`, `high` and `spacing` ("even" or "log").
Each curve gets 8, 12 and 24 points with Gaussian noise of 2% of its range, two seeds, and the
default budget. The error is the RMS distance from the true curve, on 200 points in the range and
50 in the next quarter of it. It is divided by the error of the true form, with its decimal
constants fitted to the same points. The method "unnamed" is Sapwood without its standard curves.
"""

import argparse
import re
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from measuring import show
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import least_squares

from sapwood import Formula, SymbolicRegressor

DECIMAL = re.compile(r"\d+\.\d+")


def spaced(curve, shares):
    if curve.spacing == "log":
        return curve.low * (curve.high / curve.low) ** shares
    return curve.low + (curve.high - curve.low) * shares


def true_form(curve, x, y):
    start, names = np.array(DECIMAL.findall(curve.formula), float), iter("abcdefgh")
    form = Formula.parse(DECIMAL.sub(lambda _: next(names), curve.formula))

    def values(factors, x):
        return form(pd.DataFrame({"x": x} | dict(zip("abcdefgh", factors * start, strict=False))))

    best = least_squares(lambda c: np.nan_to_num(values(c, x) - y, nan=1e6), np.ones(len(start))).x
    return lambda new: values(best, new)


def fit_once(curve, n_points, seed, method):
    warnings.simplefilter("ignore")
    law, x = Formula.parse(curve.formula, ["x"]), spaced(curve, np.linspace(0, 1, n_points))
    beyond = curve.high + (curve.high - curve.low) * np.linspace(0, 0.25, 51)[1:]
    new = np.append(spaced(curve, np.linspace(0, 1, 200)), beyond)
    truth, rng = law(new[:, None]), np.random.default_rng([seed, n_points, len(curve.formula)])
    y = law(x[:, None]) + rng.normal(0, 0.02 * np.ptp(truth[:200]), n_points)
    if method == "spline":
        text, predicted = "", make_smoothing_spline(x, y)(new)
    else:
        model = SymbolicRegressor(random_state=seed)
        with (
            patch("sapwood.search.enumeration.STANDARD_CURVES", ())
            if method == "unnamed"
            else nullcontext()
        ):
            model.fit(x[:, None], y)
        text, predicted = str(model.formula_), model.predict(new[:, None])
    own, best = (
        np.sqrt(np.mean((p - truth) ** 2)) for p in (predicted, true_form(curve, x, y)(new))
    )
    ratio = np.nan_to_num(own / best, nan=np.inf)
    return {
        "curve": curve.name,
        "points": n_points,
        "method": method,
        "ratio": ratio,
        "formula": text,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("--methods", nargs="+", default=["sapwood", "unnamed", "spline"])
    options = parser.parse_args()
    tasks = [
        joblib.delayed(fit_once)(curve, n_points, seed, method)
        for method in options.methods
        for _, curve in pd.read_csv(options.curves, index_col="name").iterrows()
        for n_points in (8, 12, 24)
        for seed in (0, 1)
    ]
    results = pd.DataFrame(joblib.Parallel(-1)(tasks))  # the budget does not depend on the clock
    show("Median ratio", results.pivot_table("ratio", "curve", "method", "median"))
    shares = results.assign(at_most_2=results.ratio <= 2, over_5=results.ratio > 5)
    show("Share of fits", shares.groupby("method")[["at_most_2", "over_5"]].mean())


if __name__ == "__main__":
    main()
