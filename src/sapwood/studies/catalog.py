"""The built-in problems, by name and by suite. The tables are from the UCI repository."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
from scipy.special import digamma

from sapwood.studies.problems import (
    FormulaProblem,
    LoadedProblem,
    Ranges,
    StudyProblem,
)
from sapwood.studies.table_problems import DataProblem
from sapwood.tables import read_table

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"


@dataclass(frozen=True)
class UciProblem:
    """Two classes in the last column, split 50/50 for each seed."""

    name: str
    path: str
    features: str  # their names, with spaces between
    class_counts: dict[int, int]

    @property
    def url(self) -> str:
        return f"{os.environ.get('SAPWOOD_UCI_URL', UCI_URL).rstrip('/')}/{self.path}"

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    def load(self, data_dir: Path | None = None) -> LoadedProblem:
        """Read the table from `data_dir`, or else from the cache, downloading it once."""
        path = (data_dir or _cache()) / self.file_name
        if not path.exists():
            if data_dir is not None:
                raise FileNotFoundError(_what_to_fetch(f"{path} is missing", data_dir))
            self._download(path.parent)
        table = self._read(path)
        return DataProblem(self.name, table.iloc[:, :-1], table["class"], test_fraction=0.5).load()

    def _download(self, folder: Path) -> None:
        def download_and_check(url: str, temporary: str, _: object) -> None:
            pooch.HTTPDownloader(timeout=30)(url, temporary, None)
            # Checked before pooch moves it into place: a proxy's error page is never cached.
            self._read(Path(temporary))

        try:
            pooch.retrieve(self.url, None, self.file_name, folder, downloader=download_and_check)
        except (OSError, ValueError) as error:
            cause = (
                "not the expected table" if isinstance(error, ValueError) else type(error).__name__
            )
            message = _what_to_fetch(f"could not download {self.url} ({cause})", folder)
            raise OSError(message) from error

    def _read(self, path: Path) -> pd.DataFrame:
        columns = [*self.features.split(), "class"]
        # From the right, which leaves out the breast cancer table's sample numbers.
        table = read_table(path).frame.iloc[:, -len(columns) :]
        table = table.apply(pd.to_numeric, errors="coerce").dropna()
        counts = table.iloc[:, -1].value_counts().to_dict()
        if table.shape[1] != len(columns) or counts != self.class_counts:
            classes = " and ".join(f"{n} of class {c}" for c, n in self.class_counts.items())
            raise ValueError(
                f"{path} is not the {self.name} table, which has {len(columns) - 1} features "
                f"and {sum(self.class_counts.values())} complete rows ({classes}); "
                f"replace it with {self.url}"
            )
        return table.set_axis(columns, axis=1).astype(float).astype({"class": int})


def _cache() -> Path:
    return Path(os.environ.get("SAPWOOD_DATA") or pooch.os_cache("sapwood") / "uci")


def _what_to_fetch(cause: str, folder: Path) -> str:
    urls = " ".join(p.url for p in UCI_PROBLEMS if not (folder / p.file_name).exists())
    return f"{cause}. Put these files in {folder}, or in a folder given as --data-dir: {urls}"


UCI_PROBLEMS = (
    UciProblem(
        "BT",
        "blood-transfusion/transfusion.data",
        "recency frequency monetary time",
        {0: 570, 1: 178},
    ),
    UciProblem(
        "BUPA",
        "liver-disorders/bupa.data",
        "mcv alkphos sgpt sgot gammagt drinks",
        {1: 145, 2: 200},
    ),
    UciProblem("HS", "haberman/haberman.data", "age year nodes", {1: 225, 2: 81}),
    UciProblem(
        "WBC",
        "breast-cancer-wisconsin/breast-cancer-wisconsin.data",
        "clump_thickness size_uniformity shape_uniformity adhesion epithelial_size bare_nuclei "
        "chromatin nucleoli mitoses",
        {2: 444, 4: 239},
    ),
)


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


def _suite(
    prefix: str, *rows: tuple[str, Points, Points], validate: bool = False
) -> list[StudyProblem]:
    problems: list[StudyProblem] = []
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

SUITES: dict[str, list[StudyProblem]] = {
    "gpll": _GPLL,
    "bootstrap": list(UCI_PROBLEMS),
    "nguyen": _NGUYEN,
    "keijzer": _KEIJZER,
    "vladislavleva": _VLADISLAVLEVA,
}
PROBLEMS = {problem.name: problem for suite in SUITES.values() for problem in suite}
