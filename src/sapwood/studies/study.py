"""A study: problems × methods × seeds."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from sapwood.studies.catalog import PROBLEMS, SUITES
from sapwood.studies.methods import Method, unknown
from sapwood.studies.problems import StudyProblem
from sapwood.studies.run import METRICS

MAX_SEEDS = 1_000_000
MAX_CELLS = 100_000
MAX_RUNS = 5_000_000
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Study:
    """Every method on every problem, once for each seed. Its `len` is the number of runs.

    Parameters
    ----------
    problems : str or iterable
        Problem objects, and names of built-in problems or suites.
    methods : str, iterable or mapping
        `Method` objects and names of presets, or a mapping from names to estimators.
    seeds : int or iterable of int, default=30
        The seeds, or their number, counting from 0.
    metric : {"mae", "mse", "rmse", "nrmse"}, default="mae"
        The error of regression. That of classification is the share of rows misclassified.
    baseline : str, optional
        The method that the others are tested against. By default, the first.
    title : str, default="Study"
        The heading of the report.
    paper : {"gpll", "bootstrap"}, optional
        The paper whose published figures go beside the results.

    Examples
    --------
    >>> len(Study(["F1", "F2"], ["gp", "gpll"], seeds=5))
    20
    """

    def __init__(
        self,
        problems: Iterable[StudyProblem | str],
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
            for problem in (_built_in(entry) if isinstance(entry, str) else [entry])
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
        _check_names("study", [title])
        _check_names("problem", (problem.name for problem in self.problems))
        _check_names("method", method_names)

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


def _built_in(name: str) -> list[StudyProblem]:
    """The problem or the suite of that name, whatever its case."""
    known = SUITES | {problem_name: [problem] for problem_name, problem in PROBLEMS.items()}
    for known_name, problems in known.items():
        if known_name.casefold() == name.casefold():
            return problems
    raise unknown("built-in problem or suite", name, known)


def _check_names(what: str, names: Iterable[str]) -> None:
    counts = Counter(names)
    if not counts:
        raise ValueError(f"a study needs at least one {what}")
    for name, count in counts.items():
        if not (isinstance(name, str) and name.strip() and not _CONTROL.search(name)):
            raise ValueError(f"a {what}'s name must be one line of text, not {name!r}")
        if count > 1:
            raise ValueError(f"the {what} {name!r} is listed {count} times; names must differ")
