"""CPU seconds for every feature, on short, long and wide tables, in a fresh process for each table.

    python benchmarks/breadth.py [ROWSxCOLUMNS ...] [--parts numbers untidy laboratory dynamics]

The searches get a tenth of their default effort, and classic GP 10 generations, so that the figures
show what lies around a search.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cpu_timed, in_fresh_process, show
from mixed import mixed_table
from scipy.integrate import odeint

import sapwood
from sapwood.formula.export import LANGUAGES
from sapwood.report import write_dynamics_report, write_report

SHAPES = ["30x5", "3000x5", "300000x5", "3000x500"]
NARROW = 20  # wider tables are only of numbers
QUICK = {"effort": 0.1, "random_state": 0}


def softplus(a):
    return np.logaddexp(0, a)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


def fresh_table(n_rows, n_columns):
    rng = np.random.default_rng()
    X = pd.DataFrame(rng.uniform(0.5, 3, (n_rows, n_columns))).add_prefix("c")
    a, b, c = (X.iloc[:, position % n_columns] for position in range(3))
    y = a * np.sin(2 * b) + 3 / (1 + c) + rng.normal(0, 0.2, n_rows)
    return X, y, pd.qcut(y, 3, labels=["low", "middle", "high"]).astype(str)


def fits(X, y, classes):
    regressor, classic = partial(sapwood.SymbolicRegressor, **QUICK), {"n_generations": 10}
    cases = {
        f"regressor, {name}": regressor(loss=name) for name in ("squared", "absolute", "huber")
    }
    cases |= {
        "regressor, own loss": regressor(loss=pinball),
        "regressor, own operator": regressor(operators=["+", "*", "/", softplus]),
        "regressor, template": regressor(template="k*c0/(m + c0)"),
        "regressor, trend": regressor(constraints=sapwood.Constraints(rising="c0")),
        "regressor, units": regressor(units=sapwood.Units(dict.fromkeys(X, "m"), "m")),
        "features": sapwood.SymbolicFeatures(**QUICK),
        "classic regressor": sapwood.GeneticRegressor(**classic),
    }
    return {name: (model, y) for name, model in cases.items()} | {
        "regressor, relative": (regressor(loss="relative"), y + 5),
        "classifier, two": (sapwood.SymbolicClassifier(**QUICK), classes == "low"),
        "classifier, three": (sapwood.SymbolicClassifier(**QUICK), classes),
        "classic classifier": (sapwood.GeneticClassifier(**classic), classes == "low"),
    }


def uses(cases, X, y, classes, folder):
    model, robust = cases["regressor, squared"][0], cases["regressor, absolute"][0]
    classifier, saved = cases["classifier, three"][0], folder / "model.json"
    return {
        "predict": lambda: model.predict(X),
        "predict_proba": lambda: classifier.predict_proba(X),
        "transform": lambda: cases["features"][0].transform(X),
        "intervals": lambda: model.intervals(X, y),
        "intervals, absolute": lambda: robust.intervals(X, y),
        "intervals, classes": lambda: classifier.intervals(X, classes),
        "intervals and their predict": lambda: model.intervals(X, y).predict(X),
        "stability, 2 resamples": lambda: model.stability(X, y, n_resamples=2),
        "all exports": lambda: [model.formula_.export(to) for to in LANGUAGES],
        "save": lambda: model.save(saved),
        "load": lambda: sapwood.load(saved),
        "report": lambda: write_report(model, X, y, folder / "report.html"),
        "report, classes": lambda: write_report(classifier, X, classes, folder / "report.html"),
    }


def command(*arguments):
    line = [sys.executable, "-m", "sapwood", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def searching(name, table, folder, *options):
    """The command of this name, on a table that is written now."""
    table.to_parquet(path := folder / f"{len(list(folder.iterdir()))}.parquet")
    effort = () if "--formula" in options else ("--effort", QUICK["effort"])
    return command(name, path, *options, *effort, "--jobs", 1, "--out", folder / "fitted.json")


def commands(X, y, folder):
    X.to_parquet(new := folder / "new.parquet")
    model = folder / "fitted.json"
    return {
        "sapwood fit": searching("fit", X.assign(y=y), folder, "--target", "y"),
        "sapwood predict": command("predict", model, new, "--out", folder / "p.parquet"),
        "sapwood export": command("export", model, "--to", "sql"),
    }


def numbers(n_rows, n_columns, folder):
    X, y, classes = fresh_table(n_rows, n_columns)
    cases = fits(X, y, classes)
    steps = {name: partial(model.fit, X, target) for name, (model, target) in cases.items()}
    return steps | uses(cases, X, y, classes, folder) | commands(X, y, folder)


def untidy(n_rows, n_columns, folder):
    """Gaps, labels and a date; counts, amounts, quantiles and groups."""
    X, y = mixed_table(n_rows, n_columns + 3, 0)
    rng, regressor = np.random.default_rng(0), partial(sapwood.SymbolicRegressor, **QUICK)
    years, clinics = rng.uniform(0.5, 2, n_rows), rng.integers(n_rows // 3, size=n_rows)
    counts, amounts = rng.poisson(years * np.exp(y / 3)), rng.gamma(4, np.exp(y / 3))
    model, of_counts, page = regressor(), regressor(loss="poisson"), folder / "report.html"
    roles = "--target", "y", "--exposure", "years", "--group", "clinic"
    return {
        "regressor": lambda: model.fit(X, y),
        "regressor, poisson with exposure": lambda: of_counts.fit(X, counts, exposure=years),
        "regressor, gamma": lambda: regressor(loss="gamma").fit(X, amounts),
        "regressor, quantile": lambda: regressor(loss="quantile", quantile=0.9).fit(X, y),
        "regressor, groups": lambda: regressor().fit(X, y, groups=clinics),
        "classifier": lambda: sapwood.SymbolicClassifier(**QUICK).fit(X, y > y.median()),
        "predict": lambda: model.predict(X),
        "intervals": lambda: model.intervals(X, y),
        "intervals, poisson": lambda: of_counts.intervals(X, counts),
        "SQL export": lambda: model.formula_.export("sql"),
        "report": lambda: write_report(model, X, y, page),
        "report, poisson": lambda: write_report(of_counts, X, counts, page, exposure=years),
        **commands(X, y, folder),
        "sapwood fit --exposure --group": searching(
            "fit", X.assign(y=counts, years=years, clinic=clinics), folder, *roles
        ),
    }


def laboratory(n_rows, n_columns, folder):
    """A saturation curve, in one experiment or in many."""
    rng, count = np.random.default_rng(0), round(n_rows**0.5 / 2)
    runs, X = np.arange(n_rows) % count, pd.DataFrame({"x": rng.uniform(0.1, 8, n_rows)})
    y = rng.normal(10 * X["x"] / (1.5 + X["x"]), 0.1)
    each, ys = X.assign(run=runs), y * rng.uniform(0.5, 2, count)[runs]
    text, page, (wide, sums, _) = "a*x/(b + x)", folder / "report.html", fresh_table(n_rows, 3)
    one, many = sapwood.FormulaRegressor(text), sapwood.FormulaRegressor(text, by="run")
    found, by = sapwood.SymbolicRegressor(by="run", **QUICK), ("--target", "y", "--by", "run")
    functions = sapwood.SymbolicRegressor(template="c0*f(c1) + g(c2)", **QUICK)
    return {
        "given formula": lambda: one.fit(X, y),
        "given formula, by": lambda: many.fit(each, ys),
        "bootstrap": lambda: one.intervals(X, y, bootstrap=True),
        "bootstrap, by": lambda: many.intervals(each, ys, bootstrap=True),
        "search, by": lambda: found.fit(each, ys),
        "unknown functions": lambda: functions.fit(wide, sums),
        "report, given formula": lambda: write_report(one, X, y, page),
        "report, by": lambda: write_report(found, each, ys, page),
        "sapwood fit --formula": searching(
            "fit", X.assign(y=y), folder, *by[:2], "--formula", text
        ),
        "sapwood fit --by": searching("fit", each.assign(y=ys), folder, *by),
        "sapwood fit --template": searching(
            "fit", wide.assign(y=sums), folder, *by[:2], "--template", functions.template
        ),
    }


def dynamics(n_rows, n_columns, folder):
    """Predators and prey, with noise."""
    t = np.linspace(0, 10, n_rows)
    states = odeint(lambda s, _: [s[0] * (1.1 - 0.4 * s[1]), s[1] * (0.3 * s[0] - 0.9)], [5, 2], t)
    table = pd.DataFrame(np.random.default_rng(0).normal(states, 0.02), columns=[*"xy"]).assign(t=t)
    model = sapwood.SymbolicODE(**QUICK)
    return {
        "SymbolicODE": lambda: model.fit(table),
        "simulate": lambda: model.simulate([5, 2], t),
        "intervals": lambda: model.intervals().constants(),
        "report": lambda: write_dynamics_report(model, table, folder / "report.html"),
        "sapwood dynamics": searching("dynamics", table, folder, "--time", "t"),
    }


PARTS = {part.__name__: part for part in (numbers, untidy, laboratory, dynamics)}


def time_part(part, n_rows, n_columns):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        steps = PARTS[part](n_rows, n_columns, Path(folder))
        X, y, classes = fresh_table(30, 2)
        sapwood.SymbolicRegressor(effort=0.001).fit(X, y)  # loads the kernels
        for model, target in fits(X, y, classes).values() if part == "numbers" else ():
            model.fit(X, target)
        return {name: cpu_timed(step) for name, step in steps.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        columns = {
            shape: in_fresh_process(time_part, part, *map(int, shape.split("x")))
            for shape in options.shapes
            if part == "numbers" or int(shape.split("x")[1]) <= NARROW
        }
        show(f"CPU seconds, by rows and columns: {part}", pd.DataFrame(columns))
