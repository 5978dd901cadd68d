"""Where the commands write. That a file cannot be written is found out before the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from sapwood._util.files import is_read_only, replacing, require_writable

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")


def refuse_table(option: str, path: str | Path | None) -> None:
    """Under such a name, a model or a page would destroy a table, and not open as one."""
    if path is not None and Path(path).suffix.lower() in _TABLES:
        raise ValueError(f"--{option} does not write a table, so it cannot be named {path}.")


def why_unwritable(path: Path) -> str | None:
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    try:
        if is_read_only(path) or (path.exists() and not path.is_file()):
            return "it is read-only, or not an ordinary file"
        require_writable(path.parent)
    except OSError as error:
        return str(error.strerror).lower()
    return None


def check_destinations(table: Path, **destinations: Path | None) -> None:
    """Each goes by the name of its option."""
    taken = {"the table that is being read": table}
    for option, path in destinations.items():
        if path is None:
            continue
        path = path.expanduser()
        if reason := why_unwritable(path):
            raise ValueError(f"--{option}: {path} cannot be written: {reason}.")
        for role, other in taken.items():
            if _are_one(path, other):
                raise ValueError(f"--{option}: {path} is {role}. Choose another name.")
        refuse_table(option, path)
        taken[f"also given as --{option}"] = path


@contextmanager
def output(out: str | None, *inputs: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears only when it is whole."""
    if out is None or out == "-":
        with click.open_file("-", "wb") as stream:
            yield stream
            stream.flush()
        return
    if any(_are_one(Path(out), Path(name)) for name in inputs):
        raise ValueError(f"--out {out} would overwrite a file that is being read. Name another.")
    with replacing(out) as file:
        yield file


def _are_one(first: Path, second: Path) -> bool:
    first, second = first.expanduser().resolve(), second.expanduser().resolve()
    return first == second or (first.exists() and second.exists() and first.samefile(second))
