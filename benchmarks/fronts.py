"""Record the fronts that fixed seeds give, to show that a change to the code leaves them alone.

Run it before and after the change, with the same file:

    python benchmarks/fronts.py fronts.json [DATA]

The first run writes the file, and later runs compare with it. DATA is a folder with
`regression/` and `classification/` tables, of which every fifth is added. Fronts depend on the
processor's rounding, so a record holds on one machine only.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood import (
    Constraints,
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicFeatures,
    SymbolicRegressor,
    Units,
)


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


def weighted(y, prediction, weight):
    return weight * (y - prediction) ** 2


def softplus(x):
    return np.log(1 + np.exp(x))


def table(n_rows, noise=0.1):
    rng = np.random.default_rng(n_rows)
    X = pd.DataFrame(rng.uniform(0.5, 3, (n_rows, 4)), columns=list("abcd"))
    return X, 2.5 * X.a * X.b / (0.7 + X.c) + np.log(X.d) + noise * rng.normal(size=n_rows)


def cases():
    """Each is a name, an estimator, and the arguments of its `fit`."""
    X, y = table(200)
    weights, X_val, y_val = np.linspace(0.1, 3, 200), *table(80)
    outliers = y.where(y.index % 37 > 0, 900.0)
    text = X.assign(metal=np.array(["iron", "tin", "lead"])[X.index % 3])
    regressor = SymbolicRegressor
    for n_rows in (8, 30, 200, 1500, 30_000):
        yield f"{n_rows} rows", regressor(), table(n_rows), {}
    yield "exact", regressor(), table(200, noise=0), {}
    yield "noise", regressor(), (X, np.random.default_rng(0).normal(size=200)), {}
    yield "constant", regressor(), (X, 0 * y + 3), {}
    for loss in ("absolute", "huber", "relative", pinball, weighted):
        name = getattr(loss, "__name__", loss)
        yield name, regressor(loss=loss), (X, y + 2, weights), {}
        yield f"{name}, outliers", regressor(loss=loss), (X, outliers + 2), {}
    yield "outliers", regressor(), (X, outliers), {}
    yield "weights", regressor(), (X, y, weights), {}
    yield "text", regressor(), (text, y + 4 * (text.metal == "tin")), {}
    yield "validation", regressor(), (X, y), {"X_val": X_val, "y_val": y_val}
    for loss in ("squared", "absolute"):
        model = regressor(loss=loss, template="p*a*b/(q + c)")
        yield f"groups, {loss}", model, (X, outliers), {"groups": X.index // 10}
    yield "start", regressor(start="2*a*b/(1 + c)"), (X, y), {}
    yield "small", regressor(max_size=9, operators="+ * /"), (X, y), {}
    yield "own operator", regressor(operators=["+", "*", softplus]), (X, y), {}
    shape = Constraints(required="d", rising="a", falling="c", forbidden_nestings={"exp": "exp"})
    yield "constraints", regressor(constraints=shape), (X, y), {}
    lengths = {"a": "m", "b": "m", "c": "s", "d": "s"}
    for loss in ("squared", "absolute"):
        model = regressor(units=Units(lengths, "m/s"), loss=loss)
        yield f"units, {loss}", model, (X, X.a * X.b / (X.a + X.b) / X.c + y / 500), {}
    for n_rows in (40, 400, 12_000):
        inputs, score = table(n_rows, noise=1)
        yield f"two classes, {n_rows} rows", SymbolicClassifier(), (inputs, score > 4), {}
        yield f"four classes, {n_rows} rows", SymbolicClassifier(), (inputs, score // 3 % 4), {}
    yield "balanced", SymbolicClassifier(class_weight="balanced"), (X, y > 7, weights), {}
    yield "features", SymbolicFeatures(), (X, y), {}
    yield "features of classes", SymbolicFeatures(), (X, y > 4), {}
    for fitness in ("error", "bs"):
        yield f"classic, {fitness}", GeneticRegressor(fitness=fitness), (X, y), {}
        yield f"classic classes, {fitness}", GeneticClassifier(fitness=fitness), (X, y > 4), {}
    for folder in sys.argv[2:]:
        for kind, task in ((regressor, "regression"), (SymbolicClassifier, "classification")):
            for path in sorted(Path(folder, task).glob("*.csv"))[::5]:
                frame = pd.read_csv(path)
                yield path.stem, kind(), (frame.iloc[:, :-1], frame.iloc[:, -1]), {}


def record(model, arguments, keywords):
    budget = {"effort": 0.15} if "effort" in model.get_params() else {"n_generations": 15}
    model.set_params(random_state=0, **budget).fit(*arguments, **keywords)
    found = {
        "formula": str(getattr(model, "formulas_", None) or model.formula_),
        "history": model.history_.drop(columns="seconds").to_csv(),
        "front": model.front_.to_csv() if hasattr(model, "front_") else None,
        "templates": model.templates_.to_csv() if hasattr(model, "templates_") else None,
    }
    if hasattr(model, "intervals") and not keywords and len(arguments[1]) <= 400:
        constants = model.intervals(*arguments).constants()
        found["intervals"] = constants[["value", "low", "high"]].to_csv()
    return found


def main():
    warnings.simplefilter("ignore", UserWarning)
    path = Path(sys.argv[1])
    found = {name: record(*case) for name, *case in cases()}
    if not path.exists():
        path.write_text(json.dumps(found, indent=1))
        print(f"Recorded {len(found)} fits.")
        return
    recorded = json.loads(path.read_text())
    changes = [
        f"{name}: {part}"
        for name, parts in recorded.items()
        for part in parts
        if found[name][part] != parts[part]
    ]
    print(*changes, f"{len(changes)} changes in {len(recorded)} fits.", sep="\n")
    sys.exit(bool(changes))


if __name__ == "__main__":
    main()
