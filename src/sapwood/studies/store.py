"""A study's folder: one SQLite file with its definition and runs, kept safe from other studies."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from rich.console import Console

from sapwood.studies.descriptions import differences
from sapwood.studies.run import Outcome, RunKey
from sapwood.studies.study import Study

FILE_NAME = "study.sqlite"
# Every later release must read this version. tests/studies/folders keeps one of each.
FORMAT_VERSION = 1

# What a study and its report write, beside the store.
OUTPUT_STEMS = {"runs", "failures", "summary", "comparisons", "reproduction", "report"}
OUTPUT_SUFFIXES = {".csv", ".md", ".tex", ".html"}

_SCHEMA = f"""
BEGIN;
CREATE TABLE study (id INTEGER PRIMARY KEY CHECK (id = 1), outline TEXT NOT NULL);
CREATE TABLE cells (
    problem TEXT, method TEXT, definition TEXT NOT NULL, PRIMARY KEY (problem, method)
);
CREATE TABLE runs (
    problem TEXT, method TEXT, seed INTEGER,
    train_error REAL, test_error REAL, size INTEGER, best_generation INTEGER,
    row_evaluations INTEGER, seconds REAL, formula TEXT, naive_error REAL,
    curves BLOB, failure TEXT,
    PRIMARY KEY (problem, method, seed)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_RUN_COLUMNS = ", ".join(RunKey._fields + Outcome._fields)


class Cell(NamedTuple):
    """All that the runs of one method on one problem depend on, besides their seeds."""

    problem: dict[str, Any]
    method: dict[str, Any]
    software: dict[str, str]


Cells = dict[tuple[str, str], Cell]


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def outline(self) -> dict[str, Any] | None:
        """The study that was last run here: its title, names, seeds and baseline."""
        row = self._connection.execute("SELECT outline FROM study").fetchone()
        return json.loads(row[0]) if row else None

    def cells(self) -> Cells:
        rows = self._connection.execute("SELECT problem, method, definition FROM cells")
        return {(problem, method): Cell(**json.loads(text)) for problem, method, text in rows}

    def adopt(self, study: Study, cells: Cells, folder: Path) -> None:
        """Make this the folder's study, unless its runs would mix with those of another."""
        stored = self.cells()
        # Failed runs alone bind nothing: correcting a bad parameter needs no new folder.
        with_results = {key[:2] for key, succeeded in self.succeeded().items() if succeeded}
        outline = {
            "problems": [problem.name for problem in study.problems],
            "methods": [method.name for method in study.methods],
        } | {key: getattr(study, key) for key in ("title", "seeds", "metric", "baseline", "paper")}
        with self._connection as connection:  # an error undoes it all
            connection.execute("REPLACE INTO study VALUES (1, ?)", [json.dumps(outline)])
            for names, cell in cells.items():
                parts = f"problem {names[0]!r}", f"method {names[1]!r}", "the software"
                changes = list(map(differences, stored.get(names, ()), cell, strict=False))
                for part, change in zip(parts, changes, strict=False):
                    if change and names in with_results:
                        raise ValueError(
                            f"{part} has changed since the runs in {folder} ({change}). Use "
                            f"another folder, or undo the change; `sapwood study {folder}` "
                            "reports those runs"
                        )
                if names not in stored or any(changes):
                    definition = json.dumps(cell._asdict())
                    connection.execute("REPLACE INTO cells VALUES (?, ?, ?)", [*names, definition])
                    connection.execute("DELETE FROM runs WHERE problem = ? AND method = ?", names)

    def succeeded(self) -> dict[RunKey, bool]:
        """Whether each stored run succeeded."""
        rows = self._connection.execute("SELECT problem, method, seed, failure IS NULL FROM runs")
        return {RunKey(*row[:3]): bool(row[3]) for row in rows}

    def add(self, key: RunKey, outcome: Outcome) -> None:
        values = key._asdict() | outcome._asdict() | {"curves": _pack(outcome.curves)}
        places = ", ".join(f":{name}" for name in values)
        with self._connection as connection:
            connection.execute(f"REPLACE INTO runs ({_RUN_COLUMNS}) VALUES ({places})", values)

    def runs(self) -> Iterator[tuple[RunKey, Outcome]]:
        for row in self._connection.execute(f"SELECT {_RUN_COLUMNS} FROM runs"):
            *measures, curves, failure = row[3:]
            yield RunKey(*row[:3]), Outcome._make([*measures, _unpack(curves), failure])


@contextmanager
def open_store(folder: Path, *, create: bool = False) -> Iterator[Store]:
    path = folder / FILE_NAME
    if not (create or path.exists()):
        raise FileNotFoundError(f"{folder} holds no study: {FILE_NAME} is missing")
    try:
        # The timeout lets a writer outwait someone who is reading a large study.
        with closing(sqlite3.connect(path, timeout=600)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise ValueError(f"{path} is from a later Sapwood (format {version}); upgrade")
            if version == 0 and create:
                connection.executescript(_SCHEMA)
            yield Store(connection)
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise OSError(f"cannot use {path}: {error}") from error


def _pack(curves: np.ndarray | None) -> bytes | None:
    if curves is None:
        return None
    buffer = io.BytesIO()
    np.save(buffer, curves, allow_pickle=False)
    return zlib.compress(buffer.getvalue(), 1)


def _unpack(packed: bytes | None) -> np.ndarray | None:
    if packed is None:
        return None
    return np.load(io.BytesIO(zlib.decompress(packed)), allow_pickle=False)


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
        held = lock.acquire(blocking=False)
    except Timeout:
        console.print(f"Another process is running a study in {folder}; waiting for it.")
        held = lock.acquire()
    with held:
        yield
