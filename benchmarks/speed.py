"""Plain GP's evaluation rate beside Operon's, gplearn's and DEAP's, and what its options cost.

    python benchmarks/speed.py [rate] [threads] [bootstrap] [compile]

The rate is nodes × rows of all individuals scored, per second of the whole fit, on one thread.
Run it on an idle machine. Peak memory is measured on Unix only.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from measuring import in_fresh_process, show, timed
from peers import deap_node_count, gplearn_for_speed, operon_for_speed

OPERATOR_SETS = {"full": "add sub mul div sin cos exp log", "arithmetic": "add sub mul div"}
SEEDS = {400: range(5), 4000: range(3), 100_000: range(1)}


def problem(n_rows, seed):
    """F9 of the GPLL paper."""
    X = np.random.default_rng(seed).uniform(-3, 3, (n_rows, 2))
    x, z = X.T
    return X, x**4 - x**3 + z**2 / 2 - z


# Each of these fits once, and returns the seconds taken and the nodes of all individuals scored.


def sapwood(X, y, operators, seed, n_jobs=1):
    from sapwood import GeneticRegressor

    model = GeneticRegressor(sampling=None, operators=operators, n_jobs=n_jobs, random_state=seed)
    return timed(model.fit, X, y), model.history_.row_evaluations.iloc[-1] / len(y)


def operon(X, y, operators, seed):
    symbols = ",".join([*operators.replace("log", "logabs").split(), "variable"])
    model = operon_for_speed(seed, symbols)
    seconds = timed(model.fit, X, y)
    mean_length = np.mean([individual.Genotype.Length for individual in model.individuals_[:500]])
    return seconds, model.stats_["evaluation_count"] * mean_length


def gplearn(X, y, operators, seed):
    model = gplearn_for_speed(seed, operators.split())
    return timed(model.fit, X, y), 500 * sum(model.run_details_["average_length"])


def deap(X, y, operators, seed):
    start = time.perf_counter()
    nodes = deap_node_count(seed, operators.split(), X, y)
    return time.perf_counter() - start, nodes


def measure(library, operators, n_rows, seeds):
    if library is sapwood:
        library(*problem(50, 0), operators, 0)  # loads the kernels
    runs = [library(*problem(n_rows, seed), operators, seed) for seed in seeds]
    seconds, nodes = np.mean(runs, axis=0)
    return {"seconds": seconds, "mean size": nodes / 75_500, "G/s": nodes * n_rows / seconds / 1e9}


def rate():
    for name, operators in OPERATOR_SETS.items():
        for n_rows, seeds in SEEDS.items():
            runs = {sapwood: seeds, operon: seeds}
            if name == "full" and n_rows < 100_000:  # there, each of these takes about an hour
                runs |= {gplearn: seeds[:1], deap: seeds[:1]}
            table = pd.DataFrame(
                {
                    library.__name__: in_fresh_process(measure, library, operators, n_rows, seeds)
                    for library, seeds in runs.items()
                }
            ).T
            table["× Operon"] = table["G/s"] / table.loc["operon", "G/s"]
            show(f"{name} operators, {n_rows:,} rows", table)


def threads():
    rows = {}
    for n_rows, repeats in {400: 15, 4000: 5, 100_000: 2}.items():
        data = *problem(n_rows, 0), OPERATOR_SETS["full"], 0
        one, two = np.min([[sapwood(*data, n)[0] for n in (1, 2)] for _ in range(repeats)], axis=0)
        rows[n_rows] = {"1 thread": one, "2 threads": two, "speed-up": one / two}
    show("Seconds a run, by rows", pd.DataFrame(rows).T)


def bootstrap():
    """Each kind of fitness scores and breeds the same population, generation after generation."""
    from sapwood.gp.bootstrap import Fitness
    from sapwood.kernels.randomness import new_stream
    from sapwood.kernels.trees.forest import Evaluator, Forest
    from sapwood.kernels.trees.variation import Rules
    from sapwood.losses import LOSSES
    from sapwood.operators import find_operators

    rng = np.random.default_rng(0)
    operators, stream = find_operators("+ - * pdiv"), new_stream(rng)
    rules = Rules(np.full(4, 2), np.arange(2), True, -5.0, 5.0, 1e3, 17, 5, 0.8, 0.2)

    def generation(forest, evaluator, fitness):
        moments = evaluator.moments(forest)
        return forest.breed(fitness(*moments, evaluator.n_rows), 1, rules, stream)

    rows = {}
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
            rows[loss.name, n_rows] = pd.Series(seconds) / seconds["plain"]
    show("Time of a generation with BS, as a multiple of plain fitness", pd.DataFrame(rows).T)


def compile():
    rows = {}
    for estimator in ("GeneticRegressor()", "GeneticClassifier()"):
        script = f"from sapwood import *; {estimator}.fit([[i] for i in range(30)], [0, 1] * 15)"
        with tempfile.TemporaryDirectory() as folder:
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "check": True}
            rows[estimator] = {
                process: timed(subprocess.run, [sys.executable, "-c", script], **options)
                for process in ("first process", "second process")
            }
    show("Seconds to import and fit 30 rows", pd.DataFrame(rows).T)


if __name__ == "__main__":
    for part in (rate, threads, bootstrap, compile):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
