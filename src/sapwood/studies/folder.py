"""Keeping a study's folder safe from other files, other processes and other studies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from rich.console import Console

from sapwood.studies.descriptions import differences
from sapwood.studies.store import FILE_NAME, Cell, Store
from sapwood.studies.study import Study

# What a study and its report write, beside the store.
OUTPUT_STEMS = {"runs", "failures", "summary", "comparisons", "reproduction", "report"}
OUTPUT_SUFFIXES = {".csv", ".md", ".tex", ".html"}

Cells = dict[tuple[str, str], Cell]


@contextmanager
def claimed(folder: Path, console: Console) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    files = list(folder.iterdir())
    if folder / FILE_NAME not in files:
        for path in files:
            if path.stem.lower() in OUTPUT_STEMS and path.suffix.lower() in OUTPUT_SUFFIXES:
                raise FileExistsError(f"a study would overwrite {path}; choose another folder")
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.print(f"Another process is running a study in {folder}; waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def adopt(study: Study, cells: Cells, store: Store, folder: Path) -> None:
    """Make this the folder's study, unless its runs would mix with those of another."""
    stored = store.cells()
    with_results = {key[:2] for key, succeeded in store.succeeded().items() if succeeded}
    for names, cell in cells.items():
        if names not in with_results:
            continue
        for part, old, new in zip(
            (f"problem {names[0]!r}", f"method {names[1]!r}", "the software"),
            stored[names],
            cell,
            strict=True,
        ):
            if changes := differences(old, new):
                raise ValueError(
                    f"{part} has changed since the runs in {folder} ({changes}). Use another "
                    f"folder, or undo the change; `sapwood study {folder}` reports those runs"
                )
    outline = {
        "title": study.title,
        "problems": [problem.name for problem in study.problems],
        "methods": [method.name for method in study.methods],
        "seeds": study.seeds,
        "metric": study.metric,
        "baseline": study.baseline,
        "paper": study.paper,
    }
    # Failed runs alone bind nothing: correcting a bad parameter needs no new folder.
    redefined = {
        names: cell
        for names, cell in cells.items()
        if names not in stored or any(map(differences, stored[names], cell))
    }
    store.define(outline, redefined)
