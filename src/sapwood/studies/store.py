"""A study's folder: one SQLite file that holds its definition and every finished run."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sapwood.studies.run import Outcome, RunKey

FILE_NAME = "study.sqlite"
# Every later release must read this version. tests/studies/folders keeps one of each.
FORMAT_VERSION = 1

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


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def outline(self) -> dict[str, Any] | None:
        """The study that was last run here: its title, names, seeds and baseline."""
        row = self._connection.execute("SELECT outline FROM study").fetchone()
        return json.loads(row[0]) if row else None

    def cells(self) -> dict[tuple[str, str], Cell]:
        rows = self._connection.execute("SELECT problem, method, definition FROM cells")
        return {(problem, method): Cell(**json.loads(text)) for problem, method, text in rows}

    def define(self, outline: dict[str, Any], cells: dict[tuple[str, str], Cell]) -> None:
        """Record the study, and forget the runs of each of `cells`, whose definition is new."""
        with self._connection as connection:
            connection.execute("REPLACE INTO study VALUES (1, ?)", [json.dumps(outline)])
            for names, cell in cells.items():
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
