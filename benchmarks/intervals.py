"""How often 95% intervals hold the truth, by simulation, when the form is right.

python benchmarks/intervals.py
"""

import joblib
import numpy as np
import pandas as pd
from measuring import show

from sapwood import Formula
from sapwood.data import Data
from sapwood.fitting.constants import fit_constants, inexact_constants
from sapwood.fitting.intervals import bootstrap
from sapwood.losses.regression import Squared

LAW = Formula.parse("0.012*x0/(x0 + 0.83)", ["x0"])
N_TRIALS = 200


def trial(n_rows, is_even, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.05, 6, (n_rows + 200, 1))
    curve = LAW(X)
    y = curve + rng.normal(size=len(X)) * (3e-4 if is_even else 0.03 * curve)
    sample = Data.of(X[:n_rows], y[:n_rows], ["x0"])
    loss = Squared().scaled_to(sample)
    fit = fit_constants(LAW.nodes, free := inexact_constants(LAW.nodes), sample, loss)
    found = bootstrap(Formula(tuple(fit.nodes), LAW.columns), sample, loss, 400, rng)
    truth = pd.Series([LAW.nodes[position] for position in free])
    constants, new = found.constants(), found.predict(X[n_rows:])
    return {
        "constants": truth.between(constants.low, constants.high).mean(),
        "curve": pd.Series(curve[n_rows:]).between(new.mean_low, new.mean_high).mean(),
        "new rows": pd.Series(y[n_rows:]).between(new.low, new.high).mean(),
    }


if __name__ == "__main__":
    rows = {}
    for n_rows in (10, 30, 200):
        for noise, is_even in (("even", True), ("3% of the value", False)):
            trials = (joblib.delayed(trial)(n_rows, is_even, seed) for seed in range(N_TRIALS))
            rows[n_rows, noise] = pd.DataFrame(joblib.Parallel(-1)(trials)).mean()
    show(f"Coverage for {LAW}, by rows and noise", pd.DataFrame(rows).T)
