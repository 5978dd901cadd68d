"""Running a study: what is missing from its folder, and nothing else."""

from contextlib import closing
from functools import cache
from importlib import metadata
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from sapwood.studies.descriptions import describe
from sapwood.studies.results import Results, load_results
from sapwood.studies.run import RunKey
from sapwood.studies.store import Cell, Cells, Store, claimed, open_store
from sapwood.studies.study import Study
from sapwood.studies.study_file import explained, read_study
from sapwood.studies.workers import Finished, Runs, run_locally, run_on_dask


def run_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    n_jobs: int = -1,
    scheduler: str | None = None,
    data_dir: str | Path | None = None,
    retry_failed: bool = False,
    verbose: bool = True,
) -> Results:
    """Do the runs of a study that its folder still lacks, and store each as it ends.

    Parameters
    ----------
    study : Study, str or Path
        The study, or its TOML file.
    out : str or Path
        The folder for the results.
    n_jobs : int, default=-1
        The number of processes, as joblib counts them: -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler to use instead.
    data_dir : str or Path, optional
        A folder that holds the tables.
    retry_failed : bool, default=False
        Whether to repeat the runs that failed earlier.
    verbose : bool, default=True
        Whether to show progress on standard error.

    Returns
    -------
    Results
        All the runs of the study, earlier ones included.
    """
    if not isinstance(study, Study):
        study = read_study(study)
    if n_jobs == 0:
        raise ValueError("the number of jobs must not be 0; -1 uses all cores")
    folder = Path(out)
    console = Console(
        stderr=True, quiet=not verbose, markup=False, emoji=False, highlight=False, soft_wrap=True
    )
    runs, cells = _plan(study, None if data_dir is None else Path(data_dir), console)

    with claimed(folder, console), open_store(folder, create=True) as store:
        store.adopt(study, cells, folder)
        done = {key for key, is_ok in store.succeeded().items() if is_ok or not retry_failed}
        missing = {key: run for key, run in runs.items() if key not in done}
        console.print(f"{len(missing):,} of {len(runs):,} runs to do.")
        try:
            if missing:
                software = {k: v for cell in cells.values() for k, v in cell.software.items()}
                finished = (
                    run_on_dask(missing, scheduler, software)
                    if scheduler
                    else run_locally(missing, n_jobs)
                )
                _collect(finished, store, console, len(runs) - len(missing), len(runs))
        finally:
            results = load_results(folder)
            results.write_runs()
    return results


def _plan(study: Study, data_dir: Path | None, console: Console) -> tuple[Runs, Cells]:
    """Load each problem and build each method, so that mistakes show before any run."""
    arguments, cells = {}, {}
    for problem in study.problems:
        with explained(f"problem {problem.name!r}"):
            loaded = problem.load(data_dir)
            loaded.sample(study.seeds[0])
        for note in getattr(loaded, "notes", ()):
            console.print(f"{problem.name}: {note}")
        definition = loaded.definition() | {"task": loaded.task}
        if loaded.task == "regression":
            definition["metric"] = study.metric
        for method in study.methods:
            with explained(f"method {method.name!r} on {problem.name!r}"):
                estimator = method.build(loaded.task)
            software = _versions(type(estimator).__module__.split(".")[0])
            arguments[problem.name, method.name] = loaded, estimator, study.metric
            cells[problem.name, method.name] = Cell(
                describe(definition), describe(estimator), software
            )
    # Seed by seed, so that an unfinished study is a whole study with fewer seeds.
    runs = {RunKey(*names, seed): arguments[names] for seed in study.seeds for names in arguments}
    return runs, cells


@cache
def _versions(package: str) -> dict[str, str]:
    """The versions of Sapwood, and of whatever provides an estimator's package."""
    others = [] if package == "sapwood" else metadata.packages_distributions().get(package, [])
    return {name: metadata.version(name) for name in ["sapwood", *others]}


def _collect(finished: Finished, store: Store, console: Console, done: int, total: int) -> None:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    failed_cells, failures = set(), 0
    with closing(finished), Progress(*columns, console=console, refresh_per_second=2) as progress:
        bar = progress.add_task("Runs", total=total, completed=done)
        for key, outcome in finished:
            store.add(key, outcome)
            progress.advance(bar)
            if outcome.failure:
                failures += 1
                progress.update(bar, description=f"Runs ({failures} failed)")
                if key[:2] not in failed_cells:
                    failed_cells.add(key[:2])
                    reason = outcome.failure.splitlines()[0]
                    console.print(
                        f"{key.method} failed on {key.problem}, seed {key.seed}: {reason}"
                    )
