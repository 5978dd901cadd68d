"""Finding out before a search, not after it, that a file cannot be written."""

import os
import tempfile
from pathlib import Path

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")


def refuse_table(option: str, path: str | Path | None) -> None:
    """Under such a name, a model or a page would destroy a table, and not open as one."""
    if path is not None and Path(path).suffix.lower() in _TABLES:
        raise ValueError(f"--{option} does not write a table, so it cannot be named {path}.")


def why_unwritable(path: Path) -> str | None:
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            return "it is read-only, or not an ordinary file"
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        return str(error.strerror).lower()
    return None


def check_destinations(table: Path, **destinations: Path | None) -> None:
    """Each goes by the name of its option."""
    taken = {"the table that is being read": table.expanduser()}
    for option, path in destinations.items():
        if path is None:
            continue
        path = path.expanduser()
        if reason := why_unwritable(path):
            raise ValueError(f"--{option}: {path} cannot be written: {reason}.")
        for role, other in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"--{option}: {path} is {role}. Choose another name.")
        refuse_table(option, path)
        taken[f"also given as --{option}"] = path
