"""Plain GP's evaluation rate beside Operon's, gplearn's and DEAP's, and what its options cost.

    python benchmarks/speed.py FOLDER [rate] [python] [threads] [bootstrap] [compile]

The rate is nodes × rows of all individuals scored, per CPU second of the whole fit, on one thread.
It is measured on the GPLL paper's twelve problems, and on five of the folder's CSV files, whose
last column is the target. Another surface follows, which is not in the mean. It takes about five
minutes. Without a part's name, only `rate` runs. Use an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import timed
from peers import deap_node_count, gplearn_for_speed, operon_for_speed
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from sapwood import GeneticRegressor
from sapwood.studies.catalog import SUITES

OPERATORS = "add sub mul div sin cos exp log"


def problem(n_rows, seed):
    """F9 of the GPLL paper, with any number of rows."""
    X = np.random.default_rng(seed).uniform(-3, 3, (n_rows, 2))
    x, z = X.T
    return X, x**4 - x**3 + z**2 / 2 - z


def five_tables(folder):
    """Of five groups by rows, the narrowest table and the widest by turns. `fri_` is synthetic."""
    paths = sorted(path for path in folder.glob("*.csv") if not path.name.startswith("fri_"))
    tables = {path.stem: pd.read_csv(path).to_numpy(dtype=float) for path in paths}
    groups = np.array_split(sorted(tables, key=lambda name: len(tables[name])), 5)
    for pick, group in zip((min, max, min, max, min), groups, strict=True):
        name = pick(group, key=lambda name: tables[name].shape[1])
        yield name, tables[name]


def problems(folder):
    """Each problem's name, and a function that gives its training rows for a seed."""
    for law in SUITES["gpll"]:
        yield law.name, lambda seed, law=law: law.sample(seed).train
    for name, table in five_tables(folder):
        yield name, lambda seed, table=table: (table[:, :-1], table[:, -1])


def surface(n_rows, seed):
    X = np.random.default_rng(seed).uniform(-2, 2, (n_rows, 3))
    x, z, w = X.T
    return X, x * z + np.sin(w) * np.exp(-(x**2) / 2)


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


# Each of these fits once, and returns the seconds taken and the nodes of all individuals scored.


def sapwood(X, y, seed):
    model = GeneticRegressor(sampling=None, operators=OPERATORS, random_state=seed)
    return cpu_seconds(model.fit, X, y), model.history_.row_evaluations.iloc[-1] / len(y)


def operon(X, y, seed):
    symbols = ",".join([*OPERATORS.replace("log", "logabs").split(), "variable"])
    model = operon_for_speed(seed, symbols)
    seconds = cpu_seconds(model.fit, X, y)
    mean_length = np.mean([individual.Genotype.Length for individual in model.individuals_[:500]])
    return seconds, model.stats_["evaluation_count"] * mean_length


def gplearn(X, y, seed):
    model = gplearn_for_speed(seed, OPERATORS.split())
    return cpu_seconds(model.fit, X, y), 500 * sum(model.run_details_["average_length"])


def deap(X, y, seed):
    start = time.process_time()
    nodes = deap_node_count(seed, OPERATORS.split(), X, y)
    return time.process_time() - start, nodes


def run(library, sample, seed):
    """The seconds of a fit, and the billions of nodes × rows that it scored."""
    X, y = map(np.array, sample(seed))
    seconds, nodes = library(X, y, seed)
    return seconds, nodes * len(y) / 1e9


def summary(runs):
    """The mean seconds of a fit, and the rate."""
    seconds, billions = np.mean(runs, axis=0)
    return seconds, billions / seconds


def print_row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else cell for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_head(*names):
    print()
    print_row(*names)
    print("|---" + "|---:" * (len(names) - 1) + "|")


def compare(name, sample):
    """By turns, with five of Sapwood's fits for each of Operon's. Large tables get one turn."""
    shape, own, peer = sample(0)[0].shape, [], []
    for turn in range(3 if shape[0] < 2000 else 1):
        own += [run(sapwood, sample, seed) for seed in range(5 * turn, 5 * turn + 5)]
        peer.append(run(operon, sample, turn))
    own, peer = summary(own), summary(peer)
    print_row(name, "{:,} × {}".format(*shape), *own, *peer, own[1] / peer[1])
    return own[1] / peer[1]


def rate(folder):
    figures = "Sapwood: seconds", "Rate", "Operon: seconds", "Rate", "Times Operon's rate"
    print_head("Problem", "Rows × columns", *figures)
    ratios = [compare(*problem) for problem in problems(folder)]
    print_row("Geometric mean", *[""] * 5, gmean(ratios))
    print_row("Worst", *[""] * 5, min(ratios))
    for n_rows in (400, 4000):
        compare("`x*z + sin(w)*exp(-x**2/2)`", partial(surface, n_rows))


def python():
    print_head("F9, one seed", "Seconds", "Rate")
    for library in (sapwood, gplearn, deap):
        print_row(library.__name__, *summary([run(library, partial(problem, 400), 0)]))


def threads():
    print_head("Rows of F9", "Seconds on 1 thread", "On 2", "Speed-up")
    models = [GeneticRegressor(sampling=None, n_jobs=n, random_state=0) for n in (1, 2)]
    for n_rows, repeats in {400: 15, 4000: 5, 100_000: 2}.items():
        X, y = problem(n_rows, 0)
        one, two = np.min([[timed(m.fit, X, y) for m in models] for _ in range(repeats)], axis=0)
        print_row(f"{n_rows:,}", one, two, one / two)


def bootstrap():
    """Each kind of fitness scores and breeds the same population, generation after generation."""
    from sapwood.gp.bootstrap import Fitness
    from sapwood.kernels.randomness import new_stream
    from sapwood.kernels.trees.evaluator import Evaluator
    from sapwood.kernels.trees.forest import Forest
    from sapwood.kernels.trees.variation import Rules
    from sapwood.losses import LOSSES
    from sapwood.operators import find_operators

    rng = np.random.default_rng(0)
    operators, stream = find_operators("+ - * pdiv"), new_stream(rng)
    rules = Rules(np.full(4, 2), np.arange(2), True, -5.0, 5.0, 1e3, 17, 5, 0.8, 0.2)

    def generation(forest, evaluator, fitness):
        moments = evaluator.moments(forest)
        return forest.breed(fitness(*moments, evaluator.n_rows), 1, rules, stream)[0]

    print_head("A generation's time over plain fitness's", "Rows", "10 replicates", "50")
    for loss in (LOSSES["zero_one"](), LOSSES["absolute"]()):
        for n_rows in (150, 4000):
            X, y = problem(n_rows, 0)
            classes = loss.counts_errors
            y = np.sign(y + rng.normal(-10, 15, n_rows)) if classes else y
            evaluator = Evaluator(X, operators, np.float32, y, loss)
            kinds = {"plain": ("error", 2), "10 replicates": ("bs", 10), "50": ("bs", 50)}
            baseline = 0.5 if classes else np.abs(y).mean()
            fitness = {name: Fitness(*kind, baseline, classes, rng) for name, kind in kinds.items()}
            forest = Forest.plant(np.arange(500) // 2 % 5 + 2, rules, stream)
            seconds = dict.fromkeys(kinds, 0.0)
            for _ in range(200):
                for name in rng.permutation(list(kinds)):
                    seconds[name] += timed(generation, forest, evaluator, fitness[name])
                forest = generation(forest, evaluator, fitness["10 replicates"])
            plain, *others = seconds.values()
            print_row(loss.name, f"{n_rows:,}", *(one / plain for one in others))


def compile():
    print_head("Seconds to import and fit 30 rows", "First process", "Second")
    for estimator in ("GeneticRegressor()", "GeneticClassifier()"):
        script = f"from sapwood import *; {estimator}.fit([[i] for i in range(30)], [0, 1] * 15)"
        with tempfile.TemporaryDirectory() as folder:
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "check": True}
            command = [sys.executable, "-c", script]
            print_row(estimator, *(timed(subprocess.run, command, **options) for _ in range(2)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["rate"])
    options = parser.parse_args()
    parts = {part.__name__: part for part in (python, threads, bootstrap, compile)}
    parts["rate"] = lambda: rate(options.folder)
    with threadpool_limits(1):
        sapwood(*problem(50, 0), 0)  # loads the kernels
        for name in options.parts:
            parts[name]()
