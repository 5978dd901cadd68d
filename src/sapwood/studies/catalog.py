"""The built-in problems, by name and by suite."""

import numpy as np
import pandas as pd
from scipy.special import digamma

from sapwood.studies.formula_problems import FormulaProblem, Ranges
from sapwood.studies.mistakes import unknown
from sapwood.studies.problems import Problem
from sapwood.studies.uci import UCI_PROBLEMS

# Ranges and a number of uniform points; a grid sets its own number.
Points = tuple[Ranges, int]


def _uniform(low: float, high: float, rows: int, variables: str = "x") -> Points:
    return dict.fromkeys(variables, (low, high)), rows


def _grid(low: float, high: float, step: float, variables: str = "x") -> Points:
    return _mesh(**dict.fromkeys(variables, (low, high, step)))


def _mesh(**ranges: tuple[float, float, float]) -> Points:
    return ranges, 2


class _HarmonicProblem(FormulaProblem):
    def target(self, X: pd.DataFrame) -> np.ndarray:
        return digamma(X["x"].to_numpy() + 1) + np.euler_gamma


def _suite(prefix: str, *rows: tuple[str, Points, Points], validate: bool = False) -> list[Problem]:
    problems: list[Problem] = []
    for number, (formula, (ranges, count), (test_ranges, test_count)) in enumerate(rows, 1):
        kind = _HarmonicProblem if formula == _HARMONIC else FormulaProblem
        validation = {1: 80, 2: 150}[len(ranges)] if validate else 0
        name = f"{prefix}{number}"
        problems.append(kind(name, formula, ranges, test_ranges, count, validation, test_count))
    return problems


_HARMONIC = "1 + 1/2 + ... + 1/x"
_SALUSTOWICZ = "x**3*exp(-x)*cos(x)*sin(x)*(sin(x)**2*cos(x) - 1)"
_KEIJZER_SURFACES = (
    "x*y + sin((x - 1)*(y - 1))",
    "x**4 - x**3 + y**2/2 - y",
    "6*sin(x)*cos(y)",
    "8/(2 + x**2 + y**2)",
    "x**3/5 + y**3/2 - y - x",
)

# Hien, Hoai and McKay, Table II. Their grids leave out the end point.
_GPLL = _suite(
    "F",
    ("x**4 + x**3 + x**2 + x", _uniform(-1, 1, 160), _grid(-1, 0.99, 0.01)),
    ("x**3 - x**2 - x - 1", _uniform(-1, 1, 160), _grid(-1, 0.99, 0.01)),
    ("asin(x)", _uniform(-1, 1, 160), _grid(-1, 0.99, 0.01)),
    ("sqrt(x)", _uniform(0, 4, 160), _grid(0, 3.98, 0.02)),
    ("sin(2*pi*x)", _uniform(-1, 1, 160), _grid(-0.5, 1.49, 0.01)),
    ("cos(3*x)", _uniform(-1, 1, 160), _grid(0, 1.99, 0.01)),
    ("x**y", _uniform(0, 1, 400, "xy"), _grid(0, 0.99, 0.01, "xy")),
    *((f, _uniform(-3, 3, 400, "xy"), _grid(-3, 2.9, 0.1, "xy")) for f in _KEIJZER_SURFACES),
    validate=True,
)

# The suite has no test sets; these are fresh points of the training range.
_NGUYEN = _suite(
    "Nguyen-",
    *(
        (formula, _uniform(low, high, rows, variables), _uniform(low, high, 1000, variables))
        for formula, low, high, rows, variables in (
            ("x**3 + x**2 + x", -1, 1, 20, "x"),
            ("x**4 + x**3 + x**2 + x", -1, 1, 20, "x"),
            ("x**5 + x**4 + x**3 + x**2 + x", -1, 1, 20, "x"),
            ("x**6 + x**5 + x**4 + x**3 + x**2 + x", -1, 1, 20, "x"),
            ("sin(x**2)*cos(x) - 1", -1, 1, 20, "x"),
            ("sin(x) + sin(x + x**2)", -1, 1, 20, "x"),
            ("log(x + 1) + log(x**2 + 1)", 0, 2, 20, "x"),
            ("sqrt(x)", 0, 4, 20, "x"),
            ("sin(x) + sin(y**2)", 0, 1, 100, "xy"),
            ("2*sin(x)*cos(y)", 0, 1, 100, "xy"),
            ("x**y", 0, 1, 100, "xy"),
            ("x**4 - x**3 + y**2/2 - y", 0, 1, 100, "xy"),
        )
    ),
)

_KEIJZER_5_BOX = {"x": (-1, 1), "y": (1, 2), "z": (-1, 1)}
_KEIJZER = _suite(
    "Keijzer-",
    *(("0.3*x*sin(2*pi*x)", _grid(-end, end, 0.1), _grid(-end, end, 0.001)) for end in (1, 2, 3)),
    (_SALUSTOWICZ, _grid(0, 10, 0.05), _grid(0.05, 10.05, 0.05)),
    ("30*x*z/((x - 10)*y**2)", (_KEIJZER_5_BOX, 1000), (_KEIJZER_5_BOX, 10_000)),
    (_HARMONIC, _grid(1, 50, 1), _grid(1, 120, 1)),
    ("log(x)", _grid(1, 100, 1), _grid(1, 100, 0.1)),
    ("sqrt(x)", _grid(0, 100, 1), _grid(0, 100, 0.1)),
    ("log(x + sqrt(x**2 + 1))", _grid(0, 100, 1), _grid(0, 100, 0.1)),
    ("x**y", _uniform(0, 1, 100, "xy"), _grid(0, 1, 0.01, "xy")),
    *((f, _uniform(-3, 3, 20, "xy"), _grid(-3, 3, 0.01, "xy")) for f in _KEIJZER_SURFACES),
)

_VLADISLAVLEVA = _suite(
    "Vladislavleva-",
    (
        "exp(-((x - 1)**2))/(1.2 + (y - 2.5)**2)",
        _uniform(0.3, 4, 100, "xy"),
        _grid(-0.2, 4.2, 0.1, "xy"),
    ),
    (_SALUSTOWICZ, _grid(0.05, 10, 0.1), _grid(-0.5, 10.5, 0.05)),
    (
        f"{_SALUSTOWICZ}*(y - 5)",
        _mesh(x=(0.05, 10, 0.1), y=(0.05, 10.05, 2)),
        _mesh(x=(-0.5, 10.5, 0.05), y=(-0.5, 10.5, 0.5)),
    ),
    (
        "10/(5 + (x - 3)**2 + (y - 3)**2 + (z - 3)**2 + (v - 3)**2 + (w - 3)**2)",
        _uniform(0.05, 6.05, 1024, "xyzvw"),
        _uniform(-0.25, 6.35, 5000, "xyzvw"),
    ),
    (
        "30*(x - 1)*(z - 1)/((x - 10)*y**2)",
        ({"x": (0.05, 2), "y": (1, 2), "z": (0.05, 2)}, 300),
        _mesh(x=(-0.05, 2.1, 0.15), y=(0.95, 2.05, 0.1), z=(-0.05, 2.1, 0.15)),
    ),
    ("6*sin(x)*cos(y)", _uniform(0.1, 5.9, 30, "xy"), _grid(-0.05, 6.05, 0.02, "xy")),
    (
        "(x - 3)*(y - 3) + 2*sin((x - 4)*(y - 4))",
        _uniform(0.05, 6.05, 300, "xy"),
        _uniform(-0.25, 6.35, 1000, "xy"),
    ),
    (
        "((x - 3)**4 + (y - 3)**3 - (y - 3))/((y - 2)**4 + 10)",
        _uniform(0.05, 6.05, 50, "xy"),
        _grid(-0.25, 6.35, 0.2, "xy"),
    ),
)

SUITES: dict[str, list[Problem]] = {
    "gpll": _GPLL,
    "bootstrap": list(UCI_PROBLEMS),
    "nguyen": _NGUYEN,
    "keijzer": _KEIJZER,
    "vladislavleva": _VLADISLAVLEVA,
}
PROBLEMS = {problem.name: problem for suite in SUITES.values() for problem in suite}


def built_in_problems(name: str) -> list[Problem]:
    """The problem or the suite of that name, whatever its case."""
    known = SUITES | {problem_name: [problem] for problem_name, problem in PROBLEMS.items()}
    for known_name, problems in known.items():
        if known_name.casefold() == name.casefold():
            return problems
    raise unknown("built-in problem or suite", name, known)
