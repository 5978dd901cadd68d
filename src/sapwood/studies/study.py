"""A study: problems × methods × seeds."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from sapwood.studies.catalog import built_in_problems
from sapwood.studies.methods import Method
from sapwood.studies.metrics import METRICS
from sapwood.studies.mistakes import check_names, unknown
from sapwood.studies.problems import Problem

MAX_SEEDS = 1_000_000
MAX_CELLS = 100_000
MAX_RUNS = 5_000_000


class Study:
    """Every method on every problem, once for each seed.

    Parameters
    ----------
    problems : problem objects, and names of built-in problems or suites.
    methods : `Method` objects and names of presets, or a mapping from names to estimators.
    seeds : the seeds, or their number, counting from 0.
    metric : the error of regression: "mae", "mse", "rmse" or "nrmse".
    baseline : the method that the others are tested against; by default the first.
    paper : the paper whose published figures go beside the results.
    """

    def __init__(
        self,
        problems: Iterable[Problem | str],
        methods: Iterable[Method | str] | Mapping[str, Any],
        seeds: int | Iterable[int] = 30,
        *,
        metric: str = "mae",
        baseline: str | None = None,
        title: str = "Study",
        paper: str | None = None,
    ) -> None:
        self.problems = [
            problem
            for entry in ([problems] if isinstance(problems, str) else problems)
            for problem in (built_in_problems(entry) if isinstance(entry, str) else [entry])
        ]
        if isinstance(methods, Mapping):
            methods = [Method(name, estimator) for name, estimator in methods.items()]
        self.methods = [
            Method(entry) if isinstance(entry, str) else entry
            for entry in ([methods] if isinstance(methods, str) else methods)
        ]
        if not all(isinstance(method, Method) for method in self.methods):
            raise ValueError("name each estimator: methods={'ridge': Ridge()}")
        method_names = [method.name for method in self.methods]
        check_names("study", [title])
        check_names("problem", (problem.name for problem in self.problems))
        check_names("method", method_names)

        listed = list(islice(seeds if isinstance(seeds, Iterable) else range(seeds), MAX_SEEDS + 1))
        n_cells = len(self.problems) * len(self.methods)
        if len(listed) > MAX_SEEDS or n_cells > MAX_CELLS or n_cells * len(listed) > MAX_RUNS:
            raise ValueError(
                f"a study may have at most {MAX_SEEDS:,} seeds, {MAX_CELLS:,} pairs of a problem "
                f"and a method, and {MAX_RUNS:,} runs"
            )
        valid = {int(seed) for seed in listed if isinstance(seed, Integral) and 0 <= seed < 2**32}
        if not listed or len(valid) < len(listed):
            raise ValueError("a study needs seeds: distinct whole numbers from 0 to 2**32 - 1")
        self.seeds = sorted(valid)

        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
        if baseline is not None and baseline not in method_names:
            raise unknown("baseline", baseline, method_names)
        self.metric = metric
        self.baseline = baseline or method_names[0]
        self.title = title
        self.paper = paper

    def __len__(self) -> int:
        return len(self.problems) * len(self.methods) * len(self.seeds)
