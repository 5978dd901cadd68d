"""Timing and printing, for all the benchmarks."""

import multiprocessing
import resource
import sys
import time

from threadpoolctl import threadpool_limits


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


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
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
