"""The results in a study's folder."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood.studies import statistics
from sapwood.studies.files import write_csv
from sapwood.studies.run import Outcome, RunKey
from sapwood.studies.store import Cell, open_store

RUN_COLUMNS = [
    *RunKey._fields,
    "train_error",
    "test_error",
    "size",
    "best_generation",
    "row_evaluations",
    "seconds",
    "formula",
]


@dataclass(frozen=True, eq=False)
class Results:
    """A study's finished runs, in the order of its problems, methods and seeds.

    `runs` has the columns of `runs.csv`, then `last_layer`, and `naive_error`: the test
    error of predicting the training rows' mean, or their commonest class.
    """

    folder: Path
    title: str
    problems: list[str]
    methods: list[str]
    seeds: list[int] = field(repr=False)
    metric: str
    baseline: str
    paper: str | None
    runs: pd.DataFrame = field(repr=False)
    failures: pd.DataFrame = field(repr=False)
    cells: dict[tuple[str, str], Cell] = field(repr=False)
    _curves: dict[tuple[str, str], dict[int, np.ndarray]] = field(repr=False)

    @property
    def n_missing(self) -> int:
        """How many runs have neither finished nor failed."""
        return len(self.cells) * len(self.seeds) - len(self.runs) - len(self.failures)

    def task(self, problem: str) -> str:
        return self.cells[problem, self.baseline].problem["task"]

    def summary(self) -> pd.DataFrame:
        """Mean, standard deviation and median of each measure, by problem and method."""
        cells = pd.MultiIndex.from_tuples(self.cells, names=["problem", "method"])
        summary = statistics.summarise(self.runs).reindex(cells)
        failed = self.failures.groupby(["problem", "method"]).size().reindex(cells)
        summary.insert(1, "failed", failed)
        counts = ["runs", "failed", "blown_up"]
        summary[counts] = summary[counts].fillna(0).astype(int)
        return summary

    def compare(self, measure: str = "test_error", baseline: str | None = None) -> pd.DataFrame:
        """Paired tests of each method against the baseline, by problem and method."""
        return statistics.compare(self.runs, measure, baseline or self.baseline)

    def ranks(self) -> pd.DataFrame:
        """Each method's rank by median test error, on the problems where all have results."""
        return statistics.rank(self.runs)

    def curves(self, problem: str, method: str, measure: str) -> pd.DataFrame:
        """A measure by generation (rows) and seed (columns).

        The measures are train_error, test_error, mean_size, best_size and layer.
        A run that ended early keeps its last value.
        """
        runs = self._curves.get((problem, method), {})
        generations = np.unique(np.concatenate([[], *(run["generation"] for run in runs.values())]))
        latest = (
            run[measure][np.searchsorted(run["generation"], generations, "right").clip(1) - 1]
            for run in runs.values()
        )
        return pd.DataFrame(
            np.reshape(list(latest), (len(runs), len(generations))).T,
            index=pd.Index(generations.astype(int), name="generation"),
            columns=pd.Index(list(runs), name="seed"),
        )

    def write_runs(self) -> None:
        """Write `runs.csv`, and `failures.csv` if any run failed."""
        runs = self.runs[RUN_COLUMNS]
        # In brackets a leading minus is text to a spreadsheet, and still parses.
        formula = runs["formula"].replace(r"^(-.*)$", r"(\1)", regex=True)
        write_csv(self.folder / "runs.csv", runs.assign(formula=formula))
        write_csv(self.folder / "failures.csv", self.failures, unless_empty=True)


def load_results(folder: str | Path) -> Results:
    """Open a study's folder, finished or not."""
    folder = Path(folder)
    with open_store(folder) as store:
        outline, stored, outcomes = store.outline(), store.cells(), dict(store.runs())
    if outline is None:
        raise ValueError(f"the study in {folder} has not begun")
    cells = {(p, m): stored[p, m] for p in outline["problems"] for m in outline["methods"]}
    keys = (RunKey(*names, seed) for names in cells for seed in outline["seeds"])
    rows = []
    curves: dict[tuple[str, str], dict[int, np.ndarray]] = {}
    for key in filter(outcomes.__contains__, keys):
        outcome, last_layer = outcomes[key], None
        if outcome.curves is not None:
            curves.setdefault(key[:2], {})[key.seed] = outcome.curves
            last_layer = outcome.curves["layer"][-1]
        rows.append((*key, *outcome, last_layer))
    table = pd.DataFrame(rows, columns=[*RunKey._fields, *Outcome._fields, "last_layer"])
    table = table.astype(
        dict.fromkeys(["size", "best_generation", "row_evaluations", "last_layer"], "Int64")
        | dict.fromkeys(["train_error", "test_error", "seconds", "naive_error"], float)
    )
    failed = table["failure"].notna()
    return Results(
        folder=folder,
        runs=table.loc[~failed, [*RUN_COLUMNS, "last_layer", "naive_error"]].reset_index(drop=True),
        failures=table.loc[failed, [*RunKey._fields, "failure"]].reset_index(drop=True),
        cells=cells,
        _curves=curves,
        **outline,
    )
