"""The results in a study's folder."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood._util.files import write_text
from sapwood.studies import statistics
from sapwood.studies.run import Outcome, RunKey
from sapwood.studies.store import Cells, open_store
from sapwood.tables.writing import inert

RUN_COLUMNS = [*RunKey._fields, *statistics.MEASURES, "formula"]


@dataclass(frozen=True, eq=False)
class Results:
    """A study's finished runs. Get them from `run_study` or `load_results`.

    Attributes
    ----------
    folder : Path
        Where they are stored.
    title, problems, methods, seeds, metric, baseline, paper
        As in the `Study`, with names for the problems and methods.
    runs : DataFrame
        A row for each run, in the order of problems, methods and seeds. It has the columns of
        `runs.csv`, then `last_layer`, and `naive_error`: the test error of predicting the training
        rows' mean, or their commonest class.
    failures : DataFrame
        The problem, method, seed and error message of each run that failed.
    cells : dict
        For each problem and method, their definitions and the software's versions.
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
    cells: Cells = field(repr=False)
    _curves: dict[tuple[str, str], dict[int, np.ndarray]] = field(repr=False)

    @property
    def n_missing(self) -> int:
        """How many runs have neither finished nor failed."""
        return len(self.cells) * len(self.seeds) - len(self.runs) - len(self.failures)

    def task(self, problem: str) -> str:
        """Look up a problem's task.

        Parameters
        ----------
        problem : str
            The name of a problem.

        Returns
        -------
        str
            "regression" or "classification".
        """
        return self.cells[problem, self.baseline].problem["task"]

    def summary(self) -> pd.DataFrame:
        """Summarise the runs of each problem and method.

        Returns
        -------
        DataFrame
            The counts of runs, and each measure's mean, standard deviation and median.
        """
        cells = pd.MultiIndex.from_tuples(self.cells, names=["problem", "method"])
        summary = statistics.summarise(self.runs).reindex(cells)
        failed = self.failures.groupby(["problem", "method"]).size().reindex(cells)
        summary.insert(1, "failed", failed)
        counts = ["runs", "failed", "blown_up"]
        summary[counts] = summary[counts].fillna(0).astype(int)
        return summary

    def compare(self, measure: str = "test_error", baseline: str | None = None) -> pd.DataFrame:
        """Test each method against the baseline, on the seeds that both finished.

        Parameters
        ----------
        measure : str, default="test_error"
            Or "train_error", "size", "best_generation", "row_evaluations" or "seconds".
        baseline : str, optional
            The name of a method. By default, the study's baseline.

        Returns
        -------
        DataFrame
            By problem and method: the differences from the baseline, the p-values of paired t and
            Wilcoxon tests, the latter with Holm's correction too, effect sizes and a verdict.
        """
        return statistics.compare(self.runs, measure, baseline or self.baseline)

    def ranks(self) -> pd.DataFrame:
        """Rank the methods by median test error.

        Returns
        -------
        DataFrame
            A row for each problem on which all methods have results, and a column for each method.
        """
        return statistics.rank(self.runs)

    def curves(self, problem: str, method: str, measure: str) -> pd.DataFrame:
        """Follow a measure through the generations.

        Parameters
        ----------
        problem, method : str
            Their names.
        measure : {"train_error", "test_error", "mean_size", "best_size", "layer"}
            What to follow.

        Returns
        -------
        DataFrame
            A row for each generation and a column for each seed. A run that ended early keeps its
            last value.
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
    """Open a study's folder, finished or not.

    Parameters
    ----------
    folder : str or Path
        The `out` of `run_study`.

    Returns
    -------
    Results
        The runs so far.
    """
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


def write_csv(path: Path, table: pd.DataFrame, *, unless_empty: bool = False) -> None:
    """Write a table atomically, with no cell that a spreadsheet would run."""
    if unless_empty and table.empty:
        path.unlink(missing_ok=True)
        return
    write_text(path, table.apply(inert).to_csv(index=False, lineterminator="\n"))
