"""One form for many experiments, and intervals for later rows of a series.

    python benchmarks/experiments.py FOLDER [--seeds 3] [--parts forms series]

FOLDER has R's data sets as `theoph.csv`, `dnase.csv`, `indometh.csv` and `loblolly.csv`, and the
Mauna Loa record of Keeling and Whorf as `co2_weekly.csv`.

"forms" sets `SymbolicRegressor(by=...)` beside the accepted model, which lmfit fits to each
experiment. "left out" is the RMS error on rows that are left out in turn, other than each
experiment's first and last. Sapwood's form was chosen on all rows, which favours it there.

"series" fits the rows before a year, and counts how many of the next ten years' lie in the 95%
band, with and without the allowance for correlated errors.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import show
from nist import by_lmfit

from sapwood import Formula, FormulaRegressor, SymbolicRegressor
from sapwood.fitting.correlation import Correlation

ACCEPTED = {
    "theoph": ("Subject", "Time", "conc", "a*(exp(-b*Time) - exp(-c*Time))", [10, 0.1, 1.5]),
    "dnase": ("Run", "conc", "density", "d + a/(1 + (b/conc)**c)", [2.4, 4, 1, 0.01]),
    "indometh": ("Subject", "time", "conc", "a*exp(-b*time) + c*exp(-d*time)", [3, 2.5, 0.6, 0.3]),
    "loblolly": ("Seed", "age", "height", "a + (b - a)*exp(-c*age)", [100, -8, 0.04]),
}
SEASONAL = "a + b*T + c*T**2 + d*sin(2*pi*T) + e*cos(2*pi*T) + f*sin(4*pi*T) + g*cos(4*pi*T)"


def errors(predict, table, by, x, y):
    """`predict` takes the rows to fit and the rows to predict. A fold has one of each group."""
    places = table.groupby(by)[x].rank(method="first")
    missed = [
        predict(table[places != place], table[places == place]) - table[y][places == place]
        for place in range(2, int(places.max()))
    ]
    fitted = predict(table, table) - table[y]
    return {"RMS": np.mean(fitted**2) ** 0.5, "left out": np.mean(pd.concat(missed) ** 2) ** 0.5}


def forms(table, by, x, y, accepted, start, n_seeds):
    def by_experiment(train, test):
        guess = dict(zip("abcd", start, strict=False))
        groups = train.groupby(by)
        fits = pd.DataFrame({k: by_lmfit(accepted, g[[x]], g[y], guess, 0)[0] for k, g in groups}).T
        return Formula.parse(accepted)(test.join(fits, on=by))

    peer = errors(by_experiment, table, by, x, y)
    yield {"ratio": 1.0} | peer | {"own": len(start), "shared": 0, "form": f"lmfit: {accepted}"}
    for seed in range(n_seeds):
        began = time.process_time()
        model = SymbolicRegressor(by=by, random_state=seed).fit(table.drop(columns=y), table[y])
        seconds, given = time.process_time() - began, FormulaRegressor(model.formula_)

        def refitted(train, test, given=given):
            return given.fit(train[[by, x]], train[y]).predict(test[[by, x]])

        own = errors(refitted, table, by, x, y) | {"RMS": (model.chi_square_ / len(table)) ** 0.5}
        yield (
            {"ratio": own["RMS"] / peer["RMS"]}
            | own
            | {
                "own": len(model.effects_),
                "shared": len(model.shared_),
                "form": str(model.form_),
                "best on front": model.front_["train_loss"].min() ** 0.5 / peer["RMS"],
                "seconds": seconds,
            }
        )


def series(table, n_seeds):
    given = FormulaRegressor(SEASONAL.replace("T", "years[date]"))
    searches = {f"search {seed}": SymbolicRegressor(random_state=seed) for seed in range(n_seeds)}
    for name, model in ({"quadratic and harmonics": given} | searches).items():
        for year in (1975, 1983, 1991):
            early = table[table["date"] < str(year)]
            later = table[table["date"].between(str(year), str(year + 10))]
            found = model.fit(early[["date"]], early["co2"]).intervals(
                early[["date"]], early["co2"]
            )
            row = {"model": name, "before": year}
            for kind, one in (
                ("plain", replace(found, correlation=Correlation())),
                ("widened", found),
            ):
                band = one.predict(later[["date"]])
                row[kind] = later["co2"].between(band["low"], band["high"]).mean()
                row[f"{kind} width"] = (band["high"] - band["low"]).median()
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", default=["forms", "series"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, case in ACCEPTED.items() if "forms" in arguments.parts else ():
        table = pd.read_csv(arguments.folder / f"{name}.csv")
        show(name, pd.DataFrame(forms(table, *case, arguments.seeds)))
    if "series" in arguments.parts:
        table = pd.read_csv(arguments.folder / "co2_weekly.csv")
        show("Later rows in a 95% band", pd.DataFrame(series(table, arguments.seeds)))


if __name__ == "__main__":
    main()
