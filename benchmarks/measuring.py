"""Timing and printing, for all the benchmarks."""

import json
import multiprocessing
import os
import resource
import sys
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parent / "results"


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def cpu_timed(function, *arguments, **options):
    """Seconds of the processor, which other programs hardly change. Child processes count."""
    start = sum(os.times()[:4])
    function(*arguments, **options)
    return sum(os.times()[:4]) - start


def both_times(function, *arguments, **options):
    times = {}
    cpu = cpu_timed(lambda: times.update(seconds=timed(function, *arguments, **options)))
    return times | {"CPU seconds": cpu}


def _with_peak_memory(function, arguments):
    with threadpool_limits(1):
        figures = function(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak MB": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def in_fresh_process(function, *arguments):
    """The dictionary that the function returns, and the peak memory of a process that ran it."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak_memory, (function, arguments))


def show(title, table):
    """As Markdown."""
    table = pd.DataFrame(table).map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell)
    rows = [["", *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples(name=None)]
    cells = ([", ".join(map(str, c)) if type(c) is tuple else str(c) for c in row] for row in rows)
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in cells), sep="\n", flush=True)


def resumable(name, function, runs):
    """A table of `function(*arguments)` for each (key, arguments). Stored rows are reused."""
    path = RESULTS / f"{name}.jsonl"
    RESULTS.mkdir(exist_ok=True)
    path.touch()
    stored = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    rows = []
    for key, arguments in runs:
        row = next((row for row in stored if key.items() <= row.items()), None)
        if row is None:
            row = key | function(*arguments)
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(row), file=file)
        rows.append(row)
    return pd.DataFrame(rows)
